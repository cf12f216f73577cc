//! Tells apart virtual machines that were cloned from one snapshot, and so share a boot id.
//!
//! A trail is a summary of a boot's history: when the kernel logged a restore from a snapshot (a fork),
//! and how the other clocks ran against MONOTONIC. One machine has one kernel log, and one value of
//! each clock at each MONOTONIC time. So two trails that disagree on either are of two machines. Trails
//! that agree prove nothing. `recording::trail` builds a trail from a recording.

use super::{Clock, Interval, Nanos, Span};

#[derive(Clone, Debug, Default)]
pub struct Trail {
    /// When the kernel logged that the guest was restored or cloned, on the log's clock.
    pub forks: Vec<Nanos>,
    /// The period, on the log's clock, for which `forks` is complete. It is `None` if the log could not
    /// be read.
    pub logged: Option<Interval<Nanos>>,
    pub segments: Vec<TrailSegment>,
}

impl Trail {
    pub fn contradicts(&self, other: &Self) -> bool {
        let is_contradicted =
            |ours: &TrailSegment| other.segments.iter().any(|own| own.contradicts(ours));
        self.lacks_fork_of(other)
            || other.lacks_fork_of(self)
            || self.segments.iter().any(is_contradicted)
    }

    /// Whether `other` has a fork that this trail's log covers and does not show.
    fn lacks_fork_of(&self, other: &Self) -> bool {
        self.logged.is_some_and(|logged| {
            let is_lacking = |fork: &Nanos| logged.contains(*fork) && !self.forks.contains(fork);
            other.forks.iter().any(is_lacking)
        })
    }
}

/// The quantity that a [`TrailSegment`] follows.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Quantity {
    /// A clock minus MONOTONIC, in nanoseconds.
    Offset(Clock),
    /// The counter, in ticks. CPUs may be out of step, and the eBPF probe reads MONOTONIC by a route of
    /// its own, so segments are compared only if both fields match.
    Counter { cpu: u16, by_probe: bool },
}

/// A period of MONOTONIC in which every reading of a quantity was within `margin` of the line `first +
/// slope * (time - during.min)`. `first` and `margin` are in the quantity's unit.
#[derive(Clone, Copy, Debug)]
pub struct TrailSegment {
    pub quantity: Quantity,
    pub during: Interval<Nanos>,
    /// The longest time between two readings.
    pub longest_gap: Span,
    pub first: i128,
    /// The change of the quantity per nanosecond.
    pub slope: f64,
    pub margin: f64,
}

impl TrailSegment {
    /// Whether the two lines are further apart than their margins allow. A clock may leave its line
    /// between two readings, so the lines must stay apart for twice the longest gap. The distance
    /// between two lines is greatest at an end, so only the two ends of the common period are tested.
    fn contradicts(&self, other: &Self) -> bool {
        let length = self.longest_gap.max(other.longest_gap) * 2;
        let Some(common) = self.during.intersect(other.during) else {
            return false;
        };
        if self.quantity != other.quantity || length == Span::ZERO || common.width() < length {
            return false;
        }
        let rise = |own: &Self, at: Nanos| own.slope * at.since(own.during.min).as_f64();
        let lead = |at| (self.first - other.first) as f64 + rise(self, at) - rise(other, at);
        let margin = self.margin + other.margin;
        [common.min, common.max.plus(-length)]
            .into_iter()
            .any(|from| {
                let [early, late] = [from, from.plus(length)].map(lead);
                early.min(late) > margin || early.max(late) < -margin
            })
    }
}
