//! Perfetto's rules for lost packets and for clocks, and the events that a tracer says it lost.

use clockcorr::Clock;
use clockcorr_tests::{
    json::{assert_mentions, int},
    perf_data::{PerfFile, SampleTimes},
    perfetto::{
        clock_id, instant, message, number, on_clock, packet, reading, snapshot, timestamp, track,
    },
    run::Scratch,
    sim::Machine,
    timeline::{Event, ask_perfetto, events_of, merged, perfetto_answers},
    traces::readings_at,
};
use serde_json::json;

use super::retime::traced_machine;

const BOOTTIME: u64 = 6;
const CUSTOM: u64 = 64;
const MS: i128 = 1_000_000;

/// A machine whose clocks all differ, and a folder with its recording.
struct Traced {
    machine: Machine,
    scratch: Scratch,
}

impl Traced {
    fn new() -> Self {
        let machine = traced_machine();
        let scratch = Scratch::with_recording(&machine);
        Self { machine, scratch }
    }

    fn at(&self, clock: Clock, ms: i64) -> i128 {
        readings_at(&self.machine, clock, &[ms])[0]
    }

    /// The tracing service's first packet, with its wall clock off by `wall_error_ns`.
    fn first_snapshot(&self, primary: Clock, wall_error_ns: i128) -> Vec<u8> {
        let clocks = [Clock::Boottime, Clock::Monotonic, Clock::MonotonicRaw];
        let mut fields =
            (clocks.map(|own| reading(clock_id(own), self.at(own, 500), &[]))).to_vec();
        fields.push(reading(
            1,
            self.at(Clock::Realtime, 500) + wall_error_ns,
            &[],
        ));
        fields.push(number(2, clock_id(primary)));
        packet(1, &[snapshot(&fields)])
    }

    /// Writes `packets` to the file `trace`, after the usual start.
    fn write(&self, primary: Clock, packets: &[Vec<u8>]) {
        let start = [self.first_snapshot(primary, 0), packet(3, &[track()])];
        self.scratch
            .write("trace", [&start, packets].concat().concat());
    }

    /// Returns the trace's events on BOOTTIME, and what was said of it. A retimed copy must have
    /// the same events.
    #[track_caller]
    fn read(&self) -> (Vec<Event>, String) {
        let options = "-r x.mcap --to boot";
        let ran = self
            .scratch
            .run(&format!("merge trace --format json {options}"));
        let events = events_of(ran.exits(0));
        self.scratch
            .run(&format!("retime trace -o copy {options}"))
            .exits(0);
        let brief = |events: &[Event]| -> Vec<(i128, String)> {
            events
                .iter()
                .map(|own| (own.time, own.text.clone()))
                .collect()
        };
        let copy = merged(&self.scratch, &format!("copy {options}"));
        assert_eq!(brief(&copy), brief(&events));
        (events, ran.stderr)
    }
}

fn times(events: &[Event]) -> Vec<i128> {
    events.iter().map(|event| event.time).collect()
}

fn needs_state() -> Vec<u8> {
    number(13, 2)
}

fn follows_loss() -> Vec<u8> {
    number(42, 1)
}

/// The packet with which Perfetto's SDK clears its state, and defines its clock of differences.
fn clear_state(boot_ns: i128, own_ns: i128) -> Vec<u8> {
    let clocks = [
        reading(BOOTTIME, boot_ns, &[]),
        reading(CUSTOM, own_ns, &[number(3, 1)]),
    ];
    let defaults = message(59, &[on_clock(CUSTOM)]);
    packet(
        2,
        &[snapshot(&clocks), defaults, number(13, 1), timestamp(5)],
    )
}

fn after(ns: i128, more: &[Vec<u8>]) -> Vec<u8> {
    packet(2, &[timestamp(ns), instant("mark"), more.concat()])
}

/// A ring buffer has lost the writer's start, and later more packets are lost. Of six events, those
/// at 100 and 800 ms after `start` remain.
fn lossy_packets(start: i128) -> Vec<Vec<u8>> {
    vec![
        after(1500, &[needs_state(), follows_loss()]),
        after(2500, &[needs_state()]),
        clear_state(start, start),
        after(100 * MS, &[needs_state()]),
        after(100 * MS, &[needs_state(), follows_loss()]),
        after(MS, &[needs_state()]),
        clear_state(start + 750 * MS, start + 750 * MS),
        after(50 * MS, &[needs_state()]),
    ]
}

