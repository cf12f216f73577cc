//! The thread that samples the clocks on one CPU.
//!
//! Without eBPF, these threads take all the samples. Beside the eBPF probe they run less often, and
//! take what the probe cannot: perf's userpage (`perf_event_mmap_page`), `MONOTONIC_RAW`, ftrace's
//! clock, and MONOTONIC as userspace sees it.

use std::{
    collections::BTreeMap,
    fs::File,
    sync::{Arc, Mutex},
    time::Duration,
};

use super::pinned::{Context, Pinned};
use crate::{
    base::{Clock, Nanos, Span, Userpage},
    capture::{
        SystemClocks, UserpageReader,
        ebpf::base::{self, BaseReading},
        kernel::{
            clocks::{Bracketed, bracket},
            trace_clock::TraceClock,
        },
        sys::affinity,
    },
    recording::observation::{
        ClockError, CounterReader, Observation, PageReading, Sample, SampleSource, Start,
    },
};

/// A userpage that has not changed is recorded this often.
const PAGE_INTERVAL: Span = Span::from_millis(500);

/// What threads have observed since they were last asked.
#[derive(Debug, Default)]
pub struct Collected {
    pub samples: BTreeMap<Clock, Vec<Sample>>,
    pub observations: Vec<Observation>,
    pub bases: Vec<BaseReading>,
}

impl Collected {
    /// Adds a sample of `clock` that was taken at about `at` on MONOTONIC.
    pub fn sample(
        &mut self,
        clock: Clock,
        cpu: u16,
        at: Nanos,
        Bracketed {
            before,
            counter,
            after,
        }: Bracketed,
    ) {
        let sample = Sample {
            cpu,
            counter,
            before,
            after,
            at,
        };
        let samples = self.samples.entry(clock).or_default();
        samples.push(sample.with_rough_at());
    }

    fn take_from(&mut self, other: &mut Self) {
        for (clock, samples) in &mut other.samples {
            self.samples.entry(*clock).or_default().append(samples);
        }
        self.observations.append(&mut other.observations);
        self.bases.append(&mut other.bases);
    }
}

/// Where a thread leaves its observations for the main loop.
#[derive(Debug, Default)]
pub struct Outbox(Mutex<Collected>);

impl Outbox {
    pub fn deliver(&self, collected: &mut Collected) {
        if let Ok(mut outbox) = self.0.lock() {
            outbox.take_from(collected);
        }
    }

    /// Takes what has been delivered. It never waits, as the thread may be preempted with the lock
    /// held.
    pub fn empty_into(&self, collected: &mut Collected) {
        if let Ok(mut outbox) = self.0.try_lock() {
            collected.take_from(&mut outbox);
        }
    }
}

/// What a worker samples, and how often.
#[derive(Clone, Copy, Debug)]
pub struct WorkerPlan {
    clocks: SystemClocks,
    /// The length of a turn. MONOTONIC is sampled at each turn, ftrace's clock once in
    /// `trace_every` turns, and the other clocks once in `slow_every` turns.
    period: Duration,
    slow_every: u64,
    trace_every: u64,
    /// A turn reads MONOTONIC this many times, and keeps the narrowest bracket. It is more than one
    /// beside the probe, where turns are rare.
    monotonic_brackets: i64,
    /// Whether to read the perf clock by making perf write records. That is avoided where the probe
    /// reads the clock, because every other perf session sees those records too.
    stamps_records: bool,
}

impl WorkerPlan {
    pub fn of(start: &Start, clocks: SystemClocks, stamps_records: bool) -> Self {
        let period_ns = if start.counter_reader == CounterReader::Userspace {
            start.period_ns
        } else {
            start.slow_period_ns
        };
        let trace_period = start.period_of(Clock::TraceLocal, SampleSource::User);
        Self {
            clocks,
            period: period_ns.to_duration(),
            slow_every: (start.slow_period_ns.0 / period_ns.0).unsigned_abs(),
            trace_every: (trace_period.0 / period_ns.0).unsigned_abs(),
            monotonic_brackets: (period_ns.0 / start.period_ns.0).clamp(1, 8),
            stamps_records,
        }
    }
}

#[derive(Debug, Default)]
struct Shared {
    outbox: Outbox,
    /// The probe's msr/tsc event on this CPU, if this thread is to measure its [`base`].
    tsc_event: Mutex<Option<Arc<File>>>,
}

