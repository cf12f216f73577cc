//! Caps.

use crate::recording::observation::Server;

/// The four system clocks, ftrace's, the RTC, a dozen PTP devices and the servers.
pub const MAX_SERIES: usize = 18 + Server::MOST;

/// Rare observations past this number push out earlier ones, so that no file can exhaust memory.
pub const MAX_NOTES: usize = 256;

/// Appends to a list of rare observations. A full list keeps its start and its end.
pub fn note<T>(notes: &mut Vec<T>, item: T) {
    if notes.len() == MAX_NOTES {
        notes.remove(MAX_NOTES / 2);
    }
    notes.push(item);
}
