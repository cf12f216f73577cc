//! Chrome JSON as profilers write it, and what Perfetto shows of it after a merge.

use clockcorr::Clock;
use clockcorr_tests::{
    MILLISECOND, SECOND,
    chrome::{pytorch, viztracer},
    json::{assert_mentions, int, items},
    run::Scratch,
    sim::{Fault, Machine},
    timeline::{ask_perfetto, events_of, merged},
    traces::{TEXTS, readings, readings_at},
};
use serde_json::{Value, json};

/// Returns the wall times that `PyTorch` gives to events at `moments`: on the straight line through
/// the counter between the first and the last.
fn on_chord(machine: &Machine, moments: &[i64]) -> Vec<i128> {
    let [ticks, wall] =
        [Clock::Counter, Clock::Realtime].map(|own| readings_at(machine, own, moments));
    let last = moments.len() - 1;
    let time =
        |own: &i128| wall[0] + (own - ticks[0]) * (wall[last] - wall[0]) / (ticks[last] - ticks[0]);
    ticks.iter().map(time).collect()
}

#[test]
fn the_bound_of_pytorch_covers_how_far_the_wall_clock_left_its_line() {
    let moments: Vec<i64> = (500..=3500).step_by(250).collect();
    let steer = |ppb| Fault::Steer { ppb };
    for (faults, widest_ns) in [
        (vec![], 2000),
        (vec![(2000, steer(100_000.0))], 110_000),
        (
            vec![(1000, steer(400_000.0)), (2000, steer(-400_000.0))],
            700_000,
        ),
        (vec![(1850, Fault::Step(5 * MILLISECOND))], 12_000_000),
        (vec![(1850, Fault::Step(-5 * MILLISECOND))], 12_000_000),
    ] {
        let machine = Machine::with(&faults);
        let scratch = Scratch::with_recording(&machine);
        scratch.write("trace", pytorch(&on_chord(&machine, &moments)));
        for clock in [Clock::Realtime, Clock::MonotonicRaw] {
            let events = merged(&scratch, &format!("trace -r x.mcap --to {clock}"));
            assert_eq!(events.len(), moments.len());
            for (event, truth) in events.iter().zip(readings_at(&machine, clock, &moments)) {
                event.assert_at(truth);
                assert!(event.bound() < widest_ns, "{faults:?}: {event:?}");
            }
        }
    }
}

#[test]
fn pytorch_has_no_bound_unless_all_of_its_line_was_recorded() {
    let machine = Machine::default();
    let scratch = Scratch::with_recording(&machine);
    let first = readings(&machine, Clock::Realtime)[0];
    scratch.write("new", pytorch(&[first, first + i128::from(20 * SECOND)]));
    let [early, late] = [0, 20_000_000].map(|us| json!({"ph": "i", "ts": first / 1000 + us}));
    scratch.write(
        "old",
        json!({"schemaVersion": 1, "traceEvents": [early, late]}).to_string(),
    );
    let events = merged(&scratch, "new old -r x.mcap --to realtime");
    assert_eq!(events.len(), 4);
    assert!(events.iter().all(|event| event.estimate() > 100_000));

    let last_year = first - i128::from(365 * 86_400 * SECOND);
    scratch.write("foreign", pytorch(&[last_year, last_year + 1_000_000]));
    let events = merged(&scratch, "foreign -r x.mcap --to realtime --force");
    assert!(events[0].time == last_year && events[0].estimate() < 2000);
    let events = merged(&scratch, "new old");
    assert!(events[0].time <= first && events.iter().all(|event| event.estimate() > 100_000));
}