#[derive(Debug)]
pub struct Worker {
    shared: Arc<Shared>,
    thread: Pinned<()>,
}

impl Worker {
    pub fn start(cpu: u16, plan: WorkerPlan) -> Self {
        let shared = Arc::new(Shared::default());
        let own = Arc::clone(&shared);
        Self {
            shared,
            thread: Pinned::spawn(cpu, move |context| work(context, plan, &own)),
        }
    }

    pub fn measure_base_of(&self, tsc_event: Arc<File>) {
        if let Ok(mut slot) = self.shared.tsc_event.lock() {
            *slot = Some(tsc_event);
        }
    }

    pub fn collect_into(&self, collected: &mut Collected) {
        self.shared.outbox.empty_into(collected);
    }

    pub fn thread(&self) -> &Pinned<()> {
        &self.thread
    }

    pub fn into_thread(self) -> Pinned<()> {
        self.thread
    }
}

fn work(context: &Context, plan: WorkerPlan, shared: &Shared) {
    let (cpu, clocks) = (context.cpu, plan.clocks);
    let mut collected = Collected::default();
    let mut perf = UserpageReader::open()
        .map(|reader| PerfSampler {
            reader,
            recorded: None,
        })
        .map_err(|error| {
            collected
                .observations
                .push(Observation::ClockError(ClockError {
                    at: clocks.now(),
                    clock: Clock::Perf,
                    error: error.to_string(),
                }));
        })
        .ok();
    // Each thread has files of its own: the kernel lets one reader at a time into an open file.
    let trace_clock = TraceClock::open();
    let mut turn = 0u64;
    context.every(plan.period, || {
        let brackets = (0..plan.monotonic_brackets).map(|_| clocks.bracket(libc::CLOCK_MONOTONIC));
        let monotonic = brackets.min_by_key(|own| own.after.since(own.before).abs());
        let monotonic = monotonic.expect("there is a bracket");
        collected.sample(Clock::Monotonic, cpu, monotonic.before, monotonic);
        if turn.is_multiple_of(plan.slow_every) {
            let raw = clocks.bracket(libc::CLOCK_MONOTONIC_RAW);
            collected.sample(Clock::MonotonicRaw, cpu, clocks.now(), raw);
            if let Some(perf) = &mut perf {
                perf.sample(cpu, plan, &mut collected);
            }
            let tsc_event = shared.tsc_event.lock().ok().and_then(|slot| slot.clone());
            collected
                .bases
                .extend(tsc_event.and_then(|event| base::measure(cpu, &event, clocks)));
        }
        if turn.is_multiple_of(plan.trace_every)
            && let Some(bracketed) = trace_clock.as_ref().and_then(TraceClock::bracket)
        {
            collected.sample(Clock::TraceLocal, cpu, clocks.now(), bracketed);
        }
        turn += 1;
        if affinity::is_on(cpu) {
            shared.outbox.deliver(&mut collected);
        } else {
            // Hotplug moved the thread meanwhile, so the readings are of some other CPU.
            collected = Collected::default();
            if let Some(perf) = &mut perf {
                perf.recorded = None;
            }
        }
        true
    });
}

/// Samples the perf clock, and records the userpage that says how perf computes it.
struct PerfSampler {
    reader: UserpageReader,
    /// The page last recorded, and when.
    recorded: Option<(Nanos, Userpage)>,
}

impl PerfSampler {
    fn sample(&mut self, cpu: u16, plan: WorkerPlan, collected: &mut Collected) -> Option<()> {
        let page = self.reader.read().ok()?;
        let mut bracketed = None;
        if plan.stamps_records {
            bracketed = Some(bracket(|| self.reader.timestamp())?);
        }
        let at = plan.clocks.now();
        // If the page changed meanwhile, there is no telling which one the timestamps go with.
        if !self.reader.read_with_counter().ok()?.0.converts_like(&page) {
            return None;
        }
        if self
            .recorded
            .is_none_or(|(when, old)| !old.converts_like(&page) || at.since(when) >= PAGE_INTERVAL)
        {
            let self_check = self.reader.self_check(Duration::ZERO);
            collected
                .observations
                .push(Observation::Userpage(PageReading {
                    at,
                    cpu,
                    page,
                    self_check,
                }));
            self.recorded = Some((at, page));
        }
        collected.sample(Clock::Perf, cpu, at, bracketed?);
        Some(())
    }
}
