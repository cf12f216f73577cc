//! What the numbers of a trace or a log count: a clock and a unit.

use std::fmt;

use super::{Clock, TimeUnit};

/// Says how to read the numbers of a trace or a log: which clock they are on, and in which unit.
///
/// For the counter, a nanosecond stands for one tick, so a microsecond is 1000 ticks. trace-cmd prints
/// ticks as if they were nanoseconds, and so do some writers of JSON.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct TimeScale {
    /// The clock that the numbers are on.
    pub clock: Clock,
    /// The unit that the numbers are in.
    pub unit: TimeUnit,
}

#[cfg(feature = "traces")]
impl TimeScale {
    pub(crate) fn nanoseconds(clock: Clock) -> Self {
        Self {
            clock,
            unit: TimeUnit::Nanoseconds,
        }
    }

    /// Seconds since 1970 on REALTIME, which is how a date is held as a number.
    pub(crate) const WALL_SECONDS: Self = Self {
        clock: Clock::Realtime,
        unit: TimeUnit::Seconds,
    };
}

impl fmt::Display for TimeScale {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.clock, self.unit) {
            (Clock::Counter, TimeUnit::Nanoseconds) => write!(f, "counter"),
            (Clock::Counter, unit) => write!(f, "counter in units of {} ticks", unit.ns()),
            (clock, unit) => write!(f, "{clock} in {}", unit.plural()),
        }
    }
}
