//! What a pass over a Perfetto trace does with each timestamp that it finds.

use crate::{base::Result, trace::stamp::Stamp};

/// Receives the times of a trace in the order of the file, and gives the times for its copy.
pub trait Pass {
    /// Whether the pass makes a copy. If not, only [`Self::event`] has any effect.
    const COPIES: bool;

    /// Returns the new time of an event, in ns. `describe` appends a few words on the event.
    fn event(
        &mut self,
        stamp: &Stamp,
        describe: impl FnOnce(&mut Vec<u8>) -> Result<()>,
    ) -> Result<u64>;

    /// Returns the new time for a `stamp` that is not an event's, in ns.
    fn other_time(&mut self, _stamp: &Stamp) -> Result<u64> {
        Ok(0)
    }

    /// Returns the new time of a sample of a V8 profile, in microseconds.
    fn sample_microseconds(&mut self, _stamp: &Stamp) -> Result<i128> {
        Ok(0)
    }

    /// Returns Perfetto's id for the clock of the new times.
    fn clock_id(&self) -> u32 {
        0
    }

    /// Returns the machine id for each packet of the copy, if the trace is of a machine other than
    /// the first in a merge.
    fn machine_id(&self) -> Option<u32> {
        None
    }
}
