//! A simulated server as a clock, against its truth.

use clockcorr::{Clock, Model};
use clockcorr_tests::{
    MILLISECOND, SECOND,
    json::{assert_mentions, float, int},
    run::Scratch,
    sim::{Fault, Machine, Server, Truth},
};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;

pub(super) fn asking(server: Server) -> Machine {
    Machine {
        servers: vec![server],
        ..Machine::default()
    }
}

/// Of some moments inside the recording: how many are refused, and the bounds of the others.
/// An error tells of one whose bound does not hold.
pub(super) fn audit(machine: &Machine, model: &Model) -> Result<(usize, Vec<u64>), String> {
    let (truth, server) = (Truth::new(machine), &machine.servers[0]);
    let converter = model.converter(server.clock(), None);
    let converter = converter.map_err(|error| error.to_string())?;
    let (mut refused, mut bounds) = (0, Vec::new());
    let evenly = (0..400).map(|index| machine.duration_ns / 400 * index);
    let at_steps = server.steps.iter().flat_map(|&(t, _)| [t - 1, t + 1]);
    for t in evenly.chain(at_steps).map(|t| t as f64) {
        match converter.time(truth.counter(t, 0)) {
            Ok(time) if time.extrapolated => assert_eq!(time.bound_ns, u64::MAX),
            Ok(time) if time.bound_ns == u64::MAX => refused += 1,
            Ok(time) if time.value.0.abs_diff(server.read(t).0) > time.bound_ns => {
                return Err(format!("at {t}, {time:?} for {}", server.read(t)));
            }
            Ok(time) => bounds.push(time.bound_ns),
            Err(_) => refused += 1,
        }
    }
    bounds.sort_unstable();
    Ok((refused, bounds))
}

/// A sound server behind any path: up to all of the delay is in one direction.
pub(super) fn random_network(seed: u64) -> Machine {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let paces = [
        (Some(10 * MILLISECOND), 10),
        (Some(100 * MILLISECOND), 30),
        (Some(SECOND), 100),
        (None, 10),
        (None, 900),
    ];
    let &(period_ns, seconds) = paces.choose(&mut random).unwrap();
    let mut sizes = |most: f64| [(); 2].map(|()| 10f64.powf(random.random_range(2.0..most)));
    let (delays_ns, jitters_ns) = (sizes(7.3), sizes(6.7));
    let server = Server {
        period_ns,
        delays_ns,
        jitters_ns,
        ppb: random.random_range(-50_000.0..50_000.0),
        wander: (
            *[0.0, 20.0, 500.0].choose(&mut random).unwrap(),
            random.random_range(600.0..3000.0),
        ),
        loss: *[0.0, 0.0, 0.3].choose(&mut random).unwrap() * f64::from(period_ns.is_some()),
        ..Server::default()
    };
    Machine {
        seed,
        cpus: 1,
        period_ns: 100 * MILLISECOND,
        duration_ns: seconds * SECOND,
        ..asking(server)
    }
}

fn audit_networks(seeds: std::ops::Range<u64>) {
    let mut failures = Vec::new();
    for seed in seeds {
        let machine = random_network(seed);
        let report = machine.unchecked_report();
        let offset = &report["servers"][0]["wall_offset"];
        let truth = Truth::new(&machine);
        let failure = match audit(&machine, &machine.model()) {
            Err(failure) => failure,
            Ok((refused @ 1.., _)) => format!("{refused} are refused"),
            Ok(_) if report["verdict"] != "pass" || !report.events("step").is_empty() => {
                report.digest()
            }
            Ok(_) => {
                let t = float(&offset["at_ns"]) * machine.declared_hz / machine.hz;
                let ahead = truth.read(Clock::Realtime, t, 0).0 - machine.servers[0].read(t).0;
                if (int(&offset["min_ns"])..=int(&offset["max_ns"])).contains(&ahead.into()) {
                    continue;
                }
                format!("{ahead} is not in {offset}")
            }
        };
        failures.push(format!(
            "seed {seed}: {failure}\n  {:?}",
            machine.servers[0]
        ));
    }
    assert!(
        failures.is_empty(),
        "{} failed:\n{}",
        failures.len(),
        failures.join("\n")
    );
}

#[test]
fn whatever_the_path_the_bound_holds_and_a_healthy_machine_passes() {
    audit_networks(0..100);
}

#[test]
#[ignore = "takes minutes: cargo xtask test soak"]
fn soak_networks() {
    audit_networks(clockcorr_tests::seeds::fresh(3000));
}

#[test]
fn the_bound_is_near_half_the_shortest_round_trip() {
    // At a pool's pace there are five exchanges, and any gap may hide a step of a whole round trip.
    for (period_ns, most_ns) in [(Some(10 * MILLISECOND), 125_000), (None, 320_000)] {
        let machine = Machine {
            duration_ns: 10 * SECOND,
            ..asking(Server {
                period_ns,
                delays_ns: [190_000.0, 10_000.0],
                ..Server::default()
            })
        };
        let (refused, bounds) = audit(&machine, &machine.model()).unwrap();
        assert_eq!(refused, 0);
        assert!(
            bounds[0] >= 100_000 && bounds[bounds.len() / 2] < most_ns,
            "{bounds:?}"
        );
        machine.report().assert_passed(&["rate"]);
    }
}

