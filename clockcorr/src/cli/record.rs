//! `clockcorr record`

use std::{
    ffi::OsString,
    fs::File,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use super::{Exit, gate::Gate, output, report, sampling::Sampling, tell, values};
use crate::{
    capture::RecordOptions,
    diagnosis::report::Report,
    recorder::{
        coverage::Coverage,
        files::{self, Provisional},
        recording_file::{self, RecordingFile},
        session::Session,
        workload::Workload,
    },
    recording::damage::{Damage, DamageKind},
    render::{Format, render, text},
};

const DEFAULT_DURATION: Duration = Duration::from_secs(10);
/// A command starts, and an old recording goes, once there are samples. They are waited for no longer
/// than this part of a set duration.
const LEAD_IN_ONE_IN: u32 = 4;
const SHORTEST_WITH_LEAD_IN: Duration = Duration::from_millis(200);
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
    /// A command to run meanwhile
    #[arg(last = true)]
    command: Vec<OsString>,
}

fn create(named: Option<PathBuf>, force: bool) -> Result<(Provisional, File)> {
    if let Some(path) = named {
        ensure!(
            !crate::recording::file::is_standard_stream(&path),
            "standard output is for the report; give -o a file for the recording"
        );
        return Ok(Provisional::create(&path, force)?);
    }
    // Two recorders may start within one second.
    let stem = format!("clockcorr-{}", recording_file::timestamp());
    for attempt in 1.. {
        let path = PathBuf::from(if attempt == 1 {
            format!("{stem}.mcap")
        } else {
            format!("{stem}-{attempt}.mcap")
        });
        match Provisional::create(&path, false) {
            Err(_) if path.symlink_metadata().is_ok() => {}
            created => return Ok(created?),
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
        bundle,
        force,
        format,
        gate,
        command_as_root,
        command,
    } = arguments;
    let duration = duration.or(command.is_empty().then_some(DEFAULT_DURATION));
    let mut session = Session::new()?;
    let mut sampler = sampling.open(&RecordOptions {
        rate_hz: frequency,
        ..RecordOptions::default()
    })?;
    let introductions = sampler.take_introductions();
    let (mut output, file) = create(output, force)?;
    let path = output.path.clone();
    let same_file = file.try_clone()?;
    warn_of_misleading_name(&path);
    if let Some(bundle) = &bundle {
        check_bundle(bundle, &path, &same_file)?;
    }
    let file = RecordingFile::new(file, FLUSH_INTERVAL)
        .with_context(|| format!("cannot write {}", path.display()))?;

    let (mut workload, coverage) = (None, Coverage::default());
    let stop = async {
        match duration {
            None => coverage.renewed().await,
            Some(duration) if duration < SHORTEST_WITH_LEAD_IN => {}
            Some(duration) => {
                _ = tokio::time::timeout(duration / LEAD_IN_ONE_IN, coverage.renewed()).await;
            }
        }
        let started = Workload::start(&command, command_as_root, format != Format::Text);
        match workload.insert(started.and_then(|started| output.keep().map(|()| started))) {
            Ok(Some(workload)) if duration.is_none() => {
                workload.ended().await;
                coverage.renewed().await;
            }
            Ok(_) => std::future::pending().await,
            Err(_) => {}
        }
    };
    let bar = progress_bar(duration.filter(|_| command.is_empty()));
    let recorded = session.run(
        sampler,
        duration,
        stop,
        |polled| coverage.note(polled),
        |polls| {
            bar.reset_elapsed();
            let advance = |_: &_| bar.set_position(milliseconds(bar.elapsed()));
            file.write_and_analyze(polls.into_iter().inspect(advance))
        },
    );
    bar.finish_and_clear();
    let (analyzer, written) =
        recorded.with_context(|| format!("no report of {}", path.display()))?;

    let unwritten =
        |error| Damage::new(DamageKind::Unwritten, format!("writing it failed: {error}"));
    let damage = written.as_ref().err().map(unwritten);
    let report = Report::new(&analyzer.finish(damage));
    let command_result = match workload.transpose()? {
        Some(Some(workload)) => session
            .runtime
            .block_on(workload.finish(session.interrupts.seen)),
        Some(None) => Ok(()),
        None if command.is_empty() && (report.capture.samples > 0 || !output.replaces) => {
            output.keep()
        }
        None => {
            written.with_context(|| format!("cannot write {}", path.display()))?;
            bail!("stopped before it had begun; nothing was recorded")
        }
    };
    let metadata = same_file.metadata()?;
    let is_removed = metadata.is_file() && metadata.nlink() == 0;
    if written.is_ok() && !is_removed {
        tell(format_args!("recorded to {}", path.display()));
    }
    output::print(&shown(&report, format, bundle.as_deref()))?;
    introductions.try_iter().for_each(tell);
    let name = path.display();
    ensure!(!is_removed, "{name} was removed while it was being written");
    written.with_context(|| format!("cannot write {name}; what was written before is readable"))?;
    if let Some(bundle) = &bundle {
        report::write_bundle(bundle, &same_file, &report)?;
        tell(format_args!(
            "attach {} to your bug report",
            bundle.display()
        ));
    }
    command_result?;
    Ok(gate.judge(&report))
}

fn shown(report: &Report, format: Format, bundle: Option<&Path>) -> String {
    if bundle.is_some() && format == Format::Text {
        text::render_beside_bundle(report)
    } else {
        render(report, format)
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

/// What would stop a bundle from being written is better found before the run.
fn check_bundle(bundle: &Path, recording: &Path, file: &File) -> Result<()> {
    ensure!(
        file.metadata()?.is_file() && !files::is_descriptor(recording),
        "--bundle reads the recording back, so -o must name a plain file"
    );
    files::protect(bundle, &[recording])?;
    let folder = files::folder_of(bundle)?;
    ensure!(
        folder.is_dir() && !bundle.is_dir(),
        "cannot write {}: it is a folder, or its folder is missing",
        bundle.display()
    );
    Ok(())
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
