//! Samples this machine's clocks for a recording. It only reads them, and draws no conclusions.
//!
//! The *counter* is the CPU's raw counter: the TSC on x86-64, and `CNTVCT_EL0` on arm64. A *sample*
//! is a counter value between two readings of a clock, and those two readings are its *bracket*. A
//! [`Sampler`] gathers samples from an eBPF probe (`ebpf`), from pinned threads (`threads`) and
//! from other clocks (`references`), and adds what the kernel says of itself (`kernel`). All of it
//! comes out as [`Observation`](crate::recording::observation::Observation)s. Unsafe code is in
//! `sys`.

mod blocking;
mod config;
mod ebpf;
mod kernel;
mod references;
mod sampler;
pub mod sys;
mod threads;

#[cfg(feature = "traces")]
pub use self::kernel::{host::boot_token, journal::with_journal, log::KernelLog};
pub use self::{
    blocking::sample,
    config::{HookChoice, RecordOptions},
    kernel::{
        clocks::SystemClocks,
        files::current_clocksource,
        host::{boot_id, own_time_namespace, usable_cpus},
        page_reader::UserpageReader,
        steps::StepAlarm,
    },
    references::ntp::ServerAddress,
    sampler::Sampler,
    threads::survey::quick_offset,
};
#[cfg(feature = "cli")]
pub use self::{config::MAX_RATE_HZ, kernel::host::describe as describe_host};
