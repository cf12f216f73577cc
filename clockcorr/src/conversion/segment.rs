//! A stretch of a clock that one line describes.

use super::{Line, Triple};
use crate::base::{
    Interval, Span,
    arithmetic::{round, saturate},
    time::{Nanos, Ticks},
};

/// Rounding of `ns_ref` and of each converted value, half a nanosecond apiece.
pub const ROUNDING_NS: f64 = 1.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Segment {
    pub line: Line,
    pub counter_start: Ticks,
    pub counter_end: Ticks,
    /// When its first and last samples were taken, on MONOTONIC.
    pub during: Interval<Nanos>,
    /// Between `counter_start` and `counter_end` the clock is within this of the line.
    pub bound_ns: f64,
    /// How fast the bound grows beyond them, in ns per tick, if the clock stays linear.
    pub bound_growth: f64,
    /// The bound over the samples after `counter_end` that fitted the next segment as well.
    pub tail_bound_ns: f64,
    /// The part of the bound that is due to an offset from MONOTONIC.
    pub offset_bound_ns: f64,
    /// The 95% interval of the rate, as a fraction of it.
    pub rate_uncertainty: f64,
    /// The median distance of a bracket's middle from the line.
    pub residual_ns: f64,
    pub samples: u64,
    /// The clock came from the previous segment by a change of rate, not by a jump.
    pub continues: bool,
}

impl Segment {
    pub fn ticks(&self) -> f64 {
        self.counter_end.since(self.counter_start) as f64
    }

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

    /// The hard limit on the error of the rate.
    pub fn rate_bound_ppb(&self) -> f64 {
        self.bound_growth / self.line.ns_per_tick() * 1e9
    }

    /// How much faster the clock runs than a conversion that takes the counter to be `hz`.
    pub fn drift_ppb(&self, hz: f64) -> f64 {
        (hz / self.line.hz() - 1.0) * 1e9
    }

    /// The perf-compatible form, anchored at the middle, and its bound.
    pub fn triple(&self) -> (Triple, f64) {
        let triple = self.line.triple(self.middle());
        let slope = f64::from(triple.mult) / f64::from(triple.shift).exp2();
        let rounded_rate = (slope - self.line.ns_per_tick()).abs() * self.ticks() / 2.0;
        (triple, self.bound_ns + rounded_rate + 2.0 * ROUNDING_NS)
    }

    /// The most that `line` can be from the clock anywhere in this segment.
    pub fn bound_of(&self, line: &Line) -> f64 {
        let apart = self
            .ends()
            .map(|counter| self.line.minus(line, counter).abs());
        self.bound_ns + apart[0].max(apart[1])
    }

    /// One segment for this one and the `next`, which continues it. The bound pays for the bend.
    pub fn merged(&self, next: &Self) -> Self {
        let (start, end) = (self.counter_start, next.counter_end);
        let ticks = end.since(start) as f64;
        let rise = (next.line.time(end) - self.line.time(start)) as f64;
        let chord = Line::new(start, Nanos(saturate(self.line.time(start))), rise / ticks);
        let bridge = self.bridge_to(next);
        let bound_of = |line: &Line| {
            self.bound_of(line)
                .max(bridge.bound_of(line))
                .max(next.bound_of(line))
        };
        let lines = [Some(self.line), Some(next.line), chord]
            .into_iter()
            .flatten();
        let line = lines
            .min_by(|a, b| bound_of(a).total_cmp(&bound_of(b)))
            .unwrap_or(self.line);
        let bound_ns = bound_of(&line) + ROUNDING_NS;
        let bound_growth = 2.0 * bound_ns / ticks;
        Self {
            line,
            counter_end: end,
            during: Interval {
                min: self.during.min,
                max: next.during.max,
            },
            bound_ns,
            bound_growth,
            tail_bound_ns: bound_ns.max(next.tail_bound_ns + next.bound_of(&line) - next.bound_ns),
            rate_uncertainty: bound_growth / line.ns_per_tick(),
            residual_ns: self.residual_ns.max(next.residual_ns),
            samples: self.samples + next.samples,
            ..*self
        }
    }

    /// The stretch between this segment and the `next`, which continues it. This line is carried
    /// on, with a bound that holds wherever in the stretch the rate changed.
    pub fn bridge_to(&self, next: &Self) -> Self {
        let (counter_start, counter_end) = (self.counter_end, next.counter_start);
        let by_next = [counter_start, counter_end]
            .map(|counter| next.bound_ns + next.line.minus(&self.line, counter).abs());
        let bound_ns = self
            .tail_bound_ns
            .max(self.bound_ns)
            .max(by_next[0])
            .max(by_next[1]);
        let during = Interval {
            min: self.during.max,
            max: next.during.min,
        };
        Self {
            counter_start,
            counter_end,
            during,
            bound_ns,
            samples: 0,
            continues: true,
            ..*self
        }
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
        let offset_bound_ns = (offset.width().as_f64() / 2.0).ceil();
        let part = Self {
            line: Line {
                ns_ref: self.line.ns_ref.plus(offset.middle()),
                ..self.line
            },
            counter_start: counter_at(during.min, self.during.min, self.counter_start)?,
            counter_end: counter_at(during.max, self.during.max, self.counter_end)?,
            during,
            bound_ns: self.bound_ns + offset_bound_ns,
            tail_bound_ns: self.tail_bound_ns + offset_bound_ns,
            offset_bound_ns,
            samples: round(self.samples as f64 * share).cast_unsigned(),
            ..*self
        };
        (part.counter_start < part.counter_end).then_some(part)
    }
}
