//! The sampling options that `record` and `watch` share.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anyhow::{Result, ensure};

use crate::{
    base::cpus::CpuList,
    capture::{HookChoice, RecordOptions, ServerAddress},
    recording::observation::Backend,
};

#[derive(Clone, Copy, clap::ValueEnum)]
enum BackendChoice {
    /// eBPF where it is allowed, otherwise userspace threads
    Auto,
    /// eBPF, and fail if it is not allowed
    Ebpf,
    /// Pinned userspace threads
    User,
}

#[derive(clap::Args)]
pub struct Sampling {
    /// The CPUs to sample, such as 0-3,8 [default: all that are allowed and not isolated]
    #[arg(short = 'C', long)]
    cpus: Option<CpuList>,
    /// What samples the CPU's counter
    #[arg(long, value_enum, default_value = "auto")]
    backend: BackendChoice,
    /// Also sample this PTP clock, such as /dev/ptp0; may be repeated
    #[arg(long, value_name = "DEVICE")]
    ptp: Vec<PathBuf>,
    /// Samples per second of each PTP clock, at three reads each [default: 25, or -F if lower]
    #[arg(long, value_name = "HZ", requires = "ptp")]
    #[arg(value_parser = super::values::sample_rate, allow_hyphen_values = true)]
    ptp_rate: Option<u32>,
    /// Also measure against this NTP server; may be repeated. Recordings that give a server the same
    /// NAME can be converted into each other
    #[arg(long, value_name = "[NAME=]HOST[:PORT]")]
    ntp: Vec<ServerAddress>,
    /// Requests per second to each server, for a server of your own [default: four in 6 s, then one
    /// in 64 s, as public pools allow]
    #[arg(long = "ntp-rate", value_name = "HZ", requires = "ntp")]
    #[arg(value_parser = super::values::request_period, allow_hyphen_values = true)]
    ntp_period: Option<Duration>,
    /// Do not read the battery-backed hardware clock (RTC)
    #[arg(long)]
    no_rtc: bool,
    /// How far the wall clock may be from a reference, beyond that reference's own error [default:
    /// 500ms]
    #[arg(long, value_name = "DURATION", value_parser = super::values::duration)]
    #[arg(allow_hyphen_values = true)]
    max_offset: Option<Duration>,
    /// How to watch for programs that step or steer a clock
    #[arg(long, value_enum, value_name = "HOW", default_value = "auto")]
    hooks: HookChoice,
    /// Record the name of every program that steps or steers a clock, not only of the well-known ones
    #[arg(long)]
    names: bool,
    /// Add your own key and value to the recording, such as host=web1; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = super::values::label)]
    label: Vec<(String, String)>,
    /// Keep eBPF from reading kernel memory. The counter's base is then measured, and programs that
    /// step or steer a clock are not identified
    #[arg(long)]
    no_btf: bool,
    /// Counter reads per tick of the probe. Only the benchmark sets this
    #[arg(long, hide = true, default_value_t = RecordOptions::default().probe_reads)]
    probe_reads: u32,
}

impl Sampling {
    /// The library's options for these arguments, at `rate_hz` samples per second on each CPU.
    pub fn options(self, rate_hz: u32) -> Result<RecordOptions> {
        let mut labels = BTreeMap::new();
        for (key, value) in self.label {
            ensure!(!labels.contains_key(&key), "the label {key} is given twice");
            labels.insert(key, value);
        }
        let backend = match self.backend {
            BackendChoice::Auto => None,
            BackendChoice::Ebpf => Some(Backend::Ebpf),
            BackendChoice::User => Some(Backend::User),
        };
        Ok(RecordOptions {
            rate_hz,
            cpus: self.cpus,
            backend,
            ptp: self.ptp,
            ptp_rate_hz: self.ptp_rate,
            servers: self.ntp,
            server_period: self.ntp_period,
            use_rtc: !self.no_rtc,
            use_btf: !self.no_btf,
            probe_reads: self.probe_reads,
            hooks: self.hooks,
            records_names: self.names,
            max_offset: self.max_offset,
            labels,
            ..RecordOptions::default()
        })
    }
}

/// Says why eBPF is not used. The program's path is added only here, because `reason` is also stored
/// in the recording, which must hold no paths.
pub fn tell_fallback(reason: &str) {
    let hint = match std::env::current_exe() {
        Ok(program) if !program.starts_with("/usr") => {
            format!(" (sudo may need the full path, {})", program.display())
        }
        _ => String::new(),
    };
    super::tell(format_args!(
        "sampling from userspace threads; {reason}{hint}"
    ));
}
