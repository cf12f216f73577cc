//! Analyses the observations of a recording in one pass. The result is the [`Evidence`]: the fitted
//! clock models and a summary of everything else, which the checks and the conversions work from.
//!
//! Nothing here touches the machine, so a live run, a replay and a simulation get the same answer.
//! A *poll* is the recorder's periodic reading of the kernel's clock state, the *probe* is its eBPF
//! program, and a *table* is an input that holds only pairs of counter values and times.

mod analyzer;
mod authors;
mod beyond_samples;
mod caps;
#[cfg(feature = "traces")]
pub mod causality;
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
#[cfg(feature = "traces")]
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

#[cfg(feature = "cli")]
pub use self::servers::spacing;
pub use self::{
    analyzer::Analyzer,
    authors::{Act, Authors},
    clocksource::Oscillator,
    envelope::Band,
    hertz::HertzRange,
    kernel_log::{Distrust, LogClock, LogEntry, LogMeaning, Suspect},
    leads::Lead,
    pages::Pages,
    past::{BootLogs, END_OF_BOOT},
    phase::Phase,
    rtc::Rtc,
    servers::{ServerFault, ServerLog},
    skew::{Skew, Skews},
    state::State,
    steering::{Correction, SteeringWindow, is_chronys_top_rate},
};
use self::{fit::Fitted, probe_order::ProbeOrder};
use crate::{
    base::{
        Clock, Interval, Nanos, Span, arithmetic::round, cpus::CpuList, error::ReadError,
        identity::Boot,
    },
    conversion::{ClockModel, Segment, past::LazyPast},
    recording::{
        damage::Damage,
        observation::{ClockError, CpuSync, Declared, GlitchScan, LogLine, SampleSource, Start},
    },
};

/// All that is known about a recording, before any judgement.
#[derive(Clone, Debug)]
pub struct Evidence {
    /// What identifies the boot that was recorded.
    pub boot: Boot,
    pub start: Start,
    /// The time from the start to the last observation.
    pub during: Interval<Nanos>,
    /// What is wrong with the file, if anything.
    pub damage: Option<Damage>,
    /// The sampled clocks, the main one first.
    pub clocks: Vec<Sampled>,
    /// The models of the sampled clocks and of those that are MONOTONIC plus an offset, sorted by
    /// clock and CPU.
    pub models: Vec<ClockModel>,
    /// The frequency that the machine claims for its counter.
    pub declared: Option<Declared>,
    pub state: State,
    pub pages: Pages,
    pub rtc: Rtc,
    pub servers: BTreeMap<Clock, ServerLog>,
    /// Each reference clock minus BOOTTIME, in order of time.
    pub leads: BTreeMap<Clock, Vec<Lead>>,
    pub authors: Authors,
    pub probe: ProbeOrder,
    /// The periods without a sample from any CPU.
    pub gaps: Vec<Interval<Nanos>>,
    /// The unrecorded periods between recordings that were joined.
    pub pauses: Vec<Interval<Nanos>>,
    /// The total time for which most samples were removed to save space.
    pub thinned: Span,
    pub sampled_cpus: CpuList,
    /// The number of samples that were due and are not there, for whatever reason.
    pub absent: u64,
    /// The comparisons of the CPUs' counters with each other.
    pub syncs: Vec<CpuSync>,
    pub skews: Skews,
    /// The totals, by CPU, of the searches for a counter that goes backwards.
    pub scans: BTreeMap<u16, GlitchScan>,
    /// The decoded form of `log_lines`, the kernel's messages about clocks.
    pub log: Vec<LogEntry>,
    pub log_lines: Vec<LogLine>,
    /// The clocks that the recorder failed to read.
    pub errors: Vec<ClockError>,
    /// What a saved log says, or else the recording's own lines of the kernel's log.
    pub boot_logs: Arc<BootLogs>,
    /// Converts values that lie outside the samples, using the logs. A table has none.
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
    /// Fails if the samples contradict the limit on rate changes that the user stated, since no
    /// bound that rests on that limit can then be trusted.
    pub fn unless_refuted(self) -> Result<Self, ReadError> {
        let refuted = |own: &Sampled| Some((own.clock, own.fitted.refuted_at?));
        match self.clocks.iter().find_map(refuted) {
            Some((clock, (counter, change))) if !self.start.estimated_brackets => {
                Err(ReadError::LimitRefuted {
                    clock,
                    counter,
                    change_ppb: round((change * 1e9).floor()).try_into().unwrap_or(0),
                })
            }
            _ => Ok(self),
        }
    }

    /// The clock with the most samples: MONOTONIC, or a table's.
    pub fn main(&self) -> Option<&Sampled> {
        self.clocks.first()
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

    /// The longest segment of the clock's model.
    pub fn longest(&self, clock: Clock) -> Option<&Segment> {
        self.model(clock).map(ClockModel::longest)
    }

    /// The number of absent samples that no reported loss explains. The kernel skips sampling ticks
    /// without a record.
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

    /// The clocksource in use at the end, according to the polls or else to a saved log.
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

    /// The time from the start of the recording to `at`.
    pub fn elapsed(&self, at: Nanos) -> Span {
        at.since(self.during.min)
    }
}

#[cfg(feature = "traces")]
impl Evidence {
    pub fn main_clock(&self) -> Clock {
        self.main().map_or(Clock::Monotonic, |main| main.clock)
    }

    /// The length of one unit of `clock` in ns: a tick for the counter, and 1 for any other clock.
    pub fn ns_per_step(&self, clock: Clock) -> f64 {
        let main = self.models.first().filter(|_| clock == Clock::Counter);
        main.map_or(1.0, |model| model.longest().line.ns_per_tick())
    }
}
