//! The main loop of a recording. It opens every source of samples, and then collects from them ten
//! times a second.
//!
//! The sources are the eBPF probe and hooks, a worker thread on each CPU, a thread for each PTP
//! clock, RTC and NTP server, and the kernel's own state and log. A *survey*, made at least at the
//! start and the end, compares the CPUs' counters with each other.

use std::{
    collections::BTreeMap,
    ops::ControlFlow,
    sync::mpsc::Receiver,
    thread,
    time::{Duration, Instant},
};

use super::{
    SystemClocks, UserpageReader,
    config::{HookChoice, RecordOptions},
    ebpf::{
        hooks::{CallHooks, HookError},
        names::Names,
        probe::Probe,
    },
    kernel::{
        files,
        host::{self, default_cpus},
        limits,
        poller::Poller,
        topology,
    },
    references::{DeviceSampler, hypervisor::HostClocks, ntp, ptp, rtc::Rtc},
    threads::{
        pinned::Pinned,
        survey,
        worker::{Collected, Worker, WorkerPlan},
    },
};
use crate::{
    base::{Span, cpus::CpuList, error::CaptureError, time::SECOND},
    capture::kernel::log::KernelLog,
    recording::observation::{
        Backend, Batch, CounterReader, Hooks, Host, Observation, SampleSource, Start,
    },
};

/// How often the probe's ring buffer is drained and the kernel's state is polled.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// With up to this many CPUs, the clocks other than MONOTONIC are sampled at up to 100 Hz on each
/// CPU. With more, the limit is 10 Hz.
const FEW_CPUS: usize = 16;
/// The shortest period for ftrace's clock. That clock is by far the slowest to read, and it is
/// printed only to a microsecond.
const TRACE_PERIOD: Span = Span::from_millis(20);

/// A recording that is ready to [`run`](Self::run).
pub struct Sampler {
    start: Start,
    clocks: SystemClocks,
    named_cpus: Option<CpuList>,
    survey_interval: Option<Duration>,
    probe: Option<Probe>,
    hooks: Option<CallHooks>,
    #[cfg_attr(
        not(feature = "cli"),
        expect(dead_code, reason = "only the command shows them")
    )]
    introductions: Receiver<String>,
    host_clocks: HostClocks,
    poller: Poller,
    log: KernelLog,
    devices: Vec<ptp::OpenDevice>,
    servers: Vec<ntp::OpenServer>,
    rtc: Option<Rtc>,
    ns_per_tick: f64,
    device_samplers: Vec<DeviceSampler>,
    server_samplers: Vec<DeviceSampler>,
    workers: BTreeMap<u16, Worker>,
}

