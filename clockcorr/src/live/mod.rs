//! Running against this machine for a while: what `record` and `watch` are made of.

pub mod screen;
pub mod server;
pub mod store;
pub mod workload;
