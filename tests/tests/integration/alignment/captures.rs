//! Two captures are lined up by the packets that both saw.

use std::ops::Range;

use clockcorr_tests::{
    MILLISECOND, SECOND,
    json::assert_mentions,
    run::Scratch,
    seeds,
    sim::traffic::{Distortion, Message, Protocol, START_NS, Traffic, packets_of, record},
    timeline::merged,
    traces::{pcap, seconds},
};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;

pub const BEHIND: Distortion = Distortion {
    slew: (0.0, 0.0, 0.0),
    step: (0.0, 0),
    ..Distortion::ALL
};

/// Writes `client` with true times, and `server` on a distorted clock.
pub fn written(traffic: &Traffic, clock: Distortion) -> Scratch {
    let (scratch, [client, server]) = (Scratch::default(), traffic.captures());
    scratch.write("client", client);
    scratch.write("server", clock.of_capture(&server));
    scratch
}

#[test]
fn each_kind_of_traffic_gives_narrow_and_true_bounds_whichever_end_comes_first() {
    for protocol in [Protocol::Tcp, Protocol::Echo, Protocol::Streams] {
        for is_version_6 in [false, true] {
            let traffic = Traffic {
                protocol,
                is_version_6,
                has_nat: true,
                loss: 0.05,
                snap_lengths: [80, 200],
                ..Traffic::default()
            };
            let mut captures = traffic.captures();
            for distorted in [1, 0] {
                let median_ns = Distortion::ALL.median_bound(&captures, distorted, 4);
                assert!(median_ns < 20_000, "{median_ns} ns: {traffic:?}");
                captures.reverse();
                assert!(BEHIND.median_bound(&captures, 1, 4) < 20_000, "{traffic:?}");
            }
        }
    }
}

#[test]
fn a_step_of_any_size_costs_only_the_packets_beside_it() {
    let captures = Traffic::default().captures();
    for step_ns in [3_000, 50_000, MILLISECOND, SECOND, 400 * 86_400 * SECOND] {
        for (sign, distorted) in [(1, 0), (1, 1), (-1, 0), (-1, 1)] {
            let step = (0.5, sign * step_ns);
            let clock = Distortion {
                step,
                rate: 0.015,
                ..BEHIND
            };
            assert!(clock.median_bound(&captures, distorted, 0) < 20_000);
            let errors = clock.errors(&captures, distorted);
            let wide = errors.iter().filter(|own| own.1 > Some(100_000)).count();
            assert!(wide < 16, "{wide} are wide: {clock:?}");
        }
    }
}

#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "random sizes are rounded"
)]
fn scenario(seed: u64) -> (Traffic, Distortion) {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let mut sized = |range: Range<f64>| random.random_range(range.start.ln()..range.end.ln()).exp();
    let (requests, pause, delay) = (sized(60.0..600.0), sized(1e5..2e9), sized(1e3..5e7));
    let (delays, jitter) = ([delay, delay * sized(0.05..20.0)], delay * sized(0.01..3.0));
    let faults = [
        sized(1e3..1e15),
        sized(1e-7..0.02),
        sized(1e-6..0.09),
        sized(1e2..1e13),
    ];
    let [offset, rate, slew, step] =
        faults.map(|size| size * [-1.0, 0.0, 1.0].choose(random).unwrap());
    let traffic = Traffic {
        seed,
        protocol: *[Protocol::Tcp, Protocol::Echo, Protocol::Streams]
            .choose(random)
            .unwrap(),
        requests: requests as u32,
        pause,
        delays,
        jitter,
        loss: *[0.0, 0.01, 0.1].choose(random).unwrap(),
        has_nat: random.random(),
        is_version_6: random.random(),
        snap_lengths: [(); 2].map(|()| *[72, 96, 200].choose(random).unwrap()),
    };
    let start = random.random_range(0.0..0.9);
    let clock = Distortion {
        offset_ns: offset as i64,
        rate,
        slew: (start, start + random.random_range(0.05..0.5), slew),
        step: (random.random_range(0.02..0.98), step as i64),
    };
    (traffic, clock)
}

