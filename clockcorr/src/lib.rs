//! Measures the CPU's raw counter against Linux's clocks.
// Without the command line, the parts that only it reaches are left for the linker to drop.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod analysis;
#[cfg(feature = "capture")]
mod capture;
mod check;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod clock;
mod cpus;
mod error;
mod event;
mod fit;
mod formats;
mod model;
mod recording;
#[cfg(feature = "cli")]
mod render;
mod report;
mod stability;
mod stats;
#[cfg(feature = "capture")]
mod sys;
mod time;
mod units;
mod userpage;

#[cfg(feature = "capture")]
pub use crate::capture::UserpageReader;
pub use crate::{
    clock::Clock,
    error::Error,
    formats::pairs::TableOptions,
    time::{Nanos, Ticks},
    userpage::{EventTimes, Userpage},
};

/// What the project's own simulator and benchmark need. It may change in any release.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub use crate::{
        cpus::CpuList,
        event::*,
        recording::{Writer, read as read_recording},
        time::Interval,
    };

    /// The JSON report of some events.
    pub fn report_json(events: impl IntoIterator<Item = Event>) -> serde_json::Value {
        let mut analyzer = crate::analysis::Analyzer::default();
        events.into_iter().for_each(|event| analyzer.push(&event));
        serde_json::json!(crate::report::Report::new(&analyzer.finish(None)))
    }
}
