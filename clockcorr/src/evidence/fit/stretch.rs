//! Fits lines to a *stretch*, the selected samples from one jump of the clock to the next.
//!
//! The stretch is cut into *runs*, in each of which one line passes through every sample's bracket.
//! Each *gap* between two samples then becomes a *piece*, a line with an error bound, which
//! converts values. A piece takes its run's line, or the *chord* between its own two samples where
//! the clock curves. `fit/mod.rs` has the glossary.

use std::ops::Range;

use super::{
    Plan, SampleKind,
    corridor::straight_length,
    gaps::{self, Gap},
    pieces::Pieces,
    rule::{self, Chord},
    run::Run,
    select::Selected,
    stated::{Limit, LimitSource},
    summary::Summary,
};
use crate::{
    base::{
        Interval, Span, Ticks,
        arithmetic::round,
        limits::{FEWEST_ON_A_LINE, INTERRUPTED, LINE_WORTH, NEIGHBOURS, STRAIGHT_SHARE},
        stats::median,
    },
    conversion::{Line, Segment, Support},
    recording::observation::Sample,
};

/// Gaps are fitted this many at a time, with this many more on each side to judge them by.
const BATCH: usize = 4096;
const CONTEXT: usize = 512;

#[derive(Clone, Debug)]
pub struct StretchFit {
    /// Whether the clock is a time server's. Its sample is dated at the reply's arrival, and misses
    /// a step since the reply left, which was at most the bracket's width earlier.
    pub is_remote: bool,
    /// Where the samples first contradict the limit that the user stated, and the change of rate
    /// that they prove there, as a share of the rate.
    pub refuted_at: Option<(Ticks, f64)>,
    /// A run's line is used unless the chords' bounds are this many times narrower.
    line_worth: f64,
    samples: Vec<Sample>,
    /// For each of the `samples`, the gap that leads up to it.
    selected: Vec<Selected>,
    /// The gaps before this sample have been fitted.
    done: usize,
}

impl StretchFit {
    pub fn new(plan: &Plan) -> Self {
        Self {
            is_remote: plan.clock.is_server(),
            refuted_at: None,
            line_worth: match plan.input {
                SampleKind::Recording => LINE_WORTH,
                SampleKind::Brackets => 1.0,
                SampleKind::BareTimes => f64::INFINITY,
            },
            samples: Vec::new(),
            selected: Vec::new(),
            done: 0,
        }
    }

    pub fn samples(&self) -> &[Sample] {
        &self.samples
    }

    pub fn last_limit(&self) -> Option<Limit> {
        self.selected.last().map(|last| last.limit)
    }

    pub fn push(&mut self, selected: Selected, pieces: &mut Pieces, summary: &mut Summary) {
        self.samples.push(selected.end.sample);
        self.selected.push(selected);
        if self.samples.len() > self.done + BATCH + CONTEXT {
            let end = self.done + BATCH;
            self.fit(end, pieces, summary);
            self.samples.drain(..end - CONTEXT);
            self.selected.drain(..end - CONTEXT);
            self.done = CONTEXT;
        }
    }

    /// Fits the remaining gaps, and starts a new stretch. Returns how many samples are on no line.
    pub fn end(&mut self, rate: Option<f64>, pieces: &mut Pieces, summary: &mut Summary) -> u64 {
        let Some(&last) = self.samples.last() else {
            return 0;
        };
        let count = self.samples.len();
        let is_fitted = count > 1 && self.fit(count - 1, pieces, summary);
        if !is_fitted {
            let lone = lone(&last, rate);
            summary.note_piece(&lone);
            pieces.push(lone, None);
        }
        if self.is_remote {
            pieces.allow_jump(departure(&last, rate.unwrap_or(1.0)));
        }
        summary.end_stretch();
        self.samples.clear();
        self.selected.clear();
        self.done = 0;
        if is_fitted { 0 } else { count as u64 }
    }

    /// Fits the gaps up to the sample `end`. Returns whether the clock advanced in them.
    fn fit(&mut self, end: usize, pieces: &mut Pieces, summary: &mut Summary) -> bool {
        let whole = self.done..end;
        let mut gaps = gaps::of(&self.samples, &self.selected[1..], whole.clone());
        let is_users = |&index: &usize| self.selected[index + 1].limit.source == LimitSource::User;
        let refutation =
            |index: usize| Some((self.samples[index].counter, gaps[index].refuted_by?));
        self.refuted_at = (self.refuted_at).or(whole.clone().filter(is_users).find_map(refutation));
        let mut runs = Vec::new();
        while let start = runs
            .last()
            .map_or(whole.start, |run: &Range<usize>| run.end)
            && start < end
        {
            runs.push(start..start + (straight_length(&self.samples[start..=end]) - 1).max(1));
        }
        let (mut has_advanced, mut rising) = (false, None);
        for (index, run) in runs.iter().enumerate() {
            if self.fit_run(run, runs.get(index + 1), &mut gaps, pieces, summary) {
                has_advanced = true;
                continue;
            }
            let segment_of = |other: &Range<usize>| self.run(other.clone(), &gaps).segment();
            if let Some(other) = rising.get_or_insert_with(|| runs.iter().find_map(segment_of)) {
                self.cover(run, other, &gaps, pieces, summary);
                has_advanced = true;
            }
        }
        has_advanced
    }

