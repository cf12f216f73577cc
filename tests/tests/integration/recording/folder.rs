//! A folder that `watch` wrote, and several files of one boot, as one input.

use std::fs;

use clockcorr::{Clock, internals::Observation};
use clockcorr_tests::{
    SECOND,
    json::{Report, assert_mentions, int, items},
    run::Scratch,
    sim::{Fault, Machine, Server, write_observations},
    timeline::merged,
    traces::{readings_at, seconds},
};

/// It is steered from 50 s on, and its wall clock is stepped at 100 s.
fn machine() -> Machine {
    Machine {
        duration_ns: 150 * SECOND,
        period_ns: SECOND / 10,
        ..Machine::with(&[
            (50_000, Fault::Steer { ppb: 100_000.0 }),
            (100_000, Fault::Step(5 * SECOND)),
        ])
    }
}

/// Writes the files of a watch that turns every 30 s into `w`, and returns their names.
fn watch(scratch: &Scratch, machine: &Machine, boot: usize) -> Vec<String> {
    let machine = Machine {
        boot: Some(boot.try_into().unwrap()),
        ..machine.clone()
    };
    let recordings = machine.watched(30 * SECOND);
    fs::create_dir_all(scratch.path("w")).unwrap();
    let write = |(serial, recording): (usize, Vec<Observation>)| {
        let name = format!("w/clockcorr-watch-{serial:06}-time.mcap");
        write_observations(
            recording.into_iter(),
            fs::File::create(scratch.path(&name)).unwrap(),
        );
        name
    };
    (100 * boot..).zip(recordings).map(write).collect()
}

fn log_at(scratch: &Scratch, moments: &[i64]) {
    let ticks = readings_at(&machine(), Clock::Counter, moments);
    let lines: Vec<String> = ticks
        .iter()
        .map(|ticks| format!("{ticks} event\n"))
        .collect();
    scratch.write("log", lines.concat());
}

#[test]
fn the_files_together_are_the_recording_that_was_never_split() {
    let scratch = Scratch::with_recording(&machine());
    let names = watch(&scratch, &machine(), 1);
    assert!(names.len() >= 5);
    let whole = scratch.report("x.mcap");
    let reversed: Vec<&str> = names.iter().rev().map(String::as_str).collect();
    for input in ["w", &reversed.join(" ")] {
        let joined = scratch.report(input);
        assert_eq!(joined["capture"]["samples"], whole["capture"]["samples"]);
        assert_eq!(joined["events"], whole["events"]);
        assert_eq!(joined["verdict"], whole["verdict"]);
    }

    let moments: Vec<i64> = (1..149).map(|second| second * 1000 + 500).collect();
    log_at(&scratch, &moments);
    let events = merged(&scratch, "-r w log --to realtime");
    for (event, truth) in events
        .iter()
        .zip(readings_at(&machine(), Clock::Realtime, &moments))
    {
        event.assert_at(truth);
        assert!(!event.extrapolated && event.bound() < 10_000, "{event:?}");
    }
}

#[test]
fn only_the_files_that_a_time_needs_are_read() {
    let scratch = Scratch::default();
    let names = watch(&scratch, &machine(), 1);
    // Reading the first file to its end would give a warning.
    let first = scratch.read(&names[0]);
    scratch.write(&names[0], &first[..first.len() * 3 / 4]);
    let [ticks, time] = [Clock::Counter, Clock::Monotonic]
        .map(|clock| readings_at(&machine(), clock, &[130_000])[0]);
    let ran = scratch.run(&format!("convert w --from counter --to mono {ticks}"));
    assert!((ran.exits(0).trim().parse::<i128>().unwrap() - time).abs() < 200);
    assert_eq!(ran.stderr, "");
    log_at(&scratch, &[130_000]);
    assert!(!scratch.run("merge -r w log").stderr.contains("incomplete"));
    log_at(&scratch, &[5000]);
    assert_mentions(&scratch.run("merge -r w log").stderr, &["incomplete"]);
}

