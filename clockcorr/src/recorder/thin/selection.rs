//! Picks the observations that a thinned recording keeps, and lays them out in stretches.

use std::collections::{BTreeMap, VecDeque};

use super::margin;
use crate::{
    base::{Clock, Interval, Nanos, Span, Userpage},
    evidence::Evidence,
    recording::observation::{Batch, Observation, Poll, Sample, SampleSource, Thinning},
};

/// Each stretch has margins of its own, and one batch of each clock.
const STRETCH: Span = Span::from_secs(60);
/// The narrowest sample of the first part of each slot is kept, so that they are evenly spaced.
const PARTS_OF_A_SLOT: i64 = 5;

/// The samples of one clock from one source on one CPU.
#[derive(Default)]
struct Lane {
    kept: Vec<Sample>,
    latest: Option<Sample>,
}

impl Lane {
    /// The first and the last stay too, so that it reaches as far as it did.
    fn push(&mut self, sample: Sample, spacing: Span) {
        self.latest = Some(sample);
        let slot = |sample: &Sample| sample.at.0.div_euclid(spacing.0);
        let is_early = sample.at.0.rem_euclid(spacing.0) < spacing.0 / PARTS_OF_A_SLOT;
        match &mut self.kept[..] {
            [_, .., last] if slot(last) == slot(&sample) && is_early => {
                *last = last.narrower(sample);
            }
            [.., last] if slot(last) == slot(&sample) => {}
            _ => self.kept.push(sample),
        }
    }

    fn finish(mut self) -> Vec<Sample> {
        if self.kept.last() != self.latest.as_ref() {
            self.kept.extend(self.latest);
        }
        self.kept
    }
}

pub struct Selection {
    pub spacing: Span,
    lanes: BTreeMap<(Clock, SampleSource, u16), Lane>,
    /// All but the samples, each with the time of the latest poll that was kept.
    others: Vec<(Option<Nanos>, Observation)>,
    kept_poll: Option<Poll>,
    /// The last two polls since that one.
    passed_polls: VecDeque<Poll>,
    /// Each CPU's latest page that was kept.
    pages: BTreeMap<u16, (Nanos, Userpage)>,
    /// When each reference's latest reading that was kept was taken.
    readings: BTreeMap<Clock, Nanos>,
}

impl Selection {
    pub fn new(spacing: Span) -> Self {
        Self {
            spacing,
            lanes: BTreeMap::new(),
            others: Vec::new(),
            kept_poll: None,
            passed_polls: VecDeque::new(),
            pages: BTreeMap::new(),
            readings: BTreeMap::new(),
        }
    }

    pub fn push(&mut self, observation: &Observation) {
        match observation {
            Observation::Samples(batch) => self.samples(batch),
            Observation::Poll(poll) => self.poll(poll),
            Observation::Userpage(reading) => {
                let is_known = self.pages.get(&reading.cpu).is_some_and(|(at, page)| {
                    page.converts_like(&reading.page) && reading.at.since(*at) < STRETCH
                });
                if !is_known {
                    self.pages.insert(reading.cpu, (reading.at, reading.page));
                    self.keep(observation.clone());
                }
            }
            Observation::TimeReading(reading) if reading.clock != Clock::Rtc => {
                let (kept, at) = (self.readings.get(&reading.clock), reading.during.min);
                if kept.is_none_or(|kept| at.since(*kept) >= self.spacing) {
                    self.readings.insert(reading.clock, at);
                    self.keep(observation.clone());
                }
            }
            // A line of the log is placed by the two polls before it.
            Observation::KernelLog(_) | Observation::End { .. } => {
                while let Some(poll) = self.passed_polls.pop_front() {
                    self.keep_poll(poll);
                }
                self.keep(observation.clone());
            }
            _ => self.keep(observation.clone()),
        }
    }

    fn samples(&mut self, batch: &Batch) {
        for &sample in &batch.samples {
            let lane = self.lanes.entry((batch.clock, batch.source, sample.cpu));
            let lane = lane.or_default();
            if Thinning::applies_to(batch.clock) {
                lane.push(sample, self.spacing);
            } else {
                lane.kept.push(sample);
            }
        }
    }

    fn poll(&mut self, poll: &Poll) {
        let slot = |poll: &Poll| poll.at.0.div_euclid(self.spacing.0);
        let is_wanted = (self.kept_poll.as_ref())
            .is_none_or(|kept| slot(kept) != slot(poll) || is_steered_anew(kept, poll))
            || poll.was_set == Some(true);
        if is_wanted {
            self.passed_polls.clear();
            self.keep_poll(poll.clone());
        } else {
            if self.passed_polls.len() == 2 {
                self.passed_polls.pop_front();
            }
            self.passed_polls.push_back(poll.clone());
        }
    }

