//! The one rule that gives every bound.
//!
//! Take two samples that are `h` ticks apart, and any straight line. Let the clock's rate, in
//! nanoseconds per tick, stay within a range of width `S` between them. `S` is called the spread.
//! Then at every counter value between the two samples
//!
//! ```text
//! |clock - line| <= far_end + S h / 4
//! ```
//!
//! where `far_end` is the greatest distance from the line to an end of either bracket.
//!
//! **Proof.** Let `c` be the chord through the clock's true values at the two samples. Those lie in
//! the brackets, so `|c - line| <= far_end` at both samples, and in between since both are straight.
//! At `x` ticks after the first sample, `clock - c = (r1 - r2) x (h - x) / h`, where `r1` and `r2` are
//! the clock's mean rates before and after `x`. They differ by at most `S`, and `x (h - x) / h` is at
//! most `h / 4`.
//!
//! A step of size `d` takes the clock at most `d` from the chord, so it counts as `S = 4 d / h`.

use crate::{
    base::{
        limits::{CRYSTAL_WANDER, MARGIN, NEIGHBOURS, RESTLESS_MARGIN},
        stats::quantile,
    },
    conversion::Line,
    recording::observation::Sample,
};

/// A converted value is rounded to the nearest nanosecond.
const ROUNDING_NS: f64 = 0.5;

/// The most that the clock is from a line between two samples, in nanoseconds. It includes the
/// rounding of the line's values.
#[inline]
pub fn bound(far_end_ns: f64, spread: f64, ticks: f64) -> f64 {
    far_end_ns + bend(spread, ticks) + ROUNDING_NS
}

/// The most that the clock leaves the chord between two samples, in nanoseconds.
#[inline]
pub fn bend(spread: f64, ticks: f64) -> f64 {
    spread * ticks / 4.0
}

/// The spread that covers a step, or any other departure from the chord, of this size.
pub fn spread_of_step(step_ns: f64, ticks: f64) -> f64 {
    4.0 * step_ns / ticks
}

/// The distance from a line to the farther end of a bracket, in nanoseconds.
#[inline]
pub fn far_end(line: &Line, sample: &Sample) -> f64 {
    let above = line.above(sample.counter, sample.before);
    above.max(sample.width().as_f64() - above)
}

/// What the proof gives at one counter value, which may also lie outside the two samples if the spread
/// holds that far. Each sample is given as its distance from that value in ticks, and its far end.
pub fn bound_at([(first, first_ns), (last, last_ns)]: [(f64, f64); 2], spread: f64) -> f64 {
    let by_brackets = last.abs() * first_ns + first.abs() * last_ns;
    (by_brackets + spread * (first * last).abs()) / (last - first).abs() + ROUNDING_NS
}

/// The clock's mean rate between two samples, in nanoseconds per tick.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rate {
    pub ticks: f64,
    /// From the middle of one bracket to the middle of the other.
    pub mean: f64,
    /// The brackets allow the true rate to be this far from `mean`.
    pub uncertainty: f64,
}

impl Rate {
    /// The counter must differ between the two. Their order does not matter.
    #[inline]
    pub fn between(one: &Sample, other: &Sample) -> Self {
        let ticks = other.counter.ticks_since(one.counter);
        let least_ns = other.before.since(one.after).as_f64();
        let most_ns = other.after.since(one.before).as_f64();
        let half_per_tick = 0.5 / ticks;
        Self {
            ticks: ticks.abs(),
            mean: (most_ns + least_ns) * half_per_tick,
            uncertainty: ((most_ns - least_ns) * half_per_tick).abs(),
        }
    }

    /// The present rate: from the last of the samples back, for as far as one rate explains them.
    pub fn latest(samples: &[Sample]) -> Option<Self> {
        let (newest, earlier) = samples.split_last()?;
        let mut rates = earlier.iter().rev().map(|old| Self::between(old, newest));
        let mut rate = rates.next()?;
        for longer in rates {
            if longer.distance(&rate) > 0.0 {
                break;
            }
            if longer.uncertainty <= rate.uncertainty {
                rate = longer;
            }
        }
        Some(rate)
    }

