//! One program under six tracers at once. It logs the counter before and after each of its system
//! calls, so the truth is known without any clock.

use crate::{
    json::{float, int},
    run::Scratch,
    timeline::{Event, ask_perfetto, merged},
    traces::seconds,
};

/// Traces `./workload`, which is built from `tests/readers/workload.c`.
pub const SCRIPT: &str = include_str!("guest/trace_workload.sh");

const CALLS: usize = 40;
const LOG: &str = "counter.log";
/// The traces, each of which has one event for each of the workload's calls.
const TRACES: [&str; 7] = [
    "ftrace-local.txt@local",
    "ftrace-mono.txt@mono",
    "ftrace-x86-tsc.txt",
    "perf.data",
    "bpftrace.txt@boottime",
    "packets.pcap",
    "strace.txt",
];

fn of_source<'a>(events: &'a [Event], argument: &str) -> Vec<&'a Event> {
    let name = argument.split('@').next();
    events
        .iter()
        .filter(|event| Some(&*event.source) == name)
        .collect()
}

/// Fails unless each of a trace's events lies between the two readings around its call. The
/// timeline is on the counter, so those readings are not converted and have no error.
#[track_caller]
pub fn assert_between_readings(scratch: &Scratch, traces: &[&str], widest_bound_ns: i128) {
    let arguments = format!("-r clocks.mcap --to counter {LOG} {}", traces.join(" "));
    let events = merged(scratch, &arguments);
    let readings = of_source(&events, LOG);
    assert_eq!(readings.len(), 2 * CALLS);
    let report = scratch.report("clocks.mcap");
    let ticks_per_ns = float(&report.segments("monotonic_raw")[0]["hz"]) / 1e9;
    for trace in traces {
        let calls = of_source(&events, trace);
        assert_eq!(calls.len(), CALLS, "{trace}");
        for (call, [before, after]) in calls.into_iter().zip(readings.as_chunks().0) {
            assert!(before.text.starts_with(&format!("{} before", before.time)));
            let bound = (call.bound() as f64 * ticks_per_ns).ceil() as i128;
            assert!(
                (before.time - bound..=after.time + bound).contains(&call.time)
                    && call.bound() <= widest_bound_ns
                    && !call.extrapolated,
                "{call:?} between {before:?} and {after:?}"
            );
        }
    }
}

/// The checks of a folder in which [`SCRIPT`] has run while `clocks.mcap` was recorded.
#[track_caller]
pub fn assert_lines_up(scratch: &Scratch) {
    /// The calls are 10 ms apart, so no event can pass for another call's.
    const WIDEST_BOUND_NS: i128 = 2_000_000;
    assert_between_readings(scratch, &TRACES, WIDEST_BOUND_NS);

    let arguments = format!("-r clocks.mcap {LOG} {}", TRACES.join(" "));
    let events = merged(scratch, &arguments);
    scratch
        .run(&format!("merge {arguments} -o all.zip"))
        .exits(0);
    let [marks, samples] = ask_perfetto(
        scratch,
        "all.zip",
        [
            "select track.name, ts, extract_arg(arg_set_id, 'debug.bound_ns') as bound, \
             extract_arg(arg_set_id, 'debug.estimate_ns') as estimate from slice \
             join track on track.id = track_id order by ts",
            "select ts from perf_sample order by ts",
        ],
    );
    assert_eq!(marks.len(), events.len());
    for trace in TRACES.into_iter().chain([LOG]) {
        let ours = of_source(&events, trace);
        let theirs = marks.iter().filter(|mark| mark[0] == ours[0].source);
        let theirs: Vec<_> = theirs
            .map(|mark| {
                (
                    int(&mark[1]),
                    [2, 3].map(|column| mark[column].as_u64().map(i128::from)),
                )
            })
            .collect();
        let ours: Vec<_> = ours
            .iter()
            .map(|event| (event.time, [event.bound_ns, event.estimate_ns]))
            .collect();
        assert_eq!(theirs, ours, "{trace}");
    }
    let theirs: Vec<i128> = samples.iter().map(|row| int(&row[0])).collect();
    let ours: Vec<i128> = of_source(&events, "perf.data")
        .iter()
        .map(|event| event.time)
        .collect();
    assert_eq!(theirs, ours);

    let script = "clockcorr retime packets.pcap -r clocks.mcap --to monotonic --ns -o new.pcap
        tcpdump -tt --nano -n -r - <new.pcap";
    let ran = scratch.shell(script);
    assert_eq!(ran.exits(0).lines().count(), CALLS);
    for (index, (line, packet)) in ran
        .stdout
        .lines()
        .zip(of_source(&events, "packets.pcap"))
        .enumerate()
    {
        let time = seconds(packet.time, 9);
        assert!(
            line.trim_start().starts_with(&time)
                && line.ends_with(&format!("length {}", 100 + index)),
            "{line}: {packet:?}"
        );
    }
}
