//! `clockcorr watch`

use std::{
    io::Write,
    ops::ControlFlow,
    path::PathBuf,
    sync::{Arc, mpsc::sync_channel},
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};

use super::{
    Exit,
    sampling::{BACKLOG, Sampling},
    values,
};
use crate::{
    base::Span,
    capture::Sampler,
    diagnosis::watch::{Pace, Watcher},
    live::{files, screen::Screen, server, signals, signals::Interrupts, store::Store},
    recording::observation::Observation,
    render::metrics,
};

/// Comparing and scanning the CPUs keeps each busy for some 25 ms.
const SURVEY_INTERVAL: Duration = Duration::from_mins(1);
/// What one recording repeats of the one before takes at most this share of the cap, at 8 bytes a sample.
const OVERLAP_SHARE: u64 = 32 * 8;
const MAX_OVERLAP_SAMPLES: u64 = 200_000;

#[derive(clap::Args)]
pub struct Arguments {
    /// Serve /metrics for Prometheus at this address, such as 127.0.0.1:9797
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Keep the metrics in this file, for the textfile collector of the node exporter
    #[arg(long, value_name = "FILE")]
    textfile: Option<PathBuf>,
    /// The folder for recordings
    #[arg(short, long, value_name = "DIR", default_value = "clockcorr-watch")]
    output: PathBuf,
    /// The most that the recordings may take up
    #[arg(long, value_name = "SIZE", default_value = "256M", value_parser = values::size)]
    max_disk: u64,
    /// The length of each recording
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = values::duration)]
    rotate: Duration,
    /// Stop after this long [default: never]
    #[arg(short, long, value_parser = values::duration, allow_hyphen_values = true)]
    duration: Option<Duration>,
    /// Samples per second on each CPU
    #[arg(short = 'F', long, value_name = "HZ", default_value = "10", value_parser = values::sample_rate, allow_hyphen_values = true)]
    frequency: u32,
    #[command(flatten)]
    sampling: Sampling,
}

pub fn run(arguments: Arguments) -> Result<Exit> {
    signals::runtime()?.block_on(watch(arguments))
}

async fn watch(arguments: Arguments) -> Result<Exit> {
    let Arguments { listen, textfile, output, max_disk, rotate, duration, frequency, sampling } = arguments;
    let mut interrupts = Interrupts::catch()?;
    let mut sampler = sampling.open(frequency)?;
    let (metrics, served) = tokio::sync::watch::channel(Arc::from(""));
    listen.map(|address| server::start(&address, served)).transpose()?;
    textfile.as_ref().map(|path| files::protect(path, &[])).transpose()?;
    let pace = Pace {
        window: Span(rotate.as_nanos().try_into().unwrap_or(i64::MAX)),
        judging: Span::SECOND,
        overlap_samples: (max_disk / OVERLAP_SHARE).min(MAX_OVERLAP_SAMPLES).try_into()?,
    };
    let store = Store::open(&output, max_disk)?;
    let mut keeper = Keeper {
        watcher: Watcher::new(pace),
        store,
        screen: Screen::new(),
        metrics,
        textfile,
        complaint: None,
    };
    keeper.publish(true)?;
    keeper.store.begin()?;

    let (sender, receiver) = sync_channel::<Vec<Observation>>(BACKLOG);
    let consumer = std::thread::spawn(move || {
        for observations in receiver {
            keeper.take(&observations);
        }
        keeper
            .store
            .finish()
            .map(|()| if keeper.watcher.totals.has_failed { Exit::CheckFailed } else { Exit::Done })
    });
    let _ = sender.send(sampler.begin());
    let mut surveyed = Instant::now();
    let forward = |sampler: &Sampler, mut observations: Vec<Observation>| {
        if surveyed.elapsed() >= SURVEY_INTERVAL {
            observations.extend(sampler.survey(true));
            surveyed = Instant::now();
        }
        if sender.send(observations).is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    sampler.run(duration, interrupts.wait(), forward).await;
    let _ = sender.send(sampler.end());
    drop(sender);
    consumer.join().map_err(|_| anyhow!("the analysis failed; the recordings are in {}", output.display()))?
}

/// Everything that follows sampling. It has a thread of its own.
struct Keeper {
    watcher: Watcher,
    store: Store,
    screen: Screen,
    metrics: tokio::sync::watch::Sender<Arc<str>>,
    textfile: Option<PathBuf>,
    /// The last failure that was logged.
    complaint: Option<String>,
}

impl Keeper {
    fn take(&mut self, observations: &[Observation]) {
        let written = self.store.write(observations);
        self.survive(written);
        for observation in observations {
            self.watcher.push(observation);
        }
        let is_last = matches!(observations.last(), Some(Observation::End { .. }));
        self.judge(is_last);
        if !is_last && (self.watcher.is_due() || self.store.is_full()) {
            let (end, opening) = self.watcher.turn();
            let finished = self.store.write(&[end]).and_then(|()| self.store.finish());
            let begun = self.store.begin().and_then(|()| self.store.write(&opening));
            self.survive(finished.and(begun));
        }
    }

    fn judge(&mut self, is_last: bool) {
        let Some(notices) = self.watcher.judge(is_last) else { return };
        // The evidence reaches the disk before the log speaks of it.
        let kept = if notices.iter().any(|notice| notice.is_evidence) { self.store.keep() } else { Ok(None) };
        for notice in &notices {
            self.screen.log(notice.wall, &notice.text);
        }
        let kept = kept.map(|path| {
            if let Some(path) = path {
                self.screen.log(None, &format!("evidence: {}", path.display()));
            }
        });
        let published = self.publish(self.store.is_recording());
        self.survive(kept.and(published));
        self.watcher.report.iter().for_each(|report| self.screen.show(report, &self.watcher.totals));
    }

    fn publish(&self, is_recording: bool) -> Result<()> {
        let Watcher { report, totals, .. } = &self.watcher;
        let text = metrics::render(report.as_ref(), totals, is_recording, jiff::Timestamp::now().as_second());
        self.metrics.send_replace(text.as_str().into());
        self.textfile
            .iter()
            .try_for_each(|path| files::replace(path, |file| Ok(file.write_all(text.as_bytes())?)))
    }

    /// A full disk must not end the watch, nor fill the log.
    fn survive(&mut self, result: Result<()>) {
        let Err(error) = result else { return };
        let complaint = format!("error: {error:#}; still watching");
        if self.complaint.as_ref() != Some(&complaint) {
            self.screen.log(None, self.complaint.insert(complaint));
        }
    }
}
