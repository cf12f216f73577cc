//! Chooses the spread for each gap, from which `rule.rs` computes the bound.
//!
//! A *gap* lies between two selected samples, and its *spread* is the width of the range in which
//! the clock's rate stays there. The spread is what the kernel or the user states. Where nothing is
//! stated, or the samples contradict it, an estimate from the samples is added. `fit/mod.rs` has
//! the glossary.

use std::ops::Range;

use super::{
    rule,
    select::Selected,
    shown::{ObservedRates, RateWindow},
    stated::LimitSource,
};
use crate::{
    base::{
        Interval, Nanos, Span,
        arithmetic::saturate,
        limits::{CRYSTAL_WANDER, NEIGHBOURS},
    },
    conversion::{Line, Support},
    recording::observation::Sample,
};

/// One gap's length and spread. Spreads are in nanoseconds per tick.
#[derive(Clone, Copy, Debug)]
pub struct Gap {
    pub ticks: f64,
    pub source: LimitSource,
    /// A proven change of rate that exceeds the stated limit, as a share of the rate.
    pub refuted_by: Option<f64>,
    /// The stated part of the spread, and how much of it is the rounding of the kernel's
    /// multiplier.
    stated: f64,
    rounding: f64,
    /// The part of the spread that is estimated from the samples.
    pub shown: f64,
    pub support: Support,
}

impl Gap {
    pub fn spread(&self) -> f64 {
        self.stated + self.shown
    }

    /// Whether the kernel or the user limits the rate. A thinned recording limits only the clock's
    /// distance from the chord.
    fn is_stated(&self) -> bool {
        self.source < LimitSource::Thinning
    }
}

/// Returns the gap after each sample but the last. `ends[i]` is the selected sample that ends gap
/// `i`. [`Gap::shown`] is computed only for the `wanted` gaps.
pub fn of(samples: &[Sample], ends: &[Selected], wanted: Range<usize>) -> Vec<Gap> {
    let (shown, mut gaps) = (ObservedRates::by(samples), Vec::with_capacity(ends.len()));
    for (rate, Selected { limit, is_hole, .. }) in shown.rates.iter().zip(ends) {
        let fastest = rate.mean + rate.uncertainty;
        gaps.push(Gap {
            ticks: rate.ticks,
            source: limit.source,
            refuted_by: None,
            stated: limit.share * fastest + rule::spread_of_step(limit.stray_ns, rate.ticks),
            rounding: limit.rounding * fastest,
            shown: 0.0,
            support: if *is_hole {
                Support::Hole
            } else {
                Support::Line
            },
        });
    }
    let refuted: Vec<(usize, f64)> = (0..gaps.len())
        .filter_map(|gap| Some((gap, refuting_change(&shown, &gaps, gap)?)))
        .collect();
    for (gap, change) in refuted {
        gaps[gap].refuted_by = Some(change / shown.rates[gap].mean);
        let nearby = gap.saturating_sub(NEIGHBOURS)..gaps.len().min(gap + NEIGHBOURS + 1);
        for other in &mut gaps[nearby] {
            other.source = LimitSource::Samples;
        }
    }
    for index in wanted {
        let gap = &mut gaps[index];
        if gap.source == LimitSource::Samples {
            let nearby = shown.spread(index).unwrap_or_else(|| {
                gap.support = Support::Unbounded;
                CRYSTAL_WANDER * shown.rates[index].mean
            });
            gap.shown = nearby.max(rule::spread_of_step(ends[index].inside_ns, gap.ticks));
        }
    }
    gaps
}

/// Returns the proven change of rate between a gap and a window of gaps beside it, in ns per tick,
/// if the change exceeds the sum of their stated spreads.
fn refuting_change(shown: &ObservedRates, gaps: &[Gap], gap: usize) -> Option<f64> {
    if !gaps[gap].is_stated() {
        return None;
    }
    let mut nearest = (0..2).filter_map(|side| shown.beside(gap, side).next());
    nearest.find_map(|RateWindow { to, rate, .. }| {
        let both = &gaps[to.min(gap)..to.max(gap + 1)];
        let stated: f64 = both.iter().map(|gap| gap.stated).sum();
        let change = shown.rates[gap].distance(&rate);
        (both.iter().all(Gap::is_stated) && change > stated).then_some(change)
    })
}

/// Narrows each bracket of a `run` to what [`rule::bound_at`] gives from two other samples nearby,
/// wherever a limit is stated over all three. That helps most at the ends, where samples are
/// selected however wide they are. Returns whether any bracket was narrowed.
pub fn narrow(samples: &mut [Sample], gaps: &[Gap], run: Range<usize>, line: &Line) -> bool {
    let (mut start, mut has_narrowed) = (run.start, false);
    for gaps in gaps[run].chunk_by(|one, next| one.is_stated() == next.is_stated()) {
        if gaps[0].is_stated() {
            has_narrowed |= narrow_stated(&mut samples[start..=start + gaps.len()], gaps, line);
        }
        start += gaps.len();
    }
    has_narrowed
}

fn narrow_stated(samples: &mut [Sample], gaps: &[Gap], line: &Line) -> bool {
    let rounding = gaps.iter().map(|gap| gap.rounding).fold(0.0, f64::max);
    // For each sample: the ticks since the first, the sum of stated changes of rate since the
    // first, and the distance from the line to its bracket's farther end.
    let (mut ticks, mut changes) = (vec![0.0], vec![0.0]);
    for (index, gap) in gaps.iter().enumerate() {
        ticks.push(ticks[index] + gap.ticks);
        changes.push(changes[index] + gap.stated - gap.rounding);
    }
    let far_ends: Vec<f64> = samples.iter().map(|own| rule::far_end(line, own)).collect();

    let mut has_narrowed = false;
    for (own, sample) in samples.iter_mut().enumerate() {
        let nearby = own.saturating_sub(NEIGHBOURS)..far_ends.len().min(own + NEIGHBOURS + 1);
        // The first reference sample is the one of least cost: narrow and near. The second is
        // whichever gives the least bound together with the first.
        let cost = |other: usize| {
            let spread = rounding + (changes[other] - changes[own]).abs();
            let by_distance = 1.0 + other.abs_diff(own) as f64 / NEIGHBOURS as f64;
            far_ends[other] * by_distance + rule::bend(spread, (ticks[other] - ticks[own]).abs())
        };
        let best = nearby.clone().min_by(|&a, &b| cost(a).total_cmp(&cost(b)));
        // A bracket that the line misses may show a bend, and stays as it is.
        let is_met = far_ends[own] <= sample.width().as_f64();
        let Some(best) = best.filter(|&best| best != own && is_met) else {
            continue;
        };
        let with_best = |other: usize| {
            let spread = changes[own.max(best).max(other)] - changes[own.min(best).min(other)];
            let ends = [best, other].map(|end| (ticks[end] - ticks[own], far_ends[end]));
            rule::bound_at(ends, rounding + spread)
        };
        let others = nearby.filter(|&other| other != best && other != own);
        let reach_ns = others.map(with_best).fold(f64::MAX, f64::min).ceil();
        let time = Interval::exactly(Nanos(saturate(line.time(sample.counter))));
        if reach_ns < far_ends[own]
            && let Some(both) = time
                .widen(Span::rounded(reach_ns))
                .intersect(sample.bracket())
        {
            (sample.before, sample.after, has_narrowed) = (both.min, both.max, true);
        }
    }
    has_narrowed
}
