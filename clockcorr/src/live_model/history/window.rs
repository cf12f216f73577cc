//! The latest samples of one clock against the counter. From them the live model gets its next *line*
//! (a linear conversion with an error bound), and measures how wrong its earlier lines were.
//!
//! A line is published ahead of the values that it converts, and its times never change. At first its
//! bound grows with each tick, by the most that the clock's rate can differ from its slope. Once
//! later samples have come, [`rule::bound`] gives a measured bound, as it does for a recording.
//!
//! A sample's *bracket* is the two reads of the clock around its read of the counter. A *gap* lies
//! between two neighbouring samples, and its *spread* is how much the clock's rate may vary in it, in
//! ns per tick.

use crate::{
    base::{
        Nanos, Span, Ticks,
        arithmetic::{power_of_two, round, round_up},
        limits::{COUNTER_JUMP, INTERRUPTED, NEIGHBOURS, STRAIGHT_SHARE, TICK_STEERING},
        stats::median,
    },
    evidence::fit::{
        ObservedRates, is_straight,
        rule::{self, Rate},
    },
    live_model::page::{Bound, GROWTH_SHIFT, MULT_SHIFT, PageLine},
    recording::observation::Sample,
};

/// A line is measured for the last time once this many samples have followed it.
pub const FINAL_AGE: usize = NEIGHBOURS.next_power_of_two();
/// A reader of the page rounds down both a line's value and the growth of its bound. This many
/// nanoseconds cover that, on top of the rounding that [`rule::bound`] allows for.
const ROUNDING_NS: f64 = 2.5;

/// What a new line must keep to.
#[derive(Clone, Copy, Debug)]
pub struct Constraints {
    /// The line converts the counter values `start..until`.
    pub start: Ticks,
    pub until: Ticks,
    /// The latest time that a reader may have been given.
    pub floor: Nanos,
    /// If `floor` is ahead of the clock, the line runs slow so as to meet the clock in this many ticks,
    /// or later if that would take it below half the rate.
    pub catch_up_ticks: f64,
    /// How far the clock's rate can get from its present one, in nanoseconds per tick.
    pub steering: f64,
}

#[derive(Debug, Default)]
pub struct SampleWindow {
    /// The counter rises from each sample to the next. A counter value lasts for a tick, so each
    /// bracket is widened by one tick, as soon as there are two samples to tell a tick's length.
    samples: Vec<Sample>,
}

impl SampleWindow {
    pub fn len(&self) -> usize {
        self.samples.len()
    }

    pub fn push(&mut self, mut sample: Sample) {
        if self.samples.len() == 2 * FINAL_AGE {
            self.samples.remove(0);
        }
        if let Some(last) = self.samples.last() {
            let tick = tick_of(Rate::between(last, &sample));
            sample = sample.widened(tick);
            if let [first] = &mut self.samples[..] {
                *first = first.widened(tick);
            }
        }
        self.samples.push(sample);
    }

    pub fn pop(&mut self) {
        self.samples.pop();
    }

    pub fn clear(&mut self) {
        self.samples.clear();
    }

    /// The present rate, if the range that the brackets leave for it is narrower than the 10% by which
    /// `adjtimex` can change the length of a tick.
    pub fn rate(&self) -> Option<Rate> {
        Rate::latest(&self.samples)
            .filter(|rate| 2.0 * rate.uncertainty < TICK_STEERING * rate.mean)
    }

    /// Whether the counter jumped before `next`. Call it only for a clock that nobody steers, in which any
    /// change of rate above [`COUNTER_JUMP`], as a share of the rate, is such a jump.
    pub fn has_jumped(&self, next: &Sample) -> bool {
        let (Some(newest), Some(rate)) = (self.samples.last(), self.rate()) else {
            return false;
        };
        Rate::between(newest, &next.widened(tick_of(rate))).distance(&rate)
            > COUNTER_JUMP * rate.mean
    }

