//! Builds the [`Evidence`] from a stream of observations. It hands each observation to the
//! accumulator for its kind, and combines their results at the end.

use std::{borrow::Cow, collections::BTreeMap, io::Read, sync::Arc};

use super::{
    Authors, BootLogs, Evidence, Pages, Phase, Rtc, Sampled, ServerLog, Skews, State,
    caps::{MAX_NOTES, MAX_SERIES, note},
    converters,
    coverage::Coverage,
    declared, derived,
    fit::{
        Detail, Plan, Resolution, SampleKind, SeriesFit, StatedLimits, name_brief_slews,
        overlap_pieces,
    },
    gaps::Gaps,
    kernel_log::{self, LogClock, ReadLine},
    leads::Leads,
    probe_order::ProbeOrder,
    relay::relay,
    servers,
};
use crate::{
    base::{Clock, Interval, Nanos, Span, Ticks, arithmetic::nearest_congruent, error::ReadError},
    conversion::ClockModel,
    recording::{
        damage::Damage,
        input::{self, Kind},
        observation::{
            Backend, Batch, ClockError, CpuSync, Exchange, GlitchScan, Hooks, LogLine, Observation,
            Sample, SampleSource, Server, Start,
        },
        pairs::TableOptions,
        trail::TrailFinder,
    },
};

/// A cap on the pauses that are kept, far above the number of files in any folder.
const MAX_PAUSES: usize = 1 << 16;

/// PTP devices do not state their resolution. The coarsest common ones count in steps of 40 ns.
const DEVICE_RESOLUTION: Span = Span(64);

/// The sampling period that is assumed if the start of the recording is lost. The slower clocks of
/// a default run have this period.
const UNKNOWN_PERIOD: Span = Span::from_millis(10);

/// The fit of one clock, while it is in progress.
#[derive(Clone, Debug)]
struct Series {
    source: SampleSource,
    fit: SeriesFit,
}

/// The analysis in progress. It takes observations in the order in which they were recorded.
#[derive(Clone, Debug, Default)]
pub struct Analyzer {
    detail: Detail,
    start: Start,
    latest: Option<Nanos>,
    series: BTreeMap<Clock, Series>,
    limits: StatedLimits,
    /// The latest value of a counter that wraps, extended to 64 bits.
    unwrapped: Option<Ticks>,
    state: State,
    pages: Pages,
    rtc: Rtc,
    servers: BTreeMap<Clock, ServerLog>,
    leads: Leads,
    authors: Authors,
    probe: ProbeOrder,
    gaps: Gaps,
    pauses: Vec<Interval<Nanos>>,
    coverage: Coverage,
    syncs: Vec<CpuSync>,
    is_skew_proven: bool,
    scans: BTreeMap<u16, GlitchScan>,
    log: Vec<ReadLine>,
    errors: Vec<ClockError>,
    trail: TrailFinder,
}

impl Analyzer {
    pub fn new(detail: Detail) -> Self {
        Self {
            detail,
            ..Self::default()
        }
    }

    /// States the most that any clock's rate varies between two samples.
    pub fn with_max_wander(mut self, ppm: Option<f64>) -> Self {
        self.limits.by_user = ppm.filter(|ppm| *ppm >= 0.0).map(|ppm| ppm / 1e6);
        self
    }

    /// Analyses, on a second thread, each observation that `read` passes to its callback. `read`
    /// returns the damage that it found in its file.
    pub fn run<E>(
        mut self,
        read: impl FnOnce(&mut dyn FnMut(Observation)) -> Result<Option<Damage>, E>,
    ) -> Result<Evidence, E> {
        let damage = relay(read, |observation| self.push(observation))?;
        Ok(self.finish(damage))
    }

