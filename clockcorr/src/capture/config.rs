//! The options of a recording, and the check of their limits.

use std::{collections::BTreeMap, ops::RangeInclusive, path::PathBuf, time::Duration};

use super::ServerAddress;
use crate::{
    base::{cpus::CpuList, error::CaptureError},
    recording::observation::Backend,
};

/// The kernel raises any shorter cpu-clock period to 10 us.
pub const MAX_RATE_HZ: u32 = 100_000;
const SERVER_PERIODS: RangeInclusive<Duration> =
    Duration::from_millis(1)..=Duration::from_secs(1000);
const MOST_LABELS: usize = 32;
/// A label is measured as `KEY=VALUE`.
const LONGEST_LABEL_BYTES: usize = 256;

/// Where eBPF hooks are placed to see which programs step or steer a clock.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum HookChoice {
    /// The kernel's functions where that is allowed, otherwise the system call tracepoints
    Auto,
    /// The system call tracepoints, which slow every system call a little
    Syscalls,
    /// Do not watch
    Off,
}

/// What a recording samples, and how. Start from the default, which is what `clockcorr record` does
/// with no options, and set the fields that you need.
///
/// ```
/// use clockcorr::{HookChoice, RecordOptions, ServerAddress};
///
/// let mut options = RecordOptions::default();
/// options.rate_hz = 100;
/// options.hooks = HookChoice::Off;
/// options.servers.push("lab=127.0.0.1:1123".parse::<ServerAddress>()?);
/// options.labels.insert("host".to_owned(), "web1".to_owned());
/// # Ok::<(), clockcorr::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
#[expect(
    clippy::struct_excessive_bools,
    reason = "each is an option of its own"
)]
pub struct RecordOptions {
    /// Samples per second on each CPU, from 1 to 100,000. The default is 1000.
    pub rate_hz: u32,
    /// The CPUs to sample. The default, `None`, takes all that this process may use and that are
    /// not isolated, including any that come online later.
    pub cpus: Option<CpuList>,
    /// What reads the counter. The default, `None`, uses eBPF where it works and pinned threads
    /// otherwise. With [`Backend::Ebpf`] the recording fails if eBPF does not work. Any other
    /// backend means threads.
    pub backend: Option<Backend>,
    /// Up to 12 PTP clocks to sample as well, such as `/dev/ptp0`.
    pub ptp: Vec<PathBuf>,
    /// Samples per second of each PTP clock, from 1 to 100,000. A sample takes three reads. The
    /// default, `None`, is 25, or `rate_hz` if that is lower.
    pub ptp_rate_hz: Option<u32>,
    /// NTP servers to measure against. By default nothing is sent to any server.
    pub servers: Vec<ServerAddress>,
    /// The time between two requests to each server, from 1 ms to 1000 s. Set it only for servers
    /// of your own. The default, `None`, is what public pools allow: four requests in 6 s, and then
    /// one in 64 s.
    pub server_period: Option<Duration>,
    /// Whether to sample the real-time clock, if there is one. The default is true.
    pub use_rtc: bool,
    /// Whether eBPF may read kernel memory, at the offsets that the kernel's BTF gives. The default
    /// is true. If it is false, bounds are a little wider and no `hooks` are placed.
    pub use_btf: bool,
    /// How to watch for programs that step or steer a clock, which takes eBPF. The default is
    /// [`HookChoice::Auto`].
    pub hooks: HookChoice,
    /// Whether to record the name of every program that steps or steers a clock. By default only
    /// well-known time programs and kernel threads are named, and the others are numbered.
    pub records_names: bool,
    /// How far the wall clock may be from a reference clock, beyond that reference's own error,
    /// before the report objects. The default, `None`, is 500 ms.
    pub max_offset: Option<Duration>,
    /// Up to 32 keys and values of your own, to be stored in the recording. A key must not be
    /// empty, and `KEY=VALUE` must fit in 256 bytes.
    pub labels: BTreeMap<String, String>,
    /// Whether a server that cannot be looked up is tried again later, instead of being an error.
    pub(crate) waits_for_servers: bool,
    /// Counter reads per tick of the eBPF probe. Zero gives the benchmark an empty probe.
    pub(crate) probe_reads: u32,
    /// How often the CPUs' counters are compared and scanned for glitches while sampling.
    pub(crate) survey_interval: Option<Duration>,
}

impl RecordOptions {
    /// Checks the limits that do not depend on the machine.
    pub(super) fn check(&self) -> Result<(), CaptureError> {
        for hz in [self.rate_hz].into_iter().chain(self.ptp_rate_hz) {
            if !(1..=MAX_RATE_HZ).contains(&hz) {
                let most = MAX_RATE_HZ;
                return Err(CaptureError::Rate { hz, most });
            }
        }
        if let Some(period) = self.server_period
            && !SERVER_PERIODS.contains(&period)
        {
            let allowed = SERVER_PERIODS;
            return Err(CaptureError::ServerPeriod { period, allowed });
        }
        if self.labels.len() > MOST_LABELS {
            return Err(CaptureError::TooManyLabels { most: MOST_LABELS });
        }
        for (key, value) in &self.labels {
            if key.len() + "=".len() + value.len() > LONGEST_LABEL_BYTES {
                let (key, most) = (key.clone(), LONGEST_LABEL_BYTES);
                return Err(CaptureError::LabelTooLong { key, most });
            }
            if key.is_empty() {
                let value = value.clone();
                return Err(CaptureError::LabelWithoutKey { value });
            }
        }
        Ok(())
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn check(change: impl FnOnce(&mut RecordOptions)) -> Result<(), CaptureError> {
        let mut options = RecordOptions::default();
        change(&mut options);
        options.check()
    }

    #[test]
    fn labels_are_limited_in_number_and_length_and_need_a_key() {
        let many = |count| (0..count).map(|key: u32| (key.to_string(), String::new()));
        assert!(check(|options| options.labels.extend(many(32))).is_ok());
        assert!(check(|options| options.labels.extend(many(33))).is_err());
        for (key, bytes, is_ok) in [("k", 254, true), ("k", 255, false), ("", 1, false)] {
            let labels = [(key.to_owned(), "v".repeat(bytes))].into();
            assert_eq!(check(|options| options.labels = labels).is_ok(), is_ok);
        }
    }

    #[test]
    fn servers_and_devices_cannot_be_flooded() {
        let period = Some(Duration::from_millis(1));
        assert!(check(|options| options.server_period = period).is_ok());
        assert!(check(|options| options.server_period = Some(Duration::ZERO)).is_err());
        assert!(check(|options| options.ptp_rate_hz = Some(u32::MAX)).is_err());
    }
}
