//! Conversion against simulated truth, through the library and through `convert` and `identify`.

use std::io::{BufRead, BufReader, Write};

use clockcorr::{Clock, Error, Model, Nanos, TableOptions, Ticks};
use clockcorr_tests::{
    MILLISECOND, SECOND,
    json::{Report, assert_mentions, int, items},
    run::{Ran, Scratch, own_program},
    sim::{Fault, Machine, Truth},
};
use proptest::prelude::*;

const CLOCKS: [Clock; 6] =
    [Clock::Monotonic, Clock::MonotonicRaw, Clock::Perf, Clock::Boottime, Clock::Realtime, Clock::Tai];

#[test]
fn every_answer_is_within_its_bound_of_the_truth_and_few_are_refused() {
    let machines = [
        Machine::default(),
        Machine::eventful(),
        Machine::with(&[(1500, Fault::Step(-700 * MILLISECOND)), (3000, Fault::Step(SECOND))]),
        Machine { clocksource: "hpet", ..Machine::with(&[(2000, Fault::CounterJump(-1_200_000_000))]) },
        Machine { clocksource: "hpet", cpus: 3, skews: vec![(1, 50_000, 0.0)], ..Machine::default() },
        Machine { first_counter: (1 << 56) - 48_000_000, ..Machine::arm(24e6) },
        Machine { first_counter: u64::MAX - (1 << 35), ..Machine::default() },
    ];
    for (number, machine) in machines.iter().enumerate() {
        let (model, truth) = (machine.model(), Truth::new(machine));
        let converters = CLOCKS.map(|clock| model.converter(clock, Some(1)).unwrap());
        let (mut asked, mut answered) = (0, 0);
        for t in
            (0..machine.duration_ns).step_by(1_234_567).map(|t| t as f64).filter(|&t| truth.is_running(t))
        {
            let (counter, times) = (truth.counter(t, 1), CLOCKS.map(|clock| truth.read(clock, t, 1)));
            for (from, converter) in converters.iter().enumerate() {
                let to = (from + 1 + asked % 5) % CLOCKS.len();
                let in_time = |converted: clockcorr::Converted<Nanos>, truth: Nanos| {
                    (converted.value.0.abs_diff(truth.0) as f64, converted.bound_ns)
                };
                let errors = [
                    converter.time(counter).map(|converted| in_time(converted, times[from])),
                    converter
                        .time_in(&converters[to], times[from])
                        .map(|converted| in_time(converted, times[to])),
                    converter.counter(times[from]).map(|converted| {
                        (converted.value.0.abs_diff(counter.0) as f64 / machine.hz * 1e9, converted.bound_ns)
                    }),
                ];
                for (way, error) in errors.into_iter().enumerate() {
                    asked += 1;
                    let Ok((error_ns, bound_ns)) = error else { continue };
                    assert!(
                        error_ns <= bound_ns as f64,
                        "machine {number}, {} at {t}, way {way}: {error_ns} > {bound_ns}",
                        CLOCKS[from]
                    );
                    answered += 1;
                }
            }
        }
        assert!(answered * 10 > asked * 7, "machine {number}: {answered} of {asked}");
    }
}

#[test]
fn a_value_that_occurred_twice_or_during_sleep_is_an_error() {
    let ambiguous = |machine: &Machine, from: Clock, at_ms: f64| {
        let (converter, truth) =
            (machine.model().converter(Clock::Realtime, None).unwrap(), Truth::new(machine));
        let result = match from {
            Clock::Counter => converter.time(truth.counter(at_ms * 1e6, 0)).map(drop),
            _ => converter.counter(truth.read(from, at_ms * 1e6, 0)).map(drop),
        };
        matches!(result, Err(Error::Ambiguous { .. }))
    };
    let restored =
        Machine { clocksource: "hpet", ..Machine::with(&[(2000, Fault::CounterJump(-1_200_000_000))]) };
    assert_eq!(
        [1000.0, 1800.0, 2200.0, 3000.0].map(|ms| ambiguous(&restored, Clock::Counter, ms)),
        [false, true, true, false]
    );
    assert!(!ambiguous(&restored, Clock::Realtime, 1800.0));
    let stepped = Machine::with(&[(2000, Fault::Step(-500 * MILLISECOND))]);
    assert_eq!(
        [1000.0, 1800.0, 2200.0, 3000.0].map(|ms| ambiguous(&stepped, Clock::Realtime, ms)),
        [false, true, true, false]
    );
    let slept = Machine::with(&[(2000, Fault::Suspend(SECOND))]);
    assert_eq!(
        [1500.0, 2500.0, 3500.0].map(|ms| ambiguous(&slept, Clock::Counter, ms)),
        [false, true, false]
    );
}