    pub fn push(&mut self, observation: &Observation) {
        self.trail.push(observation);
        match observation {
            Observation::Start(start) => {
                self.start = (**start).clone();
                self.gaps = Gaps::new(start.period_ns);
                self.start.tick_ns = start.tick_ns.clamp(Span::ZERO, Span::from_secs(4000));
                self.limits.is_table = !start.has_kernel_state();
                self.limits.has_hooks = matches!(
                    start.hooks,
                    Some(Hooks::KernelFunctions | Hooks::SystemCalls)
                );
            }
            Observation::Samples(batch) => self.samples(batch),
            Observation::Poll(poll) => {
                if self.limits.thinned.reaches(poll.at) {
                    self.state.excuse_stall();
                }
                self.close_log_lines(poll.at);
                self.state.push(poll);
                self.limits.push_poll(poll);
                self.reached(poll.at);
            }
            Observation::Userpage(reading) => self.pages.push(reading),
            Observation::CpuSync(sync) => {
                self.is_skew_proven |= Skews::from_syncs(std::slice::from_ref(sync)).any_proven();
                note(&mut self.syncs, sync.clone());
            }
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
            Observation::KernelLog(line) => self.log_line(line),
            Observation::ClockError(error) => note(&mut self.errors, error.clone()),
            Observation::Exchange(exchange) => self.exchange(exchange),
            Observation::ClockCall(call) => {
                self.authors.push(call);
                self.limits.push_call(call);
            }
            Observation::TimeReading(reading) => self.leads.push_reading(reading),
            Observation::RtcGivenUp { reason } => self.rtc.given_up = Some(reason.clone()),
            Observation::Pause { during } => self.pause(*during),
            Observation::Thinned(thinning) => self.limits.thinned.push(thinning),
            Observation::End { at } => self.reached(*at),
            Observation::Damage(_) | Observation::Unknown => {}
        }
    }

    #[cfg(feature = "capture")]
    pub fn extend(&mut self, observations: &[Observation]) {
        for observation in observations {
            self.push(observation);
        }
    }

    /// The most that `clock` may have strayed between the samples around `at`, where others were
    /// removed to save space. It is zero elsewhere.
    #[cfg(feature = "cli")]
    pub fn thinning_margin(&self, clock: Clock, at: Nanos) -> Span {
        let margin = self.limits.thinned.margin(clock, Interval::exactly(at));
        margin.unwrap_or_default()
    }

    /// The resolutions of `clock` and of the counter at this point of the recording.
    pub fn resolution(&self, clock: Clock) -> Resolution {
        let clock = match clock {
            _ if clock.is_from_clocksource() => self.state.resolution(),
            // Both ends of a round trip are timed by the system clock, and each may be off by its
            // resolution.
            Clock::Server(_) => self.state.resolution() * 2,
            _ if self.start.reads_device(clock) => DEVICE_RESOLUTION,
            _ => Span::NANOSECOND,
        };
        Resolution {
            clock,
            tick: self.start.tick_ns,
        }
    }

    fn exchange(&mut self, exchange: &Exchange) {
        let clock = exchange.clock;
        let has_room = self.servers.len() < Server::MOST || self.servers.contains_key(&clock);
        if clock.is_server() && has_room {
            let log = self.servers.entry(clock);
            let log = log.or_insert_with(|| ServerLog::new(clock, &self.start));
            let samples = log.push(exchange);
            self.server_samples(clock, samples);
        }
    }

    fn flush_servers(&mut self) {
        let held = self
            .servers
            .iter_mut()
            .map(|(&clock, log)| (clock, log.flush()));
        for (clock, samples) in held.collect::<Vec<_>>() {
            self.server_samples(clock, samples);
        }
    }

    fn server_samples(&mut self, clock: Clock, samples: Vec<Sample>) {
        if !samples.is_empty() {
            self.samples(&Batch {
                clock,
                source: SampleSource::User,
                samples,
            });
        }
    }

    fn log_line(&mut self, line: &LogLine) {
        if self.log.len() == MAX_NOTES
            && let Some(routine) = self.log.iter().position(|read| read.line.is_routine())
        {
            self.log.remove(routine);
        }
        let read = ReadLine {
            line: line.clone(),
            appeared: (self.state.between_polls).map(|polls| Interval {
                max: Nanos::MAX,
                ..polls
            }),
        };
        note(&mut self.log, read);
    }

    /// Sets `at`, the time of a poll, as the latest time at which the newest log lines appeared.
    /// The log is read after each poll, but a suspend may come in between, so only the next poll
    /// gives that limit.
    fn close_log_lines(&mut self, at: Nanos) {
        let appearances = (self.log.iter_mut().rev()).filter_map(|read| read.appeared.as_mut());
        for appeared in appearances.take_while(|appeared| appeared.max == Nanos::MAX) {
            appeared.max = at.max(appeared.min);
        }
    }

    /// Notes a period between two joined recordings. No sample or poll was due in it, and nothing
    /// is known of how the clocks were steered.
    fn pause(&mut self, during: Interval<Nanos>) {
        if self.pauses.len() < MAX_PAUSES {
            self.pauses.push(during);
        }
        self.gaps.pause();
        self.coverage.pause(self.start.pace());
        self.state.pause();
        self.limits.pause();
    }

