//! What to add to the command, where a trace leaves something open.

use anyhow::anyhow;

use crate::{
    api::traces::TraceFile,
    base::{
        Error, TimeScale,
        error::{InferenceError, Place, TimestampError, TraceError},
        escape::printable,
    },
    cli::{advice, tell},
    recording::file::{STANDARD_INPUT, is_standard_stream},
};

/// How a command takes what is said of one trace.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Syntax {
    /// `--from CLOCK --unit us`
    Options,
    /// `FILE@CLOCK,unit=us`
    Suffix,
}

impl Syntax {
    fn reading(self, prefix: &str, reading: TimeScale, with_unit: bool) -> String {
        let (clock, unit) = (reading.clock, reading.unit.symbol());
        match (self, with_unit) {
            (Self::Options, false) => format!("--from {clock}"),
            (Self::Options, true) => format!("--from {clock} --unit {unit}"),
            (Self::Suffix, false) => format!("{prefix}{clock}"),
            (Self::Suffix, true) => format!("{prefix}{clock},unit={unit}"),
        }
    }

    fn choices(self, prefix: &str, fitting: &[TimeScale]) -> String {
        let choice = |reading: &TimeScale| {
            let with_unit = fitting
                .iter()
                .filter(|other| other.clock == reading.clock)
                .count()
                > 1;
            self.reading(prefix, *reading, with_unit)
        };
        fitting.iter().map(choice).collect::<Vec<_>>().join(" or ")
    }

    /// Adds its remedy to the error of one of the `traces`. Of several errors, all but the last are printed here.
    pub fn advise(self, traces: &[TraceFile], error: Error) -> anyhow::Error {
        if let Error::Several(errors) = error {
            let advised = errors.into_iter().map(|error| self.advise(traces, error));
            let last = advised.reduce(|earlier, later| {
                tell(format_args!("error: {}", advice::explain(&earlier)));
                later
            });
            return last.unwrap_or_else(|| anyhow!("no trace could be read"));
        }
        let Error::At {
            place: Place::Input(name),
            ..
        } = &error
        else {
            return error.into();
        };
        let is_named = |trace: &&TraceFile| {
            trace.path.display().to_string() == *name
                || (is_standard_stream(&trace.path) && name == STANDARD_INPUT)
        };
        match traces
            .iter()
            .find(is_named)
            .and_then(|trace| self.remedy(trace, error.root()))
        {
            Some(remedy) => anyhow!("{}; {remedy}", advice::with_remedy(&error)),
            None => error.into(),
        }
    }

    fn remedy(self, trace: &TraceFile, error: &Error) -> Option<String> {
        // `-@CLOCK` would be read as an option.
        let name = if is_standard_stream(&trace.path) {
            "/dev/stdin".to_owned()
        } else {
            printable(&trace.path.to_string_lossy())
        };
        let (before_clock, before_setting) = match trace.machine.as_deref().map(printable) {
            Some(machine) => (format!("{name}@{machine}:"), format!("{name}@{machine}:,")),
            None => (format!("{name}@"), format!("{name}@")),
        };
        let is_suffix = self == Self::Suffix;
        Some(match error {
            Error::Inference(InferenceError::Unclear { fitting }) => {
                format!("give {}", self.choices(&before_clock, fitting))
            }
            Error::Inference(InferenceError::NoFit { .. }) if is_suffix => {
                format!("if you know its clock, give {before_clock}CLOCK, such as mono, boot, perf or tsc")
            }
            Error::Inference(InferenceError::NoFit { .. }) => {
                "if you know its clock, give --from".to_owned()
            }
            Error::Inference(InferenceError::OtherBoot(_)) => {
                "give that boot's recording or journal with -r. If a line of a kernel log tells the date, that log itself will do for -r. --force converts it all the same".to_owned()
            }
            Error::Inference(InferenceError::Far { .. } | InferenceError::Stray { .. }) => {
                "--force converts it all the same".to_owned()
            }
            Error::Trace(TraceError::UnclearKey(_)) if is_suffix => {
                format!("give {before_setting}key=KEY")
            }
            Error::Trace(TraceError::UnclearKey(_)) => "give --key".to_owned(),
            Error::Trace(TraceError::Unrecognised) if is_suffix => {
                format!(
                    "say how its times are written, as in '{before_setting}format=%d/%m/%Y %T', or where they are with column=N, key=KEY or pattern=REGEX"
                )
            }
            Error::Trace(TraceError::Unrecognised) => {
                format!(
                    "say how its times are written, as in '{before_setting}format=%d/%m/%Y %T', or where they are with --column, --key or --pattern"
                )
            }
            Error::Timestamp(TimestampError::IncompleteDate(_)) => {
                "the dates in a named column need a zone, but any usual date is found if no column is named".to_owned()
            }
            Error::Trace(TraceError::IsBundle | TraceError::IsRecording) => {
                "give it with -r".to_owned()
            }
            Error::Inference(InferenceError::MayBeDates { .. }) => {
                format!("give {before_clock}realtime, or the clock that they are on")
            }
            Error::Inference(InferenceError::LooksLikeTai { .. }) => {
                format!(
                    "give {before_setting}offset=-37s if they are, and {before_clock}realtime if not"
                )
            }
            Error::Inference(InferenceError::PartlyTai) => {
                format!("{before_clock}realtime takes them as they are")
            }
        Error::Trace(TraceError::OtherZone { offset, .. }) => format!(
            r"'{before_clock}realtime,pattern=\b\d{{10,19}}\b' reads those numbers. To read the dates, give the zone's name with tz=, or {before_setting}tz={offset} if summer time neither begins nor ends in the log"
        ),
            Error::Trace(error) => return for_log(error, &before_setting),
            _ => return None,
        })
    }
}

