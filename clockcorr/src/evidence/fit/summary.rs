//! Reduces a clock's fit to what the report shows, in bounded memory: a few *segments* (lines with
//! error bounds), and the *breaks* (jumps and changes of rate) between them.
//!
//! The input is *runs*, consecutive samples that one line passes through. A run is *steady* if it
//! is long enough to show a rate. Breaks are judged on the runs as they were fitted, and only then
//! are runs merged. `fit/mod.rs` has the glossary.

use super::{
    breaks::{Break, Breaks},
    run::Run,
};
use crate::{
    base::{
        Interval, Nanos, Span,
        limits::{FEWEST_ON_A_LINE, HOLE_PERIODS, SMALLEST_GLITCH_NS},
    },
    conversion::{Segment, Support},
};

/// A report shows no more segments than this. Conversions do not use segments.
const MOST_SEGMENTS: usize = 128;

/// One segment of the report.
#[derive(Clone, Debug)]
struct ReportedRun {
    /// The transition from the entry before. It is not shown, but a merged line's bound must cover
    /// it.
    lead: Option<Run>,
    run: Run,
    segment: Segment,
}

impl ReportedRun {
    fn append(&mut self, next: &Self) {
        for run in next.lead.iter().chain([&next.run]) {
            self.run.append(run);
        }
        if let Some(segment) = self.run.segment() {
            self.segment = Segment {
                continues: self.segment.continues,
                ..segment
            };
        }
    }
}

#[derive(Clone, Debug)]
pub struct Summary {
    pub breaks: Breaks,
    period: Span,
    entries: Vec<ReportedRun>,
    /// The transition since the last entry, and how many runs it has.
    lead: Option<Run>,
    runs_in_lead: usize,
    /// The longest run in the last entry, unless the clock has jumped since.
    longest: Option<Segment>,
    /// Any change of rate after the last entry came later than this.
    unchanged_until: Nanos,
    last_piece: Option<Segment>,
    /// The rate of the last steady run.
    steady_rate: Option<f64>,
}

impl Summary {
    pub fn new(period: Span) -> Self {
        Self {
            breaks: Breaks::default(),
            period,
            entries: Vec::new(),
            lead: None,
            runs_in_lead: 0,
            longest: None,
            unchanged_until: Nanos::default(),
            last_piece: None,
            steady_rate: None,
        }
    }

    /// Takes each piece of the fit, and lists a jump before a piece that does not continue the
    /// last.
    pub fn note_piece(&mut self, piece: &Segment) {
        if let Some(old) = self.last_piece.replace(*piece).filter(|_| !piece.continues) {
            let surer = std::cmp::min_by(&old, piece, |a, b| {
                a.bound_growth.total_cmp(&b.bound_growth)
            });
            let rate = self.steady_rate.unwrap_or(surer.line.ns_per_tick());
            self.breaks.push(Break::jump(&old, piece, rate));
        }
    }

    /// Takes a run that may be only the transition between two lines. Many in a row are a clock
    /// that keeps curving, and become a segment.
    pub fn push_between(&mut self, run: Run) {
        match &mut self.lead {
            Some(lead) => lead.append(&run),
            None => self.lead = Some(run),
        }
        self.runs_in_lead += 1;
        if self.runs_in_lead > 2 * FEWEST_ON_A_LINE {
            self.enter_lead();
        }
    }

    /// Takes a steady run. Its rate began before `changed[0]`, and ended after `changed[1]`.
    pub fn push_steady(&mut self, run: Run, segment: Segment, changed: [Nanos; 2]) {
        self.steady_rate = Some(segment.line.ns_per_tick());
        self.breaks.note_steady(&segment);
        self.enter(run, segment, changed, self.least_change_ns(&segment));
    }

    fn enter_lead(&mut self) {
        if let Some(run) = self.lead.take()
            && let Some(segment) = run.segment()
        {
            let changed = [segment.during.max, segment.during.min];
            self.enter(run, segment, changed, SMALLEST_GLITCH_NS);
        }
    }

