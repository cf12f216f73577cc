//! Perfetto's trace processor, tcpdump and Wireshark's tools reading what `retime`, `merge` and
//! `export` write.

use clockcorr::Clock;
use clockcorr_tests::{
    json::{int, items},
    run::Scratch,
    sim::{Fault, Machine},
    timeline::ask_perfetto,
    traces::{
        FTRACE, TEXTS, TextTrace, chrome_profile, pcap, pcapng, perfetto_ftrace, perfetto_profile,
        perfetto_slices, readings,
    },
};
use serde_json::Value;

use crate::common::stated_bound_ns;

const TSC: u64 = 9;
const SLICES: &str = "select ts, ts + dur as finish from slice where name = 'work' order by ts";

fn steered() -> Machine {
    Machine {
        has_tracefs: true,
        ..Machine::with(&[(1000, Fault::Steer { ppb: 100_000.0 })])
    }
}

/// Fails unless the cells of `rows`, one after another, are near to the times.
#[track_caller]
fn assert_near(rows: &[Value], times: &[i128], bound_ns: i128) {
    let cells: Vec<i128> = rows.iter().flat_map(items).map(int).collect();
    let is_near = |(cell, time): (&i128, &i128)| (cell - time).abs() <= bound_ns;
    assert!(
        cells.len() == times.len() && cells.iter().zip(times).all(is_near),
        "{cells:?} against {times:?}"
    );
}

#[test]
#[ignore = "needs trace-processor: cargo xtask test readers"]
fn slices_stacks_and_counters_survive_a_merge_at_their_true_times() {
    let machine = steered();
    let (scratch, at) = (Scratch::with_recording(&machine), |clock| {
        readings(&machine, clock)
    });
    let text_of = |format: &str| {
        let trace = TEXTS.iter().find(|trace| trace.format == format).unwrap();
        trace.text(&at(trace.clock))
    };
    scratch.write("app.pftrace", perfetto_slices(&at(Clock::Counter), TSC));
    scratch.write("kernel.pftrace", perfetto_ftrace(&at(Clock::Boottime)));
    let chrome = text_of("Chrome trace JSON").replace("work", "task");
    scratch.write("chrome.json", format!("\u{feff}{chrome}"));
    scratch.write("perf.txt", text_of("perf script text"));
    let marker = TextTrace {
        event: "             app-42      [001] ..... {}: tracing_mark_write: B|42|frame\n",
        ..FTRACE
    };
    scratch.write("ftrace.txt", marker.text(&at(Clock::TraceLocal)));
    scratch
        .run("merge -r x.mcap -o all.zip app.pftrace kernel.pftrace chrome.json perf.txt@perf ftrace.txt@local")
        .exits(0);

    let [slices, tasks, frames, stacks, frequencies, bounds] = ask_perfetto(
        &scratch,
        "all.zip",
        [
            SLICES,
            "select ts from slice where name = 'task' and dur between 20400 and 20600 order by ts",
            "select ts from slice where name = 'frame' order by ts",
            "select ts from cpu_profile_stack_sample join stack_profile_callsite as site on site.id \
             = callsite_id join stack_profile_frame as frame on frame.id = frame_id where name = \
             'clear_page' and parent_id is not null order by ts",
            "select ts from counter join cpu_counter_track as track on track.id = track_id order by ts",
            "select cast(min(value) as int) as least from counter join track on track.id = track_id where name \
             = 'app.pftrace: bound (ns)'",
        ],
    );
    let truth = at(Clock::Monotonic);
    assert_near(&slices, &truth, int(&bounds[0][0]).min(200));
    assert_near(&tasks, &truth, 200);
    assert_near(&frequencies, &truth, 200);
    assert_near(&frames, &truth, 2000);
    assert_near(&stacks, &truth, 2000);
}

#[test]
#[ignore = "needs trace-processor: cargo xtask test readers"]
fn each_sample_of_a_v8_profile_moves_with_its_trace() {
    const SAMPLES: &str = "select ts from cpu_profile_stack_sample order by ts";
    let machine = steered();
    let scratch = Scratch::with_recording(&machine);
    let times = readings(&machine, Clock::Monotonic);
    scratch.write("v8.json", chrome_profile(&times));
    scratch.write("v8.pftrace", perfetto_profile(&times));
    for (command, clock, output) in [
        ("retime v8.json", Clock::MonotonicRaw, "copy.json"),
        ("retime v8.pftrace", Clock::MonotonicRaw, "copy.pftrace"),
        ("merge v8.json", Clock::Realtime, "json.zip"),
        ("merge copy.pftrace", Clock::Realtime, "twice.zip"),
    ] {
        scratch
            .run(&format!("{command} -r x.mcap --to {clock} -o {output}"))
            .exits(0);
        let [samples] = ask_perfetto(&scratch, output, [SAMPLES]);
        assert_near(&samples, &readings(&machine, clock)[1..], 2200);
    }
}

