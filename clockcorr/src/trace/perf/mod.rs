//! perf.data, as far as it concerns time (tools/perf/Documentation/perf.data-file-format.txt).

mod bytes;
mod clock_ids;
mod container;
mod covered;
mod data;
mod events;
pub mod fit;
mod format;
mod inject;
mod layout;
mod plain;
mod records;
mod route;
mod tasks;
mod time_conv;

pub use self::{
    clock_ids::clock_of,
    container::read,
    data::{ClockData, HardwareTrace, PerfData},
    events::PerfFormat,
    inject::inject,
    time_conv::TimeConv,
};