    fn reached(&mut self, at: Nanos) {
        self.latest = self.latest.max(Some(at));
    }

    fn samples(&mut self, batch: &Batch) {
        if batch.clock == Clock::Monotonic && batch.source != SampleSource::User {
            batch
                .samples
                .iter()
                .for_each(|sample| self.probe.push(sample));
        }
        let is_full = self.series.len() == MAX_SERIES && !self.series.contains_key(&batch.clock);
        if batch.source == SampleSource::ProbeClockOnly || batch.clock == Clock::Counter || is_full
        {
            return;
        }
        let resolution = self.resolution(batch.clock);
        let is_main = self.start.is_main(batch.clock, batch.source);
        // Only MONOTONIC is sampled by two sources at once.
        let is_beside_probe = batch.clock == Clock::Monotonic && !is_main;
        let series = self.series.entry(batch.clock).or_insert_with(|| {
            let stated = match self.start.server(batch.clock) {
                Some(server) => servers::spacing(server.period_ns),
                None if is_beside_probe => self.start.period_ns,
                None => self.start.period_of(batch.clock, batch.source),
            };
            let period = if stated > Span::ZERO {
                stated
            } else {
                UNKNOWN_PERIOD
            };
            let phase = Phase::new(period, self.start.pace().is_some());
            let input = match (self.start.has_kernel_state(), self.start.estimated_brackets) {
                (true, _) => SampleKind::Recording,
                (false, false) => SampleKind::Brackets,
                (false, true) => SampleKind::BareTimes,
            };
            let plan = Plan {
                clock: batch.clock,
                period,
                input,
                detail: self.detail,
            };
            Series {
                source: batch.source,
                fit: SeriesFit::new(plan, phase),
            }
        });
        if is_main {
            series.source = batch.source;
        }
        self.pages.push_samples(batch, self.start.tick_ns);
        let mut samples = Cow::Borrowed(&batch.samples[..]);
        if let Some(mask) = self.start.wrapping_mask() {
            for sample in samples.to_mut() {
                let near = self.unwrapped.unwrap_or(sample.counter);
                sample.counter = nearest_congruent(sample.counter, near, mask)
                    .try_into()
                    .map_or(sample.counter, Ticks);
                self.unwrapped = Some(sample.counter);
            }
        }
        self.leads.push_samples(batch.clock, &samples);
        if batch.clock == Clock::Rtc && !is_main {
            samples.iter().for_each(|sample| self.rtc.push(sample));
        }
        // If the counter is the clocksource, each CPU computes the system clocks from its own
        // counter by one formula, so a skew does not call for a model for each CPU.
        let follows_counter = batch.clock.is_from_clocksource() && self.state.is_on_counter();
        series.fit.are_cpus_apart |= self.is_skew_proven && !follows_counter;
        self.limits.settle();
        (series.fit).push(&samples, !is_beside_probe, resolution, &self.limits);
        if is_main && !self.limits.thinned.holds(batch) {
            for sample in samples.iter() {
                self.gaps.push(sample.at);
                self.coverage.push(sample);
            }
        } else if is_main {
            self.gaps.pause();
            self.coverage.excuse(&samples, self.start.pace());
        }
        if let Some(last) = batch
            .samples
            .last()
            .filter(|_| batch.source == SampleSource::User)
        {
            self.reached(last.at);
        }
    }

