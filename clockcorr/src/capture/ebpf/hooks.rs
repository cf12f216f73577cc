//! Loads the eBPF hooks that see each call that steps or steers a clock, and collects the calls.
//!
//! A call's *author* is the program that made it. So that a flood of calls cannot fill the ring
//! buffer, the hooks give each thread a [`Budget`]. Calls beyond it are *skipped*: they are only
//! counted, and just the latest is kept.

use std::collections::BTreeMap;

use aya::{
    Ebpf, EbpfLoader,
    maps::{HashMap, MapData, PerCpuArray, RingBuf},
    programs::{KProbe, RawTracePoint},
};
use clockcorr_common::hooks::{Budget, BudgetKey, Call, Request, modes};

use super::{
    btf::{self, BtfError},
    loading::{Failure, brief, chain, program, take_map},
    names::Names,
};
use crate::{
    base::{
        Clock, Interval, Nanos, Span,
        time::{MICROSECOND, SECOND},
    },
    recording::observation::{Action, Author, ClockCall, Hooks},
};

static OBJECT: &[u8] =
    aya::include_bytes_aligned!(concat!(env!("CARGO_MANIFEST_DIR"), "/probe/hooks.bpf.o"));

/// Every step and every adjustment passes through one of these kernel functions, whichever system
/// call or driver it comes from. Each is given with the program for its entry.
const FUNCTIONS: [(&str, &str); 4] = [
    ("do_adjtimex", "enter_adjust"),
    ("do_settimeofday64", "enter_set"),
    ("pc_clock_adjtime", "enter_ptp_adjust"),
    ("pc_clock_settime", "enter_ptp_set"),
];
/// Once more threads than this are remembered, the older half is forgotten.
const MOST_THREADS: usize = 4096;

/// A [`BudgetKey`] and a [`Budget`], in types that aya accepts.
type Budgets = HashMap<MapData, [u32; size_of::<BudgetKey>() / 4], [u64; size_of::<Budget>() / 8]>;

/// Why no hooks are placed. The recording stores the message.
#[derive(Debug, thiserror::Error)]
pub enum HookError {
    #[error("the hooks were turned off")]
    TurnedOff,
    #[error("that takes the eBPF backend, which was not used")]
    NeedsEbpf,
    #[error("the hooks were not allowed to read kernel memory")]
    NeedsKernelMemory,
    #[error("the kernel's type information is lacking ({0})")]
    Btf(BtfError),
    #[error("the kernel refuses both kprobes and tracepoints ({})", brief(&**.0))]
    Refused(Failure),
}

pub struct CallHooks {
    #[cfg_attr(
        not(feature = "cli"),
        expect(dead_code, reason = "it keeps the programs attached")
    )]
    programs: Option<Ebpf>,
    pub method: Hooks,
    ring: RingBuf<MapData>,
    budgets: Budgets,
    skipped: PerCpuArray<MapData, u64>,
    names: Names,
    /// For each thread id, the author and the time in nanoseconds of its latest call.
    threads: BTreeMap<u32, (Author, u64)>,
    /// How many of each budget's skipped calls have been passed on.
    passed_on: BTreeMap<BudgetKey, u64>,
    skipped_in_all: u64,
    attributed_in_all: u64,
}

impl CallHooks {
    /// Hooks the kernel's functions where that is allowed and `may_hook_functions` is set, and
    /// otherwise the system calls.
    pub fn load(may_hook_functions: bool, names: Names) -> Result<Self, HookError> {
        let layout = btf::hook_layout().map_err(HookError::Btf)?;
        let attempt = |attach: fn(&mut Ebpf) -> Result<Hooks, Failure>| {
            let mut ebpf = EbpfLoader::new()
                .btf(None)
                .override_global("LAYOUT", bytemuck::bytes_of(&layout), true)
                .load(OBJECT)?;
            let method = attach(&mut ebpf).inspect_err(|error| {
                log::info!("a hook was refused: {}", chain(&**error));
            })?;
            Ok::<_, Failure>((ebpf, method))
        };
        let hooked = if may_hook_functions {
            attempt(hook_functions).or_else(|_| attempt(hook_system_calls))
        } else {
            attempt(hook_system_calls)
        };
        hooked
            .and_then(|(ebpf, method)| Self::new(ebpf, method, names))
            .map_err(HookError::Refused)
    }

    fn new(mut ebpf: Ebpf, method: Hooks, names: Names) -> Result<Self, Failure> {
        Ok(Self {
            ring: take_map(&mut ebpf, "CALLS")?,
            budgets: take_map(&mut ebpf, "BUDGETS")?,
            skipped: take_map(&mut ebpf, "SKIPPED")?,
            programs: Some(ebpf),
            method,
            names,
            threads: BTreeMap::new(),
            passed_on: BTreeMap::new(),
            skipped_in_all: 0,
            attributed_in_all: 0,
        })
    }

    /// Hands over the programs if they are kprobes. They stay attached while the result lives.
    #[cfg(feature = "cli")]
    pub fn take_kprobes(&mut self) -> Option<Ebpf> {
        (self.programs).take_if(|_| self.method == Hooks::KernelFunctions)
    }

