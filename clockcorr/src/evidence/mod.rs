//! Observations to [`Evidence`], in one pass and bounded memory. Nothing here touches the machine,
//! so a live run, a replay and a simulation get the same answer.

mod attendance;
mod clocksource;
mod converters;
mod declared;
mod derived;
mod envelope;
pub mod fit;
mod gaps;
mod kernel_log;
mod pages;
mod phase;
mod skew;
mod state;
mod steering;

use std::{collections::BTreeMap, io::Read};

use self::{
    attendance::Attendance,
    envelope::Envelope,
    fit::{Fitted, Resolution, SeriesFit},
    gaps::Gaps,
};
pub use self::{
    clocksource::Oscillator,
    envelope::Band,
    kernel_log::{LogEntry, LogMeaning},
    pages::Pages,
    phase::Phase,
    skew::{Skew, Skews},
    state::State,
    steering::SteeringWindow,
};
use crate::{
    base::{
        Clock, Interval, Nanos, Span, Ticks, arithmetic::nearest_congruent, cpus::CpuList,
        identity::Boot,
    },
    conversion::{ClockModel, Segment},
    recording::{
        ReadError, input,
        observation::{
            Batch, ClockError, CpuSync, Declared, GlitchScan, LogLine, Observation, Sample,
            SampleSource, Start,
        },
        pairs::TableOptions,
    },
};

/// Rare observations past this number push out earlier ones, so that no file can exhaust memory.
const MAX_NOTES: usize = 256;
/// The four system clocks and a dozen PTP devices.
const MAX_SERIES: usize = 16;

/// PTP devices do not state their resolution. The coarsest common ones count in steps of 40 ns.
const DEVICE_RESOLUTION: Span = Span(64);

/// Appends to a list of rare observations. A full list keeps its start and its end.
fn note<T>(notes: &mut Vec<T>, item: T) {
    if notes.len() == MAX_NOTES {
        notes.remove(MAX_NOTES / 2);
    }
    notes.push(item);
}

/// All that is known about a recording, before any judgement.
#[derive(Clone, Debug)]
pub struct Evidence {
    pub boot: Boot,
    pub start: Start,
    /// From the start to the last observation.
    pub during: Interval<Nanos>,
    /// What is wrong with the file, if anything.
    pub damage: Option<String>,
    /// The sampled clocks, the main one first.
    pub clocks: Vec<Sampled>,
    /// MONOTONIC as userspace saw it, where the probe gave the main model.
    pub witness: Option<Fitted>,
    /// The models of the sampled clocks, then of those that are MONOTONIC plus an offset.
    pub models: Vec<ClockModel>,
    pub declared: Option<Declared>,
    pub state: State,
    pub pages: Pages,
    pub probe: ProbeOrder,
    pub gaps: Vec<Interval<Nanos>>,
    pub sampled_cpus: CpuList,
    /// Samples that were due and are not there, for whatever reason.
    pub absent: u64,
    pub syncs: Vec<CpuSync>,
    pub skews: Skews,
    pub scans: BTreeMap<u16, GlitchScan>,
    pub log: Vec<LogEntry>,
    pub errors: Vec<ClockError>,
}

/// One sampled clock.
#[derive(Clone, Debug)]
pub struct Sampled {
    pub clock: Clock,
    pub source: SampleSource,
    pub fitted: Fitted,
    pub phase: Phase,
    pub bands: Vec<Band>,
}

/// Whether the probe's clock ever ran backwards on a CPU.
#[derive(Clone, Debug, Default)]
pub struct ProbeOrder {
    latest: Vec<Nanos>,
    pub ticks: u64,
    pub worst_backward: Span,
}

impl ProbeOrder {
    fn push(&mut self, sample: &Sample) {
        let cpu = usize::from(sample.cpu);
        if cpu >= self.latest.len() {
            self.latest.resize(cpu + 1, Nanos::MIN);
        }
        let backward = self.latest[cpu]
            .since(sample.before)
            .max(sample.before.since(sample.after));
        self.worst_backward = self.worst_backward.max(backward);
        self.latest[cpu] = sample.after;
        self.ticks += 1;
    }
}

impl Evidence {
    /// Analyses a recording or a pairs table.
    pub fn read(source: impl Read, options: &TableOptions) -> Result<Self, ReadError> {
        let mut analyzer = Analyzer::default();
        let damage = input::read(source, options, |observation| analyzer.push(&observation))?;
        Ok(analyzer.finish(damage))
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

    /// The time since the start.
    pub fn elapsed(&self, at: Nanos) -> Span {
        at.since(self.during.min)
    }
}

#[derive(Clone, Debug)]
struct Series {
    fit: SeriesFit,
    phase: Phase,
    envelope: Envelope,
}

/// Takes observations in the order in which they were recorded.
#[derive(Clone, Debug, Default)]
pub struct Analyzer {
    start: Start,
    latest: Option<Nanos>,
    series: BTreeMap<(Clock, SampleSource), Series>,
    /// The latest value of a short counter, unwrapped.
    unwrapped: Option<Ticks>,
    state: State,
    pages: Pages,
    probe: ProbeOrder,
    gaps: Gaps,
    attendance: Attendance,
    syncs: Vec<CpuSync>,
    scans: BTreeMap<u16, GlitchScan>,
    log: Vec<LogLine>,
    errors: Vec<ClockError>,
}

impl Analyzer {
    pub fn push(&mut self, observation: &Observation) {
        match observation {
            Observation::Start(start) => {
                self.start = (**start).clone();
                self.gaps = Gaps::new(start.period_ns);
                self.start.tick_ns = start.tick_ns.clamp(Span::ZERO, Span::from_secs(10));
            }
            Observation::Samples(batch) => self.samples(batch),
            Observation::Poll(poll) => {
                self.state.push(poll);
                self.reached(poll.at);
            }
            Observation::Userpage(reading) => self.pages.push(reading),
            Observation::CpuSync(sync) => note(&mut self.syncs, sync.clone()),
            Observation::GlitchScan(scan) => {
                let total = self.scans.entry(scan.cpu).or_insert_with(|| GlitchScan {
                    cpu: scan.cpu,
                    ..Default::default()
                });
                total.reads = total.reads.saturating_add(scan.reads);
                total.backward_steps = total.backward_steps.saturating_add(scan.backward_steps);
                if total.examples.is_empty() {
                    total.examples = scan
                        .examples
                        .iter()
                        .take(4)
                        .map(|e| e.iter().copied().take(16).collect())
                        .collect();
                }
            }
            Observation::KernelLog(line) => note(&mut self.log, line.clone()),
            Observation::ClockError(error) => note(&mut self.errors, error.clone()),
            Observation::End { at } => self.reached(*at),
            Observation::Unknown => {}
        }
    }

