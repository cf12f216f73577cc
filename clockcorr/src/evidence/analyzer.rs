//! Gathers the [`Evidence`], one observation at a time.

use std::{borrow::Cow, collections::BTreeMap};

use super::{
    Authors, Evidence, MAX_NOTES, Pages, Phase, ProbeOrder, Rtc, Sampled, ServerLog, Skews, State,
    attendance::Attendance,
    converters, declared, derived,
    envelope::Envelope,
    fit::{Cpus, Detail, Fitted, Resolution, SeriesFit},
    gaps::Gaps,
    kernel_log::{self, LogClock, ReadLine},
    leads::Leads,
    note,
    relay::relay,
    servers,
    thinned::ThinnedStretches,
    unseen::UnseenSteering,
    witness,
};
use crate::{
    base::{Clock, Interval, Nanos, Span, Ticks, arithmetic::nearest_congruent, stats::Thinned},
    conversion::ClockModel,
    recording::damage::Damage,
    recording::observation::{
        Batch, ClockError, CpuSync, Exchange, GlitchScan, LogLine, Observation, Sample,
        SampleSource, Server, Start,
    },
};

/// The four system clocks, ftrace's, the RTC, a dozen PTP devices and the servers.
pub(super) const MAX_SERIES: usize = 18 + Server::MOST;

/// More than the files of any folder. It keeps a damaged file from exhausting memory.
const MAX_PAUSES: usize = 1 << 16;

/// PTP devices do not state their resolution. The coarsest common ones count in steps of 40 ns.
const DEVICE_RESOLUTION: Span = Span(64);

/// For a recording whose start is lost: the period of a default run's slower clocks.
const UNKNOWN_PERIOD: Span = Span::from_millis(10);

#[derive(Clone, Debug)]
struct Series {
    source: SampleSource,
    fit: SeriesFit,
    envelope: Envelope,
}

/// Takes observations in the order in which they were recorded.
#[derive(Clone, Debug, Default)]
pub struct Analyzer {
    detail: Detail,
    uses_threads: bool,
    start: Start,
    latest: Option<Nanos>,
    series: BTreeMap<(Clock, SampleSource), Series>,
    /// The latest value of a short counter, unwrapped.
    unwrapped: Option<Ticks>,
    state: State,
    pages: Pages,
    rtc: Rtc,
    servers: BTreeMap<Clock, ServerLog>,
    leads: Leads,
    authors: Authors,
    probe: ProbeOrder,
    /// Some of the threads' samples of MONOTONIC, where the probe has its own.
    witnessed: Thinned<Sample>,
    gaps: Gaps,
    pauses: Vec<Interval<Nanos>>,
    thinned: ThinnedStretches,
    attendance: Attendance,
    syncs: Vec<CpuSync>,
    scans: BTreeMap<u16, GlitchScan>,
    log: Vec<ReadLine>,
    errors: Vec<ClockError>,
}

impl Analyzer {
    pub fn new(detail: Detail) -> Self {
        Self {
            detail,
            ..Self::default()
        }
    }

    /// Analyses all that `read` passes on, using other threads if there is much of it. `read` returns
    /// what is wrong with its file.
    pub fn run<E>(
        detail: Detail,
        read: impl FnOnce(&mut dyn FnMut(Observation)) -> Result<Option<Damage>, E>,
    ) -> Result<Evidence, E> {
        let mut analyzer = Self {
            uses_threads: true,
            ..Self::new(detail)
        };
        let damage = relay(read, |observation| analyzer.push(observation))?;
        Ok(analyzer.finish(damage))
    }

