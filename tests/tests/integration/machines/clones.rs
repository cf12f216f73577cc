//! Guests that were cloned from one snapshot, and so have one boot token.

use clockcorr::{
    Clock, Error, Nanos,
    internals::{LogLine, Observation},
};
use clockcorr_tests::{
    MILLISECOND, SECOND,
    json::{Report, assert_mentions, int},
    run::{Ran, Scratch},
    sim::{Fault, Machine, Server},
    timeline::merged,
    traces::{pcap, readings, readings_at},
};

const BOOTED: (i64, &str) = (1, "clocksource: Switched to clocksource tsc");
const FORK: &str = "random: crng reseeded due to virtual machine fork";

/// It is recorded from 3,600 s on, and its log has these lines at these seconds.
fn guest(seed: u64, log: &[(i64, &str)]) -> Machine {
    let line = |&(second, text): &(i64, &str)| {
        Observation::KernelLog(LogLine {
            logged: Nanos(second * SECOND),
            text: text.to_owned(),
        })
    };
    Machine {
        seed,
        period_ns: 10 * MILLISECOND,
        extra: log.iter().map(line).collect(),
        ..Machine::numbered(1, &[])
    }
}

fn recorded(machines: &[&Machine]) -> Scratch {
    let scratch = Scratch::default();
    for (name, machine) in ('a'..).zip(machines) {
        scratch.write(&format!("{name}.mcap"), machine.recording());
    }
    scratch
}

fn onto(scratch: &Scratch, from: &Machine, options: &str) -> Ran {
    let value = readings_at(from, Clock::Monotonic, &[2000])[0];
    scratch.run(&format!(
        "convert a.mcap --onto b.mcap --from mono --to mono --format json {options} {value}"
    ))
}

/// The library, `convert --onto` and the joining of files must agree, in either order.
#[track_caller]
fn assert_boots(count: usize, one: &Machine, other: &Machine) {
    for both in [[one, other], [other, one]] {
        let scratch = recorded(&both);
        let [from, to] = both.map(|own| {
            let cpu = own.cpu_numbers().next();
            own.model().converter(Clock::Monotonic, cpu).unwrap()
        });
        let converted = from.time_in(&to, Nanos(3601 * SECOND));
        let joined = scratch.run("report a.mcap b.mcap --format json");
        if count == 1 {
            converted.unwrap();
            onto(&scratch, both[0], "").exits(0);
            joined.report();
        } else {
            assert!(matches!(converted, Err(Error::Unlinked { .. })));
            onto(&scratch, both[0], "").refuses(&["nothing relates"]);
            joined.refuses(&["a.mcap", "b.mcap"]);
        }
    }
}

#[test]
fn a_fork_that_one_log_has_and_the_other_lacks_makes_two_machines() {
    let first = guest(1, &[BOOTED, (3000, FORK)]);
    assert_boots(2, &first, &guest(2, &[BOOTED, (3001, FORK)]));
    // The original ran on after the snapshot.
    assert_boots(2, &first, &guest(2, &[BOOTED]));
    // The older lines have left both logs.
    assert_boots(2, &guest(1, &[(3000, FORK)]), &guest(2, &[(3001, FORK)]));
}

#[test]
fn a_fork_that_a_log_could_not_show_leaves_one_boot() {
    let whole = guest(1, &[BOOTED, (2000, FORK), (3000, FORK)]);
    let mut crowded = vec![BOOTED];
    crowded.extend((3100..3163).map(|second| (second, "PM: suspend exit")));
    for log in [
        &[BOOTED, (2000, FORK), (3000, FORK)][..],
        // There was no access to the log.
        &[],
        // The kernel has overwritten its oldest lines.
        &[(3000, FORK)],
        // A watch has dropped its oldest routine lines.
        &crowded,
    ] {
        assert_boots(1, &whole, &guest(2, log));
    }
    // One recording ended before the fork.
    let longer = Machine {
        duration_ns: 10 * SECOND,
        ..guest(2, &[BOOTED, (3608, FORK)])
    };
    assert_boots(1, &guest(1, &[BOOTED]), &longer);
}

