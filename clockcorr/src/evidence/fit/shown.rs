//! Estimates a gap's spread from the samples nearby, for a clock whose rate has no stated limit.
//!
//! A *gap* lies between two samples, and its *spread* is the width of the range in which the
//! clock's rate stays there, in ns per tick. The estimate is an assumption and not a proof: a rate
//! varies inside a gap not much more than it does nearby. A *window* is one or more consecutive
//! gaps, together about as long as the gap in question. A *change* is the difference between the
//! mean rates of two neighbouring windows. It is *proven* as far as the samples' brackets cannot
//! explain it. `fit/mod.rs` has the glossary.

use super::{
    corridor::straight_length,
    rule::{Rate, spread_of_step},
};
use crate::{
    base::{
        limits::{
            ALIKE, CRYSTAL_WANDER, HOLE_PERIODS, INTERRUPTED, MARGIN, NEIGHBOURS, ORDINARY_CHANGES,
            RESTLESS_MARGIN,
        },
        stats::{median, quantile},
    },
    recording::observation::Sample,
};

/// The rates that some samples show. Their counter must rise, and gap `n` follows sample `n`.
#[derive(Debug)]
pub struct ObservedRates<'a> {
    samples: &'a [Sample],
    /// The mean rate in each gap.
    pub rates: Vec<Rate>,
    /// Whether, over all the samples, a change of rate tends to be undone by the next.
    is_restless: bool,
    /// Whether one line passes through all the brackets.
    is_straight: bool,
    /// The median width of the brackets.
    usual_width_ns: f64,
}

/// The gaps between two samples, with their mean rate. `from` is the index nearer to the gap in
/// question.
#[derive(Clone, Copy, Debug)]
pub struct RateWindow {
    pub from: usize,
    pub to: usize,
    pub rate: Rate,
}

impl<'a> ObservedRates<'a> {
    pub fn by(samples: &'a [Sample]) -> Self {
        let rates = samples
            .array_windows()
            .map(|[from, to]| Rate::between(from, to));
        let rates: Vec<Rate> = rates.collect();
        let changes = rates.array_windows().map(|[old, new]| new.distance(old));
        let large = quantile(&mut changes.collect::<Vec<_>>(), ORDINARY_CHANGES);
        Self {
            samples,
            is_restless: large.is_some_and(|most| changes_undo_each_other(&rates, most)),
            is_straight: straight_length(samples) == samples.len(),
            usual_width_ns: median(samples.iter().map(|own| own.width().as_f64())).unwrap_or(0.0),
            rates,
        }
    }

