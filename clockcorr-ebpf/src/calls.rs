//! Notes each call that would move a clock as it begins, and submits it if it succeeds.
//!
//! The loader attaches either the kprobes or the two system call tracepoints, never both.
#![expect(
    clippy::inline_always,
    reason = "each program stays one function, whose stack the oldest verifier can follow"
)]
#![expect(
    clippy::needless_pass_by_value,
    reason = "the macros set the signatures"
)]

use aya_ebpf::{
    EbpfContext, Global,
    bindings::BPF_RB_NO_WAKEUP,
    helpers::{bpf_get_current_pid_tgid, bpf_probe_read_kernel, bpf_probe_read_user},
    macros::{kprobe, kretprobe, map, raw_tracepoint},
    maps::{LruHashMap, PerCpuArray, RingBuf},
    programs::{ProbeContext, RawTracePointContext, RetProbeContext},
};
use bytemuck::{Pod, Zeroable};
use clockcorr_common::hooks::{Budget, BudgetKey, Call, HookLayout, Request, modes};

use crate::{
    caller,
    support::{kernel_word, now_ns},
};

#[unsafe(no_mangle)]
static LAYOUT: Global<HookLayout> = Global::new(
    // SAFETY: the structure is plain integers.
    unsafe { core::mem::zeroed() },
);

/// Each thread's call that has begun and not yet returned.
#[map]
static OPEN: LruHashMap<u32, Request> = LruHashMap::with_max_entries(1024, 0);

#[map]
static CALLS: RingBuf = RingBuf::with_byte_size(1 << 18, 0);

#[map]
static BUDGETS: LruHashMap<BudgetKey, Budget> = LruHashMap::with_max_entries(1024, 0);

/// All calls that did not go to the ring buffer, even those whose budget has been evicted.
#[map]
static SKIPPED: PerCpuArray<u64> = PerCpuArray::with_max_entries(1, 0);

/// Userspace drains the ring buffer this often.
const BUDGET_PERIOD_NS: u64 = 100_000_000;
/// ptp4l, the busiest of the daemons, steers at most 128 times a second.
const CALLS_PER_PERIOD: u64 = 16;

const CLOCK_REALTIME: u64 = 0;

/// Where a call's structure is: the kernel's functions get a copy of the caller's.
#[derive(Clone, Copy)]
enum Memory {
    Kernel,
    User,
}

impl Memory {
    #[inline(always)]
    fn read<T: Pod>(self, address: u64) -> Option<T> {
        match self {
            // SAFETY: the helper catches faults, and any bytes are a valid `T`.
            Self::Kernel => unsafe { bpf_probe_read_kernel(address as *const T) }.ok(),
            // SAFETY: the same.
            Self::User => unsafe { bpf_probe_read_user(address as *const T) }.ok(),
        }
    }
}

/// `do_adjtimex(timex)`
#[kprobe]
fn enter_adjust(ctx: ProbeContext) -> u32 {
    let [timex, _] = arguments(ctx.as_ptr() as u64);
    begin(adjustment(Memory::Kernel, timex), CLOCK_REALTIME)
}

/// `do_settimeofday64(time)`
#[kprobe]
fn enter_set(ctx: ProbeContext) -> u32 {
    let [time, _] = arguments(ctx.as_ptr() as u64);
    begin(setting(Memory::Kernel, time, modes::NANO), CLOCK_REALTIME)
}

/// `pc_clock_adjtime(clock, timex)`
#[kprobe]
fn enter_ptp_adjust(ctx: ProbeContext) -> u32 {
    let [clock, timex] = arguments(ctx.as_ptr() as u64);
    begin(adjustment(Memory::Kernel, timex), clock)
}

/// `pc_clock_settime(clock, time)`
#[kprobe]
fn enter_ptp_set(ctx: ProbeContext) -> u32 {
    let [clock, time] = arguments(ctx.as_ptr() as u64);
    begin(setting(Memory::Kernel, time, modes::NANO), clock)
}

/// The return of any of those four.
#[kretprobe]
fn leave_function(ctx: RetProbeContext) -> u32 {
    if let Ok(result) = kernel_word(ctx.as_ptr() as u64, LAYOUT.load().abi.result) {
        finish(result);
    }
    0
}

/// `sys_enter(registers, number)` runs for every system call, so the number is tested first.
#[raw_tracepoint]
fn enter_system_call(ctx: RawTracePointContext) -> u32 {
    let abi = LAYOUT.load().abi;
    let (registers, number): (u64, u64) = (ctx.arg(0), ctx.arg(1));
    let is = |wanted: u32| number == u64::from(wanted);
    if !(is(abi.adjtimex) || is(abi.settimeofday) || is(abi.clock_settime) || is(abi.clock_adjtime))
    {
        return 0;
    }
    let mode = kernel_word(registers, abi.mode_register).unwrap_or(0);
    if mode & u64::from(abi.mode_bit) != u64::from(abi.native_mode) {
        return 0;
    }
    let [first, second] = arguments(registers);
    if is(abi.adjtimex) {
        begin(adjustment(Memory::User, first), CLOCK_REALTIME)
    } else if is(abi.settimeofday) {
        begin(setting(Memory::User, first, 0), CLOCK_REALTIME)
    } else if is(abi.clock_settime) {
        begin(setting(Memory::User, second, modes::NANO), first)
    } else {
        begin(adjustment(Memory::User, second), first)
    }
}

