//! What the library has to say that is no error. It prints nothing itself, and passes each [`Note`] to
//! the caller's [`Notes`].

use std::{fmt, sync::Arc};

use super::{Clock, Error, escape::quoted, units};

/// Something about a result that its user should know. `name` is always that of an input.
#[derive(Debug)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the variants' comments name their fields")]
pub enum Note {
    /// A file in a folder could not be read, or a trace was empty, and the others were read.
    LeftOut(Error),
    /// Only a part of a recording could be read. `damage` says why.
    Incomplete { name: String, damage: String },
    /// The recordings are of several `boots`, and the one with this `number` was read.
    OneBootOfRecordings {
        name: String,
        boots: usize,
        number: usize,
    },
    /// A saved log is of several `boots`, and the last was read.
    LastBootOfLog { name: String, boots: usize },
    /// The recorder ran in a time namespace, and recorded the clocks outside it.
    TimeNamespace { name: String },
    /// A table has no brackets, and so gives no bounds. With few rows it gives no estimates either.
    NoBrackets { name: String, has_estimates: bool },
    /// No recording was given, so this machine was sampled for a moment.
    ThisBootAssumed,
    /// No recording was given, and the traces were merged by the wall times that they have.
    OneWallClockAssumed,
    /// What two traces have in common does not relate their clocks, so it moved neither.
    NotAligned(Error),
    /// Nothing relates the machines of the traces with these `names` to that of the result.
    ByOwnWallClocks { names: Vec<String> },
    /// These `keys` of a trace's objects look like times too, and were not converted.
    TimesNotConverted { name: String, keys: Vec<String> },
    /// This many `lines` of this machine's kernel log and `entries` of its journal were read.
    OwnLogsRead { lines: u64, entries: u64 },
    /// The tracer that wrote a trace lost this many `events`, and `uncounted` times an unknown number.
    LostEvents {
        name: String,
        events: u64,
        uncounted: u64,
    },
    /// A recording was used for a perf.data file by force, in spite of this.
    UnsuitedRecording(String),
    /// The conversion in a perf.data file was used by force, although it has this fault.
    FaultyConversion(String),
    /// What a perf.data file calls perf's time is on this clock.
    PerfTimesOn(Clock),
}

impl Note {
    /// Whether the result may lack something or be wrong. Other notes only say how it came about.
    #[must_use]
    pub fn is_warning(&self) -> bool {
        matches!(
            self,
            Self::LeftOut(_)
                | Self::Incomplete { .. }
                | Self::NotAligned(_)
                | Self::ByOwnWallClocks { .. }
                | Self::LostEvents { .. }
                | Self::TimesNotConverted { .. }
                | Self::UnsuitedRecording(_)
                | Self::FaultyConversion(_)
        )
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LeftOut(error) => write!(f, "left out: {error}"),
            Self::Incomplete { name, damage } => write!(f, "{name} is incomplete: {damage}"),
            Self::OneBootOfRecordings {
                name,
                boots,
                number,
            } => {
                write!(f, "{name} is of {boots} boots, and this is boot {number}")
            }
            Self::LastBootOfLog { name, boots } => {
                write!(f, "{name} is of {boots} boots, and this is the last")
            }
            Self::TimeNamespace { name } => write!(
                f,
                "{name} was recorded in a time namespace, and its clocks are those outside it"
            ),
            Self::NoBrackets {
                name,
                has_estimates: true,
            } => write!(
                f,
                "{name} has no brackets, so its times are estimates and have no bound"
            ),
            Self::NoBrackets { name, .. } => write!(
                f,
                "{name} has no brackets and too few rows for estimates, so no bound is known"
            ),
            Self::ThisBootAssumed => f.write_str(
                "with no recording, the traces are taken to be of this boot of this machine",
            ),
            Self::OneWallClockAssumed => f.write_str(
                "with no recording, the traces are merged by their own wall-clock times. If they are from several \
                 machines, no bound includes how far apart those machines' clocks were",
            ),
            Self::NotAligned(error) => error.fmt(f),
            Self::ByOwnWallClocks { names } => write!(
                f,
                "nothing relates the clock of the timeline to that of {}, so those events stay at their own wall-clock \
                 times, with no bound",
                names.join(", ")
            ),
            Self::TimesNotConverted { name, keys } => {
                let keys: Vec<String> = keys.iter().map(|key| quoted(key)).collect();
                write!(
                    f,
                    "{name} seems to have times under {} too, and those are not converted; retime the copy once for each such key",
                    keys.join(" and ")
                )
            }
            Self::OwnLogsRead { lines, entries } => {
                write!(
                    f,
                    "for times beyond the samples, {}",
                    logs_read(*lines, *entries)
                )
            }
            Self::LostEvents {
                name,
                events,
                uncounted,
            } => write!(
                f,
                "{name} is not complete: its tracer lost {}",
                lost(*events, *uncounted)
            ),
            Self::UnsuitedRecording(objection) => f.write_str(objection),
            Self::FaultyConversion(fault) => write!(f, "the TIME_CONV record {fault}"),
            Self::PerfTimesOn(clock) => write!(f, "perf's times in this file are on {clock}"),
        }
    }
}

fn lost(events: u64, uncounted: u64) -> String {
    let (counted, places) = (
        units::plural(events, "event"),
        units::plural(uncounted, "place"),
    );
    match (events, uncounted) {
        (_, 0) => counted,
        (0, _) => format!("events in {places}"),
        _ => format!("{counted}, and more in {places}"),
    }
}

fn logs_read(lines: u64, entries: u64) -> String {
    let log = format!(
        "this machine's kernel log ({})",
        units::plural(lines, "line")
    );
    let journal = format!("journal ({})", units::plural(entries, "entry"));
    match (lines > 0, entries > 0) {
        (true, true) => format!("{log} and its {journal} were read"),
        (true, false) => format!("{log} was read; no journal could be read"),
        (false, true) => {
            format!("this machine's {journal} was read; only root may read its kernel log")
        }
        (false, false) => {
            "neither this machine's kernel log nor a journal could be read; root may".to_owned()
        }
    }
}

/// A function that is given each [`Note`], from whichever thread comes upon it. The default drops them.
#[derive(Clone, Default)]
pub struct Notes(Option<Arc<dyn Fn(Note) + Send + Sync>>);

impl Notes {
    /// Passes each note to `receive`, as in `Notes::to(|note| eprintln!("{note}"))`.
    pub fn to(receive: impl Fn(Note) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(receive)))
    }

    pub(crate) fn send(&self, note: Note) {
        if let Some(receive) = &self.0 {
            receive(note);
        }
    }
}

impl fmt::Debug for Notes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Notes").finish_non_exhaustive()
    }
}
