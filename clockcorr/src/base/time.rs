//! Instants and lengths, in nanoseconds and in ticks, kept apart by type.
//!
//! | | an instant | a length, or a difference |
//! |---|---|---|
//! | of a clock | [`Nanos`] | [`Span`] |
//! | of the counter | [`Ticks`] | [`TickSpan`] |
//!
//! All arithmetic on them saturates. Instants are written to JSON as decimal strings, because they
//! outgrow the 53 bits of a JSON number.

#[cfg(feature = "capture")]
use std::time::Duration;
use std::{borrow::Cow, fmt, ops};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::arithmetic::round;

// The nanoseconds in each unit.
pub(crate) const MICROSECOND: i64 = 1_000;
pub(crate) const MILLISECOND: i64 = 1_000_000;
pub(crate) const SECOND: i64 = 1_000_000_000;

/// A value of the raw counter: the TSC, CNTVCT, or the counter of a pairs table.
///
/// A counter value is not a time:
///
/// ```compile_fail
/// let time: clockcorr::Nanos = clockcorr::Ticks(5);
/// ```
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Ticks(pub u64);

/// A reading of a clock, in nanoseconds since that clock's zero.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Nanos(pub i64);

/// A length of time, or a difference between two clocks, in nanoseconds. It can be negative.
///
/// Spans can be added, subtracted, negated and multiplied by an integer. The results saturate.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(transparent)]
pub struct Span(pub i64);

/// A difference between two counters, in ticks.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(transparent)]
pub struct TickSpan(pub i64);

impl Ticks {
    /// Returns `self - earlier` exactly, which may need 65 bits.
    pub(crate) fn since(self, earlier: Self) -> i128 {
        i128::from(self.0) - i128::from(earlier.0)
    }

    /// [`Self::since`] as a float, without the library call that 128 bits would take.
    #[inline]
    pub(crate) fn ticks_since(self, earlier: Self) -> f64 {
        match self.0.checked_signed_diff(earlier.0) {
            Some(ticks) => ticks as f64,
            None => self.0 as f64 - earlier.0 as f64,
        }
    }

    pub(crate) fn plus(self, ticks: i64) -> Self {
        Self(self.0.saturating_add_signed(ticks))
    }

    pub(crate) fn midpoint(self, other: Self) -> Self {
        Self(self.0.midpoint(other.0))
    }
}

impl Nanos {
    pub(crate) const MIN: Self = Self(i64::MIN);
    pub(crate) const MAX: Self = Self(i64::MAX);

    pub(crate) fn since(self, earlier: Self) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }

    pub(crate) fn plus(self, span: Span) -> Self {
        Self(self.0.saturating_add(span.0))
    }

    pub(crate) fn midpoint(self, other: Self) -> Self {
        Self(self.0.midpoint(other.0))
    }
}

impl Span {
    pub(crate) const NANOSECOND: Self = Self(1);
    pub(crate) const MICROSECOND: Self = Self(MICROSECOND);
    pub(crate) const MILLISECOND: Self = Self(MILLISECOND);
    pub(crate) const SECOND: Self = Self(SECOND);

    pub(crate) const fn from_millis(count: i64) -> Self {
        Self(count.saturating_mul(MILLISECOND))
    }

    pub(crate) const fn from_secs(count: i64) -> Self {
        Self(count.saturating_mul(SECOND))
    }

    /// Rounds a number of nanoseconds to the nearest span.
    pub(crate) fn rounded(ns: f64) -> Self {
        Self(round(ns))
    }

    /// Converts to a `Duration`. A negative span becomes zero.
    #[cfg(feature = "capture")]
    pub(crate) fn to_duration(self) -> Duration {
        Duration::from_nanos(self.0.max(0).unsigned_abs())
    }

    pub(crate) fn as_secs_f64(self) -> f64 {
        self.as_f64() / 1e9
    }
}

/// TAI minus UTC, as it has been since the leap second of 2016.
pub(crate) const TAI_MINUS_UTC: Span = Span::from_secs(37);
/// September 2001, when the seconds since 1970 got ten digits. No machine has been up for as long, and a wall
/// clock that shows less has not been set.
pub(crate) const EARLIEST_DATE: Nanos = Nanos(1_000_000_000 * SECOND);

impl ops::Mul<i64> for Span {
    type Output = Self;

    fn mul(self, factor: i64) -> Self {
        Self(self.0.saturating_mul(factor))
    }
}

macro_rules! as_difference {
    ($type:ty) => {
        impl $type {
            pub(crate) const ZERO: Self = Self(0);

            pub(crate) fn abs(self) -> Self {
                Self(self.0.saturating_abs())
            }

            /// Converts to a float, for statistics.
            pub(crate) fn as_f64(self) -> f64 {
                self.0 as f64
            }
        }

        impl ops::Add for $type {
            type Output = Self;

            fn add(self, other: Self) -> Self {
                Self(self.0.saturating_add(other.0))
            }
        }

        impl ops::Sub for $type {
            type Output = Self;

            fn sub(self, other: Self) -> Self {
                Self(self.0.saturating_sub(other.0))
            }
        }

        impl ops::Neg for $type {
            type Output = Self;

            fn neg(self) -> Self {
                Self(self.0.saturating_neg())
            }
        }
    };
}

as_difference!(Span);
as_difference!(TickSpan);

macro_rules! as_decimal_string {
    ($type:ty) => {
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Cow::<str>::deserialize(deserializer)?
                    .parse()
                    .map(Self)
                    .map_err(de::Error::custom)
            }
        }
    };
}

as_decimal_string!(Ticks);
as_decimal_string!(Nanos);