    /// The spread in one gap, or `None` if there is no other gap. It goes by [`NEIGHBOURS`] windows
    /// on each side, of which the two largest figures are left out: one step or kink makes two
    /// changes, and says nothing of other gaps. It covers each of these:
    ///
    /// - [`MARGIN`] times the changes, or [`RESTLESS_MARGIN`] times if they tend to undo each
    ///   other.
    /// - The spread inside the windows, whose means would average a quick wander away. That of the
    ///   two beside the gap is never left out.
    /// - A step or a kink in the gap itself that made the changes at its two ends.
    ///
    /// Among fewer than [`NEIGHBOURS`] windows in all, chance could hide a change. The largest is
    /// then taken, as large as the brackets outside the gap allow, and as no less than
    /// [`CRYSTAL_WANDER`].
    pub fn spread(&self, gap: usize) -> Option<f64> {
        let own = self.rates[gap];
        let (mut rates, mut counts) = ([own; 2 * NEIGHBOURS + 1], [0, 0]);
        let (mut insides, mut inside_beside) = ([0.0; 3], 0.0_f64);
        for (side, count) in counts.iter_mut().enumerate() {
            for window in self.beside(gap, side).take(NEIGHBOURS) {
                if let Some(inside) = self.spread_inside(&window) {
                    insides = three_largest(insides, inside);
                    inside_beside = inside_beside.max(f64::from(*count == 0) * inside);
                }
                if self.is_mere_noise(gap, &window)
                    && (self.beside(gap, 1 - side)).any(|other| !self.is_mere_noise(gap, &other))
                {
                    break;
                }
                *count += 1;
                rates[[NEIGHBOURS - *count, NEIGHBOURS + *count][side]] = window.rate;
            }
        }
        let [earlier, later] = counts;
        let (left, right) = (rates[NEIGHBOURS - 1], rates[NEIGHBOURS + 1]);
        let rates = &rates[NEIGHBOURS - earlier..=NEIGHBOURS + later];

        let changes = (rates.array_windows()).map(|[old, new]| (new.mean - old.mean).abs());
        let [largest, _, mut nearby] = changes.fold([0.0; 3], three_largest);
        let is_restless = self.is_restless || changes_undo_each_other(rates, nearby);
        let margin = if is_restless { RESTLESS_MARGIN } else { MARGIN };
        // The brackets beside the gap can hide a part of a change. All of that counts where they
        // prove a step, and otherwise only as far as they are unusually wide.
        let ignored = if is_proven_step([left, own, right]) {
            0.0
        } else {
            2.0 * INTERRUPTED * self.usual_width_ns / own.ticks
        };
        let change =
            |beside: Rate| (beside.mean - own.mean).abs() + (beside.uncertainty - ignored).max(0.0);
        let mut step = change(left).max(change(right));
        // A change that stands out may be a step, of which an ordinary change may have hidden up to
        // `nearby`.
        step += (step - MARGIN / 2.0 * nearby).clamp(0.0, nearby);
        if rates.len() <= NEIGHBOURS {
            let others = rates[..earlier].iter().chain(&rates[earlier + 1..]);
            let uncertainty = others.map(|rate| rate.uncertainty).reduce(f64::max)?;
            nearby = (largest + uncertainty).max(CRYSTAL_WANDER * own.mean.abs());
            step += uncertainty;
        }
        if earlier == 0 || later == 0 {
            // A step adds to one change what it takes from the next, so a bend can hide it in only
            // one. Here there is no other. The usual noise of the three brackets is no bend.
            let noise = 3.0 * median(rates.iter().map(|rate| rate.uncertainty))?;
            step += (largest + left.uncertainty.max(right.uncertainty) - noise).max(0.0);
        }
        let by_changes = spread_of_step(step * own.ticks, own.ticks).max(margin * nearby);
        Some(by_changes.max(insides[2]).max(inside_beside) + self.unseen_in_pause(gap))
    }

    /// Whether a window is under half the gap's length, too uncertain to show a crystal's wander,
    /// and agrees with the gap's rate. A burst of rows at an end of the samples is such a window.
    fn is_mere_noise(&self, gap: usize, RateWindow { rate, .. }: &RateWindow) -> bool {
        let own = &self.rates[gap];
        2.0 * rate.ticks < own.ticks
            && rate.uncertainty > CRYSTAL_WANDER * own.mean.abs()
            && rate.distance(own) == 0.0
    }

    /// Returns the spread inside a window, or `None` if it is a single gap. It is the largest, over
    /// the inner samples, of `MARGIN * proven distance of a rate from the window's mean` and
    /// `4 d / h`. Here `d` is the distance from the chord to a narrow bracket's middle, and `h` the
    /// window's length.
    fn spread_inside(&self, &RateWindow { from, to, rate }: &RateWindow) -> Option<f64> {
        let (first, last) = (from.min(to), from.max(to));
        let by_sample = |inner: usize| {
            let [before, after] =
                [first, last].map(|end| Rate::between(&self.samples[inner], &self.samples[end]));
            let proven = [before, after, self.rates[inner]].map(|part| part.distance(&rate));
            let height_ns = (before.mean - rate.mean).abs() * before.ticks;
            let is_narrow =
                self.samples[inner].width().as_f64() <= INTERRUPTED * rate.uncertainty * rate.ticks;
            let by_middle = spread_of_step(f64::from(is_narrow) * height_ns, rate.ticks);
            proven
                .map(|own| MARGIN * own)
                .into_iter()
                .fold(by_middle, f64::max)
        };
        (first + 1..last).map(by_sample).reduce(f64::max)
    }

