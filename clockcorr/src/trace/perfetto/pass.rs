//! What a pass over a Perfetto trace does with each timestamp that it finds.

use crate::{base::Result, trace::stamp::Stamp};

pub trait Job {
    /// Returns the new time. `text` puts an event in words; a stamp that is no event's has none.
    fn stamp(&mut self, stamp: &Stamp, text: Option<&dyn Fn() -> String>) -> Result<u64>;

    /// The new time of a sample inside an event.
    fn sample_microseconds(&mut self, stamp: &Stamp) -> Result<i128>;

    /// That of the new times.
    fn clock_id(&self) -> u32;

    /// What keeps the copy apart from other machines' traces.
    fn machine_id(&self) -> Option<u32>;
}