    /// Ends the analysis. `damage` is what was wrong with the file that the observations came from.
    pub fn finish(mut self, damage: Option<Damage>) -> Evidence {
        self.flush_servers();
        self.close_log_lines(self.latest.unwrap_or_default());
        let mut skews = Skews::from_syncs(&self.syncs);
        self.limits.settle();
        let mut clocks = finish_fits(self.series, &self.limits, &self.state);
        conclude_servers(&mut self.servers, &mut clocks, &self.state);
        let mut models: Vec<ClockModel> = clocks
            .iter()
            .flat_map(|sampled| sampled.fitted.models.clone())
            .collect();
        models.extend(derived::models(&models, &self.start, &self.state));
        models.sort_by_key(|model| (model.clock, model.cpu));
        if skews.by_cpu.is_empty() && !self.start.has_kernel_state() {
            skews = clocks
                .first()
                .map(|main| Skews::from_fits(&main.fitted))
                .unwrap_or_default();
        }
        let counter_hz = models.first().map(|model| model.longest().line.hz());
        let log = kernel_log::decode(
            &self.log,
            counter_hz,
            &LogClock::new(&models, self.start.at),
        );
        let trail = self.trail.finish(damage.as_ref());
        let mut evidence = Evidence {
            boot: converters::identify_boot(&self.start, &self.state, &models, trail),
            during: Interval {
                min: self.start.at,
                max: self.latest.unwrap_or_default().max(self.start.at),
            },
            absent: self.coverage.absent(self.start.pace()),
            leads: self.leads.finish(&models, &self.state),
            authors: self.authors,
            start: self.start,
            damage,
            clocks,
            models,
            declared: None,
            state: self.state,
            pages: self.pages,
            rtc: self.rtc,
            servers: self.servers,
            probe: self.probe,
            gaps: self.gaps.found,
            pauses: self.pauses,
            thinned: self.limits.thinned.length,
            sampled_cpus: self.coverage.cpus(),
            syncs: self.syncs,
            skews,
            scans: self.scans,
            log,
            log_lines: self.log.into_iter().map(|read| read.line).collect(),
            errors: self.errors,
            boot_logs: Arc::default(),
            past: None,
        };
        evidence.recall_own_log();
        evidence.declared = declared::choose(&evidence);
        evidence
    }
}

impl Evidence {
    /// Analyses a recording, a pairs table or the last boot of a saved log.
    pub fn read(
        mut source: impl Read,
        options: &TableOptions,
        detail: Detail,
    ) -> Result<Self, ReadError> {
        let (kind, start) = input::recognise(&mut source)?;
        let source = start.chain(source);
        if kind == Kind::Log && !options.describes_a_table() {
            let mut boot_logs = BootLogs::default();
            boot_logs.read(source, None)?;
            return Ok(Self::of_log(boot_logs));
        }
        let mut analyzer = Analyzer::new(detail).with_max_wander(options.max_wander_ppm);
        let damage = input::read(source, options, |observation| analyzer.push(&observation))?;
        analyzer.finish(damage).unless_refuted()
    }

    /// Builds the evidence of a saved log, which has no samples.
    pub fn of_log(boot_logs: BootLogs) -> Self {
        let mut analyzer = Analyzer::default();
        analyzer.push(&Observation::Start(Box::new(Start {
            backend: Backend::Log,
            ..Start::default()
        })));
        for line in boot_logs.lines() {
            analyzer.push(&Observation::KernelLog(line.clone()));
        }
        let mut evidence = analyzer.finish(None);
        evidence.boot_logs = Arc::new(boot_logs);
        evidence.add_logs_lazily(|_| {});
        evidence
    }
}

fn conclude_servers(
    servers: &mut BTreeMap<Clock, ServerLog>,
    clocks: &mut [Sampled],
    state: &State,
) {
    let last_step = state.realtime.changes().last();
    let steady_since = last_step.map_or(Nanos::MIN, |(during, ..)| during.max);
    for (&clock, log) in servers {
        let sampled = clocks.iter_mut().find(|sampled| sampled.clock == clock);
        let fitted = sampled.map(|sampled| &mut sampled.fitted);
        log.conclude(fitted, steady_since, state.resolution() * 2);
    }
}

fn finish_fits(
    series: BTreeMap<Clock, Series>,
    limits: &StatedLimits,
    state: &State,
) -> Vec<Sampled> {
    // MONOTONIC_RAW is finished first, since it shows which of MONOTONIC's jumps were slews.
    let mut series: Vec<_> = series.into_iter().collect();
    series.sort_by_key(|(clock, _)| *clock != Clock::MonotonicRaw);
    let mut clocks = Vec::<Sampled>::new();
    for (clock, Series { source, fit }) in series {
        let mut fitted = fit.finish(limits);
        if fitted.samples == 0 {
            continue;
        }
        let raw = clocks
            .first()
            .filter(|first| first.clock == Clock::MonotonicRaw);
        let raw = raw.map(|raw| &raw.fitted);
        name_brief_slews(&mut fitted, clock, raw, limits, state.steering.range());
        overlap_pieces(&mut fitted);
        clocks.push(Sampled {
            clock,
            source,
            fitted,
        });
    }
    clocks.sort_by_key(|sampled| sampled.clock);
    clocks
}
