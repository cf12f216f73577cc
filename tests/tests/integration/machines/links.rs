//! `convert --onto` and `merge`, between simulated machines that share one true time.

use std::fmt::Write as _;

use clockcorr::{
    Clock, Nanos,
    internals::{Answer, Observation, Span},
};
use clockcorr_tests::{
    MILLISECOND, SECOND,
    json::{Report, assert_mentions, int},
    run::{Ran, Scratch},
    sim::{Fault, Machine, Server, write_observations},
    timeline::merged,
    traces::{MOMENTS, pcap, readings, readings_at},
};

fn named(name: &'static str) -> Server {
    Server {
        name,
        ..Server::default()
    }
}

fn recorded(machines: &[&Machine]) -> Scratch {
    let scratch = Scratch::default();
    for (name, machine) in ('a'..).zip(machines) {
        scratch.write(&format!("{name}.mcap"), machine.recording());
    }
    scratch
}

/// From the first machine's MONOTONIC at a millisecond.
fn onto(machines: [&Machine; 2], ms: i64, options: &str) -> Ran {
    let value = readings_at(machines[0], Clock::Monotonic, &[ms])[0];
    recorded(&machines).run(&format!(
        "convert a.mcap --onto b.mcap --from mono --to realtime --format json {options} {value}"
    ))
}

/// Returns the bound.
#[track_caller]
fn assert_converts(machines: [&Machine; 2], ms: i64, options: &str) -> i128 {
    let answer = Report::parse(onto(machines, ms, options).exits(0).as_bytes());
    let error = int(&answer["output"]) - readings_at(machines[1], Clock::Realtime, &[ms])[0];
    assert!(
        error.abs() <= int(&answer["bound_ns"]),
        "{error}: {answer:?}"
    );
    int(&answer["bound_ns"])
}

#[test]
fn any_clock_converts_to_any_of_another_machine_within_the_sum_of_the_bounds() {
    // The delays are lopsided in opposite directions, so the two errors add up.
    let lopsided = |delays_ns| Server {
        delays_ns,
        jitters_ns: [100.0; 2],
        ..Server::default()
    };
    let a = Machine::numbered(1, &[lopsided([400_000.0, 100.0])]);
    let b = Machine {
        hz: 2.4e9 * 1.015,
        faults: vec![(SECOND, Fault::Steer { ppb: 300_000.0 })],
        ..Machine::numbered(2, &[lopsided([100.0, 200_000.0])])
    };
    let scratch = recorded(&[&a, &b]);
    let clocks = [
        Clock::Counter,
        Clock::Monotonic,
        Clock::Perf,
        Clock::Realtime,
    ];
    for (from, to) in clocks.iter().flat_map(|&from| clocks.map(|to| (from, to))) {
        let values: Vec<String> = readings(&a, from).iter().map(i128::to_string).collect();
        let ran = scratch.run(&format!(
            "convert a.mcap --onto b.mcap --from {from} --to {to} --format json {}",
            values.join(" ")
        ));
        assert_eq!(ran.exits(0).lines().count(), MOMENTS.len());
        for (line, truth) in ran.stdout.lines().zip(readings(&b, to)) {
            let answer = Report::parse(line.as_bytes());
            let steps_per_ns = if to == Clock::Counter {
                b.hz / 1e9
            } else {
                1.0
            };
            let error_ns = (int(&answer["output"]) - truth).abs() as f64 / steps_per_ns;
            let bound_ns = int(&answer["bound_ns"]) as f64;
            assert!(
                290_000.0 < error_ns && error_ns <= bound_ns && bound_ns < 330_000.0,
                "{from} to {to}: {error_ns} within {bound_ns}"
            );
        }
    }
}

#[test]
fn with_no_link_it_refuses_and_says_how_to_get_one() {
    let a = Machine::numbered(1, &[named("lab")]);
    for other in [vec![], vec![named("other")]] {
        onto([&a, &Machine::numbered(2, &other)], 2000, "--force")
            .refuses(&["nothing relates", "--ntp NAME=HOST"]);
    }
    let silent = Server {
        loss: 1.0,
        ..Server::default()
    };
    onto([&a, &Machine::numbered(2, &[silent])], 2000, "")
        .refuses(&["b.mcap has no usable times of lab"]);
    assert_converts(
        [&a, &Machine::numbered(2, &[named("other")])],
        2000,
        "--same-clock lab,other",
    );
    onto([&a, &a], 2000, "--same-clock realtime").refuses(&["of its own"]);
    onto([&a, &a], 2000, "--same-clock lab,lba").refuses(&["none of the recordings has lba"]);
}

#[test]
fn recordings_of_one_boot_need_no_server() {
    let a = Machine::numbered(1, &[]);
    let again = Machine {
        seed: 9,
        ..a.clone()
    };
    assert!(assert_converts([&a, &again], 2000, "") < 500);
}

