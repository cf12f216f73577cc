//! `perf show`, `perf inject` and `convert` on perf.data files that the tests make.

use clockcorr::Clock;
use clockcorr_tests::{
    SECOND,
    json::{Report, assert_mentions, int},
    perf_data::{PerfFile, SampleTimes, word},
    run::Scratch,
    sim::{Fault, Machine, Truth},
};

/// The middle two seconds of `machine`'s recording, sampled on MONOTONIC.
fn file_of(machine: &Machine) -> PerfFile {
    let read = |clock, t| Truth::new(machine).read(clock, t, 0).0;
    let span = SampleTimes {
        min: read(Clock::Monotonic, 1e9),
        max: read(Clock::Monotonic, 3e9),
    };
    PerfFile {
        kernel: "6.12.0-simulated",
        clock_id: Some(1),
        span,
        wall_ns: Some(read(Clock::Realtime, 1e9)),
        ..PerfFile::default()
    }
}

fn with(machine: &Machine, file: &PerfFile) -> Scratch {
    let scratch = Scratch::with_recording(machine);
    scratch.write("perf.data", file.bytes());
    scratch
}

fn show(scratch: &Scratch, name: &str) -> Report {
    Report::parse(
        scratch
            .run(&format!("perf show {name} --format json"))
            .exits(0)
            .as_bytes(),
    )
}

const INJECT: &str = "perf inject -i perf.data -o out.data --recording x.mcap";
/// 2 GHz, with `time_zero` at -5 s.
const SHORT_FORM: [u64; 3] = [31, 1 << 30, (-5 * SECOND).cast_unsigned()];

#[test]
fn every_form_is_decoded_and_a_conversion_for_another_clock_is_warned_of() {
    for (is_pipe, is_compressed, more) in [
        (false, false, &[][..]),
        (true, false, &[9, (1 << 57) - 1, 0x101]),
        (false, true, &[0, 0, 1]),
        (true, true, &[]),
    ] {
        let file = PerfFile {
            is_pipe,
            is_compressed,
            time_conv: [&SHORT_FORM, more].concat(),
            trace: Some(4),
            ..file_of(&Machine::default())
        };
        let scratch = Scratch::default();
        scratch.write("perf.data", file.bytes());
        let shown = show(&scratch, "perf.data");
        assert_eq!(
            [&shown["samples"], &shown["first_ns"], &shown["last_ns"]].map(int),
            [3, file.span.min.into(), file.span.max.into()]
        );
        assert_eq!(
            int(&shown["time_conv"]["size"]),
            32 + 8 * more.len() as i128
        );
        assert_eq!(
            [
                &shown["sample_clock"],
                &shown["trace"],
                &shown["time_conv"]["time_zero"]
            ],
            ["monotonic", "arm_spe", "-5000000000"]
        );
        assert_mentions(
            scratch.pipe("perf show -", file.bytes()).exits(0),
            &["another clock", "2000.000 MHz", "2027-01-15T"],
        );

        let converted =
            scratch.run("convert perf.data --from counter --to perf --format json 12000000003");
        assert_eq!(
            converted.exits(0),
            "{\"input\":\"12000000003\",\"output\":\"1000000001\",\"bound_ns\":null,\
             \"estimate_ns\":null,\"extrapolated\":false}\n"
        );
        assert_eq!(
            scratch
                .run("convert perf.data --from perf --to counter 1.0")
                .exits(0),
            "12000000000\n"
        );
        assert_eq!(
            scratch
                .run(&format!(
                    "convert perf.data --from mono --to realtime {}",
                    file.span.min
                ))
                .exits(0)
                .trim()
                .parse()
                .ok(),
            file.wall_ns
        );
        scratch
            .run("convert perf.data --from counter --to perf 5")
            .refuses(&["out of range"]);
        scratch
            .run("convert perf.data --from counter --to realtime 5")
            .refuses(&["--recording"]);
    }
}

