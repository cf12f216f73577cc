//! Which CPUs gave samples, and how many of those that were due.

use crate::{
    base::{Nanos, cpus::CpuList},
    recording::observation::{Backend, Sample, Start},
};

/// Each CPU's first and latest sample, and their count.
#[derive(Clone, Debug, Default)]
pub struct Attendance(Vec<Option<(Nanos, Nanos, u64)>>);

impl Attendance {
    #[inline]
    pub fn push(&mut self, sample: &Sample) {
        let cpu = usize::from(sample.cpu);
        if cpu >= self.0.len() {
            self.0.resize(cpu + 1, None);
        }
        let (_, latest, count) = self.0[cpu].get_or_insert((sample.at, sample.at, 0));
        (*latest, *count) = (sample.at, *count + 1);
    }

    pub fn cpus(&self) -> CpuList {
        (0..).zip(&self.0).filter_map(|(cpu, seen)| seen.map(|_| cpu)).collect()
    }

    /// A table keeps no pace, so none of its rows is ever due.
    pub fn absent(&self, start: &Start) -> u64 {
        let Some(period_ns) =
            u64::try_from(start.period_ns.0).ok().filter(|&ns| ns > 0 && start.backend != Backend::Import)
        else {
            return 0;
        };
        let absent = |&(first, latest, count): &(Nanos, Nanos, u64)| {
            (latest.0.abs_diff(first.0) / period_ns).saturating_sub(count - 1)
        };
        self.0.iter().flatten().map(absent).fold(0, u64::saturating_add)
    }
}
