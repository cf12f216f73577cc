//! Clocks that run on an oscillator of their own.

pub mod ntp;
pub mod ptp;
pub mod rtc;

use std::{sync::Arc, time::Duration};

use super::threads::{
    pinned::{Context, Pinned},
    worker::{Collected, Outbox},
};

/// A thread that reads one device, so that a slow device holds up nothing else.
pub struct DeviceSampler {
    outbox: Arc<Outbox>,
    pub thread: Pinned<()>,
}

impl DeviceSampler {
    fn spawn(cpu: u16, work: impl FnOnce(&Context, &Outbox) + Send + 'static) -> Self {
        let outbox = Arc::new(Outbox::default());
        let own = Arc::clone(&outbox);
        let thread = Pinned::spawn(cpu, move |context| work(context, &own));
        Self { outbox, thread }
    }

    /// Stops them, waits up to `limit` for their last readings, and collects those.
    pub fn finish_all(samplers: Vec<Self>, limit: Duration, collected: &mut Collected) {
        let parts = samplers.into_iter().map(|own| (own.outbox, own.thread));
        let (outboxes, threads): (Vec<_>, Vec<_>) = parts.unzip();
        Pinned::stop_all(threads, limit);
        for outbox in outboxes {
            outbox.empty_into(collected);
        }
    }

    pub fn collect_into(&self, collected: &mut Collected) {
        self.outbox.empty_into(collected);
    }
}
