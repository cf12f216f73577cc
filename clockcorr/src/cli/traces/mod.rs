//! What `retime` and `merge` share: their options, their progress bar, and the writing of their result.

pub mod machines;
pub mod named;
pub mod remedy;

use std::{io::Write, path::Path, sync::Arc};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{
    Exit,
    input::{BootArgument, TableArguments},
    notes, output, tell,
};
use crate::{
    api::traces::{ReadProgress, TraceFile, TraceOptions, TraceSummary},
    base::{self, Notes},
};

/// Smaller traces are done before a progress bar could be read.
const LONG_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct SharedArguments {
    /// The CPU of events that name none, where the CPUs' counters are out of step
    #[arg(long, value_name = "N")]
    cpu: Option<u16>,
    /// Convert a trace that is far from the recording, or shows signs of another boot; line up traces whose match could be chance
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    boot: BootArgument,
    #[command(flatten)]
    table: TableArguments,
}

impl SharedArguments {
    /// The options that these arguments give, and the progress bar that those options move.
    pub fn options(&self, traces: &[TraceFile]) -> (TraceOptions, ProgressBar) {
        let bar = progress_bar(traces);
        let (moved, paused) = (bar.clone(), bar.clone());
        let mut reading = self.table.options(self.boot.boot);
        reading.notes = Notes::to(move |note| paused.suspend(|| notes::print(&note)));
        let options = TraceOptions {
            reading,
            cpu: self.cpu,
            force: self.force,
            progress: Some(ReadProgress(Arc::new(move |bytes| moved.inc(bytes)))),
            ..TraceOptions::default()
        };
        (options, bar)
    }
}

/// It is shown only on a terminal. Each trace is read twice.
fn progress_bar(traces: &[TraceFile]) -> ProgressBar {
    let bytes: u64 = traces
        .iter()
        .filter_map(|trace| Some(trace.path.metadata().ok()?.len()))
        .sum();
    if bytes < LONG_BYTES {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("reading [{bar:40}] {percent:>3}%");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(2 * bytes)
        .with_style(style.progress_chars("=> "))
        .with_finish(ProgressFinish::AndClear)
}

/// Has `fill` write the result, packed if the file's name asks for it, and prints what was done to each trace.
pub fn write(
    path: Option<&Path>,
    (traces, options): (&[TraceFile], &TraceOptions),
    bar: &ProgressBar,
    fill: impl FnOnce(&mut dyn Write) -> base::Result<Vec<TraceSummary>>,
) -> Result<Exit> {
    let recordings = options.machines.iter().flat_map(|machine| &machine.paths);
    let inputs = traces.iter().map(|trace| &trace.path).chain(recordings);
    let inputs: Vec<&Path> = inputs.map(AsRef::as_ref).collect();
    let mut summaries = Vec::new();
    let written = output::write(path, &inputs, |sink| {
        summaries = fill(sink)?;
        Ok(())
    });
    bar.finish_and_clear();
    written?;
    for summary in &summaries {
        let hint = summary.boot.map_or("", |_| "; --boot chooses another");
        tell(format_args!("{summary}{hint}"));
    }
    summaries
        .iter()
        .try_for_each(TraceSummary::ensure_all_timed)?;
    Ok(Exit::Done)
}