    pub fn extend(&mut self, observations: &[Observation]) {
        for observation in observations {
            self.push(observation);
        }
    }

    /// How coarse a clock and the counter are at this point of the recording.
    pub fn resolution(&self, clock: Clock) -> Resolution {
        let clock = match clock {
            Clock::Monotonic | Clock::MonotonicRaw => self.state.resolution(),
            _ if self.start.reads_device(clock) => DEVICE_RESOLUTION,
            _ => Span::NANOSECOND,
        };
        Resolution {
            clock,
            tick: self.start.tick_ns,
        }
    }

    fn reached(&mut self, at: Nanos) {
        self.latest = self.latest.max(Some(at));
    }

    fn samples(&mut self, batch: &Batch) {
        if batch.source != SampleSource::User {
            batch
                .samples
                .iter()
                .for_each(|sample| self.probe.push(sample));
        }
        let key = (batch.clock, batch.source);
        let is_full = self.series.len() == MAX_SERIES && !self.series.contains_key(&key);
        if batch.source == SampleSource::ProbeClockOnly || batch.clock == Clock::Counter || is_full
        {
            return;
        }
        let resolution = self.resolution(batch.clock);
        let is_main = self.start.is_main(batch.clock, batch.source);
        let series = self.series.entry(key).or_insert_with(|| Series {
            fit: SeriesFit::default(),
            phase: Phase::new(
                if is_main {
                    self.start.period_ns
                } else {
                    self.start.slow_period_ns
                },
                self.start.pace().is_some(),
            ),
            envelope: Envelope::default(),
        });
        let mask = self.start.wrapping_mask();
        let weights = series.fit.weigh(&batch.samples, resolution);
        for (mut sample, weight) in batch.samples.iter().copied().zip(weights) {
            if batch.clock == Clock::Perf {
                self.pages.compare(&sample, self.start.tick_ns);
            }
            if let Some(mask) = mask {
                let near = self.unwrapped.unwrap_or(sample.counter);
                sample.counter = nearest_congruent(sample.counter, near, mask)
                    .try_into()
                    .map_or(sample.counter, Ticks);
                self.unwrapped = Some(sample.counter);
            }
            series.fit.push(&sample, weight, resolution);
            series.phase.push(&sample);
            series
                .envelope
                .push(&sample, || series.fit.rough_ns_per_tick(sample.cpu));
            if is_main {
                self.gaps.push(sample.at);
                self.attendance.push(&sample);
            }
        }
        if let Some(last) = batch
            .samples
            .last()
            .filter(|_| batch.source == SampleSource::User)
        {
            self.reached(last.at);
        }
    }

    /// `damage` says what is wrong with the file that the observations came from.
    pub fn finish(self, damage: Option<String>) -> Evidence {
        let mut clocks = Vec::new();
        let mut witness = None;
        let mut skews = Skews::from_syncs(&self.syncs);
        for ((clock, source), series) in self.series {
            let fitted = series.fit.finish(clock, skews.any_proven());
            if clock == Clock::Monotonic && !self.start.is_main(clock, source) {
                witness = Some(fitted);
            } else {
                clocks.push(Sampled {
                    clock,
                    source,
                    fitted,
                    phase: series.phase,
                    bands: series.envelope.finish(),
                });
            }
        }
        let mut models: Vec<ClockModel> = clocks
            .iter()
            .flat_map(|sampled| sampled.fitted.models.clone())
            .collect();
        models.extend(derived::models(&models, &self.state));
        models.sort_by_key(|model| (model.clock, model.cpu));
        if skews.by_cpu.is_empty() && !self.start.has_kernel_state() {
            skews = Skews::from_models(&models);
        }
        let mut evidence = Evidence {
            boot: converters::identify_boot(&self.start, &self.state, &models),
            during: Interval {
                min: self.start.at,
                max: self.latest.unwrap_or_default().max(self.start.at),
            },
            absent: self.attendance.absent(self.start.pace()),
            start: self.start,
            damage,
            clocks,
            witness,
            models,
            declared: None,
            state: self.state,
            pages: self.pages,
            probe: self.probe,
            gaps: self.gaps.found,
            sampled_cpus: self.attendance.cpus(),
            syncs: self.syncs,
            skews,
            scans: self.scans,
            log: kernel_log::decode(&self.log),
            errors: self.errors,
        };
        evidence.declared = declared::choose(&evidence);
        evidence
    }
}
