//! What time each reference clock showed: the RTC, the PTP clocks and the NTP servers.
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
/// So many of the latest readings are kept too, since the very last may lie beyond the model.
const LATEST_KEPT: usize = 4;
/// A sample may be this far from the nearest stretch of the MONOTONIC model.
const FARTHEST_FROM_MODEL: Span = Span::SECOND;
/// A sample is recorded up to this long after it was taken.
const LONGEST_DELAY: Span = Span::from_secs(5);

/// A reference's time minus BOOTTIME, at one moment.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Lead {
    /// On MONOTONIC.
    pub at: Nanos,
    pub lead: Interval<Span>,
}

#[derive(Clone, Copy, Debug)]
enum Observed {
    Sample(Sample),
    Reading(TimeReading),
}

impl Observed {
    fn rough_lead(&self) -> Span {
        match self {
            Self::Sample(sample) => sample.before.since(sample.at),
            Self::Reading(reading) => reading.time.min.since(reading.during.min),
        }
    }

    /// `None` if it cannot be placed on BOOTTIME.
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

/// Beyond a stretch of the model, MONOTONIC may have done anything from standing still to running at
/// twice its rate.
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
struct Selection {
    evenly: Thinned<Observed>,
    around_jumps: Vec<[Observed; 2]>,
    latest: VecDeque<Observed>,
}

impl Selection {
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
pub struct Leads(BTreeMap<Clock, Selection>);

impl Leads {
    pub fn push_samples(&mut self, clock: Clock, samples: &[Sample]) {
        if let Some(selection) = self.selection(clock) {
            for &sample in samples {
                selection.push(Observed::Sample(sample));
            }
        }
    }

    pub fn push_reading(&mut self, reading: &TimeReading) {
        if let Some(selection) = self.selection(reading.clock) {
            selection.push(Observed::Reading(*reading));
        }
    }

    fn selection(&mut self, clock: Clock) -> Option<&mut Selection> {
        let has_room = self.0.len() < MAX_SERIES || self.0.contains_key(&clock);
        (clock.is_device() && has_room).then(|| self.0.entry(clock).or_default())
    }

    /// Each reference's leads, in order of time.
    pub fn finish(&self, models: &[ClockModel], state: &State) -> BTreeMap<Clock, Vec<Lead>> {
        let selections = self.0.iter();
        selections
            .map(|(&clock, selection)| (clock, selection.finish(models, state)))
            .collect()
    }
}
