//! Samples this machine for a while and writes recordings. [`record`] makes one recording and its
//! report, and [`watch`] runs indefinitely. The other modules are their parts.
//!
//! Both are meant to be a process's main job: they install signal handlers for good, and leave any
//! kprobes attached until the process exits.

mod coverage;
pub mod files;
pub mod protect;
mod publisher;
pub mod record;
mod recording_file;
pub mod screen;
mod server;
mod session;
mod signals;
mod store;
pub mod thin;
pub mod watch;
pub mod workload;
