//! Samples this machine until it is stopped: the work of `clockcorr watch`.
//!
//! The observations go into a folder of recordings, and the checks run on them once a second. What the
//! checks find goes to a log on standard output and to Prometheus metrics. A watch can also publish a
//! live model's *page*, the shared file with which other programs convert counter values.

use std::{
    io::Write,
    net::SocketAddr,
    path::PathBuf,
    sync::{Arc, mpsc::Receiver},
    time::Duration,
};

use super::{
    files,
    protect::protect,
    publisher::Publisher,
    screen::{LogFormat, Screen},
    server,
    session::Session,
    store::Store,
};
use crate::{
    base::{Result, Span, error::RecorderError},
    capture::RecordOptions,
    diagnosis::{
        report::Totals,
        watch::{Pace, Subject, Watcher},
    },
    recording::observation::Observation,
    render::metrics,
};

/// How often the CPUs' counters are compared and scanned for glitches, which keeps each CPU busy for
/// some 25 ms.
const SURVEY_INTERVAL: Duration = Duration::from_mins(1);
/// Each recording begins by repeating the last samples of the one before. At 8 bytes a sample, this
/// overlap takes at most 1/32 of the disk cap: `max_disk_bytes / CAP_BYTES_PER_OVERLAP_SAMPLE` samples.
const CAP_BYTES_PER_OVERLAP_SAMPLE: usize = 32 * 8;
const MAX_OVERLAP_SAMPLES: usize = 200_000;

/// What to watch, and where the results go.
pub struct Options {
    /// A watch sets `survey_interval` and `waits_for_servers` itself.
    pub sampling: RecordOptions,
    /// Without a duration, only a signal ends the watch.
    pub duration: Option<Duration>,
    /// The folder for the recordings.
    pub folder: PathBuf,
    /// The disk cap: the most that the recordings may take up together.
    pub max_disk_bytes: u64,
    /// The length of each recording.
    pub rotate: Duration,
    /// The address at which to serve `/metrics`.
    pub listen: Option<String>,
    /// A file in which to keep the metrics.
    pub textfile: Option<PathBuf>,
    /// A file in which to keep the live model's page.
    pub publish: Option<PathBuf>,
    pub log_format: LogFormat,
}

/// What [`run`] tells its caller before sampling begins.
#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    /// eBPF cannot be used for this reason, so userspace threads will sample.
    Fallback(&'a str),
    /// The metrics are being served at this address.
    Serving(SocketAddr),
}

/// Watches until the duration is over or a signal comes, and returns the counts of what it saw.
pub fn run(mut options: Options, mut progress: impl FnMut(Progress)) -> Result<Totals> {
    options.sampling.survey_interval = Some(SURVEY_INTERVAL);
    options.sampling.waits_for_servers = true;
    let (mut session, mut sampler) = Session::open(&options.sampling)?;
    if let Some(reason) = sampler.fallback() {
        progress(Progress::Fallback(reason));
    }
    let introductions = sampler.take_author_descriptions();
    let (metrics, served) = tokio::sync::watch::channel(Arc::from(""));
    if let Some(address) = &options.listen {
        progress(Progress::Serving(server::start(address, served)?));
    }
    let monitor = Monitor::open(&options, metrics)?;
    let watched = session.run(
        sampler,
        options.duration,
        std::future::pending(),
        |_| (),
        move |polls| monitor.run(polls, &introductions),
    );
    watched.map_err(|cause| RecorderError::WatchEndedEarly {
        folder: options.folder,
        cause: Box::new(cause),
    })?
}

/// Stores each poll's observations, has `watcher` check them, and reports the results.
struct Monitor {
    watcher: Watcher,
    store: Store,
    screen: Screen,
    metrics: tokio::sync::watch::Sender<Arc<str>>,
    textfile: Option<PathBuf>,
    publisher: Option<Publisher>,
    /// The last error that was logged.
    last_error: Option<String>,
}

