//! A segment in the making: consecutive brackets that one line passes through.
//!
//! A small change of rate takes a while to close the corridor, and the samples taken meanwhile
//! would bend the fit. So a run keeps checkpoints, dense for recent samples and ever sparser for
//! old ones, and is cut back to one of them once the next run shows where the change began.

use super::{
    Bracket,
    corridor::{Corridor, Extremes, Gate, LIMIT},
    regression::{Block, Regression, Sums},
};
use crate::{
    base::{Interval, Nanos, Span, Ticks, stats::median},
    conversion::{Line, ROUNDING_NS, Segment},
};

/// Checkpoints per doubling of age. A break is located to within one part in this many of the time
/// it took to show, and the regression gets between this many blocks and twice as many.
const CHECKPOINTS_PER_OCTAVE: u64 = 16;
/// Checkpoints are thinned in batches of this many.
const THINNING_INTERVAL: u64 = 64;

/// Where a read sits in its bracket wanders by about this much of the width. The part of that which
/// is a steady trend leaves no scatter to be judged by. The benchmark shows whether it is enough.
const UNSEEN_WANDER_PER_WIDTH: f64 = 1.0 / 128.0;

/// The index of the last checkpoint that even a short run lends to finding the break before it: the
/// four samples that confirmed the run.
const LAST_CONFIRMING_INDEX: u64 = 3;
/// A block's mean may be this many standard errors from the line by chance. The rest is wander.
const CHANCE_STANDARD_ERRORS: f64 = 3.0;
/// A block's mean smooths a bend over, so the bend's peak is taken to be this many times higher.
const PEAK_PER_MEAN_WANDER: f64 = 2.0;
/// Rounding to whole nanoseconds has a standard deviation of `1 / sqrt(12)`. That gives the slope
/// of `n` even samples a standard error of `1 / (span * sqrt(n))`, and its 95% interval is twice
/// that.
const ROUNDING_SLOPE_NS: f64 = 2.0;

/// The state of a run just after one of its samples.
#[derive(Clone, Copy, Debug)]
struct Checkpoint {
    index: u64,
    gate: Gate,
    at: Nanos,
    extremes: Extremes,
    sums: Sums,
    narrowest_ns: i64,
}

#[derive(Clone, Debug)]
pub struct Run {
    /// Gates are relative to this.
    origin: Bracket,
    corridor: Corridor,
    sums: Sums,
    narrowest_ns: i64,
    checkpoints: Vec<Checkpoint>,
}

/// What is left of a run once the next is known.
pub struct Closed {
    pub segment: Option<Segment>,
    /// The time of the last sample that is certainly before the break.
    pub certain_until: Nanos,
    /// How many samples at its end lie on a line with the start of the next run as well.
    pub shared_samples: u64,
}

/// The largest power of two that leaves at least [`CHECKPOINTS_PER_OCTAVE`] strides in `samples`.
fn stride(samples: u64) -> u64 {
    1 << (samples / CHECKPOINTS_PER_OCTAVE).max(1).ilog2()
}

/// The age at which a checkpoint's index ceases to be a multiple of the [`stride`] for that age.
fn lifetime(index: u64) -> u64 {
    if index == 0 {
        return u64::MAX;
    }
    let lowest_bit = index & index.wrapping_neg();
    2 * CHECKPOINTS_PER_OCTAVE * lowest_bit
}

impl Run {
    pub fn new(origin: Bracket) -> Self {
        let gate = Gate {
            x: 0,
            low: 0,
            high: origin.high.since(origin.low).0.min(LIMIT),
        };
        let mut sums = Sums::default();
        sums.add(gate, origin.weight);
        let first = Checkpoint {
            index: 0,
            gate,
            at: origin.at,
            extremes: Extremes::default(),
            sums,
            narrowest_ns: gate.high,
        };
        Self {
            origin,
            corridor: Corridor::new(gate),
            sums,
            narrowest_ns: gate.high,
            checkpoints: vec![first],
        }
    }

    /// The run of all of `brackets`, if they make one.
    pub fn through(brackets: &[Bracket]) -> Option<Self> {
        let mut run = Self::new(*brackets.first()?);
        brackets[1..]
            .iter()
            .all(|bracket| run.add(bracket))
            .then_some(run)
    }

    pub fn samples(&self) -> u64 {
        self.sums.samples
    }

    /// The slope of the line in the middle of the corridor.
    pub fn rough_ns_per_tick(&self) -> Option<f64> {
        let (extremes, last_x) = (self.corridor.extremes()?, self.corridor.last_x());
        let [first, last] = [0, last_x]
            .map(|x| extremes.range(x))
            .map(|(least, greatest)| least.midpoint(greatest));
        Some((last - first) / last_x as f64)
    }

