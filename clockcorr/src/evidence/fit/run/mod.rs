//! Consecutive brackets that one line passes through.
//!
//! A small change of rate takes a while to close the corridor, and the samples taken meanwhile
//! would bend the fit. So a run keeps checkpoints, dense for recent samples and ever sparser for
//! old ones, and is cut back to one of them once the next run shows where the change began.

mod estimate;

pub use self::estimate::RunFit;
use super::{
    Bracket, Mark,
    corridor::{Corridor, Gate, LIMIT},
    reach::Reach,
    regression::Sums,
};
use crate::{
    base::{Nanos, Span, Ticks, arithmetic::round},
    conversion::Segment,
};

/// Checkpoints per doubling of age. A break is located to within one part in this many of the time
/// it took to show, and the regression gets between this many blocks and twice as many.
const CHECKPOINTS_PER_OCTAVE: u64 = 16;
/// In a longer run, only knots get a checkpoint.
const SAMPLES_ALL_MARKED: u64 = 64;
/// Checkpoints are thinned in batches of this many.
const THINNING_INTERVAL: u64 = 64;
const MOST_GROWTH: usize = 48;

/// The index of the last checkpoint that even a short run lends to finding the break before it.
const LAST_LENT_INDEX: u64 = 3;
/// The state of a run just after one of its samples.
#[derive(Clone, Copy, Debug)]
struct Checkpoint {
    index: u64,
    gate: Gate,
    at: Nanos,
    sums: Sums,
    narrowest_ns: i64,
}

