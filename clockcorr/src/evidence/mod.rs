//! Observations to [`Evidence`], in one pass. Nothing here touches the machine,
//! so a live run, a replay and a simulation get the same answer.

mod analyzer;
mod authors;
mod beyond_samples;
mod caps;
pub mod clocksource;
mod converters;
mod coverage;
mod declared;
mod derived;
mod envelope;
pub mod fit;
mod gaps;
mod hertz;
mod kernel_log;
mod leads;
pub mod network;
mod pages;
mod past;
pub mod phase;
mod probe_order;
mod read_cost;
mod relay;
mod rtc;
mod servers;
mod skew;
mod state;
mod steering;
mod thinned;

use std::{collections::BTreeMap, sync::Arc};

pub use self::{
    analyzer::Analyzer,
    authors::{Act, Authors},
    clocksource::Oscillator,
    envelope::Band,
    hertz::HertzRange,
    kernel_log::{Distrust, LogClock, LogEntry, LogMeaning, Suspect},
    leads::Lead,
    pages::Pages,
    past::{END_OF_BOOT, Testimony},
    phase::Phase,
    rtc::Rtc,
    servers::{Falsehood, ServerLog, spacing},
    skew::{Skew, Skews},
    state::State,
    steering::{Correction, SteeringWindow, is_chronys_top_rate},
};
use self::{caps::note, fit::Fitted, probe_order::ProbeOrder};
use crate::{
    base::{Clock, Interval, Nanos, Span, cpus::CpuList, error::ReadError, identity::Boot},
    conversion::{ClockModel, Segment, past::LazyPast},
    recording::{
        damage::Damage,
        observation::{ClockError, CpuSync, Declared, GlitchScan, LogLine, SampleSource, Start},
    },
};

/// All that is known about a recording, before any judgement.
#[derive(Clone, Debug)]
pub struct Evidence {
    pub boot: Boot,
    pub start: Start,
    /// From the start to the last observation.
    pub during: Interval<Nanos>,
    /// What is wrong with the file, if anything.
    pub damage: Option<Damage>,
    /// The sampled clocks, the main one first.
    pub clocks: Vec<Sampled>,
    /// The models of the sampled clocks, then of those that are MONOTONIC plus an offset.
    pub models: Vec<ClockModel>,
    pub declared: Option<Declared>,
    pub state: State,
    pub pages: Pages,
    pub rtc: Rtc,
    pub servers: BTreeMap<Clock, ServerLog>,
    /// What each reference clock showed, in order of time.
    pub leads: BTreeMap<Clock, Vec<Lead>>,
    pub authors: Authors,
    pub probe: ProbeOrder,
    pub gaps: Vec<Interval<Nanos>>,
    /// The stretches between recordings that were joined.
    pub pauses: Vec<Interval<Nanos>>,
    /// For how long most samples were removed to save room.
    pub thinned: Span,
    pub sampled_cpus: CpuList,
    /// Samples that were due and are not there, for whatever reason.
    pub absent: u64,
    pub syncs: Vec<CpuSync>,
    pub skews: Skews,
    pub scans: BTreeMap<u16, GlitchScan>,
    pub log: Vec<LogEntry>,
    pub log_lines: Vec<LogLine>,
    pub errors: Vec<ClockError>,
    /// What a saved log says, or else the recording's own lines of the kernel's log.
    pub testimony: Arc<Testimony>,
    /// For the values beyond the samples. A table has none.
    pub past: Option<LazyPast>,
}

/// One sampled clock.
#[derive(Clone, Debug)]
pub struct Sampled {
    pub clock: Clock,
    pub source: SampleSource,
    pub fitted: Fitted,
}

impl Evidence {
    /// Fails if the brackets contradict the rate limit that the user stated. That limit is then not to be
    /// believed anywhere.
    pub fn unless_refuted(self) -> Result<Self, ReadError> {
        let refuted = |own: &Sampled| Some((own.clock, own.fitted.refuted_at?));
        match self.clocks.iter().find_map(refuted) {
            Some((clock, (counter, change))) if !self.start.estimated_brackets => {
                Err(ReadError::LimitRefuted {
                    clock,
                    counter,
                    change_ppb: (change * 1e9) as u64,
                })
            }
            _ => Ok(self),
        }
    }

    /// Takes note that a recorder had the file open.
    pub fn note_being_written(&mut self) {
        self.damage = self.damage.take().map(Damage::while_being_written);
    }

    /// The clock with the most samples: MONOTONIC, or a table's.
    pub fn main(&self) -> Option<&Sampled> {
        self.clocks.first()
    }

    pub fn main_clock(&self) -> Clock {
        self.main().map_or(Clock::Monotonic, |main| main.clock)
    }

    /// One, for any clock but the counter.
    pub fn ns_per_step(&self, clock: Clock) -> f64 {
        let main = self.models.first().filter(|_| clock == Clock::Counter);
        main.map_or(1.0, |model| model.longest().line.ns_per_tick())
    }

    pub fn sampled(&self, clock: Clock) -> Option<&Sampled> {
        self.clocks.iter().find(|sampled| sampled.clock == clock)
    }

    /// The model for all CPUs, or else for the first.
    pub fn model(&self, clock: Clock) -> Option<&ClockModel> {
        self.models.iter().find(|model| model.clock == clock)
    }

    /// The model that holds on one CPU.
    pub fn model_on(&self, clock: Clock, cpu: u16) -> Option<&ClockModel> {
        self.models
            .iter()
            .find(|model| model.clock == clock && model.cpu.is_none_or(|own| own == cpu))
    }

    pub fn longest(&self, clock: Clock) -> Option<&Segment> {
        self.model(clock).map(ClockModel::longest)
    }

    /// Samples that were due and that nobody tried to take: the kernel skips ticks without a
    /// record.
    pub fn missed(&self) -> u64 {
        self.absent.saturating_sub(self.state.losses.samples())
    }

    /// REALTIME at a MONOTONIC time, by the polls.
    pub fn wall_time(&self, at: Nanos) -> Option<Nanos> {
        self.state
            .realtime
            .at(at)
            .map(|offset| at.plus(offset.middle()))
    }

    /// REALTIME minus BOOTTIME at a MONOTONIC time. Only a step of the wall clock changes it.
    pub fn wall_lead(&self, at: Nanos) -> Option<Interval<Span>> {
        Some((self.state.realtime.at(at)?).minus(*self.state.boottime.at(at)?))
    }

    pub fn is_guest(&self) -> bool {
        let host = &self.start.host;
        !host.hypervisor.is_empty()
            || !self.start.host_clocks.is_empty()
            || self
                .log
                .iter()
                .any(|own| own.meaning == LogMeaning::Restored)
    }

    /// The one in use at the end, by the polls or else by a saved log.
    pub fn clocksource(&self) -> Option<&str> {
        let mut lines = self.log_lines.iter().rev().filter(|_| self.is_log());
        let polled = self.state.clocksource.last().map(String::as_str);
        polled.or_else(|| lines.find_map(|line| kernel_log::switched_to(&line.text)))
    }

    pub fn log_clock(&self) -> LogClock<'_> {
        LogClock::new(&self.models, self.start.at)
    }

    pub fn meets_pause(&self, during: Interval<Nanos>) -> bool {
        self.pauses.iter().any(|pause| pause.overlaps(during))
    }

    /// The time since the start.
    pub fn elapsed(&self, at: Nanos) -> Span {
        at.since(self.during.min)
    }
}
