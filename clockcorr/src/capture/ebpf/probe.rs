//! Loads the eBPF probe, keeps it attached to each CPU, and collects its samples.
//!
//! The probe runs at each *tick* of a cpu-clock perf event, in one of three modes. `CLOCK_ONLY`
//! reads just MONOTONIC. `RELATIVE` also reads perf's msr/tsc event, for which
//! `TSC = base + count`, and leaves it to a thread to measure the base. `ABSOLUTE` reads the base
//! and perf's clock from kernel memory as well, and submits its samples in *bursts* of several
//! ticks.

use std::{
    collections::BTreeMap,
    fs::File,
    io,
    os::fd::AsFd,
    sync::Arc,
    time::{Duration, Instant},
};

use aya::{
    Ebpf, EbpfLoader,
    maps::{Array, MapData, PerCpuArray, RingBuf},
    programs::{
        PerfEvent, SocketFilter, TestRun, TestRunOptions,
        perf_event::{PerfEventConfig, PerfEventLink, PerfEventScope, SamplePolicy, SoftwareEvent},
    },
};
use aya_log::EbpfLogger;
use bytemuck::Zeroable;
use clockcorr_common::{BURST_TICKS, Burst, Layout, Reading, Settings, mode};

use super::{
    base::BaseReading,
    btf, confirm,
    loading::{Failure, LoadError, brief, chain, program, system_error, take_map},
    perf_clock,
    readings::{Record, SampleQueue},
};
use crate::{
    base::{Interval, Nanos, Span, cpus::CpuList, time::SECOND},
    capture::{
        RecordOptions, SystemClocks,
        kernel::{files, limits},
        sys,
    },
    recording::observation::{Batch, BpfClock, CounterReader, Losses, TimeNamespace},
};

static OBJECT: &[u8] = aya::include_bytes_aligned!(concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/probe/clockcorr.bpf.o"
));

/// A CPU that has been silent for this long, and for three periods, gets new events.
const SILENCE: Duration = Duration::from_millis(90);
/// The perf clock is read at the end of a burst, which may come this much before its time.
const BURST_JITTER: Span = Span::MILLISECOND;

/// Why the probe cannot be used, and what to do. The recording stores the message.
#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    #[error("eBPF needs root (or CAP_BPF and CAP_PERFMON): run `sudo clockcorr record`")]
    NeedsRoot,
    #[error(
        "eBPF is refused even to root: run `sudo clockcorr record` on the host, or in a container \
         with CAP_BPF and CAP_PERFMON"
    )]
    RefusedToRoot,
    #[error(
        "eBPF is not available ({}): it needs Linux 5.8; `sudo clockcorr record -v` shows more",
        brief(&**.0)
    )]
    Unavailable(Failure),
}

struct Attachment {
    _link: PerfEventLink,
    _tsc_event: Option<Arc<File>>,
    heard: Instant,
}

pub struct Probe {
    attached: BTreeMap<u16, Attachment>,
    ebpf: Ebpf,
    mode: u32,
    msr_pmu: Option<u32>,
    period: Duration,
    reads_perf_clock: bool,
    ring: RingBuf<MapData>,
    drops: PerCpuArray<MapData, [u64; 2]>,
    now: Array<MapData, u64>,
    logger: EbpfLogger<&'static dyn log::Log>,
    readings: SampleQueue,
    reopened: u64,
}

