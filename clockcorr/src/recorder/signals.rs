//! The signals that end a run of `record` or `watch`, and the async runtime that waits for them.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

pub fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}

/// Handlers for SIGINT, SIGTERM and SIGHUP, which end a run in good order.
pub struct Interrupts {
    signals: Vec<Signal>,
    /// Whether [`Self::wait`] has seen a signal.
    pub seen: bool,
}

impl Interrupts {
    pub fn catch() -> io::Result<Self> {
        let mut kinds = vec![SignalKind::interrupt(), SignalKind::terminate()];
        if !ignores_hangup() {
            kinds.push(SignalKind::hangup());
        }
        Ok(Self {
            signals: kinds.into_iter().map(signal).collect::<io::Result<_>>()?,
            seen: false,
        })
    }

    pub async fn wait(&mut self) {
        let any = |context: &mut std::task::Context| {
            if self
                .signals
                .iter_mut()
                .any(|signal| signal.poll_recv(context).is_ready())
            {
                std::task::Poll::Ready(())
            } else {
                std::task::Poll::Pending
            }
        };
        std::future::poll_fn(any).await;
        self.seen = true;
    }
}

/// Whether this process runs under `nohup`.
fn ignores_hangup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|mask| mask >> (libc::SIGHUP - 1) & 1 == 1)
}
