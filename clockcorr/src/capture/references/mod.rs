//! Samples the reference clocks, which run on oscillators other than the CPU's: PTP devices, the
//! RTC, NTP servers and a hypervisor's host.

pub mod hypervisor;
pub mod ntp;
pub mod ptp;
pub mod rtc;

use std::sync::Arc;

use super::threads::{
    pinned::{Context, Pinned},
    worker::{Collected, Outbox},
};

/// A thread that reads one device or server, so that a slow one holds up nothing else.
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
