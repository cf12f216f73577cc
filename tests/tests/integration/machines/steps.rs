//! A simulated server that steps or slews.

use clockcorr::Clock;
use clockcorr_tests::{
    MILLISECOND, SECOND,
    json::{Report, assert_mentions, int, items},
    sim::{Machine, Server, Truth},
};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;

use super::models::{asking, audit, random_network};

#[test]
fn a_server_that_slews_for_a_part_of_the_run_fails_no_machine() {
    for (period_ns, seconds) in [
        (100 * MILLISECOND, 20),
        (SECOND, 60),
        (10 * MILLISECOND, 10),
    ] {
        for share in [1e-3, -1e-3, 1.0 / 12.0, -1.0 / 12.0] {
            for tenths in [0..8, 2..10, 1..8, 4..6] {
                let [from, to] = [tenths.start, tenths.end].map(|own| own * seconds * SECOND / 10);
                let machine = Machine {
                    period_ns: 100 * MILLISECOND,
                    duration_ns: seconds * SECOND,
                    ..asking(Server {
                        period_ns: Some(period_ns),
                        slew: (from..to, share),
                        ..Server::default()
                    })
                };
                let case = format!("{:?}", machine.servers[0]);
                let report = machine.unchecked_report();
                assert_eq!(report["verdict"], "pass", "{case}: {}", report.digest());
                audit(&machine, &machine.model()).expect(&case);
            }
        }
    }
}

#[test]
fn a_server_that_starts_to_slew_at_a_pools_pace_neither_fails_the_machine_nor_stepped() {
    for start_ms in (100..8000).step_by(100) {
        let machine = Machine {
            period_ns: 50 * MILLISECOND,
            duration_ns: 8100 * MILLISECOND,
            ..asking(Server {
                period_ns: None,
                slew: (start_ms * MILLISECOND..i64::MAX, -5e-3),
                ..Server::default()
            })
        };
        let report = machine.unchecked_report();
        report.assert_healthy();
        assert!(
            report.events("step").is_empty(),
            "{start_ms}: {}",
            report.digest()
        );
    }
}

#[test]
fn a_server_has_no_vote_against_the_counter_within_the_distance_that_it_states() {
    for (distance_ms, verdict) in [(95, "pass"), (1, "fail")] {
        let mut server = Server {
            ppb: 600_000.0,
            period_ns: Some(SECOND),
            ..Server::default()
        };
        server.state.root_distance_ns = clockcorr::internals::Span(distance_ms * MILLISECOND);
        let machine = Machine {
            period_ns: 100 * MILLISECOND,
            duration_ns: 160 * SECOND,
            ..asking(server)
        };
        assert_eq!(machine.unchecked_report()["verdict"], verdict);
    }
}

#[test]
fn two_exchanges_give_an_offset_and_no_model() {
    let machine = Machine {
        duration_ns: 3 * SECOND,
        ..asking(Server {
            period_ns: None,
            steps: vec![(SECOND, 50 * MILLISECOND)],
            ..Server::default()
        })
    };
    let (report, clock) = (machine.report(), machine.servers[0].clock());
    report.assert_healthy();
    report.finding("lab gave too few times");
    assert_offset_holds_at_the_end(&machine, &report);
    assert!(!machine.model().clocks().contains(&clock));
}

#[track_caller]
fn assert_offset_holds_at_the_end(machine: &Machine, report: &Report) {
    let (offset, t) = (
        &report["servers"][0]["wall_offset"],
        machine.duration_ns as f64,
    );
    let ahead = Truth::new(machine).read(Clock::Realtime, t, 0).0 - machine.servers[0].read(t).0;
    assert!(
        (int(&offset["min_ns"])..=int(&offset["max_ns"])).contains(&ahead.into()),
        "{ahead} is not in {offset}: {:?}",
        machine.servers[0]
    );
}

#[test]
fn the_offset_is_from_after_a_step_that_too_few_exchanges_follow_to_prove() {
    for (seconds, step_at) in [(10, 9), (600, 595)] {
        for seed in 0..8 {
            let machine = Machine {
                seed,
                period_ns: 200 * MILLISECOND,
                duration_ns: seconds * SECOND,
                ..asking(Server {
                    period_ns: None,
                    steps: vec![(step_at * SECOND, 3 * MILLISECOND)],
                    ..Server::default()
                })
            };
            assert_offset_holds_at_the_end(&machine, &machine.unchecked_report());
        }
    }
}

#[test]
fn a_step_while_the_server_holds_a_request_gives_no_false_offset() {
    for period_ns in [MILLISECOND, 100 * MILLISECOND] {
        for (hold_ns, step_ns) in [(2e6, 16_000_000), (10e6, 16_000_000), (2e6, 11_000_000)] {
            let machine = Machine {
                duration_ns: 2 * SECOND,
                ..asking(Server {
                    period_ns: Some(period_ns),
                    delays_ns: [10e6; 2],
                    hold_ns,
                    // A request leaves at 1,002 ms.
                    steps: vec![(1013 * MILLISECOND, step_ns)],
                    ..Server::default()
                })
            };
            assert_offset_holds_at_the_end(&machine, &machine.unchecked_report());
        }
    }
}