/// Whether the clock keeps to what docs/alignment.md assumes. A step, the ends of a hard slew and the ends of the
/// `capture` must have eight requests between them, besides two round trips.
fn is_within_the_limit(traffic: &Traffic, clock: &Distortion, capture: &[u8]) -> bool {
    let times: Vec<f64> = packets_of(capture)
        .iter()
        .map(|own| (own.0 - START_NS) as f64)
        .collect();
    let (first, last) = (times[0], times[times.len() - 1]);
    let mut changes = vec![0.0, 1.0];
    changes.extend((clock.step.1 != 0).then_some(clock.step.0));
    if clock.slew.2.abs() > 500e-6 {
        changes.extend(
            [clock.slew.0, clock.slew.1]
                .into_iter()
                .filter(|&share| share < 1.0),
        );
    }
    changes.sort_by(f64::total_cmp);
    let round_trip = traffic.delays[0] + traffic.delays[1] + 8.0 * traffic.jitter;
    changes.array_windows().all(|both: &[f64; 2]| {
        let [from, to] = both.map(|share| first + share * (last - first));
        let between = times
            .iter()
            .filter(|time| (from + round_trip..to - round_trip).contains(time));
        between.count() * traffic.requests as usize >= 8 * times.len()
    })
}

fn assert_sound(seeds: Range<u64>) {
    let (mut faults, mut packets, mut unbounded, mut tried) = (Vec::new(), 0, 0, 0);
    for seed in seeds {
        let (traffic, clock) = scenario(seed);
        let mut captures = traffic.captures();
        captures.rotate_left(usize::from(seed & 2 != 0));
        let distorted = usize::from(seed & 1 != 0);
        if !is_within_the_limit(&traffic, &clock, &captures[distorted]) {
            continue;
        }
        tried += 1;
        let errors = clock.errors(&captures, distorted);
        let is_false =
            |own: &(usize, &(i128, Option<i128>))| own.1.1.is_some_and(|ns| own.1.0.abs() > ns);
        let wrong: Vec<_> = errors.iter().enumerate().filter(is_false).collect();
        if let Some(first) = wrong.first() {
            faults.push(format!(
                "{} of {}, from {first:?}: {traffic:?} {clock:?}",
                wrong.len(),
                errors.len()
            ));
        }
        packets += errors.len();
        unbounded += errors.iter().filter(|own| own.1.is_none()).count();
    }
    let faults = (faults.len(), faults.join("\n"));
    println!(
        "{unbounded} of {packets} packets have no bound. Of {tried} scenarios, {} have a false one",
        faults.0
    );
    // Rarely, the delays happen to hide a step of about one round trip.
    assert!(3000 * faults.0 <= tried, "{}", faults.1);
    assert!(100 * unbounded < packets);
}

#[test]
fn no_packet_of_any_network_or_clock_is_outside_its_bound() {
    assert_sound(0..250);
}

#[test]
#[ignore = "takes minutes: cargo xtask test soak"]
fn soak_captures() {
    assert_sound(seeds::fresh(10_000));
}

#[test]
fn the_summary_gives_the_shift_the_rate_the_bound_and_the_matches() {
    let traffic = Traffic {
        protocol: Protocol::Echo,
        ..Traffic::default()
    };
    let ran = written(&traffic, BEHIND).run("merge client server");
    let line = ran.stderr.lines().last().unwrap();
    assert_mentions(
        line,
        &[
            "server: 800 events",
            "to within",
            "clock of client",
            "800 matched packets",
        ],
    );
    let number_after = |words: &str| {
        line.split_once(words)
            .unwrap()
            .1
            .split(' ')
            .next()
            .unwrap()
            .parse::<f64>()
            .unwrap()
    };
    assert!((number_after("shifted by ") - 0.25).abs() < 1e-5, "{line}");
    assert!((number_after("its rate is ") - 30.0).abs() < 1.0, "{line}");
}

