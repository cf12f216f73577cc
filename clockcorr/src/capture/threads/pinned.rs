//! Threads that are pinned to one CPU.
//!
//! That CPU may go offline, or a real-time task may keep it busy. So nothing here waits for a
//! thread without a deadline, and a thread checks where it runs before its readings are believed.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use rustix::process::Pid;

use crate::{base::error::CaptureError, capture::sys::affinity};

/// The state that a pinned thread shares with its owner.
#[derive(Debug)]
pub struct Context {
    pub cpu: u16,
    stop: AtomicBool,
    /// The thread's id. It is cleared before the thread ends, as the kernel may then reuse it.
    thread: Mutex<Option<Pid>>,
}

impl Context {
    pub fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// Moves the thread to its CPU if it is elsewhere, as it is after hotplug. Returns false if
    /// that fails or the thread is to stop.
    pub fn arrive(&self) -> bool {
        let is_pinned = || {
            affinity::is_on(self.cpu)
                || (affinity::pin(self.cpu).is_ok() && affinity::is_on(self.cpu))
        };
        !self.is_stopped() && is_pinned()
    }

    /// Calls `work` on the CPU once a `period`, until it returns false or the thread is stopped.
    pub fn every(&self, period: Duration, mut work: impl FnMut() -> bool) {
        let _ = rustix::thread::set_current_timer_slack(std::num::NonZeroU64::new(1));
        let mut next = Instant::now();
        while !self.is_stopped() {
            if let Some(wait) = next.checked_duration_since(Instant::now()) {
                thread::park_timeout(wait);
            } else if !self.arrive() {
                next = Instant::now() + period.max(Duration::from_millis(20));
            } else if work() {
                // Missed turns are skipped, not made up for.
                next = (next + period).max(Instant::now() + period / 2);
            } else {
                return;
            }
        }
    }
}

/// The handle of a pinned thread. Dropping it stops the thread, and does not wait for it.
#[derive(Debug)]
pub struct Pinned<T> {
    context: Arc<Context>,
    handle: Option<JoinHandle<T>>,
    failure: Option<String>,
}

impl<T: Send + 'static> Pinned<T> {
    /// Starts a thread on `cpu`. `work` runs even if pinning fails, and can find that out from
    /// [`Context::arrive`].
    pub fn spawn(cpu: u16, work: impl FnOnce(&Context) -> T + Send + 'static) -> Self {
        const STACK_BYTES: usize = 256 << 10;
        let context = Arc::new(Context {
            cpu,
            stop: AtomicBool::new(false),
            thread: Mutex::new(None),
        });
        let own = Arc::clone(&context);
        let handle = thread::Builder::new()
            .name("clockcorr".to_owned())
            .stack_size(STACK_BYTES)
            .spawn(move || {
                let register = |id| own.thread.lock().map(|mut thread| *thread = id);
                let _ = register(Some(rustix::thread::gettid()));
                if !own.is_stopped() {
                    let _ = affinity::pin(cpu);
                }
                let result = work(&own);
                let _ = register(None);
                result
            });
        Self {
            context,
            failure: handle.as_ref().err().map(ToString::to_string),
            handle: handle.ok(),
        }
    }

    /// Fails if the thread could not be created.
    pub fn started(&self) -> Result<(), CaptureError> {
        self.failure.clone().map_or(Ok(()), |cause| {
            Err(CaptureError::NoThread {
                cpu: self.context.cpu,
                cause,
            })
        })
    }

    /// The thread's result, if it ends by `deadline`.
    pub fn wait(mut self, deadline: Instant) -> Option<T> {
        while !self.handle.as_ref()?.is_finished() {
            deadline.checked_duration_since(Instant::now())?;
            thread::sleep(Duration::from_micros(200));
        }
        self.handle.take()?.join().ok()
    }

    /// Stops the threads, and waits a moment for them to close their perf events.
    pub fn stop_all(threads: Vec<Self>) {
        threads.iter().for_each(Self::stop);
        let deadline = Instant::now() + Duration::from_millis(20);
        for thread in threads {
            drop(thread.wait(deadline));
        }
    }
}

impl<T> Pinned<T> {
    pub fn is_finished(&self) -> bool {
        self.handle.as_ref().is_none_or(JoinHandle::is_finished)
    }

    pub fn stop(&self) {
        self.context.stop.store(true, Ordering::Relaxed);
        self.handle
            .iter()
            .for_each(|handle| handle.thread().unpark());
    }
}

impl<T> Drop for Pinned<T> {
    fn drop(&mut self) {
        self.stop();
        // A thread that waits behind a real-time task would keep the whole process from exiting, so
        // it is moved to another CPU.
        if let Ok(Some(thread)) = self.context.thread.try_lock().as_deref() {
            let _ = affinity::fetch(*thread);
        }
    }
}
