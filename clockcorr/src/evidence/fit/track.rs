//! Takes one ordered stream of samples, of one CPU or of all, through the stages of the fit.
//!
//! Samples are selected, and then screened for *glitches* (single bad samples) and *jumps* (steps
//! of the clock or the counter). Those that pass join the current *stretch*, which a jump ends. The
//! results are the *pieces* that convert values, and a summary for the report. `fit/mod.rs` has the
//! glossary.

use std::collections::VecDeque;

use super::{
    Plan, SampleKind,
    pieces::Pieces,
    regression::Weighted,
    rule::{self, Rate},
    screen::{self, Screening},
    select::{Selected, Selector},
    stated::{LimitSource, StatedLimits},
    stretch::StretchFit,
    summary::Summary,
};
use crate::{
    base::{
        Nanos, Ticks,
        limits::{
            CRYSTAL_DRIFT, CRYSTAL_WANDER, NEGLIGIBLE, NEIGHBOURS, OUTSTANDING, USUAL_STEERING,
        },
    },
    evidence::{caps::note, phase::Phase},
    recording::observation::Sample,
};

/// A lone sample far from the line that the samples on both sides of it follow.
#[derive(Clone, Copy, Debug)]
pub struct Outlier {
    pub cpu: u16,
    pub at: Nanos,
    pub counter: Ticks,
    /// How much later the clock read than the line predicts.
    pub miss_ns: f64,
}

/// The samples that no line passes through.
#[derive(Clone, Debug, Default)]
pub struct Misfits {
    /// Some of the `glitches`.
    pub outliers: Vec<Outlier>,
    pub glitches: u64,
    /// Glitches, samples between two jumps, and those of a clock that stood still.
    pub rejected: u64,
    /// Samples at which the rate changed by more than a daemon usually steers.
    pub erratic: u64,
}

#[derive(Clone, Debug)]
pub struct Track {
    plan: Plan,
    selector: Selector,
    /// Selected samples that wait for the [`NEIGHBOURS`] later ones by which they are screened.
    unscreened: VecDeque<Selected>,
    /// The latest rates that passed the screen, the newest last.
    rates: Vec<Rate>,
    pub stretch: StretchFit,
    pub pieces: Pieces,
    pub summary: Summary,
    pub misfits: Misfits,
    pub phase: Option<Box<Phase>>,
}

impl Track {
    pub fn new(plan: &Plan) -> Self {
        Self {
            plan: *plan,
            selector: Selector::new(*plan),
            unscreened: VecDeque::new(),
            rates: Vec::new(),
            stretch: StretchFit::new(plan),
            pieces: Pieces::new(plan),
            summary: Summary::new(plan.period),
            misfits: Misfits::default(),
            phase: None,
        }
    }

    /// Returns the mean rate over the samples held since the last jump, in nanoseconds per tick.
    pub fn rough_rate(&self) -> Option<f64> {
        match self.stretch.samples() {
            [first, .., last] => Some(Rate::between(first, last).mean),
            _ => self.rates.last().map(|rate| rate.mean),
        }
    }

    pub fn push(
        &mut self,
        samples: impl IntoIterator<Item = Weighted>,
        limits: &StatedLimits,
        are_last: bool,
    ) {
        self.selector.extend(samples);
        while let Some(selected) = self.selector.next(limits, are_last) {
            self.unscreened.push_back(selected);
            if self.unscreened.len() > NEIGHBOURS {
                self.screen_next();
            }
        }
        if are_last {
            while !self.unscreened.is_empty() {
                self.screen_next();
            }
            self.end_stretch(None);
        }
    }

    fn screen_next(&mut self) {
        let Some(selected) = self.unscreened.pop_front() else {
            return;
        };
        let Some(&from) = self.stretch.samples().last() else {
            return self.take(selected);
        };
        let sample = &selected.end.sample;
        let later = self.unscreened.iter().map(|own| &own.end.sample);
        let screening = screen::judge(&self.rates, &from, sample, later);
        let is_explained = self.is_explained(&from, &selected, screening);
        let joined = screen::rate_of(&from, sample).filter(|_| is_explained);
        match joined.map_or(screening, Screening::Joined) {
            Screening::Joined(rate) => {
                self.note_rate(rate);
                self.take(selected);
            }
            Screening::Glitch { miss_ns } => {
                self.note_glitch(sample, miss_ns);
                self.leave_out(&from, selected);
            }
            Screening::Late => self.leave_out(&from, selected),
            // Two samples of one moment show no rate. If the clock did jump, the next gap shows it
            // too.
            Screening::Jump {
                rate: Some(rate), ..
            } if self.are_simultaneous(&from, sample, rate) => {
                self.leave_out(&from, selected);
            }
            Screening::Jump { rate, step_ns } => {
                self.end_stretch(rate);
                let (limit, gap) = (selected.limit, sample.at.since(from.at));
                // A crystal that drifted the other way in the gap can hide up to
                // `CRYSTAL_DRIFT * gap` of the step.
                let drift = f64::from(limit.source == LimitSource::Samples) * CRYSTAL_DRIFT;
                let besides_ns =
                    rule::bend(limit.share, gap.as_f64()) + limit.stray_ns + drift * gap.as_f64();
                let step_ns = step_ns.filter(|_| !self.stretch.is_remote);
                self.pieces.jump(step_ns.map(|ns| ns + besides_ns));
                self.take(selected);
            }
        }
    }