#[test]
fn one_number_in_two_recordings_of_one_boot_may_be_two_servers() {
    let [a, b] = [0, 5 * SECOND].map(|lead_ns| {
        let server = Server {
            lead_ns,
            ..named("ntp0")
        };
        Machine::numbered(1, &[server])
    });
    let [value, truth] = [&a, &b].map(|own| own.servers[0].read(2e9).0);
    let ran = recorded(&[&a, &b]).run(&format!(
        "convert a.mcap --onto b.mcap --from ntp0 --to ntp0 --format json {value}"
    ));
    let answer = Report::parse(ran.exits(0).as_bytes());
    assert!((int(&answer["output"]) - i128::from(truth)).abs() <= int(&answer["bound_ns"]));
}

#[test]
fn clocks_that_only_have_one_number_are_shared_if_declared_or_shown_to_be() {
    let with_ptp = |number| Machine {
        ptp_speed: Some(1.0),
        ..Machine::numbered(number, &[])
    };
    let mut unnamed = named("ntp0");
    for (both, clock) in [
        ([1, 2].map(with_ptp), "ptp0"),
        (
            [1, 2].map(|n| Machine::numbered(n, &[unnamed.clone()])),
            "ntp0",
        ),
    ] {
        let option = format!("--same-clock {clock}");
        onto(both.each_ref(), 2000, "").refuses(&[&option]);
        assert_converts(both.each_ref(), 2000, &option);
    }
    unnamed.state.updated = Nanos(1_799_999_987_654_321_000);
    let both = [1, 2].map(|number| Machine::numbered(number, &[unnamed.clone()]));
    assert_converts(both.each_ref(), 2000, "");
}

#[test]
fn one_name_for_two_servers_is_noticed() {
    let mut one = named("lab");
    one.state.updated = Nanos(5);
    let other = |change: fn(&mut Server)| {
        let mut other = one.clone();
        change(&mut other);
        other
    };
    let a = Machine {
        synchronised: true,
        ..Machine::numbered(0, &[one.clone(), named("gps")])
    };
    let b = |servers: &[Server]| Machine::numbered(2, servers);
    let refuses = |b: Machine, part| onto([&a, &b], 2000, "").refuses(&["lab", part]);
    refuses(b(&[other(|own| own.state.stratum = 3)]), "strata");
    refuses(
        b(&[other(|own| own.state.updated = Nanos(6))]),
        "last correction",
    );
    refuses(b(&[other(|own| own.lead_ns = 3600 * SECOND)]), "two clocks");
    refuses(
        b(&[other(|own| own.lead_ns = MILLISECOND), named("gps")]),
        "not the same in both",
    );
    let on_time = Machine {
        synchronised: true,
        wall_error_ns: 0,
        ..b(&[other(|own| own.lead_ns = 2 * SECOND)])
    };
    refuses(on_time, "daemons keep both");
    assert_converts(
        [&a, &b(&[other(|own| own.state.stratum = 3)])],
        2000,
        "--force",
    );
}

#[test]
fn root_distances_are_in_the_bound_unless_the_server_is_shown_to_be_one() {
    /// From the server's time of receipt to the time of its last correction.
    type Updated = fn(Nanos) -> Nanos;
    let bound_ms = |leads_ms: [i64; 2], updated: Updated, options: &str| {
        let scratch = Scratch::default();
        let [a, b] = [1, 2].map(|number: u16| {
            let mut server = named("lab");
            server.lead_ns = leads_ms[usize::from(number) - 1] * MILLISECOND;
            server.state.root_distance_ns = Span(201 * MILLISECOND);
            let machine = Machine::numbered(number, &[server]);
            let observations = machine.observations().map(|mut observation| {
                if let Observation::Exchange(exchange) = &mut observation
                    && let Answer::Time(reply) = &mut exchange.answer
                {
                    reply.state.updated = updated(reply.server_received);
                }
                observation
            });
            let mut recording = Vec::new();
            write_observations(observations, &mut recording);
            scratch.write(&format!("{number}.mcap"), recording);
            machine
        });
        let value = readings_at(&a, Clock::Monotonic, &[2000])[0];
        let ran = scratch.run(&format!(
            "convert 1.mcap --onto 2.mcap --from mono --to realtime --format json {options} {value}"
        ));
        let answer = Report::parse(ran.exits(0).as_bytes());
        let error = int(&answer["output"]) - readings_at(&b, Clock::Realtime, &[2000])[0];
        assert!(
            error.abs() <= int(&answer["bound_ns"]),
            "{error}: {answer:?}"
        );
        int(&answer["bound_ns"]) / i128::from(MILLISECOND)
    };
    let in_every_reply: Updated = |received| received;
    let never: Updated = |_| Nanos(0);
    let each_second: Updated = |received| Nanos(received.0 / SECOND * SECOND);
    for updated in [in_every_reply, never, each_second] {
        assert_eq!(bound_ms([-200, 200], updated, ""), 402);
    }
    assert_eq!(bound_ms([-200, 200], never, "--same-clock lab"), 402);
    let once: Updated = |_| Nanos(1_799_999_987_654_321_000);
    assert_eq!(bound_ms([200, 200], once, ""), 0);
}

