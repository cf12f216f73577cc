//! Why this machine cannot be sampled as asked.

use std::{io, ops::RangeInclusive, path::PathBuf, time::Duration};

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
    Device { path: PathBuf, cause: DeviceError },
    #[error("at most {most} NTP servers can be asked at once")]
    TooManyServers { most: usize },
    #[error("two servers are named {name}")]
    RepeatedName { name: ServerName },
    #[error("cannot reach the server {}: {cause}", quoted(host))]
    Server { host: String, cause: String },
    #[error("a server is a host's name or address, such as lab=192.0.2.1 or lab=[2001:db8::1]:123")]
    ServerHost { text: String },
    #[error("a port is a number from 1 to 65535")]
    ServerPort { text: String },
    #[error(
        "the time between requests to a server must be from {:?} to {:?}, not {period:?}",
        allowed.start(),
        allowed.end()
    )]
    ServerPeriod {
        period: Duration,
        allowed: RangeInclusive<Duration>,
    },
    #[error("a recording can have at most {most} labels")]
    TooManyLabels { most: usize },
    #[error("a label has at most {most} bytes")]
    LabelTooLong { key: String, most: usize },
    #[error("a label is KEY=VALUE, such as host=web1")]
    LabelWithoutKey { value: String },
    /// `paranoid` is the content of `/proc/sys/kernel/perf_event_paranoid`.
    #[error("perf events are not allowed (paranoid {paranoid}): use sudo")]
    PerfNotAllowed { paranoid: String },
    #[error("cannot open a perf event: {cause}")]
    PerfEvent { cause: io::Error },
    #[error("the descriptor is not a perf event")]
    NotPerfEvent,
    #[error("the kernel was rewriting perf's userpage at every attempt to read it")]
    UserpageLocked,
    /// eBPF was required and does not work. `reason` is the text that a recording stores when it
    /// falls back to threads.
    #[error("{reason}")]
    NoEbpf { reason: String },
}

/// Why a PTP clock cannot be sampled.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DeviceError {
    /// The path cannot be looked up.
    #[error("{0}")]
    Path(io::Error),
    #[error("not a PTP clock; they are listed in /sys/class/ptp")]
    NotPtp,
    #[error("{0}; reading it may take sudo")]
    Open(io::Error),
    #[error("the device does not answer; its interface may be down")]
    NoAnswer,
}
