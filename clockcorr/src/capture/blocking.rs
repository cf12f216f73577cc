//! Recording from a program that has no async runtime, or wants none disturbed.

use std::{
    io::Write,
    time::{Duration, Instant},
};

use super::{Capture, Config, POLL_INTERVAL};
use crate::{
    base::Error,
    recording::{mcap::Writer, observation::Event},
};

/// Samples this machine for `duration` and writes the recording to `sink`, as `clockcorr record` does:
/// with eBPF where it is allowed, and otherwise from pinned threads. It blocks until it is done.
///
/// ```
/// use clockcorr::{Clock, Model, TableOptions};
///
/// let mut recording = Vec::new();
/// clockcorr::record(std::time::Duration::from_millis(500), &mut recording)?;
/// let model = Model::read(recording.as_slice(), &TableOptions::default())?;
/// assert!(model.clocks().contains(&Clock::Monotonic));
/// # Ok::<(), clockcorr::Error>(())
/// ```
///
/// # Errors
/// If no CPU can be sampled, or `sink` fails.
pub fn record(duration: Duration, sink: impl Write) -> Result<(), Error> {
    let mut writer = Writer::new(sink)?;
    sample(&Config::default(), duration, |events| {
        events.iter().try_for_each(|event| writer.write(event))?;
        Ok(writer.flush()?)
    })?;
    Ok(writer.finish()?)
}

/// A whole capture, on the calling thread.
pub fn sample(
    config: &Config,
    duration: Duration,
    mut sink: impl FnMut(Vec<Event>) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut capture = Capture::open(config)?;
    sink(capture.begin())?;
    let started = Instant::now();
    while let Some(left) = duration.checked_sub(started.elapsed()) {
        std::thread::sleep(left.min(POLL_INTERVAL));
        sink(capture.poll())?;
    }
    sink(capture.end())
}
