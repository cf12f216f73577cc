//! What to sample, and how.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use super::references::ntp;
use crate::{
    base::{Span, cpus::CpuList},
    recording::observation::Backend,
};

/// The kernel raises any shorter cpu-clock period to 10 us.
pub const MAX_RATE_HZ: u32 = 100_000;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum HookChoice {
    /// The kernel's functions where that is allowed, otherwise the system call tracepoints
    Auto,
    /// The system call tracepoints, which slow every system call a little
    Syscalls,
    /// Do not watch
    Off,
}

/// How to sample.
#[derive(Clone, Debug)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "each is an option of its own"
)]
pub struct RecordOptions {
    /// Samples per second on each CPU.
    pub rate_hz: u32,
    /// `None` for all CPUs that are allowed and not isolated, including any that come online later.
    pub cpus: Option<CpuList>,
    /// `None` for eBPF where it works, and threads otherwise.
    pub backend: Option<Backend>,
    /// PTP devices to sample too.
    pub ptp: Vec<PathBuf>,
    /// Samples per second of each of them. `None` for a rate that any device allows.
    pub ptp_rate_hz: Option<u32>,
    /// NTP servers to ask.
    pub servers: Vec<ntp::ServerAddress>,
    /// The time between two requests to each. `None` for what a public pool allows.
    pub server_period: Option<Duration>,
    /// Whether a server that cannot be looked up is tried again, and is no error.
    pub waits_for_servers: bool,
    /// Whether to sample the RTC, if there is one.
    pub use_rtc: bool,
    /// Whether the probe may read kernel memory.
    pub use_btf: bool,
    /// How to watch for the calls that move a clock.
    pub hooks: HookChoice,
    /// Whether every program's name may be recorded, and not only the well-known ones.
    pub records_names: bool,
    /// How far the wall clock may be from a reference. `None` for the default.
    pub max_offset: Option<Span>,
    /// The user's own keys and values, for the recording.
    pub labels: BTreeMap<String, String>,
    /// Counter reads per tick of the probe. With none it is an empty probe, as a baseline.
    pub probe_reads: u32,
    /// How often the CPUs are compared and scanned, besides at the start and the end.
    pub survey_interval: Option<Duration>,
}

impl Default for RecordOptions {
    fn default() -> Self {
        Self {
            rate_hz: 1000,
            cpus: None,
            backend: None,
            ptp: Vec::new(),
            ptp_rate_hz: None,
            servers: Vec::new(),
            server_period: None,
            waits_for_servers: false,
            use_rtc: true,
            use_btf: true,
            hooks: HookChoice::Auto,
            records_names: false,
            max_offset: None,
            labels: BTreeMap::new(),
            probe_reads: 3,
            survey_interval: None,
        }
    }
}
