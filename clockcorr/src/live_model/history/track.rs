//! One clock against the counter: its latest samples, the line to go on by, and how wrong the lines
//! before were.
//!
//! A line is published ahead of the values that it converts, and never changes. Its error at the
//! samples on either side is measured afterwards. Between them, a clock that changes its rate once
//! leaves their chord by no more than
//!
//! ```text
//! length of the gap * |mean rate in the gap - mean rate in the gap before|
//! ```
//!
//! and the same with the gap after. One that keeps changing its rate gets an allowance on top.

use crate::{
    base::{
        Interval, Nanos, Ticks,
        arithmetic::{power_of_two, round, round_up},
    },
    live_model::page::{Bound, GROWTH_SHIFT, Line, MULT_SHIFT},
};

/// Three seconds' worth.
const MOST_KNOTS: usize = 32;
/// A rate that is known less well than this share of itself is of no use.
const LOOSEST_RATE: f64 = 0.1;
/// The counter has jumped if an unsteered clock gains or loses this share of a gap. A crystal does
/// not change by a hundredth of it from one gap to the next.
const JUMP_SHARE: f64 = 200e-6;
/// One change of rate shows at two knots, so it takes more than these to make a clock restless.
const CHANGES_OF_ONE_KINK: usize = 2;
/// A restless clock is taken to bend this many times as much within a gap as between gaps.
const RESTLESS_FACTOR: f64 = 2.0;
/// A line that is ahead waits for its clock at no less than this share of the rate.
const SLOWEST_SHARE: f64 = 0.5;

/// A counter value between two readings of a clock.
#[derive(Clone, Copy, Debug)]
pub struct Knot {
    pub counter: Ticks,
    pub time: Interval<Nanos>,
}

/// What is known of a rate, in nanoseconds per tick.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    pub estimate: f64,
    least: f64,
    most: f64,
}

impl Rate {
    fn between(earlier: &Knot, later: &Knot) -> Self {
        let ticks = later.counter.ticks_since(earlier.counter);
        let passed = later.time.minus(earlier.time);
        // A counter value lasts for a tick.
        let least = passed.min.as_f64() / (ticks + 1.0);
        let most = passed.max.as_f64() / (ticks - 1.0);
        Self {
            estimate: least.midpoint(most),
            least,
            most,
        }
    }

    fn width(self) -> f64 {
        self.most - self.least
    }

    /// How much the two surely differ.
    fn distance(self, other: Self) -> f64 {
        (self.least - other.most)
            .max(other.least - self.most)
            .max(0.0)
    }

    /// The ticks that pass in a time, at most.
    pub fn most_ticks_in(self, ns: f64) -> i64 {
        round(ns / self.least * (1.0 + JUMP_SHARE))
    }
}

/// What a new line must keep to.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub start: Ticks,
    pub until: Ticks,
    /// The latest time that a reader may have been given.
    pub floor: Nanos,
    /// How many ticks it may take to meet the clock again, if `floor` is ahead of that.
    pub catch_up_ticks: f64,
    /// How far the clock's rate is assumed to move at most, in nanoseconds per tick.
    pub steering: f64,
}

/// The counter values increase from knot to knot.
#[derive(Debug, Default)]
pub struct Track {
    knots: Vec<Knot>,
}

impl Track {
    pub fn len(&self) -> usize {
        self.knots.len()
    }

    pub fn push(&mut self, knot: Knot) {
        if self.knots.len() == MOST_KNOTS {
            self.knots.remove(0);
        }
        self.knots.push(knot);
    }

    pub fn pop(&mut self) {
        self.knots.pop();
    }

    pub fn clear(&mut self) {
        self.knots.clear();
    }

    /// The rate from the newest knot back, as far as the clock has been straight.
    pub fn rate(&self) -> Option<Rate> {
        let (newest, earlier) = self.knots.split_last()?;
        let mut rates = earlier.iter().rev().map(|knot| Rate::between(knot, newest));
        let mut rate = rates.next()?;
        for longer in rates {
            let (least, most) = (rate.least.max(longer.least), rate.most.min(longer.most));
            if least > most {
                break;
            }
            rate = Rate {
                estimate: longer.estimate.clamp(least, most),
                least,
                most,
            };
        }
        (rate.width() < LOOSEST_RATE * rate.least).then_some(rate)
    }

