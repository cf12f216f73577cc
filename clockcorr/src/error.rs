//! What can go wrong in the library.

use std::io;

use crate::units::quoted;

/// An error whose message says what was tried, what was found, and what to do.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Reading or writing failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The text names no clock.
    #[error(
        "{} is not a clock; the clocks are counter, perf, monotonic, monotonic_raw, boottime, realtime, tai, ptp0...",
        quoted(.0)
    )]
    UnknownClock(String),
    /// The input as a whole cannot be used.
    #[error("{0}")]
    Input(String),
    /// One line of a table cannot be used.
    #[error("line {line}: {cause}")]
    #[non_exhaustive]
    Line {
        /// Counted from one.
        line: u64,
        /// What is wrong with it.
        cause: String,
    },
    /// This machine cannot be sampled as asked.
    #[error("{0}")]
    Capture(String),
}
