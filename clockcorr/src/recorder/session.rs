//! One run of `record` or `watch`: sampling on this thread, and everything after it on another, so
//! that neither the disk nor the fit delays draining the probe's ring.

use std::{
    io,
    ops::ControlFlow,
    pin::pin,
    sync::mpsc::{Receiver, sync_channel},
    thread,
    time::{Duration, Instant},
};

use tokio::runtime::Runtime;

use super::signals::{self, Interrupts};
use crate::{
    base::{
        Result,
        error::{
            CaptureError,
            untyped::{Context, anyhow},
        },
    },
    capture::Sampler,
    recording::observation::Observation,
};

/// Polls that may wait for a slow disk before sampling is held up: half a minute's worth.
const BACKLOG: usize = 300;

#[derive(Debug, thiserror::Error)]
enum Halt {
    #[error(transparent)]
    Capture(#[from] CaptureError),
    /// Its result says why.
    #[error("the consumer has returned")]
    Consumer,
}

pub struct Session {
    pub runtime: Runtime,
    pub interrupts: Interrupts,
}

impl Session {
    /// From here on, the signals that end a run are caught.
    pub fn new() -> io::Result<Self> {
        let runtime = signals::runtime()?;
        let interrupts = runtime.block_on(async { Interrupts::catch() })?;
        Ok(Self {
            runtime,
            interrupts,
        })
    }

    /// Samples until `duration` is over, a signal comes, `stop` resolves or `consume` returns.
    /// `stop` is first polled once sampling has begun. `watch` sees each poll first, on this thread.
    pub fn run<T: Send>(
        &mut self,
        sampler: Sampler,
        duration: Option<Duration>,
        stop: impl Future<Output = ()>,
        mut watch: impl FnMut(&[Observation]),
        consume: impl FnOnce(Receiver<Vec<Observation>>) -> T + Send,
    ) -> Result<T> {
        let mut stop = pin!(stop);
        let wait = |until: Instant| {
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
                .context("cannot start a thread; the limit on tasks may be too low")?;
            let halt = sampler.run(duration, wait, move |observations| {
                watch(&observations);
                sender.send(observations).map_err(|_| Halt::Consumer)
            });
            let result = consumer
                .join()
                .map_err(|_| anyhow!("the analysis failed"))?;
            match halt {
                Err(Halt::Capture(error)) => Err(error.into()),
                Ok(()) | Err(Halt::Consumer) => Ok(result),
            }
        })
    }
}