    /// Whether an apparent glitch or jump is within the stated limit, within a crystal's wander
    /// over a long gap, or within the noise of inferred brackets.
    fn is_explained(&self, from: &Sample, selected: &Selected, screening: Screening) -> bool {
        let (limit, sample) = (selected.limit, &selected.end.sample);
        let wander_ns = CRYSTAL_WANDER * sample.at.since(from.at).as_f64();
        match (screening, self.unscreened.front()) {
            // Only recordings without glitches and jumps are thinned.
            _ if limit.source == LimitSource::Thinning => true,
            (
                Screening::Jump {
                    step_ns: Some(ns), ..
                },
                _,
            ) if selected.is_hole && ns <= wander_ns => true,
            (Screening::Glitch { miss_ns }, Some(next)) => {
                let across_ns = next.end.sample.at.since(from.at).as_f64();
                miss_ns.abs() <= rule::bend(limit.share + next.limit.share, across_ns)
            }
            // Inferred brackets can be a few times too narrow.
            (
                Screening::Jump {
                    rate: Some(rate), ..
                },
                _,
            ) if self.plan.input == SampleKind::BareTimes => {
                let jump_ns =
                    sample.middle_since(from) - rate * sample.counter.ticks_since(from.counter);
                2.0 * jump_ns.abs() < OUTSTANDING * from.width().min(sample.width()).as_f64()
            }
            // The kernel's steering is named later, as a brief slew.
            (
                Screening::Jump {
                    step_ns: Some(_), ..
                },
                next,
            ) if limit.source == LimitSource::User => {
                let own = Rate::between(from, sample);
                let before = self.rates.last().copied().zip(self.stretch.last_limit());
                let after = next.and_then(|next| {
                    Some((screen::rate_of(sample, &next.end.sample)?, next.limit))
                });
                before.into_iter().chain(after).any(|(rate, beside)| {
                    own.distance(&rate) <= (limit.share + beside.share) * own.mean
                })
            }
            _ => false,
        }
    }

    fn note_rate(&mut self, rate: Rate) {
        let change = self.rates.last().map_or(0.0, |last| last.distance(&rate));
        self.misfits.erratic += u64::from(change > USUAL_STEERING * rate.mean);
        if self.rates.len() == 2 * NEIGHBOURS {
            self.rates.drain(..NEIGHBOURS);
        }
        self.rates.push(rate);
    }

    /// Whether two samples are a negligible share of a period apart. A table's period may be that
    /// of its bursts, so there the clock and the counter must also nearly agree on the distance.
    fn are_simultaneous(&self, one: &Sample, other: &Sample, rate: f64) -> bool {
        let by_counter = other.counter.ticks_since(one.counter) * rate;
        let by_clock = other.middle_since(one);
        let noise_ns = OUTSTANDING * (one.width() + other.width()).as_f64();
        by_counter.abs().max(by_clock.abs()) < NEGLIGIBLE * self.plan.period.as_f64()
            && (self.plan.input != SampleKind::Brackets
                || (by_clock - by_counter).abs() <= noise_ns)
    }

    fn note_glitch(&mut self, sample: &Sample, miss_ns: f64) {
        self.misfits.glitches += 1;
        self.misfits.rejected += 1;
        let outlier = Outlier {
            cpu: sample.cpu,
            at: sample.at,
            counter: sample.counter,
            miss_ns,
        };
        note(&mut self.misfits.outliers, outlier);
    }

    /// Drops a sample, and merges its gap into the next. The clock may really have gone to the
    /// sample and back, so the bound covers the sample if its counter lies inside the merged gap.
    fn leave_out(&mut self, from: &Sample, mut selected: Selected) {
        let Some(next) = self.unscreened.front_mut() else {
            return;
        };
        let (sample, to) = (&selected.end.sample, &next.end.sample);
        if (from.counter..to.counter).contains(&sample.counter) {
            let chord = rule::Chord::new(from, to);
            next.limit.stray_ns += 2.0 * (chord.height(sample).abs() + chord.tolerance(sample));
        }
        next.limit.source = next.limit.source.max(selected.limit.source);
        next.limit.share += selected.limit.share;
        next.limit.stray_ns += selected.limit.stray_ns;
        next.inside_ns = next.inside_ns.max(selected.inside_ns);
        next.is_hole |= selected.is_hole;
        next.blocks.splice(..0, selected.blocks.drain(..));
        next.for_phase.splice(..0, selected.for_phase.drain(..));
    }

    fn take(&mut self, mut selected: Selected) {
        let (end, for_phase) = (selected.end, std::mem::take(&mut selected.for_phase));
        (self.stretch).push(selected, &mut self.pieces, &mut self.summary);
        let Some(phase) = &mut self.phase else { return };
        let samples = self.stretch.samples();
        let recent = &samples[samples.len().saturating_sub(NEIGHBOURS)..];
        let rate = Rate::latest(recent).map(|rate| rate.mean);
        for sample in &for_phase {
            phase.push(sample, rate);
        }
        if end.is_for_phase {
            phase.push(&end.sample, rate);
        }
    }

    /// Ends the stretch. `rate` is the usual rate here, for a stretch too short to have its own.
    fn end_stretch(&mut self, rate: Option<f64>) {
        let rate = rate.or(self.rough_rate());
        self.misfits.rejected += (self.stretch).end(rate, &mut self.pieces, &mut self.summary);
        if let Some(phase) = &mut self.phase {
            phase.end_stretch();
        }
    }
}