    /// Gives pieces to gaps whose own line does not rise, as where a bracket is wider than its gap.
    /// The rule holds for any line, so they take the slope of an `other` run.
    fn cover(
        &self,
        run: &Range<usize>,
        other: &Segment,
        gaps: &[Gap],
        pieces: &mut Pieces,
        summary: &mut Summary,
    ) {
        for index in run.clone() {
            let (gap, from, to) = (&gaps[index], &self.samples[index], &self.samples[index + 1]);
            let mut piece = Segment {
                line: Line {
                    counter_ref: from.counter,
                    ns_ref: from.bracket().middle(),
                    ..other.line
                },
                counter_start: from.counter,
                counter_end: to.counter,
                during: Interval::between(from.at, to.at),
                support: gap.support.max(Support::Neighbours),
                continues: index > 0,
                ..*other
            };
            piece.set_bound(self.bound(&piece.line, index, gap));
            summary.note_piece(&piece);
            let share = gap.spread() / piece.line.ns_per_tick();
            pieces.push(piece, Some((gap.source, share)));
        }
    }

    /// Fits one run, and emits its pieces. Returns `false`, and emits none, if its line does not
    /// rise.
    fn fit_run(
        &mut self,
        run: &Range<usize>,
        next: Option<&Range<usize>>,
        gaps: &mut [Gap],
        pieces: &mut Pieces,
        summary: &mut Summary,
    ) -> bool {
        let by_chords: Vec<Gap> = gaps[run.clone()].to_vec();
        if run.len() >= 2 * NEIGHBOURS {
            // On a long straight run, changes of rate are mostly noise. Those at its ends are real.
            let inner = gaps[run.start + 2..run.end - 2].iter_mut();
            for gap in inner.filter(|gap| gap.support == Support::Line) {
                gap.shown *= STRAIGHT_SHARE;
            }
        }
        let certain = next.map_or(run.end, |next| self.last_apart_from(next));
        let core = self.core_of(run, certain, gaps);
        let mut fitted = self.run(core.clone(), gaps);
        if let Some(segment) = fitted.segment()
            && gaps::narrow(&mut self.samples, gaps, run.clone(), &segment.line)
        {
            fitted = self.run(core.clone(), gaps);
        }
        let Some(segment) = fitted.segment() else {
            return false;
        };
        let is_line = run.len() + 1 >= FEWEST_ON_A_LINE;
        let mut by_line = Vec::with_capacity(run.len());
        let (mut line_sum, mut chord_sum) = (0.0, 0.0);
        for (index, by_chord) in run.clone().zip(&by_chords) {
            let bound_ns = self.bound(&segment.line, index, &gaps[index]);
            by_line.push(bound_ns);
            if !by_chord.source.is_of_the_kernel() {
                let widest = self.samples[index]
                    .width()
                    .max(self.samples[index + 1].width());
                let spread = by_chord.spread();
                line_sum += bound_ns;
                chord_sum += rule::bound(widest.as_f64() / 2.0, spread, by_chord.ticks);
            }
        }
        // The line is the better estimate, but on a curve the chords have narrower bounds.
        let uses_line = is_line && line_sum <= chord_sum * self.line_worth * pieces.slack();
        for ((index, bound_ns), by_chord) in run.clone().zip(by_line).zip(&by_chords) {
            // Values beyond the stretch are estimated by its first or last piece.
            let is_at_an_end = index == 0 || index + 2 == self.samples.len();
            let [from, to] = [index, index + 1].map(|place| &self.samples[place]);
            let mut piece = Segment {
                counter_start: from.counter,
                counter_end: to.counter,
                during: Interval::between(from.at, to.at),
                bound_ns,
                support: by_chord.support,
                continues: index > 0,
                ..segment
            };
            let mut gap = gaps[index];
            if !(uses_line || (is_line && (gap.source.is_of_the_kernel() || is_at_an_end))) {
                gap = *by_chord;
                piece.line = Chord::new(from, to).line().unwrap_or(segment.line);
                piece.set_bound(self.bound(&piece.line, index, &gap));
            }
            if !is_line {
                piece.support = piece.support.max(Support::Neighbours);
            }
            if self.is_remote && piece.continues {
                let step_ns = rule::bend(by_chord.shown, gap.ticks);
                pieces.allow_step(departure(from, segment.line.ns_per_tick()), step_ns);
            }
            summary.note_piece(&piece);
            let share = gap.spread() / piece.line.ns_per_tick();
            pieces.push(piece, Some((gap.source, share)));
        }

        if run.start < core.start {
            summary.push_between(self.run(run.start..core.start, gaps));
        }
        if is_line {
            let changed = [run.start + 1, certain.min(run.end - 1)].map(|own| self.samples[own].at);
            summary.push_steady(fitted, segment, changed);
        } else {
            summary.push_between(fitted);
        }
        if core.end < run.end {
            summary.push_between(self.run(core.end..run.end, gaps));
        }
        true
    }

