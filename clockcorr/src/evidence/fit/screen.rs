//! Decides whether each selected sample continues the clock's line, is a *glitch* (one bad sample),
//! or follows a *jump* (a step of the clock or the counter).
//!
//! If the rate changes once in the *gap* between two samples, the gap's mean rate lies between the
//! rates before and after. It can lie outside only if the rate changed twice, which is believed
//! only as far as the changes nearby make it likely. Rates are in ns per tick. `fit/mod.rs` has the
//! glossary.

use super::{
    corridor::LIMIT,
    rule::{Chord, Rate},
};
use crate::{
    base::{
        limits::{
            CRYSTAL_DRIFT, CRYSTAL_WANDER, FEWEST_ON_A_LINE, HARDEST_STEERING, NEIGHBOURS,
            OUTSTANDING, SMALL_SLEW, SMALLEST_GLITCH_NS, TICK_STEERING, USUAL_STEERING,
        },
        stats::quantile,
    },
    recording::observation::Sample,
};

/// How a sample relates to the one before it.
#[derive(Clone, Copy, Debug)]
pub enum Screening {
    /// The clock ran to this sample without a jump, at this mean rate.
    Joined(Rate),
    /// The sample was taken before the last one, by a thread that was then held up.
    Late,
    /// The clock read this much later than the samples on both sides predict.
    Glitch { miss_ns: f64 },
    Jump {
        /// The usual rate here, if there is one.
        rate: Option<f64>,
        /// The most that the step can be, if it is so small that steering could have made it.
        step_ns: Option<f64>,
    },
}

/// The rate from one sample to a later one, if the counter advanced and the clock may have.
#[inline]
pub fn rate_of(from: &Sample, to: &Sample) -> Option<Rate> {
    let ticks = i64::try_from(to.counter.since(from.counter)).ok()?;
    let most_ns = to.after.since(from.before).0;
    ((1..LIMIT).contains(&ticks) && (0..LIMIT).contains(&most_ns)).then(|| Rate::between(from, to))
}

/// Classifies `sample`, which follows `from`. `past` has the rates of the gaps up to `from`.
pub fn judge<'a>(
    past: &[Rate],
    from: &Sample,
    sample: &'a Sample,
    later: impl Iterator<Item = &'a Sample>,
) -> Screening {
    let past = &past[past.len().saturating_sub(NEIGHBOURS)..];
    let own = rate_of(from, sample);
    if let Some((own, left)) = own.zip(past.last())
        && own.distance(left) == 0.0
        && !is_coarse(left)
    {
        return Screening::Joined(own);
    }

    let samples: Vec<&Sample> = [sample].into_iter().chain(later.take(NEIGHBOURS)).collect();
    let ahead = samples
        .array_windows()
        .map(|[one, next]| rate_of(one, next));
    let ahead: Vec<Option<Rate>> = ahead.collect();
    let Some(usual) = usual_rates(past, own, &ahead) else {
        return Screening::Jump {
            rate: None,
            step_ns: None,
        };
    };
    // Brackets that do not even show the clock to advance cannot show it to jump.
    if let Some(own) = own
        && usual
            .iter()
            .all(|rate| rate.mean <= rate.uncertainty && own.distance(rate) == 0.0)
    {
        return Screening::Joined(own);
    }
    let sides_from = |first: usize| {
        let rates = ahead.iter().skip(first).flatten().copied();
        let ahead = rates.filter(|rate| !is_impossible(rate, &usual)).collect();
        Sides { past, ahead, usual }
    };
    let is_behind = |own: &Sample| own.counter < from.counter && own.before < from.before;
    if let Some(next) = samples.iter().skip(1).find(|next| !is_behind(next))
        && is_behind(sample)
        && sample.cpu != from.cpu
        && rate_of(from, next).is_none_or(|across| !is_impossible(&across, &usual))
    {
        return Screening::Late;
    }
    if let Some(next) = samples.get(1)
        && let Some(miss_ns) = sides_from(1).glitch(from, sample, next)
    {
        return Screening::Glitch { miss_ns };
    }
    let (sides, own) = (sides_from(0), own.filter(|own| !is_impossible(own, &usual)));
    match own {
        Some(own) if sides.explain(&own) => Screening::Joined(own),
        _ => Screening::Jump {
            rate: Some(usual[0].mean),
            step_ns: own.map(|own| {
                let [left, right] = sides.nearest().map(|side| own.greatest_distance(side));
                left.max(right) * own.ticks
            }),
        },
    }
}

