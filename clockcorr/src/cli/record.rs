//! `clockcorr record`: its arguments, and what it prints. `recorder::record` does the work.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, anyhow};
use indicatif::{ProgressBar, ProgressStyle};

use super::{
    Exit,
    gate::Gate,
    output, report,
    sampling::{Sampling, tell_fallback},
    tell, values,
};
use crate::{
    base::{Error, error::RecorderError},
    recorder::{
        record::{self, Options, Progress},
        workload::WorkloadOptions,
    },
    render::{Format, render, text},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// How long to sample [default: 10s, or until COMMAND ends]
    #[arg(short, long, value_parser = values::duration, allow_hyphen_values = true)]
    duration: Option<Duration>,
    /// Samples per second on each CPU
    #[arg(short = 'F', long, value_name = "HZ", default_value = "1000")]
    #[arg(value_parser = values::sample_rate, allow_hyphen_values = true)]
    frequency: u32,
    #[command(flatten)]
    sampling: Sampling,
    /// Where to write the recording [default: clockcorr-DATE-TIME.mcap]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also write a zip file of the recording and its report, to attach to a bug report
    #[arg(long, value_name = "FILE.zip")]
    bundle: Option<PathBuf>,
    /// Replace the recording if it exists
    #[arg(long)]
    force: bool,
    /// The format of the report on standard output
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    gate: Gate,
    /// Run COMMAND as root, not as the user who ran sudo
    #[arg(long, requires = "command")]
    command_as_root: bool,
    /// A command to run while recording
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub fn run(arguments: Arguments) -> Result<Exit> {
    let format = arguments.format;
    // The recorder refuses a bundle in the recording's own place, and says so.
    if let Some(bundle) = &arguments.bundle
        && arguments.bundle != arguments.output
    {
        report::check_bundle_name(bundle, &[])?;
    }
    let options = Options {
        sampling: arguments.sampling.options(arguments.frequency)?,
        duration: arguments.duration,
        output: arguments.output,
        may_replace: arguments.force,
        bundle: arguments.bundle,
        workload: WorkloadOptions {
            command: arguments.command,
            as_root: arguments.command_as_root,
            stdout_to_stderr: format != Format::Text,
        },
    };
    let mut bar = None;
    let outcome = record::run(&options, |progress| match progress {
        Progress::Fallback(reason) => tell_fallback(reason),
        Progress::Created(path) => warn_of_misleading_name(path),
        // A bar would garble the output of a command.
        Progress::Sampling {
            elapsed,
            total: Some(total),
        } if options.workload.command.is_empty() => {
            let bar = bar.get_or_insert_with(|| progress_bar(total));
            bar.set_position(milliseconds(elapsed));
        }
        Progress::Sampling { .. } => {}
        Progress::Stopped => bar.iter().for_each(ProgressBar::finish_and_clear),
    })
    .map_err(name_flags)?;

    if outcome.saved.is_ok() {
        tell(format_args!("recorded to {}", outcome.path.display()));
    }
    if options.bundle.is_some() && format == Format::Text {
        output::print(&text::render_beside_bundle(&outcome.report))?;
    } else {
        output::print(&render(&outcome.report, format))?;
    }
    outcome.introductions.iter().for_each(tell);
    outcome.saved?;
    if let Some(bundle) = &options.bundle {
        report::write_bundle(bundle, &outcome.file, &outcome.report)?;
        let name = bundle.display();
        tell(format_args!("attach {name} to your bug report"));
    }
    outcome.ended?;
    Ok(arguments.gate.judge(&outcome.report))
}

/// Rewords the errors that a flag of this command remedies.
fn name_flags(error: Error) -> anyhow::Error {
    match error {
        Error::Recorder(RecorderError::RecordingToStdout) => {
            anyhow!("{error}; give -o a file for the recording")
        }
        Error::Recorder(RecorderError::BundleOfStream(_)) => {
            anyhow!("--bundle reads the recording back, so -o must name a plain file")
        }
        _ => error.into(),
    }
}

fn warn_of_misleading_name(path: &Path) {
    let is_zip = path
        .extension()
        .is_some_and(|own| own.eq_ignore_ascii_case("zip"));
    let remedy = if is_zip {
        "--bundle makes a zip file"
    } else if report::format_of_name(path).is_some() {
        "`clockcorr report RECORDING -o FILE` writes a report to a file"
    } else {
        return;
    };
    tell(format_args!(
        "warning: -o names the recording, not the report, so {} will be a binary MCAP file; {remedy}",
        path.display()
    ));
}

fn milliseconds(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// The bar is drawn only if standard error is a terminal.
fn progress_bar(duration: Duration) -> ProgressBar {
    let style =
        ProgressStyle::with_template("recording [{bar:40}] {percent:>3}%  Ctrl-C ends early");
    let style = style
        .unwrap_or_else(|_| ProgressStyle::default_bar())
        .progress_chars("=> ");
    ProgressBar::new(milliseconds(duration)).with_style(style)
}
