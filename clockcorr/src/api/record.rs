//! Records this machine on the calling thread, with no async runtime.

use std::{io::Write, time::Duration};

use crate::{
    base::Result,
    capture::{self, RecordOptions},
    diagnosis::report::Report,
    evidence::{Analyzer, fit::Detail},
    recording::mcap::Writer,
};

/// Samples this machine for `duration` and writes the recording to `sink`, as `clockcorr record`
/// does: with eBPF where it is allowed, and otherwise from pinned threads. It blocks until it is
/// done.
///
/// ```
/// use clockcorr::{Clock, Model, TableOptions};
///
/// let mut recording = Vec::new();
/// clockcorr::record(std::time::Duration::from_millis(500), &mut recording)?;
/// let model = Model::read(recording.as_slice(), &TableOptions::default())?;
/// assert!(model.clocks().contains(&Clock::Monotonic));
/// # Ok::<(), clockcorr::Error>(())
/// ```
///
/// # Errors
/// If no CPU can be sampled, or `sink` fails.
pub fn record(duration: Duration, sink: impl Write) -> Result<()> {
    record_with(&RecordOptions::default(), duration, sink).map(drop)
}

/// Like [`record`], with a choice of what to sample. Returns the report of the recording.
///
/// ```
/// use clockcorr::RecordOptions;
///
/// let mut options = RecordOptions::default();
/// options.rate_hz = 200;
/// options.labels.insert("host".to_owned(), "web1".to_owned());
/// let duration = std::time::Duration::from_millis(500);
/// let report = clockcorr::record_with(&options, duration, std::io::sink())?;
/// assert_eq!(report.labels["host"], "web1");
/// println!("{}", report.verdict);
/// # Ok::<(), clockcorr::Error>(())
/// ```
///
/// # Errors
/// If this machine cannot be sampled as the options ask, or `sink` fails.
pub fn record_with(
    options: &RecordOptions,
    duration: Duration,
    sink: impl Write,
) -> Result<Report> {
    let (mut writer, mut analyzer) = (Writer::new(sink)?, Analyzer::new(Detail::Summary));
    capture::sample(options, duration, |observations| {
        for observation in &observations {
            writer.write(observation)?;
        }
        writer.flush()?;
        analyzer.extend(&observations);
        Ok(())
    })?;
    writer.finish()?;
    Ok(Report::new(&analyzer.finish(None)))
}
