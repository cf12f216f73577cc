//! What can go wrong in the library.

use std::io;

use super::escape::quoted;
use crate::base::{Clock, LiveError};

/// An error whose message says what was tried, what was found, and what to do.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Reading or writing failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The text names no clock.
    #[error(
        "{} is not a clock; the clocks are counter, perf, monotonic, monotonic_raw, \
         boottime, realtime, tai, trace_local, ptp0..., ntp0...",
        quoted(.0)
    )]
    UnknownClock(String),
    /// The input as a whole cannot be used. [`ReadError`](crate::ReadError) and
    /// [`RouteError`](crate::RouteError) tell the causes apart.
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
    /// A value could stand for more than one moment.
    #[error("{value} is ambiguous: {cause}")]
    #[non_exhaustive]
    Ambiguous {
        /// In ticks or nanoseconds.
        value: i128,
        /// What happened to the clock.
        cause: String,
        /// The value lies at a jump, a step or a suspend, and may be on either side of it. Otherwise
        /// the clock had it twice, or the samples contradict each other.
        at_break: bool,
    },
    /// A suspend, a restore or a change of clocksource lies between a value and all that tells the time.
    #[error("{value} cannot be placed: {cause}")]
    #[non_exhaustive]
    CutOff {
        /// In ticks or nanoseconds.
        value: i128,
        /// Which break it is.
        cause: String,
    },
    /// A value has no counterpart that can be represented.
    #[error("{value} is out of range: {cause}")]
    #[non_exhaustive]
    OutOfRange {
        /// In ticks or nanoseconds.
        value: i128,
        /// Which limit it passes.
        cause: String,
    },
    /// Two converters are of different boots or machines, or nothing shows that they are of one.
    #[error(
        "cannot convert {from} to {to}: nothing shows that the two models are of one boot of one \
         machine"
    )]
    #[non_exhaustive]
    Unlinked {
        /// The clock of the value.
        from: Clock,
        /// The clock that was asked for.
        to: Clock,
    },
    /// This machine cannot be sampled as asked.
    #[error("{0}")]
    Capture(String),
    /// A live model gives no time, or its page cannot be used.
    #[error(transparent)]
    Live(#[from] LiveError),
}

impl Error {
    /// The same refusal, of the value that the refused one was worked out from.
    pub(crate) fn for_value(mut self, given: i128) -> Self {
        if let Self::Ambiguous { value, .. } | Self::CutOff { value, .. } = &mut self {
            *value = given;
        }
        self
    }
}
