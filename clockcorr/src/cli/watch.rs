//! `clockcorr watch`

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result};

use super::{Exit, sampling::Sampling, tell, values};
use crate::{
    capture::RecordOptions,
    recorder::{watch::Keeper, publisher::Publisher, screen::LogFormat, server, session::Session},
};

/// Comparing and scanning the CPUs keeps each busy for some 25 ms.
const SURVEY_INTERVAL: Duration = Duration::from_mins(1);

#[derive(clap::Args)]
pub struct Arguments {
    /// Serve /metrics for Prometheus at this address, such as 127.0.0.1:9797
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Keep the metrics in this file, for the textfile collector of the node exporter
    #[arg(long, value_name = "FILE")]
    textfile: Option<PathBuf>,
    /// Keep a live model in this file, for programs to convert the counter by. Put it in memory, as
    /// under /run or /dev/shm
    #[arg(long, value_name = "FILE")]
    publish: Option<PathBuf>,
    /// The format of the log on standard output
    #[arg(long, value_enum, value_name = "FORMAT", default_value_t)]
    log_format: LogFormat,
    /// The folder for recordings
    #[arg(short, long, value_name = "DIR", default_value = "clockcorr-watch")]
    output: PathBuf,
    /// The most that the recordings may take up
    #[arg(long, value_name = "SIZE", default_value = "256M", value_parser = values::size)]
    max_disk: u64,
    /// The length of each recording
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = values::duration)]
    rotate: Duration,
    /// Stop after this long [default: never]
    #[arg(short, long, value_parser = values::duration, allow_hyphen_values = true)]
    duration: Option<Duration>,
    /// Samples per second on each CPU
    #[arg(short = 'F', long, value_name = "HZ", default_value = "10")]
    #[arg(value_parser = values::sample_rate, allow_hyphen_values = true)]
    frequency: u32,
    #[command(flatten)]
    sampling: Sampling,
}

pub fn run(arguments: Arguments) -> Result<Exit> {
    let Arguments {
        listen,
        textfile,
        publish,
        log_format,
        output,
        max_disk,
        rotate,
        duration,
        frequency,
        sampling,
    } = arguments;
    let mut session = Session::new()?;
    let mut sampler = sampling.open(&RecordOptions {
        rate_hz: frequency,
        survey_interval: Some(SURVEY_INTERVAL),
        waits_for_servers: true,
        ..RecordOptions::default()
    })?;
    let introductions = sampler.take_introductions();
    let (metrics, served) = tokio::sync::watch::channel(Arc::from(""));
    if let Some(address) = listen {
        let address = server::start(&address, served)?;
        tell(format_args!("serving http://{address}/metrics"));
    }
    let publisher = publish.as_deref().map(Publisher::start).transpose()?;
    let keeper = Keeper::open(
        &output, max_disk, rotate, metrics, textfile, publisher, log_format,
    )?;
    let watched = session.run(
        sampler,
        duration,
        std::future::pending(),
        |_| (),
        |polls| keeper.run(polls, introductions),
    );
    let totals =
        watched.with_context(|| format!("the watch of {} ended early", output.display()))??;
    Ok(if totals.has_failed {
        Exit::CheckFailed
    } else {
        Exit::Done
    })
}
