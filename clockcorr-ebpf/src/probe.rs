//! Read, bracket, submit, and count what is dropped.
#![expect(
    clippy::inline_always,
    reason = "a BPF-to-BPF call would widen a bracket, and each program stays one function"
)]

use aya_ebpf::{
    Global,
    bindings::{BPF_F_CURRENT_CPU, BPF_RB_NO_WAKEUP},
    helpers::{bpf_get_smp_processor_id, bpf_perf_event_read},
    macros::{map, perf_event, socket_filter},
    maps::{Array, PerCpuArray, PerfEventArray, RingBuf},
    programs::{PerfEventContext, SkBuffContext},
};
use aya_log_ebpf::{debug, warn};
use clockcorr_common::{
    BURST_TICKS, Bracket, Burst, Drops, Layout, MAX_READS, Reading, Settings, mode,
};

use crate::support::{kernel_word, now_ns};

/// Frozen before loading, so the verifier prunes the modes that are not in use. That is what lets
/// the probe load under lockdown, where `bpf_probe_read_kernel` does not exist.
#[unsafe(no_mangle)]
static SETTINGS: Global<Settings> = Global::new(Settings {
    mode: mode::CLOCK_ONLY,
    reads: 1,
    layout: Layout {
        array_ptrs: 0,
        entry_event: 0,
        event_count: 0,
        event_prev_count: 0,
    },
    burst_interval_ns: 0,
    perf_interval_ns: 0,
});

/// Each CPU's msr/tsc event.
#[map]
static COUNTERS: PerfEventArray<()> = PerfEventArray::new(0);

/// Each CPU's counting cpu-clock event, where the perf clock is wanted.
#[map]
static PERF_CLOCKS: PerfEventArray<()> = PerfEventArray::new(0);

/// The loader sets the real size.
#[map]
static READINGS: RingBuf = RingBuf::with_byte_size(1 << 18, 0);

#[map]
static DROPS: PerCpuArray<Drops> = PerCpuArray::with_max_entries(1, 0);

#[repr(C)]
struct Progress {
    /// When this CPU last ended a burst, and last read the perf clock. Zero for never.
    ended_ns: u64,
    perf_read_ns: u64,
    burst: Burst,
}

#[map]
static PROGRESS: PerCpuArray<Progress> = PerCpuArray::with_max_entries(1, 0);

/// The answer of [`clockcorr_now`].
#[map]
static NOW: Array<u64> = Array::with_max_entries(1, 0);

/// Helpers return `-errno` in place of a count.
const MAX_ERRNO: i64 = 4095;
/// Stands for "the structure that BTF described is not the event that was just read".
const EPROTO: i64 = 71;
/// The first bracket of the perf clock runs on cold caches, and an interrupt of the host's seldom
/// hits both the others.
const PERF_READS: u32 = 3;
const NO_BRACKET: Bracket = Bracket {
    before_ns: 0,
    counter: 0,
    after_ns: 0,
};

/// Runs in the hard interrupt of a cpu-clock event.
#[perf_event]
#[expect(
    clippy::needless_pass_by_value,
    reason = "the macro sets the signature"
)]
fn clockcorr_tick(ctx: PerfEventContext) -> u32 {
    let settings = SETTINGS.load();
    if settings.reads == 0 {
        return 0;
    }
    if let Err(errno) = tick(&ctx, &settings)
        && count_drops(1, |drops| &mut drops.read_failed).is_some()
    {
        warn!(
            &ctx,
            "CPU {}: counter read failed with error {}",
            cpu(),
            errno
        );
    }
    // Zero tells perf not to write a sample of its own.
    0
}

/// Never attached. Userspace runs it between two reads of its own clock, to compare the two.
#[socket_filter]
fn clockcorr_now(_ctx: SkBuffContext) -> i64 {
    i64::from(NOW.set(0, now_ns(), 0).is_ok())
}

#[inline(always)]
fn tick(ctx: &PerfEventContext, settings: &Settings) -> Result<(), i64> {
    let (monotonic, latest_count) = if settings.mode == mode::CLOCK_ONLY {
        let before_ns = now_ns();
        let bracket = Bracket {
            before_ns,
            counter: 0,
            after_ns: now_ns(),
        };
        (bracket, 0)
    } else {
        let (bracket, [latest_count, _]) = narrowest(settings.reads.min(MAX_READS), now_ns);
        (bracket, checked(latest_count)?)
    };
    if settings.mode == mode::ABSOLUTE {
        return add_to_burst(ctx, settings, monotonic, latest_count);
    }
    let reading = Reading {
        monotonic,
        cpu: cpu(),
    };
    submit(ctx, &reading, 1);
    Ok(())
}