    fn bound(&self, line: &Line, index: usize, gap: &Gap) -> f64 {
        let [from, to] = [index, index + 1].map(|end| rule::far_end(line, &self.samples[end]));
        rule::bound(from.max(to), gap.spread(), gap.ticks)
    }

    /// The last sample that is surely not on the line of the `next` run. Only the first half of
    /// that run is used, because its own end may hide the change after it.
    fn last_apart_from(&self, next: &Range<usize>) -> usize {
        let from = next
            .end
            .min(next.start + (next.len() / 2).max(FEWEST_ON_A_LINE - 1));
        from.saturating_sub(straight_length(self.samples[..=from].iter().rev()))
    }

    /// Returns the gaps of a run that its line is fitted to. Left out are the samples after
    /// `certain`, which may follow the next line, and gaps at the ends whose bound is far above the
    /// median.
    fn core_of(&self, run: &Range<usize>, certain: usize, gaps: &[Gap]) -> Range<usize> {
        let mut core = run.clone();
        if run.len() < FEWEST_ON_A_LINE {
            return core;
        }
        // If most of the run could belong to the next, the clock is curving, and nothing is cut
        // off.
        let [start, pure, end] = [run.start, certain, run.end].map(|own| self.samples[own].counter);
        if pure >= start.midpoint(end) && certain > run.start {
            core.end = certain.min(run.end);
        }
        let reach = |index: usize| {
            let (gap, ends) = (&gaps[index], &self.samples[index..index + 2]);
            let widest = ends[0].width().max(ends[1].width()).as_f64();
            rule::bound(widest / 2.0, gap.spread(), gap.ticks)
        };
        let widest = 3.0 * INTERRUPTED * median(core.clone().map(reach)).unwrap_or(0.0);
        while core.len() > 1 && reach(core.start) > widest {
            core.start += 1;
        }
        while core.len() > 1 && reach(core.end - 1) > widest {
            core.end -= 1;
        }
        core
    }

    fn run(&self, range: Range<usize>, gaps: &[Gap]) -> Run {
        let mut run = Run::new(&self.samples[range.start], &self.selected[range.start]);
        for index in range {
            let (gap, selected) = (&gaps[index], &self.selected[index + 1]);
            let bend_ns = rule::bend(gap.spread(), gap.ticks);
            // A hole hides no jump if the samples around it keep to the user's limit.
            let support = match gap.source {
                LimitSource::User => Support::Line,
                _ => gap.support,
            };
            run.extend(&self.samples[index + 1], selected, bend_ns, support);
        }
        run
    }
}

/// Makes a piece of a single sample. Its bound holds only at that sample's counter value.
fn lone(sample: &Sample, rate: Option<f64>) -> Segment {
    let line = |rate| Line::new(sample.counter, sample.bracket().middle(), rate);
    let line = (rate.and_then(line).or_else(|| line(1.0))).expect("one is a valid rate");
    Segment {
        line,
        counter_start: sample.counter,
        counter_end: sample.counter,
        during: Interval::exactly(sample.at),
        bound_ns: rule::bound(rule::far_end(&line, sample), 0.0, 0.0),
        bound_growth: f64::INFINITY,
        offset: Interval::exactly(Span::ZERO),
        rate_uncertainty: f64::INFINITY,
        residual_ns: 0.0,
        samples: 1,
        support: Support::Neighbours,
        continues: false,
    }
}

/// Returns the earliest counter value at which a server's reply can have left.
fn departure(reply: &Sample, ns_per_tick: f64) -> Ticks {
    let ticks = round(reply.width().as_f64() / ns_per_tick);
    Ticks(reply.counter.0.saturating_sub_signed(ticks.max(1)))
}