impl Probe {
    /// Loads the probe in the best mode that works. It will read the perf clock once in each
    /// `slow_period`.
    pub fn load(
        options: &RecordOptions,
        cpus: &CpuList,
        slow_period: Span,
        ns_per_tick: f64,
    ) -> Result<Self, ProbeError> {
        limits::unlock_memory();
        let msr_pmu = files::read_text("/sys/bus/event_source/devices/msr/type")
            .parse()
            .ok();
        let period = Span(SECOND / i64::from(options.rate_hz));
        // Half a period is taken off, so that a tick that comes a little early still counts.
        let least_ns = |interval: Span| (interval.0 - period.0 / 2).max(0).cast_unsigned();
        let attempt = |mode, layout| {
            let settings = Settings {
                mode,
                reads: options.probe_reads,
                layout,
                burst_interval_ns: least_ns(confirm::LONGEST_BURST),
                perf_interval_ns: least_ns(slow_period - BURST_JITTER),
            };
            let mut probe = Self::load_with(settings, options.rate_hz, cpus, msr_pmu, ns_per_tick)?;
            probe.try_out(cpus)?;
            Ok::<_, Failure>(probe)
        };
        let plain_mode = if msr_pmu.is_some() {
            mode::RELATIVE
        } else {
            mode::CLOCK_ONLY
        };
        // The simplest mode goes first, so that a refusal is quick and names the real obstacle.
        let plain = attempt(plain_mode, Layout::zeroed()).map_err(explain)?;
        if plain_mode != mode::RELATIVE || !options.use_btf {
            return Ok(plain);
        }
        Ok(btf::probe_layout()
            .map_err(Failure::from)
            .and_then(|layout| attempt(mode::ABSOLUTE, layout))
            .unwrap_or_else(|error| {
                log::info!(
                    "the probe cannot read the absolute TSC, so its base is measured: {error}"
                );
                plain
            }))
    }

    fn load_with(
        settings: Settings,
        rate_hz: u32,
        cpus: &CpuList,
        msr_pmu: Option<u32>,
        ns_per_tick: f64,
    ) -> Result<Self, Failure> {
        // The size must be a power of two.
        let ring_bytes = bytes_per_second(settings.mode, rate_hz) * cpus.0.len() as u64;
        let ring_bytes = u32::try_from(ring_bytes.clamp(1 << 18, 1 << 28).next_power_of_two())?;
        let possible: CpuList = files::read_text("/sys/devices/system/cpu/possible").parse()?;
        let last_cpu = possible.iter().chain(cpus.iter()).max();
        let slots = last_cpu.map_or(1, |last| u32::from(last) + 1);
        let log_level = log::max_level() as u8;
        let mut ebpf = EbpfLoader::new()
            .btf(None)
            .override_global("SETTINGS", bytemuck::bytes_of(&settings), true)
            .override_global("AYA_LOG_LEVEL", &log_level, true)
            .map_max_entries("READINGS", ring_bytes)
            .map_max_entries("COUNTERS", slots)
            .map_max_entries("PERF_CLOCKS", slots)
            .load(OBJECT)?;
        program::<PerfEvent>(&mut ebpf, "clockcorr_tick")?.load()?;
        program::<SocketFilter>(&mut ebpf, "clockcorr_now")?.load()?;
        Ok(Self {
            ring: take_map(&mut ebpf, "READINGS")?,
            drops: take_map(&mut ebpf, "DROPS")?,
            now: take_map(&mut ebpf, "NOW")?,
            logger: EbpfLogger::init(&mut ebpf)?,
            ebpf,
            mode: settings.mode,
            msr_pmu,
            period: Duration::from_secs(1) / rate_hz,
            reads_perf_clock: settings.mode == mode::ABSOLUTE,
            attached: BTreeMap::new(),
            readings: SampleQueue::new(settings.mode, ns_per_tick),
            reopened: 0,
        })
    }

    /// Runs the probe briefly on one CPU, to learn now whether it may and whether its reads work.
    fn try_out(&mut self, cpus: &CpuList) -> Result<(), Failure> {
        const TRIAL_PERIOD: Duration = Duration::from_micros(500);
        let cpu = cpus.iter().next().ok_or(LoadError::NoCpu)?;
        let first_stamp = self.reads_perf_clock.then(perf_clock::stamp).flatten();
        let attachment = self.attach(cpu, TRIAL_PERIOD)?;
        let deadline = Instant::now() + SILENCE;
        let mut record = None;
        while record.is_none() && self.losses().read_failed == 0 && Instant::now() < deadline {
            std::thread::sleep(TRIAL_PERIOD);
            record = self.ring.next().and_then(|bytes| Record::decode(&bytes));
        }
        let last_stamp = self.reads_perf_clock.then(perf_clock::stamp).flatten();
        drop(attachment);
        while self.ring.next().is_some() {}
        self.logger.flush();
        if self.losses().read_failed > 0 {
            return Err(LoadError::ReadsFail.into());
        }

        let is_perf_clock = match (
            first_stamp,
            record.and_then(|record| record.perf),
            last_stamp,
        ) {
            (Some(first), Some(read), Some(last)) => perf_clock::lies_between(first, &read, last),
            _ => false,
        };
        if self.reads_perf_clock && !is_perf_clock {
            log::info!("the probe's perf clock is not confirmed by records, so threads read those");
            self.reads_perf_clock = false;
        }
        Ok(())
    }