#[inline(always)]
fn add_to_burst(
    ctx: &PerfEventContext,
    settings: &Settings,
    monotonic: Bracket,
    latest_count: u64,
) -> Result<(), i64> {
    let progress = PROGRESS.get_ptr_mut(0).ok_or(EPROTO)?;
    // SAFETY: the slot belongs to this CPU, and `bpf_prog_active` keeps the program from nesting.
    let progress = unsafe { &mut *progress };
    let burst = &mut progress.burst;
    let index = usize::try_from(burst.length).map_err(|_| EPROTO)?;
    *burst.ticks.get_mut(index).ok_or(EPROTO)? = monotonic;
    burst.length += 1;

    let now_ns = monotonic.before_ns;
    let is_due = now_ns.wrapping_sub(progress.ended_ns) >= settings.burst_interval_ns;
    if !is_due && index + 1 < BURST_TICKS {
        return Ok(());
    }
    let base = base(&COUNTERS, &settings.layout, latest_count);
    if let Ok(base) = base {
        burst.cpu = cpu();
        burst.base = base;
        burst.perf = NO_BRACKET;
        if now_ns.wrapping_sub(progress.perf_read_ns) >= settings.perf_interval_ns {
            burst.perf = perf_bracket(&settings.layout, base).unwrap_or(NO_BRACKET);
            progress.perf_read_ns = now_ns;
        }
        submit(ctx, burst, burst.length);
    }
    if progress.ended_ns == 0 {
        let width_ns = monotonic.after_ns.wrapping_sub(monotonic.before_ns);
        debug!(ctx, "CPU {}: first tick, bracket {} ns", cpu(), width_ns);
    }
    progress.ended_ns = now_ns;
    burst.length = 0;
    base.map(drop)
}

/// The clocks are read first because submitting takes a lock shared by all CPUs. The reader drains
/// on a timer: a wakeup would cost an `irq_work` per record.
#[inline(always)]
fn submit<T>(ctx: &PerfEventContext, record: &T, ticks: u64) {
    let flags = u64::from(BPF_RB_NO_WAKEUP);
    if READINGS.output::<T>(record, flags).is_err()
        && let Some(count) = count_drops(ticks, |drops| &mut drops.ring_full)
    {
        warn!(ctx, "CPU {}: ring buffer full, {} dropped", cpu(), count);
    }
}

/// Adds to a count of this CPU's. Returns it each time that it has doubled, for the log.
#[inline(always)]
fn count_drops(ticks: u64, which: impl FnOnce(&mut Drops) -> &mut u64) -> Option<u64> {
    let drops = DROPS.get_ptr_mut(0)?;
    // SAFETY: the slot belongs to this CPU, and `bpf_prog_active` keeps the program from nesting.
    let count = which(unsafe { &mut *drops });
    let old = *count;
    *count += ticks;
    let has_new_top_bit = (old ^ *count) > old;
    has_new_top_bit.then_some(*count)
}

/// The narrowest of some brackets of `clock` around the msr event's count, and the last readings of
/// the count and of the clock. The first bracket of a tick runs on cold caches.
#[inline(always)]
fn narrowest(reads: u32, clock: impl Fn() -> u64) -> (Bracket, [u64; 2]) {
    let mut best = Bracket {
        after_ns: u64::MAX,
        ..NO_BRACKET
    };
    let mut before_ns = clock();
    let mut counter = 0;
    for _ in 0..reads {
        counter = count(&COUNTERS);
        let after_ns = clock();
        if after_ns.wrapping_sub(before_ns) <= best.after_ns.wrapping_sub(best.before_ns) {
            best = Bracket {
                before_ns,
                counter,
                after_ns,
            };
        }
        before_ns = after_ns;
    }
    (best, [counter, before_ns])
}

/// A cpu-clock event counts `local_clock()`, which is the perf clock (`cpu_clock_event_update` in
/// kernel/events/core.c).
#[inline(always)]
fn perf_bracket(layout: &Layout, counter_base: u64) -> Result<Bracket, i64> {
    let (bracket, [_, latest_ns]) = narrowest(PERF_READS, || count(&PERF_CLOCKS));
    let base_ns = base(&PERF_CLOCKS, layout, checked(latest_ns)?)?;
    Ok(Bracket {
        before_ns: bracket.before_ns.wrapping_add(base_ns),
        counter: bracket.counter.wrapping_add(counter_base),
        after_ns: bracket.after_ns.wrapping_add(base_ns),
    })
}

/// The count of this CPU's event. `bpf_perf_event_read_value` is slower, and Debian's 6.12 refuses
/// it in this program type.
#[inline(always)]
fn count(events: &PerfEventArray<()>) -> u64 {
    let map = core::ptr::from_ref(events).cast_mut().cast();
    // SAFETY: the first argument is a perf event array, as the verifier checks.
    unsafe { bpf_perf_event_read(map, BPF_F_CURRENT_CPU) }
}

#[inline(always)]
fn checked(count: u64) -> Result<u64, i64> {
    if (-MAX_ERRNO..0).contains(&count.cast_signed()) {
        return Err(-count.cast_signed());
    }
    Ok(count)
}

/// What this CPU's event counts, at the moment when its count was zero. Both kinds of event leave
/// their latest reading in `hw.prev_count` (`msr_event_update` in arch/x86/events/msr.c), so this
/// holds even if the event has been stopped for a while.
#[inline(always)]
fn base(events: &PerfEventArray<()>, layout: &Layout, latest_count: u64) -> Result<u64, i64> {
    // The verifier allows no arithmetic on a map pointer, but does on a copy read back from memory.
    let map_pointer = core::ptr::from_ref(events);
    let map = kernel_word((&raw const map_pointer) as u64, 0)?;
    let entry = kernel_word(map + cpu() * 8, layout.array_ptrs)?;
    let event = kernel_word(entry, layout.entry_event)?;
    if kernel_word(event, layout.event_count)? != latest_count {
        return Err(EPROTO);
    }
    Ok(kernel_word(event, layout.event_prev_count)?.wrapping_sub(latest_count))
}

fn cpu() -> u64 {
    // SAFETY: the helper has no preconditions.
    u64::from(unsafe { bpf_get_smp_processor_id() })
}
