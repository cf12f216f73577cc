//! What a report says of a track: a few segments, and the breaks between them.
//!
//! Breaks are judged on the runs as they were fitted, and only then are runs merged.

mod entries;
mod outline;

use std::collections::VecDeque;

use self::entries::Entries;
use super::{
    breaks::{Break, Breaks, Change},
    cut::Cut,
    merge::merged,
};
use crate::{
    base::{Interval, Nanos},
    conversion::{Segment, Support},
};

/// Any two samples lie on a line, and three often do. A run of fewer knots than this may only be the
/// way from one line to the next.
const FEWEST_KNOTS: u64 = 4;
/// More such runs in a row than this are a clock that keeps bending, and are shown together.
const MOST_PASSING_RUNS: usize = 3;
/// A run of fewer knots can owe its slope to one bad read, which is off by less than this.
const SURE_KNOTS: u64 = 16;
const BAD_READ_NS: f64 = 500.0;
/// The runs at each end that are kept as they were fitted, for comparing CPUs.
const RUNS_AT_AN_END: usize = 16;

/// A segment as it was fitted, and the knots that it rests on.
#[derive(Clone, Copy, Debug)]
struct Witness {
    segment: Segment,
    knots: u64,
}

#[derive(Clone, Debug)]
pub struct Summary {
    entries: Entries,
    breaks: Breaks,
    /// It is not entered until the next long run shows where it really ended.
    waiting: Option<Box<Cut>>,
    /// The short runs since then.
    passing: Vec<Segment>,
    /// What has been passed over since the last entry.
    lead: Vec<Segment>,
    /// The longest run in the last entry, unless the clock has jumped since.
    witness: Option<Witness>,
    /// The break after the last entry came later than this.
    certain_until: Nanos,
    /// The end of the last run, and the slope of the last long one.
    last_piece: Option<Segment>,
    steady_rate: Option<f64>,
    /// The highest rate that a long run was surely under, and the lowest that one was surely over.
    rates: Interval<f64>,
    first_runs: Vec<Segment>,
    last_runs: VecDeque<Segment>,
}

/// The result.
#[derive(Clone, Debug, Default)]
pub struct Summarised {
    pub segments: Vec<Segment>,
    pub breaks: Breaks,
    /// The first and last few runs, unmerged.
    pub end_runs: Vec<Segment>,
    /// How far the rate is proven to have varied, as a share of it.
    pub rate_range: f64,
}

impl Summary {
    pub fn new(most_segments: usize) -> Self {
        Self {
            entries: Entries::new(most_segments),
            breaks: Breaks::default(),
            waiting: None,
            passing: Vec::new(),
            lead: Vec::new(),
            witness: None,
            certain_until: Nanos::default(),
            last_piece: None,
            steady_rate: None,
            rates: Interval {
                min: f64::MAX,
                max: 0.0,
            },
            first_runs: Vec::new(),
            last_runs: VecDeque::new(),
        }
    }

    pub fn set_most_segments(&mut self, most: usize) {
        self.entries.set_most(most);
    }

    /// Takes a run that has pieces.
    pub fn push(&mut self, cut: Cut) {
        let is_long = cut.knots >= FEWEST_KNOTS;
        if !cut.pieces[0].continues {
            self.end_stretch();
            self.jump_to(&cut);
        }
        self.last_piece = cut.pieces.last().copied();
        let Some(mut segment) = cut.cover(&cut.pieces).filter(|_| !cut.is_lone()) else {
            return;
        };
        segment.samples = cut.base.samples;
        if is_long {
            let (rate, doubt) = (cut.base.line.ns_per_tick(), cut.base.bound_growth);
            self.rates.min = self.rates.min.min(rate + doubt);
            self.rates.max = self.rates.max.max(rate - doubt);
            self.steady_rate = Some(rate);
            self.enter_waiting(Some(&cut));
            self.lead.append(&mut self.passing);
            self.waiting = Some(Box::new(cut));
            return;
        }
        self.keep_unmerged(segment);
        self.passing.push(segment);
        if self.passing.len() > MOST_PASSING_RUNS {
            self.enter_waiting(None);
            self.enter_passing();
        }
    }

    fn jump_to(&mut self, cut: &Cut) {
        let Some(old) = self.last_piece else { return };
        let own_rate = cut.base.line.ns_per_tick();
        let rate = match self.steady_rate {
            Some(rate) => rate,
            None if !cut.is_lone() => own_rate,
            None => old.line.ns_per_tick(),
        };
        self.breaks.push(Break::jump(&old, &cut.pieces[0], rate));
    }

    fn end_stretch(&mut self) {
        self.enter_waiting(None);
        if self.witness.is_none() || self.passing.len() > 1 {
            self.enter_passing();
        }
        self.passing.clear();
        self.lead.clear();
        self.witness = None;
    }

