//! The selected samples from one jump to the next: the spread in each gap, the runs that a line
//! passes through, and the pieces that values are converted by.

use std::ops::Range;

use super::{
    Input, Plan,
    corridor::straight_length,
    limits::{FEWEST_ON_A_LINE, INTERRUPTED, NEIGHBOURS, STRAIGHT_SHARE},
    pieces::Pieces,
    rule::{self, Chord, Rate},
    run::Run,
    select::Selected,
    stated::LimitSource,
    summary::Summary,
};
use crate::{
    base::{Interval, Span, Ticks, arithmetic::round, stats::median},
    conversion::{Line, Segment, Support},
    recording::observation::Sample,
};

/// Gaps are fitted this many at a time, with this many more on each side to judge them by.
const BATCH: usize = 4096;
const CONTEXT: usize = 512;

/// What the rule is given for one gap.
#[derive(Clone, Copy, Debug)]
struct Gap {
    ticks: f64,
    source: LimitSource,
    /// The part of the spread that is stated, and the part that the samples show.
    stated: f64,
    shown: f64,
    support: Support,
}

#[derive(Clone, Debug)]
pub struct Stretch {
    /// A server's sample stands at the arrival of its reply, and knows nothing of a step since that
    /// left. It left at most the bracket's width earlier.
    pub is_remote: bool,
    /// A run's line is used unless the chords' bounds are this many times narrower.
    line_worth: f64,
    samples: Vec<Sample>,
    /// For each of those, the gap that leads up to it.
    selected: Vec<Selected>,
    /// The gaps before this sample have been fitted.
    done: usize,
}

impl Stretch {
    pub fn new(plan: &Plan) -> Self {
        Self {
            is_remote: plan.clock.is_server(),
            line_worth: match plan.input {
                Input::Recording => 1.0 + STRAIGHT_SHARE,
                Input::Brackets => 1.0,
                Input::BareTimes => f64::INFINITY,
            },
            samples: Vec::new(),
            selected: Vec::new(),
            done: 0,
        }
    }

    pub fn samples(&self) -> &[Sample] {
        &self.samples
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

    /// Fits the rest, and begins anew. Returns how many samples are on no line.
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
        let mut gaps = self.gaps(whole.clone());
        if self.done == 0 {
            self.narrow_end(&gaps, 0..=end);
        }
        if end + 1 == self.samples.len() {
            self.narrow_end(&gaps, (0..=end).rev());
        }
        let mut runs = Vec::new();
        while let start = runs
            .last()
            .map_or(whole.start, |run: &Range<usize>| run.end)
            && start < end
        {
            runs.push(start..start + (straight_length(&self.samples[start..=end]) - 1).max(1));
        }
        let mut has_advanced = false;
        for (index, run) in runs.iter().enumerate() {
            has_advanced |= self.fit_run(run, runs.get(index + 1), &mut gaps, pieces, summary);
        }
        has_advanced
    }

    /// The limit of each gap, by the index of its first sample. It is final in the `wanted` range.
    fn gaps(&self, wanted: Range<usize>) -> Vec<Gap> {
        let ends = self.samples.array_windows().zip(&self.selected[1..]);
        let as_stated = |([from, to], selected): (&[Sample; 2], &Selected)| {
            let (rate, limit) = (Rate::between(from, to), selected.limit);
            let fastest = rate.mean + rate.uncertainty;
            Gap {
                ticks: rate.ticks,
                source: limit.source,
                stated: limit.share * fastest + rule::spread_of_step(limit.stray_ns, rate.ticks),
                shown: 0.0,
                support: if selected.is_hole {
                    Support::Hole
                } else {
                    Support::Line
                },
            }
        };
        let mut gaps: Vec<Gap> = ends.map(as_stated).collect();
        let refuted: Vec<usize> = (0..gaps.len())
            .filter(|&gap| self.refutes(&gaps, gap))
            .collect();
        for gap in refuted {
            let nearby = gap.saturating_sub(NEIGHBOURS)..gaps.len().min(gap + NEIGHBOURS + 1);
            for other in &mut gaps[nearby] {
                other.source = LimitSource::Samples;
            }
        }
        for index in wanted.start..gaps.len().min(wanted.end + NEIGHBOURS) {
            if gaps[index].source == LimitSource::Samples {
                match rule::spread_shown(&self.samples, index) {
                    Some(shown) => gaps[index].shown = shown,
                    None => gaps[index].support = Support::Unbounded,
                }
            }
        }
        gaps
    }

    /// Whether the rate in a gap differs from the rate beside it by more than is stated for both.
    fn refutes(&self, gaps: &[Gap], gap: usize) -> bool {
        if gaps[gap].source >= LimitSource::Thinning {
            return false;
        }
        let own = Rate::between(&self.samples[gap], &self.samples[gap + 1]);
        [(gap, -own.ticks), (gap + 1, own.ticks)]
            .into_iter()
            .any(|(from, stride)| {
                let Some(to) = rule::stride_from(&self.samples, from, stride) else {
                    return false;
                };
                let beside = Rate::between(&self.samples[from], &self.samples[to]);
                total_stated(&gaps[to.min(gap)..to.max(gap + 1)])
                    .is_some_and(|stated| own.distance(&beside) > stated)
            })
    }