#[test]
fn a_copy_on_the_wall_clock_keeps_its_base_time_and_any_other_loses_it() {
    let machine = Machine::default();
    let scratch = Scratch::with_recording(&machine);
    let [wall, mono] = [Clock::Realtime, Clock::Monotonic].map(|clock| readings(&machine, clock));
    for text in [pytorch(&wall), viztracer(&mono, wall[0] - mono[0], false)] {
        scratch.write("trace", &text);
        let ran = scratch.run("retime trace -r x.mcap --to realtime --ns");
        assert_eq!(ran.exits(0), text);
        scratch
            .run("retime trace -r x.mcap --to mono -o copy")
            .exits(0);
        assert_mentions(&scratch.text("copy"), &[r#""baseTimeNanoseconds": 0"#]);
        let events = merged(&scratch, "copy@mono -r x.mcap");
        assert!((events[3].time - mono[3]).abs() < 200, "{events:?}");
    }
}

#[test]
fn viztracer_is_placed_by_its_own_base_time() {
    let machine = Machine::default();
    let scratch = Scratch::with_recording(&machine);
    let text = viztracer(&[90_000_000_000_125], 1_760_000_000_000_000_000, true);
    scratch.write("foreign", text);
    let ran = scratch.run("merge foreign --format json");
    let event = &events_of(ran.exits(0))[0];
    assert_eq!(
        (event.time, event.bound_ns),
        (1_760_090_000_000_000_125, None)
    );
    assert_mentions(&ran.stderr, &["its base time", "its tracer lost"]);

    // The wall clock was stepped after the program began, so only its MONOTONIC is still right.
    let [wall, mono] = [Clock::Realtime, Clock::Monotonic].map(|clock| readings(&machine, clock));
    let stale_ns = wall[0] - mono[0] - i128::from(20 * MILLISECOND);
    scratch.write("stale", viztracer(&mono, stale_ns, false));
    scratch
        .run("merge stale -r x.mcap")
        .refuses(&["its base time is 20"]);
    let events = merged(&scratch, "stale@mono -r x.mcap");
    assert_eq!(
        events.iter().map(|event| event.time).collect::<Vec<_>>(),
        mono
    );
}

#[test]
fn an_event_with_no_time_is_counted_and_odd_values_are_kept() {
    let scratch = Scratch::with_recording(&Machine::default());
    let text = |ts: &str| {
        let parts: [&[u8]; 3] = [
            b"[{\"ph\":\"i\",\"name\":\"none\"},{\"name\":\"caf\xe9\",\"dur\":null,\"t\\u0073\":\"",
            ts.as_bytes(),
            b"\"},{}]",
        ];
        parts.concat()
    };
    scratch.write("trace", text("3601000000"));
    let ran = scratch.run("retime trace@mono -r x.mcap --to mono --ns -o copy");
    ran.exits(0);
    assert_mentions(&ran.stderr, &["1 event of", "1 other event with no time"]);
    assert_eq!(scratch.read("copy"), text("3601000000.000"));
}

#[test]
#[ignore = "needs trace-processor: cargo xtask test readers"]
fn traces_with_the_same_process_and_flow_ids_stay_apart() {
    let machine = Machine::default();
    let scratch = Scratch::with_recording(&machine);
    let first = readings(&machine, Clock::Monotonic)[0] / 1000;
    for rank in 0..3 {
        let (host, ts) = (500 + rank, first + rank);
        let events = json!([
            {"ph": "M", "name": "process_name", "pid": 0, "tid": 0, "args": {"name": format!("gpu {rank}")}},
            {"ph": "X", "name": format!("launch {rank}"), "pid": host, "tid": host, "ts": ts, "dur": 9},
            {"ph": "s", "name": "go", "cat": "c", "id": 1, "pid": host, "tid": host, "ts": ts},
            {"ph": "X", "name": format!("kernel {rank}"), "pid": 0, "tid": 7, "ts": ts + 20, "dur": 50},
            {"ph": "f", "bp": "e", "name": "go", "cat": "c", "id": 1, "pid": 0, "tid": 7, "ts": ts + 20},
            {"ph": "X", "name": "span", "pid": "Spans", "tid": "Profiler", "ts": ts, "dur": 90},
        ]);
        scratch.write(&format!("{rank}.json"), events.to_string());
    }
    scratch
        .run("merge 0.json@mono 1.json@mono 2.json@mono -r x.mcap -o all.zip")
        .exits(0);
    let slices = "from slice join thread_track on thread_track.id = track_id join thread using (utid) \
                  join process using (upid) where slice.name like";
    let [kernels, launches, spans, flows] = ask_perfetto(
        &scratch,
        "all.zip",
        [
            &format!("select process.name {slices} 'kernel%' order by slice.name"),
            &format!("select pid {slices} 'launch%' order by slice.name"),
            &format!("select count(distinct upid) {slices} 'span'"),
            "select one.name || ', ' || other.name as flow from flow join slice one on one.id = \
             slice_out join slice other on other.id = slice_in order by 1",
        ],
    );
    assert_eq!(json!(kernels), json!([["gpu 0"], ["gpu 1"], ["gpu 2"]]));
    assert_eq!(json!(launches), json!([[500], [501], [502]]));
    assert_eq!(json!(spans), json!([[3]]));
    let expected = [0, 1, 2].map(|rank| [format!("launch {rank}, kernel {rank}")]);
    assert_eq!(json!(flows), json!(expected));
}

#[test]
#[ignore = "needs trace-processor: cargo xtask test readers"]
fn the_bound_in_perfetto_covers_what_it_holds_only_to_the_microsecond() {
    let machine = Machine::default();
    let scratch = Scratch::with_recording(&machine);
    let of_format = |format| *TEXTS.iter().find(|own| own.format == format).unwrap();
    let (chrome, mut stacks) = (
        of_format("Chrome trace JSON"),
        of_format("perf script text"),
    );
    stacks.digits = (9, 9);
    let times = readings(&machine, Clock::Monotonic);
    scratch.write("slices", chrome.text(&times));
    scratch.write("stacks", stacks.text(&times));
    for clock in [Clock::Monotonic, Clock::Realtime] {
        let merge = format!("merge slices@mono stacks@mono -r x.mcap --to {clock} -o all.zip");
        scratch.run(&merge).exits(0);
        let [slices, samples] = ask_perfetto(
            &scratch,
            "all.zip",
            [
                "select ts, (select cast(min(value) as int) from counter join track on track.id = \
                 track_id where name = 'slices: bound (ns)') as bound from slice where name = 'work' order by ts",
                "select ts, (select min(extract_arg(arg_set_id, 'debug.bound_ns')) from slice) as bound \
                 from cpu_profile_stack_sample order by ts",
            ],
        );
        for rows in [slices, samples] {
            let is_covered = |(row, truth): (&Value, i128)| {
                let [time, bound] = [0, 1].map(|column| int(&items(row)[column]));
                (time - truth).abs() <= bound && bound < 2000
            };
            let truth = readings(&machine, clock);
            assert!(
                rows.len() == 4 && rows.iter().zip(truth).all(is_covered),
                "{clock}: {rows:?}"
            );
        }
    }
}