#[derive(Clone, Debug)]
pub struct Run {
    /// Gates are relative to this.
    origin: Bracket,
    corridor: Corridor,
    /// Of the brackets that are not wide.
    reach: Reach,
    sums: Sums,
    narrowest_ns: i64,
    checkpoints: Vec<Checkpoint>,
    /// The last sample, if it has no checkpoint yet, and whether it is to get one.
    unmarked: Option<(Gate, Nanos)>,
    is_due: bool,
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
    pub fn new(origin: Bracket, is_narrow: bool) -> Self {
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
            sums,
            narrowest_ns: gate.high,
        };
        let mut reach = Reach::default();
        if is_narrow {
            reach.add(gate, || None);
        }
        Self {
            origin,
            corridor: Corridor::new(gate),
            reach,
            sums,
            narrowest_ns: gate.high,
            checkpoints: vec![first],
            unmarked: None,
            is_due: false,
        }
    }

    pub fn first(&self) -> Mark {
        self.origin.mark()
    }

    /// A sample at least `knots` from the end, if the whole run has `of` knots.
    pub fn mark_before_end(&self, knots: u64, of: u64) -> Mark {
        let last = self.last().index;
        let index = last.saturating_sub((knots * last).div_ceil(of));
        let after = self.checkpoints.partition_point(|kept| kept.index <= index);
        let Checkpoint { gate, at, .. } = self.checkpoints[after - 1];
        Mark {
            counter: self.origin.counter.plus(gate.x),
            at,
        }
    }

    /// Its samples, if they are no more than `most` and each moved its end.
    pub fn few_samples(&self, most: u64) -> Option<Vec<Bracket>> {
        let bracket = |kept: &Checkpoint| Bracket {
            counter: self.origin.counter.plus(kept.gate.x),
            low: self.origin.low.plus(Span(kept.gate.low)),
            high: self.origin.low.plus(Span(kept.gate.high)),
            at: kept.at,
            ..self.origin
        };
        let are_few = self.samples() <= most && self.samples() == self.checkpoints.len() as u64;
        are_few.then(|| self.checkpoints.iter().map(bracket).collect())
    }

    pub fn narrowest_ns(&self) -> f64 {
        self.narrowest_ns as f64
    }

    pub fn samples(&self) -> u64 {
        self.sums.samples
    }

    /// The slope of the line in the middle of the corridor.
    pub fn rough_ns_per_tick(&self) -> Option<f64> {
        self.corridor.rough_slope()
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

    #[inline]
    fn gate_of(&self, bracket: &Bracket) -> Option<Gate> {
        self.gate(bracket.counter, bracket.low, bracket.high)
    }

    /// Takes a bracket beyond the last, unless no line passes through it and all earlier ones.
    #[inline]
    pub fn add(&mut self, bracket: &Bracket, is_narrow: bool, is_knot: bool) -> bool {
        let Some(gate) = self.gate_of(bracket) else {
            return false;
        };
        if !self.corridor.narrow(gate) {
            return false;
        }
        if is_narrow {
            self.reach.add(gate, || self.corridor.rough_slope());
        }
        // The last sample is marked only now: to read back sums that were just written is slow.
        if self.is_due {
            self.seal();
        }
        self.sums.add(gate, bracket.weight);
        self.narrowest_ns = self.narrowest_ns.min(gate.high - gate.low);
        self.unmarked = Some((gate, bracket.at));
        self.is_due = is_knot || self.sums.samples < SAMPLES_ALL_MARKED;
        true
    }

    /// Gives the last sample its checkpoint, so that the run can be fitted.
    #[inline]
    pub fn seal(&mut self) {
        let Some((gate, at)) = self.unmarked.take() else {
            return;
        };
        let index = self.last().index + 1;
        // Doubling would leave much unused, on each of a thousand tracks.
        if self.checkpoints.len() == self.checkpoints.capacity() {
            self.checkpoints
                .reserve_exact(self.checkpoints.len().min(MOST_GROWTH));
        }
        self.checkpoints.push(Checkpoint {
            index,
            gate,
            at,
            sums: self.sums,
            narrowest_ns: self.narrowest_ns,
        });
        if index.is_multiple_of(THINNING_INTERVAL) {
            self.thin_checkpoints(index);
        }
    }

    /// Takes a bracket that meets the corridor, without narrowing that or moving the run's end. A
    /// narrow one is not beyond that end.
    pub fn add_aside(&mut self, bracket: &Bracket, is_narrow: bool) -> bool {
        let Some(gate) = self.gate_of(bracket) else {
            return false;
        };
        if self.miss(bracket, None) != 0.0 {
            return false;
        }
        self.sums.add(gate, bracket.weight);
        if is_narrow {
            let (x, slope) = (self.corridor.last_x(), self.corridor.rough_slope());
            let rise = round((x - gate.x) as f64 * slope.unwrap_or(0.0));
            let [low, high] =
                [gate.low, gate.high].map(|y| y.saturating_add(rise).clamp(-LIMIT, LIMIT));
            self.reach.add(Gate { x, low, high }, || slope);
        }
        true
    }

    /// Lets a bracket count towards the estimate.
    pub fn count(&mut self, bracket: &Bracket) {
        if let Some(gate) = self.gate_of(bracket) {
            self.sums.add(gate, bracket.weight);
        }
    }

    /// How far above the corridor a bracket lies, in nanoseconds. A run of one sample is taken to
    /// have this `rate`.
    pub fn miss(&self, bracket: &Bracket, rate: Option<f64>) -> f64 {
        let Some(gate) = self.gate_of(bracket) else {
            return -(LIMIT as f64);
        };
        self.corridor.miss(gate).unwrap_or_else(|| {
            let (low, high) = gate.ends();
            let slope = rate.unwrap_or(0.0);
            (low.over(slope) - self.origin.width()).max(0.0) + high.over(slope).min(0.0)
        })
    }

    /// Drops the checkpoints that have reached their lifetime.
    #[inline(never)]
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

    /// The time of the last sample that is surely not on the line of `next`, and the fit up to it.
    pub fn before(&self, next: &Self) -> (Nanos, Option<Segment>) {
        let Some(position) = self.last_apart_from(next) else {
            return (self.origin.at, None);
        };
        let Checkpoint { index, at, .. } = self.checkpoints[position];
        // When most of a run could belong to the next, the clock is curving rather than breaking,
        // and there is no purer line to be had.
        if index < self.last().index / 2 {
            return (at, None);
        }
        let pure = self.fit_to(&self.checkpoints[..=position], None);
        (at, pure.map(|fit| fit.segment))
    }

    /// Walks a corridor backwards from `next` into this run, to the checkpoint at which it closes.
    /// Only the first half of `next` is used, because its own end may hide the break after it.
    fn last_apart_from(&self, next: &Self) -> Option<usize> {
        let half = next
            .checkpoints
            .partition_point(|c| c.index <= (next.last().index / 2).max(LAST_LENT_INDEX));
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
            gate.x > corridor.last_x() && !corridor.narrow(gate)
        };
        self.checkpoints.iter().rposition(closes)
    }
}

#[cfg(test)]
mod tests {
    use super::{estimate::even_blocks, *};

    #[test]
    fn checkpoints_grow_with_the_logarithm_of_the_run() {
        let bracket = |i: i64| {
            let (low, high) = (Nanos(1000 * i - 40), Nanos(1000 * i + 40));
            Bracket {
                cpu: 0,
                counter: Ticks(0).plus(2500 * i),
                low,
                high,
                at: low,
                weight: 1,
            }
        };
        let mut run = Run::new(bracket(0), true);
        assert!((1..1_000_000).all(|i| run.add(&bracket(i), true, true)));
        run.seal();
        assert!(run.checkpoints.len() < 512, "{}", run.checkpoints.len());
        assert!((16..=33).contains(&even_blocks(&run.checkpoints).len()));
        assert!((run.fit(None).unwrap().segment.line.hz() - 2.5e9).abs() < 1e-3);
    }
}