    /// Whether the counter jumped before `next`. Only a clock that nobody steers can tell.
    pub fn has_jumped(&self, next: &Knot) -> bool {
        let (Some(newest), Some(rate)) = (self.knots.last(), self.rate()) else {
            return false;
        };
        Rate::between(newest, next).distance(rate) > JUMP_SHARE * rate.estimate
    }

    /// The line to go on by. Its bound grows from the newest knot.
    pub fn line(&self, terms: Terms) -> Option<Line> {
        let (newest, rate) = (self.knots.last()?, self.rate()?);
        let lead = terms.start.ticks_since(newest.counter);
        let expected = Nanos(newest.time.middle().0 + round(lead * rate.estimate));
        let base = expected.max(terms.floor);
        let ahead = base.since(expected).as_f64();
        let slowing = (ahead / terms.catch_up_ticks).min(SLOWEST_SHARE * rate.estimate);

        let largest_change = self.changes().fold(0.0, f64::max);
        let doubt = rate.width() + terms.steering + largest_change;
        let at_start = newest.time.width().as_f64() / 2.0 + lead * doubt + ahead;
        Some(Line {
            until: terms.until,
            base,
            mult: round_up((rate.estimate - slowing) * power_of_two(MULT_SHIFT)),
            bound: Bound {
                ns: whole(at_start + rounding(rate.estimate)),
                growth: whole((doubt + slowing) * power_of_two(GROWTH_SHIFT)).max(1),
            },
        })
    }

    /// How far a line was wrong, from `start` to its end just after the next knot. `age` is the
    /// number of knots that came after the one that it was drawn from, and is at least one.
    pub fn error_of(&self, line: &Line, start: Ticks, age: usize, restlessness: f64) -> f64 {
        let index = self.knots.len() - 1 - age;
        let (own, next) = (&self.knots[index], &self.knots[index + 1]);
        let slope = line.mult as f64 / power_of_two(MULT_SHIFT);
        let error_at = |knot: &Knot| {
            let passed = knot.counter.ticks_since(start) * slope;
            let [low, high] = [knot.time.min, knot.time.max].map(|time| time.since(line.base));
            (passed - low.as_f64()).max(high.as_f64() - passed)
        };
        let rate = Rate::between(own, next).estimate;
        let mut length = next.counter.ticks_since(own.counter);
        let mut change = 0.0;
        if let Some(before) = index.checked_sub(1) {
            change = (Rate::between(&self.knots[before], own).estimate - rate).abs();
        }
        if let Some(after) = self.knots.get(index + 2) {
            change = change.max((Rate::between(next, after).estimate - rate).abs());
            length = length.max(after.counter.ticks_since(next.counter));
        }
        let overhang = line.until.ticks_since(next.counter).max(0.0);
        let bend = length * (change + RESTLESS_FACTOR * restlessness);
        error_at(own).max(error_at(next)) + overhang * (slope - rate).abs() + bend + rounding(rate)
    }

    /// The largest recent change of rate that is not all of one kink.
    pub fn restlessness(&self) -> f64 {
        let mut changes = [0.0; MOST_KNOTS];
        for (place, change) in changes.iter_mut().zip(self.changes()) {
            *place = change;
        }
        let largest_first = |one: &f64, other: &f64| other.total_cmp(one);
        *changes
            .select_nth_unstable_by(CHANGES_OF_ONE_KINK, largest_first)
            .1
    }

    /// How much the rate surely changed at each knot.
    fn changes(&self) -> impl Iterator<Item = f64> {
        self.knots.array_windows().map(|[before, knot, after]| {
            Rate::between(before, knot).distance(Rate::between(knot, after))
        })
    }
}

/// A counter value lasts for a tick, and the kernel, the line and the bound each round down.
fn rounding(ns_per_tick: f64) -> f64 {
    ns_per_tick + 3.0
}

/// No bound comes near the limit of four seconds: a line lasts for one.
pub fn whole(bound: f64) -> u32 {
    u32::try_from(round_up(bound)).unwrap_or(u32::MAX)
}
