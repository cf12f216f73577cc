//! Keeps some of the times that each reference clock showed: the RTC, the PTP clocks and the
//! NTP servers.
//!
//! A reading is kept as the reference's *lead* on BOOTTIME. No step of the wall clock and no suspend
//! changes that lead, so it moves only by drift, by steering, or because one side really jumped.

use std::collections::{BTreeMap, VecDeque};

use super::{
    State,
    caps::{MAX_SERIES, note},
};
use crate::{
    base::{Clock, Interval, Nanos, Span, arithmetic::saturate, stats::Thinned},
    conversion::{ClockModel, Segment},
    recording::observation::{Sample, TimeReading},
};

/// Both readings around a change of the lead by more than this are kept.
const SMALLEST_KEPT_JUMP: Span = Span::from_millis(250);
/// The number of latest readings that are kept. The very last may lie beyond the model of
/// MONOTONIC.
const LATEST_KEPT: usize = 4;
/// A sample that is farther than this from every segment of the MONOTONIC model is dropped.
const FARTHEST_FROM_MODEL: Span = Span::SECOND;
/// A sample is recorded up to this long after it was taken.
const LONGEST_DELAY: Span = Span::from_secs(5);

/// A reference's time minus BOOTTIME, at one moment.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Lead {
    /// The MONOTONIC time of the reading.
    pub at: Nanos,
    pub lead: Interval<Span>,
}

#[derive(Clone, Copy, Debug)]
enum Observed {
    Sample(Sample),
    Reading(TimeReading),
}

impl Observed {
    /// The lead on MONOTONIC, roughly. It serves to notice jumps before any model exists.
    fn rough_lead(&self) -> Span {
        match self {
            Self::Sample(sample) => sample.before.since(sample.at),
            Self::Reading(reading) => reading.time.min.since(reading.during.min),
        }
    }

    /// The lead, or `None` if the BOOTTIME of the reading is not known.
    fn lead(&self, models: &[ClockModel], state: &State) -> Option<Lead> {
        let (during, time) = match self {
            Self::Sample(sample) => (
                monotonic_at(sample, models)?,
                Interval::between(sample.before, sample.after),
            ),
            Self::Reading(reading) => (reading.during, reading.time),
        };
        let asleep = state.boottime.throughout(during)?;
        Some(Lead {
            at: during.middle(),
            lead: time.minus(during).minus(*asleep),
        })
    }
}

/// The MONOTONIC time at a sample's counter value. Outside a segment the range grows by the
/// distance to it, since MONOTONIC may have stood still or run at twice its rate.
fn monotonic_at(sample: &Sample, models: &[ClockModel]) -> Option<Interval<Nanos>> {
    let model = models.iter().find(|model| {
        model.clock == Clock::Monotonic && model.cpu.is_none_or(|cpu| cpu == sample.cpu)
    })?;
    let distance = |segment: &Segment| {
        let nearest = (sample.counter.max(segment.counter_start)).min(segment.counter_end);
        Span::rounded(sample.counter.ticks_since(nearest).abs() * segment.line.ns_per_tick())
    };
    let segment = (model.segments.iter())
        .filter(|segment| segment.during.widen(LONGEST_DELAY).contains(sample.at))
        .min_by_key(|segment| distance(segment))
        .filter(|segment| distance(segment) <= FARTHEST_FROM_MODEL)?;
    let time = Nanos(saturate(segment.line.time(sample.counter)));
    Some(Interval::exactly(time).widen(Span::rounded(segment.bound_ns) + distance(segment)))
}

#[derive(Clone, Debug, Default)]
struct KeptReadings {
    evenly: Thinned<Observed>,
    around_jumps: Vec<[Observed; 2]>,
    latest: VecDeque<Observed>,
}

impl KeptReadings {
    fn push(&mut self, observed: Observed) {
        self.evenly.push(observed);
        if let Some(&last) = self.latest.back()
            && (observed.rough_lead() - last.rough_lead()).abs() > SMALLEST_KEPT_JUMP
        {
            note(&mut self.around_jumps, [last, observed]);
        }
        if self.latest.len() == LATEST_KEPT {
            self.latest.pop_front();
        }
        self.latest.push_back(observed);
    }

    fn finish(&self, models: &[ClockModel], state: &State) -> Vec<Lead> {
        let kept = (self.evenly.items().iter())
            .chain(self.around_jumps.as_flattened())
            .chain(&self.latest);
        let mut leads: Vec<Lead> = kept.filter_map(|own| own.lead(models, state)).collect();
        leads.sort_by_key(|lead| lead.at);
        leads.dedup();
        leads
    }
}

/// Keeps some of each reference's readings: an even spread, those around jumps, and the latest.
#[derive(Clone, Debug, Default)]
pub struct Leads(BTreeMap<Clock, KeptReadings>);

impl Leads {
    pub fn push_samples(&mut self, clock: Clock, samples: &[Sample]) {
        if let Some(readings_of) = self.readings_of(clock) {
            for &sample in samples {
                readings_of.push(Observed::Sample(sample));
            }
        }
    }

    pub fn push_reading(&mut self, reading: &TimeReading) {
        if let Some(readings_of) = self.readings_of(reading.clock) {
            readings_of.push(Observed::Reading(*reading));
        }
    }

    /// The readings of `clock`, if it is a reference and there is room for it.
    fn readings_of(&mut self, clock: Clock) -> Option<&mut KeptReadings> {
        let has_room = self.0.len() < MAX_SERIES || self.0.contains_key(&clock);
        (clock.is_device() && has_room).then(|| self.0.entry(clock).or_default())
    }

    /// Each reference's leads, in order of time.
    pub fn finish(&self, models: &[ClockModel], state: &State) -> BTreeMap<Clock, Vec<Lead>> {
        let by_clock = self.0.iter();
        by_clock
            .map(|(&clock, readings_of)| (clock, readings_of.finish(models, state)))
            .collect()
    }
}