#[test]
#[ignore = "needs trace-processor: cargo xtask test readers"]
fn slices_that_end_together_still_nest_on_the_wall_clock() {
    let machine = steered();
    let scratch = Scratch::with_recording(&machine);
    let first = readings(&machine, Clock::Monotonic)[0] / 1000;
    let slices = (0..100).map(|depth| {
        let (ts, dur) = (first + depth * 13, 2000 - depth * 13);
        format!(r#"{{"ph":"X","name":"work","pid":1,"tid":1,"ts":{ts},"dur":{dur}}}"#)
    });
    scratch.write(
        "json",
        format!("[{}]", slices.collect::<Vec<_>>().join(",")),
    );
    scratch
        .run("merge json@mono -r x.mcap --to realtime -o all.zip")
        .exits(0);
    let [depth] = ask_perfetto(&scratch, "all.zip", ["select max(depth) from slice"]);
    assert_eq!(depth[0][0], 99);
}

#[test]
#[ignore = "needs trace-processor: cargo xtask test readers"]
fn counter_stamps_are_times_once_retimed_and_other_clocks_need_only_the_export() {
    const MONOTONIC_RAW: u64 = 5;
    let machine = steered();
    let (scratch, at) = (Scratch::with_recording(&machine), |clock| {
        readings(&machine, clock)
    });
    scratch.write("ticks.pftrace", perfetto_slices(&at(Clock::Counter), TSC));
    scratch
        .run("retime ticks.pftrace -r x.mcap --to realtime -o wall.pftrace")
        .exits(0);
    let [slices] = ask_perfetto(&scratch, "wall.pftrace", [SLICES]);
    assert_near(&slices, &at(Clock::Realtime), 200);

    let ran = scratch.run("export x.mcap --format perfetto -o clocks.pftrace");
    let stated = stated_bound_ns(&ran.stderr);
    let app = perfetto_slices(&at(Clock::MonotonicRaw), MONOTONIC_RAW);
    scratch.write(
        "both.pftrace",
        [scratch.read("clocks.pftrace"), app].concat(),
    );
    let sets = "select count(distinct clocks) as sets from (select group_concat(clock_id) as clocks \
                from clock_snapshot group by snapshot_id)";
    let [slices, sets] = ask_perfetto(&scratch, "both.pftrace", [SLICES, sets]);
    assert_near(&slices, &at(Clock::Boottime), stated);
    assert_eq!(sets[0][0], 1);
}

#[test]
#[ignore = "needs trace-processor, packet-tools: cargo xtask test readers"]
fn tcpdump_reads_each_kind_of_retimed_capture() {
    let machine = steered();
    let (scratch, wall) = (
        Scratch::with_recording(&machine),
        readings(&machine, Clock::Realtime),
    );
    scratch.write("micro", pcap(&wall, 1000, false));
    scratch.write("nano", pcap(&wall, 1, true));
    scratch.write("blocks", pcapng(&wall));
    scratch
        .shell("editcap -F pcapng -a 2:remark nano edited")
        .exits(0);
    for (name, bound_ns) in [
        ("micro", 1700),
        ("nano", 200),
        ("blocks", 1700),
        ("edited", 200),
    ] {
        let script =
            format!("clockcorr retime {name} -r x.mcap --to raw | tcpdump -tt --nano -qn -r -");
        let ran = scratch.shell(&script);
        let time = |line: &str| {
            let (time, packet) = line.trim_start().split_once(' ').unwrap();
            assert_eq!(packet, "IP 10.0.0.1.1000 > 10.0.0.2.53: UDP, length 2");
            serde_json::json!([time.replace('.', "")])
        };
        let times: Vec<Value> = ran.exits(0).lines().map(time).collect();
        assert_near(&times, &readings(&machine, Clock::MonotonicRaw), bound_ns);
    }
}

#[test]
#[ignore = "needs trace-processor: cargo xtask test readers"]
fn perfetto_shows_no_bound_for_an_event_beyond_the_recording() {
    let machine = Machine::default();
    let scratch = Scratch::with_recording(&machine);
    let inside = readings(&machine, Clock::Boottime)[0];
    let times = [inside, inside + 10_000_000_000];
    scratch.write("app.pftrace", perfetto_slices(&times, 6));
    scratch.write("log", format!("{} a\n{} b\n", times[0], times[1]));
    scratch
        .run("merge -r x.mcap -o all.zip app.pftrace log@boottime")
        .exits(0);
    let track = |name| {
        format!(
            "select value > 0 as is_known from counter join track on track.id = track_id where \
             name = 'app.pftrace: {name} (ns)' order by ts"
        )
    };
    let [marks, bounds, estimates] = ask_perfetto(
        &scratch,
        "all.zip",
        [
            "select extract_arg(arg_set_id, 'debug.bound_ns') is not null as bound, \
             extract_arg(arg_set_id, 'debug.estimate_ns') is not null as estimate from slice join \
             track on track.id = track_id where track.name = 'log' order by ts",
            &track("bound"),
            &track("estimate"),
        ],
    );
    assert_near(&marks, &[1, 0, 0, 1], 0);
    assert_near(&bounds, &[1, 0], 0);
    assert_near(&estimates, &[1], 0);
}
