//! How fast traces are retimed and merged, against the pipelines that people write by hand.

use std::{
    fs::File,
    io::{BufWriter, Write},
    process::Command,
};

use clockcorr::Clock;
use clockcorr_tests::{
    SECOND,
    run::Scratch,
    sim::Machine,
    traces::{readings_at, seconds},
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{largest, median, row, throughput::measure};

const GIGABYTE: usize = 1_000_000_000;
const PARTS: usize = 10;
pub const MEGABYTES: f64 = 100.0;
/// Adds an offset to the time in floating point, and keeps the rest of the line as it is.
const AWK: &str = r#"match($0, /[0-9]+\.[0-9]+:/) {
    printf "%s%.6f%s\n", substr($0, 1, RSTART - 1), substr($0, RSTART, RLENGTH - 1) - 0.064464, substr($0, RSTART + RLENGTH - 1)
}"#;
/// The same with less work, since it gives up the line's spacing.
const AWK_BY_FIELD: &str = r#"{ $4 = sprintf("%.6f:", $4 - 0.064464); print }"#;

/// Writes about so many bytes of ftrace's text, spread over a minute from `first`.
fn write_trace(scratch: &Scratch, name: &str, bytes: usize, first: i128, seed: u64) {
    const EVENTS: [&str; 4] = [
        "sched_switch: prev_comm=worker prev_pid=4120 prev_prio=120 prev_state=S ==> \
         next_comm=swapper/1 next_pid=0 next_prio=120",
        "sched_waking: comm=worker pid=4120 prio=120 target_cpu=001",
        "sys_enter: NR 44 (4, 479040, 8a, 0, 7ffe0fbf19c0, 10)",
        "softirq_entry: vec=3 [action=NET_RX]",
    ];
    const LINE_BYTES: usize = 118;
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut file =
        BufWriter::new(File::create(scratch.path(name)).expect("the folder is writable"));
    let lines = bytes / LINE_BYTES;
    let mean_step = i128::from(55 * SECOND) / lines as i128;
    let mut time = first;
    for _ in 0..lines {
        time += random.random_range(0..=2 * mean_step);
        let (cpu, event) = (
            random.random_range(0..2),
            EVENTS[random.random_range(0..EVENTS.len())],
        );
        writeln!(
            file,
            "          worker-4120    [00{cpu}] d..2.  {}: {event}",
            seconds(time, 6)
        )
        .expect("the folder is writable");
    }
    file.flush().expect("the folder is writable");
}

/// Each command's median seconds and greatest megabytes, in three rounds.
pub fn in_turn<const N: usize>(mut commands: [Command; N]) -> [(f64, f64); N] {
    let rounds = [(); 3].map(|()| commands.each_mut().map(measure));
    std::array::from_fn(|index| {
        let runs = rounds.map(|round| round[index]);
        (
            median(runs.map(|run| run.0)),
            largest(runs.map(|run| run.1)),
        )
    })
}

pub fn retime_and_merge() {
    let machine = Machine {
        has_tracefs: true,
        duration_ns: 60 * SECOND,
        ..Machine::default()
    };
    let first = readings_at(&machine, Clock::TraceLocal, &[1000])[0];
    for (size, bytes) in [("100 MB", GIGABYTE / 10), ("1 GB", GIGABYTE)] {
        let scratch = Scratch::with_recording(&machine);
        let names: Vec<String> = (0..PARTS).map(|part| format!("trace{part}")).collect();
        for (seed, name) in (0..).zip(&names) {
            write_trace(&scratch, name, bytes, first, seed);
        }
        let other = |program: &str, arguments: &[&str]| {
            let mut command = scratch.program(program);
            command.env("LC_ALL", "C").args(arguments);
            command
        };

        let [ours, awk, awk_by_field] = in_turn([
            scratch.command("retime trace0@local -r x.mcap --to monotonic"),
            other("awk", &[AWK, "trace0"]),
            other("awk", &[AWK_BY_FIELD, "trace0"]),
        ]);
        let awk_seconds = awk.0.min(awk_by_field.0);
        row(
            &format!("`retime` of {size} of ftrace text"),
            &format!(
                "{:.2} s, {:.1} times faster, {:.0} MB",
                ours.0,
                awk_seconds / ours.0,
                ours.1
            ),
            &format!(
                "awk: {:.2} s by pattern, {:.2} s by field",
                awk.0, awk_by_field.0
            ),
            "5 times faster, 100 MB",
            Some(awk_seconds >= 5.0 * ours.0 && ours.1 < MEGABYTES),
        );

        let mut sort = other("sort", &["-m", "-s", "-n", "-k4,4"]);
        sort.args(&names);
        let merge = format!("merge -r x.mcap {}@local", names.join("@local "));
        let [ours, sort] = in_turn([scratch.command(&merge), sort]);
        row(
            &format!("`merge` of ten of {size}"),
            &format!(
                "{:.1} s, {:.2} times as long, {:.0} MB",
                ours.0,
                ours.0 / sort.0,
                ours.1
            ),
            &format!("`sort -m`: {:.1} s", sort.0),
            "no slower, 100 MB",
            Some(ours.0 <= sort.0 && ours.1 < MEGABYTES),
        );
    }
}