#[test]
fn a_wrong_counter_fails_rate_with_its_size_at_any_pace() {
    for (period_ns, seconds) in [(Some(10 * MILLISECOND), 4), (None, 10), (None, 600)] {
        for error in [0.015, -0.015] {
            let machine = Machine {
                hz: 2.4e9 * (1.0 + error),
                period_ns: 50 * MILLISECOND,
                duration_ns: seconds * SECOND,
                ..asking(Server {
                    period_ns,
                    wander: (500.0, 900.0),
                    ..Server::default()
                })
            };
            let report = machine.report();
            // In ten minutes the clock drifts by 9 s.
            let failed: &[&str] = if seconds == 600 {
                &["rate", "wall_clock"]
            } else {
                &["rate"]
            };
            report.assert_only(failed, &[]);
            let hz = float(&report.segments("lab")[0]["hz"]);
            assert!((hz / machine.hz - 1.0).abs() < 2e-6);
            report.finding("against lab");
        }
    }
}

#[test]
fn a_small_error_of_rate_shows_over_a_long_path_at_a_pools_pace() {
    for seed in 0..10 {
        let machine = Machine {
            seed,
            hz: 2.4e9 * (1.0 + 900e-6),
            period_ns: 200 * MILLISECOND,
            duration_ns: 900 * SECOND,
            ..asking(Server {
                period_ns: None,
                delays_ns: [12e6; 2],
                jitters_ns: [2e6; 2],
                ..Server::default()
            })
        };
        let report = machine.unchecked_report();
        report.assert_only(&["rate", "wall_clock"], &[]);
        assert_mentions(
            report.coded("wrong_frequency"),
            &["ms ahead of the server lab"],
        );
    }
}

#[test]
fn a_lying_server_is_not_used_and_the_rest_stands() {
    let late = Server {
        late_ns: 12_000,
        ..Server::default()
    };
    let scattered = Server {
        scatter_ns: 5e6,
        ..Server::default()
    };
    for (server, phrase) in [(late, "cannot be true"), (scattered, "contradict")] {
        let machine = asking(server);
        let report = machine.report();
        report.assert_only(&[], &["rate"]);
        report.finding(phrase);
        assert!(report["servers"][0]["wall_offset"].is_null());
        assert!(
            !machine
                .model()
                .clocks()
                .contains(&machine.servers[0].clock())
        );
    }
}

#[test]
fn what_happens_to_the_machine_is_not_laid_to_the_server() {
    for fault in [
        Fault::Suspend(SECOND),
        Fault::Step(-5 * SECOND),
        Fault::Steer { ppb: -8e7 },
        Fault::CounterJump(-2_400_000_000),
        Fault::Stall(SECOND),
    ] {
        let alone = Machine::with(&[(1500, fault)]);
        let machine = Machine {
            servers: vec![Server::default()],
            ..alone.clone()
        };
        let report = machine.report();
        report.assert_passed(&["rate"]);
        if let Fault::Step(_) = fault {
            report.assert_only(&["wall_clock"], &[]);
        } else {
            assert_eq!(report["verdict"], alone.report()["verdict"]);
        }
        assert!(!report["events"].to_string().contains("lab"), "{fault:?}");
    }
}

#[test]
fn the_offset_is_on_every_page_and_the_server_is_a_clock_for_every_command() {
    let machine = asking(Server {
        name: "lab-1",
        lead_ns: 5 * MILLISECOND,
        ..Server::default()
    });
    let scratch = Scratch::with_recording(&machine);
    for format in ["text", "markdown", "html"] {
        let ran = scratch.run(&format!("report x.mcap --format {format}"));
        assert_mentions(ran.exits(0), &["wall clock minus lab", " is -"]);
    }
    let (counter, truth) = (
        Truth::new(&machine).counter(2e9, 0),
        machine.servers[0].read(2e9),
    );
    scratch
        .run("export x.mcap --format csv --clock lab-1 -o x.csv")
        .exits(0);
    for input in ["x.mcap --to LAB-1", "x.csv --to mono"] {
        let ran = scratch.run(&format!("convert {input} --from tsc {counter}"));
        assert!(
            ran.exits(0)
                .trim()
                .parse::<i64>()
                .unwrap()
                .abs_diff(truth.0)
                < 8000
        );
    }
    assert_mentions(
        scratch.run("export x.mcap --format c").exits(0),
        &["clockcorr_server_lab_1("],
    );
    let date = "2027-01-15T08:00:02.000000000Z";
    let ran = scratch.run(&format!(
        "convert x.mcap --from lab-1 --to lab-1 --rfc3339 {date}"
    ));
    assert_eq!(ran.exits(0).trim(), date);
    scratch
        .run("convert x.mcap --from tsc --to lab 1")
        .refuses(&["no model of lab", "lab-1"]);
    scratch
        .run("report x.csv --clock realtme")
        .refuses(&["is not a clock"]);
}
