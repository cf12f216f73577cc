//! Chrome JSON traces, laid out as the profilers of `PyTorch` and `VizTracer` write them.

use std::fmt::Write as _;

fn microseconds(ns: i128) -> String {
    format!("{}.{:03}", ns / 1000, ns % 1000)
}

/// `PyTorch`'s trace of a slice of 1.5 us at each wall time. Its base time follows the events.
pub fn pytorch(wall_times: &[i128]) -> String {
    let base = wall_times[0] / 1_000_000_000_000 * 1_000_000_000_000 - 1_000_000_000_000_000;
    let mut events = String::new();
    for (index, time) in wall_times.iter().enumerate() {
        let (comma, ts) = (if index == 0 { "" } else { "," }, microseconds(time - base));
        let _ = write!(
            events,
            "{comma}\n  {{\n    \"ph\": \"X\", \"name\": \"op {index}\", \"pid\": 9, \"tid\": 9,\n    \
             \"ts\": {ts}, \"dur\": 1.500,\n    \"args\": {{\"flops\": -1.5e+3, \"s\": \"\\u00e9\", \"on\": true}}\n  }}"
        );
    }
    format!(
        "{{\n  \"schemaVersion\": 1,\n  \"traceEvents\": [{events}\n  ],\n  \"baseTimeNanoseconds\": {base}\n}}"
    )
}

/// `VizTracer`'s trace of a slice at each time on MONOTONIC, which was `base_ns` behind REALTIME.
pub fn viztracer(times: &[i128], base_ns: i128, has_overflowed: bool) -> String {
    let slice = |&time: &i128| {
        let ts = microseconds(time);
        format!(r#"{{"pid": 7, "tid": 7, "ts": {ts}, "ph": "X", "dur": 1.5, "name": "work"}}"#)
    };
    let events: Vec<String> = times.iter().map(slice).collect();
    format!(
        r#"{{"traceEvents": [{}], "viztracer_metadata": {{"overflow": {has_overflowed}, "baseTimeNanoseconds": {base_ns}}}}}"#,
        events.join(", ")
    )
}
