//! Why this machine cannot be sampled as asked.

use std::path::PathBuf;

use crate::base::{ServerName, cpus::CpuList, escape::quoted};

/// Why this machine cannot be sampled as asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CaptureError {
    #[error("the rate must be from 1 to {most} Hz, not {hz}")]
    Rate { hz: u32, most: u32 },
    #[error("no CPU is selected: the online CPUs are {online}")]
    NoCpus { online: CpuList },
    #[error("cannot sample {}: the online CPUs are {online}", missing.named())]
    OfflineCpus { missing: CpuList, online: CpuList },
    #[error(
        "sampling {cpus} CPUs takes {needed} open files, and the limit is {limit}: raise `ulimit \
         -n`"
    )]
    TooFewDescriptors {
        cpus: usize,
        needed: u64,
        limit: u64,
    },
    #[error("cannot start a thread for CPU {cpu}: {cause}; raise the limit on tasks")]
    NoThread { cpu: u16, cause: String },
    #[error("at most {most} PTP devices can be sampled at once")]
    TooManyDevices { most: usize },
    #[error("{}: {cause}", path.display())]
    Device { path: PathBuf, cause: String },
    #[error("at most {most} NTP servers can be asked at once")]
    TooManyServers { most: usize },
    #[error("two servers are named {name}")]
    RepeatedName { name: ServerName },
    #[error("cannot reach the server {}: {cause}", quoted(host))]
    Server { host: String, cause: String },
    /// eBPF was insisted on. The reason is the one that a recording gives for doing without it.
    #[error("{reason}")]
    NoEbpf { reason: String },
}
