//! A run's line, and how far the clock can be from it.

use super::{Checkpoint, Run, stride};
use crate::{
    base::{Interval, Span, stats::median},
    conversion::{Line, ROUNDING_NS, Segment, Support},
    evidence::fit::{
        Bracket,
        regression::{Block, Regression, Sums},
    },
};

/// A block's mean may be this many standard errors from the line by chance. The rest is wander.
const CHANCE_STANDARD_ERRORS: f64 = 3.0;
/// A block's mean smooths a bend over, so the bend's peak is taken to be this many times higher.
const PEAK_PER_MEAN_WANDER: f64 = 2.0;
/// Rounding to whole nanoseconds has a standard deviation of `1 / sqrt(12)`. That gives the slope
/// of `n` even samples a standard error of `1 / (span * sqrt(n))`, and its 95% interval is twice
/// that.
const ROUNDING_SLOPE_NS: f64 = 2.0;

pub struct RunFit {
    /// Its bound reaches the far end of every bracket that is not wide.
    pub segment: Segment,
    /// The bound if the clock is straight, or nearly so.
    pub straight_bound_ns: f64,
}

impl RunFit {
    pub fn of_one(segment: Segment) -> Self {
        Self {
            straight_bound_ns: segment.bound_ns,
            segment,
        }
    }
}

impl Run {
    /// Its first sample alone, as a line of this `rate` that must not be carried anywhere.
    pub fn lone(&self, rate: Option<f64>) -> Segment {
        let Bracket {
            counter,
            low,
            high,
            at,
            ..
        } = self.origin;
        let middle = low.midpoint(high);
        let line = rate.and_then(|rate| Line::new(counter, middle, rate));
        Segment {
            line: line.unwrap_or(Line {
                counter_ref: counter,
                ns_ref: middle,
                mult: 2,
                shift: 1,
            }),
            counter_start: counter,
            counter_end: counter,
            during: Interval::exactly(at),
            bound_ns: self.origin.width() / 2.0 + ROUNDING_NS,
            bound_growth: f64::INFINITY,
            offset: Interval::exactly(Span::ZERO),
            rate_uncertainty: f64::INFINITY,
            residual_ns: 0.0,
            samples: 1,
            support: Support::Neighbours,
            continues: false,
        }
    }

    /// The fitted line, or the best one of a given `slope`. `None` if there is one sample only, or
    /// the clock does not advance.
    pub fn fit(&self, slope: Option<f64>) -> Option<RunFit> {
        self.fit_to(&self.checkpoints, slope)
    }

    pub(super) fn fit_to(&self, checkpoints: &[Checkpoint], slope: Option<f64>) -> Option<RunFit> {
        let last = checkpoints.get(1..)?.last()?;
        let mut fit = Regression::through(&even_blocks(checkpoints), last.narrowest_ns as f64);
        if let Some(slope) = slope {
            fit = fit.with_slope(slope);
        }
        let (span, middle) = (last.gate.x as f64, last.gate.x / 2);
        let ns_ref = self.origin.low.plus(Span::rounded(fit.at(middle as f64)));
        let line = Line::new(self.origin.counter.plus(middle), ns_ref, fit.slope)?;

        // If the clock is linear it is inside the corridor, which is widest at its ends.
        let extremes = self.corridor.extremes()?;
        let from_corridor = [0, self.corridor.last_x()].map(|x| {
            let (lowest, highest) = extremes.range(x);
            (highest - fit.at(x as f64)).max(fit.at(x as f64) - lowest)
        });
        let from_corridor = from_corridor[0].max(from_corridor[1]);
        // Whatever it does, it is inside the brackets.
        let bound_ns = self.reach.from(|x| fit.at(x)).max(from_corridor) + ROUNDING_NS;
        // If it bends a little, the corridor is deceptively narrow. The bend shows in how much
        // narrower that is than any bracket, and in how far the block means wander from the line.
        let wander = blocks(checkpoints.iter())
            .iter()
            .map(|block| {
                fit.residual(block).abs() - CHANCE_STANDARD_ERRORS * block.expected_error()
            })
            .fold(0.0, f64::max);
        let narrowest = last.narrowest_ns as f64;
        let squeeze = narrowest - self.corridor.clearance(fit.slope);
        let from_brackets = narrowest / 2.0 + (PEAK_PER_MEAN_WANDER * wander).max(squeeze);
        let straight_bound_ns = (from_corridor.max(from_brackets) + ROUNDING_NS).min(bound_ns);
        // The worst line runs from one side of the bound to the other.
        let bound_growth = 2.0 * bound_ns / span;

        // Timestamps are whole nanoseconds, so even a perfect fit leaves this much in doubt.
        let rounding = ROUNDING_SLOPE_NS / (span * (last.sums.samples as f64).sqrt());
        let slope_uncertainty = fit
            .slope_uncertainty
            .map_or(bound_growth, |u| u.max(rounding).min(bound_growth));
        let residuals = checkpoints
            .iter()
            .map(|c| c.gate.low.midpoint(c.gate.high) as f64 - fit.at(c.gate.x as f64));
        let segment = Segment {
            line,
            counter_start: self.origin.counter,
            counter_end: self.origin.counter.plus(last.gate.x),
            during: Interval {
                min: self.origin.at,
                max: last.at.max(self.origin.at),
            },
            bound_ns,
            bound_growth,
            offset: Interval::exactly(Span::ZERO),
            rate_uncertainty: slope_uncertainty / fit.slope,
            residual_ns: median(residuals.map(f64::abs))?,
            samples: last.sums.samples,
            support: Support::Line,
            continues: false,
        };
        Some(RunFit {
            segment,
            straight_bound_ns,
        })
    }
}

/// Blocks of about equal size that cover a run.
pub(super) fn even_blocks(checkpoints: &[Checkpoint]) -> Vec<Block> {
    let last = checkpoints.last().map_or(0, |last| last.index);
    let stride = stride(last);
    let is_edge = |c: &&Checkpoint| {
        let inner = c.index.is_multiple_of(stride) && c.index + stride / 2 < last;
        (inner && (c.index > 0 || stride == 1)) || c.index == last
    };
    blocks(checkpoints.iter().filter(is_edge))
}

/// The blocks that end at each of `edges`.
fn blocks<'a>(edges: impl Iterator<Item = &'a Checkpoint>) -> Vec<Block> {
    let mut blocks = Vec::new();
    let mut earlier = Sums::default();
    for edge in edges {
        blocks.push(edge.sums.since(&earlier));
        earlier = edge.sums;
    }
    blocks
}
