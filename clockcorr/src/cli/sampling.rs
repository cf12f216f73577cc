//! The sampling options that `record` and `watch` share.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;

use crate::{
    base::cpus::CpuList,
    capture::{Config, Sampler, ServerAddress},
    recording::observation::Backend,
};

#[derive(Clone, Copy, clap::ValueEnum)]
enum BackendChoice {
    /// eBPF where it is allowed, otherwise userspace threads
    Auto,
    /// eBPF or nothing
    Ebpf,
    /// Pinned userspace threads
    User,
}

#[derive(clap::Args)]
pub struct Sampling {
    /// The CPUs to sample, such as 0-3,8 [default: all that are allowed and not isolated]
    #[arg(short = 'C', long)]
    cpus: Option<CpuList>,
    /// What reads the counter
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
    #[arg(long, value_name = "[NAME=]HOST[:PORT]", value_parser = super::server::address)]
    ntp: Vec<ServerAddress>,
    /// Requests per second to each server, for a server of your own [default: four in 6 s, then one
    /// in 64 s, as public pools allow]
    #[arg(long = "ntp-rate", value_name = "HZ", requires = "ntp")]
    #[arg(value_parser = super::server::period, allow_hyphen_values = true)]
    ntp_period: Option<Duration>,
    /// Leave the real-time clock unread
    #[arg(long)]
    no_rtc: bool,
    /// Keep the probe from reading kernel memory; the counter's base is measured instead
    #[arg(long)]
    no_btf: bool,
    /// For the benchmark.
    #[arg(long, hide = true, default_value_t = Config::default().probe_reads)]
    probe_reads: u32,
}

impl Sampling {
    /// Checks the request and loads the probe, or says why it is not used.
    pub fn open(self, rate_hz: u32, survey_interval: Option<Duration>) -> Result<Sampler> {
        let sampler = Sampler::open(&Config {
            survey_interval,
            ..self.config(rate_hz)
        })?;
        if let Some(reason) = sampler.fallback() {
            // The recording holds the reason, and must not hold a path.
            let own = std::env::current_exe()
                .ok()
                .filter(|own| !own.starts_with("/usr"));
            let place = own.map_or(String::new(), |own| {
                format!(" (sudo may need the full path, {})", own.display())
            });
            super::tell(format_args!(
                "sampling from userspace threads; {reason}{place}"
            ));
        }
        Ok(sampler)
    }

    fn config(self, rate_hz: u32) -> Config {
        let backend = match self.backend {
            BackendChoice::Auto => None,
            BackendChoice::Ebpf => Some(Backend::Ebpf),
            BackendChoice::User => Some(Backend::User),
        };
        Config {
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
            ..Config::default()
        }
    }
}