    /// The next line to publish. Its bound grows from the newest sample.
    pub fn line(&self, constraints: Constraints) -> Option<PageLine> {
        let (newest, rate) = (self.samples.last()?, self.rate()?);
        let lead = constraints.start.ticks_since(newest.counter);
        let expected = Nanos(newest.bracket().middle().0 + round(lead * rate.mean));
        let base = expected.max(constraints.floor);
        // A line that is ahead waits for its clock, at no less than half the rate.
        let ahead = base.since(expected).as_f64();
        let slowing = (ahead / constraints.catch_up_ticks).min(rate.mean / 2.0);

        let growth = rate.uncertainty + constraints.steering;
        let at_start = newest.width().as_f64() / 2.0 + lead * growth + ahead;
        Some(PageLine {
            until: constraints.until,
            base,
            mult: round_up((rate.mean - slowing) * power_of_two(MULT_SHIFT)),
            bound: Bound {
                ns: round_up_to_u32(rule::bound(at_start, 0.0, 0.0) + ROUNDING_NS),
                growth: round_up_to_u32((growth + slowing) * power_of_two(GROWTH_SHIFT)).max(1),
            },
        })
    }

    /// The two gaps that follow a sample. `age` is the number of samples that came after that one, and
    /// is at least 1. If `age` is 1 there is only one gap, which is returned twice.
    pub fn gaps(&self, age: usize) -> [SamplePair; 2] {
        // An interrupted sample shows nothing of the rate, so it is left out, unless it is an end of
        // one of the two gaps.
        let widths = self.samples.iter().map(|own| own.width().as_f64());
        let widest = 2.0 * INTERRUPTED * median(widths).unwrap_or(0.0);
        let is_narrow = |own: &&Sample| own.width().as_f64() <= widest;
        let (earlier, rest) = self.samples.split_at(self.samples.len() - 1 - age);
        let (ends, later) = rest.split_at(rest.len().min(3));
        let mut samples: Vec<Sample> = earlier.iter().filter(is_narrow).copied().collect();
        let first = samples.len();
        samples.extend(ends.iter().chain(later.iter().filter(is_narrow)));

        let shown = ObservedRates::by(&samples);
        let share = if is_straight(&samples) {
            STRAIGHT_SHARE
        } else {
            1.0
        };
        [first, first + usize::from(age > 1)].map(|gap| {
            let by_all = || ObservedRates::by(&self.samples).spread(earlier.len());
            let spread = shown.spread(gap).or_else(by_all);
            SamplePair {
                ends: [samples[gap], samples[gap + 1]],
                spread: share
                    * spread.expect("a line is measured only once there are three samples"),
            }
        })
    }
}

/// The two ends of a gap, and its spread.
#[derive(Clone, Copy, Debug)]
pub struct SamplePair {
    ends: [Sample; 2],
    spread: f64,
}

/// The measured bound, in ns, of a line that runs from `start` in the first of two gaps to just
/// inside the second.
pub fn bound_of(line: &PageLine, start: Ticks, gaps: &[SamplePair; 2]) -> f64 {
    let slope = line.mult as f64 / power_of_two(MULT_SHIFT);
    let far_end = |sample: &Sample| {
        let passed = sample.counter.ticks_since(start) * slope;
        let [low, high] = [sample.before, sample.after].map(|end| end.since(line.base).as_f64());
        (passed - low).max(high - passed)
    };
    let bounds = gaps.map(|SamplePair { ends, spread }| {
        let ticks = ends[1].counter.ticks_since(ends[0].counter);
        let used = (line.until.ticks_since(ends[0].counter) / ticks).clamp(0.0, 1.0);
        // The distance from the line to the chord is linear, so it is largest at an end of the part of the
        // gap that the line converts, which is the share `used` from its start.
        let [first, last] = [far_end(&ends[0]), far_end(&ends[1])];
        rule::bound(first.max(first + used * (last - first)), spread, ticks)
    });
    bounds[0].max(bounds[1]) + ROUNDING_NS
}

/// The length of one tick, rounded up to whole nanoseconds.
fn tick_of(rate: Rate) -> Span {
    Span::rounded(rate.mean.ceil())
}

/// Saturates, but no bound comes near `u32::MAX` ns (four seconds), because a line lasts for one
/// second.
pub fn round_up_to_u32(bound: f64) -> u32 {
    u32::try_from(round_up(bound)).unwrap_or(u32::MAX)
}
