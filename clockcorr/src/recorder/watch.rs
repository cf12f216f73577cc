//! All that `watch` does with the observations: it stores them, judges them, and tells what it
//! finds.

use std::{
    io::Write,
    path::{Path, PathBuf},
    sync::{Arc, mpsc::Receiver},
    time::Duration,
};

use super::{
    files,
    publisher::Publisher,
    screen::{LogFormat, Screen},
    store::Store,
};
use crate::{
    base::{Result, Span},
    diagnosis::{
        report::Totals,
        watch::{Pace, Subject, Watcher},
    },
    recording::observation::Observation,
    render::metrics,
};

/// What one recording repeats of the one before takes at most this share of the cap, at 8 bytes a
/// sample.
const OVERLAP_SHARE: u64 = 32 * 8;
const MAX_OVERLAP_SAMPLES: u64 = 200_000;

pub struct Keeper {
    watcher: Watcher,
    store: Store,
    screen: Screen,
    metrics: tokio::sync::watch::Sender<Arc<str>>,
    textfile: Option<PathBuf>,
    publisher: Option<Publisher>,
    /// The last failure that was logged.
    complaint: Option<String>,
}

impl Keeper {
    /// Publishes the first metrics and begins the first recording, so that a bad target is refused
    /// at once.
    pub fn open(
        folder: &Path,
        max_disk: u64,
        rotate: Duration,
        metrics: tokio::sync::watch::Sender<Arc<str>>,
        textfile: Option<PathBuf>,
        publisher: Option<Publisher>,
        log_format: LogFormat,
    ) -> Result<Self> {
        if let Some(path) = &textfile {
            files::protect(path, &[])?;
        }
        let pace = Pace {
            window: Span(rotate.as_nanos().try_into().unwrap_or(i64::MAX)),
            judging: Span::SECOND,
            overlap_samples: (max_disk / OVERLAP_SHARE)
                .min(MAX_OVERLAP_SAMPLES)
                .try_into()?,
        };
        let mut keeper = Self {
            watcher: Watcher::new(pace),
            store: Store::open(folder, max_disk)?,
            screen: Screen::new(log_format),
            metrics,
            textfile,
            publisher,
            complaint: None,
        };
        keeper.publish(true)?;
        keeper.store.begin()?;
        Ok(keeper)
    }

    /// Takes the observations of each poll, to the end. The `introductions` of the programs that move a
    /// clock go to the log alone.
    #[expect(
        clippy::needless_pass_by_value,
        reason = "a receiver cannot be shared with this thread"
    )]
    pub fn run(
        mut self,
        polls: impl IntoIterator<Item = Vec<Observation>>,
        introductions: Receiver<String>,
    ) -> Result<Totals> {
        for observations in polls {
            for text in introductions.try_iter() {
                self.screen
                    .log(None, &format!("author: {text}"), &Subject::Author);
            }
            self.take(&observations);
        }
        self.store.finish()?;
        Ok(self.watcher.totals)
    }

    fn take(&mut self, observations: &[Observation]) {
        let written = self.store.write(observations);
        self.survive(written);
        for observation in observations {
            self.watcher.push(observation);
        }
        let is_last = matches!(observations.last(), Some(Observation::End { .. }));
        self.judge(is_last);
        let repaired = self.repair_page();
        self.survive(repaired);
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
            self.survive(finished.and(begun));
        }
    }

    fn judge(&mut self, is_last: bool) {
        let Some(notices) = self.watcher.judge(is_last) else {
            return;
        };
        // The evidence reaches the disk before the log speaks of it.
        let kept = if notices.iter().any(|notice| notice.is_evidence) {
            self.store.keep()
        } else {
            Ok(None)
        };
        for notice in &notices {
            self.screen.log(notice.wall, &notice.text, &notice.subject);
        }
        let kept = kept.map(|path| {
            if let Some(path) = path {
                let path = path.display().to_string();
                let text = format!("evidence: {path}");
                self.screen.log(None, &text, &Subject::Evidence { path });
            }
        });
        let published = self.publish(self.store.is_recording());
        self.survive(kept.and(published));
        self.watcher
            .report
            .iter()
            .for_each(|report| self.screen.show(report, &self.watcher.totals));
    }

    fn publish(&self, is_recording: bool) -> Result<()> {
        let Watcher { report, totals, .. } = &self.watcher;
        let text = metrics::render(
            report.as_ref(),
            totals,
            is_recording,
            jiff::Timestamp::now().as_second(),
        );
        self.metrics.send_replace(text.as_str().into());
        self.textfile
            .iter()
            .try_for_each(|path| files::replace(path, |file| Ok(file.write_all(text.as_bytes())?)))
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

    /// A full disk must not end the watch, nor fill the log.
    fn survive(&mut self, result: Result<()>) {
        let Err(error) = result else { return };
        let complaint = format!("error: {error:#}; still watching");
        if self.complaint.as_ref() != Some(&complaint) {
            self.screen
                .log(None, self.complaint.insert(complaint), &Subject::Error);
        }
    }
}