proptest! {
    #[test]
    fn round_trips_and_bulk_conversion_hold_at_any_uptime(
        first in prop_oneof![0..1u64 << 40, u64::MAX - (1 << 41)..u64::MAX - (1 << 40)],
        ticks_per_ms in 1000..5_000_000u64,
        start in -1i64 << 60..1 << 62,
        offsets in prop::collection::vec(prop_oneof![9 => 0..1u64 << 24, 1 => any::<u64>()], 1..600),
    ) {
        let readings = (0..50u32).map(|ms| {
            let time = start + i64::from(ms) * MILLISECOND;
            (Nanos(time - 9), Ticks(first + u64::from(ms) * ticks_per_ms), Nanos(time + 9))
        });
        let converter = Model::fit(readings, &TableOptions::default()).unwrap().converter(Clock::Monotonic, None).unwrap();
        let counters: Vec<Ticks> = offsets.iter().map(|&offset| Ticks(first.wrapping_add(offset))).collect();
        let singly: Vec<Nanos> = counters.iter().map_while(|&counter| Some(converter.time(counter).ok()?.value)).collect();
        let mut in_bulk = Vec::new();
        prop_assert_eq!(converter.times(&counters, &mut in_bulk).is_ok(), singly.len() == counters.len());
        prop_assert_eq!(&in_bulk, &singly);
        for (counter, time) in counters.iter().zip(singly).filter(|(counter, _)| (9..u64::MAX - 9).contains(&counter.0)) {
            prop_assert!(converter.counter(time).unwrap().value.0.abs_diff(counter.0) <= (ticks_per_ms / 1_000_000).div_ceil(2) + 1);
        }
    }
}

/// A table in which MONOTONIC is 1000 s plus half the counter, for a second from counter 2e9.
fn exact() -> Scratch {
    let (scratch, mut table) = (Scratch::default(), "counter,before_ns,after_ns\n".to_owned());
    table.extend((1000..=2000i64).map(|ms| {
        format!(
            "{},{},{}\n",
            ms * 2_000_000,
            1000 * SECOND + ms * MILLISECOND - 9,
            1000 * SECOND + ms * MILLISECOND + 9
        )
    }));
    scratch.write("x.csv", table);
    scratch
}

#[test]
fn values_come_in_every_form_from_arguments_or_a_stream() {
    let scratch = exact();
    assert_eq!(
        scratch.run("convert x.csv --from TSC --to bpf 3000000002 0xB2D05E00").exits(0),
        "1001500000001\n1001500000000\n"
    );
    assert_eq!(
        scratch
            .pipe("convert x.csv --from mono --to counter", "\u{feff}1001.5:\r\n\n# note\n1001500000001")
            .exits(0),
        "3000000000\n3000000002\n"
    );
    assert_eq!(
        scratch.run("convert x.csv --from counter --to mono --seconds 3000000002").exits(0),
        "1001.500000001\n"
    );
    let date = "1970-01-01T00:16:41.500000001Z";
    assert_eq!(
        scratch
            .run("convert x.csv --clock realtime --from counter --to realtime --rfc3339 3000000002")
            .exits(0)
            .trim(),
        date
    );
    assert_eq!(
        scratch.run(&format!("convert x.csv --clock realtime --from realtime --to counter {date}")).exits(0),
        "3000000002\n"
    );
}

