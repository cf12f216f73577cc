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
#[cfg(feature = "cli")]
mod one_line;
mod plain;
mod records;
mod route;
mod tasks;
mod time_conv;

pub use self::{container::read, data::PerfData, events::PerfFormat};
#[cfg(feature = "cli")]
pub use self::{
    data::{ClockData, HardwareTrace},
    time_conv::TimeConv,
};
#[cfg(feature = "cli")]
pub use self::{
    inject::inject,
    one_line::{is_recorded, one_line},
};
