//! What the kernel says about its clocks, read without privileges where it can be.

pub mod clocks;
pub mod files;
pub mod host;
#[cfg(feature = "traces")]
pub mod journal;
pub mod limits;
pub mod log;
pub mod page_reader;
pub mod poller;
pub mod steps;
pub mod topology;
pub mod trace_clock;
pub mod vdso;
