//! The summary of a perf.data file that one pass over it gives: its clock, its span of time, and
//! the records that relate its clock to others.

use serde::Serialize;

use super::{layout::FileLayout, time_conv::TimeConv};
use crate::{
    base::{Clock, Interval, Nanos, Result, error::PerfError},
    conversion::StatedLine,
};

/// What a perf.data file says about time.
#[derive(Clone, Debug, Default)]
pub struct PerfData {
    /// Whether perf wrote it as a stream (`-o -`), which has records but no sections.
    pub is_pipe: bool,
    pub is_compressed: bool,
    /// Whether it is the file `data` of a folder (`--threads`), with further records in `data.0`,
    /// `data.1`...
    pub(super) is_folder: bool,
    /// The kernel's release, as `uname -r` prints it.
    pub kernel: Option<String>,
    pub architecture: Option<String>,
    /// The `clockid` of its events (`-k`), or `None` for the default, the perf clock.
    pub clock_id: Option<u32>,
    pub samples: u64,
    /// The earliest and the latest timestamp of its records.
    pub span: Option<Interval<Nanos>>,
    /// The last `TIME_CONV` record in the file, which is the one that perf uses.
    pub time_conv: Option<TimeConv>,
    pub clock_data: Option<ClockData>,
    pub trace: Option<HardwareTrace>,
    pub(super) layout: FileLayout,
}

/// `HEADER_CLOCK_DATA`: one reading of the samples' clock beside the wall clock, to a microsecond.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct ClockData {
    pub clock: Clock,
    pub clock_ns: Nanos,
    pub wall_ns: Nanos,
}

/// The kind of hardware trace in the file.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum HardwareTrace {
    IntelPt,
    IntelBts,
    Coresight,
    ArmSpe,
    Other,
}

impl PerfData {
    /// Returns the clock of the file's timestamps.
    pub fn clock(&self) -> Result<Clock> {
        match self.clock_id {
            Some(id) => {
                Clock::from_posix_id(id).ok_or_else(|| PerfError::UnknownClockId(id).into())
            }
            None => Ok(Clock::Perf),
        }
    }

    /// Returns the conversion from the counter that the `TIME_CONV` record states, if it is usable.
    pub fn stated_line(&self) -> Option<StatedLine> {
        self.time_conv
            .filter(TimeConv::is_usable)
            .map(|conversion| conversion.line())
    }

    /// Makes a `TIME_CONV` record with impossible values count as usable. Returns what is wrong
    /// with the record, or `None` if it needed no forcing.
    pub fn force_time_conv(&mut self) -> Option<String> {
        let conversion = self.time_conv.as_mut()?;
        let fault = conversion.impossibility()?;
        conversion.is_forced = true;
        Some(fault)
    }

    /// Says why the file alone cannot convert counter values, or returns `None` if it can.
    pub fn lack(&self) -> Option<String> {
        let cause = match (self.time_conv, self.clock_id) {
            (Some(conversion), _) if conversion.is_usable() => return None,
            (Some(conversion), _) => {
                let fault = conversion
                    .impossibility()
                    .unwrap_or("is marked invalid".to_owned());
                return Some(format!("its TIME_CONV record {fault}"));
            }
            (None, Some(_)) if self.architecture.as_deref() == Some("x86_64") => {
                ": on x86, perf writes none for events with a clock id (-k)"
            }
            (None, Some(_)) => "; the cause is unknown, as a clock id (-k) explains it only on x86",
            (None, None) => "; the cause is unknown, as the file does not say",
        };
        Some(format!("it has no TIME_CONV record{cause}"))
    }
}
