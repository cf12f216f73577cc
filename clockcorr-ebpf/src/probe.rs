//! Read, bracket, submit, and count what is dropped.

use aya_ebpf::{
    Global,
    bindings::{BPF_F_CURRENT_CPU, BPF_RB_NO_WAKEUP},
    helpers::{
        bpf_get_smp_processor_id, bpf_ktime_get_ns, bpf_perf_event_read, bpf_probe_read_kernel,
    },
    macros::{map, perf_event, socket_filter},
    maps::{Array, PerCpuArray, PerfEventArray, RingBuf},
    programs::{PerfEventContext, SkBuffContext},
};
use aya_log_ebpf::{debug, warn};
use clockcorr_common::{Drops, Layout, MAX_READS, Reading, Settings, mode};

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
});

/// Each CPU's msr/tsc event.
#[map]
static COUNTERS: PerfEventArray<()> = PerfEventArray::new(0);

/// The loader sets the real size.
#[map]
static READINGS: RingBuf = RingBuf::with_byte_size(1 << 18, 0);

#[map]
static DROPS: PerCpuArray<Drops> = PerCpuArray::with_max_entries(1, 0);

/// Whether this CPU has logged its first tick.
#[map]
static STARTED: PerCpuArray<u64> = PerCpuArray::with_max_entries(1, 0);

/// The answer of [`clockcorr_now`].
#[map]
static NOW: Array<u64> = Array::with_max_entries(1, 0);

/// Helpers return `-errno` in place of a count.
const MAX_ERRNO: i64 = 4095;
/// Stands for "the structure that BTF described is not the event that was just read".
const EPROTO: i64 = 71;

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
    let Some(drops) = DROPS.get_ptr_mut(0) else {
        return 0;
    };
    // SAFETY: the slot belongs to this CPU, and `bpf_prog_active` keeps the program from nesting.
    let drops = unsafe { &mut *drops };
    match take_reading(&settings) {
        Ok(reading) => {
            // The clocks were read first because submitting takes a lock shared by all CPUs. The
            // reader drains on a timer: a wakeup would cost an irq_work per sample.
            if READINGS
                .output::<Reading>(&reading, u64::from(BPF_RB_NO_WAKEUP))
                .is_err()
            {
                drops.ring_full += 1;
                if drops.ring_full.is_power_of_two() {
                    warn!(
                        &ctx,
                        "CPU {}: ring buffer full, {} dropped", reading.cpu, drops.ring_full
                    );
                }
            }
            if STARTED.get(0) == Some(&0) && STARTED.set(0, 1, 0).is_ok() {
                let width_ns = reading.after_ns.wrapping_sub(reading.before_ns);
                debug!(
                    &ctx,
                    "CPU {}: first tick, bracket {} ns", reading.cpu, width_ns
                );
            }
        }
        Err(errno) => {
            drops.read_failed += 1;
            if drops.read_failed.is_power_of_two() {
                warn!(
                    &ctx,
                    "CPU {}: counter read failed with error {}",
                    cpu(),
                    errno
                );
            }
        }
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
#[expect(
    clippy::inline_always,
    reason = "a BPF-to-BPF call would widen the bracket"
)]
fn take_reading(settings: &Settings) -> Result<Reading, i64> {
    let mut best = Reading {
        before_ns: 0,
        counter: 0,
        after_ns: u64::MAX,
        cpu: cpu(),
    };
    let mut before_ns = now_ns();
    if settings.mode == mode::CLOCK_ONLY {
        return Ok(Reading {
            before_ns,
            after_ns: now_ns(),
            ..best
        });
    }
    let mut count = 0;
    // The first read of a tick runs on cold caches, so there are several.
    for _ in 0..settings.reads.min(MAX_READS) {
        // `bpf_perf_event_read_value` is slower, and Debian's 6.12 refuses it in this program type.
        // SAFETY: the first argument is a perf event array, as the verifier checks.
        count = unsafe {
            bpf_perf_event_read((&raw const COUNTERS).cast_mut().cast(), BPF_F_CURRENT_CPU)
        };
        let after_ns = now_ns();
        if after_ns.wrapping_sub(before_ns) <= best.after_ns.wrapping_sub(best.before_ns) {
            best = Reading {
                before_ns,
                counter: count,
                after_ns,
                ..best
            };
        }
        before_ns = after_ns;
    }
    if (-MAX_ERRNO..0).contains(&count.cast_signed()) {
        return Err(-count.cast_signed());
    }
    if settings.mode == mode::ABSOLUTE {
        best.counter = best
            .counter
            .wrapping_add(base(&settings.layout, best.cpu, count)?);
    }
    Ok(best)
}

/// The TSC at which this CPU's count was zero. `msr_event_update` (arch/x86/events/msr.c) leaves
/// the TSC of its latest read in `hw.prev_count`, so this holds even if the event has lost ticks.
#[inline(always)]
#[expect(
    clippy::inline_always,
    reason = "keeps the object to one function per program"
)]
fn base(layout: &Layout, cpu: u64, latest_count: u64) -> Result<u64, i64> {
    // The verifier allows no arithmetic on a map pointer, but does on a copy read back from memory.
    let map_pointer = &raw const COUNTERS;
    let map = kernel_word((&raw const map_pointer) as u64, 0)?;
    let entry = kernel_word(map + cpu * 8, layout.array_ptrs)?;
    let event = kernel_word(entry, layout.entry_event)?;
    if kernel_word(event, layout.event_count)? != latest_count {
        return Err(EPROTO);
    }
    Ok(kernel_word(event, layout.event_prev_count)?.wrapping_sub(latest_count))
}

fn kernel_word(address: u64, offset: u32) -> Result<u64, i64> {
    // SAFETY: the helper catches faults, and any bytes are a valid u64.
    unsafe { bpf_probe_read_kernel((address + u64::from(offset)) as *const u64) }
        .map_err(|e| -i64::from(e))
}

fn now_ns() -> u64 {
    // SAFETY: the helper has no preconditions.
    unsafe { bpf_ktime_get_ns() }
}

fn cpu() -> u64 {
    // SAFETY: the helper has no preconditions.
    u64::from(unsafe { bpf_get_smp_processor_id() })
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier rejects this loop, so a probe that could panic does not load.
    loop {}
}

/// Reading perf events and kernel memory is reserved for GPL-compatible programs.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";
