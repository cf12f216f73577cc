//! Converts times that no recording covers, by what the machine logged.
//!
//! One clock's *lead* over another is their difference. An [`Anchor`] is a time at which the lead
//! is known, and a [`LoggedBreak`] is a time at which it may have changed by any amount. An [`OffsetHistory`]
//! holds both for one pair of clocks, and the [`Past`] of a boot holds that for a few pairs. The
//! kernel's log is on [`Clock::Perf`]. docs/past.md gives the rules and what they assume.

mod by_logs;
mod history;
mod inverse;

use std::{
    fmt,
    panic::{AssertUnwindSafe, UnwindSafe},
    sync::{Arc, LazyLock},
};

pub use self::{
    by_logs::{LogConversion, LogEndpoint},
    history::{OffsetHistory, OffsetMotion},
};
use super::{Accuracy, Claim};
use crate::base::{Clock, Error, Interval, Nanos, Span, units};

/// Where an anchor comes from.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum AnchorSource {
    /// A line of the kernel's log. Such lines are so rare that much can happen between two of them.
    Log,
    /// A line of the kernel's log, converted to another clock with only an estimate.
    Inferred,
    Journal,
    Recording,
}

/// A time at which the difference between two clocks is known.
#[derive(Clone, Copy, Debug)]
pub struct Anchor {
    /// When it holds, on the first clock.
    pub during: Interval<Nanos>,
    /// An interval that contains the second clock minus the first, for all that time.
    pub lead: Interval<Span>,
    /// The most likely value of `lead`.
    pub likely: Span,
    pub source: AnchorSource,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum BreakKind {
    Suspend,
    Restore,
    Clocksource,
    /// More than one, and it is not known when each was.
    Several,
}

/// An event at which one clock may have gained any amount on another.
#[derive(Clone, Debug)]
pub struct LoggedBreak {
    /// When it happened, on the first clock.
    pub during: Interval<Nanos>,
    pub kind: BreakKind,
    /// Its name in messages, such as "the suspend at 8.03 s of the kernel's log".
    pub name: Arc<str>,
}

/// What a result rests on, from the firmest to the loosest.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum AnchorSupport {
    /// Only the recording's anchor. The recording's own model is then the better answer.
    Recording,
    /// Anchors that agree.
    Steady,
    /// An anchor on one side. On the other side is a break, a step or nothing.
    OneSide,
    /// The anchors on both sides of a break or a step, since the value may be on either.
    BothSides,
}

/// A jump that may have come before or after a value, where no bound covers both cases.
#[derive(Clone, Copy, Debug)]
pub enum UncertainJump<'a> {
    /// The value lies within this break.
    At(&'a LoggedBreak),
    /// The wall clock was stepped by this much, and nothing tells just when.
    Step(Span),
    /// The machine slept for this long in all, and nothing tells when.
    Asleep(Span),
}

impl fmt::Display for UncertainJump<'_> {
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

/// A time that has been converted by logs.
#[derive(Clone, Copy, Debug)]
pub struct Placed<'a> {
    pub value: Nanos,
    /// The interval that holds the true time, as surely as `claim` says.
    pub range: Interval<Nanos>,
    pub claim: Claim,
    pub support: AnchorSupport,
    pub uncertain_jump: Option<UncertainJump<'a>>,
}

impl Placed<'_> {
    fn exact(value: Nanos) -> Self {
        Self {
            value,
            range: Interval::exactly(value),
            claim: Claim::Bound,
            support: AnchorSupport::Recording,
            uncertain_jump: None,
        }
    }

    pub fn accuracy(&self) -> Accuracy {
        let error = (self.value.since(self.range.min)).max(self.range.max.since(self.value));
        Accuracy::new(self.claim, error.0.unsigned_abs())
    }

    /// The same value, with an error that also covers `other`.
    fn or(self, other: Self) -> Self {
        Self {
            value: self.value,
            range: self.range.hull(other.range),
            claim: self.claim.max(other.claim),
            support: self.support.max(other.support),
            uncertain_jump: self.uncertain_jump.or(other.uncertain_jump),
        }
    }
}

/// What the logs show of the clocks of one boot.
#[derive(Debug, Default)]
pub struct Past {
    /// Each history, with its first and second clock.
    pub histories: Vec<([Clock; 2], OffsetHistory)>,
    /// All breaks in order, timed on the clock of the kernel's log.
    pub breaks: Vec<LoggedBreak>,
}

/// A [`Past`] that is built on first use. Most values lie inside a recording, and need no logs.
pub type LazyPast = Arc<LazyLock<Past, Box<dyn FnOnce() -> Past + Send + UnwindSafe>>>;

impl Past {
    /// Defers `build`. If it panics, so does every later use, so nothing half built is seen.
    pub fn lazy(build: impl FnOnce() -> Self + Send + 'static) -> LazyPast {
        Arc::new(LazyLock::new(Box::new(AssertUnwindSafe(build))))
    }

    pub fn history(&self, from: Clock, to: Clock) -> Option<&OffsetHistory> {
        let found = self.histories.iter().find(|(ends, _)| *ends == [from, to]);
        found.map(|(_, history)| history)
    }

    fn has_ladder(&self, one: Clock, other: Clock) -> bool {
        self.history(one, other)
            .or(self.history(other, one))
            .is_some()
    }

    /// Whether [`Self::place`] has a way between two clocks.
    pub fn relates(&self, from: Clock, to: Clock) -> bool {
        let meets = |clock| self.has_ladder(clock, Clock::Monotonic);
        from == to || self.has_ladder(from, to) || (meets(from) && meets(to))
    }

    /// Converts by the history of the two clocks, or else through MONOTONIC. [`Self::relates`] must
    /// hold for them.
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
        if let Some(history) = self.history(Clock::Monotonic, to) {
            placed.range = history
                .images_within(middle.range)
                .fold(placed.range, Interval::hull);
        }
        Ok(placed.or(Placed {
            range: placed.range,
            ..middle
        }))
    }

    /// Converts by one history, forwards or backwards.
    fn cross(&self, from: Clock, to: Clock, value: Nanos) -> Result<Placed<'_>, Error> {
        match self.history(from, to) {
            Some(history) => history.place(value),
            None => (self.history(to, from).expect("they are related")).place_back(to, from, value),
        }
    }
}
