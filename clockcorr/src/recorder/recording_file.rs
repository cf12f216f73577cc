//! Writes a recording (an MCAP file of observations) while sampling goes on, and syncs it to disk at
//! intervals, so that a crash loses little.

use std::{
    fs::File,
    io::{self, BufWriter},
    time::{Duration, Instant},
};

use crate::{
    base::Result,
    evidence::{Analyzer, fit::Detail},
    recording::{mcap::Writer, observation::Observation},
};

pub struct RecordingFile {
    writer: Writer<BufWriter<File>>,
    file: File,
    flush_interval: Duration,
    flushed: Option<Instant>,
}

impl RecordingFile {
    /// Locks the file and writes the header.
    pub fn new(file: File, flush_interval: Duration) -> Result<Self> {
        // Readers ask for the lock to tell a recording in progress from one that was cut off.
        if file.metadata()?.is_file() {
            let _ = file.try_lock();
        }
        let mut writer = Writer::new(BufWriter::new(file.try_clone()?))?;
        writer.flush()?;
        Ok(Self {
            writer,
            file,
            flush_interval,
            flushed: None,
        })
    }

    pub fn write(&mut self, observations: &[Observation]) -> io::Result<()> {
        observations
            .iter()
            .try_for_each(|observation| self.writer.write(observation))?;
        if self
            .flushed
            .is_none_or(|flushed| flushed.elapsed() >= self.flush_interval)
        {
            self.flush()?;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.flushed = Some(Instant::now());
        self.writer.flush()?;
        sync(&self.file)
    }

    /// Writes and analyses the observations of every poll, and finishes the file. After a failure to
    /// write, it returns at once with the analysis so far.
    pub fn write_and_analyze(
        mut self,
        polls: impl Iterator<Item = Vec<Observation>>,
    ) -> (Analyzer, io::Result<()>) {
        let mut analyzer = Analyzer::new(Detail::Summary);
        for observations in polls {
            let written = self.write(&observations);
            analyzer.extend(&observations);
            if written.is_err() {
                return (analyzer, written);
            }
        }
        (analyzer, self.finish())
    }

    /// The size of the file so far.
    pub fn bytes(&self) -> u64 {
        self.file.metadata().map_or(0, |metadata| metadata.len())
    }

    pub fn finish(self) -> io::Result<()> {
        self.writer.finish()?;
        let _ = self.file.unlock();
        sync(&self.file)
    }
}

fn sync(file: &File) -> io::Result<()> {
    // Pipes and devices cannot be synced, and give EINVAL.
    file.sync_data().or_else(|error| {
        if error.kind() == io::ErrorKind::InvalidInput {
            Ok(())
        } else {
            Err(error)
        }
    })
}

/// The present time in UTC, as it appears in file names: `20270101-120000`.
pub fn timestamp() -> String {
    jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S").to_string()
}
