//! Samples on the calling thread, with no async runtime.

use std::{
    ops::ControlFlow,
    time::{Duration, Instant},
};

use super::{RecordOptions, Sampler};
use crate::{base::Error, recording::observation::Observation};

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
