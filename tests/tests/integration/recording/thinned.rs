//! A watch's quiet recordings, thinned to save room.

use std::fs;

use clockcorr::{
    Clock,
    internals::{Observation, Thinner},
};
use clockcorr_tests::{
    MILLISECOND, SECOND,
    json::{Report, assert_mentions, int, items},
    run::Scratch,
    sim::{Fault, Machine, Truth, write_observations},
};

use crate::evidence::machines::disciplined;

const WINDOW: i64 = 600 * SECOND;

fn at_ten_hertz(machine: Machine, windows: i64) -> Machine {
    Machine {
        duration_ns: windows * WINDOW - SECOND,
        period_ns: SECOND / 10,
        boot: Some(1),
        synchronised: true,
        has_tracefs: true,
        probe_delay_ns: Some(84.0),
        ..machine
    }
}

fn thinned(recording: &[Observation]) -> Option<Vec<Observation>> {
    let mut thinner = Thinner::default();
    for observation in recording {
        thinner.push(observation);
    }
    thinner.finish()
}

/// Writes the recordings into `w` as a watch names them, and returns their sizes.
fn write(scratch: &Scratch, recordings: Vec<Vec<Observation>>) -> Vec<u64> {
    fs::create_dir_all(scratch.path("w")).unwrap();
    let mut sizes = Vec::new();
    for (serial, recording) in (1..).zip(recordings) {
        let path = scratch.path(&format!("w/clockcorr-watch-{serial:06}-time.mcap"));
        write_observations(recording.into_iter(), fs::File::create(&path).unwrap());
        sizes.push(fs::metadata(path).unwrap().len());
    }
    sizes
}

/// Converts a value every `step_ns` by the `input`, and makes sure that each bound holds. Returns
/// them sorted.
fn bounds(
    scratch: &Scratch,
    input: &str,
    machine: &Machine,
    clock: Clock,
    step_ns: usize,
) -> Vec<i128> {
    let truth = Truth::new(machine);
    let moments = (SECOND..machine.duration_ns - SECOND).step_by(step_ns);
    let counters = moments
        .clone()
        .map(|t| truth.counter(t as f64, 0).0.to_string());
    let command = format!("convert {input} --from counter --to {clock} --format json");
    let ran = scratch.pipe(&command, counters.collect::<Vec<_>>().join("\n"));
    let mut bounds = Vec::new();
    for (t, line) in moments.clone().zip(ran.exits(0).lines()) {
        let answer: serde_json::Value = serde_json::from_str(line).unwrap();
        let error = int(&answer["output"]) - i128::from(truth.read(clock, t as f64, 0).0);
        let bound = int(&answer["bound_ns"]);
        assert!(
            error.abs() <= bound,
            "seed {} at {t}: {error}, {line}",
            machine.seed
        );
        bounds.push(bound);
    }
    assert_eq!(bounds.len(), moments.count());
    bounds.sort_unstable();
    bounds
}

/// Thins all recordings but the third.
fn thinned_folder(machine: &Machine) -> Scratch {
    let mut recordings = machine.watched(WINDOW);
    for (index, recording) in recordings.iter_mut().enumerate() {
        if index != 2 {
            let seed = machine.seed;
            *recording = thinned(recording).unwrap_or_else(|| panic!("seed {seed}: {index}"));
        }
    }
    let scratch = Scratch::default();
    write(&scratch, recordings);
    scratch
}

#[test]
fn a_steady_machine_stays_healthy_and_within_a_microsecond_or_so() {
    let machine = at_ten_hertz(Machine::default(), 4);
    let scratch = thinned_folder(&machine);
    let report: Report = scratch.report("w");
    report.assert_healthy();
    assert!(items(&report["events"]).is_empty(), "{}", report.digest());
    assert!(
        int(&report["capture"]["missed"]) < 10,
        "{}",
        report.digest()
    );
    assert_mentions(report.check("sampling"), &["thinned"]);
    for clock in [Clock::Monotonic, Clock::MonotonicRaw, Clock::Realtime] {
        let bounds = bounds(&scratch, "w", &machine, clock, 730_000_000);
        let median = bounds[bounds.len() / 2];
        assert!(median < 1500, "{clock}: {median}");
    }
}

