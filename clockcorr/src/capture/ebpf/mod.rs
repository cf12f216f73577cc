//! The eBPF probe: loading it, and making its counter values absolute.

pub mod base;
pub mod btf;
pub mod probe;