    #[inline]
    fn gate(&self, counter: Ticks, low: Nanos, high: Nanos) -> Option<Gate> {
        let x = i64::try_from(counter.since(self.origin.counter)).ok()?;
        let (low, high) = (low.since(self.origin.low).0, high.since(self.origin.low).0);
        [x, low, high]
            .iter()
            .all(|value| (-LIMIT..=LIMIT).contains(value))
            .then_some(Gate { x, low, high })
    }

    /// Takes the bracket in, unless no line passes through it and all earlier ones.
    #[inline]
    pub fn add(&mut self, bracket: &Bracket) -> bool {
        let Some(gate) = self.gate(bracket.counter, bracket.low, bracket.high) else {
            return false;
        };
        // CPUs that sample at the same moment may arrive slightly out of order. Such a sample
        // improves the estimate but not the bound.
        let in_order = gate.x > self.corridor.last_x();
        let fits = if in_order {
            self.corridor.narrow(gate)
        } else {
            self.corridor
                .miss(gate)
                .map_or(gate.x == 0, |miss| miss == 0.0)
        };
        if !fits {
            return false;
        }
        let mut sums = self.sums;
        sums.add(gate, bracket.weight);
        self.sums = sums;
        if in_order {
            self.narrowest_ns = self.narrowest_ns.min(gate.high - gate.low);
            self.checkpoint(gate, bracket.at, sums);
        }
        true
    }

    /// How far above the corridor a bracket lies, in nanoseconds.
    pub fn miss(&self, bracket: &Bracket) -> f64 {
        let gate = self.gate(bracket.counter, bracket.low, bracket.high);
        gate.map_or(-(LIMIT as f64), |gate| {
            self.corridor.miss(gate).unwrap_or(0.0)
        })
    }

    #[inline]
    fn checkpoint(&mut self, gate: Gate, at: Nanos, sums: Sums) {
        let index = self.last().index + 1;
        let extremes = self.corridor.extremes().unwrap_or_default();
        self.checkpoints.push(Checkpoint {
            index,
            gate,
            at,
            extremes,
            sums,
            narrowest_ns: self.narrowest_ns,
        });
        if index.is_multiple_of(THINNING_INTERVAL) {
            self.thin_checkpoints(index);
        }
    }

    /// Drops the checkpoints that have reached their lifetime.
    fn thin_checkpoints(&mut self, latest: u64) {
        // A stride changes only when an age passes a power of two, so the old end seldom needs a
        // look.
        let reach = lifetime(latest);
        let untouched = self
            .checkpoints
            .partition_point(|old| latest - old.index > reach);
        let mut kept = untouched;
        for position in untouched..self.checkpoints.len() {
            let index = self.checkpoints[position].index;
            if latest - index < lifetime(index) {
                self.checkpoints[kept] = self.checkpoints[position];
                kept += 1;
            }
        }
        self.checkpoints.truncate(kept);
    }

    fn last(&self) -> &Checkpoint {
        &self.checkpoints[self.checkpoints.len() - 1]
    }

    /// Leaves out the samples at the end that might as well belong to `next`.
    pub fn close_before(mut self, next: &Self) -> Closed {
        let (whole, last) = (self.segment(), self.last().index);
        let Some(position) = self.last_apart_from(next) else {
            return Closed {
                segment: whole,
                certain_until: self.origin.at,
                shared_samples: last + 1,
            };
        };
        let Checkpoint { index, at, .. } = self.checkpoints[position];
        let closed = Closed {
            segment: whole,
            certain_until: at,
            shared_samples: last - index,
        };
        // When most of a long run could belong to the next, the clock is curving rather than
        // breaking, and there is no purer line to be had.
        if index < last / 2 && self.samples() > CHECKPOINTS_PER_OCTAVE {
            return closed;
        }
        self.checkpoints.truncate(position + 1);
        let with_tail = |cut: Segment| Segment {
            tail_bound_ns: whole.map_or(0.0, |whole| whole.bound_of(&cut.line)),
            ..cut
        };
        Closed {
            segment: self.segment().map(with_tail),
            ..closed
        }
    }