#[test]
fn of_two_servers_the_nearer_is_taken_and_the_other_stands_in_at_a_step() {
    let near = Server {
        steps: vec![(2 * SECOND, -500 * MILLISECOND)],
        ..named("near")
    };
    let far = Server {
        delays_ns: [1e6; 2],
        ..named("far")
    };
    let both = [1, 2].map(|number| Machine::numbered(number, &[near.clone(), far.clone()]));
    assert!(assert_converts(both.each_ref(), 3500, "") < 30_000);
    assert!(assert_converts(both.each_ref(), 1800, "") > 2_000_000);
}

#[test]
fn a_step_that_only_one_machine_saw_is_a_step_for_both() {
    for step_ns in [-10 * SECOND, -500 * MILLISECOND, 500 * MILLISECOND] {
        let server = Server {
            steps: vec![(2 * SECOND, step_ns)],
            ..Server::default()
        };
        let whole = Machine::numbered(1, std::slice::from_ref(&server));
        let [early, late] = [0..1500 * MILLISECOND, 2500 * MILLISECOND..i64::MAX].map(|answers| {
            let server = Server {
                answers,
                ..server.clone()
            };
            Machine::numbered(2, &[server])
        });
        for (part, unseen) in [(&early, [2200, 3500]), (&late, [1000, 1800])] {
            for ms in unseen {
                onto([&whole, part], ms, "").refuses(&["lab"]);
            }
        }
        if step_ns.abs() < SECOND {
            assert_converts([&whole, &early], 1000, "");
            assert_converts([&late, &whole], 3500, "");
        }
    }

    // The second saw the server go back to the very times that the first had recorded before.
    let stepping = |answers| Server {
        steps: vec![(3 * SECOND, -3 * SECOND)],
        answers,
        ..Server::default()
    };
    let before = Machine::numbered(1, &[stepping(0..2 * SECOND)]);
    let across = Machine::numbered(2, &[stepping(2 * SECOND..i64::MAX)]);
    onto([&before, &across], 500, "").refuses(&["saw lab jump"]);
}

#[test]
fn a_merge_puts_each_machines_events_at_their_true_times_through_any_chain() {
    let a = Machine::numbered(1, &[named("left")]);
    let b = Machine::numbered(2, &[named("left"), named("right")]);
    let c = Machine::numbered(3, &[named("right")]);
    let scratch = recorded(&[&a, &b, &c]);
    for (name, machine) in [("a", &a), ("b", &b), ("c", &c)] {
        scratch.write(name, pcap(&readings(machine, Clock::Realtime), 1, false));
    }
    let recordings = "-r a=a.mcap -r b=b.mcap -r c=c.mcap";
    for (option, truths) in [
        ("", readings(&a, Clock::Monotonic)),
        ("--to c:realtime", readings(&c, Clock::Realtime)),
        ("--to b:right", readings(&b, b.servers[1].clock())),
    ] {
        let events = merged(
            &scratch,
            &format!("{recordings} {option} a@a: b@b: c@c:realtime"),
        );
        assert_eq!(events.len(), 3 * truths.len());
        for (together, &truth) in events.chunks(3).zip(&truths) {
            for event in together {
                event.assert_at(truth);
                assert!(event.bound() < 40_000 && !event.extrapolated);
            }
        }
    }
    let ran = scratch.run(&format!("merge {recordings} ./a@a: ./c@c:"));
    assert_mentions(ran.exits(0), &[" a:./a ", " c:./c "]);
    let ran = scratch.run(&format!("merge {recordings} c@c: --format json"));
    assert_mentions(ran.exits(0), &[r#""machine":"c","source":"c""#]);
    scratch
        .run(&format!("merge {recordings} a"))
        .refuses(&["a@MACHINE:"]);
    scratch
        .run(&format!("merge {recordings} a@d:"))
        .refuses(&["no recording is named"]);
    scratch
        .run(&format!("merge {recordings} a@c:"))
        .refuses(&["another boot"]);
    let unlinked = "-r a=a.mcap -r c=c.mcap a@a: c@c:";
    for event in merged(&scratch, unlinked) {
        assert_eq!(event.bound_ns.is_some(), event.source == "a");
    }
    assert_mentions(
        &scratch.run(&format!("merge {unlinked}")).stderr,
        &["nothing relates", "that of c,"],
    );
}

#[test]
fn sixty_four_machines_take_turns_in_the_true_order() {
    let scratch = Scratch::default();
    let mut arguments = String::new();
    for number in 0..64 {
        let machine = Machine {
            period_ns: 50 * MILLISECOND,
            ..Machine::numbered(number, &[Server::default()])
        };
        let moments = MOMENTS.map(|ms| ms + i64::from(number));
        let times = readings_at(&machine, Clock::Realtime, &moments);
        scratch.write(&format!("{number}.mcap"), machine.recording());
        scratch.write(&number.to_string(), pcap(&times, 1, false));
        write!(arguments, " -r m{number}={number}.mcap {number}@m{number}:").unwrap();
    }
    let events = merged(&scratch, &arguments);
    let sources = events.iter().map(|event| event.source.parse().ok());
    assert!(sources.eq((0..64).cycle().take(64 * MOMENTS.len()).map(Some)));
}