#[test]
fn under_a_daemon_no_alarm_is_raised_and_every_bound_holds() {
    for (seed, every_ms, wander_ppb) in [
        (1, 64_000, 1000.0),
        (2, 1000, 300.0),
        (3, 17_300, 100_000.0),
        (4, 2300, 5000.0),
    ] {
        let machine = at_ten_hertz(disciplined(seed, 2400, every_ms, 12_000.0, wander_ppb), 4);
        let scratch = thinned_folder(&machine);
        scratch.report("w").assert_healthy();
        bounds(&scratch, "w", &machine, Clock::Monotonic, 130_000_000);
    }
}

#[test]
fn a_bend_between_the_samples_that_are_left_is_inside_the_bound() {
    // The samples that stay are in the first second of every five.
    let there_and_back = [
        (702_000, Fault::Steer { ppb: 2000.0 }),
        (703_000, Fault::Steer { ppb: -2000.0 }),
        (704_000, Fault::Steer { ppb: 0.0 }),
    ];
    let machine = at_ten_hertz(Machine::with(&there_and_back), 4);
    let scratch = thinned_folder(&machine);
    bounds(&scratch, "w", &machine, Clock::Monotonic, 130_000_000);

    scratch.run("export w --format csv -o x.csv").exits(0);
    bounds(&scratch, "x.csv", &machine, Clock::Monotonic, 130_000_000);

    let wall =
        |seconds: i64| Truth::new(&machine).read(Clock::Realtime, (seconds * SECOND) as f64, 0);
    let [since, until] = [701, 705].map(|seconds| wall(seconds).0 / SECOND);
    let excerpt = scratch.report(&format!("w --since @{since} --until @{until}"));
    assert!(int(&excerpt.segments("monotonic")[0]["bound_ns"]) > 2000);
    assert!(int(&excerpt["capture"]["duration_ns"]) < (140 * SECOND).into());
}

#[test]
fn a_recording_in_which_something_happened_is_left_whole() {
    for fault in [
        Fault::Step(SECOND),
        Fault::Suspend(SECOND),
        Fault::CounterJump(50_000),
        Fault::BadRead(50_000),
        Fault::Switch("hpet"),
        Fault::Offline(1),
        Fault::Stall(3000 * MILLISECOND),
    ] {
        let machine = at_ten_hertz(Machine::with(&[(302_000, fault)]), 1);
        let recording: Vec<Observation> = machine.observations().collect();
        assert!(thinned(&recording).is_none(), "{fault:?}");
    }
}

#[test]
fn a_watch_thins_its_oldest_recordings_and_removes_none() {
    let scratch = Scratch::default();
    let machine = at_ten_hertz(Machine::default(), 5);
    let sizes = write(&scratch, machine.watched(WINDOW));
    scratch
        .shell("mv w/clockcorr-watch-000002-time.mcap w/clockcorr-watch-000002-time-fault.mcap")
        .exits(0);
    // Three quarters of the cap are for finished recordings.
    let cap = sizes[0] * 4 / 3 * 7 / 2;
    scratch.run(&format!(
        "watch -d 100ms --backend user -o w --max-disk {cap}"
    ));
    let names = scratch.shell("cd w; ls *-time*").stdout;
    let endings: Vec<&str> = names.lines().map(|name| &name[16..]).collect();
    assert_eq!(
        endings,
        [
            "000001-time-thin.mcap",
            "000002-time-fault.mcap",
            "000003-time-thin.mcap",
            "000004-time.mcap",
            "000005-time.mcap"
        ]
    );
    let thin = "w/clockcorr-watch-000001-time-thin.mcap";
    // A month of such files fits five eighths of the default cap.
    let bytes = scratch.read(thin).len();
    assert!(bytes * 6 * 24 * 30 < (256 << 20) / 8 * 5, "{bytes}");
    scratch.report(thin).assert_healthy();
}