    /// Returns the extra spread of a *pause*: a gap over [`HOLE_PERIODS`] times as long as most
    /// nearby.
    ///
    /// A wander that keeps step with such pauses looks far slower and smaller than it is. So unless
    /// the clock is straight, this is
    /// `min(2 * uncertainty of the rate beside the pause, CRYSTAL_WANDER * rate)`.
    fn unseen_in_pause(&self, gap: usize) -> f64 {
        let own = self.rates[gap];
        let nearby = gap.saturating_sub(NEIGHBOURS)..self.rates.len().min(gap + NEIGHBOURS + 1);
        let is_brief = |other: &&Rate| other.ticks * (HOLE_PERIODS as f64) < own.ticks;
        let is_pause =
            2 * self.rates[nearby.clone()].iter().filter(is_brief).count() > nearby.len();
        if self.is_straight || !is_pause {
            return 0.0;
        }
        let allowed = |RateWindow { from, to, .. }| {
            let inner = &self.samples[from.min(to) + 1..from.max(to)];
            let parts = (inner.iter()).map(|sample| Rate::between(&self.samples[from], sample));
            parts.map(|part| 2.0 * part.uncertainty).reduce(f64::min)
        };
        let sides = (0..2).filter_map(|side| allowed(self.beside(gap, side).next()?));
        let allowed = sides.reduce(f64::max).unwrap_or(f64::MAX);
        allowed.min(CRYSTAL_WANDER * own.mean.abs())
    }

    /// The windows that lead away from a gap: backwards on `side` 0, and forwards on 1. Only the
    /// first may be much shorter than the gap.
    #[inline]
    pub fn beside(&self, gap: usize, side: usize) -> impl Iterator<Item = RateWindow> {
        let ticks = self.rates[gap].ticks;
        let (start, mut from) = (gap + side, gap + side);
        std::iter::from_fn(move || {
            let window = self.window_from(from, side == 1, ALIKE * ticks)?;
            from = window.to;
            (window.from == start || 2.0 * window.rate.ticks >= ticks).then_some(window)
        })
    }

    /// Returns the window from sample `from` to the first that is at least `ticks` away, or to the
    /// farthest.
    #[inline]
    fn window_from(&self, from: usize, is_forward: bool, ticks: f64) -> Option<RateWindow> {
        let next = if is_forward {
            from + 1
        } else {
            from.checked_sub(1)?
        };
        let (mut to, mut rate) = (next, *self.rates.get(from.min(next))?);
        if rate.ticks < ticks {
            let start = &self.samples[from];
            let is_far = |own: &Sample| own.counter.ticks_since(start.counter).abs() >= ticks;
            to = if is_forward {
                let steps = self.samples[from..].iter().position(is_far);
                steps.map_or(self.samples.len() - 1, |steps| from + steps)
            } else {
                self.samples[..from].iter().rposition(is_far).unwrap_or(0)
            };
            rate = Rate::between(start, &self.samples[to]);
        }
        Some(RateWindow { from, to, rate })
    }
}

/// Whether the brackets prove a change at one end of a gap, and the changes at its two ends undo
/// each other as those of a step do. Each of them must be over half the other.
fn is_proven_step([left, own, right]: [Rate; 3]) -> bool {
    let (into, out_of) = (own.mean - left.mean, right.mean - own.mean);
    let least = into.abs().max(out_of.abs()) / 2.0;
    into * out_of < 0.0
        && into.abs().min(out_of.abs()) > least
        && own.distance(&left).max(own.distance(&right)) > 0.0
}

/// Returns the three largest of `largest` and `value`, in falling order.
#[inline]
fn three_largest(mut largest: [f64; 3], mut value: f64) -> [f64; 3] {
    for place in &mut largest {
        // This is a swap if the value is larger, without the cost of `max` and its care for NaN.
        (*place, value) = if value > *place {
            (value, *place)
        } else {
            (*place, value)
        };
    }
    largest
}

/// Whether `sum(c[i] * c[i + 1]) < 0`, where `c` are the proven changes of rate, clamped to
/// `±most`.
fn changes_undo_each_other(rates: &[Rate], most: f64) -> bool {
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
    sum < 0.0
}
