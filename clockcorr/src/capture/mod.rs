//! Samples this machine and turns what it sees into [`Observation`]s. It draws no conclusions.

mod blocking;
mod ebpf;
mod error;
mod kernel;
mod references;
mod sampler;
pub mod sys;
mod threads;

pub use self::{
    blocking::{record, sample},
    error::CaptureError,
    kernel::{clocks::SystemClocks, host::describe as describe_host, page_reader::UserpageReader},
    references::ntp::ServerAddress,
    sampler::{Config, MAX_RATE_HZ, Sampler},
};
