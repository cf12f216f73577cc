//! What a recording shows of the life of its boot, by which two copies of one guest are told apart.
//!
//! Guests that were cloned from one snapshot keep its boot id. But one boot has one kernel log, and
//! one value of each clock at each MONOTONIC time. Two trails that disagree on either are of two
//! machines. Trails that agree prove nothing.

use super::{Clock, Interval, Nanos, Span};

#[derive(Clone, Debug, Default)]
pub struct Trail {
    /// When the kernel logged that the guest was restored or cloned, on the log's clock.
    pub forks: Vec<Nanos>,
    /// The times on the log's clock of which `forks` lacks none. `None` without access to the log.
    pub logged: Option<Interval<Nanos>>,
    pub courses: Vec<Course>,
}

impl Trail {
    pub fn contradicts(&self, other: &Self) -> bool {
        let is_contradicted = |ours: &Course| other.courses.iter().any(|own| own.contradicts(ours));
        self.lacks_fork_of(other)
            || other.lacks_fork_of(self)
            || self.courses.iter().any(is_contradicted)
    }

    fn lacks_fork_of(&self, other: &Self) -> bool {
        self.logged.is_some_and(|logged| {
            let is_lacking = |fork: &Nanos| logged.contains(*fork) && !self.forks.contains(fork);
            other.forks.iter().any(is_lacking)
        })
    }
}

/// What a [`Course`] is of.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Quantity {
    /// A clock minus MONOTONIC, in nanoseconds.
    Offset(Clock),
    /// The counter in ticks. CPUs may be out of step, and the probe has a MONOTONIC of its own, so
    /// only like is compared with like.
    Counter { cpu: u16, by_probe: bool },
}

/// A stretch of MONOTONIC in which every reading of a quantity was within `margin` of the line
/// `first + slope * (time - during.min)`.
#[derive(Clone, Copy, Debug)]
pub struct Course {
    pub quantity: Quantity,
    pub during: Interval<Nanos>,
    /// The longest time between two readings.
    pub longest_gap: Span,
    pub first: i128,
    /// For each nanosecond.
    pub slope: f64,
    pub margin: f64,
}

impl Course {
    /// A clock may leave its line between two readings. So the lines must be apart for long enough
    /// that each course has two readings meanwhile. If they are anywhere, they are at the start or at
    /// the end of the time that both cover.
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
