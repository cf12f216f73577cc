//! Makes one recording of this machine's clocks, and its report: the work of `clockcorr record`.
//!
//! A run begins with a *lead-in*, which lasts until every clock has been sampled. Only then does the
//! user's command start, so that all its timestamps lie inside the recording, and only then is an
//! older file of the same name replaced.

use std::{
    fs::File,
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use super::{
    coverage::Coverage,
    files::{self, Provisional},
    protect::protect,
    recording_file::{self, RecordingFile},
    session::Session,
    workload::{Workload, WorkloadOptions},
};
use crate::{
    base::{
        Result,
        error::{At, Error, FileError, Place, RecorderError},
    },
    capture::RecordOptions,
    diagnosis::report::Report,
    recording::{
        damage::{Damage, DamageKind},
        file::is_standard_stream,
    },
};

const DEFAULT_DURATION: Duration = Duration::from_secs(10);
/// In a run of a set duration, the lead-in lasts for at most `duration / LEAD_IN_DIVISOR`.
const LEAD_IN_DIVISOR: u32 = 4;
/// A shorter run has no lead-in.
const SHORTEST_WITH_LEAD_IN: Duration = Duration::from_millis(200);
/// This interval plus the time between two polls is under a second, which is all that a crash loses.
const FLUSH_INTERVAL: Duration = Duration::from_millis(600);

/// What to record, for how long, and where to.
#[derive(Default)]
pub struct Options {
    pub sampling: RecordOptions,
    /// The default is until the workload ends, or 10 s if there is no workload.
    pub duration: Option<Duration>,
    /// The default is a new file `clockcorr-DATE-TIME.mcap` in the current folder.
    pub output: Option<PathBuf>,
    /// Whether an existing file at `output` may be replaced.
    pub may_replace: bool,
    /// Where the caller means to write a bundle (a zip file of the recording and its report)
    /// afterwards. The path is only checked, so that a mistake shows before the run.
    pub bundle: Option<PathBuf>,
    pub workload: WorkloadOptions,
}

/// What [`run`] tells its caller as it goes, in this order.
#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    /// eBPF cannot be used for this reason, so userspace threads will sample.
    Fallback(&'a str),
    /// The file for the recording has been created.
    Created(&'a Path),
    /// Another poll has been taken. A run that ends with its workload has no `total`.
    Sampling {
        elapsed: Duration,
        total: Option<Duration>,
    },
    /// Sampling is over, and the report is yet to be made.
    Stopped,
}

/// A run that gave a report. The file or the workload may have failed all the same.
pub struct Outcome {
    pub report: Report,
    pub path: PathBuf,
    /// The recording, still open, to be read back for a bundle.
    pub file: File,
    /// A sentence on each program that stepped or steered a clock. They hold names and command lines
    /// that the recording leaves out for privacy.
    pub introductions: Vec<String>,
    /// An error if the file was removed meanwhile, or could not be written to its end.
    pub saved: Result<()>,
    /// An error if the workload failed, or if a run that ended in its lead-in could not keep its file.
    pub ended: Result<()>,
}

/// Records until the duration is over, the workload has ended, or a signal comes.
pub fn run(options: &Options, mut progress: impl FnMut(Progress) + Send) -> Result<Outcome> {
    let has_workload = !options.workload.command.is_empty();
    let duration = match options.duration {
        None if !has_workload => Some(DEFAULT_DURATION),
        given => given,
    };
    let (mut session, mut sampler) = Session::open(&options.sampling)?;
    if let Some(reason) = sampler.fallback() {
        progress(Progress::Fallback(reason));
    }
    let introductions = sampler.take_author_descriptions();
    let (mut output, file) = create_output(options)?;
    let path = output.path.clone();
    progress(Progress::Created(&path));
    if let Some(bundle) = &options.bundle {
        check_bundle(bundle, &path, &file)?;
    }
    let recording =
        RecordingFile::new(file.try_clone()?, FLUSH_INTERVAL).at(|| Place::writing(&path))?;

    let coverage = Coverage::default();
    // This stays `None` if the run ends during the lead-in.
    let mut begun = None;
    let stop = async {
        lead_in(&coverage, duration).await;
        match begun.insert(begin(&options.workload, &mut output)) {
            Ok(Some(workload)) if duration.is_none() => {
                workload.ended().await;
                coverage.sampled_again().await;
            }
            Ok(_) => std::future::pending().await,
            Err(_) => {}
        }
    };
    let recorded = session.run(
        sampler,
        duration,
        stop,
        |observations| coverage.note(observations),
        |polls| {
            let started = Instant::now();
            recording.write_and_analyze(polls.into_iter().inspect(|_| {
                progress(Progress::Sampling {
                    elapsed: started.elapsed(),
                    total: duration,
                });
            }))
        },
    );
    progress(Progress::Stopped);
    let (analyzer, written) = recorded.map_err(|cause| RecorderError::NoReport {
        path: path.clone(),
        cause: Box::new(cause),
    })?;

    let unwritten =
        |error| Damage::new(DamageKind::Unwritten, format!("writing it failed: {error}"));
    let report = Report::new(&analyzer.finish(written.as_ref().err().map(unwritten)));
    let ended = match begun.transpose()? {
        Some(Some(workload)) => {
            let finish = workload.finish(session.interrupts.seen);
            session.runtime.block_on(finish)
        }
        Some(None) => Ok(()),
        // A recording without samples is not worth the loss of an older one.
        None if !has_workload && (report.capture.samples > 0 || !output.replaces) => output.keep(),
        None => {
            written.at(|| Place::writing(&path))?;
            return Err(RecorderError::NothingRecorded.into());
        }
    };
    Ok(Outcome {
        report,
        saved: check_saved(&path, &file, written),
        path,
        file,
        introductions: introductions.try_iter().collect(),
        ended,
    })
}

fn create_output(options: &Options) -> Result<(Provisional, File)> {
    if let Some(path) = &options.output {
        if is_standard_stream(path) {
            return Err(RecorderError::RecordingToStdout.into());
        }
        return Provisional::create(path, options.may_replace);
    }
    let stem = format!("clockcorr-{}", recording_file::timestamp());
    let mut path = PathBuf::from(format!("{stem}.mcap"));
    let mut number = 1;
    loop {
        match Provisional::create(&path, false) {
            // Another recorder has started within the same second.
            Err(_) if path.symlink_metadata().is_ok() => number += 1,
            created => return created,
        }
        path = format!("{stem}-{number}.mcap").into();
    }
}

/// Refuses now what would stop the bundle from being written after the run.
fn check_bundle(bundle: &Path, recording: &Path, file: &File) -> Result<()> {
    if !file.metadata()?.is_file() || files::is_descriptor(recording) {
        return Err(RecorderError::BundleOfStream(recording.to_owned()).into());
    }
    protect(bundle, &[recording])?;
    if !files::folder_of(bundle)?.is_dir() || bundle.is_dir() {
        return Err(Error::from(FileError::IsFolderOrHasNone).at(Place::writing(bundle)));
    }
    Ok(())
}

async fn lead_in(coverage: &Coverage, duration: Option<Duration>) {
    match duration {
        None => coverage.sampled_again().await,
        Some(duration) if duration < SHORTEST_WITH_LEAD_IN => {}
        Some(duration) => {
            _ = tokio::time::timeout(duration / LEAD_IN_DIVISOR, coverage.sampled_again()).await;
        }
    }
}

/// Starts the workload, if there is one. A command that cannot be started leaves no recording.
fn begin(workload: &WorkloadOptions, output: &mut Provisional) -> Result<Option<Workload>> {
    let workload = Workload::start(workload)?;
    output.keep()?;
    Ok(workload)
}

fn check_saved(path: &Path, file: &File, written: io::Result<()>) -> Result<()> {
    let (path, metadata) = (path.to_owned(), file.metadata()?);
    if metadata.is_file() && metadata.nlink() == 0 {
        return Err(RecorderError::Removed(path).into());
    }
    written.map_err(|cause| RecorderError::PartlyWritten { path, cause }.into())
}
