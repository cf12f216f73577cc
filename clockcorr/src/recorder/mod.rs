//! Running against this machine for a while: what `record` and `watch` are made of.

pub mod coverage;
pub mod files;
pub mod watch;
pub mod publisher;
pub mod recording_file;
pub mod screen;
pub mod server;
pub mod session;
mod signals;
mod store;
pub mod thin;
pub mod workload;
