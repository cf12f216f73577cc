//! Simulates the traces of a distributed `PyTorch` job, and checks that ranks come back to their true times.

use std::ops::Range;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use super::traffic::{Distortion, START_NS};
use crate::{json::items, run::Scratch, timeline::merged};

/// Returns the trace of each rank, on the true clock. In each step, the ranks work for about 5 ms and then meet in a
/// collective, which `describe` gives its name and its arguments. Rank 0 never waits in a broadcast.
pub fn traces(
    ranks: usize,
    steps: usize,
    describe: impl Fn(usize, usize) -> (&'static str, Value),
) -> Vec<Value> {
    paced(ranks, steps, 1, &[[4500.0..5500.0, 30.0..300.0]], describe)
}

/// Like [`traces`], where the steps take their `paces` in turn. A pace is the microseconds of a rank's work, and those
/// for which it stays in the collective once all have come.
pub fn paced(
    ranks: usize,
    steps: usize,
    seed: u64,
    paces: &[[Range<f64>; 2]],
    describe: impl Fn(usize, usize) -> (&'static str, Value),
) -> Vec<Value> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let name =
        json!({"ph": "M", "name": "process_name", "pid": 7, "tid": 0, "args": {"name": "python"}});
    let (mut events, mut times) = (vec![vec![name]; ranks], vec![1e6; ranks]);
    for (step, [work, stay]) in (0..steps).zip(paces.iter().cycle()) {
        let entries: Vec<f64> = times
            .iter()
            .map(|us| us + random.random_range(work.clone()))
            .collect();
        let all_in = entries.iter().copied().fold(0.0, f64::max);
        for rank in 0..ranks {
            let (name, arguments) = describe(rank, step);
            let is_root = rank == 0 && name.to_lowercase().contains("broadcast");
            let end = if is_root { entries[0] } else { all_in } + random.random_range(stay.clone());
            let slice = |name: &str, start: f64, end: f64, arguments| {
                let [ts, dur] = [start, end - start].map(|us| (us * 1e3).round() / 1e3);
                json!({"ph": "X", "name": name, "pid": 7, "tid": 7, "ts": ts, "dur": dur, "args": arguments})
            };
            events[rank].push(slice(
                "aten::mm",
                times[rank] + 20.0,
                entries[rank] - 20.0,
                json!({}),
            ));
            events[rank].push(slice(name, entries[rank], end, arguments));
            times[rank] = end;
        }
    }
    let trace = |(rank, events): (usize, Vec<Value>)| {
        json!({
            "schemaVersion": 1,
            "distributedInfo": {"rank": rank, "world_size": ranks, "pg_config": [{"pg_name": "0", "pg_size": ranks}]},
            "host_name": format!("host{rank}"),
            "baseTimeNanoseconds": START_NS,
            "traceEvents": events,
        })
    };
    events.into_iter().enumerate().map(trace).collect()
}

/// Describes every collective of [`traces`] as an all-reduce over gloo.
pub fn over_gloo(_rank: usize, _step: usize) -> (&'static str, Value) {
    ("gloo:all_reduce", json!({}))
}

/// Writes a trace with distorted times. Each event keeps its true wall time in nanoseconds, under the key `truth`.
pub fn write_distorted(scratch: &Scratch, name: &str, trace: &Value, clock: Distortion) {
    let base_ns = trace["baseTimeNanoseconds"]
        .as_i64()
        .expect("it has a base");
    let ns_of = |event: &Value| {
        Some((event["ts"].as_f64()? * 1e3).round() as i64).filter(|_| event["ph"] != "M")
    };
    let all = || items(&trace["traceEvents"]).iter().filter_map(ns_of);
    let ends = [all().min(), all().max()].map(|own| own.expect("it has events"));
    let mut copy = trace.clone();
    for event in copy["traceEvents"].as_array_mut().expect("it is a list") {
        if let Some(ns) = ns_of(event) {
            event["ts"] = (clock.apply(ns, ends) as f64 / 1e3).into();
            event["truth"] = (base_ns + ns).into();
        }
    }
    scratch.write(name, copy.to_string());
}

/// Merges traces that [`write_distorted`] wrote, of which the first has true times. Fails if an event is outside its
/// bound or has none, and returns the sorted bounds of the trace `name`.
#[track_caller]
pub fn bounds(scratch: &Scratch, traces: &str, name: &str) -> Vec<i128> {
    let mut bounds = Vec::new();
    for event in merged(scratch, traces) {
        let object: Value = serde_json::from_str(&event.text).expect("it is the event's JSON");
        event.assert_at(object["truth"].as_i64().expect("it has its truth"));
        if event.source == name {
            bounds.push(event.bound());
        }
    }
    bounds.sort_unstable();
    bounds
}
