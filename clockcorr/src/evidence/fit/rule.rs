//! The one rule that gives every error bound. A *sample* says that at one counter value the clock
//! lay in an interval, its *bracket*. A *chord* is the straight line from one sample to another.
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
//! the brackets, so `|c - line| <= far_end` at both samples, and in between since both are
//! straight. At `x` ticks after the first sample, `clock - c = (r1 - r2) x (h - x) / h`, where `r1`
//! and `r2` are the clock's mean rates before and after `x`. They differ by at most `S`, and
//! `x (h - x) / h` is at most `h / 4`.
//!
//! A step of size `d` takes the clock at most `d` from the chord, so it counts as `S = 4 d / h`.
//!
//! `S` is stated by the kernel or the user (`stated.rs`), or else taken from the samples
//! (`shown.rs`).

use crate::{conversion::Line, recording::observation::Sample};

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

/// Bounds `|clock - line|` at one counter value, in ns. Each of two samples is given as its signed
/// distance `x` from that value in ticks, and its far end `e`:
///
/// ```text
/// (|x2| e1 + |x1| e2 + spread |x1 x2|) / |x2 - x1| + 0.5
/// ```
///
/// The value may lie outside the two samples, if the spread holds that far.
pub fn bound_at([(first, first_ns), (last, last_ns)]: [(f64, f64); 2], spread: f64) -> f64 {
    let by_brackets = last.abs() * first_ns + first.abs() * last_ns;
    (by_brackets + spread * (first * last).abs()) / (last - first).abs() + ROUNDING_NS
}

/// The clock's mean rate between two samples, in nanoseconds per tick.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rate {
    pub ticks: f64,
    /// The slope from the middle of one bracket to the middle of the other.
    pub mean: f64,
    /// The brackets allow the true rate to be this far from `mean`.
    pub uncertainty: f64,
}

impl Rate {
    /// Measures the rate between two samples, in either order. Their counters must differ.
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

    /// Returns the present rate: the most certain one from an earlier sample to the last, going
    /// back only while the rates agree.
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

    /// The most by which the two true rates differ.
    pub fn greatest_distance(&self, other: &Self) -> f64 {
        (self.mean - other.mean).abs() + self.uncertainty + other.uncertainty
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

    /// Returns the chord as a [`Line`], or `None` if the clock does not advance.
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

    /// How much of [`Self::height`] the three brackets' widths `w` can explain, in ns. At the
    /// fraction `t` along the chord, that is `(w + |1 - t| w_from + |t| w_to) / 2`.
    pub fn tolerance(&self, sample: &Sample) -> f64 {
        let along = sample.counter.ticks_since(self.from.counter)
            / self.to.counter.ticks_since(self.from.counter);
        let [own, from, to] = [sample, self.from, self.to].map(|end| end.width().as_f64());
        (own + (1.0 - along).abs() * from + along.abs() * to) / 2.0
    }

    /// The part of [`Self::height`] beyond [`Self::tolerance`], with its sign, in ns.
    pub fn miss(&self, sample: &Sample) -> f64 {
        let height = self.height(sample);
        (height.abs() - self.tolerance(sample))
            .max(0.0)
            .copysign(height)
    }
}
