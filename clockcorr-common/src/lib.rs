//! What the probe and its loader both see. This crate is an implementation detail of `clockcorr`
//! and has no stable API.
#![no_std]

use bytemuck::{Pod, Zeroable};

/// One tick of the probe: `before <= CLOCK_MONOTONIC(counter) <= after`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Reading {
    /// `bpf_ktime_get_ns` just before the counter was read.
    pub before_ns: u64,
    /// The counter, as [`Settings::mode`] describes it.
    pub counter: u64,
    /// `bpf_ktime_get_ns` just after.
    pub after_ns: u64,
    /// The CPU that took all three.
    pub cpu: u64,
}

/// Values of [`Settings::mode`].
pub mod mode {
    /// No counter can be read from BPF: only the two times are valid.
    pub const CLOCK_ONLY: u32 = 0;
    /// The count of the CPU's msr/tsc event, which starts at zero.
    pub const RELATIVE: u32 = 1;
    /// The TSC itself, found through [`Layout`](super::Layout).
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
    /// Used in [`mode::ABSOLUTE`] only.
    pub layout: Layout,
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
const _: () = assert!(size_of::<Settings>() == 24);
const _: () = assert!(size_of::<Drops>() == 16);
