//! Opens the traces of a job and makes the first pass over each, several at a time.

use std::{path::PathBuf, sync::Arc};

use super::{TraceFile, TraceOptions, day};
use crate::{
    api::this_machine,
    base::{
        Error, Interval, Result, Span,
        error::{At, Place, RequestError, TraceError},
    },
    recording::file::{NamedFile, perf_head_in},
    trace::{Options, Trace, parallel, source::Source, zone_named},
};

const YEAR: Span = Span::from_secs(365 * 86_400);
const LEAP_CYCLE: usize = 4;

/// Opens each file, which comes with the recordings of its machine. Returns the results in the same order.
pub fn all(
    files: &[(&TraceFile, &[PathBuf])],
    options: &TraceOptions,
) -> Result<Vec<Result<Trace>>> {
    parallel::map(files, |&(file, recordings)| one(file, recordings, options))
}

fn one(file: &TraceFile, recordings: &[PathBuf], job: &TraceOptions) -> Result<Trace> {
    if file.path.is_dir() && perf_head_in(&file.path).is_none() {
        return Err(RequestError::FolderAsTrace(file.path.clone()).into());
    }
    let named = NamedFile::open(&file.path)?;
    let progress = match &job.progress {
        Some(progress) => Arc::clone(&progress.0),
        None => Arc::new(|_| {}),
    };
    let source = Source::new(named.name, named.path, named.file, progress)?;
    let zone = file.zone.as_deref().map(zone_named).transpose();
    let mut options = Options {
        locator: file.locator.clone(),
        format: file.time_format.clone(),
        zone: zone.at(|| Place::Input(source.name().to_owned()))?,
        year: file.year,
        offset: file.offset_ns.map(Span),
        clock: file.clock,
        boot: job.reading.boot,
        ..Options::default()
    };
    if recordings.is_empty() {
        return by_its_age(&source, options);
    }
    match Trace::open(&source, &options) {
        // Finding the day can mean reading the recordings, so it is done only for a trace that needs it.
        Err(error) if matches!(error.root(), Error::Trace(TraceError::NeedsDay)) => {
            let day = day::of_recordings(recordings, &job.reading);
            options.day = Some(day.at(|| Place::Input(error.to_string()))?);
            options.day_source = "the recording";
            Trace::open(&source, &options)
        }
        opened => opened,
    }
}

/// Opens a trace that has no recording. If it lacks its year or its day, its last line comes shortly before the
/// file was last written.
fn by_its_age(source: &Source, mut options: Options) -> Result<Trace> {
    let mut day = day::before_writing(source);
    let written = day.max;
    options.day = Some(day);
    options.day_source = "the file's age";
    options.this_boot = this_machine::boot_time();
    let mut opened = Trace::open(source, &options);
    // A 29th of February shows that the log is of an earlier year.
    let lacks_day =
        |error: &Error| matches!(error.root(), Error::Trace(TraceError::NoSuchDay { .. }));
    for _ in 0..LEAP_CYCLE {
        if options.year.is_none() && opened.as_ref().is_err_and(lacks_day) {
            day = Interval::between(day.min.plus(-YEAR), day.max.plus(-YEAR));
            options.day = Some(day);
            opened = Trace::open(source, &options);
        }
    }
    let trace = opened?;
    match trace.supplied_span() {
        Some(span) if span.max > written && options.year.is_none() => {
            let length = span.max.since(span.min);
            options.day = Some(Interval::between(
                day.min.plus(-length),
                day.max.plus(-length),
            ));
            Trace::open(source, &options)
        }
        _ => Ok(trace),
    }
}
