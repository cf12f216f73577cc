//! The overlapping Allan deviation and the maximum time interval error (MTIE) of one sampled clock
//! against the counter. They come from the samples, and not from the fitted segments.
//!
//! The input is phase data on a regular grid, in several *levels*, each with ten times the step of
//! the one before. A level that grew too long has dropped its points, and keeps only running sums
//! for the shortest averaging times (taus).

use super::Stability;
use crate::{
    base::stability::{mtie, oadev, one_two_five},
    evidence::{
        Evidence, Sampled,
        phase::{Level, Point, SHORT_TAUS},
    },
};

/// Fewer second differences than this make no estimate.
const FEWEST_TERMS: usize = 2;

/// The statistics at an averaging time of `steps` grid steps.
struct AtTau {
    steps: usize,
    /// The Allan deviation in nanoseconds per grid step.
    deviation: f64,
    terms: usize,
    mtie_ns: f64,
}

pub fn of(sampled: &Sampled, evidence: &Evidence) -> Vec<Stability> {
    let Some(phase) = &sampled.fitted.phase else {
        return Vec::new();
    };
    let coarsest = phase
        .levels
        .last()
        .and_then(|level| level.points.as_deref());
    let Some(coarse_slope) = coarsest.and_then(mean_slope) else {
        return Vec::new();
    };
    let decimations = std::iter::successors(Some(1_i64), |finer| finer.checked_mul(10));
    let decimations: Vec<i64> = decimations.take(phase.levels.len()).collect();
    let coarsest_decimation = decimations[decimations.len() - 1];

    // A single segment's fitted rate is a better mean than the grid's. It applies only to the main
    // clock, in whose time the grid is laid out.
    let is_main = evidence.start.is_main(sampled.clock, sampled.source);
    let fitted_slope = match &sampled.fitted.models[..] {
        [model] if is_main && model.segments.len() == 1 => {
            phase.slope_at(model.longest().line.ns_per_tick())
        }
        _ => None,
    };
    let first_slope = fitted_slope.unwrap_or(coarse_slope / coarsest_decimation as f64);

    let mut results = Vec::new();
    let mut mtie_ns = 0.0_f64;
    for (level, decimation) in phase.levels.iter().zip(decimations) {
        let slope = first_slope * decimation as f64;
        let step_ns = phase.step_ns as f64 * decimation as f64;
        let taus = match &level.points {
            Some(points) => of_points(points, slope),
            None => of_sums(level, slope),
        };
        for at in taus.into_iter().filter(|at| at.terms >= FEWEST_TERMS) {
            // MTIE cannot fall as tau grows, though a coarser level may miss a peak that a finer
            // one saw.
            mtie_ns = mtie_ns.max(at.mtie_ns);
            results.push(Stability {
                clock: sampled.clock,
                tau_s: at.steps as f64 * step_ns / 1e9,
                oadev: at.deviation / step_ns,
                mtie_ns,
                terms: at.terms,
                decimation,
            });
        }
    }
    results
}

/// Splits the points at each jump.
fn between_jumps(points: &[Point]) -> impl Iterator<Item = &[Point]> {
    points.chunk_by(|old, new| old.stretch == new.stretch)
}

/// The least-squares slope in nanoseconds per step, with a new intercept after each jump.
fn mean_slope(points: &[Point]) -> Option<f64> {
    let (mut products, mut squares) = (0.0, 0.0);
    for stretch in between_jumps(points) {
        let count = stretch.len() as f64;
        let slot = stretch.iter().map(|point| point.slot as f64).sum::<f64>() / count;
        let ns = stretch.iter().map(|point| point.ns).sum::<f64>() / count;
        for point in stretch {
            products += (point.slot as f64 - slot) * (point.ns - ns);
            squares += (point.slot as f64 - slot).powi(2);
        }
    }
    (squares > 0.0).then(|| products / squares)
}

/// The statistics of a level that has all its points. `slope` is removed, and a missing point is
/// NaN.
fn of_points(points: &[Point], slope: f64) -> Vec<AtTau> {
    let mut pieces = Vec::new();
    for stretch in between_jumps(points) {
        let mut piece = Vec::new();
        for point in stretch {
            let steps = usize::try_from(point.slot - stretch[0].slot).unwrap_or(0);
            piece.resize(steps, f64::NAN);
            piece.push(point.ns - slope * steps as f64);
        }
        pieces.push(piece);
    }
    let longest = pieces.iter().map(Vec::len).max().unwrap_or(0);
    let at = |steps: usize| {
        let (deviation, terms) = oadev(&pieces, steps)?;
        Some(AtTau {
            steps,
            deviation,
            terms,
            mtie_ns: mtie(&pieces, steps),
        })
    };
    let taus = one_two_five().take_while(|steps| 2 * steps < longest);
    taus.filter_map(at).collect()
}

/// The statistics of a level that has only its running sums.
fn of_sums(level: &Level, slope: f64) -> Vec<AtTau> {
    let at = |(steps, (sum, terms)): (usize, (f64, usize))| {
        let swings = (1..=steps)
            .zip(level.changes)
            .map(|(lag, (least, greatest))| {
                let expected = slope * lag as f64;
                (greatest - expected).max(expected - least)
            });
        AtTau {
            steps,
            deviation: (sum / (2.0 * terms as f64)).sqrt() / steps as f64,
            terms,
            mtie_ns: swings.fold(0.0, f64::max),
        }
    };
    SHORT_TAUS.into_iter().zip(level.squares).map(at).collect()
}