#[test]
fn extrapolation_is_marked_and_its_bound_grows() {
    let scratch = exact();
    let ran =
        scratch.run("convert x.csv --from counter --to mono --format json 3000000000 6000000000 60000000000");
    let lines: Vec<Report> = ran.exits(0).lines().map(|line| Report::parse(line.as_bytes())).collect();
    assert_eq!((&lines[0]["input"], &lines[0]["output"]), (&"3000000000".into(), &"1001500000000".into()));
    assert_eq!(
        lines.iter().map(|line| line["extrapolated"] == true).collect::<Vec<_>>(),
        [false, true, true]
    );
    assert!(lines.array_windows().all(|[near, far]| 2 * int(&near["bound_ns"]) < int(&far["bound_ns"])));
    assert_mentions(
        &scratch.run("convert x.csv --from counter --to mono 6000000000").stderr,
        &["extrapolated 1 value"],
    );
}

#[test]
fn a_bad_value_stops_the_stream_at_its_line() {
    let scratch = exact();
    for (value, cause) in [
        ("999.0", "before the counter's zero"),
        ("abc", "not a timestamp"),
        ("18446744073709551615", "63 bits"),
    ] {
        let ran =
            scratch.pipe("convert x.csv --from mono --to counter", format!("1001.5\n{value}\n1001.5\n"));
        ran.refuses(&["line 2", cause]);
        assert_eq!(ran.stdout, "3000000000\n");
    }
    scratch.run("convert x.csv --from counter --to mono 1.5").refuses(&["whole ticks"]);
    scratch.run("convert x.csv --from counter --to tai 1").refuses(&["no model of tai", "monotonic"]);
    scratch
        .shell("ulimit -v 500000; clockcorr convert x.csv --from counter --to mono </dev/zero")
        .refuses(&["line 1", "longer than"]);
}

