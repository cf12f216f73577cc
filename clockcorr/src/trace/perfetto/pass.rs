//! What a pass over a Perfetto trace does with each timestamp that it finds.

use crate::{base::Result, trace::stamp::Stamp};

/// Receives the times of a trace in the order of the file, and gives the times for its copy.
pub trait Pass {
    /// Returns the new time for `stamp`, in ns. `text` describes the event, and is `None` for a
    /// time that is not an event's.
    fn stamp(&mut self, stamp: &Stamp, text: Option<&dyn Fn() -> String>) -> Result<u64>;

    /// Returns the new time of a sample of a V8 profile, in microseconds.
    fn sample_microseconds(&mut self, stamp: &Stamp) -> Result<i128>;

    /// Returns Perfetto's id for the clock of the new times.
    fn clock_id(&self) -> u32;

    /// Returns the machine id for each packet of the copy, if the trace is of a machine other than
    /// the first in a merge.
    fn machine_id(&self) -> Option<u32>;
}
