//! The eBPF probe: loading it, and making its counter values absolute.

pub mod base;
pub mod btf;
mod confirm;
mod perf_clock;
pub mod probe;
mod readings;
