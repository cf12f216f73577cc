//! Errors in the command's words. The library says what is wrong, and only this file knows which option helps.

use crate::base::{
    Clock, Error, TimeUnit,
    error::{
        ArrayError, CaptureError, CellError, Doubt, FileError, FolderError, LineFault, LinkError,
        PerfError, ReadError, ReportFault, RequestError, RouteError, TextError, TimestampError,
    },
    timestamp::local_date,
};

const RECORD_TOGETHER: &str =
    "record on every machine at the same time, with the same `--ntp NAME=HOST`";

/// The error and its causes in one line.
pub fn explain(error: &anyhow::Error) -> String {
    let causes = error.chain().map(|cause| match cause.downcast_ref() {
        Some(error) => with_remedy(error),
        None => cause.to_string(),
    });
    causes.collect::<Vec<_>>().join(": ")
}

/// The library's message, and the remedy that the command line has for it.
pub fn with_remedy(error: &Error) -> String {
    let remedy = match error {
        Error::At { place, cause } => return format!("{place}: {}", with_remedy(cause)),
        Error::Read(error) => return of_read(error),
        Error::Request(error) => return of_request(error),
        Error::Link(error) => return of_link(error),
        Error::Capture(CaptureError::Device { .. }) => return format!("--ptp {error}"),
        Error::Capture(CaptureError::TooFewDescriptors { .. }) => ", or choose CPUs with -C",
        Error::NearStep { .. } => "; --force gives an estimate that covers both sides",
        Error::Route(RouteError::CpusOutOfStep { .. }) => " (--cpu)",
        Error::Timestamp(TimestampError::DateOnOtherClock(_))
        | Error::Array(ArrayError::DatesOnOtherClock(_)) => ": give --from realtime",
        Error::Text(TextError::UnclearDelimiter { .. }) => ": give --delimiter",
        Error::Text(TextError::ColumnOfArray) => ": leave out --column",
        Error::Folder(FolderError::UnclearBoot { .. }) => {
            ": give --boot, with a number from `clockcorr list`"
        }
        Error::Folder(FolderError::Unreadable { path, cause }) => {
            return format!("cannot read {}: {}", path.display(), of_read(cause));
        }
        Error::Perf(PerfError::NoRoute { .. }) => {
            "; add --recording, made by `clockcorr record` on that machine"
        }
        Error::File(FileError::Exists) => "; --force replaces it",
        Error::File(FileError::FolderInUse(_)) => "; give this one its own folder with -o",
        _ => "",
    };
    format!("{error}{remedy}")
}

fn of_read(error: &ReadError) -> String {
    let remedy = match error {
        ReadError::PerfData => "; try `clockcorr perf show`",
        ReadError::Log => "; `report`, `convert`, `retime -r` and `merge -r` take one",
        ReadError::NoHeader { first_line, .. } if first_line.starts_with('{') => {
            return "this is JSON, and a JSON report holds no samples: give the recording or the \
                    bundle, or read it with `clockcorr list`"
                .to_owned();
        }
        ReadError::NoHeader { headings, .. } if !headings.is_empty() => {
            "; choose among them with --counter-column and --time-column"
        }
        ReadError::NotNanoseconds { .. }
        | ReadError::Line {
            cause:
                LineFault::Cell {
                    cause: CellError::LooksLikeSeconds,
                    ..
                },
            ..
        } => ": give --time-unit",
        ReadError::LimitRefuted { .. } => " (--max-wander)",
        _ => "",
    };
    format!("{error}{remedy}")
}