    /// The calls since the last drain, in order of time.
    pub fn drain(&mut self) -> Vec<ClockCall> {
        // This is more than the ring holds, and ends the loop if a flood keeps filling the ring.
        const MOST_AT_ONCE: usize = 1024;
        let mut calls = Vec::new();
        for _ in 0..MOST_AT_ONCE {
            let Some(bytes) = self.ring.next() else { break };
            let Ok(call) = bytemuck::try_pod_read_unaligned::<Call>(&bytes) else {
                continue;
            };
            let author = self.names.author_of(&call);
            calls.extend(observed(&call.request, &author, 1));
            self.threads
                .insert(call.thread, (author, call.request.returned_ns));
        }
        self.drain_skipped(&mut calls);
        if self.threads.len() > MOST_THREADS {
            let mut times: Vec<u64> = self.threads.values().map(|(_, at)| *at).collect();
            let middle = *times.select_nth_unstable(MOST_THREADS / 2).1;
            self.threads.retain(|_, (_, at)| *at > middle);
        }
        calls.sort_by_key(|call| call.during.max);
        calls
    }

    /// Adds the calls that the hooks only counted.
    fn drain_skipped(&mut self, calls: &mut Vec<ClockCall>) {
        let per_cpu = self.skipped.get(&0, 0);
        let skipped: u64 = per_cpu.iter().flat_map(|cpus| cpus.iter()).sum();
        if std::mem::replace(&mut self.skipped_in_all, skipped) == skipped {
            return;
        }
        let passed_before = std::mem::take(&mut self.passed_on);
        for (key, budget) in self.budgets.iter().flatten() {
            let (key, budget): (BudgetKey, Budget) = (bytemuck::cast(key), bytemuck::cast(budget));
            let Some((author, _)) = self.threads.get(&key.thread) else {
                continue;
            };
            let is_first_sight = self.passed_on.insert(key, budget.skipped).is_none();
            let before = passed_before.get(&key).copied().unwrap_or(0);
            let count = budget.skipped.saturating_sub(before);
            if is_first_sight && count > 0 {
                calls.extend(observed(&budget.latest, author, count));
                self.attributed_in_all += count;
            }
        }
    }

    /// How many calls so far were skipped and have no known author.
    pub fn anonymous_calls(&self) -> u64 {
        self.skipped_in_all.saturating_sub(self.attributed_in_all)
    }
}

/// Attaches kprobes. Each return is hooked before its entry, so that no call is left open.
fn hook_functions(ebpf: &mut Ebpf) -> Result<Hooks, Failure> {
    program::<KProbe>(ebpf, "leave_function")?.load()?;
    for (function, entry) in FUNCTIONS {
        program::<KProbe>(ebpf, "leave_function")?.attach(function, 0)?;
        let entry = program::<KProbe>(ebpf, entry)?;
        entry.load()?;
        entry.attach(function, 0)?;
    }
    Ok(Hooks::KernelFunctions)
}

/// Attaches raw tracepoints. These need no tracefs, which containers and small guests lack.
fn hook_system_calls(ebpf: &mut Ebpf) -> Result<Hooks, Failure> {
    for (name, tracepoint) in [
        ("leave_system_call", "sys_exit"),
        ("enter_system_call", "sys_enter"),
    ] {
        let hook = program::<RawTracePoint>(ebpf, name)?;
        hook.load()?;
        hook.attach(tracepoint)?;
    }
    Ok(Hooks::SystemCalls)
}

/// Splits a call, made `count` times, into one record for each thing that it asks for.
fn observed(request: &Request, author: &Author, count: u64) -> Vec<ClockCall> {
    /// The kernel's device numbers have the minor, which is a PTP clock's index, in the low bits.
    const MINOR_MASK: u32 = (1 << 20) - 1;
    let asks = |bits: u32| request.modes & bits != 0;
    let clock = match request.device {
        0 => Clock::Realtime,
        device => Clock::Ptp((device & MINOR_MASK).try_into().unwrap_or(u16::MAX)),
    };
    let unit = if asks(modes::NANO) { 1 } else { MICROSECOND };
    let time = Span(SECOND) * request.seconds + Span(unit) * request.fraction;

    let mut actions = Vec::new();
    if asks(modes::SET_TIME) {
        actions.push((clock, Action::SetTo(Nanos(time.0))));
    }
    // chronyd steps by nothing as it starts, to see whether it may.
    if asks(modes::STEP) && time != Span::ZERO {
        actions.push((clock, Action::StepBy(time)));
    }
    if asks(modes::STEER) {
        actions.push((clock, Action::Adjust));
    }
    if asks(modes::SET_TAI) && clock == Clock::Realtime {
        actions.push((Clock::Tai, Action::Adjust));
    }
    let [min, max] = [request.entered_ns, request.returned_ns].map(|ns| Nanos(ns.cast_signed()));
    // An offset changes the rate in ways that the call does not state.
    let states = |mode: u32, action| action == Action::Adjust && asks(mode) && !asks(modes::OFFSET);
    let call = |(clock, action)| ClockCall {
        tick: states(modes::TICK, action).then_some(request.tick),
        freq: states(modes::FREQUENCY, action).then_some(request.freq),
        during: Interval::between(min, max),
        author: author.clone(),
        clock,
        action,
        count,
    };
    actions.into_iter().map(call).collect()
}
