//! Errors in the command's words. The library says what is wrong; which option would help is known
//! only here.

use crate::base::error::{
    CaptureError, FileError, FolderError, LinkError, ReadError, RouteError, TextError,
    TimestampError,
};
use std::error::Error;

/// The error and its causes in one line, each with the remedy that the command line has for it.
pub fn explain(error: &anyhow::Error) -> String {
    let causes: Vec<String> = error.chain().map(with_remedy).collect();
    causes.join(": ")
}

fn with_remedy(cause: &(dyn Error + 'static)) -> String {
    if let Some(RouteError::CpusOutOfStep { .. }) = cause.downcast_ref() {
        return format!("{cause} (--cpu)");
    }
    if let Some(TimestampError::DateOnOtherClock(_)) = cause.downcast_ref() {
        return format!("{cause}: give --from realtime");
    }
    match cause.downcast_ref() {
        Some(TextError::UnclearDelimiter { .. }) => return format!("{cause}: give --delimiter"),
        _ => {}
    }
    if let Some(FolderError::UnclearBoot { .. }) = cause.downcast_ref() {
        return format!("{cause}: give --boot, with a number from `clockcorr list`");
    }
    if let Some(error) = cause.downcast_ref() {
        return with_link_remedy(error);
    }
    if cause.is::<crate::base::error::PerfError>() {
        return format!("{cause}; add --recording, made by `clockcorr record` on that machine");
    }
    match cause.downcast_ref() {
        Some(ReadError::PerfData) => return format!("{cause}; try `clockcorr perf show`"),
        Some(ReadError::Log) => {
            return format!("{cause}; `report`, `convert`, `retime -r` and `merge -r` take one");
        }
        Some(ReadError::NoHeader { first_line, .. }) if first_line.starts_with('{') => {
            return "this is JSON, and a JSON report holds no samples: give the recording or the \
                    bundle, or read it with `clockcorr list`"
                .to_owned();
        }
        Some(ReadError::NoHeader { headings, .. }) if !headings.is_empty() => {
            return format!("{cause}; choose among them with --counter-column and --time-column");
        }
        Some(ReadError::NotNanoseconds { .. } | ReadError::LineInSeconds { .. }) => {
            return format!("{cause}: give --time-unit");
        }
        _ => {}
    }
    match cause.downcast_ref() {
        Some(CaptureError::Device { .. }) => return format!("--ptp {cause}"),
        Some(CaptureError::TooFewDescriptors { .. }) => {
            return format!("{cause}, or choose CPUs with -C");
        }
        _ => {}
    }
    match cause.downcast_ref() {
        Some(FileError::Exists) => format!("{cause}; --force replaces it"),
        Some(FileError::FolderInUse(_)) => format!("{cause}; give this one its own folder with -o"),
        None => cause.to_string(),
    }
}

fn with_link_remedy(error: &LinkError) -> String {
    const RECORD: &str =
        "record on every machine at the same time, with the same `--ntp NAME=HOST`";
    match error {
        LinkError::Unlinked {
            namesake: Some(clock),
            ..
        } => format!(
            "{error}. If {clock} is the same clock in both, give --same-clock {clock}; or {RECORD}"
        ),
        LinkError::Unlinked { .. } => format!("{error}: {RECORD}"),
        LinkError::TwoClocks { .. } | LinkError::Apart { .. } => format!(
            "{error}. Give every machine the address of one server, not a pool's name; --force \
             converts all the same"
        ),
        LinkError::Unknown { .. } => format!("{error} (--same-clock)"),
        LinkError::Unusable { .. } | LinkError::Twice { .. } => error.to_string(),
    }
}