/// Converts each value as an argument and on standard input, which reads every file. Returns the
/// answers, which must be the same. `None` is a refusal.
#[track_caller]
fn convert_both_ways(scratch: &Scratch, clocks: &str, values: &[i128]) -> Vec<Option<Report>> {
    let convert = |value: &i128| {
        let command = format!("convert w {clocks} --format json");
        let chosen = scratch.run(&format!("{command} {value}"));
        let whole = scratch.shell(&format!("echo {value} | clockcorr {command}"));
        assert_eq!(chosen.code, whole.code, "{chosen:?} {whole:?}");
        (chosen.code == Some(0)).then(|| Report::parse(chosen.stdout.as_bytes()))
    };
    values.iter().map(convert).collect()
}

#[test]
fn a_value_between_two_files_is_refused_if_a_clock_jumped_there() {
    let scratch = Scratch::default();
    let names = watch(&scratch, &machine(), 1);
    // The step at 100 s is then in no file.
    for name in &names[2..4] {
        fs::remove_file(scratch.path(name)).unwrap();
    }
    let moments = [20_000, 80_000, 105_000, 140_000];
    let ticks = readings_at(&machine(), Clock::Counter, &moments);
    let answers = convert_both_ways(&scratch, "--from counter --to realtime", &ticks);
    assert!(
        answers
            .iter()
            .map(Option::is_some)
            .eq([true, false, false, true])
    );
    let truths = readings_at(&machine(), Clock::Realtime, &moments);
    for (answer, truth) in answers.iter().zip(truths) {
        if let Some(answer) = answer {
            assert!((int(&answer["output"]) - truth).abs() <= int(&answer["bound_ns"]));
        }
    }
    log_at(&scratch, &[105_000]);
    let event = &clockcorr_tests::timeline::merged(&scratch, "-r w log --to realtime")[0];
    let truth = readings_at(&machine(), Clock::Realtime, &[105_000])[0];
    assert!((event.time - truth).abs() <= event.estimate(), "{event:?}");
}

#[test]
fn a_clock_that_some_files_lack_is_taken_from_both_sides() {
    for step_ns in [0, SECOND] {
        let with = Machine {
            ptp_speed: Some(1.0),
            faults: vec![(70 * SECOND, Fault::PtpStep(step_ns))],
            ..machine()
        };
        let without = Machine {
            ptp_speed: None,
            ..with.clone()
        };
        let [scratch, other] = [(); 2].map(|()| Scratch::default());
        let names = watch(&scratch, &with, 1);
        watch(&other, &without, 1);
        for name in &names[1..4] {
            scratch.write(name, other.read(name));
        }
        let ticks = readings_at(&with, Clock::Counter, &[10_000, 40_000, 95_000]);
        let answers = convert_both_ways(&scratch, "--from counter --to ptp0", &ticks);
        let is_steady = step_ns == 0;
        assert!(
            answers
                .iter()
                .map(Option::is_some)
                .eq([true, is_steady, is_steady]),
            "{step_ns}: {answers:?}"
        );
    }
}

#[test]
fn a_value_that_the_last_file_comes_back_to_is_refused() {
    for (fault, clock) in [
        (Fault::Step(-125 * SECOND), Clock::Realtime),
        (Fault::CounterJump(-125 * 2_400_013_000), Clock::Counter),
    ] {
        let back = Machine {
            duration_ns: 145 * SECOND,
            faults: vec![(135 * SECOND, fault)],
            ..machine()
        };
        let scratch = Scratch::default();
        watch(&scratch, &back, 1);
        let values = readings_at(&back, clock, &[5000, 15_000]);
        let answers = convert_both_ways(&scratch, &format!("--from {clock} --to mono"), &values);
        assert!(answers.iter().map(Option::is_some).eq([true, false]));
    }
}

#[test]
fn a_time_where_a_file_is_missing_is_marked_and_is_no_fault() {
    let quiet = Machine {
        faults: Vec::new(),
        ..machine()
    };
    let scratch = Scratch::default();
    let names = watch(&scratch, &quiet, 1);
    fs::remove_file(scratch.path(&names[2])).unwrap();
    scratch.report("w").assert_healthy();
    log_at(&scratch, &[10_000, 75_000, 140_000]);
    let events = merged(&scratch, "-r w log");
    assert_eq!(
        events
            .iter()
            .map(|event| event.extrapolated)
            .collect::<Vec<_>>(),
        [false, true, false]
    );
    let error = events[1].time - readings_at(&quiet, Clock::Monotonic, &[75_000])[0];
    assert!(error.abs() <= events[1].estimate(), "{error}: {events:?}");
}