/// Returns the setting that settles how a log is read. `before_setting` is the trace's name as it comes before that.
fn for_log(error: &TraceError, before_setting: &str) -> Option<String> {
    let spelled_out = |format: &str, hour: &str| {
        let format = printable(&format.replace("%T", &format!("{hour}:%M:%S")));
        format!("'{before_setting}format={format}'")
    };
    Some(match error {
        TraceError::UnclearDate {
            formats: [one, other],
            ..
        } => {
            format!("give '{before_setting}format={one}' or '{before_setting}format={other}'")
        }
        TraceError::UnclearHours { format, .. } => format!(
            "give {} if the log has 12 hours, and {} if it has 24",
            spelled_out(format, "%I"),
            spelled_out(format, "%H")
        ),
        TraceError::UnclearOffset { offset, .. } => format!(
            "give {before_setting}tz={offset} if it is the zone, and otherwise the log's own, as in {before_setting}tz=UTC"
        ),
        TraceError::StrayWord { format } | TraceError::MissingWord { format, .. } => format!(
            "if that word begins the message, give {}. If it is part of the time, put each kind of line in a file of its own",
            spelled_out(format, "%H")
        ),
        TraceError::HalfDays { format, .. } => format!(
            "if the log has 24 hours, give {}. If not, cut it at each noon, midnight and one o'clock, and give the parts that need it {before_setting}offset=12h or offset=-12h",
            spelled_out(format, "%H")
        ),
        TraceError::UnclearYear => {
            format!(
                "if the log is in order, give the year of the log's first line as {before_setting}year=YEAR. If not, cut the log there"
            )
        }
        TraceError::OtherLayout { format, .. } => {
            format!(
                "to read both layouts, put each in a file of its own. '{before_setting}format={}' takes such lines as text with no time",
                printable(format)
            )
        }
        TraceError::MissingKey { key } => {
            format!(
                "if such lines have times of their own, put them in another file. {before_setting}key={} takes such lines as text with no time",
                printable(key)
            )
        }
        TraceError::InconsistentTime { .. } | TraceError::ValueNotTime { .. } => {
            format!(
                "give a {before_setting}pattern=REGEX that finds just the times; a line that it does not match is text with no time"
            )
        }
        TraceError::UnclearZone { .. } | TraceError::SkippedLocalTime { .. } => {
            format!("give its zone, as in {before_setting}tz=America/Chicago, or set TZ")
        }
        TraceError::RepeatedLocalTime { .. } => {
            format!(
                "give the offset from UTC that its clock then had, as in {before_setting}tz=+02:00. If its times jump by an hour anywhere, cut it at that jump and give each part its own"
            )
        }
        TraceError::NoSuchDay { .. } => {
            format!("give the year of its first line: {before_setting}year=YEAR")
        }
        _ => return None,
    })
}
