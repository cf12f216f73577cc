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
