//! What `record` and `watch` share: the sampling options, signals, and the file on disk.

use std::{
    fs::File,
    io::{
        BufWriter, {self},
    },
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::{
    base::cpus::CpuList,
    capture::{Config, Sampler},
    recording::{
        mcap::Writer,
        observation::{Backend, Observation},
    },
};

/// Polls that may wait for a slow disk before sampling is held up: half a minute's worth.
pub const BACKLOG: usize = 300;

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
    /// The CPUs to sample, such as 0-3,8 [default: all that are not isolated]
    #[arg(short = 'C', long)]
    cpus: Option<CpuList>,
    /// What reads the counter
    #[arg(long, value_enum, default_value = "auto")]
    backend: BackendChoice,
    /// Also sample this PTP clock, such as /dev/ptp0; may be repeated
    #[arg(long, value_name = "DEVICE")]
    ptp: Vec<PathBuf>,
    /// Keep the probe from reading kernel memory; the counter's base is measured instead
    #[arg(long)]
    no_btf: bool,
    /// For the benchmark.
    #[arg(long, hide = true, default_value_t = Config::default().probe_reads)]
    probe_reads: u32,
}

impl Sampling {
    /// Checks the request and loads the probe, or says why it is not used.
    pub fn open(self, rate_hz: u32) -> Result<Sampler> {
        let sampler = Sampler::open(&self.config(rate_hz))?;
        if let Some(reason) = sampler.fallback() {
            // The recording holds the reason, and must not hold a path.
            let own = std::env::current_exe().ok().filter(|own| !own.starts_with("/usr"));
            let place =
                own.map_or(String::new(), |own| format!(" (sudo may need the full path, {})", own.display()));
            super::tell(format_args!("sampling from userspace threads; {reason}{place}"));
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
            use_btf: !self.no_btf,
            probe_reads: self.probe_reads,
        }
    }
}

pub fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

/// The signals that end a run in good order.
pub struct Interrupts {
    signals: Vec<Signal>,
    pub seen: bool,
}

impl Interrupts {
    pub fn catch() -> io::Result<Self> {
        let mut kinds = vec![SignalKind::interrupt(), SignalKind::terminate()];
        kinds.extend((!ignores_hangup()).then_some(SignalKind::hangup()));
        Ok(Self { signals: kinds.into_iter().map(signal).collect::<io::Result<_>>()?, seen: false })
    }

    pub async fn wait(&mut self) {
        let any = |context: &mut std::task::Context| {
            if self.signals.iter_mut().any(|signal| signal.poll_recv(context).is_ready()) {
                ().into()
            } else {
                std::task::Poll::Pending
            }
        };
        std::future::poll_fn(any).await;
        self.seen = true;
    }
}

/// Whether this process runs under `nohup`.
fn ignores_hangup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|mask| mask >> (libc::SIGHUP - 1) & 1 == 1)
}

/// A recording that reaches the disk as it goes.
pub struct RecordingFile {
    writer: Writer<BufWriter<File>>,
    file: File,
    flush_interval: Duration,
    flushed: Option<Instant>,
}

impl RecordingFile {
    pub fn new(file: File, flush_interval: Duration) -> Result<Self> {
        let mut writer = Writer::new(BufWriter::new(file.try_clone()?))?;
        writer.flush()?;
        Ok(Self { writer, file, flush_interval, flushed: None })
    }

    pub fn write(&mut self, observations: &[Observation]) -> io::Result<()> {
        observations.iter().try_for_each(|observation| self.writer.write(observation))?;
        if self.flushed.is_none_or(|flushed| flushed.elapsed() >= self.flush_interval) {
            self.flush()?;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.flushed = Some(Instant::now());
        self.writer.flush()?;
        sync(&self.file)
    }

    /// Its size so far.
    pub fn bytes(&self) -> u64 {
        self.file.metadata().map_or(0, |metadata| metadata.len())
    }

    pub fn finish(self) -> io::Result<()> {
        self.writer.finish()?;
        sync(&self.file)
    }
}

fn sync(file: &File) -> io::Result<()> {
    // Pipes and devices have nothing to sync, and say so.
    file.sync_data()
        .or_else(|error| if error.kind() == io::ErrorKind::InvalidInput { Ok(()) } else { Err(error) })
}

/// `20270101-120000`, in UTC.
pub fn timestamp() -> String {
    jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S").to_string()
}