    /// The least by which the two true rates differ.
    #[inline]
    pub fn distance(&self, other: &Self) -> f64 {
        ((self.mean - other.mean).abs() - self.uncertainty - other.uncertainty).max(0.0)
    }

    /// The most by which they differ.
    pub fn greatest_distance(&self, other: &Self) -> f64 {
        (self.mean - other.mean).abs() + self.uncertainty + other.uncertainty
    }
}

/// The spread in the gap from `samples[gap]` to the next, as the samples around it show it. The
/// counter must rise from each sample to the next. `None` if there is no other gap.
///
/// The clock is cut into stretches about as long as the gap, up to [`NEIGHBOURS`] on each side, and a
/// *change* is the difference of the mean rates in two neighbouring stretches. The spread covers:
///
/// - [`MARGIN`] times the third largest change. One step or kink makes two changes, and says nothing of
///   other gaps. It is [`RESTLESS_MARGIN`] times if those changes tend to undo each other, or if the clock
///   `is_restless` as a whole.
/// - A step in the gap itself that made the changes at its two ends. That covers a kink too.
///
/// Among fewer stretches than [`NEIGHBOURS`] in all, chance could hide a change. The largest is then
/// taken, as large as the brackets outside the gap allow, and as no less than [`CRYSTAL_WANDER`].
pub fn spread_shown(samples: &[Sample], gap: usize, is_restless: bool) -> Option<f64> {
    let own = Rate::between(&samples[gap], &samples[gap + 1]);
    let mut rates = [own; 2 * NEIGHBOURS + 1];
    let (before, after) = rates.split_at_mut(NEIGHBOURS);
    let earlier = rates_beside(samples, gap, -own.ticks, before.iter_mut().rev());
    let later = rates_beside(samples, gap + 1, own.ticks, after[1..].iter_mut());
    let beside = [NEIGHBOURS - earlier.min(1), NEIGHBOURS + later.min(1)].map(|own| rates[own]);
    let rates = &rates[NEIGHBOURS - earlier..=NEIGHBOURS + later];

    let mut largest = [0.0; 3];
    for [old, new] in rates.array_windows() {
        let mut change = (new.mean - old.mean).abs();
        for place in &mut largest {
            (*place, change) = (change.max(*place), change.min(*place));
        }
    }
    let persistence = if is_restless {
        -1.0
    } else {
        persistence(rates, largest[2])
    };
    let (into, out) = (own.mean - beside[0].mean, beside[1].mean - own.mean);
    let mut step = into.abs().max(out.abs());
    if persistence > 0.0 {
        // On a curve, a step shows as the difference of the two changes. A kink makes their sum.
        let noise = beside[0].uncertainty + beside[1].uncertainty;
        step = step.min(((into - out).abs() + noise).max((into + out).abs() / 4.0));
    }
    let mut nearby = largest[2];
    if rates.len() <= NEIGHBOURS {
        let others = [&rates[..earlier], &rates[earlier + 1..]].concat();
        let uncertainty = others
            .iter()
            .map(|rate| rate.uncertainty)
            .reduce(f64::max)?;
        nearby = (largest[0] + uncertainty).max(CRYSTAL_WANDER * own.mean.abs());
        step = into.abs().max(out.abs()) + uncertainty;
    }
    let margin = if persistence < 0.0 {
        RESTLESS_MARGIN
    } else {
        MARGIN
    };
    Some(spread_of_step(step * own.ticks, own.ticks).max(margin * nearby))
}

/// Whether changes that undo each other are the habit of all these samples.
pub fn is_restless(samples: &[Sample]) -> bool {
    let rates = samples
        .array_windows()
        .map(|[from, to]| Rate::between(from, to));
    let rates: Vec<Rate> = rates.collect();
    let mut changes: Vec<f64> = rates
        .array_windows()
        .map(|[old, new]| new.distance(old))
        .collect();
    quantile(&mut changes, 0.95).is_some_and(|most| persistence(&rates, most) < 0.0)
}