#[test]
fn a_step_of_the_server_is_no_fault_of_the_machines_and_no_bound_is_false() {
    for (period_ns, seconds) in [(Some(10 * MILLISECOND), 4), (None, 10), (None, 600)] {
        for step_ns in [
            -3600 * SECOND,
            -SECOND,
            3 * MILLISECOND,
            200_000,
            60 * SECOND,
        ] {
            for tenths in [1, 3, 5, 9] {
                let machine = Machine {
                    period_ns: 50 * MILLISECOND,
                    duration_ns: seconds * SECOND,
                    ..asking(Server {
                        period_ns,
                        steps: vec![(seconds * SECOND / 10 * tenths + 7_777_777, step_ns)],
                        ..Server::default()
                    })
                };
                let case = format!("{:?}", machine.servers[0]);
                let report = machine.unchecked_report();
                assert_eq!(report["verdict"], "pass", "{case}: {}", report.digest());
                audit(&machine, &machine.model()).expect(&case);
                if period_ns.is_some() {
                    let size = int(&report.event("step")["size_ns"]);
                    // Until a rate is known, a large step may be one, and widens the brackets.
                    let tolerance = 20_000 + i128::from(step_ns).abs() / 10_000;
                    assert!(
                        (size - i128::from(step_ns)).abs() < tolerance,
                        "{case}: {size}"
                    );
                    report.finding("lab stepped");
                }
            }
        }
    }
}

/// A network as above, whose server steps once by a microsecond to ten seconds.
fn audit_steps(seeds: impl IntoIterator<Item = u64>) {
    let paces: [(Option<i64>, &[i64]); 4] = [
        (None, &[5, 7, 10, 140, 400, 900]),
        (Some(SECOND), &[6, 18, 100]),
        (Some(100 * MILLISECOND), &[3, 30]),
        (Some(10 * MILLISECOND), &[1, 10]),
    ];
    let (mut count, mut modelled) = (0, 0);
    for seed in seeds {
        count += 1;
        let mut random = ChaCha8Rng::seed_from_u64(!seed);
        let &(period_ns, lengths) = paces.choose(&mut random).unwrap();
        let duration_ns = lengths.choose(&mut random).unwrap() * SECOND;
        #[expect(clippy::cast_possible_truncation, reason = "at most ten seconds")]
        let size = 10f64.powf(random.random_range(3.0..10.0)) as i64;
        let when = random.random_range(0..duration_ns);
        let network = random_network(seed);
        let server = Server {
            period_ns,
            loss: network.servers[0].loss * f64::from(period_ns.is_some()),
            steps: vec![(when, if random.random() { size } else { -size })],
            ..network.servers[0].clone()
        };
        let case = format!("seed {seed}: {duration_ns} ns of {server:?}");
        let machine = Machine {
            duration_ns,
            servers: vec![server],
            ..network
        };
        let model = machine.model();
        let report = Report::parse(model.report_json().as_bytes());
        if report["verdict"] == "fail" {
            // A few replies do not outvote all the rest, by which the wall clock is wrong throughout.
            let is_at_once = period_ns.is_some_and(|period| when < 8 * period);
            assert!(
                is_at_once && size > 500 * MILLISECOND,
                "{case}: {}",
                report.digest()
            );
            for check in items(&report["checks"]) {
                let has_failed = check["status"] == "fail";
                assert_eq!(has_failed, check["id"] == "wall_clock", "{case}: {check}");
            }
        }
        if model.clocks().contains(&machine.servers[0].clock()) {
            let (refused, _) = audit(&machine, &model).expect(&case);
            modelled += u64::from(refused < 360);
        }
    }
    assert!(10 * modelled > 9 * count, "{modelled}");
}

#[test]
fn a_step_of_any_size_at_any_pace_makes_no_bound_false() {
    audit_steps(0..600);
}

/// In these, one line passes through every bracket on both sides of the step.
#[test]
fn a_step_that_hides_in_a_long_run_is_inside_the_bound() {
    audit_steps([4449, 4884, 14_753, 16_941, 17_438, 18_927, 23_863, 308_246]);
}

#[test]
fn a_step_while_a_reply_is_on_its_way_is_inside_the_bound_or_refused() {
    audit_steps([36_602, 78_226, 257_664]);
}

#[test]
fn a_step_that_the_fit_spreads_over_two_gaps_is_inside_the_bound() {
    audit_steps([80_894, 83_122, 130_011]);
}

#[test]
#[ignore = "takes minutes: cargo xtask test soak"]
fn soak_steps() {
    audit_steps(clockcorr_tests::seeds::fresh(12_000));
}

#[test]
fn a_server_whose_replies_were_all_on_their_way_at_a_jump_gives_no_false_bound() {
    let machine = Machine {
        duration_ns: 2 * SECOND,
        ..asking(Server {
            period_ns: Some(100 * MILLISECOND),
            delays_ns: [150e6, 5000.0],
            steps: vec![(1650 * MILLISECOND, 15 * SECOND)],
            ..Server::default()
        })
    };
    let (model, clock) = (machine.model(), machine.servers[0].clock());
    assert!(model.clocks().contains(&clock));
    let (refused, _) = audit(&machine, &model).unwrap();
    assert!(refused > 0);
}

#[test]
fn an_announced_leap_second_is_named() {
    let mut server = Server {
        steps: vec![(2 * SECOND, -SECOND)],
        ..Server::default()
    };
    server.state.leap_pending = true;
    let report = asking(server).report();
    report.assert_healthy();
    assert_mentions(report.finding("lab stepped"), &["leap second"]);
}

#[test]
fn a_large_step_among_the_first_replies_fails_the_wall_clock_at_most() {
    audit_steps([715]);
}