#[track_caller]
fn assert_unmoved(scratch: &Scratch, cause: &str) {
    let events = merged(scratch, "client server");
    let own = events.iter().filter(|event| event.source == "server");
    let mut written: Vec<i128> = packets_of(&scratch.read("server"))
        .iter()
        .map(|own| own.0.into())
        .collect();
    written.sort_unstable();
    assert!(own.clone().map(|event| event.time).eq(written));
    assert!(own.clone().all(|event| event.bound_ns.is_none()));
    assert_mentions(
        &scratch.run("merge client server").stderr,
        &[cause, "with no bound"],
    );
    scratch.run("retime server --onto client").refuses(&[cause]);
}

#[test]
fn evidence_that_is_one_sided_or_contradicts_itself_moves_nothing() {
    let one_way = Traffic {
        protocol: Protocol::OneWay,
        ..Traffic::default()
    };
    assert_unmoved(&written(&one_way, BEHIND), "one-sided");

    let scratch = written(&Traffic::default(), BEHIND);
    let (capture, mut random) = (scratch.read("server"), ChaCha8Rng::seed_from_u64(1));
    let mut shaken = capture[..24].to_vec();
    for (time_ns, frame) in packets_of(&capture) {
        shaken.extend(record(
            time_ns + random.random_range(0..MILLISECOND),
            frame,
            1500,
        ));
    }
    scratch.write("server", shaken);
    assert_unmoved(&scratch, "contradicts itself");
}

#[test]
fn a_few_datagrams_that_only_look_alike_move_nothing() {
    let few = Traffic {
        protocol: Protocol::Echo,
        is_version_6: true,
        requests: 4,
        ..Traffic::default()
    };
    assert_unmoved(&written(&few, BEHIND), "by chance");
    let numbered = Traffic {
        is_version_6: false,
        ..few
    };
    assert!(BEHIND.median_bound(&numbered.captures(), 1, 0) < 100_000);
}

/// Returns the captures of datagrams at these times, each of which the server echoes. It sees them under the address
/// `client`, and after `delay_ns`. They are IPv6 if they have a flow `label`, which may be zero.
fn echoes(times: &[i64], delay_ns: i64, client: u8, label: Option<u8>) -> [Vec<u8>; 2] {
    let mut captures = [(); 2].map(|()| pcap(&[], 1, false));
    for (number, time) in (1..).zip(times) {
        for (turn, side) in (0..).zip([0, 1, 1, 0]) {
            let message = Message {
                is_reply: turn > 1,
                id: number + 10_000 * u16::from(turn > 1),
                length: 60,
                content: number.into(),
                label: label.unwrap_or(0),
                ..Message::default()
            };
            let frame = message.frame([1, client][side], label.is_some(), 200);
            captures[side].extend(record(START_NS + time + turn * delay_ns, &frame, 200));
        }
    }
    captures
}

#[test]
fn datagrams_at_one_pace_move_a_capture_only_if_they_are_of_one_flow_at_nearly_one_time() {
    let run = |start: i64, (client, label)| {
        let times: Vec<i64> = (0..100).map(|own| start + own * 50 * MILLISECOND).collect();
        echoes(&times, 5 * MILLISECOND, client, Some(label))
    };
    let (same_ports, same_label) = ((1, 0), (99, 7));
    for (flow, other_flow, later_ns) in [
        (same_ports, same_ports, 5 * SECOND),
        (same_label, same_label, -7 * SECOND),
        (same_label, (99, 8), SECOND),
        ((99, 0), (99, 0), SECOND),
    ] {
        let scratch = Scratch::default();
        scratch.write("client", &run(0, flow)[0]);
        scratch.write("server", &run(later_ns, other_flow)[1]);
        assert_unmoved(&scratch, "by chance");
        // The same files could be one run and a clock that is far off, which only the user can know.
        let forced = merged(&scratch, "client server --force");
        let first = forced.iter().find(|event| event.source == "server");
        first
            .unwrap()
            .assert_at(i128::from(START_NS + 5 * MILLISECOND));
    }
    for flow in [same_ports, same_label] {
        assert!(BEHIND.median_bound(&run(0, flow), 1, 2) < 10_000_000);
    }
}

