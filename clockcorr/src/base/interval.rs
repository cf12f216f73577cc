//! Closed intervals.

use serde::{Deserialize, Serialize};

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