    /// The samples at an end are selected for being there, however wide they are. Under a stated
    /// limit, the narrow ones farther in say more of the clock there than they do themselves.
    fn narrow_end(&mut self, gaps: &[Gap], inwards: impl Iterator<Item = usize>) {
        let inwards: Vec<usize> = inwards.take(2 * NEIGHBOURS).collect();
        let (outermost, far) = (inwards[0], inwards[inwards.len() - 1]);
        let Some(spread) = total_stated(&gaps[outermost.min(far)..outermost.max(far)]) else {
            return;
        };
        let outer = &inwards[..inwards.len() - 1];
        for (depth, &index) in outer.iter().enumerate() {
            for &near in &outer[depth + 1..] {
                let [far, near, own] = [far, near, index].map(|place| self.samples[place]);
                let carried = rule::carried(&far, &near, &own, spread);
                if carried.bracket().overlaps(own.bracket()) {
                    self.samples[index] = own.narrower(carried);
                }
            }
        }
    }

    /// Takes the gaps that one line passes through. Returns whether that line rises.
    fn fit_run(
        &self,
        run: &Range<usize>,
        next: Option<&Range<usize>>,
        gaps: &mut [Gap],
        pieces: &mut Pieces,
        summary: &mut Summary,
    ) -> bool {
        let by_chords: Vec<Gap> = gaps[run.clone()].to_vec();
        if run.len() >= 2 * NEIGHBOURS {
            for gap in gaps[run.clone()]
                .iter_mut()
                .filter(|gap| gap.support == Support::Line)
            {
                gap.shown *= STRAIGHT_SHARE;
            }
        }
        let certain = next.map_or(run.end, |next| self.last_apart_from(next));
        let core = self.core_of(run, certain, gaps);
        let fitted = self.run(core.clone(), gaps);
        let Some(segment) = fitted.segment() else {
            return false;
        };
        let is_line = run.len() + 1 >= FEWEST_ON_A_LINE;
        let mut by_line = Vec::with_capacity(run.len());
        let (mut line_sum, mut chord_sum) = (0.0, 0.0);
        for (index, by_chord) in run.clone().zip(&by_chords) {
            let bound_ns = self.bound(&segment.line, index, &gaps[index]);
            by_line.push(bound_ns);
            if by_chord.source == LimitSource::Samples {
                let widest = self.samples[index]
                    .width()
                    .max(self.samples[index + 1].width());
                let spread = by_chord.stated + by_chord.shown;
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
            let is_stated = gap.source != LimitSource::Samples;
            if !(uses_line || (is_line && (is_stated || is_at_an_end))) {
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
            let share = (gap.stated + gap.shown) / piece.line.ns_per_tick();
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
        rule::bound(from.max(to), gap.stated + gap.shown, gap.ticks)
    }

    /// The last sample that is surely not on the line of the `next` run. Only the first half of that
    /// run is used, because its own end may hide the change after it.
    fn last_apart_from(&self, next: &Range<usize>) -> usize {
        let from = next
            .end
            .min(next.start + (next.len() / 2).max(FEWEST_ON_A_LINE - 1));
        from.saturating_sub(straight_length(self.samples[..=from].iter().rev()))
    }

    /// The part of a run that its line is fitted to. It leaves out the samples after `certain`, which
    /// may follow the next line, and gaps at its ends that are far less sure than the rest.
    fn core_of(&self, run: &Range<usize>, certain: usize, gaps: &[Gap]) -> Range<usize> {
        let mut core = run.clone();
        if run.len() < FEWEST_ON_A_LINE {
            return core;
        }
        // If most of the run could belong to the next, the clock is curving and no part is purer.
        let [start, pure, end] = [run.start, certain, run.end].map(|own| self.samples[own].counter);
        if pure >= start.midpoint(end) && certain > run.start {
            core.end = certain.min(run.end);
        }
        let reach = |index: usize| {
            let (gap, ends) = (&gaps[index], &self.samples[index..index + 2]);
            let widest = ends[0].width().max(ends[1].width()).as_f64();
            rule::bound(widest / 2.0, gap.stated + gap.shown, gap.ticks)
        };
        let widest = 2.0 * INTERRUPTED * median(core.clone().map(reach)).unwrap_or(0.0);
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
            let bend_ns = rule::bend(gap.stated + gap.shown, gap.ticks);
            run.extend(&self.samples[index + 1], selected, bend_ns, gap.support);
        }
        run
    }
}

/// The spread over several gaps together, if it is stated for each.
fn total_stated(gaps: &[Gap]) -> Option<f64> {
    let stated = |gap: &Gap| (gap.source < LimitSource::Thinning).then_some(gap.stated);
    gaps.iter().map(stated).sum()
}

/// One sample, as a piece of this `rate` that must not be carried anywhere.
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

/// The earliest that a server's reply can have left.
fn departure(reply: &Sample, ns_per_tick: f64) -> Ticks {
    let ticks = round(reply.width().as_f64() / ns_per_tick);
    Ticks(reply.counter.0.saturating_sub_signed(ticks.max(1)))
}