#[test]
fn datagrams_that_repeat_show_two_machines_and_move_nothing() {
    let run = |start: i64| {
        let times: Vec<i64> = (0..30).map(|own| start + own * MILLISECOND).collect();
        echoes(&times, 5000, 1, Some(7))
    };
    let twice = |side: usize, start| [&run(start)[side], &run(start + SECOND)[side][24..]].concat();
    let scratch = Scratch::default();
    scratch.write("client", twice(0, 0));
    scratch.write("server", twice(1, 60 * SECOND));
    assert_unmoved(&scratch, "repeat");
    let copies = merged(&scratch, "client client");
    assert!(copies.iter().all(|event| event.bound() <= 1000));
}

#[test]
fn a_router_that_does_nat_is_lined_up_whichever_capture_comes_first() {
    let times: Vec<i64> = (0..100).map(|own| own * MILLISECOND).collect();
    let [[client, inside], [_, outside]] = [1, 99].map(|client| echoes(&times, 5000, client, None));
    let (inside, outside, mut router) = (
        packets_of(&inside),
        packets_of(&outside),
        pcap(&[], 1, false),
    );
    for (index, (inside, outside)) in inside.iter().zip(&outside).enumerate() {
        let both = if index % 2 == 0 {
            [inside, outside]
        } else {
            [outside, inside]
        };
        for (later_ns, (time_ns, frame)) in [0, 500].into_iter().zip(both) {
            router.extend(record(time_ns + later_ns, frame, 200));
        }
    }
    for captures in [[client.clone(), router.clone()], [router, client]] {
        assert!(BEHIND.median_bound(&captures, 1, 2) < 20_000);
    }
}

#[test]
fn a_log_keeps_its_bounds_if_a_clock_steps_or_slews_between_bursts() {
    let bursts =
        (0..5).flat_map(|burst| (0..25).map(move |own| burst * 3 * SECOND + own * 100_000));
    let times: Vec<i64> = bursts.collect();
    let [client, server] = echoes(&times, 10_000, 1, None);
    let ends = [START_NS, packets_of(&server).last().unwrap().0];
    let lines: Vec<i64> = (-5..1205)
        .map(|own| START_NS + own * 10 * MILLISECOND - 1)
        .collect();
    for share in [0.01, 0.06, 0.24, 0.3, 0.76, 0.99] {
        let steps = [320_000, -320_000, 3 * MILLISECOND, -85 * MILLISECOND].map(|ns| Distortion {
            step: (share, ns),
            ..BEHIND
        });
        let slews = [1.5e-3, -3e-3].map(|by| Distortion {
            slew: (share, share + 0.2, by),
            ..BEHIND
        });
        for clock in steps.into_iter().chain(slews) {
            let scratch = Scratch::default();
            scratch.write("client", &client);
            scratch.write("server", clock.of_capture(&server));
            let line = |&ns: &i64| format!("{} {ns}\n", seconds(clock.apply(ns, ends).into(), 9));
            scratch.write("log", lines.iter().map(line).collect::<String>());
            let mut bounded = 0;
            for event in merged(&scratch, "client server@web: log@web:") {
                if let (Some(bound_ns), "log") = (event.bound_ns, &event.source[..]) {
                    let truth: i128 = event.text.split_once(' ').unwrap().1.parse().unwrap();
                    assert!(
                        (event.time - truth).abs() <= bound_ns,
                        "{event:?} {clock:?}"
                    );
                    bounded += 1;
                }
            }
            assert!(bounded > 1150, "{bounded}: {clock:?}");
        }
    }
}

#[test]
fn a_packet_that_a_bridge_sees_twice_counts_once() {
    let [client, server] = Traffic {
        protocol: Protocol::Streams,
        ..Traffic::default()
    }
    .captures();
    let mut twice = server[..24].to_vec();
    for (time_ns, frame) in packets_of(&server) {
        twice.extend(
            [0, 500]
                .map(|ns| record(time_ns + ns, frame, 1500))
                .concat(),
        );
    }
    assert!(BEHIND.median_bound(&[client, twice], 1, 1) < 20_000);
}

