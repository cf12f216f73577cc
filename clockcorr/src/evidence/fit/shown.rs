//! The spread that the samples show, for a clock of which no limit is stated.
//!
//! This is an assumption and not a proof: a clock's rate varies inside a gap not much more than it does
//! from one gap to the next nearby. A *change* here is the difference of the mean rates in two
//! neighbouring stretches, each about as long as the gap in question.

use super::rule::{Rate, spread_of_step};
use crate::{
    base::{
        limits::{CRYSTAL_WANDER, MARGIN, NEIGHBOURS, RESTLESS_MARGIN},
        stats::{median, quantile},
    },
    recording::observation::Sample,
};

/// A stretch is about as long as a gap if it has this share of its length.
const ALIKE: f64 = 0.75;

/// Samples whose counter rises from each to the next. Gap `n` follows sample `n`.
#[derive(Debug)]
pub struct Shown<'a> {
    samples: &'a [Sample],
    /// In each gap.
    pub rates: Vec<Rate>,
    /// Whether changes that undo each other are the habit of all the samples.
    is_restless: bool,
}

impl<'a> Shown<'a> {
    pub fn by(samples: &'a [Sample]) -> Self {
        let rates = samples
            .array_windows()
            .map(|[from, to]| Rate::between(from, to));
        let rates: Vec<Rate> = rates.collect();
        let changes = rates.array_windows().map(|[old, new]| new.distance(old));
        let large = quantile(&mut changes.collect::<Vec<_>>(), 0.95);
        Self {
            samples,
            is_restless: large.is_some_and(|most| persistence(&rates, most) < 0.0),
            rates,
        }
    }

    /// The spread in one gap, or `None` if there is no other gap. It covers each of these:
    ///
    /// - [`MARGIN`] times the third largest change among [`NEIGHBOURS`] stretches on each side. One step
    ///   or kink makes two changes, and says nothing of other gaps. The factor is [`RESTLESS_MARGIN`] if
    ///   the changes tend to undo each other.
    /// - A step or a kink in the gap itself that made the changes at its two ends.
    /// - [`MARGIN`] times the distance to any rate that the clock has for a shorter time, right beside
    ///   the gap. Stretches as long as the gap would average a quick wander away.
    ///
    /// Among fewer than [`NEIGHBOURS`] stretches in all, chance could hide a change. The largest is then
    /// taken, as large as the brackets outside the gap allow, and as no less than [`CRYSTAL_WANDER`].
    pub fn spread(&self, gap: usize) -> Option<f64> {
        let own = self.rates[gap];
        let mut rates = [own; 2 * NEIGHBOURS + 1];
        let (before, after) = rates.split_at_mut(NEIGHBOURS);
        let earlier = self.fill(gap, -own.ticks, before.iter_mut().rev());
        let later = self.fill(gap + 1, own.ticks, after[1..].iter_mut());
        let (left, right) = (rates[NEIGHBOURS - 1], rates[NEIGHBOURS + 1]);
        let rates = &rates[NEIGHBOURS - earlier..=NEIGHBOURS + later];

        let [largest, _, mut nearby] = three_largest_changes(rates);
        let persistence = if self.is_restless {
            -1.0
        } else {
            persistence(rates, nearby)
        };
        let (into, out) = (own.mean - left.mean, right.mean - own.mean);
        let mut step = into.abs().max(out.abs());
        if rates.len() <= NEIGHBOURS {
            let others = rates[..earlier].iter().chain(&rates[earlier + 1..]);
            let uncertainty = others.map(|rate| rate.uncertainty).reduce(f64::max)?;
            nearby = (largest + uncertainty).max(CRYSTAL_WANDER * own.mean.abs());
            step += uncertainty;
        } else if persistence > 0.0 {
            // On a curve, a step shows as the difference of the two changes, and a kink as their sum.
            let by_step = (into - out).abs() + left.uncertainty + right.uncertainty;
            step = step.min(by_step.max((into + out).abs() / 4.0));
        }
        if rates.len() > NEIGHBOURS && earlier.min(later) == 0 {
            // Only one change shows a step at an end, and a bend or a wide bracket may undo some of that.
            let [next, beyond] = if earlier == 0 {
                [1, 2]
            } else {
                [earlier - 1, earlier - 2]
            }
            .map(|place| rates[place]);
            let hidden = nearby.max(next.distance(&beyond)) + next.uncertainty;
            let noise = median(rates.iter().map(|rate| rate.uncertainty))?;
            step += (hidden - 3.0 * noise).max(0.0);
        }
        let margin = if persistence < 0.0 {
            RESTLESS_MARGIN
        } else {
            MARGIN
        };
        let by_changes = spread_of_step(step * own.ticks, own.ticks).max(margin * nearby);
        Some(by_changes.max(MARGIN * self.farthest_brief_rate(gap)))
    }