impl Sampler {
    /// Checks the options, opens the devices and servers, and loads the eBPF programs.
    pub fn open(options: &RecordOptions) -> Result<Self, CaptureError> {
        options.check()?;
        let (mut host, cpus) = host_and_cpus(options)?;
        let ptp_rate_hz = options
            .ptp_rate_hz
            .unwrap_or(ptp::DEFAULT_RATE_HZ.min(options.rate_hz));
        let devices = ptp::open_all(&options.ptp, Span(SECOND / i64::from(ptp_rate_hz)))?;
        limits::reserve_descriptors(cpus.0.len())?;

        let ns_per_tick = SystemClocks::new(None).rough_ns_per_tick();
        let period_ns = Span(SECOND / i64::from(options.rate_hz));
        let shortest_ms = if cpus.0.len() <= FEW_CPUS { 10 } else { 100 };
        let slow_period_ns = period_ns.max(Span::from_millis(shortest_ms));
        let (probe, fallback) = match options.backend {
            Some(Backend::User | Backend::Import | Backend::Log) => (None, None),
            wanted => match Probe::load(options, &cpus, slow_period_ns, ns_per_tick) {
                Ok(probe) => (Some(probe), None),
                Err(error) if wanted.is_some() => {
                    let reason = error.to_string();
                    return Err(CaptureError::NoEbpf { reason });
                }
                Err(error) => (None, Some(error.to_string())),
            },
        };
        if host::own_time_namespace().is_err() {
            host.time_namespace = probe.as_ref().and_then(Probe::measure_namespace);
        }
        let clocks = SystemClocks::new(host.time_namespace);
        let servers = ntp::open_all(
            &options.servers,
            options.server_period,
            options.waits_for_servers,
            clocks,
            ns_per_tick,
        )?;
        let (names, introductions) = Names::new(options.records_names);
        let hooks = load_hooks(options, probe.is_some(), names);
        let host_clocks = HostClocks::find();
        let rtc = if options.use_rtc { Rtc::find() } else { None };
        let start = Start {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            boot: host::boot_token(),
            at: clocks.now(),
            period_ns,
            slow_period_ns,
            trace_period_ns: (TRACE_PERIOD > slow_period_ns).then_some(TRACE_PERIOD),
            tick_ns: Start::tick_from(ns_per_tick),
            cpus,
            backend: if probe.is_some() {
                Backend::Ebpf
            } else {
                Backend::User
            },
            counter_reader: probe
                .as_ref()
                .map_or(CounterReader::Userspace, Probe::counter_reader),
            fallback,
            counter_wrap: None,
            counter_bits: short_counter_bits(),
            estimated_brackets: false,
            devices: devices
                .iter()
                .map(|device| device.description.clone())
                .collect(),
            servers: servers
                .iter()
                .map(|server| server.description.clone())
                .collect(),
            rtc: rtc.as_ref().map(|rtc| rtc.driver.clone()),
            rtc_keeps_utc: rtc.as_ref().and_then(|_| Rtc::keeps_utc()),
            host_clocks: host_clocks.descriptions(),
            hooks: Some(match &hooks {
                Ok(hooks) => hooks.method.clone(),
                Err(error) => Hooks::None {
                    reason: error.to_string(),
                },
            }),
            max_offset_ns: options
                .max_offset
                .map(|limit| Span(limit.as_nanos().try_into().unwrap_or(i64::MAX))),
            labels: options.labels.clone(),
            host,
        };
        Ok(Self {
            poller: Poller::new(clocks),
            log: KernelLog::open(),
            named_cpus: options.cpus.clone(),
            survey_interval: options.survey_interval,
            start,
            clocks,
            probe,
            hooks: hooks.ok(),
            introductions,
            host_clocks,
            devices,
            servers,
            rtc,
            ns_per_tick,
            device_samplers: Vec::new(),
            server_samplers: Vec::new(),
            workers: BTreeMap::new(),
        })
    }

    /// Samples until `duration` is over, `wait` breaks or `sink` fails. `wait` must sleep until the
    /// instant that it is given, and `sink` receives the observations of each poll.
    pub fn run<E: From<CaptureError>>(
        mut self,
        duration: Option<Duration>,
        mut wait: impl FnMut(Instant) -> ControlFlow<()>,
        mut sink: impl FnMut(Vec<Observation>) -> Result<(), E>,
    ) -> Result<(), E> {
        let first = self.begin();
        self.check_threads()?;
        sink(first)?;
        let spent = self.clocks.now().since(self.start.at).to_duration();
        let deadline = duration
            .and_then(|duration| Instant::now().checked_add(duration.saturating_sub(spent)));
        let mut surveyed = Instant::now();
        loop {
            let next_poll = Instant::now() + POLL_INTERVAL;
            let end = deadline.filter(|&deadline| deadline <= next_poll);
            if wait(end.unwrap_or(next_poll)).is_break() || end.is_some() {
                self.close_servers(&mut sink)?;
                return sink(self.end());
            }
            let mut observations = self.poll();
            if self
                .survey_interval
                .is_some_and(|interval| surveyed.elapsed() >= interval)
            {
                observations.extend(self.survey(true));
                surveyed = Instant::now();
            }
            sink(observations)?;
        }
    }

