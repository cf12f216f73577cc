//! Reads the output of `merge`: its JSON lines directly, and its zip file through Perfetto.

use serde_json::Value;

use crate::{
    json::int,
    run::{Ran, Scratch, repository},
};

/// A line of `merge --format json`.
#[derive(Clone, Debug)]
pub struct Event {
    /// The event's time, in nanoseconds or ticks.
    pub time: i128,
    /// The most that the time can be wrong, if it has a bound.
    pub bound_ns: Option<i128>,
    /// The likely error of a time that has no bound.
    pub estimate_ns: Option<i128>,
    /// Whether it lies outside the recording.
    pub extrapolated: bool,
    /// The name of its trace.
    pub source: String,
    /// What the trace says of it.
    pub text: String,
}

impl Event {
    /// Its bound, which it must have.
    #[track_caller]
    pub fn bound(&self) -> i128 {
        match (self.bound_ns, self.estimate_ns) {
            (Some(ns), None) => ns,
            _ => panic!("it is not bounded: {self:?}"),
        }
    }

    /// Its estimate. It must claim no bound.
    #[track_caller]
    pub fn estimate(&self) -> i128 {
        match (self.bound_ns, self.estimate_ns) {
            (None, Some(ns)) => ns,
            _ => panic!("it is not estimated: {self:?}"),
        }
    }

    /// Fails unless `truth` is within the bound.
    #[track_caller]
    pub fn assert_at(&self, truth: impl Into<i128>) {
        let error = self.time - truth.into();
        assert!(error.abs() <= self.bound(), "{error} ns off: {self:?}");
    }
}

/// The events that `merge` gives for some arguments, which must be in order.
#[track_caller]
pub fn merged(scratch: &Scratch, arguments: &str) -> Vec<Event> {
    events_of(
        scratch
            .run(&format!("merge --format json {arguments}"))
            .exits(0),
    )
}

/// Parses the JSON lines that `merge` printed.
#[track_caller]
pub fn events_of(printed: &str) -> Vec<Event> {
    let event = |line: &str| {
        let object: Value = serde_json::from_str(line).expect("each line is JSON");
        let text = |key: &str| object[key].as_str().expect("it is a string").to_owned();
        Event {
            time: int(&object["time"]),
            bound_ns: object["bound_ns"].as_u64().map(i128::from),
            estimate_ns: object["estimate_ns"].as_u64().map(i128::from),
            extrapolated: object["extrapolated"] == true,
            source: text("source"),
            text: text("text"),
        }
    };
    let events: Vec<Event> = printed.lines().map(event).collect();
    assert!(events.is_sorted_by_key(|event| event.time));
    events
}

/// What Perfetto counts as wrong or lost in a trace.
pub const PERFETTO_ERRORS: &str =
    "select name, value from stats where severity != 'info' and value > 0 order by name";

/// The rows that Perfetto's trace processor gives for each query.
#[track_caller]
pub fn perfetto_answers(scratch: &Scratch, file: &str, queries: &[&str]) -> Vec<Vec<Value>> {
    let python = std::env::var_os("CLOCKCORR_PYTHON").expect("run this test with `cargo xtask`");
    let ran = Ran::of(
        scratch
            .program(python)
            .arg(repository().join("tests/readers/perfetto_query.py"))
            .arg(file)
            .args(queries),
    );
    serde_json::from_str(ran.exits(0)).expect("it prints JSON")
}

/// Like [`perfetto_answers`], but fails if Perfetto has an error in importing the file.
#[track_caller]
pub fn ask_perfetto<const N: usize>(
    scratch: &Scratch,
    file: &str,
    queries: [&str; N],
) -> [Vec<Value>; N] {
    let answers = perfetto_answers(scratch, file, &[&[PERFETTO_ERRORS], &queries[..]].concat());
    assert!(answers[0].is_empty(), "{:?}", answers[0]);
    std::array::from_fn(|index| answers[index + 1].clone())
}