/// `sys_exit(registers, result)`
#[raw_tracepoint]
fn leave_system_call(ctx: RawTracePointContext) -> u32 {
    finish(ctx.arg(1));
    0
}

#[inline(always)]
fn arguments(registers: u64) -> [u64; 2] {
    let abi = LAYOUT.load().abi;
    [
        kernel_word(registers, abi.first_argument).unwrap_or(0),
        kernel_word(registers, abi.second_argument).unwrap_or(0),
    ]
}

#[inline(always)]
fn request(modes: u32, [seconds, fraction]: [i64; 2]) -> Request {
    Request {
        entered_ns: now_ns(),
        returned_ns: 0,
        seconds,
        fraction,
        tick: 0,
        freq: 0,
        modes,
        device: 0,
    }
}

/// `None` if the `timex` only reads the clock, or only sets its status.
#[inline(always)]
fn adjustment(memory: Memory, timex: u64) -> Option<Request> {
    const FREQ_AT: u64 = 16;
    const TIME_AT: u64 = 72;
    const TICK_AT: u64 = 88;
    let asked: u32 = memory.read(timex)?;
    let moves_the_clock = asked & (modes::STEER | modes::STEP | modes::SET_TAI) != 0;
    if !moves_the_clock || asked & modes::READ_SLEW == modes::READ_SLEW {
        return None;
    }
    Some(Request {
        tick: memory.read(timex + TICK_AT)?,
        freq: memory.read(timex + FREQ_AT)?,
        ..request(asked & !modes::SET_TIME, memory.read(timex + TIME_AT)?)
    })
}

/// `None` for the null pointer of a `settimeofday` that sets only the time zone.
#[inline(always)]
fn setting(memory: Memory, time: u64, unit: u32) -> Option<Request> {
    Some(request(modes::SET_TIME | unit, memory.read(time)?))
}

#[inline(always)]
fn begin(request: Option<Request>, clock: u64) -> u32 {
    let thread = thread();
    if let Some(request) = request
        && let Some(device) = caller::device_of(&LAYOUT.load(), clock)
    {
        let _ = OPEN.insert(thread, Request { device, ..request }, 0);
    } else {
        // The kernel may skip a return probe, and this call's return must not end an earlier call.
        let _ = OPEN.remove(thread);
    }
    0
}

/// All of the hooked calls return an `int`, which is negative on failure.
#[inline(always)]
fn finish(result: u64) {
    const SIGN_BIT: u64 = 1 << 31;
    let thread = thread();
    let Some(open) = OPEN.get_ptr(thread) else {
        return;
    };
    let request = Request {
        returned_ns: now_ns(),
        // SAFETY: the entry is this thread's own.
        ..unsafe { *open }
    };
    let _ = OPEN.remove(thread);
    if result & SIGN_BIT == 0
        && submit(thread, &request).is_none()
        && let Some(skipped) = SKIPPED.get_ptr_mut(0)
    {
        // SAFETY: the slot belongs to this CPU, and the program is not preempted.
        unsafe { *skipped += 1 };
    }
}

/// `None` if the thread's budget is spent or the ring buffer is full.
#[inline(always)]
fn submit(thread: u32, request: &Request) -> Option<()> {
    let key = BudgetKey {
        thread,
        modes: request.modes,
        device: request.device,
    };
    if BUDGETS.get_ptr(key).is_none() {
        let _ = BUDGETS.insert(key, Budget::zeroed(), 0);
    }
    let budget = BUDGETS.get_ptr_mut(key)?;
    // SAFETY: the entry is this thread's own.
    let budget = unsafe { &mut *budget };
    if request.returned_ns.wrapping_sub(budget.since_ns) >= BUDGET_PERIOD_NS {
        (budget.since_ns, budget.submitted) = (request.returned_ns, 0);
    }
    if budget.submitted < CALLS_PER_PERIOD
        && let Some(mut entry) = CALLS.reserve::<Call>(0)
    {
        // SAFETY: the ring's memory is initialised, and any bytes are a valid `Call`.
        let call = unsafe { entry.assume_init_mut() };
        (call.request, call.thread) = (*request, thread);
        caller::describe(&LAYOUT.load(), call);
        entry.submit(BPF_RB_NO_WAKEUP.into());
        budget.submitted += 1;
        return Some(());
    }
    budget.latest = *request;
    budget.skipped += 1;
    None
}

#[inline(always)]
#[expect(clippy::cast_possible_truncation, reason = "the low half is the id")]
fn thread() -> u32 {
    bpf_get_current_pid_tgid() as u32
}
