//! Puts other tools' traces on another clock: one trace in its own format, or several on one timeline.

mod day;
mod links;
mod machines;
mod open;
mod options;
mod plan;
mod relations;
mod select;
mod summary;

use std::io::Write;

use self::plan::{Job, Planned};
pub use self::{
    options::{EventFilter, MachineInput, ReadProgress, TraceFile, TraceOptions},
    summary::{Shift, TraceSummary},
};
use crate::{
    api::watched::Watched,
    base::{Note, Result, error::RequestError},
    render::timeline::{self, Style},
    trace::{
        merge,
        pcap::{MergedCapture, MergedKind},
    },
};

/// Writes a trace again with its times on another clock, as `clockcorr retime` does.
///
/// ```
/// use clockcorr::{Clock, Retime, TraceFile, TraceOptions};
/// # let folder = tempfile::tempdir()?;
/// # let [recording, log] = ["pairs.csv", "app.log"].map(|name| folder.path().join(name));
/// # let rows = (1..100).map(|ms| format!("{},{},{}\n", ms * 25_000, ms * 1_000_000 - 30, ms * 1_000_000 + 30));
/// # std::fs::write(&recording, format!("counter,before_ns,after_ns\n{}", rows.collect::<String>()))?;
///
/// std::fs::write(&log, "1250000 started\n")?;
/// let mut options = TraceOptions::with_recording(recording);
/// options.to = Some(Clock::Monotonic);
/// let mut copy = Vec::new();
/// let summary = Retime::prepare(TraceFile::new(log).on(Clock::Counter), &options)?.write(&mut copy)?;
/// assert_eq!((summary.events, &copy[..]), (1, &b"50000000 started\n"[..]));
/// # Ok::<(), clockcorr::Error>(())
/// ```
pub struct Retime(Planned);

impl Retime {
    /// Reads the trace once, and decides which clock it is on.
    ///
    /// # Errors
    /// If the trace or a recording cannot be read, or the trace's clock is unclear or cannot be converted.
    pub fn prepare(trace: TraceFile, options: &TraceOptions) -> Result<Self> {
        Self::of(plan::plan(&[trace], options, Job::Retime)?, options)
    }

    /// Like [`Self::prepare`], for a copy on the clock of another trace, `onto`. The two must be captures with packets
    /// in common, or ranks of one `PyTorch` job. The machines and the clock in the `options` are ignored.
    ///
    /// # Errors
    /// If a trace cannot be read, or their contents do not relate their clocks.
    pub fn prepare_onto(trace: TraceFile, onto: TraceFile, options: &TraceOptions) -> Result<Self> {
        let files = [onto, trace].map(|file| TraceFile {
            machine: None,
            ..file
        });
        let options = TraceOptions {
            machines: Vec::new(),
            to: None,
            to_machine: None,
            ..options.clone()
        };
        let mut planned = plan::plan(&files, &options, Job::Onto)?;
        planned.traces.remove(0);
        planned.decisions.remove(0);
        planned.shifts.remove(0);
        Self::of(planned, &options)
    }

    fn of(planned: Planned, options: &TraceOptions) -> Result<Self> {
        let trace = &planned.traces[0].0;
        if options.dates && !trace.can_hold_dates() {
            let (name, format) = (trace.name().to_owned(), trace.format_name());
            return Err(RequestError::DatesInTrace { name, format }.into());
        }
        if !trace.other_times().is_empty() && !planned.traces[0].1.changes_nothing() {
            let (name, keys) = (trace.name().to_owned(), trace.other_times().to_vec());
            options
                .reading
                .notes
                .send(Note::TimesNotConverted { name, keys });
        }
        Ok(Self(planned))
    }

    /// What the copy is, as in "a pcap file", and the extensions that its name may have.
    #[must_use]
    pub fn kind(&self) -> (&'static str, &'static [&'static str]) {
        let trace = &self.0.traces[0].0;
        (trace.format_name(), trace.extensions())
    }

    /// Whether the copy is binary, and so not for a terminal.
    #[must_use]
    pub fn is_binary(&self) -> bool {
        self.0.traces[0].0.is_binary()
    }

    /// Writes the copy. It makes many small writes, so give it a buffered `sink`.
    ///
    /// # Errors
    /// If a time cannot be converted, or `sink` fails.
    pub fn write(mut self, mut sink: impl Write) -> Result<TraceSummary> {
        let (trace, timing) = &mut self.0.traces[0];
        Watched::fill(&mut sink, |sink| trace.rewrite(timing, sink))??;
        sink.flush()?;
        Ok(TraceSummary::new(
            trace,
            timing,
            &self.0.decisions[0],
            self.0.shifts.remove(0),
        ))
    }
}

/// The format of a merged timeline.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum MergeFormat {
    /// A line for each event
    Text,
    /// An object on each line
    Json,
    /// One file for the Perfetto UI
    Perfetto,
    /// One capture, if the traces are all captures
    Pcapng,
    /// The same in the older format, which has one link type
    Pcap,
}