#[test]
fn an_injected_file_is_what_perf_would_have_written_and_converts_within_its_stated_error() {
    let machine = Machine::with(&[(2000, Fault::Steer { ppb: 3000.0 })]);
    for (is_pipe, is_compressed, old) in [
        (false, false, &[][..]),
        (false, true, &SHORT_FORM),
        (true, false, &SHORT_FORM),
        (true, true, &[]),
    ] {
        let file = PerfFile {
            is_pipe,
            is_compressed,
            time_conv: old.to_vec(),
            trace: Some(4),
            ..file_of(&machine)
        };
        let scratch = with(&machine, &file);
        scratch
            .run("convert perf.data --from counter --to mono 5")
            .refuses(&["--recording"]);
        let ran = scratch.run(INJECT);
        assert_mentions(
            ran.exits(0),
            &[
                if old.is_empty() { "Added" } else { "Replaced" },
                "counter to monotonic",
            ],
        );
        assert_eq!(scratch.read("perf.data"), file.bytes());

        let (shown, out) = (show(&scratch, "out.data"), scratch.read("out.data"));
        assert_eq!(shown["warnings"].to_string(), "[]");
        let at = (0..out.len() as u64)
            .find(|&at| word(&out, at) == (56 << 48) + 79)
            .unwrap();
        let time_conv = (1..7).map(|index| word(&out, at + 8 * index)).collect();
        let wall_offset = file.wall_ns.unwrap() - file.span.min;
        assert_eq!(out, PerfFile { time_conv, ..file }.bytes());

        // TIME_CONV and CLOCK_DATA now meet at the samples' clock.
        let [monotonic, realtime] = ["mono", "realtime"].map(|clock| {
            let ran = scratch.run(&format!(
                "convert out.data --from counter --to {clock} 8644800026000"
            ));
            ran.exits(0).trim().parse::<i64>().unwrap()
        });
        assert_eq!(realtime - monotonic, wall_offset);

        let stated_us: f64 = ran
            .stdout
            .split("to within ")
            .nth(1)
            .unwrap()
            .split(" us")
            .next()
            .unwrap()
            .parse()
            .unwrap();
        let error_at = |t: f64| {
            let ran = scratch.run(&format!(
                "convert out.data --from counter --to mono {}",
                Truth::new(&machine).counter(t, 0)
            ));
            ran.exits(0)
                .trim()
                .parse::<i64>()
                .unwrap()
                .abs_diff(Truth::new(&machine).read(Clock::Monotonic, t, 0).0) as f64
        };
        let worst_us = [1e9, 2e9, 3e9]
            .map(error_at)
            .into_iter()
            .fold(0.0, f64::max)
            / 1e3;
        assert!(
            (0.8 * stated_us..=stated_us).contains(&worst_us),
            "{worst_us} of {stated_us}"
        );
    }
}

#[test]
fn a_recording_that_does_not_suit_is_refused_unless_forced() {
    let (steady, asleep) = (
        Machine::default(),
        Machine::with(&[(2000, Fault::Suspend(SECOND / 2))]),
    );
    let file = file_of(&steady);
    let later = SampleTimes {
        min: file.span.min + 900 * SECOND,
        max: file.span.max + 900 * SECOND,
    };
    for (machine, file, cause) in [
        (
            &steady,
            PerfFile {
                kernel: "5.10.0",
                ..file.clone()
            },
            "5.10.0",
        ),
        (
            &steady,
            PerfFile {
                span: later,
                wall_ns: None,
                ..file.clone()
            },
            "time span",
        ),
        (
            &steady,
            PerfFile {
                wall_ns: file.wall_ns.map(|wall| wall + SECOND),
                ..file.clone()
            },
            "CLOCK_DATA",
        ),
        (&asleep, file_of(&asleep), "jumps"),
    ] {
        let scratch = with(machine, &file);
        scratch.run(INJECT).refuses(&[cause, "--force"]);
        assert_eq!(scratch.names(), ["perf.data", "x.mcap"]);
        assert_mentions(
            &scratch.run(&format!("{INJECT} --force")).stderr,
            &["warning", cause],
        );
        assert_eq!(
            show(&scratch, "out.data")["time_conv"]["clock"],
            "monotonic"
        );
    }
    let scratch = with(
        &steady,
        &PerfFile {
            trace: Some(1),
            ..file
        },
    );
    assert_mentions(&scratch.run(INJECT).stderr, &["Intel PT", "ignore"]);
    scratch
        .run("perf inject -i perf.data -o ./perf.data --recording x.mcap")
        .refuses(&["it is an input"]);
}

