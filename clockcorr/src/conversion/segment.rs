//! A part of a recording in which a clock is one straight line against the CPU's counter, to within
//! a bound.

use super::{Claim, Line, Triple};
use crate::base::{
    Interval, Span,
    arithmetic::round,
    time::{Nanos, Ticks},
};

/// The error from rounding `ns_ref` and each converted value, which is half a nanosecond apiece.
pub const ROUNDING_NS: f64 = 1.0;

/// What a segment's bound rests on, from the strongest to the weakest.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Support {
    /// A line through three samples or more.
    Line,
    /// The two samples at its ends, and the changes of rate that the samples nearby show.
    Neighbours,
    /// As `Neighbours`, where samples that were due in between are missing.
    Hole,
    /// Nothing limits the clock's rate here.
    Unbounded,
    /// The clock's offset from MONOTONIC was not polled for a while, so it may have been stepped.
    Unpolled,
    /// Only the samples at its ends, because nothing at all was recorded in between.
    Pause,
}

impl Support {
    /// Whether the segment's `bound_ns` is a true bound, and not only an estimate.
    #[inline]
    pub fn gives_bound(self) -> bool {
        self < Self::Unbounded
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Segment {
    pub line: Line,
    pub counter_start: Ticks,
    pub counter_end: Ticks,
    /// When its first and last samples were taken, on MONOTONIC.
    pub during: Interval<Nanos>,
    /// Between `counter_start` and `counter_end` the clock is within this of the line.
    pub bound_ns: f64,
    /// How fast the bound grows outside that range, in ns per tick, if the clock goes on as it did.
    /// It is infinite where the line must not be extrapolated.
    pub bound_growth: f64,
    /// For a clock that is MONOTONIC plus an offset, that offset. `line` includes its middle, and
    /// `bound_ns` half its width.
    pub offset: Interval<Span>,
    /// The 95% interval of the rate, as a fraction of it.
    pub rate_uncertainty: f64,
    /// The median distance from the line of the middle of a sample's two clock readings.
    pub residual_ns: f64,
    pub samples: u64,
    pub support: Support,
    /// The clock came from the previous segment by a change of rate, not by a jump.
    pub continues: bool,
}

impl Segment {
    pub fn ticks(&self) -> f64 {
        self.counter_end.ticks_since(self.counter_start)
    }

    #[cfg(feature = "cli")]
    pub fn duration_ns(&self) -> f64 {
        self.ticks() * self.line.ns_per_tick()
    }

    pub fn middle(&self) -> Ticks {
        self.counter_start.midpoint(self.counter_end)
    }

    pub fn ends(&self) -> [Ticks; 2] {
        [self.counter_start, self.counter_end]
    }

    pub fn covers(&self, counter: Ticks) -> bool {
        (self.counter_start..=self.counter_end).contains(&counter)
    }

    /// The error at a counter value in ns: `bound_ns + bound_growth * (ticks outside the segment)`.
    #[inline]
    pub fn bound_at(&self, counter: Ticks) -> f64 {
        if self.covers(counter) {
            return self.bound_ns;
        }
        let beyond = self
            .counter_start
            .0
            .saturating_sub(counter.0)
            .max(counter.0.saturating_sub(self.counter_end.0));
        self.bound_ns + self.bound_growth * beyond as f64
    }

    /// Whether [`Self::bound_at`] is a bound or an estimate, for a value inside or outside the
    /// segment.
    #[inline]
    pub fn claim(&self, is_within: bool) -> Claim {
        if is_within && self.support.gives_bound() {
            Claim::Bound
        } else {
            Claim::Estimate
        }
    }

    /// Sets the bound, and its growth to `2 * bound_ns / ticks`: at worst, the clock runs from one
    /// side of the bound to the other over the segment.
    pub fn set_bound(&mut self, bound_ns: f64) {
        self.bound_ns = bound_ns;
        self.bound_growth = 2.0 * bound_ns / self.ticks();
    }

    /// The part of the bound that is due to the offset.
    pub fn offset_bound_ns(&self) -> f64 {
        (self.offset.width().as_f64() / 2.0).ceil()
    }

    /// The hard limit on the error of the rate, in parts per billion.
    pub fn rate_bound_ppb(&self) -> f64 {
        self.bound_growth / self.line.ns_per_tick() * 1e9
    }

    /// How much faster the clock runs than a conversion that takes the counter to be `hz`.
    pub fn drift_ppb(&self, hz: f64) -> f64 {
        (hz / self.line.hz() - 1.0) * 1e9
    }

    /// The line in the form that perf uses, exact at the segment's middle, and that form's bound in
    /// ns.
    pub fn triple(&self) -> (Triple, f64) {
        let triple = self.line.triple(self.middle());
        let slope = f64::from(triple.mult) / f64::from(triple.shift).exp2();
        let rounded_rate = (slope - self.line.ns_per_tick()).abs() * self.ticks() / 2.0;
        (triple, self.bound_ns + rounded_rate + 2.0 * ROUNDING_NS)
    }

    /// The parts before and after a counter value, if it lies inside.
    pub fn cut(&self, counter: Ticks) -> Option<[Self; 2]> {
        if counter <= self.counter_start || self.counter_end <= counter {
            return None;
        }
        let share = counter.ticks_since(self.counter_start) / self.ticks();
        let at = (self.during.min).plus(Span::rounded(share * self.during.width().as_f64()));
        let (mut before, mut after) = (*self, *self);
        (before.counter_end, before.during.max) = (counter, at);
        (after.counter_start, after.during.min) = (counter, at);
        after.continues = true;
        Some([before, after])
    }

    /// Cuts each piece that has the counter value inside.
    pub fn cut_among(pieces: &mut Vec<Self>, counter: Ticks) {
        let parts = |piece: &Self| piece.cut(counter).map_or(vec![*piece], Vec::from);
        *pieces = pieces.iter().flat_map(parts).collect();
    }

    /// The approximate counter value at a time on MONOTONIC, by interpolation between the ends.
    pub fn counter_near(&self, at: Nanos) -> Ticks {
        let share = at.since(self.during.min).as_f64() / self.during.width().as_f64();
        Ticks((self.counter_start.0).saturating_add_signed(round(share * self.ticks())))
    }

    /// The part of a MONOTONIC segment that falls in `during`, moved by an `offset`.
    pub fn shifted_part(&self, during: Interval<Nanos>, offset: Interval<Span>) -> Option<Self> {
        let during = self.during.intersect(during)?;
        let counter_at = |at: Nanos, own_at: Nanos, own_counter: Ticks| {
            if at == own_at {
                return Some(own_counter);
            }
            let counter = Ticks(self.line.counter(at.0.into())?.try_into().ok()?);
            Some(counter.max(self.counter_start).min(self.counter_end))
        };
        let share = during.width().as_f64() / self.during.width().as_f64().max(1.0);
        let mut part = Self {
            line: Line {
                ns_ref: self.line.ns_ref.plus(offset.middle()),
                ..self.line
            },
            counter_start: counter_at(during.min, self.during.min, self.counter_start)?,
            counter_end: counter_at(during.max, self.during.max, self.counter_end)?,
            during,
            offset,
            samples: round(self.samples as f64 * share).cast_unsigned(),
            ..*self
        };
        part.bound_ns += part.offset_bound_ns();
        (part.counter_start < part.counter_end || during == self.during).then_some(part)
    }
}
