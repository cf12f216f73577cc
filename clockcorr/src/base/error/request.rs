//! Why the inputs and options of a call do not go together.

use std::{io, path::PathBuf};

use crate::base::{Clock, Nanos, TimeUnit, escape::quoted, timestamp::local_date, units};

/// Why the inputs and options of a call do not go together. `name` is always that of an input.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RequestError {
    #[error("no input is given")]
    NoInput,
    #[error("{name} has no boot {boot}: it is of {}", units::plural(*boots as u64, "boot"))]
    NoSuchBoot {
        name: String,
        boot: usize,
        boots: usize,
    },
    #[error("{name} is a folder of recordings")]
    NotOneFile { name: String },
    #[error("{} is a saved log, which must be the only INPUT and be read whole", .0.display())]
    LogAmongInputs(PathBuf),
    #[error("{} is no recording", .0.display())]
    NotARecording(PathBuf),
    #[error("{} is no recording, and only recordings have the wall times by which a period is chosen", .0.display())]
    PeriodOfOther(PathBuf),
    #[error("{} is neither a recording nor a saved log, so it has no boots to choose from", .0.display())]
    BootOfOther(PathBuf),
    #[error("{name} has no wall times")]
    NoWallTimes { name: String },
    #[error("the start, {}, is after the end, {}", local_date(*since), local_date(*until))]
    ReversedPeriod { since: Nanos, until: Nanos },
    #[error("nothing was recorded {}", period(*since, *until))]
    NothingRecorded { since: Nanos, until: Nanos },
    #[error("the options describe a pairs table or a folder, and none is given")]
    OptionsWithoutInput,
    #[error("the option {name} must be {expected}")]
    BadOption {
        name: &'static str,
        expected: &'static str,
    },
    #[error("standard input can hold only one of the inputs")]
    StandardInputTwice,
    #[error("at most {most} {things} can be merged at once")]
    TooMany { things: &'static str, most: usize },
    #[error("{} is a folder, and none that perf wrote", .0.display())]
    FolderAsTrace(PathBuf),
    #[error("there are several machines, so say whose {} is", .0.display())]
    NoMachine(PathBuf),
    #[error("no recording is named {}", quoted(.0))]
    UnknownMachine(String),
    #[error("the day cannot be taken from a recording in a pipe")]
    DayFromPipe,
    #[error("only realtime and servers have dates, and {0} has none")]
    NoDates(Clock),
    #[error("{name} is {format}, which cannot hold dates")]
    DatesInTrace { name: String, format: &'static str },
    #[error("a file for Perfetto cannot hold dates")]
    DatesInPerfetto,
    #[error("only captures can be merged into a capture, and {name} is {format}")]
    NotACapture { name: String, format: &'static str },
    #[error("the captures have {0}, which pcapng can hold and pcap cannot")]
    NeedsPcapng(&'static str),
    #[error(
        "{name}: {} got no time, and the rest were written. The first cannot be placed: {cause}",
        units::plural(*lines, "line")
    )]
    LinesWithoutTime {
        name: String,
        lines: u64,
        cause: String,
    },
    #[error("a second recording goes with a perf.data file, which this input is not")]
    NotPerfData,
    #[error("the recording does not suit this perf.data file: {}", objections.join("; "))]
    UnsuitedRecording { objections: Vec<String> },
    #[error("no clock could be fitted, so there is no model to export")]
    NoModel,
    #[error(
        "the input has no samples of {0}; boottime, realtime and tai are derived from monotonic"
    )]
    NoSamples(Clock),
    #[error("{} holds no recording, bundle or report that can be read", .0.display())]
    NothingToList(PathBuf),
    #[error("{} is no recording, bundle or JSON report: {cause}", path.display())]
    NotAReport { path: PathBuf, cause: ReportFault },
    /// A value is so far from all that the input covers that it is more likely on another clock, or in
    /// another unit. `fits` is the clock and the unit that would put it inside, if there are any.
    #[error(
        "as {clock}{}, this value is {} {} the input's{}",
        unit.map_or(String::new(), |unit| format!(" in {}", unit.plural())),
        units::span(distance_ns.abs()),
        if *distance_ns < 0.0 { "before" } else { "after" },
        other_fit(*clock, *fits)
    )]
    Implausible {
        clock: Clock,
        unit: Option<TimeUnit>,
        distance_ns: f64,
        fits: Option<(Clock, Option<TimeUnit>)>,
    },
}

/// Why a file is not a JSON report.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReportFault {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error("it is empty")]
    Empty,
    #[error("it is not a JSON object")]
    NotJson,
    #[error("its JSON is cut off")]
    CutOff,
    #[error("its JSON is malformed at line {line}")]
    Malformed { line: usize },
    #[error("it is JSON, but does not have the keys and values of a report")]
    OtherJson,
}

fn period(since: Nanos, until: Nanos) -> String {
    match (since, until) {
        (Nanos::MIN, _) => format!("until {}", local_date(until)),
        (_, Nanos::MAX) => format!("since {}", local_date(since)),
        _ => format!("from {} to {}", local_date(since), local_date(until)),
    }
}

fn other_fit(given: Clock, fits: Option<(Clock, Option<TimeUnit>)>) -> String {
    match fits {
        Some((clock, Some(unit))) if clock == given => format!("; it fits as {}", unit.plural()),
        Some((clock, Some(unit))) => format!("; it fits {clock} in {}", unit.plural()),
        Some((clock, None)) => format!("; it fits the {clock}"),
        None => String::new(),
    }
}
