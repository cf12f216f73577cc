//! What the numbers of a trace or a log count: a clock and a unit.

use std::fmt;

use super::{Clock, TimeUnit};

/// A clock, and the unit of its numbers. For the counter, a nanosecond stands for a tick:
/// trace-cmd prints ticks as if they were nanoseconds, and so do some writers of JSON.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct TimeScale {
    pub clock: Clock,
    pub unit: TimeUnit,
}

impl TimeScale {
    pub(crate) fn nanoseconds(clock: Clock) -> Self {
        Self {
            clock,
            unit: TimeUnit::Nanoseconds,
        }
    }

    /// As a date has it.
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