#[test]
fn packets_are_left_out_from_a_loss_until_the_state_is_cleared() {
    let traced = Traced::new();
    let start = traced.at(Clock::Boottime, 500);
    traced.write(Clock::Boottime, &lossy_packets(start));
    let (events, said) = traced.read();
    assert_eq!(times(&events), [start + 100 * MS, start + 800 * MS]);
    assert!(events.iter().all(|event| event.bound() == 0), "{events:?}");
    assert_mentions(&said, &["4 packets left out", "its tracer lost"]);
}

#[test]
fn a_trace_whose_packets_are_all_left_out_says_why() {
    let traced = Traced::new();
    let packets = [
        after(MS, &[needs_state(), follows_loss()]),
        after(MS, &[needs_state()]),
    ];
    traced.write(Clock::Boottime, &packets);
    let ran = traced.scratch.run("merge trace -r x.mcap");
    ran.refuses(&["no event in it", "2 packets left out, since"]);
}

#[test]
fn a_difference_from_a_lost_packet_is_left_out_though_it_claims_to_need_no_state() {
    let traced = Traced::new();
    let start = traced.at(Clock::Boottime, 500);
    let absolute = [on_clock(BOOTTIME)];
    let packets = [
        clear_state(start, 0),
        after(MS, &[]),
        after(MS, &[follows_loss()]),
        after(start + 9 * MS, &absolute),
        after(MS, &[on_clock(99)]),
        clear_state(start + 20 * MS, 0),
        after(MS, &[]),
    ];
    traced.write(Clock::Boottime, &packets);
    let (events, said) = traced.read();
    assert_eq!(times(&events), [1, 9, 21].map(|ms| start + ms * MS));
    assert_mentions(
        &said,
        &["1 packet left out, since", "1 packet left out, on a clock"],
    );
}

#[test]
fn only_a_real_loss_is_reported() {
    let traced = Traced::new();
    let start = traced.at(Clock::Boottime, 500);
    let first = after(start, &[follows_loss()]);
    let buffer = |overwritten| packet(1, &[message(35, &[message(1, &[number(3, overwritten)])])]);
    let bundle = |lost| packet(4, &[message(1, &[number(1, 0), number(3, lost)])]);
    for (more, is_lost) in [
        ([buffer(0), bundle(0)], false),
        ([buffer(5), bundle(0)], true),
        ([buffer(0), bundle(1)], true),
    ] {
        traced.write(Clock::Boottime, &[first.clone(), more.concat()]);
        let (events, said) = traced.read();
        assert_eq!(times(&events), [start]);
        assert_eq!(said.contains("its tracer lost"), is_lost, "{said}");
    }
}

#[test]
fn a_device_clock_is_interpolated_between_its_snapshots_with_its_drift_in_the_bound() {
    let traced = Traced::new();
    let start = traced.at(Clock::Boottime, 500);
    // The device runs 100 ppm fast.
    let device = |ns: i128| 1000 * MS + ns + ns / 10_000;
    for (id, snapshot_writer) in [(CUSTOM, 2), (0x8000_1234, 5)] {
        let tie = |ns| {
            let clocks = [
                reading(BOOTTIME, start + ns, &[]),
                reading(id, device(ns), &[]),
            ];
            packet(snapshot_writer, &[snapshot(&clocks)])
        };
        let moments = [0, 1000 * MS, 1999 * MS, 2001 * MS, 3000 * MS];
        let marks = moments
            .map(|ns| after(device(ns), &[on_clock(id)]))
            .concat();
        traced.write(Clock::Boottime, &[marks.clone(), tie(0), tie(2000 * MS)]);
        let (events, _) = traced.read();
        assert_eq!(times(&events), moments.map(|ns| start + ns));
        for event in &events[..4] {
            assert!((200_000..400_000).contains(&event.bound()), "{event:?}");
        }
        assert!(events[4].estimate() >= 100_000);

        // One snapshot shows no drift, so only what is very near to it has a bound.
        traced.write(Clock::Boottime, &[tie(2000 * MS), marks]);
        let (events, _) = traced.read();
        events[2].assert_at(start + moments[2]);
        assert!(events[0].estimate() >= (events[0].time - start).abs());
    }
}

#[test]
fn a_packet_that_names_no_clock_is_on_the_primary_one() {
    let traced = Traced::new();
    for primary in [Clock::MonotonicRaw, Clock::Realtime, Clock::Boottime] {
        traced.write(primary, &[after(traced.at(primary, 3000), &[])]);
        traced.read().0[0].assert_at(traced.at(Clock::Boottime, 3000));
    }
}

