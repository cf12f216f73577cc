//! Running against this machine for a while: what `record` and `watch` are made of.

pub mod files;
pub mod recording_file;
pub mod screen;
pub mod server;
pub mod signals;
pub mod store;
pub mod workload;
