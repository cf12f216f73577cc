//! `convert` on arguments and streams.

use std::io::{BufRead, BufReader, Write};

use clockcorr::Clock;
use clockcorr_tests::{
    MILLISECOND, SECOND,
    json::{Report, assert_mentions, estimate, int},
    run::Scratch,
    sim::{Machine, Truth},
    traces::readings,
};

use crate::common::exact;

#[test]
fn values_come_in_every_form_from_arguments_or_a_stream() {
    let scratch = exact();
    assert_eq!(
        scratch
            .run("convert x.csv --from TSC --to bpf 3000000002 0xB2D05E00")
            .exits(0),
        "1001500000001\n1001500000000\n"
    );
    assert_eq!(
        scratch
            .pipe(
                "convert x.csv --from mono --to counter",
                "\u{feff}1001.5:\r\n\n# note\n1001500000001"
            )
            .exits(0),
        "3000000000\n3000000002\n"
    );
    assert_eq!(
        scratch
            .run("convert x.csv --from counter --to mono --seconds 3000000002")
            .exits(0),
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
        scratch
            .run(&format!(
                "convert x.csv --clock realtime --from realtime --to counter {date}"
            ))
            .exits(0),
        "3000000002\n"
    );
}

#[test]
fn a_list_of_values_may_be_saved_as_a_table_may() {
    let list = "\u{feff}3000000000\r3000000002\r";
    let utf16: Vec<u8> = list.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [list.as_bytes(), &utf16] {
        let ran = exact().pipe("convert x.csv --from counter --to mono", bytes);
        assert_eq!(ran.exits(0), "1001500000000\n1001500000001\n");
    }
}

