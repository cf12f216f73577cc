//! Clocks that run on an oscillator of their own.

pub mod hypervisor;
pub mod ntp;
pub mod ptp;
pub mod rtc;

use std::sync::Arc;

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

    pub fn collect_into(&self, collected: &mut Collected) {
        self.outbox.empty_into(collected);
    }
}