    /// Goes on sampling until each NTP server has had its last exchange.
    fn close_servers<E>(
        &mut self,
        mut sink: impl FnMut(Vec<Observation>) -> Result<(), E>,
    ) -> Result<(), E> {
        const CHECK_INTERVAL: Duration = Duration::from_millis(5);
        let (began, mut polled) = (Instant::now(), Instant::now());
        for server in &self.server_samplers {
            server.thread.stop();
        }
        while began.elapsed() < ntp::LONGEST_CLOSING
            && !(self.server_samplers.iter()).all(|server| server.thread.is_finished())
        {
            thread::sleep(CHECK_INTERVAL);
            if polled.elapsed() >= POLL_INTERVAL {
                polled = Instant::now();
                sink(self.poll())?;
            }
        }
        Ok(())
    }

    fn check_threads(&self) -> Result<(), CaptureError> {
        let devices = self.references().map(|device| &device.thread);
        let mut threads = self.workers.values().map(Worker::thread).chain(devices);
        threads.try_for_each(Pinned::started)
    }

    fn references(&self) -> impl Iterator<Item = &DeviceSampler> {
        self.device_samplers.iter().chain(&self.server_samplers)
    }

    /// The CPUs that should be sampled now.
    fn selected(&self, online: &CpuList) -> CpuList {
        match &self.named_cpus {
            Some(named) => CpuList(&named.0 & &online.0),
            None => default_cpus(online, &self.start.host.spared_cpus),
        }
    }

    /// Compares the CPUs' counters, and scans each for glitches if `scan` is set.
    fn survey(&self, scan: bool) -> Vec<Observation> {
        let cpus = self.selected(&files::online_cpus());
        let scans = if scan {
            survey::glitch_scans(&cpus)
        } else {
            Vec::new()
        };
        let sync = survey::cpu_sync(&cpus, self.clocks.now()).map(Observation::CpuSync);
        sync.into_iter()
            .chain(scans.into_iter().map(Observation::GlitchScan))
            .collect()
    }

    /// Surveys the CPUs and starts sampling. Returns the first observations of the recording.
    fn begin(&mut self) -> Vec<Observation> {
        let survey = self.survey(true);
        self.start.at = self.clocks.now();
        let mut observations = vec![Observation::Start(Box::new(self.start.clone()))];
        observations.extend(survey);
        let cpu = self.start.cpus.iter().next().unwrap_or(0);
        self.device_samplers = self
            .devices
            .drain(..)
            .map(|device| device.start(cpu, self.clocks))
            .collect();
        if let Some(rtc) = self.rtc.take() {
            let sampler = rtc.start(cpu, self.clocks, self.ns_per_tick);
            self.device_samplers.push(sampler);
        }
        observations.extend(self.poll());
        self.server_samplers = self
            .servers
            .drain(..)
            .map(|server| server.start(cpu))
            .collect();
        observations
    }

    /// Collects what has been observed since the last call, and restarts sampling where it stopped.
    fn poll(&mut self) -> Vec<Observation> {
        let mut observations = self.collect(false);
        let selected = self.selected(&self.poller.online);
        let has_perf_clock = self.probe.as_ref().is_some_and(Probe::reads_perf_clock);
        let plan = WorkerPlan::of(&self.start, self.clocks, !has_perf_clock);
        for cpu in selected.iter() {
            self.workers
                .entry(cpu)
                .or_insert_with(|| Worker::start(cpu, plan));
        }
        if let Some(probe) = &mut self.probe {
            for (cpu, tsc_event) in probe.keep_attached(&selected) {
                self.workers[&cpu].measure_base_of(tsc_event);
            }
        }
        observations.extend(self.log.read().into_iter().map(Observation::KernelLog));
        observations
    }

    /// Takes what every source has gathered. With `is_last`, no source holds anything back.
    fn collect(&mut self, is_last: bool) -> Vec<Observation> {
        let mut collected = Collected::default();
        self.workers
            .values()
            .for_each(|worker| worker.collect_into(&mut collected));
        self.references()
            .for_each(|sampler| sampler.collect_into(&mut collected));
        let from_probe = self
            .probe
            .as_mut()
            .map(|probe| probe.drain(&collected.bases, is_last));
        let mut poll = self.poller.poll(self.probe.as_mut());
        let calls = self
            .hooks
            .as_mut()
            .map(CallHooks::drain)
            .unwrap_or_default();
        poll.losses.anonymous_calls = self.hooks.as_ref().map_or(0, CallHooks::anonymous_calls);
        // The poll goes first: it tells how coarse the clocksource of the samples is.
        let mut observations = vec![Observation::Poll(Box::new(poll))];
        observations.extend(calls.into_iter().map(Box::new).map(Observation::ClockCall));
        observations.extend(self.host_clocks.read(self.clocks, is_last));
        observations.extend(collected.observations);
        let mut batches: Vec<Batch> = from_probe.into_iter().flatten().collect();
        for (clock, samples) in collected.samples {
            batches.push(Batch {
                clock,
                source: SampleSource::User,
                samples,
            });
        }
        for mut batch in batches
            .into_iter()
            .filter(|batch| !batch.samples.is_empty())
        {
            batch.samples.sort_by_key(|sample| sample.at);
            observations.push(Observation::Samples(batch));
        }
        observations
    }

