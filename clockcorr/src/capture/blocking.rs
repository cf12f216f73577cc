//! Records on the calling thread, with no async runtime.

use std::{
    io::Write,
    ops::ControlFlow,
    time::{Duration, Instant},
};

use super::{RecordOptions, Sampler};
use crate::{
    base::Error,
    recording::{mcap::Writer, observation::Observation},
};

/// Samples this machine for `duration` and writes the recording to `sink`, as `clockcorr record`
/// does: with eBPF where it is allowed, and otherwise from pinned threads. It blocks until it is
/// done.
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
    sample(&RecordOptions::default(), duration, |observations| {
        observations
            .iter()
            .try_for_each(|observation| writer.write(observation))?;
        Ok(writer.flush()?)
    })?;
    Ok(writer.finish()?)
}

/// Samples for `duration` on the calling thread, and passes each poll's observations to `sink`.
pub fn sample(
    options: &RecordOptions,
    duration: Duration,
    sink: impl FnMut(Vec<Observation>) -> Result<(), Error>,
) -> Result<(), Error> {
    let sleep = |until: Instant| {
        std::thread::sleep(until.saturating_duration_since(Instant::now()));
        ControlFlow::Continue(())
    };
    Sampler::open(options)?.run(Some(duration), sleep, sink)
}