#[test]
fn clocks_that_differ_at_one_monotonic_time_make_two_machines() {
    let first = Machine {
        duration_ns: 8 * SECOND,
        ..guest(1, &[])
    };
    let changes: [fn(&mut Machine); 5] = [
        |own| own.wall_error_ns += MILLISECOND,
        |own| own.first_counter += 2_400_000,
        |own| own.slept_ns = SECOND,
        // These two agree in their first seconds.
        |own| own.faults = vec![(6 * SECOND, Fault::Step(MILLISECOND))],
        |own| own.faults = vec![(4 * SECOND, Fault::Steer { ppb: 100_000.0 })],
    ];
    for change in changes {
        let mut other = Machine {
            seed: 2,
            ..first.clone()
        };
        change(&mut other);
        assert_boots(2, &first, &other);
    }
}

#[test]
fn recordings_of_one_eventful_boot_at_different_rates_are_of_one_boot() {
    let faults = Machine::with(&[
        (1500, Fault::Steer { ppb: 8e7 }),
        (1730, Fault::Steer { ppb: -300_000.0 }),
        (3010, Fault::Step(SECOND)),
        (3250, Fault::Step(-SECOND)),
        (5000, Fault::Suspend(SECOND)),
        (7000, Fault::CounterJump(1 << 30)),
        (9000, Fault::Switch("acpi_pm")),
    ]);
    let [fast, slow] = [(1, 10), (2, 1000)].map(|(seed, period_ms)| Machine {
        duration_ns: 14 * SECOND,
        period_ns: period_ms * MILLISECOND,
        faults: faults.faults.clone(),
        ..guest(seed, &[])
    });
    let scratch = recorded(&[&fast, &slow]);
    scratch.report("a.mcap b.mcap");
    let value = readings_at(&fast, Clock::Monotonic, &[11_500])[0];
    let command = format!("convert a.mcap --onto b.mcap --from mono --to mono {value}");
    scratch.run(&command).exits(0);
}

#[test]
fn clones_that_differ_only_by_a_server_are_linked_by_that_server() {
    let clones = |updated: i64| {
        // The second was started 1.5 s later, with the same values on all its own clocks.
        [(1, 0), (2, 1500 * MILLISECOND)].map(|(seed, lead_ns)| {
            let mut server = Server {
                lead_ns,
                ..Server::default()
            };
            server.state.updated = Nanos(updated);
            Machine {
                servers: vec![server],
                ..guest(seed, &[])
            }
        })
    };
    for (updated, options) in [(1_799_999_987_654_321_000, ""), (0, "--force")] {
        let [a, b] = clones(updated);
        let ran = onto(&recorded(&[&a, &b]), &a, options);
        let answer = Report::parse(ran.exits(0).as_bytes());
        let error = int(&answer["output"]) - readings_at(&b, Clock::Monotonic, &[500])[0];
        assert!(error.abs() <= int(&answer["bound_ns"]), "{answer:?}");
    }
    let [a, b] = clones(0);
    onto(&recorded(&[&a, &b]), &a, "").refuses(&["two copies of one guest"]);
}

#[test]
fn a_recording_that_matches_two_clones_does_not_link_them() {
    let neither = guest(1, &[]);
    let [b, c] = [(2, 3000), (3, 3001)].map(|(seed, at)| guest(seed, &[BOOTED, (at, FORK)]));
    let scratch = recorded(&[&neither, &b, &c]);
    scratch.write("trace", pcap(&readings(&b, Clock::Realtime), 1, false));
    let two = "-r a=a.mcap -r b=b.mcap trace@b:";
    assert!(merged(&scratch, two)[0].bound() < 1000);
    let three = format!("{two} -r c=c.mcap");
    assert!(
        merged(&scratch, &three)
            .iter()
            .all(|event| event.bound_ns.is_none())
    );
    assert_mentions(
        &scratch.run(&format!("merge {three}")).stderr,
        &["nothing relates"],
    );
    scratch
        .run("report a.mcap b.mcap c.mcap")
        .refuses(&["different boots"]);
}