#[test]
fn each_line_of_a_stream_is_answered_before_the_next_is_written() {
    let scratch = exact();
    let mut child = scratch
        .command("convert x.csv --from counter --to mono")
        .stdin(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    writeln!(child.stdin.as_ref().unwrap(), "3000000000").unwrap();
    assert_eq!(
        BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap(),
        "1001500000000"
    );
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_column_is_rewritten_and_every_other_byte_is_left_alone() {
    let scratch = exact();

    for (column, template) in [
        ("2", &b"\xef\xbb\xbfid,tsc,note\r\n1, \"@\" ,\"a,\r\nb,3000000000\"\r\n2,,caf\xe9\r\n\r\n3,@"[..]),
        ("TSC", b"A title\n\"x;y\";tsc\n\"two\nlines\";@\n# 3000000000;3000000000\n"),
        ("3", b"# tracer\n   bash-12  [001]   @: event: a=3000000000, b\n\tsh [000]\t@:\n"),
        ("1", b"@\tx y\n@\n"),
    ] {
        let with =
            |value: &str| template.split(|&byte| byte == b'@').collect::<Vec<_>>().join(value.as_bytes());
        scratch.write("in", with("3000000000"));
        scratch
            .shell(&format!("clockcorr convert x.csv --from counter --to mono --column {column} <in >out"))
            .exits(0);
        assert_eq!(scratch.read("out"), with("1001500000000"), "{}", scratch.text("out"));
    }
    let refused = |column: &str, text: &str| {
        scratch.pipe(&format!("convert x.csv --from counter --to mono --column {column}"), text)
    };
    refused("2", "a,3000000000\nb\n").refuses(&["line 2", "no column 2"]);
    refused("2", "a 3000000000 b,3000000002\n").refuses(&["--delimiter"]);
    refused("2", "a,1.5E+9\n").refuses(&["line 1", "lost digits"]);
    refused("b", "a,b\r1,2\r").refuses(&["CR alone"]);
    refused("1", "3000000000,a\n#N/A,b\n").refuses(&["line 2", "#N/A"]);
    refused("when", "a,b\n1,2\n").refuses(&["no line has"]);
}

#[test]
fn skewed_cpus_need_to_be_named() {
    let (scratch, machine) = (
        Scratch::default(),
        Machine { clocksource: "hpet", skews: vec![(1, 2_400_013, 0.0)], ..Machine::default() },
    );
    scratch.write("x.mcap", machine.recording());
    let convert = |options: &str| {
        scratch.run(&format!(
            "convert x.mcap --from counter --to mono {options} {}",
            Truth::new(&machine).counter(2e9, 0)
        ))
    };
    convert("").refuses(&["--cpu", "CPUs 0-1"]);
    convert("--cpu 5").refuses(&["CPUs 0-1"]);
    let [first, second] =
        ["--cpu 0", "--cpu 1"].map(|cpu| convert(cpu).exits(0).trim().parse::<i64>().unwrap());
    assert!((first - second - MILLISECOND).abs() < 500);
    assert_eq!(
        scratch.run("convert x.mcap --from mono --to realtime 3601.0").exits(0),
        "1800000001000000000\n"
    );
}

#[test]
fn identify_ranks_clocks_and_units_and_admits_ties() {
    let (scratch, machine) = (Scratch::default(), Machine { slept_ns: 500 * SECOND, ..Machine::default() });
    scratch.write("x.mcap", machine.recording());
    let truth = Truth::new(&machine);
    let best = |value: String| {
        let found = Report::parse(
            scratch.run(&format!("identify {value} --recording x.mcap --format json")).exits(0).as_bytes(),
        );
        let candidates = items(&found["candidates"]);
        assert!(
            (int(&candidates[0]["wall_ns"]) - i128::from(truth.read(Clock::Realtime, 2e9, 0).0)).abs()
                < SECOND.into()
        );
        let count = candidates.iter().filter(|candidate| candidate["tied"] == true).count().max(1);
        candidates[..count]
            .iter()
            .map(|candidate| format!("{} {}", candidate["clock"], candidate["unit"]).replace('"', ""))
            .collect::<Vec<_>>()
    };
    let read = |clock| truth.read(clock, 2e9, 0).0;
    assert_eq!(best(read(Clock::MonotonicRaw).to_string()), ["monotonic_raw ns"]);
    assert_eq!(best((read(Clock::Boottime) / 1000).to_string()), ["boottime us"]);
    assert_eq!(best((read(Clock::Realtime) / MILLISECOND).to_string()), ["realtime ms"]);
    assert_eq!(best(truth.counter(2e9, 0).to_string()), ["counter ticks"]);
    assert_eq!(best("3602.000011".to_owned()), ["monotonic s", "perf s"]);
    assert_mentions(
        scratch.run("identify 3602.0 --recording x.mcap").exits(0),
        &["cannot be told apart", "2027-01-15T"],
    );
    assert_mentions(scratch.run("identify -5 --recording x.mcap").exits(0), &["no plausible reading"]);
}

#[test]
fn identify_knows_this_machines_wall_clock() {
    assert_mentions(
        Scratch::default().shell("clockcorr identify $(date +%s%6N) | head -n 3").exits(0),
        &["realtime in us"],
    );
}

#[test]
fn the_examples_run() {
    let scratch = Scratch::with_recording(&Machine::default());
    let counter = Truth::new(&Machine::default()).counter(2e9, 0).to_string();
    let by_command = scratch.run(&format!("convert x.mcap --from counter --to realtime {counter}"));
    assert_eq!(
        Ran::of(scratch.program(own_program("example-convert")).args(["x.mcap", &counter])).exits(0),
        by_command.exits(0)
    );
    assert_mentions(
        Ran::of(&mut scratch.program(own_program("example-record"))).exits(0),
        &["monotonic_raw", "realtime"],
    );
}