#[test]
fn one_false_match_does_not_bend_the_clock() {
    let traffic = Traffic {
        protocol: Protocol::Echo,
        ..Traffic::default()
    };
    let [client, server] = traffic.captures();
    let mut wrong = client[..24].to_vec();
    for (index, (time_ns, frame)) in packets_of(&client).into_iter().enumerate() {
        wrong.extend(record(
            time_ns + SECOND * i64::from(index == 400),
            frame,
            1500,
        ));
    }
    let errors = BEHIND.errors(&[wrong, server], 1);
    assert!(
        errors.iter().all(
            |&(error_ns, bound_ns)| Some(error_ns.abs()) <= bound_ns && error_ns.abs() < 10_000
        )
    );
}

#[test]
fn captures_with_nothing_in_common_or_with_the_same_times_are_of_one_machine() {
    let scratch = written(&Traffic::default(), BEHIND);
    scratch.write(
        "other",
        &Traffic {
            seed: 2,
            ..Traffic::default()
        }
        .captures()[1],
    );
    for traces in ["client other", "client client"] {
        assert!(
            merged(&scratch, traces)
                .iter()
                .all(|event| event.bound() <= 1000)
        );
    }
    scratch
        .run("retime other --onto client")
        .refuses(&["no packet or collective in common"]);
}

#[test]
fn a_copy_onto_another_capture_has_the_true_times_and_a_stated_offset_is_kept() {
    let scratch = written(&Traffic::default(), Distortion::ALL);
    scratch.run("retime server --onto client -o copy").exits(0);
    let ([_, server], copy) = (Traffic::default().captures(), scratch.read("copy"));
    let (truths, copied) = (packets_of(&server), packets_of(&copy));
    assert_eq!(truths.len(), copied.len());
    for (truth, copied) in truths.iter().zip(copied) {
        assert!(
            truth.1 == copied.1 && (truth.0 - copied.0).abs() < 20_000,
            "{truth:?} {copied:?}"
        );
    }
    scratch
        .run("retime server@offset=0s --onto client -o copy")
        .exits(0);
    assert!(scratch.read("copy") == scratch.read("server"));
    let said = scratch.run("merge client server@offset=0s").stderr;
    assert_mentions(&said, &["offset= of", "taken to be exact"]);
    let first = merged(&scratch, "client server@offset=-1s").remove(0);
    assert_eq!(
        first.time,
        (packets_of(&scratch.read("server"))[0].0 - SECOND).into()
    );
}

#[test]
fn a_time_of_day_is_looked_for_on_the_clock_of_the_timeline() {
    let ahead = Distortion {
        offset_ns: 5 * 86_400 * SECOND,
        ..BEHIND
    };
    let scratch = written(&Traffic::default(), ahead);
    let [by_day, by_number] = ["22:13:22", "1700000002"].map(|since| {
        let script = format!("TZ=UTC0 clockcorr merge client server --since {since}");
        scratch.shell(&script).exits(0).to_owned()
    });
    assert!(by_day == by_number && by_day.lines().count() > 1000);
}

#[test]
fn a_long_capture_is_sampled_without_losing_its_quiet_part() {
    let busy = Traffic {
        requests: 30_000,
        pause: 1e4,
        ..Traffic::default()
    };
    let quiet = Traffic {
        seed: 2,
        protocol: Protocol::Echo,
        requests: 100,
        pause: 1e9,
        ..Traffic::default()
    };
    let [mut captures, later] = [busy, quiet].map(|own| own.captures());
    for (capture, later) in captures.iter_mut().zip(later) {
        for (time_ns, frame) in packets_of(&later) {
            capture.extend(record(time_ns + 10 * SECOND, frame, 1500));
        }
    }
    let errors = BEHIND.errors(&captures, 1);
    assert!(errors.len() > 80_000);
    for (error_ns, bound_ns) in errors {
        assert!(
            bound_ns.is_some_and(|ns| error_ns.abs() <= ns && ns < 50_000),
            "{error_ns} {bound_ns:?}"
        );
    }
}
