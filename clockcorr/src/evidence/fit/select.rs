//! Selects the samples between which error bounds are computed.
//!
//! The bound in `rule.rs` holds for any subset of the samples. It grows with the width of their
//! *brackets* (the intervals that contain the clock) and with the *gap* between them, so each next
//! sample is the one that makes the bound narrowest. A sample is passed over only if it agrees with
//! the *chord*, the line between the selected ones. It then still counts in the regression.
//! `fit/mod.rs` has the glossary.

use super::{
    Plan, SampleKind,
    regression::{BLOCKS, Block, Weighted},
    rule::{self, Chord, Rate},
    stated::{Limit, LimitSource, StatedLimits},
};
use crate::{
    base::{
        Interval, Span,
        limits::{
            FEWEST_ON_A_LINE, HOLE_PERIODS, INTERRUPTED, NEGLIGIBLE, SELECTION_SPACING, SMALL_SLEW,
        },
    },
    recording::observation::Sample,
};

/// The most samples that one selection chooses from. It bounds the memory.
const MOST_CANDIDATES: usize = 1024;

/// A selected sample, and the gap that leads up to it.
#[derive(Clone, Debug)]
pub struct Selected {
    pub end: Weighted,
    pub limit: Limit,
    pub is_hole: bool,
    /// The greatest distance from the chord to the middle of a bracket that was passed over.
    /// Unusually wide brackets do not count, and it is zero where the kernel limits the rate.
    pub inside_ns: f64,
    /// The samples that were passed over, averaged for the regression.
    pub blocks: Vec<Block>,
    /// The samples that were passed over and that the stability statistics use.
    pub for_phase: Vec<Sample>,
}

#[derive(Clone, Debug)]
pub struct Selector {
    plan: Plan,
    last: Option<Weighted>,
    /// The rate in the gap before `last`, in nanoseconds per tick.
    rate: f64,
    waiting: Vec<Weighted>,
    /// How many samples at the start of `waiting` have been selected or passed over.
    taken: usize,
    /// How many samples the next selection considers. It halves when the clock is not straight, and
    /// doubles when it is.
    candidates: usize,
    seen: usize,
}

impl Selector {
    pub fn new(plan: Plan) -> Self {
        Self {
            plan,
            last: None,
            rate: 0.0,
            waiting: Vec::new(),
            taken: 0,
            candidates: FEWEST_ON_A_LINE,
            seen: 0,
        }
    }

    pub fn extend(&mut self, samples: impl IntoIterator<Item = Weighted>) {
        self.waiting.drain(..std::mem::take(&mut self.taken));
        self.waiting.extend(samples);
    }

    /// Returns the next selected sample, or `None` if more must come first. `are_last` says that
    /// none will.
    pub fn next(&mut self, limits: &StatedLimits, are_last: bool) -> Option<Selected> {
        let Some(Weighted { sample: last, .. }) = self.last else {
            self.waiting.get(self.taken)?;
            return Some(self.take(0, limits));
        };
        // A slow counter repeats its value, and CPUs that sample together arrive out of order.
        let adds_nothing = |own: &Weighted| {
            let sample = &own.sample;
            let apart_ns =
                sample.middle_since(&last) - self.rate * sample.counter.ticks_since(last.counter);
            (sample.counter == last.counter || (sample.counter < last.counter && !own.went_back))
                && 2.0 * apart_ns.abs() <= (sample.width() + last.width()).as_f64()
        };
        while self.waiting.get(self.taken).is_some_and(adds_nothing) {
            self.taken += 1;
        }
        let waiting = &self.waiting[self.taken..];
        waiting.first()?;
        let costs = Costs::after(&last, &self.plan, limits);
        let too_near = costs.too_near(&waiting[..waiting.len().min(MOST_CANDIDATES - 1)]);
        let mut candidates = self.candidates.max(too_near + 1);
        if waiting.len() < candidates && !are_last {
            return None;
        }
        // Without a third sample, nothing would show how the clock bends.
        let reserved = usize::from(self.seen == 1 && are_last) * waiting.len() / 2;
        candidates = candidates.min(waiting.len() - reserved).max(1);
        let passed = loop {
            let passed = costs.cheapest(&waiting[..candidates], too_near);
            if costs.may_pass_over(&waiting[..passed], &waiting[passed]) {
                break passed;
            }
            candidates = passed.div_ceil(2);
            if passed > too_near {
                candidates = candidates.max(too_near + 1);
            }
        };
        self.candidates = (2 * candidates).min(MOST_CANDIDATES);
        Some(self.take(passed, limits))
    }

