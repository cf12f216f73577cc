//! Counter values and timestamps, kept apart by type.
//!
//! Both are written to JSON as decimal strings, because they outgrow the 53 bits of a JSON number.

use std::{borrow::Cow, fmt};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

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

impl Ticks {
    pub(crate) fn since(self, earlier: Self) -> i128 {
        i128::from(self.0) - i128::from(earlier.0)
    }

    pub(crate) fn plus(self, ticks: i64) -> Self {
        Self(self.0.saturating_add_signed(ticks))
    }

    pub(crate) fn midpoint(self, other: Self) -> Self {
        Self(self.0.midpoint(other.0))
    }
}

impl Nanos {
    pub(crate) fn since(self, earlier: Self) -> i64 {
        self.0.saturating_sub(earlier.0)
    }

    pub(crate) fn plus(self, ns: i64) -> Self {
        Self(self.0.saturating_add(ns))
    }

    pub(crate) fn midpoint(self, other: Self) -> Self {
        Self(self.0.midpoint(other.0))
    }
}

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
                Cow::<str>::deserialize(deserializer)?.parse().map(Self).map_err(de::Error::custom)
            }
        }
    };
}

as_decimal_string!(Ticks);
as_decimal_string!(Nanos);

/// A closed interval known to contain a difference, in nanoseconds or ticks.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Interval {
    /// The least possible value.
    pub min: i64,
    /// The greatest possible value.
    pub max: i64,
}

impl Interval {
    pub(crate) fn exactly(value: i64) -> Self {
        Self { min: value, max: value }
    }

    pub(crate) fn middle(self) -> i64 {
        self.min.midpoint(self.max)
    }

    pub(crate) fn width(self) -> i64 {
        self.max.saturating_sub(self.min)
    }

    pub(crate) fn contains(self, value: i64) -> bool {
        (self.min..=self.max).contains(&value)
    }

    pub(crate) fn intersect(self, other: Self) -> Option<Self> {
        let common = Self { min: self.min.max(other.min), max: self.max.min(other.max) };
        (common.min <= common.max).then_some(common)
    }

    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.intersect(other).is_some()
    }

    pub(crate) fn minus(self, other: Self) -> Self {
        Self { min: self.min.saturating_sub(other.max), max: self.max.saturating_sub(other.min) }
    }

    pub(crate) fn widen(self, by: i64) -> Self {
        Self { min: self.min.saturating_sub(by), max: self.max.saturating_add(by) }
    }

    /// How far `value` lies above (positive) or below (negative) the interval.
    pub(crate) fn miss(self, value: i64) -> i64 {
        if value < self.min { value.saturating_sub(self.min) } else { value.saturating_sub(self.max).max(0) }
    }
}

/// The nearest integer; saturates, and takes NaN to zero.
#[expect(clippy::cast_possible_truncation, reason = "saturation is the purpose")]
pub(crate) fn round(value: f64) -> i64 {
    value.round() as i64
}

/// A bound in whole units. This is `ceil` without the call into libm that it is on plain x86-64.
#[inline]
#[expect(clippy::cast_possible_truncation, reason = "saturation is the purpose")]
pub(crate) fn round_up(bound: f64) -> u64 {
    let whole = bound as i64;
    whole.unsigned_abs() + u64::from((whole as f64) < bound)
}

/// The counter frequency that `ns = (ticks * mult) >> shift` implies.
pub(crate) fn implied_hz(mult: u32, shift: u32) -> f64 {
    1e9 * f64::from(shift).exp2() / f64::from(mult)
}

/// The nearest `i64`.
pub(crate) fn saturate(value: i128) -> i64 {
    i64::try_from(value).unwrap_or(if value < 0 { i64::MIN } else { i64::MAX })
}