/// Whether a rate is too uncertain to show even steering by `tick` (10%), as with a slow counter.
fn is_coarse(rate: &Rate) -> bool {
    rate.uncertainty > TICK_STEERING * rate.mean
}

/// The least by which a rate lies outside the range between two others.
fn outside(rate: &Rate, [one, other]: [&Rate; 2]) -> f64 {
    if (rate.mean - one.mean) * (rate.mean - other.mean) <= 0.0 {
        return 0.0;
    }
    rate.distance(one).min(rate.distance(other))
}

/// Whether a rate is farther from the usual ones than the kernel can steer.
fn is_impossible(rate: &Rate, usual: &[Rate; 2]) -> bool {
    outside(rate, usual.each_ref()) > HARDEST_STEERING * usual[0].mean.max(usual[1].mean)
}

/// The usual rates before and after a sample. They differ much if the counter changed its
/// frequency.
fn usual_rates(past: &[Rate], own: Option<Rate>, ahead: &[Option<Rate>]) -> Option<[Rate; 2]> {
    let ahead: Vec<Rate> = ahead.iter().flatten().copied().collect();
    let of_side = |rates: &[Rate]| usual(rates).filter(|_| rates.len() + 1 >= FEWEST_ON_A_LINE);
    let pooled = || usual(&[past, own.as_slice(), &ahead].concat());
    let (before, after) = (of_side(past), of_side(&ahead));
    Some([
        before.or(after).or_else(pooled)?,
        after.or(before).or_else(pooled)?,
    ])
}

/// Returns the median rate, or the slower of the middle two. A coarse median is replaced by the
/// mean of all the rates that agree with it.
fn usual(rates: &[Rate]) -> Option<Rate> {
    let middle = rates.len().checked_sub(1)? / 2;
    let mut sorted = rates.to_vec();
    let median = *(sorted.select_nth_unstable_by(middle, |a, b| a.mean.total_cmp(&b.mean))).1;
    if !is_coarse(&median) {
        return Some(median);
    }
    // Over a chain of gaps, all brackets but those at its ends cancel.
    let chain: Vec<&Rate> = (rates.iter().filter(|rate| rate.distance(&median) == 0.0)).collect();
    let ticks: f64 = chain.iter().map(|rate| rate.ticks).sum();
    let ns: f64 = chain.iter().map(|rate| rate.mean * rate.ticks).sum();
    let ends = [chain.first()?, chain.last()?].map(|rate| rate.uncertainty * rate.ticks);
    Some(Rate {
        ticks,
        mean: ns / ticks,
        uncertainty: (ends[0] + ends[1]) / ticks,
    })
}

/// The rates on either side of the gaps in question.
struct Sides<'a> {
    past: &'a [Rate],
    ahead: Vec<Rate>,
    usual: [Rate; 2],
}