    fn keep_poll(&mut self, poll: Poll) {
        self.kept_poll = Some(poll.clone());
        self.keep(Observation::Poll(Box::new(poll)));
    }

    fn keep(&mut self, observation: Observation) {
        let at = self.kept_poll.as_ref().map(|poll| poll.at);
        self.others.push((at, observation));
    }

    /// `whole` is the evidence of all the observations. `None` if it has no model of some clock.
    pub fn finish(mut self, whole: &Evidence) -> Option<Vec<Observation>> {
        let end = self
            .others
            .pop_if(|(_, last)| matches!(last, Observation::End { .. }))?;
        let mut observations = Vec::new();
        let mut stretches: Vec<Stretch> = Vec::new();
        for (at, observation) in self.others {
            let Some(at) = at else {
                observations.push(observation);
                continue;
            };
            match stretches.last_mut() {
                Some(stretch) if at.since(stretch.begins) < STRETCH => {
                    stretch.others.push(observation);
                }
                _ => stretches.push(Stretch::new(at, observation)),
            }
        }

        let begins: Vec<Nanos> = stretches.iter().map(|stretch| stretch.begins).collect();
        let index_of = |sample: &Sample| {
            begins
                .get(1..)
                .map(|later| later.partition_point(|&begins| begins <= sample.at))
        };
        let coarseness = whole.state.resolution() + whole.start.tick_ns * 2;
        let mut during = whole.during;
        for ((clock, source, cpu), lane) in self.lanes {
            let samples = lane.finish();
            for sample in &samples {
                during = Interval::between(during.min.min(sample.at), during.max.max(sample.at));
                let batches = &mut stretches[index_of(sample)?].batches;
                batches.entry((clock, source)).or_default().push(*sample);
            }
            let is_fitted = whole.sampled(clock).is_some_and(|own| own.source == source);
            if !is_fitted || !Thinning::applies_to(clock) {
                continue;
            }
            let model = whole.model_on(clock, cpu)?;
            for [from, to] in samples.array_windows() {
                let margin = margin::between(from, to, model, coarseness)?;
                for stretch in &mut stretches[index_of(from)?..=index_of(to)?.max(index_of(from)?)]
                {
                    let widest = stretch.margins.entry(clock).or_default();
                    *widest = margin.max(*widest);
                }
            }
        }

        for (index, stretch) in stretches.into_iter().enumerate() {
            let own = Interval {
                min: if index == 0 {
                    during.min
                } else {
                    stretch.begins
                },
                max: begins.get(index + 1).copied().unwrap_or(during.max),
            };
            stretch.lay_out(own, self.spacing, &mut observations);
        }
        observations.push(end.1);
        Some(observations)
    }
}

/// Whether the daemon has made a setting that the `kept` poll does not allow for. A slew that the
/// kernel works off only ever gets smaller.
fn is_steered_anew(kept: &Poll, poll: &Poll) -> bool {
    match (kept.timex, poll.timex) {
        (Some(old), Some(new)) => {
            (old.tick, old.freq) != (new.tick, new.freq)
                || old.shows_timekeeping() != new.shows_timekeeping()
                || new.slew_limit_ppb() > old.slew_limit_ppb()
        }
        (old, new) => old.is_some() != new.is_some(),
    }
}

struct Stretch {
    begins: Nanos,
    first_poll: Observation,
    others: Vec<Observation>,
    batches: BTreeMap<(Clock, SampleSource), Vec<Sample>>,
    margins: BTreeMap<Clock, Span>,
}

impl Stretch {
    fn new(begins: Nanos, first_poll: Observation) -> Self {
        Self {
            begins,
            first_poll,
            others: Vec::new(),
            batches: BTreeMap::new(),
            margins: BTreeMap::new(),
        }
    }

    fn lay_out(self, during: Interval<Nanos>, spacing: Span, observations: &mut Vec<Observation>) {
        observations.push(self.first_poll);
        observations.push(Observation::Thinned(Thinning {
            during,
            spacing_ns: spacing,
            margins_ns: self.margins.into_iter().collect(),
        }));
        observations.extend(self.others);
        for ((clock, source), mut samples) in self.batches {
            samples.sort_by_key(|sample| sample.at);
            observations.push(Observation::Samples(Batch {
                clock,
                source,
                samples,
            }));
        }
    }
}
