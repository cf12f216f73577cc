//! What the probe and its loader both see. This crate is an implementation detail of `clockcorr`
//! and has no stable API.
#![no_std]

pub mod hooks;

use bytemuck::{Pod, Zeroable};

/// `before_ns <= clock(counter) <= after_ns`
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Bracket {
    /// The clock just before the counter was read.
    pub before_ns: u64,
    /// The counter.
    pub counter: u64,
    /// The clock just after.
    pub after_ns: u64,
}

/// One tick of the probe.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Reading {
    /// `bpf_ktime_get_ns` around the count of the CPU's msr/tsc event, which starts at zero.
    pub monotonic: Bracket,
    /// The CPU that took it.
    pub cpu: u64,
}

/// The most ticks in a [`Burst`].
pub const BURST_TICKS: usize = 10;

/// A CPU's latest ticks, and what the last of them read from kernel memory. Those reads and the
/// ring's lock cost as much as a tick's own work, so several ticks share them.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Burst {
    /// The CPU that took them.
    pub cpu: u64,
    /// How many of `ticks` are valid.
    pub length: u64,
    /// The TSC at which the msr event's count was zero.
    pub base: u64,
    /// The perf clock around the TSC itself. All zero if it was not due, or could not be read.
    pub perf: Bracket,
    /// Each as [`Reading::monotonic`].
    pub ticks: [Bracket; BURST_TICKS],
}

/// Values of [`Settings::mode`].
pub mod mode {
    /// No counter can be read from BPF: only the two times are valid.
    pub const CLOCK_ONLY: u32 = 0;
    /// The loader measures the base of the count.
    pub const RELATIVE: u32 = 1;
    /// The probe finds the base through [`Layout`](super::Layout), and submits
    /// [`Burst`](super::Burst)s in place of [`Reading`](super::Reading)s.
    pub const ABSOLUTE: u32 = 2;
}

/// Byte offsets of kernel structure members, taken from BTF by the loader.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    /// `bpf_array.ptrs`
    pub array_ptrs: u32,
    /// `bpf_event_entry.event`
    pub entry_event: u32,
    /// `perf_event.count`
    pub event_count: u32,
    /// `perf_event.hw.prev_count`
    pub event_prev_count: u32,
}

/// Constants that the loader writes into the probe before the verifier sees it.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Settings {
    /// One of [`mode`].
    pub mode: u32,
    /// Counter reads per tick, at most [`MAX_READS`]; the narrowest bracket is kept. With none,
    /// the probe does nothing at all, which is the benchmark's baseline.
    pub reads: u32,
    /// This and the rest are used in [`mode::ABSOLUTE`] only.
    pub layout: Layout,
    /// A burst ends with the first tick that is this long after the one before ended.
    pub burst_interval_ns: u64,
    /// The least time between a CPU's readings of the perf clock.
    pub perf_interval_ns: u64,
}

/// The loop limit that the verifier checks [`Settings::reads`] against.
pub const MAX_READS: u32 = 8;

/// What one CPU could not deliver. The kernel keeps no such count for a ring buffer.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Drops {
    /// The ring buffer had no room.
    pub ring_full: u64,
    /// The counter could not be read.
    pub read_failed: u64,
}

const _: () = assert!(size_of::<Reading>() == 32);
const _: () = assert!(size_of::<Burst>() == 288);
const _: () = assert!(size_of::<Settings>() == 40);
const _: () = assert!(size_of::<Drops>() == 16);
