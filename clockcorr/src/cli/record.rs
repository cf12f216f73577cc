//! `clockcorr record`

use std::{
    ffi::OsString,
    fs::File,
    io,
    ops::ControlFlow,
    path::PathBuf,
    sync::mpsc::{Receiver, sync_channel},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use super::{
    Exit, input, output,
    sampling::{BACKLOG, Sampling},
    tell, values,
};
use crate::{
    capture::Sampler,
    diagnosis::report::Report,
    evidence::Analyzer,
    live::{
        files, recording_file, recording_file::RecordingFile, signals, signals::Interrupts,
        workload::Workload,
    },
    recording::observation::Observation,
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
    #[arg(short = 'F', long, value_name = "HZ", default_value = "1000", value_parser = values::sample_rate, allow_hyphen_values = true)]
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

pub fn run(arguments: Arguments) -> Result<Exit> {
    signals::runtime()?.block_on(record(arguments))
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

async fn record(arguments: Arguments) -> Result<Exit> {
    let Arguments { duration, frequency, sampling, output, force, format, command_as_root, command } =
        arguments;
    let duration = duration.or(command.is_empty().then_some(DEFAULT_DURATION));
    let mut interrupts = Interrupts::catch()?;
    let mut sampler = sampling.open(frequency)?;
    let (path, file) = create(output, force)?;
    let file = RecordingFile::new(file, FLUSH_INTERVAL)
        .with_context(|| format!("cannot write {}", path.display()))?;

    // The disk and the fit get a thread of their own, so that neither delays draining the ring.
    let (sender, receiver) = sync_channel(BACKLOG);
    let consumer = std::thread::spawn(move || consume(receiver, file));
    let _ = sender.send(sampler.begin());
    let mut workload = Workload::start(&command, command_as_root, format != Format::Text);
    let (bar, started) = (progress_bar(duration.filter(|_| command.is_empty())), Instant::now());
    let stop = async {
        match &mut workload {
            Ok(Some(workload)) if duration.is_none() => tokio::select! {
                biased;
                () = interrupts.wait() => {}
                () = workload.ended() => {}
            },
            Ok(_) => interrupts.wait().await,
            Err(_) => {}
        }
    };
    let forward = |_: &Sampler, observations| {
        bar.set_position(started.elapsed().as_millis().try_into().unwrap_or(u64::MAX));
        if sender.send(observations).is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    sampler.run(duration, stop, forward).await;
    let _ = sender.send(sampler.end());
    drop(sender);
    bar.finish_and_clear();

    let (analyzer, written) = consumer
        .join()
        .map_err(|_| anyhow!("the analysis failed; the recording is in {}", path.display()))?;
    let command_result = match workload {
        Ok(Some(workload)) => workload.finish(interrupts.seen).await,
        Ok(None) => Ok(()),
        Err(error) => {
            // Nothing was recorded, and the file would be in the way of the next try.
            let _ = path.is_file().then(|| std::fs::remove_file(&path));
            return Err(error);
        }
    };
    let report = Report::new(
        &analyzer.finish(written.as_ref().err().map(|error| format!("writing it failed: {error}"))),
    );
    if written.is_ok() {
        tell(format_args!("recorded to {}", path.display()));
    }
    output::print(&render(&report, format))?;
    written
        .with_context(|| format!("cannot write {}; what was written before is readable", path.display()))?;
    command_result.map(|()| Exit::of(&report))
}

/// Stops at the first failure to write, which in turn ends the capture.
fn consume(receiver: Receiver<Vec<Observation>>, mut file: RecordingFile) -> (Analyzer, io::Result<()>) {
    let mut analyzer = Analyzer::default();
    let written = receiver.into_iter().try_for_each(|observations| {
        let written = file.write(&observations);
        analyzer.extend(&observations);
        written
    });
    (analyzer, written.and_then(|()| file.finish()))
}

/// Shown only on a terminal, and not where a command has the screen.
fn progress_bar(duration: Option<Duration>) -> ProgressBar {
    let Some(duration) = duration else { return ProgressBar::hidden() };
    let style = ProgressStyle::with_template("recording [{bar:40}] {percent:>3}%  Ctrl-C ends early");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
    ProgressBar::new(duration.as_millis().try_into().unwrap_or(u64::MAX)).with_style(style)
}