#[test]
fn a_trace_of_another_boot_at_the_same_uptime_is_refused() {
    let traced = Traced::new();
    let mark = after(traced.at(Clock::Boottime, 600), &[]);
    let foreign = traced.first_snapshot(Clock::Boottime, -86_400_000 * MS);
    traced.scratch.write("trace", [foreign, mark].concat());
    let run = |more| traced.scratch.run(&format!("merge trace -r x.mcap {more}"));
    run("").refuses(&["another boot", "clock snapshots"]);
    run("--force").exits(0);
}

/// A track event, four other kinds of event and one of a future kind, and a process that began
/// at `started`.
fn kinds(now: i128, started: i128) -> Vec<Vec<u8>> {
    let process = [number(1, 42), number(2, 1), message(3, &["app".into()])];
    let start = number(7, started.try_into().unwrap());
    let tree = message(2, &[message(1, &[process.concat(), start])]);
    let mut packets = vec![after(now, &[]), packet(2, &[timestamp(now), tree])];
    for kind in [118, 63, 57, 71, 777] {
        packets.push(packet(2, &[timestamp(now), message(kind, &[])]));
    }
    packets
}

#[test]
fn every_packet_with_data_is_an_event_or_is_counted() {
    let traced = Traced::new();
    let now = traced.at(Clock::Boottime, 2000);
    let mut packets = kinds(now, traced.at(Clock::Boottime, 100));
    packets.push(packet(2, &[instant("timeless")]));
    packets.push(packet(4, &[message(39, &[message(2, &[number(1, 0)])])]));
    traced.write(Clock::Boottime, &packets);
    let (events, said) = traced.read();
    assert_eq!(times(&events), [now; 6]);
    assert_mentions(&said, &["1 packet with no time"]);

    packets.push(packet(4, &[message(39, &[message(1, &[number(5, 9)])])]));
    traced.write(Clock::Boottime, &packets);
    traced
        .scratch
        .run("merge trace -r x.mcap")
        .refuses(&["Android's log"]);
}

#[test]
#[ignore = "needs trace-processor: cargo xtask test readers"]
fn perfetto_itself_keeps_the_same_events_and_finds_the_start_of_a_process_converted() {
    const MARKS: &str = "select ts from slice where name = 'mark' order by ts";
    let traced = Traced::new();
    let answer = |file| json!(perfetto_answers(&traced.scratch, file, &[MARKS])[0]);
    let start = traced.at(Clock::Boottime, 500);
    traced.write(Clock::Boottime, &lossy_packets(start));
    let kept = times(&traced.read().0);
    for file in ["trace", "copy"] {
        assert_eq!(answer(file), json!([[kept[0]], [kept[1]]]), "{file}");
    }

    let raw = traced.at(Clock::MonotonicRaw, 3000);
    traced.write(Clock::MonotonicRaw, &[after(raw, &[])]);
    assert_eq!(answer("trace"), json!([[raw]]));

    let packets = kinds(traced.at(Clock::Boottime, 2000), start);
    traced.write(Clock::Boottime, &packets[..2]);
    traced
        .scratch
        .run("retime trace -r x.mcap --to raw -o copy")
        .exits(0);
    let [starts] = ask_perfetto(
        &traced.scratch,
        "copy",
        ["select start_ts from process where pid = 42"],
    );
    assert!(
        (int(&starts[0][0]) - traced.at(Clock::MonotonicRaw, 500)).abs() < 200,
        "{starts:?}"
    );
}

#[test]
fn perf_data_counts_its_made_up_and_its_lost_samples() {
    const OFF_CPU: u64 = u64::MAX << 32;
    let traced = Traced::new();
    let [min, max] = [500, 3000].map(|ms| traced.at(Clock::Perf, ms).try_into().unwrap());
    let sample = |time| (9, vec![0x40_0000, 7 << 32 | 7, time]);
    let trailer = [7 << 32 | 7, 0];
    let file = PerfFile {
        span: SampleTimes { min, max },
        more_records: vec![
            sample(OFF_CPU),
            sample(OFF_CPU + 1),
            (2, [[1, 30], trailer].concat()),
            (2, [[1, 12], trailer].concat()),
            // At its end, perf repeats the total.
            (13, [&[42], &trailer[..]].concat()),
        ],
        ..PerfFile::default()
    };
    traced.scratch.write("perf.data", file.bytes());
    let ran = traced
        .scratch
        .run("merge perf.data -r x.mcap --force --format json");
    assert_eq!(events_of(ran.exits(0)).len(), 3);
    assert_mentions(
        &ran.stderr,
        &["2 samples with a made-up time", "lost 42 events"],
    );
}
