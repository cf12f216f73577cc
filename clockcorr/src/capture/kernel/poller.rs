//! Polls the timekeeping state that all CPUs share: the offsets between the system clocks,
//! `adjtimex`, the clocksource and the vDSO's conversion.

use std::time::Duration;

use super::{files, steps::StepAlarm, vdso::KernelPages};
use crate::{
    base::{Nanos, Span, cpus::CpuList},
    capture::{SystemClocks, ebpf::probe::Probe, sys},
    recording::observation::Poll,
};

/// How often to test again whether reading a clock enters the kernel. The vDSO can stop serving a
/// clocksource that stays in use, as when kvm-clock loses its stable bit.
const VDSO_TRIAL_PERIOD: Span = Span::from_secs(60);

/// The result of one such test, with its time and the clocksource then.
struct VdsoTrial {
    at: Nanos,
    clocksource: String,
    enters_kernel: Option<bool>,
}

pub struct Poller {
    clocks: SystemClocks,
    pages: Option<KernelPages>,
    trial: Option<VdsoTrial>,
    alarm: Option<StepAlarm>,
    /// The CPUs that were online at the latest poll.
    pub online: CpuList,
}

impl Poller {
    pub fn new(clocks: SystemClocks) -> Self {
        Self {
            clocks,
            pages: KernelPages::find(),
            trial: None,
            alarm: StepAlarm::new().ok(),
            online: CpuList::default(),
        }
    }

    pub fn poll(&mut self, probe: Option<&mut Probe>) -> Poll {
        let at = self.clocks.now();
        let was_set = self.alarm.as_ref().map(|alarm| alarm.wait(Duration::ZERO));
        let offsets = self.clocks.offsets();
        let timex = sys::clocks::timex().ok();
        let clocksource = files::current_clocksource();
        self.online = files::online_cpus();
        Poll {
            at,
            took_ns: self.clocks.now().since(at),
            offsets,
            was_set,
            timex,
            reads_enter_kernel: self.reads_enter_kernel(at, &clocksource),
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

    fn reads_enter_kernel(&mut self, at: Nanos, clocksource: &str) -> Option<bool> {
        let is_current = |trial: &VdsoTrial| {
            trial.clocksource == clocksource && at.since(trial.at) < VDSO_TRIAL_PERIOD
        };
        let trial = self.trial.take().filter(is_current);
        let trial = trial.unwrap_or_else(|| VdsoTrial {
            at,
            clocksource: clocksource.to_owned(),
            enters_kernel: sys::seccomp::reading_enters_kernel(),
        });
        self.trial.insert(trial).enters_kernel
    }
}
