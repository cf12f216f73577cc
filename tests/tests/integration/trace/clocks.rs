//! Which clock a trace is taken to be on.

use clockcorr::Clock;
use clockcorr_tests::{
    SECOND,
    json::assert_mentions,
    perf_data::{PerfFile, SampleTimes},
    run::Scratch,
    sim::{Fault, Machine},
    timeline::merged,
    traces::{FTRACE, pcap, readings, readings_at, seconds},
};

use super::retime::traced_machine;

fn log(times: &[i128]) -> String {
    times
        .iter()
        .map(|time| time.to_string() + " event\n")
        .collect()
}

#[test]
fn clocks_that_fit_and_differ_are_each_offered_and_none_is_taken() {
    let machine = traced_machine();
    let scratch = Scratch::with_recording(&machine);
    scratch.write(
        "ftrace",
        FTRACE.text(&readings(&machine, Clock::TraceLocal)),
    );
    scratch.write("log", log(&readings(&machine, Clock::Monotonic)));
    scratch.run("merge -r x.mcap ftrace log").refuses(&[
        "ftrace@trace_local or ftrace@monotonic or ftrace@perf",
        "log@monotonic or log@perf",
    ]);
    scratch
        .run("retime log -r x.mcap --to raw")
        .refuses(&["--from monotonic or --from perf"]);
}

#[test]
fn the_only_clock_and_unit_that_fit_are_taken_and_named() {
    let machine = traced_machine();
    let scratch = Scratch::with_recording(&machine);
    for (clock, unit_ns, said) in [
        (
            Clock::Boottime,
            1000,
            "boottime in microseconds (the only clock",
        ),
        (
            Clock::MonotonicRaw,
            1,
            "monotonic_raw in nanoseconds (the only clock",
        ),
        (Clock::Tai, 1_000_000, "tai in milliseconds (the only clock"),
        (Clock::Counter, 1, "counter (the only clock"),
    ] {
        let times: Vec<i128> = readings(&machine, clock)
            .iter()
            .map(|time| time / unit_ns)
            .collect();
        scratch.write("log", log(&times));
        assert_mentions(&scratch.run("merge -r x.mcap log").stderr, &[said]);
        for (event, truth) in merged(&scratch, "-r x.mcap log")
            .iter()
            .zip(readings(&machine, Clock::Monotonic))
        {
            event.assert_at(truth);
            assert!(event.bound() >= unit_ns, "{event:?}");
        }
    }
}

#[test]
fn ftraces_default_clock_is_refused_where_it_was_not_measured() {
    let text = FTRACE.text(&readings(&traced_machine(), Clock::TraceLocal));
    let scratch = Scratch::with_recording(&Machine::default());
    scratch.write("trace", text);
    scratch
        .run("merge -r x.mcap trace@local")
        .refuses(&["trace_local", "mono", "x86-tsc"]);
    scratch
        .run("merge -r x.mcap trace")
        .refuses(&["trace_local", "different answers"]);
    scratch
        .run("convert x.mcap --from local --to mono 3601.5")
        .refuses(&["mono", "x86-tsc"]);
}

#[test]
fn another_boots_trace_is_refused_until_it_is_forced() {
    let machine = traced_machine();
    let scratch = Scratch::with_recording(&machine);
    let earlier = |clock, by_s: i64| -> Vec<i128> {
        readings(&machine, clock)
            .iter()
            .map(|time| time - i128::from(by_s * SECOND))
            .collect()
    };
    scratch.write("capture", pcap(&earlier(Clock::Realtime, 86_400), 1, false));
    scratch.write("ftrace", FTRACE.text(&earlier(Clock::TraceLocal, 3000)));
    let first = i64::try_from(readings(&machine, Clock::Monotonic)[0]).unwrap();
    let perf = PerfFile {
        kernel: "4.19.0-other",
        clock_id: Some(1),
        span: SampleTimes {
            min: first,
            max: first + SECOND,
        },
        ..PerfFile::default()
    };
    scratch.write("perf.data", perf.bytes());
    for trace in ["capture", "ftrace@local", "perf.data"] {
        scratch
            .run(&format!("merge -r x.mcap {trace}"))
            .refuses(&["another boot", "--force"]);
    }
    scratch
        .run("merge -r x.mcap ftrace")
        .refuses(&["another boot", "ftrace@CLOCK"]);
    let forced = merged(&scratch, "-r x.mcap ftrace@local --force");
    assert!(
        forced
            .iter()
            .all(|event| event.extrapolated && event.bound_ns.is_none())
    );
}

#[test]
fn a_clock_that_contradicts_the_file_is_refused() {
    let machine = traced_machine();
    let scratch = Scratch::with_recording(&machine);
    let first = i64::try_from(readings(&machine, Clock::Monotonic)[0]).unwrap();
    let perf = PerfFile {
        clock_id: Some(1),
        span: SampleTimes {
            min: first,
            max: first + SECOND,
        },
        ..PerfFile::default()
    };
    scratch.write("perf.data", perf.bytes());
    scratch
        .run("merge -r x.mcap perf.data@raw")
        .refuses(&["says that it is on monotonic"]);
}

#[test]
fn a_wall_time_that_occurred_twice_has_no_place() {
    let machine = Machine::with(&[(2000, Fault::Step(-SECOND))]);
    let scratch = Scratch::with_recording(&machine);
    scratch.write(
        "wall",
        pcap(
            &readings_at(&machine, Clock::Realtime, &[500, 1500]),
            1,
            false,
        ),
    );
    let ran = scratch.run("merge -r x.mcap wall -o out");
    ran.refuses(&["packet 2", "twice"]);
    scratch.write(
        "ticks",
        log(&readings_at(&machine, Clock::Counter, &[500, 2500])),
    );
    scratch
        .run("merge -r x.mcap ticks --to realtime -o out")
        .refuses(&["line 2", "no one place"]);
    assert_eq!(merged(&scratch, "-r x.mcap ticks").len(), 2);
}

#[test]
fn a_time_of_day_is_in_the_local_zone_on_the_day_of_the_recording() {
    let machine = traced_machine();
    let scratch = Scratch::with_recording(&machine);
    let wall = seconds(readings(&machine, Clock::Realtime)[1], 6);
    let script = format!(
        "export TZ=EST5
        date -d @{wall} '+%T.%6N IP 10.0.0.1.1 > 10.0.0.2.2: UDP, length 2' >text
        clockcorr retime text -r x.mcap --to realtime --ns"
    );
    assert_eq!(
        scratch.shell(&script).exits(0),
        format!("{wall}000 IP 10.0.0.1.1 > 10.0.0.2.2: UDP, length 2\n")
    );
}

#[test]
fn an_event_takes_the_line_of_its_cpu_where_the_counters_are_out_of_step() {
    let machine = Machine {
        clocksource: "hpet",
        skews: vec![(1, 2_400_000, 0.0)],
        ..Machine::default()
    };
    let scratch = Scratch::with_recording(&machine);
    let ticks = readings(&machine, Clock::Counter);
    let line =
        |cpu: i128, ticks: i128| format!("sh-1 [00{cpu}] .... {}: a\n", ticks + cpu * 2_400_000);
    scratch.write("ftrace", [line(1, ticks[0]), line(0, ticks[1])].concat());
    for (event, truth) in merged(&scratch, "-r x.mcap ftrace")
        .iter()
        .zip(readings(&machine, Clock::Monotonic))
    {
        event.assert_at(truth);
    }
    scratch.write("log", log(&ticks));
    scratch.run("merge -r x.mcap log").refuses(&["--cpu"]);
}