    /// Walks a corridor backwards from `next` into this run, to the checkpoint at which it closes.
    /// Only the first half of `next` is used, because its own end may hide the break after it.
    fn last_apart_from(&self, next: &Self) -> Option<usize> {
        let half = next
            .checkpoints
            .partition_point(|c| c.index <= (next.last().index / 2).max(LAST_CONFIRMING_INDEX));
        let theirs = next.checkpoints[..half]
            .iter()
            .rev()
            .filter_map(|checkpoint| {
                let (Gate { x, low, high }, origin) = (checkpoint.gate, next.origin);
                self.gate(
                    origin.counter.plus(x),
                    origin.low.plus(Span(low)),
                    origin.low.plus(Span(high)),
                )
            });
        let mut mirrored = theirs.map(|gate| Gate { x: -gate.x, ..gate });
        let mut corridor = Corridor::new(mirrored.next()?);
        mirrored.for_each(|gate| _ = corridor.narrow(gate));
        let closes = |checkpoint: &Checkpoint| {
            let gate = Gate {
                x: -checkpoint.gate.x,
                ..checkpoint.gate
            };
            gate.x <= corridor.last_x() || !corridor.narrow(gate)
        };
        self.checkpoints.iter().rposition(closes)
    }

    /// Blocks of about equal size that cover the run.
    fn even_blocks(&self) -> Vec<Block> {
        let last = self.last();
        let stride = stride(last.index);
        let is_edge = |c: &&Checkpoint| {
            let inner = c.index.is_multiple_of(stride) && c.index + stride / 2 < last.index;
            (inner && (c.index > 0 || stride == 1)) || c.index == last.index
        };
        blocks(self.checkpoints.iter().filter(is_edge))
    }

    /// The fitted segment. `None` if there is one sample only, or the clock does not advance.
    pub fn segment(&self) -> Option<Segment> {
        let last = self.checkpoints.get(1..)?.last()?;
        let fit = Regression::through(&self.even_blocks(), last.narrowest_ns as f64);
        let (span, middle) = (last.gate.x as f64, last.gate.x / 2);
        let ns_ref = self.origin.low.plus(Span::rounded(fit.at(middle as f64)));
        let line = Line::new(self.origin.counter.plus(middle), ns_ref, fit.slope)?;

        // If the clock is linear it is inside the corridor, which is widest at its ends.
        let from_corridor = [0, last.gate.x].map(|x| {
            let (lowest, highest) = last.extremes.range(x);
            (highest - fit.at(x as f64)).max(fit.at(x as f64) - lowest)
        });
        // If it bends a little, as a steered clock does, the corridor is deceptively narrow. It is
        // still inside the brackets, and the block means show how far those wander from the line.
        let wander = blocks(self.checkpoints.iter())
            .iter()
            .map(|block| {
                fit.residual(block).abs() - CHANCE_STANDARD_ERRORS * block.expected_error()
            })
            .fold(0.0, f64::max);
        let from_brackets = last.narrowest_ns as f64 / 2.0 + PEAK_PER_MEAN_WANDER * wander;
        let bound_ns = from_corridor[0].max(from_corridor[1]).max(from_brackets) + ROUNDING_NS;
        // The worst line runs from one side of the bound to the other.
        let bound_growth = 2.0 * bound_ns / span;

        // Timestamps are whole nanoseconds, so even a perfect fit leaves this much in doubt.
        let rounding = ROUNDING_SLOPE_NS / (span * (last.sums.samples as f64).sqrt());
        let unseen = UNSEEN_WANDER_PER_WIDTH * last.narrowest_ns as f64 / span;
        let slope_uncertainty = fit.slope_uncertainty.map_or(bound_growth, |u| {
            u.max(rounding).max(unseen).min(bound_growth)
        });
        let residuals = self
            .checkpoints
            .iter()
            .map(|c| c.gate.low.midpoint(c.gate.high) as f64 - fit.at(c.gate.x as f64));
        Some(Segment {
            line,
            counter_start: self.origin.counter,
            counter_end: self.origin.counter.plus(last.gate.x),
            during: Interval {
                min: self.origin.at,
                max: last.at.max(self.origin.at),
            },
            bound_ns,
            bound_growth,
            tail_bound_ns: bound_ns,
            offset_bound_ns: 0.0,
            rate_uncertainty: slope_uncertainty / fit.slope,
            residual_ns: median(residuals.map(f64::abs))?,
            samples: last.sums.samples,
            continues: false,
        })
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checkpoints_grow_with_the_logarithm_of_the_run() {
        let bracket = |i: i64| {
            let (low, high) = (Nanos(1000 * i - 40), Nanos(1000 * i + 40));
            Bracket {
                counter: Ticks(0).plus(2500 * i),
                low,
                high,
                at: low,
                weight: 1,
            }
        };
        let mut run = Run::new(bracket(0));
        assert!((1..1_000_000).all(|i| run.add(&bracket(i))));
        assert!(run.checkpoints.len() < 512, "{}", run.checkpoints.len());
        assert!((16..=33).contains(&run.even_blocks().len()));
        assert!((run.segment().unwrap().line.hz() - 2.5e9).abs() < 1e-3);
    }
}