    pub fn reads_perf_clock(&self) -> bool {
        self.reads_perf_clock
    }

    pub fn counter_reader(&self) -> CounterReader {
        match self.mode {
            mode::ABSOLUTE => CounterReader::ProbeBtf,
            mode::RELATIVE => CounterReader::ProbeMeasuredBase,
            _ => CounterReader::Userspace,
        }
    }

    /// Puts `event` in a CPU's slot of a map, which keeps it alive until another takes its place.
    fn store(&self, name: &'static str, cpu: u16, event: &File) -> Result<(), Failure> {
        let map = self.ebpf.map(name).ok_or(LoadError::NoMap(name))?;
        Ok(sys::bpf::store_event(map, cpu.into(), event.as_fd())?)
    }

    /// Attaches to `cpu`. Also returns the msr/tsc event, if its base needs measuring.
    fn attach(
        &mut self,
        cpu: u16,
        period: Duration,
    ) -> Result<(Attachment, Option<Arc<File>>), Failure> {
        let tsc_event = match self.msr_pmu.filter(|_| self.mode != mode::CLOCK_ONLY) {
            Some(pmu) => {
                let event = sys::perf::open_tsc(pmu, cpu)?;
                self.store("COUNTERS", cpu, &event)?;
                Some(Arc::new(event))
            }
            None => None,
        };
        if self.reads_perf_clock {
            self.store("PERF_CLOCKS", cpu, &sys::perf::open_perf_clock(cpu)?)?;
        }
        self.readings.restart(cpu);
        let tick = program::<PerfEvent>(&mut self.ebpf, "clockcorr_tick")?;
        let link = tick.attach(
            PerfEventConfig::Software(SoftwareEvent::CpuClock),
            PerfEventScope::AllProcessesOneCpu { cpu: cpu.into() },
            SamplePolicy::Period(period.as_nanos().try_into()?),
            false,
        )?;
        let attachment = Attachment {
            _link: tick.take_link(link)?,
            _tsc_event: tsc_event.clone(),
            heard: Instant::now(),
        };
        Ok((
            attachment,
            tsc_event.filter(|_| self.mode == mode::RELATIVE),
        ))
    }

    /// Attaches to those of `cpus` that are not being sampled, and returns the new events whose
    /// bases need measuring. Events die silently at hotplug and suspend, and an idle CPU's are
    /// throttled until its next tick; opening them again cures all three.
    pub fn keep_attached(&mut self, cpus: &CpuList) -> Vec<(u16, Arc<File>)> {
        let (silence, now) = (SILENCE.max(3 * self.period), Instant::now());
        self.attached.retain(|cpu, _| cpus.0.contains(cpu));
        let mut unmeasured = Vec::new();
        for cpu in cpus.iter() {
            if self
                .attached
                .get(&cpu)
                .is_some_and(|attachment| now.duration_since(attachment.heard) < silence)
            {
                continue;
            }
            self.reopened += u64::from(self.attached.remove(&cpu).is_some());
            match self.attach(cpu, self.period) {
                Ok((attachment, tsc_event)) => {
                    self.attached.insert(cpu, attachment);
                    unmeasured.extend(tsc_event.map(|event| (cpu, event)));
                }
                Err(error) => log::info!("cannot attach to CPU {cpu}: {}", chain(&*error)),
            }
        }
        unmeasured
    }