/// Puts the events of several traces on one timeline, each with its bound, as `clockcorr merge` does.
///
/// ```
/// use clockcorr::{Clock, Merge, MergeFormat, TraceFile, TraceOptions};
/// # let folder = tempfile::tempdir()?;
/// # let [recording, gpu, app] = ["pairs.csv", "gpu.log", "app.log"].map(|name| folder.path().join(name));
/// # let rows = (1..100).map(|ms| format!("{},{},{}\n", ms * 25_000, ms * 1_000_000 - 30, ms * 1_000_000 + 30));
/// # std::fs::write(&recording, format!("counter,before_ns,after_ns\n{}", rows.collect::<String>()))?;
///
/// std::fs::write(&gpu, "1250000 kernel done\n")?;
/// std::fs::write(&app, "0.040000 kernel launched\n")?;
/// let traces = [TraceFile::new(gpu).on(Clock::Counter), TraceFile::new(app).on(Clock::Monotonic)];
/// let options = TraceOptions::with_recording(recording);
/// let mut timeline = Vec::new();
/// Merge::prepare(&traces, MergeFormat::Text, &options)?.write(&mut timeline)?;
///
/// let timeline = String::from_utf8_lossy(&timeline);
/// assert!(timeline.find("launched").unwrap() < timeline.find("done").unwrap());
/// # Ok::<(), clockcorr::Error>(())
/// ```
pub struct Merge {
    planned: Planned,
    format: MergeFormat,
    /// This is there if the format is one of a capture.
    capture: Option<MergedCapture>,
}

impl Merge {
    /// Reads each trace once, and decides which clock it is on.
    ///
    /// # Errors
    /// As for [`Retime::prepare`]. If several traces cannot be read or have no clear clock, the error is
    /// [`Several`](crate::Error::Several).
    pub fn prepare(
        traces: &[TraceFile],
        format: MergeFormat,
        options: &TraceOptions,
    ) -> Result<Self> {
        if options.dates && format == MergeFormat::Perfetto {
            return Err(RequestError::DatesInPerfetto.into());
        }
        let mut planned = plan::plan(traces, options, Job::Merge)?;
        let target = planned.traces[0].1.target();
        let all = planned.traces.iter().zip(&planned.decisions);
        let own = all.filter(|((_, timing), _)| !timing.changes_machine());
        let own: Vec<_> = own.flat_map(|(_, decisions)| decisions).collect();
        let selection = select::selection(&options.filter, target, &planned.destination, &own)?;
        for (_, timing) in &mut planned.traces {
            timing.selection.clone_from(&selection);
            timing.refuse_repeated_times(&planned.destination)?;
        }
        let capture = match format {
            MergeFormat::Pcapng => {
                Some(MergedCapture::new(&mut planned.traces, MergedKind::Pcapng)?)
            }
            MergeFormat::Pcap => Some(MergedCapture::new(&mut planned.traces, MergedKind::Pcap)?),
            _ => None,
        };
        Ok(Self {
            planned,
            format,
            capture,
        })
    }

    /// Writes the timeline, and returns a summary for each trace. Give it a buffered `sink`.
    ///
    /// # Errors
    /// If a time cannot be converted, or `sink` fails.
    pub fn write(self, mut sink: impl Write) -> Result<Vec<TraceSummary>> {
        let Planned {
            mut traces,
            decisions,
            shifts,
            ..
        } = self.planned;
        Watched::fill(&mut sink, |sink| match (&self.capture, self.format) {
            (Some(capture), _) => merge::write_capture(&mut traces, capture, sink),
            (None, MergeFormat::Perfetto) => merge::perfetto::write(&mut traces, sink),
            (None, MergeFormat::Json) => timeline::write(&mut traces, Style::JsonLines, sink),
            (None, _) => timeline::write(&mut traces, Style::Text, sink),
        })??;
        sink.flush()?;
        let summaries = traces.iter().zip(&decisions).zip(shifts);
        Ok(summaries
            .map(|(((trace, timing), decided), shift)| {
                TraceSummary::new(trace, timing, decided, shift)
            })
            .collect())
    }
}
