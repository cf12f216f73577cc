//! The units that times are written in.

use super::time::{MICROSECOND, MILLISECOND, SECOND};

/// The unit in which a trace, a log or a table writes its times.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum TimeUnit {
    /// Billionths of a second, `ns`.
    Nanoseconds,
    /// Millionths of a second, `us`.
    Microseconds,
    /// Thousandths of a second, `ms`.
    Milliseconds,
    /// Seconds, `s`.
    Seconds,
}

impl TimeUnit {
    /// Every unit, from the finest to the coarsest.
    pub(crate) const ALL: [Self; 4] = [
        Self::Nanoseconds,
        Self::Microseconds,
        Self::Milliseconds,
        Self::Seconds,
    ];

    /// The number of nanoseconds in this unit.
    pub(crate) fn ns(self) -> i64 {
        match self {
            Self::Nanoseconds => 1,
            Self::Microseconds => MICROSECOND,
            Self::Milliseconds => MILLISECOND,
            Self::Seconds => SECOND,
        }
    }

    pub(crate) fn symbol(self) -> &'static str {
        match self {
            Self::Nanoseconds => "ns",
            Self::Microseconds => "us",
            Self::Milliseconds => "ms",
            Self::Seconds => "s",
        }
    }

    pub(crate) fn plural(self) -> &'static str {
        match self {
            Self::Nanoseconds => "nanoseconds",
            Self::Microseconds => "microseconds",
            Self::Milliseconds => "milliseconds",
            Self::Seconds => "seconds",
        }
    }
}