impl Sides<'_> {
    /// Returns the nearest rate on each side that is not far more uncertain than usual.
    fn telling(&self) -> [Option<&Rate>; 2] {
        let usual = self.usual[0].uncertainty.max(self.usual[1].uncertainty);
        let most = OUTSTANDING * usual.max(SMALL_SLEW * self.usual[0].mean);
        let is_telling = |rate: &&Rate| !is_coarse(rate) && rate.uncertainty <= most;
        [
            self.past.iter().rfind(is_telling),
            self.ahead.iter().find(is_telling),
        ]
    }

    /// Returns [`Self::telling`], with the usual rate for a side that has none.
    fn nearest(&self) -> [&Rate; 2] {
        let telling = self.telling();
        [0, 1].map(|side| telling[side].unwrap_or(&self.usual[side]))
    }

    /// Whether changes of rate explain a gap's rate: it lies outside the rates on its two sides by
    /// no more than [`OUTSTANDING`] times the usual change, or than a crystal wanders.
    fn explain(&self, own: &Rate) -> bool {
        let [left, right] = self.nearest();
        let has_few = self.past.len() + self.ahead.len() < 2 * FEWEST_ON_A_LINE;
        let rank = if has_few { 1.0 } else { 0.75 };
        // A clock that jumped runs as before right up to the jump, and from it on.
        let beside = [self.past.last_chunk(), self.ahead.first_chunk()];
        let beside = beside
            .iter()
            .flatten()
            .map(|[one, next]| one.distance(next));
        let usual =
            usual_change(&[self.past, &self.ahead], rank, own).max(change(left, right, own));
        let mut tolerance =
            (OUTSTANDING * beside.fold(usual, f64::max)).max(CRYSTAL_DRIFT * left.mean);
        if self.past.len() + self.ahead.len() <= NEIGHBOURS {
            tolerance = tolerance.max(CRYSTAL_WANDER * left.mean);
        }
        if has_few || self.telling().iter().any(Option::is_none) {
            tolerance = tolerance.max(USUAL_STEERING * left.mean.max(right.mean));
        }
        outside(own, [left, right]) <= tolerance + own.uncertainty
    }

    /// Returns by how many ns `sample` misses the line from `from` to `next`, if those two agree
    /// without it and no change of rate explains the miss.
    fn glitch(&self, from: &Sample, sample: &Sample, next: &Sample) -> Option<f64> {
        let across = rate_of(from, next).filter(|rate| !is_impossible(rate, &self.usual))?;
        if self.past.is_empty() && self.ahead.is_empty() {
            return None;
        }
        let [left, right] = self.nearest();
        let [before, after] =
            [self.past, &self.ahead].map(|side| usual_change(&[side], 0.5, &across));
        let tolerance = OUTSTANDING * before.max(after);
        // At an end, no rate shows whether the clock turned at this very sample. One turn that
        // keeps the rate across within the tolerance puts the sample up to twice as far off as two
        // would.
        let is_at_an_end = self.past.is_empty() || self.ahead.is_empty();
        let turn = tolerance * if is_at_an_end { 2.0 } else { 1.0 };
        let turn = (turn + OUTSTANDING * left.distance(right) + left.greatest_distance(right))
            .min(across.mean.abs());
        let miss_ns = Chord::new(from, next).miss(sample);
        // A next bracket that is wider than the miss cannot show that the clock came back.
        let noise_ns = SMALLEST_GLITCH_NS.max(sample.width().max(next.width()).as_f64());
        let is_off = miss_ns.abs() > noise_ns + turn * across.ticks / 2.0;
        // Nor did the clock come back if the rate from `sample` on fits the later rates better.
        let unlike_right = |rate: &Rate| (rate.mean - right.mean).abs();
        let went_on =
            rate_of(sample, next).is_some_and(|own| unlike_right(&own) < unlike_right(&across));
        (is_off && !went_on && outside(&across, [left, right]) <= tolerance).then_some(miss_ns)
    }
}

/// Returns the quantile `share` of the changes between neighbouring rates on the `sides`.
fn usual_change(sides: &[&[Rate]], share: f64, own: &Rate) -> f64 {
    let pairs = sides.iter().flat_map(|rates| rates.array_windows());
    let changes = pairs.map(|[one, next]| change(one, next, own));
    quantile(&mut changes.collect::<Vec<_>>(), share).unwrap_or(0.0)
}

/// Returns how much two rates differ, for judging the gap `own`. The part that the brackets do not
/// prove may be noise, and is scaled by `min(shorter of the two gaps / own gap, 0.5)`.
fn change(one: &Rate, other: &Rate, own: &Rate) -> f64 {
    let proven = one.distance(other);
    let unproven = (one.mean - other.mean).abs() - proven;
    proven + unproven * (one.ticks.min(other.ticks) / own.ticks).min(0.5)
}
