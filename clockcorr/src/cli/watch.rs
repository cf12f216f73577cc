//! `clockcorr watch`: its arguments and its exit status. `recorder::watch` does the work.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;

use super::{
    Exit,
    sampling::{Sampling, tell_fallback},
    tell, values,
};
use crate::recorder::{
    screen::LogFormat,
    watch::{self, Options, Progress},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// Serve /metrics for Prometheus at this address, such as 127.0.0.1:9797
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Keep the metrics in this file, for the textfile collector of the node exporter
    #[arg(long, value_name = "FILE")]
    textfile: Option<PathBuf>,
    /// Publish a live model in this file, with which programs convert counter values to times. Put it
    /// on a memory file system, such as /run or /dev/shm
    #[arg(long, value_name = "FILE")]
    publish: Option<PathBuf>,
    /// The format of the log on standard output
    #[arg(long, value_enum, value_name = "FORMAT", default_value_t)]
    log_format: LogFormat,
    /// The folder for recordings
    #[arg(short, long, value_name = "DIR", default_value = "clockcorr-watch")]
    output: PathBuf,
    /// The most disk space that the recordings may take up
    #[arg(long, value_name = "SIZE", default_value = "256M", value_parser = values::size)]
    max_disk: u64,
    /// Start a new recording this often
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
    let options = Options {
        sampling: arguments.sampling.options(arguments.frequency)?,
        duration: arguments.duration,
        folder: arguments.output,
        max_disk_bytes: arguments.max_disk,
        rotate: arguments.rotate,
        listen: arguments.listen,
        textfile: arguments.textfile,
        publish: arguments.publish,
        log_format: arguments.log_format,
    };
    let totals = watch::run(options, |progress| match progress {
        Progress::Fallback(reason) => tell_fallback(reason),
        Progress::Serving(address) => tell(format_args!("serving http://{address}/metrics")),
    })?;
    Ok(if totals.has_failed {
        Exit::CheckFailed
    } else {
        Exit::Done
    })
}