    /// Passes over `passed` waiting samples, and selects the one after them.
    fn take(&mut self, passed: usize, limits: &StatedLimits) -> Selected {
        let (passed, rest) = self.waiting[self.taken..].split_at(passed);
        let end = rest[0];
        let start = self.last.replace(end).unwrap_or(end);
        let last = &start.sample;
        let during = Interval::between(last.at, end.sample.at);
        let mut limit = limits.limit(self.plan.clock, during);
        // The user's limit is for two neighbouring samples of any CPUs, and the spreads of gaps
        // add.
        if limit.source == LimitSource::User {
            limit.share *= f64::from(end.place.wrapping_sub(start.place));
        }
        self.seen += passed.len() + 1;
        self.taken += passed.len() + 1;
        if end.sample.counter > last.counter {
            self.rate = Rate::between(last, &end.sample).mean;
        }
        let (hole, mut latest) = (self.plan.period * HOLE_PERIODS, last.at);
        let follows_hole = |own: &Weighted| {
            own.sample
                .at
                .since(std::mem::replace(&mut latest, own.sample.at))
                > hole
        };
        let has_hole = during.width() > hole && passed.iter().chain([&end]).any(follows_hole);
        let chord = Chord::new(last, &end.sample);
        let plain_ns = INTERRUPTED * last.width().max(end.sample.width()).as_f64();
        // Further samples of one counter value show only how long its tick is.
        let by_value = passed.chunk_by(|one, next| one.sample.counter == next.sample.counter);
        let inside = (by_value.map(|same| &same[0].sample))
            .filter(|own| !limit.source.is_of_the_kernel() && own.width().as_f64() <= plain_ns);
        let for_phase = passed.iter().filter(|own| own.is_for_phase);
        Selected {
            end,
            limit,
            is_hole: has_hole && limit.source != LimitSource::Thinning,
            inside_ns: (inside.map(|own| chord.height(own).abs())).fold(0.0, f64::max),
            blocks: (passed.chunks(self.seen.div_ceil(2 * BLOCKS)).map(Block::of)).collect(),
            for_phase: for_phase.map(|own| own.sample).collect(),
        }
    }
}

/// What each candidate for the sample after `last` would cost in width of the bound.
struct Costs<'a> {
    last: &'a Sample,
    limit: Limit,
    /// All gaps up to this long cost the same.
    spacing: Span,
    /// The sampling period. It is `None` for a table of brackets, whose rows may come in bursts.
    period: Option<Span>,
    /// The longest gap to consider. It ends where the stated limit changes.
    longest: Span,
}

impl<'a> Costs<'a> {
    fn after(last: &'a Sample, plan: &Plan, limits: &StatedLimits) -> Self {
        let limit = limits.limit(plan.clock, Interval::exactly(last.at));
        let period = (plan.input != SampleKind::Brackets).then_some(plan.period);
        let negligible_ns = NEGLIGIBLE * last.width().as_f64();
        let cheap = |share| Span::rounded(negligible_ns / rule::bend(share, 1.0));
        let spacing = match period {
            Some(period) if limit.source.is_of_the_kernel() => {
                cheap(limit.share).min(SELECTION_SPACING).max(period)
            }
            Some(period) => period,
            None => cheap(SMALL_SLEW).min(plan.period),
        };
        let farthest = spacing.max(plan.period) * HOLE_PERIODS;
        let reach = Interval::between(last.at, last.at.plus(farthest));
        Self {
            last,
            limit,
            spacing,
            period,
            longest: limits.steady_until(plan.clock, reach).since(last.at),
        }
    }

