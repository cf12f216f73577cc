//! Times that no recording covers, placed by what the machine logged.
//!
//! An [`Anchor`] is a time at which one clock's lead over another is known. A [`Break`] is one at
//! which that lead may have changed by any amount. A [`Ladder`] holds both for a pair of clocks, and
//! the [`Past`] of a boot is a few ladders. docs/past.md gives the rules and what they assume.

mod inverse;
mod ladder;
mod recall;

use std::{
    fmt,
    panic::{AssertUnwindSafe, UnwindSafe},
    sync::{Arc, LazyLock},
};

pub use self::{
    ladder::{Ladder, Motion},
    recall::{Leg, Recall},
};
use super::{Accuracy, Claim};
use crate::base::{Clock, Error, Interval, Nanos, Span, units};

/// Where an anchor comes from.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Witness {
    /// A line of the kernel's log. Such lines are so rare that much can happen between two of them.
    Log,
    /// Such a line, carried to another clock by an estimate.
    Inferred,
    Journal,
    Recording,
}

#[derive(Clone, Copy, Debug)]
pub struct Anchor {
    /// On the ladder's first clock.
    pub during: Interval<Nanos>,
    /// The second clock minus the first, all that time.
    pub lead: Interval<Span>,
    pub likely: Span,
    pub witness: Witness,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum BreakKind {
    Suspend,
    Restore,
    Clocksource,
    /// More than one, and it is not known when each was.
    Several,
}

#[derive(Clone, Debug)]
pub struct Break {
    /// On the ladder's first clock.
    pub during: Interval<Nanos>,
    pub kind: BreakKind,
    /// Such as "the suspend at 8.03 s of the kernel's log".
    pub name: Arc<str>,
}

/// What a result rests on, from the firmest to the loosest.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Footing {
    /// The recording alone, whose own lines do better than its anchor.
    Recording,
    /// Anchors that agree.
    Steady,
    /// An anchor that a break or a step parts from the next.
    OneSide,
    /// The anchors on both sides of a break or a step, since the value may be on either.
    BothSides,
}

/// Why it is not known on which side of something a value is, where no bound covers both.
#[derive(Clone, Copy, Debug)]
pub enum Doubt<'a> {
    At(&'a Break),
    /// The wall clock was stepped by this much, and nothing tells just when.
    Step(Span),
    /// The machine slept for this long in all, and nothing tells when.
    Asleep(Span),
}

impl fmt::Display for Doubt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const WHICH_SIDE: &str = "and nothing shows whether that was before or after this value";
        match self {
            Self::At(at) => write!(f, "it falls within {}", at.name),
            Self::Step(size) => {
                let size = units::signed(&units::ns(*size));
                write!(f, "the wall clock was stepped by {size}, {WHICH_SIDE}")
            }
            Self::Asleep(size) => {
                let size = units::ns(*size);
                write!(f, "the machine was suspended for {size}, {WHICH_SIDE}")
            }
        }
    }
}

/// A value on another clock.
#[derive(Clone, Copy, Debug)]
pub struct Placed<'a> {
    pub value: Nanos,
    /// What the claim is made of.
    pub range: Interval<Nanos>,
    pub claim: Claim,
    pub footing: Footing,
    pub doubt: Option<Doubt<'a>>,
}

impl Placed<'_> {
    fn exact(value: Nanos) -> Self {
        Self {
            value,
            range: Interval::exactly(value),
            claim: Claim::Bound,
            footing: Footing::Recording,
            doubt: None,
        }
    }

    pub fn accuracy(&self) -> Accuracy {
        let error = (self.value.since(self.range.min)).max(self.range.max.since(self.value));
        Accuracy::new(self.claim, error.0.unsigned_abs())
    }

    /// The same value, with claims that also hold if `other` is right.
    fn or(self, other: Self) -> Self {
        Self {
            value: self.value,
            range: self.range.hull(other.range),
            claim: self.claim.max(other.claim),
            footing: self.footing.max(other.footing),
            doubt: self.doubt.or(other.doubt),
        }
    }
}

/// The ladders of one boot, each with the clock that it leads from and the one that it leads to.
#[derive(Debug, Default)]
pub struct Past {
    pub ladders: Vec<([Clock; 2], Ladder)>,
    /// On the clock of the kernel's log, in order.
    pub breaks: Vec<Break>,
}

/// Most values lie inside a recording, so the logs are read only once one does not.
pub type LazyPast = Arc<LazyLock<Past, Box<dyn FnOnce() -> Past + Send + UnwindSafe>>>;

impl Past {
    /// If `build` panics, so does every later use, and nothing half built is seen.
    pub fn lazy(build: impl FnOnce() -> Self + Send + 'static) -> LazyPast {
        Arc::new(LazyLock::new(Box::new(AssertUnwindSafe(build))))
    }

    pub fn ladder(&self, from: Clock, to: Clock) -> Option<&Ladder> {
        let found = self.ladders.iter().find(|(ends, _)| *ends == [from, to]);
        found.map(|(_, ladder)| ladder)
    }

    fn has_ladder(&self, one: Clock, other: Clock) -> bool {
        self.ladder(one, other)
            .or(self.ladder(other, one))
            .is_some()
    }

    /// Whether [`Self::place`] has a way between two clocks.
    pub fn relates(&self, from: Clock, to: Clock) -> bool {
        let meets = |clock| self.has_ladder(clock, Clock::Monotonic);
        from == to || self.has_ladder(from, to) || (meets(from) && meets(to))
    }

    /// By the ladder between the two clocks, or else through MONOTONIC. They must be related.
    pub fn place(&self, from: Clock, to: Clock, value: Nanos) -> Result<Placed<'_>, Error> {
        if from == to {
            return Ok(Placed::exact(value));
        }
        if self.has_ladder(from, to) {
            return self.cross(from, to, value);
        }
        let middle = self.cross(from, Clock::Monotonic, value)?;
        let mut placed = self.cross(Clock::Monotonic, to, middle.value)?;
        for end in [middle.range.min, middle.range.max] {
            match self.cross(Clock::Monotonic, to, end) {
                Ok(end) => placed = placed.or(end),
                Err(_) => placed.claim = placed.claim.max(Claim::Estimate),
            }
        }
        if let Some(ladder) = self.ladder(Clock::Monotonic, to) {
            placed.range = ladder
                .images_within(middle.range)
                .fold(placed.range, Interval::hull);
        }
        Ok(placed.or(Placed {
            range: placed.range,
            ..middle
        }))
    }

    fn cross(&self, from: Clock, to: Clock, value: Nanos) -> Result<Placed<'_>, Error> {
        match self.ladder(from, to) {
            Some(ladder) => ladder.place(value),
            None => (self.ladder(to, from).expect("they are related")).place_back(to, from, value),
        }
    }
}