    /// The samples that are ready, given the latest measurements of the bases.
    pub fn drain(&mut self, bases: &[BaseReading], is_last: bool) -> [Batch; 2] {
        self.logger.flush();
        let now = Instant::now();
        while let Some(bytes) = self.ring.next() {
            let Some(mut record) = Record::decode(&bytes) else {
                continue;
            };
            if let Some(attachment) = self.attached.get_mut(&record.cpu) {
                attachment.heard = now;
            }
            // The event that `try_out` stored is still in the map, even if it failed the trial.
            record.perf = record.perf.filter(|_| self.reads_perf_clock);
            self.readings.push(record);
        }
        self.readings.take(bases, is_last)
    }

    pub fn losses(&self) -> Losses {
        let mut losses = Losses {
            base_moved: self.readings.dropped(),
            reopened: self.reopened,
            ..Losses::default()
        };
        for words in self.drops.get(&0, 0).iter().flat_map(|cpus| cpus.iter()) {
            let drops: clockcorr_common::Drops = bytemuck::cast(*words);
            losses.ring_full += drops.ring_full;
            losses.read_failed += drops.read_failed;
        }
        losses
    }

    /// Reads MONOTONIC in eBPF, between two reads of it by this process.
    pub fn read_clock(&self, clocks: SystemClocks) -> Option<BpfClock> {
        // A socket filter runs only on a packet, though this one never looks at it.
        let packet = [0; 64];
        let program: &SocketFilter = self.ebpf.program("clockcorr_now")?.try_into().ok()?;
        let attempt = |_| {
            let options = TestRunOptions {
                data_in: Some(&packet),
                ..TestRunOptions::default()
            };
            let before = clocks.now();
            let ran = program.test_run(options);
            let after = clocks.now();
            ran.ok()?;
            Some(BpfClock {
                before: before.plus(-clocks.uncertainty()),
                bpf: Nanos(self.now.get(&0, 0).ok()?.cast_signed()),
                after: after.plus(clocks.uncertainty()),
            })
        };
        (0..2)
            .filter_map(attempt)
            .min_by_key(|reading| reading.after.since(reading.before))
    }

    /// Measures how this process's time namespace shifts MONOTONIC, by comparing with eBPF, which
    /// ignores namespaces. `None` if there is no shift.
    pub fn measure_namespace(&self) -> Option<TimeNamespace> {
        const READINGS: usize = 16;
        let unshifted = SystemClocks::new(None);
        let readings = (0..READINGS).filter_map(|_| self.read_clock(unshifted));
        let best = readings.min_by_key(|reading| reading.after.since(reading.before))?;
        let shift = Interval::between(best.before.since(best.bpf), best.after.since(best.bpf));
        let is_shifted = shift.miss(Span::ZERO).abs() > BpfClock::TOLERANCE;
        is_shifted.then(|| TimeNamespace {
            monotonic_ns: shift.middle(),
            boottime_ns: Span::ZERO,
            measured_within_ns: Some(Span(shift.width().0 / 2 + 1)),
        })
    }
}

/// The bytes that one CPU writes to the ring buffer in a second, with the records' headers.
fn bytes_per_second(mode: u32, rate_hz: u32) -> u64 {
    const HEADER_BYTES: usize = 8;
    let ticks = u64::from(rate_hz);
    if mode != mode::ABSOLUTE {
        return ticks * (HEADER_BYTES + size_of::<Reading>()) as u64;
    }
    let by_time = ticks.min((SECOND / confirm::LONGEST_BURST.0).unsigned_abs());
    by_time.max(ticks / BURST_TICKS as u64) * (HEADER_BYTES + size_of::<Burst>()) as u64
}

fn explain(error: Failure) -> ProbeError {
    log::info!("the probe did not load: {}", chain(&*error));
    match system_error(&*error).map(io::Error::kind) {
        Some(io::ErrorKind::PermissionDenied) if rustix::process::geteuid().is_root() => {
            ProbeError::RefusedToRoot
        }
        Some(io::ErrorKind::PermissionDenied) => ProbeError::NeedsRoot,
        _ => ProbeError::Unavailable(error),
    }
}