    /// Enters the waiting run without its edges: the patches at its ends, and the samples that might
    /// as well belong to the `next` run.
    fn enter_waiting(&mut self, next: Option<&Cut>) {
        let Some(cut) = self.waiting.take() else {
            return;
        };
        let is_plain = |piece: &Segment| piece.bound_ns <= cut.base.bound_ns + 0.5;
        let pieces = &cut.pieces[..];
        let inner = match (
            pieces.iter().position(is_plain),
            pieces.iter().rposition(is_plain),
        ) {
            (Some(first), Some(last)) if cut.straight_bound_ns.is_none() => first..last + 1,
            _ => 0..pieces.len(),
        };
        let Some(mut core) = cut.cover(&pieces[inner.clone()]) else {
            return;
        };
        core.samples = cut.base.samples;
        if let Some(bound_ns) = cut.straight_bound_ns {
            core.set_bound(bound_ns);
            core.support = Support::Line;
        }
        let mut tail = Vec::new();
        let mut certain_until = cut.run.mark_before_end(1, cut.knots).at;
        if let Some(next) = next {
            let (until, pure) = cut.run.before(&next.run);
            certain_until = until;
            if let Some((part, rest)) = pure.and_then(|pure| split(&core, &pure)) {
                core = part;
                tail.push(rest);
            }
        }
        tail.extend(cut.cover(&pieces[inner.end..]));

        self.lead.extend(cut.cover(&pieces[..inner.start]));
        self.keep_unmerged(core);
        let witness = Witness {
            segment: core,
            knots: cut.knots,
        };
        self.enter(witness, cut.second.at);
        (self.lead, self.certain_until) = (tail, certain_until);
    }

    fn enter_passing(&mut self) {
        if let Some(segment) = merged(&std::mem::take(&mut self.passing)) {
            self.enter(Witness { segment, knots: 0 }, segment.during.max);
            self.certain_until = segment.during.min;
        }
    }

    /// Any change of rate that led to `new` came before `latest`.
    fn enter(&mut self, new: Witness, latest: Nanos) {
        let lead = std::mem::take(&mut self.lead);
        let mut shown = new.segment;
        let Some(old) = self.witness.replace(new) else {
            shown.continues = false;
            return self.entries.push(None, shown);
        };
        if let Some(jump) = jump_in_a_hole(&old, &lead, &new) {
            self.breaks.push(jump);
            shown.continues = false;
            return self.entries.push(None, shown);
        }
        shown.continues = true;
        self.entries.push(merged(&lead), shown);
        if differ_in_rate(&old, &new) {
            self.breaks.push(Break {
                during: Interval::between(self.certain_until, latest),
                change: Change::Slew {
                    ppb: shown.drift_ppb(old.segment.line.hz()),
                    count: 1,
                },
                cpu: None,
            });
        } else {
            self.entries.join_last();
            if old.segment.ticks() > shown.ticks() {
                self.witness = Some(old);
            }
        }
    }

    fn keep_unmerged(&mut self, segment: Segment) {
        if self.first_runs.len() < RUNS_AT_AN_END {
            return self.first_runs.push(segment);
        }
        if self.last_runs.len() == RUNS_AT_AN_END {
            self.last_runs.pop_front();
        }
        self.last_runs.push_back(segment);
    }

    pub fn finish(mut self) -> Summarised {
        self.end_stretch();
        self.first_runs.extend(self.last_runs);
        Summarised {
            segments: self.entries.finish(),
            breaks: self.breaks,
            end_runs: self.first_runs,
            rate_range: (self.rates.max / self.rates.min - 1.0).max(0.0),
        }
    }
}

/// `core` up to the end of `pure`, on the line that was fitted to that alone, and the rest of it.
fn split(core: &Segment, pure: &Segment) -> Option<(Segment, Segment)> {
    if pure.counter_end <= core.counter_start || pure.counter_end >= core.counter_end {
        return None;
    }
    let (mut start, mut rest) = (*core, *core);
    (start.counter_end, start.during.max) = (pure.counter_end, pure.during.max);
    (rest.counter_start, rest.during.min) = (pure.counter_end, pure.during.max);
    rest.samples = core.samples.saturating_sub(pure.samples);
    let mut part = Segment {
        line: pure.line,
        rate_uncertainty: pure.rate_uncertainty,
        residual_ns: pure.residual_ns,
        samples: pure.samples,
        ..start
    };
    part.set_bound(start.bound_of(&pure.line));
    Some((part, rest))
}

/// Whether the shorter of the two leaves the other's slope by more than their brackets explain.
fn differ_in_rate(old: &Witness, new: &Witness) -> bool {
    let (one, other) = (&old.segment, &new.segment);
    let slopes_apart = (one.line.ns_per_tick() - other.line.ns_per_tick()).abs();
    let least_ns = if old.knots.min(new.knots) < SURE_KNOTS {
        BAD_READ_NS
    } else {
        0.0
    };
    slopes_apart * one.ticks().min(other.ticks()) > one.bound_ns.max(other.bound_ns).max(least_ns)
}

/// Two samples are too unsure of the rate to show a small jump across a hole. Two lines are not.
fn jump_in_a_hole(old: &Witness, lead: &[Segment], new: &Witness) -> Option<Break> {
    let is_hole = lead.iter().any(|part| part.support == Support::Hole);
    let (one, other) = (&old.segment, &new.segment);
    let is_next = lead.first()?.counter_start == one.counter_end;
    if !is_hole || !is_next || old.knots.min(new.knots) < SURE_KNOTS || differ_in_rate(old, new) {
        return None;
    }
    let apart = [one.counter_end, other.counter_start].map(|counter| {
        let tolerance = one.bound_at(counter) + other.bound_at(counter);
        other.line.minus(&one.line, counter) / tolerance
    });
    let is_apart =
        apart.iter().all(|&apart| apart > 1.0) || apart.iter().all(|&apart| apart < -1.0);
    let longer = if one.ticks() < other.ticks() {
        other
    } else {
        one
    };
    is_apart.then(|| Break::jump(one, other, longer.line.ns_per_tick()))
}