fn of_request(error: &RequestError) -> String {
    match error {
        RequestError::ReversedPeriod { since, until } => {
            format!(
                "--since, {}, is after --until, {}",
                local_date(*since),
                local_date(*until)
            )
        }
        RequestError::PeriodOfOther(_) => format!("{error}; leave out --since and --until"),
        RequestError::BootOfOther(_) => format!("{error}; leave out --boot"),
        RequestError::BadOption { name, .. } => {
            of_option(name).map_or(error.to_string(), str::to_owned)
        }
        RequestError::NotAReport {
            cause: ReportFault::NotJson,
            ..
        } => format!("{error}; `clockcorr report` reads a pairs table"),
        RequestError::NothingRecorded { .. } => format!("{error}; `clockcorr list` shows what was"),
        RequestError::NoMachine(path) => format!("{error}: {}@MACHINE:", path.display()),
        RequestError::UnknownMachine(name) => {
            format!("{error}: give -r {name}=INPUT, or name a trace's machine as in FILE@{name}:")
        }
        RequestError::NoDates(_) => "--rfc3339 needs --to realtime, or a server".to_owned(),
        RequestError::DatesInTrace { .. } => {
            format!("{error}; `clockcorr merge --rfc3339` lists its events with them")
        }
        RequestError::DatesInPerfetto => format!("{error}; give --to realtime"),
        RequestError::LinesWithoutTime { .. } => format!(
            "{error}. If that boot has a journal, give -r with what `journalctl -o json` prints"
        ),
        RequestError::NotPerfData => {
            "--recording goes with a perf.data file; this input has its own model".to_owned()
        }
        RequestError::UnsuitedRecording { .. } => format!("{error}; --force uses it anyway"),
        RequestError::Implausible { clock, fits, .. } => {
            format!(
                "{error}{} --force to convert it as it is",
                other_reading(*clock, *fits)
            )
        }
        _ => error.to_string(),
    }
}

/// Says what is wrong with the flag behind a field of `ConvertOptions`.
fn of_option(field: &str) -> Option<&'static str> {
    Some(match field {
        "unit" => "the counter is in ticks, so --unit does not apply",
        "same_clock" => "--same-clock goes with --onto",
        "onto" => "--onto needs an INPUT too: the recording of the values' machine",
        "perf_recording" => {
            "--recording goes with a perf.data file; a recording alone is the INPUT"
        }
        _ => return None,
    })
}

/// The options that would make a value on the clock `given` plausible.
fn other_reading(given: Clock, fits: Option<(Clock, Option<TimeUnit>)>) -> String {
    match fits {
        Some((clock, Some(unit))) if clock == given => {
            format!(": give --unit {}, or", unit.symbol())
        }
        Some((clock, Some(unit))) => format!(": give --from {clock} --unit {}, or", unit.symbol()),
        Some((clock, None)) => format!(": give --from {clock}, or"),
        None => "; give".to_owned(),
    }
}

fn of_link(error: &LinkError) -> String {
    match error {
        LinkError::Unlinked {
            namesake: Some(clock),
            ..
        } => format!(
            "{error}. If {clock} is the same clock in both, give --same-clock {clock}; or {RECORD_TOGETHER}"
        ),
        LinkError::Unlinked { .. } => format!("{error}: {RECORD_TOGETHER}"),
        LinkError::TwoClocks { .. } | LinkError::Apart { .. } => format!(
            "{error}. Give every machine the address of one server, not a pool's name; --force \
             converts all the same"
        ),
        LinkError::Unknown { .. } | LinkError::NotShareable { .. } => {
            format!("{error} (--same-clock)")
        }
        LinkError::TwoMachines { names } => format!(
            "{error}. Name the machine that was not recorded, as in {}@other:, or leave out -r and --to",
            names[1]
        ),
        LinkError::Unaligned {
            doubt: Doubt::Chance,
            ..
        } => {
            format!("{error}. If you know that they are of one run, give --force")
        }
        LinkError::Unaligned { names, .. } | LinkError::NothingShared { names } => {
            format!(
                "{error}. If you know what to add to its times, give that as in {}@offset=-1.5s, and the same to each other trace of its machine",
                names[1]
            )
        }
        LinkError::Unusable { .. } | LinkError::Twice { .. } => error.to_string(),
    }
}