/// It is positive if the changes that the brackets prove tend to go on in one direction, and negative
/// if they tend to undo each other. None counts for more than `most`.
fn persistence(rates: &[Rate], most: f64) -> f64 {
    let (mut sum, mut last) = (0.0, 0.0);
    for [old, new] in rates.array_windows() {
        let change = new.distance(old).min(most).copysign(new.mean - old.mean);
        (sum, last) = (sum + change * last, change);
    }
    sum
}

/// The spread that a hole needs besides: the clock may have had any rate in it that it has nearby, and
/// stretches as long as the hole would average those away.
pub fn spread_of_hole(samples: &[Sample], gap: usize) -> f64 {
    let own = Rate::between(&samples[gap], &samples[gap + 1]);
    let mut rates = [own; 2 * NEIGHBOURS];
    let (before, after) = rates.split_at_mut(NEIGHBOURS);
    rates_beside(samples, gap, -own.ticks / 4.0, before.iter_mut());
    rates_beside(samples, gap + 1, own.ticks / 4.0, after.iter_mut());
    2.0 * rates
        .iter()
        .map(|rate| rate.distance(&own))
        .fold(0.0, f64::max)
}

/// Fills in the rates of the stretches that lead away from `samples[from]`, and returns their number.
/// Only the first may be much shorter than the stride.
#[inline]
fn rates_beside<'a>(
    samples: &[Sample],
    mut from: usize,
    stride: f64,
    rates: impl Iterator<Item = &'a mut Rate>,
) -> usize {
    let mut count = 0;
    for place in rates {
        let Some(to) = stride_from(samples, from, stride) else {
            break;
        };
        let rate = Rate::between(&samples[from], &samples[to]);
        if count > 0 && rate.ticks < stride.abs() / 2.0 {
            break;
        }
        (*place, from, count) = (rate, to, count + 1);
    }
    count
}

/// The first sample that is three quarters of `stride` ticks or more from `samples[from]`, or else
/// the farthest. A negative stride leads backwards. `None` if there is no sample on that side.
#[inline]
pub fn stride_from(samples: &[Sample], from: usize, stride: f64) -> Option<usize> {
    let start = samples[from].counter;
    let is_near = |sample: &Sample| sample.counter.ticks_since(start).abs() < 0.75 * stride.abs();
    let next = if stride > 0.0 {
        from + 1
    } else {
        from.checked_sub(1)?
    };
    if !is_near(samples.get(next)?) {
        Some(next)
    } else if stride > 0.0 {
        Some((next + samples[next..].partition_point(is_near)).min(samples.len() - 1))
    } else {
        let nearer = samples[..next].partition_point(|sample| !is_near(sample));
        Some(nearer.saturating_sub(1))
    }
}

/// The straight line through the middles of two brackets.
#[derive(Clone, Copy, Debug)]
pub struct Chord<'a> {
    from: &'a Sample,
    to: &'a Sample,
    rate: Rate,
}

impl<'a> Chord<'a> {
    pub fn new(from: &'a Sample, to: &'a Sample) -> Self {
        let rate = Rate::between(from, to);
        Self { from, to, rate }
    }

    /// `None` unless the clock advances.
    pub fn line(&self) -> Option<Line> {
        let middle = self.from.before.midpoint(self.from.after);
        Line::new(self.from.counter, middle, self.rate.mean)
    }

    /// How far the middle of a bracket lies above the chord, in nanoseconds.
    #[inline]
    pub fn height(&self, sample: &Sample) -> f64 {
        let ticks = sample.counter.ticks_since(self.from.counter);
        sample.middle_since(self.from) - ticks * self.rate.mean
    }

    /// How much of that height the widths of the three brackets can explain.
    pub fn tolerance(&self, sample: &Sample) -> f64 {
        let along = sample.counter.ticks_since(self.from.counter)
            / self.to.counter.ticks_since(self.from.counter);
        let [own, from, to] = [sample, self.from, self.to].map(|end| end.width().as_f64());
        (own + (1.0 - along).abs() * from + along.abs() * to) / 2.0
    }

    /// The part of the height that they cannot explain.
    pub fn miss(&self, sample: &Sample) -> f64 {
        let height = self.height(sample);
        (height.abs() - self.tolerance(sample))
            .max(0.0)
            .copysign(height)
    }
}
