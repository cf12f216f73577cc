//! Closed intervals of instants, of lengths of time and of tick counts, with the interval arithmetic
//! that error bounds need.

use std::ops::Neg;

use serde::{Deserialize, Serialize};

use super::{Nanos, Span, TickSpan};

/// A type that the ends of an [`Interval`] can have. Its arithmetic saturates.
pub trait Endpoint: Copy + Ord {
    /// The type of the difference between two values.
    type Difference: Copy + Default + Neg<Output = Self::Difference>;

    /// Returns `self - other`.
    fn difference(self, other: Self) -> Self::Difference;
    /// Returns `self + by`.
    #[must_use]
    fn moved(self, by: Self::Difference) -> Self;
    /// Returns `(self + other) / 2`.
    #[must_use]
    fn halfway(self, other: Self) -> Self;
}

macro_rules! endpoint {
    ($type:ty, $difference:ident) => {
        impl Endpoint for $type {
            type Difference = $difference;

            fn difference(self, other: Self) -> $difference {
                $difference(self.0.saturating_sub(other.0))
            }

            fn moved(self, by: $difference) -> Self {
                Self(self.0.saturating_add(by.0))
            }

            fn halfway(self, other: Self) -> Self {
                Self(self.0.midpoint(other.0))
            }
        }
    };
}

endpoint!(Nanos, Span);
endpoint!(Span, Span);
endpoint!(TickSpan, TickSpan);

/// A closed interval that is known to contain a value.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Interval<T> {
    /// The least possible value.
    pub min: T,
    /// The greatest possible value.
    pub max: T,
}

impl<T: Endpoint> Interval<T> {
    pub(crate) fn exactly(value: T) -> Self {
        Self {
            min: value,
            max: value,
        }
    }

    /// The interval between two values, given in either order.
    pub(crate) fn between(one: T, other: T) -> Self {
        Self {
            min: one.min(other),
            max: one.max(other),
        }
    }

    pub(crate) fn middle(self) -> T {
        self.min.halfway(self.max)
    }

    pub(crate) fn width(self) -> T::Difference {
        self.max.difference(self.min)
    }

    pub(crate) fn contains(self, value: T) -> bool {
        (self.min..=self.max).contains(&value)
    }

    pub(crate) fn intersect(self, other: Self) -> Option<Self> {
        let common = Self {
            min: self.min.max(other.min),
            max: self.max.min(other.max),
        };
        (common.min <= common.max).then_some(common)
    }

    /// The least interval that holds both.
    pub(crate) fn hull(self, other: Self) -> Self {
        Self {
            min: self.min.min(other.min),
            max: self.max.max(other.max),
        }
    }

    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.intersect(other).is_some()
    }

    /// Every difference between a value of this interval and one of `other`.
    pub(crate) fn minus(self, other: Self) -> Interval<T::Difference> {
        Interval {
            min: self.min.difference(other.max),
            max: self.max.difference(other.min),
        }
    }

    pub(crate) fn widen(self, by: T::Difference) -> Self {
        Self {
            min: self.min.moved(-by),
            max: self.max.moved(by),
        }
    }

    /// How far `value` lies above (positive) or below (negative) the interval.
    pub(crate) fn miss(self, value: T) -> T::Difference {
        if value < self.min {
            value.difference(self.min)
        } else if value > self.max {
            value.difference(self.max)
        } else {
            T::Difference::default()
        }
    }
}