    /// Counts the leading samples that are too near to `last` to give a rate.
    fn too_near(&self, samples: &[Weighted]) -> usize {
        let is_near = |Weighted { sample, .. }: &&Weighted| match self.period {
            Some(period) => sample.at.since(self.last.at).abs() < Span(period.0 / 2),
            None => sample.bracket().overlaps(self.last.bracket()),
        };
        samples.iter().take_while(is_near).count()
    }

    /// Returns the index of the candidate of least cost, or zero if none qualifies.
    fn cheapest(&self, candidates: &[Weighted], too_near: usize) -> usize {
        let gap = |own: &Weighted| own.sample.at.since(self.last.at);
        let in_reach = candidates.partition_point(|own| gap(own) <= self.longest);
        let in_reach = &candidates[..in_reach.max(too_near + 1).min(candidates.len())];
        let free = in_reach.partition_point(|own| gap(own) <= self.spacing);
        let first = if self.period.is_some() {
            let shortest = in_reach
                .last()
                .map_or(0, |own| gap(own).min(self.spacing).0 / 2);
            in_reach.partition_point(|own| gap(own).0 < shortest)
        } else {
            too_near.min(in_reach.len() - 1)
        };
        let (mut best, mut least) = (0, f64::MAX);
        let mut narrowest_ns = self.last.width().as_f64();
        for (index, own) in in_reach.iter().enumerate().skip(first) {
            let (width_ns, gap) = (own.sample.width().as_f64(), gap(own));
            let rows = if index < free / 2 {
                2
            } else {
                (index + 1).saturating_sub(free) + free.min(1)
            };
            // No later sample is likely to be so much narrower that it would do better.
            narrowest_ns = narrowest_ns.min(width_ns);
            if self.cost((1.0 - NEGLIGIBLE) * narrowest_ns, gap, rows) > least {
                break;
            }
            let cost = self.cost(width_ns, gap, rows);
            if cost <= least && own.sample.counter > self.last.counter {
                (best, least) = (index, cost);
            }
        }
        best
    }

    /// Returns a candidate's cost, by the first of these that applies:
    ///
    /// - A table of brackets: `width * rows^2`, since a curve leaves its chord by the square of the
    ///   gap. `rows` is the gap in rows. Rows within `spacing` count as one, except that the first
    ///   half of them count as two, so that they are passed over.
    /// - A rate that the kernel limits: `width / 2 + spread * gap / 4`, which is the bound itself.
    /// - Any other clock: `width * gap`.
    #[inline]
    fn cost(&self, width_ns: f64, gap: Span, rows: usize) -> f64 {
        let gap_ns = gap.max(self.spacing).as_f64();
        if self.period.is_none() {
            width_ns * (rows as f64).powi(2)
        } else if self.limit.source.is_of_the_kernel() {
            width_ns / 2.0 + rule::bend(self.limit.share, gap_ns)
        } else {
            width_ns * gap_ns
        }
    }

    /// Whether the samples agree with the chord to `end`. The kernel's clocks are straight, so the
    /// chord itself must meet each bracket. Others need only meet some line through both ends.
    fn may_pass_over(&self, passed: &[Weighted], end: &Weighted) -> bool {
        let chord = Chord::new(self.last, &end.sample);
        if self.limit.source.is_of_the_kernel() {
            let mut samples = passed.iter().map(|own| &own.sample);
            samples.all(|sample| 2.0 * chord.height(sample).abs() <= sample.width().as_f64())
        } else {
            // Beyond the chord's ends, wide brackets would allow even a line that falls.
            let agrees = |own: &Weighted| {
                let (sample, end) = (&own.sample, &end.sample);
                let is_reversed = |low: &Sample, high: &Sample| {
                    low.counter < high.counter && low.before > high.after
                };
                !(own.went_back || is_reversed(sample, self.last) || is_reversed(end, sample))
                    && chord.miss(sample) == 0.0
            };
            passed.iter().all(|own| agrees(own) && !end.went_back)
        }
    }
}
