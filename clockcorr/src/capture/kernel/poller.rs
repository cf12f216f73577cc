//! Reads the timekeeping state that is not per CPU.

use super::{files, vdso::KernelPages};
use crate::{
    base::cpus::CpuList,
    capture::{SystemClocks, ebpf::probe::Probe, sys},
    recording::observation::Poll,
};

pub struct Poller {
    clocks: SystemClocks,
    pages: Option<KernelPages>,
    /// As of the latest poll.
    pub online: CpuList,
}

impl Poller {
    pub fn new(clocks: SystemClocks) -> Self {
        Self {
            clocks,
            pages: KernelPages::find(),
            online: CpuList::default(),
        }
    }

    pub fn poll(&mut self, probe: Option<&mut Probe>) -> Poll {
        let at = self.clocks.now();
        let offsets = self.clocks.offsets();
        let timex = sys::clocks::timex().ok();
        let clocksource = files::current_clocksource();
        self.online = files::online_cpus();
        Poll {
            at,
            took_ns: self.clocks.now().since(at),
            offsets,
            timex,
            clocksource,
            online: self.online.clone(),
            vdso: self
                .pages
                .as_mut()
                .and_then(|pages| pages.vdso(self.clocks)),
            pvclock: self.pages.as_ref().and_then(KernelPages::pvclock),
            bpf_clock: probe
                .as_ref()
                .and_then(|probe| probe.read_clock(self.clocks)),
            losses: probe.map(|probe| probe.losses()).unwrap_or_default(),
        }
    }
}