#[test]
fn extrapolation_is_marked_and_has_an_estimate_that_grows() {
    let scratch = exact();
    let ran = scratch.run(
        "convert x.csv --from counter --to mono --format json 3000000000 6000000000 60000000000",
    );
    let lines: Vec<Report> = ran
        .exits(0)
        .lines()
        .map(|line| Report::parse(line.as_bytes()))
        .collect();
    assert_eq!(
        (&lines[0]["input"], &lines[0]["output"]),
        (&"3000000000".into(), &"1001500000000".into())
    );
    assert_eq!(
        lines
            .iter()
            .map(|line| line["extrapolated"] == true)
            .collect::<Vec<_>>(),
        [false, true, true]
    );
    let errors = [
        int(&lines[0]["bound_ns"]),
        estimate(&lines[1]),
        estimate(&lines[2]),
    ];
    assert!(errors.array_windows().all(|[near, far]| 2 * near < *far));
    assert_mentions(
        &scratch
            .run("convert x.csv --from counter --to mono 6000000000")
            .stderr,
        &["extrapolated 1 value", "to about"],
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
        let ran = scratch.pipe(
            "convert x.csv --from mono --to counter",
            format!("1001.5\n{value}\n1001.5\n"),
        );
        ran.refuses(&["line 2", cause]);
        assert_eq!(ran.stdout, "3000000000\n");
    }
    scratch
        .run("convert x.csv --from counter --to mono 1.5")
        .refuses(&["whole ticks"]);
    scratch
        .run("convert x.csv --from counter --to tai 1")
        .refuses(&["no model of tai", "monotonic"]);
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
    writeln!(child.stdin.as_ref().unwrap(), "0").unwrap();
    assert_eq!(
        BufReader::new(child.stdout.as_mut().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap(),
        "1000000000000"
    );
    assert!(child.wait().unwrap().success());
}

#[test]
fn skewed_cpus_need_to_be_named() {
    let (scratch, machine) = (
        Scratch::default(),
        Machine {
            clocksource: "hpet",
            skews: vec![(1, 2_400_013, 0.0)],
            ..Machine::default()
        },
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
        scratch
            .run("convert x.mcap --from mono --to realtime 3601.0")
            .exits(0),
        "1800000001000000000\n"
    );
}

#[test]
fn a_value_in_the_wrong_unit_or_clock_is_refused_with_the_reading_that_fits() {
    let scratch = Scratch::with_recording(&Machine::default());
    let convert = |options: &str| scratch.run(&format!("convert x.mcap --to realtime {options}"));
    for (options, remedy) in [
        ("--from realtime 1800000001", "--unit s"),
        ("--from realtime 1790000001000", "--unit ms"),
        ("--from mono 1800000001", "--from realtime --unit s"),
        ("--from mono 3601000000", "--unit us"),
        ("--from mono 3601000000.125", "--unit us"),
        ("--from mono --unit s 3601000000000", "--unit ns"),
        ("--from mono 1800000001000000000", "--from realtime"),
        ("--from counter 1000000000000000000", "--force"),
    ] {
        convert(options).refuses(&[remedy]);
    }
    for options in [
        "--from realtime --unit s 1800000001",
        "--from mono --unit ms 3601000.0",
        "--from mono --unit us 3601000000",
    ] {
        assert_eq!(convert(options).exits(0), "1800000001000000000\n");
    }
    // Early in the boot is no other unit's time, and the user may know better anyway.
    for options in [
        "--from mono 12000000000",
        "--from mono --unit ns 3601000000",
        "--from realtime --force 1800000001000",
    ] {
        let ran = scratch.run(&format!("convert x.mcap --to boottime {options}"));
        ran.exits(0);
        assert_mentions(&ran.stderr, &["extrapolated"]);
    }
    let column = "convert x.mcap --from mono --to realtime --column ts";
    let trace = "ts,name\n3601000000.125,a\n";
    scratch
        .pipe(column, trace)
        .refuses(&["line 2", "--unit us"]);
    assert_eq!(
        scratch.pipe(&format!("{column} --unit us"), trace).exits(0),
        "ts,name\n1800000001000000125,a\n"
    );
    convert("--from counter --unit us 5").refuses(&["ticks"]);
}

#[test]
fn a_value_past_a_table_that_begins_at_zero_is_in_no_other_unit() {
    let scratch = Scratch::default();
    scratch.write(
        "x.csv",
        "counter,before_ns,after_ns\n0,-5,5\n100000000,99999999995,100000000005\n",
    );
    let ran = scratch.run("convert x.csv --from mono --to counter 101.0 36000.5");
    assert_eq!(ran.exits(0), "101000000\n36000500000\n");
}

#[test]
fn with_no_input_this_machine_is_sampled_and_results_are_marked() {
    let now = |clock| {
        let time = rustix::time::clock_gettime(clock);
        i128::from(time.tv_sec) * i128::from(SECOND) + i128::from(time.tv_nsec)
    };
    let raw = || now(rustix::time::ClockId::MonotonicRaw);
    let (before, value, after) = (raw(), now(rustix::time::ClockId::Monotonic), raw());
    let ran = Scratch::default().run(&format!(
        "convert --from mono --to raw --format json {value}"
    ));
    let result = Report::parse(ran.exits(0).as_bytes());
    // A time daemon may change the rate by 500 ppm meanwhile.
    let slack = estimate(&result) + (raw() - before) / 1000;
    assert!(
        (before - slack..=after + slack).contains(&int(&result["output"])),
        "{}",
        result.0
    );
    assert_eq!(result["extrapolated"], true);
    Scratch::default()
        .run("convert absent.mcap --from mono --to raw 1")
        .refuses(&["cannot open absent.mcap"]);
}

#[test]
fn a_counter_value_of_56_bits_gets_its_top_byte_back() {
    let machine = Machine {
        first_counter: (3 << 56) - 2_400_000_000,
        ..Machine::default()
    };
    let scratch = Scratch::with_recording(&machine);
    let ticks = readings(&machine, Clock::Counter);
    let convert = |mask: i128| {
        let values: Vec<String> = ticks
            .iter()
            .map(|ticks| (ticks & mask).to_string())
            .collect();
        scratch.pipe("convert x.mcap --from counter --to perf", values.join("\n"))
    };
    let (whole, short) = (convert(-1), convert((1 << 56) - 1));
    assert_eq!(short.exits(0), whole.exits(0));
    assert_mentions(&short.stderr, &["top byte of 4 values"]);
    assert_eq!(whole.stderr, "");
}