impl Monitor {
    /// Writes the page, the first metrics and the first recording, so that a bad path is refused at
    /// once.
    fn open(options: &Options, metrics: tokio::sync::watch::Sender<Arc<str>>) -> Result<Self> {
        let publisher = options.publish.as_deref().map(Publisher::start);
        let publisher = publisher.transpose()?;
        if let Some(path) = &options.textfile {
            protect(path, &[])?;
        }
        let cap_bytes = usize::try_from(options.max_disk_bytes).unwrap_or(usize::MAX);
        let pace = Pace {
            window: Span(options.rotate.as_nanos().try_into().unwrap_or(i64::MAX)),
            judging: Span::SECOND,
            overlap_samples: (cap_bytes / CAP_BYTES_PER_OVERLAP_SAMPLE).min(MAX_OVERLAP_SAMPLES),
        };
        let mut monitor = Self {
            watcher: Watcher::new(pace),
            store: Store::open(&options.folder, options.max_disk_bytes)?,
            screen: Screen::new(options.log_format),
            metrics,
            textfile: options.textfile.clone(),
            publisher,
            last_error: None,
        };
        monitor.publish_metrics(true)?;
        monitor.store.begin()?;
        Ok(monitor)
    }

    /// Handles every poll until sampling ends. `introductions` describe the programs that step or steer
    /// a clock. They hold private names, so they are logged and not stored.
    fn run(
        mut self,
        polls: impl IntoIterator<Item = Vec<Observation>>,
        introductions: &Receiver<String>,
    ) -> Result<Totals> {
        for observations in polls {
            for text in introductions.try_iter() {
                self.screen
                    .log(None, &format!("author: {text}"), &Subject::Author);
            }
            self.handle_poll(&observations);
        }
        self.store.finish()?;
        Ok(self.watcher.totals)
    }

    fn handle_poll(&mut self, observations: &[Observation]) {
        let written = self.store.write(observations);
        self.log_error(written);
        for observation in observations {
            self.watcher.push(observation);
        }
        let is_last = matches!(observations.last(), Some(Observation::End { .. }));
        self.judge(is_last);
        let repaired = self.repair_page();
        self.log_error(repaired);
        let is_orphaned = self.store.is_orphaned();
        if is_orphaned {
            self.screen.log(
                None,
                "the open recording was removed; starting another",
                &Subject::Error,
            );
        }
        if !is_last && (self.watcher.is_due() || self.store.is_full() || is_orphaned) {
            let (end, opening) = self.watcher.turn();
            let finished = self.store.write(&[end]).and_then(|()| self.store.finish());
            let begun = self.store.begin().and_then(|()| self.store.write(&opening));
            self.log_error(finished.and(begun));
        }
    }

    /// Runs the checks if they are due, and reports what they find.
    fn judge(&mut self, is_last: bool) {
        let Some(notices) = self.watcher.judge(is_last) else {
            return;
        };
        // The evidence reaches the disk before the log speaks of it.
        let marked = if notices.iter().any(|notice| notice.is_evidence) {
            self.store.mark_fault()
        } else {
            Ok(None)
        };
        for notice in &notices {
            self.screen.log(notice.wall, &notice.text, &notice.subject);
        }
        if let Ok(Some(path)) = &marked {
            let path = path.display().to_string();
            let text = format!("evidence: {path}");
            self.screen.log(None, &text, &Subject::Evidence { path });
        }
        let published = self.publish_metrics(self.store.is_recording());
        self.log_error(marked.and(published));
        if let Some(report) = &self.watcher.report {
            self.screen.show(report, &self.watcher.totals);
        }
    }

    fn publish_metrics(&self, is_recording: bool) -> Result<()> {
        let Watcher { report, totals, .. } = &self.watcher;
        let text = metrics::render(
            report.as_ref(),
            totals,
            is_recording,
            jiff::Timestamp::now().as_second(),
        );
        self.metrics.send_replace(text.as_str().into());
        if let Some(path) = &self.textfile {
            files::replace(path, |file| Ok(file.write_all(text.as_bytes())?))?;
        }
        Ok(())
    }

    fn repair_page(&mut self) -> Result<()> {
        if let Some(publisher) = &mut self.publisher
            && publisher.repair()?
        {
            let path = publisher.path.display();
            let text = format!("{path} was removed or damaged; publishing a new page");
            self.screen.log(None, &text, &Subject::Error);
        }
        Ok(())
    }

    /// Logs an error, unless it repeats the last one. A full disk must neither end the watch nor flood
    /// the log.
    fn log_error(&mut self, result: Result<()>) {
        let Err(error) = result else { return };
        let line = format!("error: {error}; still watching");
        if self.last_error.as_ref() != Some(&line) {
            self.screen
                .log(None, self.last_error.insert(line), &Subject::Error);
        }
    }
}