    /// How far from a gap's mean rate the brackets prove the clock to run in the shorter gaps beside it,
    /// taken singly and from the gap's end on.
    fn farthest_brief_rate(&self, gap: usize) -> f64 {
        let own = &self.rates[gap];
        let farthest = |end: usize, others: &mut dyn Iterator<Item = (usize, usize)>| {
            let rates = others.map(|(single, far)| {
                [
                    self.rates[single],
                    Rate::between(&self.samples[end], &self.samples[far]),
                ]
            });
            let brief = rates.take_while(|[_, from_end]| from_end.ticks < ALIKE * own.ticks);
            brief
                .flatten()
                .map(|rate| rate.distance(own))
                .fold(0.0, f64::max)
        };
        let before = farthest(gap, &mut (0..gap).rev().map(|other| (other, other)));
        let later = gap + 1..self.rates.len();
        before.max(farthest(
            gap + 1,
            &mut later.map(|other| (other, other + 1)),
        ))
    }

    /// The spread that a hole needs besides. The clock may have had any rate in it that it has nearby,
    /// and stretches as long as the hole would average those away.
    pub fn spread_of_hole(&self, gap: usize) -> f64 {
        let own = self.rates[gap];
        let mut rates = [own; 2 * NEIGHBOURS];
        let (before, after) = rates.split_at_mut(NEIGHBOURS);
        self.fill(gap, -own.ticks / 4.0, before.iter_mut());
        self.fill(gap + 1, own.ticks / 4.0, after.iter_mut());
        2.0 * rates
            .iter()
            .map(|rate| rate.distance(&own))
            .fold(0.0, f64::max)
    }

    /// Fills in the rates of the stretches that lead away from a sample, and returns their number. Only
    /// the first may be much shorter than the stride.
    #[inline]
    fn fill<'b>(
        &self,
        mut from: usize,
        stride: f64,
        rates: impl Iterator<Item = &'b mut Rate>,
    ) -> usize {
        let mut count = 0;
        for place in rates {
            match self.stretch_from(from, stride) {
                Some((to, rate)) if count == 0 || 2.0 * rate.ticks >= stride.abs() => {
                    (*place, from, count) = (rate, to, count + 1);
                }
                _ => break,
            }
        }
        count
    }

    /// The first sample that is about `stride` ticks or more from sample `from`, or else the
    /// farthest, and the rate between the two. A negative stride leads backwards.
    #[inline]
    pub fn stretch_from(&self, from: usize, stride: f64) -> Option<(usize, Rate)> {
        let (is_forward, least) = (stride > 0.0, ALIKE * stride.abs());
        let mut to = if is_forward {
            from + 1
        } else {
            from.checked_sub(1)?
        };
        let next = *self.rates.get(from.min(to))?;
        if next.ticks >= least {
            return Some((to, next));
        }
        let start = self.samples[from].counter;
        let is_near = |sample: &Sample| sample.counter.ticks_since(start).abs() < least;
        // It is usually one of the next few, and else a search finds it.
        let reach = if is_forward {
            self.samples.len() - 1 - from
        } else {
            from
        };
        let (mut near, mut far) = (1, 1);
        let at = |steps: usize| {
            if is_forward {
                from + steps
            } else {
                from - steps
            }
        };
        while far < reach && is_near(&self.samples[at(far)]) {
            (near, far) = (far, (2 * far).min(reach));
        }
        while far - near > 1 {
            let middle = near.midpoint(far);
            *(if is_near(&self.samples[at(middle)]) {
                &mut near
            } else {
                &mut far
            }) = middle;
        }
        to = at(far);
        Some((to, Rate::between(&self.samples[from], &self.samples[to])))
    }
}

fn three_largest_changes(rates: &[Rate]) -> [f64; 3] {
    let mut largest = [0.0; 3];
    for [old, new] in rates.array_windows() {
        let mut change = (new.mean - old.mean).abs();
        for place in &mut largest {
            // This is a swap if the change is larger, without the cost of `max` and its care for NaN.
            let (larger, smaller) = if change > *place {
                (change, *place)
            } else {
                (*place, change)
            };
            (*place, change) = (larger, smaller);
        }
    }
    largest
}

/// It is positive if the changes that the brackets prove tend to go on in one direction, and negative
/// if they tend to undo each other. None counts for more than `most`.
fn persistence(rates: &[Rate], most: f64) -> f64 {
    let (mut sum, mut last) = (0.0, 0.0);
    for [old, new] in rates.array_windows() {
        let distance = new.distance(old);
        let change = if distance > 0.0 {
            distance.min(most).copysign(new.mean - old.mean)
        } else {
            0.0
        };
        (sum, last) = (sum + change * last, change);
    }
    sum
}
