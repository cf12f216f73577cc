//! Caps on what the analysis keeps, so that no input can exhaust memory.

use crate::recording::observation::Server;

/// The most clocks that are tracked: four system clocks, ftrace's, the RTC, a dozen PTP devices and
/// the NTP servers.
pub const MAX_SERIES: usize = 18 + Server::MOST;

/// The greatest length of a list that is filled by [`note`].
pub const MAX_NOTES: usize = 256;

/// Appends to a list of rare observations. A full list drops its middle item, and so keeps its
/// earliest and latest ones.
pub fn note<T>(notes: &mut Vec<T>, item: T) {
    if notes.len() == MAX_NOTES {
        notes.remove(MAX_NOTES / 2);
    }
    notes.push(item);
}
