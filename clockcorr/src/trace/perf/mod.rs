//! Reads what a perf.data file says about time, lists its samples, and adds a `TIME_CONV` record to
//! it. That record is perf's formula from the CPU's counter to the time of the samples.
//!
//! The format is described in Linux's `tools/perf/Documentation/perf.data-file-format.txt`.

mod bytes;
mod container;
mod covered;
mod data;
mod events;
pub mod fit;
mod format;
#[cfg(feature = "cli")]
mod inject;
mod layout;
mod plain;
mod records;
mod route;
mod tasks;
mod time_conv;

#[cfg(feature = "cli")]
pub use self::inject::inject;
pub use self::{
    container::read,
    data::{ClockData, HardwareTrace, PerfData},
    events::PerfFormat,
    time_conv::TimeConv,
};
