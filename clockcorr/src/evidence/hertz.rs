//! The range of counter frequencies that two samples of a clock allow.

use crate::{base::Span, recording::observation::Sample};

/// The least and the greatest value that a frequency can have, in Hz.
#[derive(Clone, Copy, Debug)]
pub struct HertzRange {
    pub min: f64,
    pub max: f64,
}

impl HertzRange {
    pub(super) const ANY: Self = Self {
        min: 0.0,
        max: f64::INFINITY,
    };

    pub fn middle(self) -> f64 {
        self.min.midpoint(self.max)
    }

    /// The ticks between two samples, divided by the longest and by the shortest time between them.
    pub(super) fn between(earlier: &Sample, later: &Sample) -> Self {
        let ticks = later.counter.ticks_since(earlier.counter);
        let hz = |time: Span| ticks / time.as_secs_f64().max(f64::MIN_POSITIVE);
        Self {
            min: hz(later.after.since(earlier.before)),
            max: hz(later.before.since(earlier.after)),
        }
    }

    pub(super) fn intersect(self, other: Self) -> Self {
        Self {
            min: self.min.max(other.min),
            max: self.max.min(other.max),
        }
    }

    pub(super) fn hull(self, other: Self) -> Self {
        Self {
            min: self.min.min(other.min),
            max: self.max.max(other.max),
        }
    }

    pub(super) fn narrower(self, other: Self) -> Self {
        if other.max - other.min < self.max - self.min {
            other
        } else {
            self
        }
    }

    pub(super) fn is_possible(&self) -> bool {
        self.min <= self.max
    }
}
