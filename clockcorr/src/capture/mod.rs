//! Samples this machine and turns what it sees into [`Observation`]s. It draws no conclusions.

mod blocking;
mod config;
mod ebpf;
mod kernel;
mod references;
mod sampler;
pub mod sys;
mod threads;

pub use self::{
    blocking::{record, sample},
    config::{HookChoice, MAX_RATE_HZ, RecordOptions},
    kernel::{
        clocks::SystemClocks,
        files::current_clocksource,
        host::{boot_id, boot_token, describe as describe_host, own_time_namespace, usable_cpus},
        journal::with_journal,
        log::KernelLog,
        page_reader::UserpageReader,
        steps::StepAlarm,
    },
    references::ntp::ServerAddress,
    sampler::Sampler,
    threads::survey::quick_offset,
};
