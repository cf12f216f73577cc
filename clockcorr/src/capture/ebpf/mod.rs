//! The eBPF programs: the probe that samples the counter, and the hooks that see who moves a clock.

pub mod base;
pub mod btf;
mod confirm;
pub mod hooks;
mod loading;
pub mod names;
mod perf_clock;
pub mod probe;
mod readings;
