//! The sampling options that `record` and `watch` share.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anyhow::{Result, ensure};

use crate::{
    base::{Span, cpus::CpuList},
    capture::{HookChoice, RecordOptions, Sampler, ServerAddress},
    recording::observation::Backend,
};

const MOST_LABELS: usize = 32;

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
    /// How far the wall clock may be from a reference, beyond that reference's own error [default:
    /// 500ms]
    #[arg(long, value_name = "DURATION", value_parser = super::values::span)]
    #[arg(allow_hyphen_values = true)]
    max_offset: Option<Span>,
    /// How to watch for programs that step or steer a clock
    #[arg(long, value_enum, value_name = "HOW", default_value = "auto")]
    hooks: HookChoice,
    /// Record the name of every such program, and not only of the well-known ones
    #[arg(long)]
    names: bool,
    /// Add your own key and value to the recording, such as host=web1; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = super::values::label)]
    label: Vec<(String, String)>,
    /// Keep eBPF from reading kernel memory; the counter's base is measured, and authors go unwatched
    #[arg(long)]
    no_btf: bool,
    /// For the benchmark.
    #[arg(long, hide = true, default_value_t = RecordOptions::default().probe_reads)]
    probe_reads: u32,
}

impl Sampling {
    /// Checks the request and loads the probe, or says why it is not used. `rest` has the settings
    /// that these options do not give.
    pub fn open(self, rest: &RecordOptions) -> Result<Sampler> {
        let mut sampler = Sampler::open(&self.config(rest)?)?;
        sampler.keep_kprobes_until_exit();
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

    fn config(self, rest: &RecordOptions) -> Result<RecordOptions> {
        ensure!(
            self.label.len() <= MOST_LABELS,
            "a recording can have at most {MOST_LABELS} labels"
        );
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
            ..*rest
        })
    }
}
