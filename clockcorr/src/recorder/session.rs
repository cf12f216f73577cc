//! The sampling loop of `record` and `watch`.
//!
//! The calling thread *polls* the sampler, which yields the observations since the last poll. A
//! second thread writes and analyses them, so that neither the disk nor the fit delays the draining
//! of the eBPF probe's ring buffer.

use std::{
    cell::Cell,
    ops::ControlFlow,
    pin::pin,
    sync::mpsc::{Receiver, sync_channel},
    thread,
    time::{Duration, Instant},
};

use tokio::runtime::Runtime;

use super::signals::{self, Interrupts};
use crate::{
    base::{Error, Result, error::RecorderError},
    capture::{RecordOptions, Sampler},
    recording::observation::Observation,
};

/// How many polls may queue up behind a slow disk before sampling waits. This is half a minute's worth.
const BACKLOG: usize = 300;

/// The async runtime and the signal handlers of one run.
pub struct Session {
    pub runtime: Runtime,
    pub interrupts: Interrupts,
}

impl Session {
    /// Starts to catch the signals that end a run, and then opens the sampler.
    pub fn open(options: &RecordOptions) -> Result<(Self, Sampler)> {
        let runtime = signals::runtime()?;
        let interrupts = runtime.block_on(async { Interrupts::catch() })?;
        let mut sampler = Sampler::open(options)?;
        sampler.keep_kprobes_until_exit();
        let session = Self {
            runtime,
            interrupts,
        };
        Ok((session, sampler))
    }

    /// Samples until `duration` is over, a signal comes, `stop` resolves or `consume` returns.
    /// `stop` starts to run once sampling has begun. `inspect` sees each poll's observations on this
    /// thread, before `consume` gets them on the second thread. Returns what `consume` returns.
    pub fn run<T: Send>(
        &mut self,
        sampler: Sampler,
        duration: Option<Duration>,
        stop: impl Future<Output = ()>,
        mut inspect: impl FnMut(&[Observation]),
        consume: impl FnOnce(Receiver<Vec<Observation>>) -> T + Send,
    ) -> Result<T> {
        let mut stop = pin!(stop);
        let has_consumer = &Cell::new(true);
        let wait = |until: Instant| {
            if !has_consumer.get() {
                return ControlFlow::Break(());
            }
            self.runtime.block_on(async {
                tokio::select! {
                    biased;
                    () = self.interrupts.wait() => ControlFlow::Break(()),
                    () = &mut stop => ControlFlow::Break(()),
                    () = tokio::time::sleep_until(until.into()) => ControlFlow::Continue(()),
                }
            })
        };
        let (sender, receiver) = sync_channel(BACKLOG);
        thread::scope(|scope| {
            let consumer = thread::Builder::new()
                .spawn_scoped(scope, || consume(receiver))
                .map_err(RecorderError::NoThread)?;
            let sampling = sampler.run(duration, wait, move |observations| {
                inspect(&observations);
                has_consumer.set(sender.send(observations).is_ok());
                Ok::<_, Error>(())
            });
            let result = consumer
                .join()
                .map_err(|_| RecorderError::AnalysisPanicked)?;
            sampling?;
            Ok(result)
        })
    }
}
