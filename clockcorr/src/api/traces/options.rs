//! What the caller says of the traces to retime or merge.

use std::{fmt, path::PathBuf, sync::Arc};

use regex::bytes::Regex;

use crate::{
    base::{Clock, Period, TimeUnit, Timestamp},
    recording::open::InputOptions,
    trace::{Locator, infer::Given},
};

/// A trace or a log, and whatever is known of it that the file does not say.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TraceFile {
    /// The path `-` is standard input.
    pub path: PathBuf,
    /// The name of the machine that it is from, where there are several. That need have no [input](MachineInput) if its
    /// traces are on the wall clock.
    pub machine: Option<String>,
    /// The clock of its times. The default is the one that it names, or that puts it inside the recording.
    pub clock: Option<Clock>,
    /// The unit of its times. The default is found in the same way.
    pub unit: Option<TimeUnit>,
    /// Where a log has its times, if they do not begin its lines.
    pub locator: Option<Locator>,
    /// The format of a log's dates, as for `strptime`, if it is none of the usual ones.
    pub time_format: Option<String>,
    /// The zone of the dates that name none, such as `Europe/Berlin` or `+05:30`. The default is this machine's.
    pub zone: Option<String>,
    /// The year of a log's first line, if its dates have none. The default is that of the recording or the file.
    pub year: Option<i16>,
    /// Nanoseconds to add to each of its times. If this is given, even as zero, its contents do not move it.
    pub offset_ns: Option<i64>,
}

impl TraceFile {
    /// A trace of which nothing more is known.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            ..Self::default()
        }
    }

    /// The same trace, whose times are known to be on this clock.
    #[must_use]
    pub fn on(self, clock: Clock) -> Self {
        Self {
            clock: Some(clock),
            ..self
        }
    }

    pub(super) fn given(&self, has_period: bool) -> Given {
        Given {
            clock: self.clock,
            unit: self.unit,
            has_period,
        }
    }
}

/// Which events a merge keeps. The default keeps them all.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct EventFilter {
    /// The wall times to keep.
    pub period: Period,
    /// The earliest time to keep, on the timeline's own clock.
    pub since: Option<Timestamp>,
    /// The latest time to keep, on the timeline's own clock.
    pub until: Option<Timestamp>,
    /// Only the events whose text matches this are kept.
    pub pattern: Option<Regex>,
}

/// What one machine's traces are converted by.
#[derive(Clone, Debug, Default)]
pub struct MachineInput {
    /// It may be empty if there is only one machine.
    pub name: String,
    /// Recordings of one boot, or any one [`Input`](crate::Input). With none, this machine is sampled for a moment.
    pub paths: Vec<PathBuf>,
}

/// How traces are put on one clock. By default they are taken to be from this boot of this machine.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TraceOptions {
    /// The machines that have recordings. Several are related by an NTP server or a PTP clock that they measured, and by
    /// what their traces have in common.
    pub machines: Vec<MachineInput>,
    /// How their inputs are read.
    pub reading: InputOptions,
    /// The clock of the result. The default is MONOTONIC or a table's clock, and REALTIME for `dates`
    /// or if there is no recording and every trace is on the wall clock.
    pub to: Option<Clock>,
    /// The machine whose clock that is. The default is the first.
    pub to_machine: Option<String>,
    /// PTP clocks or servers that are one clock, whichever machine has them.
    pub same_clock: Vec<Clock>,
    /// The CPU of events that name none, where the CPUs' counters are out of step.
    pub cpu: Option<u16>,
    /// Whether to write times as RFC 3339 dates in UTC.
    pub dates: bool,
    /// Whether a retimed copy gets times to the nanosecond, and not with the digits that they had.
    pub nanoseconds: bool,
    /// Whether to convert a trace that is far from the recording, or shows signs of another boot, and to line up
    /// traces whose match could be chance.
    pub force: bool,
    /// Which events a merge keeps. A retimed copy has them all.
    pub filter: EventFilter,
    /// It is told of each read from a trace.
    pub progress: Option<ReadProgress>,
}

impl TraceOptions {
    /// The default options, for traces from the one machine and boot that this recording is of.
    pub fn with_recording(path: impl Into<PathBuf>) -> Self {
        let machine = MachineInput {
            name: String::new(),
            paths: vec![path.into()],
        };
        Self {
            machines: vec![machine],
            ..Self::default()
        }
    }
}

/// A function that is given the number of bytes in each read. Every trace is read at least twice.
#[derive(Clone)]
pub struct ReadProgress(pub Arc<dyn Fn(u64) + Send + Sync>);

impl fmt::Debug for ReadProgress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadProgress").finish_non_exhaustive()
    }
}