    pub fn push(&mut self, observation: &Observation) {
        match observation {
            Observation::Start(start) => {
                self.start = (**start).clone();
                self.gaps = Gaps::new(start.period_ns);
                self.start.tick_ns = start.tick_ns.clamp(Span::ZERO, Span::from_secs(4000));
            }
            Observation::Samples(batch) => self.samples(batch),
            Observation::Poll(poll) => {
                if self.thinned.reaches(poll.at) {
                    self.state.stalls.pause();
                }
                self.close_log_lines(poll.at);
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
            Observation::KernelLog(line) => self.log_line(line),
            Observation::ClockError(error) => note(&mut self.errors, error.clone()),
            Observation::Exchange(exchange) => self.exchange(exchange),
            Observation::ClockCall(call) => self.authors.push(call),
            Observation::TimeReading(reading) => self.leads.push_reading(reading),
            Observation::RtcGivenUp { reason } => self.rtc.given_up = Some(reason.clone()),
            Observation::Pause { during } => self.pause(*during),
            Observation::Thinned(thinning) => self.thinned.push(thinning),
            Observation::End { at } => self.reached(*at),
            Observation::Damage(_) | Observation::Unknown => {}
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
            // The round trip may be longer than a coarse system clock showed, at either end.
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

    /// The log is read some time after each poll. The recorder may be frozen in between, as by a
    /// suspend, so only the next poll shows by when a line had appeared.
    fn close_log_lines(&mut self, at: Nanos) {
        let appearances = (self.log.iter_mut().rev()).filter_map(|read| read.appeared.as_mut());
        for appeared in appearances.take_while(|appeared| appeared.max == Nanos::MAX) {
            appeared.max = at.max(appeared.min);
        }
    }

    /// No sample or poll was due, and nothing is known of the steering meanwhile.
    fn pause(&mut self, during: Interval<Nanos>) {
        if self.pauses.len() < MAX_PAUSES {
            self.pauses.push(during);
        }
        self.gaps.pause();
        self.attendance.pause(self.start.pace());
        self.state.pause();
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
        let key = batch.series();
        let is_full = self.series.len() == MAX_SERIES && !self.series.contains_key(&key);
        if batch.source == SampleSource::ProbeClockOnly || batch.clock == Clock::Counter || is_full
        {
            return;
        }
        let resolution = self.resolution(batch.clock);
        let is_main = self.start.is_main(batch.clock, batch.source);
        let series = self.series.entry(key).or_insert_with(|| {
            let stated = match self.start.server(batch.clock) {
                Some(server) => servers::spacing(server.period_ns),
                None => self.start.period_of(batch.clock, batch.source),
            };
            let period = if stated > Span::ZERO {
                stated
            } else {
                UNKNOWN_PERIOD
            };
            let phase = Phase::new(period, self.start.pace().is_some());
            let mut fit = SeriesFit::new(batch.clock, period, self.detail, phase);
            fit.uses_threads = self.uses_threads;
            Series {
                source: batch.source,
                fit,
                envelope: Envelope::default(),
            }
        });
        self.pages.push_samples(batch, self.start.tick_ns);
        if key == (Clock::Monotonic, SampleSource::User) && !is_main {
            for &sample in &batch.samples {
                self.witnessed.push(sample);
            }
        }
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
        let spacing = self.thinned.spacing_of(batch);
        if !self.thinned.is_empty() {
            series.fit.set_spacing(spacing);
        }
        series.fit.push(&samples, resolution);
        for sample in samples.iter() {
            series
                .envelope
                .push(sample, || series.fit.rough_ns_per_tick(sample.cpu));
            if is_main && spacing.is_none() {
                self.gaps.push(sample.at);
                self.attendance.push(sample);
            }
        }
        if is_main && spacing.is_some() {
            self.gaps.pause();
            self.attendance.excuse(&samples, self.start.pace());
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
    pub fn finish(mut self, damage: Option<Damage>) -> Evidence {
        self.flush_servers();
        self.close_log_lines(self.latest.unwrap_or_default());
        let mut skews = Skews::from_syncs(&self.syncs);
        let (mut clocks, threads) = finish_fits(self.series, &self.start, &self.state, &skews);
        let fits = clocks.iter_mut().map(|sampled| &mut sampled.fitted);
        for model in fits.flat_map(|fitted| &mut fitted.models) {
            self.thinned.widen(model);
        }
        let mut fits_apart = None;
        let main = clocks
            .first_mut()
            .filter(|main| main.clock == Clock::Monotonic);
        if let Some((probe, threads)) = main.zip(threads) {
            fits_apart = witness::compare(&probe.fitted, &threads, self.witnessed.items());
            witness::narrow(&mut probe.fitted, &threads);
        }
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
        let mut evidence = Evidence {
            boot: converters::identify_boot(&self.start, &self.state, &models),
            during: Interval {
                min: self.start.at,
                max: self.latest.unwrap_or_default().max(self.start.at),
            },
            absent: self.attendance.absent(self.start.pace()),
            leads: self.leads.finish(&models, &self.state),
            authors: self.authors,
            start: self.start,
            damage,
            clocks,
            fits_apart,
            models,
            declared: None,
            state: self.state,
            pages: self.pages,
            rtc: self.rtc,
            servers: self.servers,
            probe: self.probe,
            gaps: self.gaps.found,
            pauses: self.pauses,
            thinned: self.thinned.length,
            sampled_cpus: self.attendance.cpus(),
            syncs: self.syncs,
            skews,
            scans: self.scans,
            log,
            log_lines: self.log.into_iter().map(|read| read.line).collect(),
            errors: self.errors,
        };
        evidence.declared = declared::choose(&evidence);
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

/// The sampled clocks, and the threads' MONOTONIC if the probe's is among those.
fn finish_fits(
    series: BTreeMap<(Clock, SampleSource), Series>,
    start: &Start,
    state: &State,
    skews: &Skews,
) -> (Vec<Sampled>, Option<Fitted>) {
    // RAW tells which of MONOTONIC's jumps were slews, so it goes first.
    let mut series: Vec<_> = series.into_iter().collect();
    series.sort_by_key(|((clock, _), _)| *clock != Clock::MonotonicRaw);
    let (mut clocks, mut witness) = (Vec::<Sampled>::new(), None);
    for ((clock, _), series) in series {
        let source = series.source;
        let raw = clocks
            .first()
            .filter(|first| first.clock == Clock::MonotonicRaw);
        let steering = UnseenSteering {
            clock,
            raw: raw.map(|raw| &raw.fitted),
            polled: state.steering.range(),
        };
        // Under hard steering, CPUs that are sampled at different moments seem to disagree.
        let were_all_compared = skews.by_cpu.len() + 1 >= start.cpus.0.len();
        let cpus = if skews.any_proven() {
            Cpus::OutOfStep
        } else if clock == Clock::Monotonic && state.steering.is_hard() && were_all_compared {
            Cpus::AsOne
        } else {
            Cpus::Unsettled
        };
        let fitted = (series.fit).finish(clock, cpus, &|during, is_hole| {
            steering.during(during, is_hole)
        });
        if clock == Clock::Monotonic && !start.is_main(clock, source) {
            witness = Some(fitted);
        } else {
            clocks.push(Sampled {
                clock,
                source,
                fitted,
                bands: series.envelope.finish(),
            });
        }
    }
    clocks.sort_by_key(|sampled| (sampled.clock, sampled.source));
    (clocks, witness)
}