    /// Stops sampling and surveys the CPUs again. Returns the last observations of the recording.
    fn end(mut self) -> Vec<Observation> {
        let at = self.clocks.now();
        let mut observations = self.collect(true);
        self.probe = None;
        self.device_samplers.clear();
        Pinned::stop_all(
            std::mem::take(&mut self.workers)
                .into_values()
                .map(Worker::into_thread)
                .collect(),
        );
        observations.extend(self.survey(false));
        observations.extend(self.log.read().into_iter().map(Observation::KernelLog));
        observations.push(Observation::End { at });
        observations
    }
}

#[cfg(feature = "cli")]
impl Sampler {
    /// Why the eBPF backend is not in use, if it was wanted.
    pub fn fallback(&self) -> Option<&str> {
        self.start.fallback.as_deref()
    }

    /// A channel with a sentence on each program that moves a clock, sent when it is first seen.
    /// The sentences hold private names and command lines, so they are to be shown and never
    /// recorded.
    pub fn take_author_descriptions(&mut self) -> Receiver<String> {
        std::mem::replace(&mut self.introductions, std::sync::mpsc::channel().1)
    }

    /// Leaves any kprobes attached until the process has exited. Removing them is slow, and a
    /// command that ends with its recording need not wait for that.
    pub fn keep_kprobes_until_exit(&mut self) {
        if let Some(kprobes) = self.hooks.as_mut().and_then(CallHooks::take_kprobes) {
            super::sys::exit::close_after_exit(kprobes);
        }
    }
}

/// The facts about the machine, and the CPUs to sample on it.
fn host_and_cpus(options: &RecordOptions) -> Result<(Host, CpuList), CaptureError> {
    let mut host = host::describe();
    let online = files::online_cpus();
    // A process that may use only isolated CPUs samples them, as if they had been named.
    if options.cpus.is_some() || default_cpus(&online, &host.spared_cpus).0.is_empty() {
        host.spared_cpus = CpuList::default();
    }
    let cpus = match &options.cpus {
        Some(named) => named.clone(),
        None => default_cpus(&online, &host.spared_cpus),
    };
    let missing = cpus.without(&online);
    if cpus.0.is_empty() {
        return Err(CaptureError::NoCpus { online });
    }
    if !missing.0.is_empty() {
        return Err(CaptureError::OfflineCpus { missing, online });
    }
    if host.has_flag("tsc_adjust") {
        host.tsc_adjust = topology::tsc_adjust(&cpus);
    }
    Ok((host, cpus))
}

/// The counter's width in bits, if perf's `perf_event_mmap_page` says that it is under 64.
fn short_counter_bits() -> Option<u8> {
    let page = UserpageReader::open()
        .and_then(|reader| reader.read())
        .ok()?;
    let bits = page.time_mask.0.count_ones().try_into().ok()?;
    (page.cap_user_time_short && bits < 64).then_some(bits)
}

fn load_hooks(
    options: &RecordOptions,
    has_ebpf: bool,
    names: Names,
) -> Result<CallHooks, HookError> {
    match options.hooks {
        HookChoice::Off => Err(HookError::TurnedOff),
        _ if !has_ebpf => Err(HookError::NeedsEbpf),
        _ if !options.use_btf => Err(HookError::NeedsKernelMemory),
        choice => CallHooks::load(choice == HookChoice::Auto, names),
    }
}