    /// Returns the least [`divergence_ns`] that counts as a change of rate. A short run can owe its
    /// slope to one bad read that is too small to be called a glitch.
    fn least_change_ns(&self, segment: &Segment) -> f64 {
        if segment.during.width() < self.period * (2 * HOLE_PERIODS) {
            SMALLEST_GLITCH_NS
        } else {
            0.0
        }
    }

    /// Adds a run as a new entry if a slew or a jump precedes it, and otherwise merges it into the
    /// last.
    fn enter(&mut self, mut run: Run, segment: Segment, changed: [Nanos; 2], least_ns: f64) {
        run.shrink();
        let (lead, since) = (self.lead.take(), self.unchanged_until);
        let mut entry = ReportedRun { lead, run, segment };
        (self.runs_in_lead, self.unchanged_until) = (0, changed[1]);
        let Some(old) = self.longest.replace(segment) else {
            return self.add(entry);
        };
        let least_ns = least_ns.max(self.least_change_ns(&old));
        if differ_in_rate(&old, &segment, least_ns) {
            self.breaks.push(Break::slew(
                &old,
                &segment,
                Interval::between(since, changed[0]),
            ));
            entry.segment.continues = true;
            self.add(entry);
        } else if least_ns == 0.0 && is_jump_in_a_hole(&old, &entry) {
            self.breaks
                .push(Break::jump(&old, &segment, old.line.ns_per_tick()));
            self.add(entry);
        } else if let Some(last) = self.entries.last_mut() {
            last.append(&entry);
            if old.ticks() > segment.ticks() {
                self.longest = Some(old);
            }
        }
    }

    pub fn end_stretch(&mut self) {
        if self.longest.is_none() || self.runs_in_lead > 2 {
            self.enter_lead();
        }
        (self.lead, self.runs_in_lead, self.longest) = (None, 0, None);
    }

    /// Appends an entry. Past [`MOST_SEGMENTS`], it merges the two neighbours whose lines differ
    /// least. If jumps part them all, it drops the shortest entry, though never the first or the
    /// last two.
    fn add(&mut self, entry: ReportedRun) {
        self.entries.push(entry);
        if self.entries.len() <= MOST_SEGMENTS {
            return;
        }
        let segment = |index: usize| &self.entries[index].segment;
        let cost = |index: usize| {
            let (old, new) = (segment(index - 1), segment(index));
            divergence_ns(old, new) + old.bound_ns.max(new.bound_ns)
        };
        let joinable = (1..MOST_SEGMENTS).filter(|&index| segment(index).continues);
        let costs = joinable.map(|index| (cost(index), index));
        if let Some((_, index)) = costs.min_by(|a, b| a.0.total_cmp(&b.0)) {
            let next = self.entries.remove(index);
            self.entries[index - 1].append(&next);
        } else {
            let shortest =
                (1..MOST_SEGMENTS - 1).min_by_key(|&index| segment(index).during.width());
            self.entries.remove(shortest.unwrap_or(0));
        }
    }

    pub fn segments(&self) -> Vec<Segment> {
        self.entries.iter().map(|entry| entry.segment).collect()
    }
}

/// Returns `|difference of the rates| * length of the shorter segment`, in nanoseconds.
fn divergence_ns(one: &Segment, other: &Segment) -> f64 {
    (one.line.ns_per_tick() - other.line.ns_per_tick()).abs() * one.ticks().min(other.ticks())
}

fn differ_in_rate(one: &Segment, other: &Segment, least_ns: f64) -> bool {
    divergence_ns(one, other) > one.bound_ns.max(other.bound_ns).max(least_ns)
}

/// Whether the lines on the two sides of a hole (a long gap without samples) are farther apart than
/// their bounds, at both its ends. Whole lines can show a jump too small for two samples to show.
fn is_jump_in_a_hole(old: &Segment, new: &ReportedRun) -> bool {
    let lead = new.lead.as_ref().and_then(Run::segment);
    let new = &new.segment;
    let apart = [old.counter_end, new.counter_start].map(|counter| {
        new.line.minus(&old.line, counter) / (old.bound_at(counter) + new.bound_at(counter))
    });
    lead.is_some_and(|lead| lead.support == Support::Hole && lead.counter_start == old.counter_end)
        && (apart.iter().all(|&apart| apart > 1.0) || apart.iter().all(|&apart| apart < -1.0))
}