#[test]
fn a_line_that_runs_through_a_pause_is_marked_only_there() {
    let asking = Machine {
        faults: Vec::new(),
        servers: vec![Server {
            period_ns: Some(10 * SECOND),
            ..Server::default()
        }],
        ..machine()
    };
    let scratch = Scratch::default();
    let names = watch(&scratch, &asking, 1);
    fs::remove_file(scratch.path(&names[2])).unwrap();
    log_at(&scratch, &[10_000, 57_000, 75_000, 85_000, 140_000]);
    let events = merged(&scratch, "-r w log --to lab");
    let marks = events.iter().map(|event| event.extrapolated);
    assert!(marks.eq([false, false, true, false, false]), "{events:?}");
}

#[test]
fn since_and_until_answer_what_happened_at_a_time() {
    let scratch = Scratch::default();
    watch(&scratch, &machine(), 1);
    let wall = |ms| seconds(readings_at(&machine(), Clock::Realtime, &[ms])[0], 3);
    let during = |since, until| {
        scratch.report(&format!(
            "w --since {} --until {}",
            wall(since),
            wall(until)
        ))
    };
    let kinds = |report: &Report| -> Vec<String> {
        items(&report["events"])
            .iter()
            .map(|event| event["kind"].to_string())
            .collect()
    };
    assert_eq!(kinds(&during(40_000, 70_000)), ["\"slew\""]);
    assert_eq!(kinds(&during(95_000, 110_000)), ["\"step\""]);
    let quiet = during(110_000, 140_000);
    assert!(kinds(&quiet).is_empty());
    assert!((29..=31).contains(&(int(&quiet["capture"]["duration_ns"]) / i128::from(SECOND))));

    let script = format!(
        "export TZ=EST5; at() {{ date -d @$1 +%T; }}
        clockcorr report w --since $(at {}) --until $(at {}) --format json",
        wall(95_000),
        wall(110_000)
    );
    assert_eq!(kinds(&scratch.shell(&script).report()), ["\"step\""]);
    scratch
        .run("report w --until 2001-01-01T00:00:00Z")
        .refuses(&["nothing was recorded"]);
}

#[test]
fn boots_are_listed_apart_and_never_mixed() {
    let scratch = Scratch::default();
    let [first, second] = [1, 2].map(|boot| watch(&scratch, &machine(), boot));
    scratch.write("w/notes.txt", "no recording");

    let listed = Report::parse(scratch.run("list w --format json").exits(0).as_bytes());
    let boots: Vec<i128> = items(&listed.0)
        .iter()
        .map(|file| int(&file["boot"]))
        .collect();
    assert_eq!(
        boots,
        [vec![1; first.len()], vec![2; second.len()]].concat()
    );
    assert_mentions(
        scratch.run("list w").exits(0),
        &["clockcorr-watch-000100", "2027-01-15", "pass"],
    );

    log_at(&scratch, &[10_000]);
    scratch
        .run("merge -r w log")
        .refuses(&["2 boots", "--boot"]);
    assert_eq!(merged(&scratch, "-r w log --boot 1").len(), 1);
    assert_mentions(&scratch.run("report w").stderr, &["this is boot 2"]);
    scratch
        .shell(&format!("cp {} a.mcap; cp {} b.mcap", first[0], second[1]))
        .exits(0);
    scratch
        .run("report a.mcap b.mcap")
        .refuses(&["different boots"]);
}

#[test]
fn the_bundle_of_a_damaged_folder_warns_as_the_folder_does() {
    let scratch = Scratch::default();
    let names = watch(&scratch, &machine(), 1);
    let whole = scratch.read(&names[1]);
    scratch.write(&names[1], &whole[..whole.len() / 2]);
    scratch.write(&names[3], "");
    for input in ["w", "w --bundle x.zip", "x.zip"] {
        let ran = scratch.run(&format!("report --fail-on warn --format json {input}"));
        let report = Report::parse(ran.exits(1).as_bytes());
        assert_mentions(
            report.coded("incomplete_recording"),
            &["warn", "ends early"],
        );
    }
    assert!(
        !scratch
            .report("x.zip")
            .to_string()
            .contains("clockcorr-watch")
    );
}
