//! Picks the observations that a thinned recording keeps, and puts them in order.
//!
//! Time is cut into *slots* of one `spacing` each, and about one sample of each series and one poll (a
//! snapshot of the kernel's timekeeping state) is kept for each slot. The output is divided into
//! *sections* of a minute. Each section states its own margins, by which error bounds must be widened.

use std::collections::{BTreeMap, VecDeque};

use super::margin;
use crate::{
    base::{Clock, Interval, Nanos, Span, Userpage},
    evidence::Evidence,
    recording::observation::{Batch, Observation, Poll, Sample, SampleSource, Thinning},
};

/// The length of a section.
const SECTION: Span = Span::from_secs(60);
/// The narrowest sample in the first `1 / PARTS_OF_A_SLOT` of each slot is kept. Choosing from the
/// whole slot would space the kept samples unevenly.
const PARTS_OF_A_SLOT: i64 = 5;

/// The samples of one clock from one source on one CPU.
#[derive(Default)]
struct Series {
    kept: Vec<Sample>,
    latest: Option<Sample>,
}

impl Series {
    /// The very first and last samples are always kept, so that the series covers as long a time.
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
    series: BTreeMap<(Clock, SampleSource, u16), Series>,
    /// The kept observations other than samples, each with the time of the latest kept poll.
    others: Vec<(Option<Nanos>, Observation)>,
    kept_poll: Option<Poll>,
    /// The last two polls since `kept_poll`.
    skipped_polls: VecDeque<Poll>,
    /// Each CPU's latest perf userpage that was kept, and its time.
    userpages: BTreeMap<u16, (Nanos, Userpage)>,
    /// The time of the latest kept reading of each reference clock.
    readings: BTreeMap<Clock, Nanos>,
}

impl Selection {
    pub fn new(spacing: Span) -> Self {
        Self {
            spacing,
            series: BTreeMap::new(),
            others: Vec::new(),
            kept_poll: None,
            skipped_polls: VecDeque::new(),
            userpages: BTreeMap::new(),
            readings: BTreeMap::new(),
        }
    }

    pub fn push(&mut self, observation: &Observation) {
        match observation {
            Observation::Samples(batch) => self.samples(batch),
            Observation::Poll(poll) => self.poll(poll),
            Observation::Userpage(reading) => {
                let is_known = self.userpages.get(&reading.cpu).is_some_and(|(at, page)| {
                    page.converts_like(&reading.page) && reading.at.since(*at) < SECTION
                });
                if !is_known {
                    self.userpages
                        .insert(reading.cpu, (reading.at, reading.page));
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
            // A line of the kernel's log gets its time from the two polls before it.
            Observation::KernelLog(_) | Observation::End { .. } => {
                while let Some(poll) = self.skipped_polls.pop_front() {
                    self.keep_poll(poll);
                }
                self.keep(observation.clone());
            }
            _ => self.keep(observation.clone()),
        }
    }

    fn samples(&mut self, batch: &Batch) {
        for &sample in &batch.samples {
            let series = self.series.entry((batch.clock, batch.source, sample.cpu));
            let series = series.or_default();
            if Thinning::applies_to(batch.clock) {
                series.push(sample, self.spacing);
            } else {
                series.kept.push(sample);
            }
        }
    }

    fn poll(&mut self, poll: &Poll) {
        let slot = |poll: &Poll| poll.at.0.div_euclid(self.spacing.0);
        let is_wanted = (self.kept_poll.as_ref())
            .is_none_or(|kept| slot(kept) != slot(poll) || has_new_steering(kept, poll))
            || poll.was_set == Some(true);
        if is_wanted {
            self.skipped_polls.clear();
            self.keep_poll(poll.clone());
        } else {
            if self.skipped_polls.len() == 2 {
                self.skipped_polls.pop_front();
            }
            self.skipped_polls.push_back(poll.clone());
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

    /// Returns the thinned observations. `whole` is the analysis of the unthinned recording. The result
    /// is `None` if the recording has no end, or if a margin cannot be worked out for some clock.
    pub fn finish(mut self, whole: &Evidence) -> Option<Vec<Observation>> {
        let end = self
            .others
            .pop_if(|(_, last)| matches!(last, Observation::End { .. }))?;
        let mut observations = Vec::new();
        let mut sections: Vec<Section> = Vec::new();
        for (at, observation) in self.others {
            let Some(at) = at else {
                observations.push(observation);
                continue;
            };
            match sections.last_mut() {
                Some(section) if at.since(section.begins) < SECTION => {
                    section.others.push(observation);
                }
                _ => sections.push(Section::new(at, observation)),
            }
        }

        let begins: Vec<Nanos> = sections.iter().map(|section| section.begins).collect();
        let index_of = |sample: &Sample| {
            begins
                .get(1..)
                .map(|later| later.partition_point(|&begins| begins <= sample.at))
        };
        let coarseness = whole.state.resolution() + whole.start.tick_ns * 2;
        let mut during = whole.during;
        for ((clock, source, cpu), series) in self.series {
            let samples = series.finish();
            for sample in &samples {
                during = Interval::between(during.min.min(sample.at), during.max.max(sample.at));
                let batches = &mut sections[index_of(sample)?].batches;
                batches.entry((clock, source)).or_default().push(*sample);
            }
            let is_fitted = whole.sampled(clock).is_some_and(|own| own.source == source);
            if !is_fitted || !Thinning::applies_to(clock) {
                continue;
            }
            let model = whole.model_on(clock, cpu)?;
            for [from, to] in samples.array_windows() {
                let margin = margin::between(from, to, model, coarseness)?;
                for section in &mut sections[index_of(from)?..=index_of(to)?.max(index_of(from)?)] {
                    let widest = section.margins.entry(clock).or_default();
                    *widest = margin.max(*widest);
                }
            }
        }

        for (index, section) in sections.into_iter().enumerate() {
            let own = Interval {
                min: if index == 0 {
                    during.min
                } else {
                    section.begins
                },
                max: begins.get(index + 1).copied().unwrap_or(during.max),
            };
            section.lay_out(own, self.spacing, &mut observations);
        }
        observations.push(end.1);
        Some(observations)
    }
}

/// Whether a time daemon has changed the clock's rate since the `kept` poll. A slew that the kernel is
/// working off only gets smaller, so only a larger one counts as a change.
fn has_new_steering(kept: &Poll, poll: &Poll) -> bool {
    match (kept.timex, poll.timex) {
        (Some(old), Some(new)) => {
            (old.tick, old.freq) != (new.tick, new.freq)
                || old.shows_timekeeping() != new.shows_timekeeping()
                || new.slew_limit_ppb() > old.slew_limit_ppb()
        }
        (old, new) => old.is_some() != new.is_some(),
    }
}

struct Section {
    begins: Nanos,
    first_poll: Observation,
    others: Vec<Observation>,
    batches: BTreeMap<(Clock, SampleSource), Vec<Sample>>,
    margins: BTreeMap<Clock, Span>,
}

impl Section {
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
