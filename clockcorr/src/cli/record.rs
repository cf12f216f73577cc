//! `clockcorr record`

use std::{ffi::OsString, fs::File, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use super::{Exit, input, output, sampling::Sampling, tell, values};
use crate::{
    diagnosis::report::Report,
    live::{
        files,
        recording_file::{self, RecordingFile},
        session::Session,
        workload::Workload,
    },
    render::{Format, render},
};

const DEFAULT_DURATION: Duration = Duration::from_secs(10);
/// With a poll's delay on top, a crash loses under a second.
const FLUSH_INTERVAL: Duration = Duration::from_millis(600);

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
    /// Replace the recording if it exists
    #[arg(long)]
    force: bool,
    /// The format of the report on standard output
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Run COMMAND as root, not as the user who ran sudo
    #[arg(long, requires = "command")]
    command_as_root: bool,
    /// A command to run meanwhile
    #[arg(last = true)]
    command: Vec<OsString>,
}

fn create(named: Option<PathBuf>, force: bool) -> Result<(PathBuf, File)> {
    if let Some(path) = named {
        ensure!(
            !input::is_standard_stream(&path),
            "standard output is for the report; give -o a file for the recording"
        );
        return files::create(&path, force).map(|file| (path, file));
    }
    // Two recorders may start within one second.
    let stem = format!("clockcorr-{}", recording_file::timestamp());
    for attempt in 1.. {
        let path = PathBuf::from(if attempt == 1 {
            format!("{stem}.mcap")
        } else {
            format!("{stem}-{attempt}.mcap")
        });
        match files::create(&path, false) {
            Err(_) if path.symlink_metadata().is_ok() => {}
            created => return created.map(|file| (path, file)),
        }
    }
    unreachable!("some name is free")
}

pub fn run(arguments: Arguments) -> Result<Exit> {
    let Arguments {
        duration,
        frequency,
        sampling,
        output,
        force,
        format,
        command_as_root,
        command,
    } = arguments;
    let duration = duration.or(command.is_empty().then_some(DEFAULT_DURATION));
    let mut session = Session::new()?;
    let sampler = sampling.open(frequency, None)?;
    let (path, file) = create(output, force)?;
    let file = RecordingFile::new(file, FLUSH_INTERVAL)
        .with_context(|| format!("cannot write {}", path.display()))?;

    let mut workload = Ok(None);
    let stop = async {
        workload = Workload::start(&command, command_as_root, format != Format::Text);
        match &mut workload {
            Ok(Some(workload)) if duration.is_none() => workload.ended().await,
            Ok(_) => std::future::pending().await,
            Err(_) => {}
        }
    };
    let bar = progress_bar(duration.filter(|_| command.is_empty()));
    let recorded = session.run(sampler, duration, stop, |polls| {
        bar.reset_elapsed();
        let advance = |_: &_| bar.set_position(milliseconds(bar.elapsed()));
        file.write_and_analyze(polls.into_iter().inspect(advance))
    });
    bar.finish_and_clear();
    let (analyzer, written) =
        recorded.with_context(|| format!("no report of {}", path.display()))?;

    let command_result = match workload {
        Ok(Some(workload)) => session
            .runtime
            .block_on(workload.finish(session.interrupts.seen)),
        Ok(None) => Ok(()),
        Err(error) => {
            // Nothing was recorded, and the file would be in the way of the next try.
            if path.is_file() {
                let _ = std::fs::remove_file(&path);
            }
            return Err(error);
        }
    };
    let damage = written
        .as_ref()
        .err()
        .map(|error| format!("writing it failed: {error}"));
    let report = Report::new(&analyzer.finish(damage));
    if written.is_ok() {
        tell(format_args!("recorded to {}", path.display()));
    }
    output::print(&render(&report, format))?;
    written.with_context(|| {
        format!(
            "cannot write {}; what was written before is readable",
            path.display()
        )
    })?;
    command_result.map(|()| Exit::of(&report))
}

fn milliseconds(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// Shown only on a terminal, and not where a command has the screen.
fn progress_bar(duration: Option<Duration>) -> ProgressBar {
    let Some(duration) = duration else {
        return ProgressBar::hidden();
    };
    let style =
        ProgressStyle::with_template("recording [{bar:40}] {percent:>3}%  Ctrl-C ends early");
    let style = style
        .unwrap_or_else(|_| ProgressStyle::default_bar())
        .progress_chars("=> ");
    ProgressBar::new(milliseconds(duration)).with_style(style)
}