#[test]
fn a_recording_carries_the_chain_on_to_wall_time() {
    let machine = Machine::default();
    let (scratch, truth) = (with(&machine, &file_of(&machine)), Truth::new(&machine));
    let ran = scratch.run(&format!(
        "convert perf.data --recording x.mcap --from counter --to realtime --format json {}",
        truth.counter(2e9, 0)
    ));
    let line = Report::parse(ran.exits(0).as_bytes());
    assert!(
        (int(&line["output"]) - i128::from(truth.read(Clock::Realtime, 2e9, 0).0)).abs()
            <= int(&line["bound_ns"])
    );
    scratch.write(
        "perf.data",
        PerfFile {
            kernel: "5.10.0",
            ..file_of(&machine)
        }
        .bytes(),
    );
    scratch
        .run("convert perf.data --recording x.mcap --from counter --to realtime 5")
        .refuses(&["5.10.0"]);
}

#[test]
fn damage_and_bombs_are_errors_under_a_memory_cap() {
    let (scratch, bytes) = (
        Scratch::default(),
        PerfFile {
            trace: Some(4),
            ..file_of(&Machine::default())
        }
        .bytes(),
    );
    let patched =
        |at: usize, value: u64| [&bytes[..at], &value.to_le_bytes(), &bytes[at + 8..]].concat();
    let rounds = 68u64 + (8 << 48);
    let bomb = zstd::bulk::compress(&rounds.to_le_bytes().repeat(9 << 20), 1).unwrap();
    let pipe = PerfFile {
        is_pipe: true,
        ..PerfFile::default()
    }
    .bytes();
    for (bytes, cause) in [
        (bytes[..bytes.len() - 1].to_vec(), "cut off"),
        (patched(0, u64::from_be_bytes(*b"PERFILE2")), "big-endian"),
        (patched(32, u64::MAX), "damaged"),
        (patched(48, 0), "killed"),
        (patched(248, 1 << 60), "ids"),
        (patched(256, 9), "size is wrong"),
        (
            [
                &pipe[..],
                &(81 + ((8 + bomb.len() as u64) << 48)).to_le_bytes(),
                &bomb,
            ]
            .concat(),
            "expands",
        ),
    ] {
        scratch.write("perf.data", bytes);
        scratch
            .shell("ulimit -v 500000; clockcorr perf show perf.data")
            .refuses(&[cause]);
    }
}

#[test]
fn a_placeholder_conversion_is_a_warning_and_converts_nothing() {
    let scratch = Scratch::default();
    for (time_conv, fault) in [
        (vec![21, 1, 1, 1, 0, 0x101], "mask"),
        (vec![21, 1, 1], "GHz"),
    ] {
        let file = PerfFile {
            time_conv,
            ..PerfFile::default()
        };
        scratch.write("x.data", file.bytes());
        assert_mentions(
            scratch.run("perf show x.data").exits(0),
            &["impossible", fault],
        );
        let convert = "convert x.data --from counter --to perf 5";
        scratch.run(convert).refuses(&["impossible", "--recording"]);
        let forced = scratch.run(&format!("{convert} --force"));
        assert_eq!(forced.exits(0), "1\n");
        assert_mentions(&forced.stderr, &["impossible"]);
    }
}
