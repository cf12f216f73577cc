//! Which CPUs gave samples, and how many of those that were due.

use crate::{
    base::{Nanos, Span, cpus::CpuList},
    recording::observation::Sample,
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
        (0..)
            .zip(&self.0)
            .filter_map(|(cpu, seen)| seen.map(|_| cpu))
            .collect()
    }

    /// How many samples were due at this pace, and are not there.
    pub fn absent(&self, pace: Option<Span>) -> u64 {
        let Some(period) = pace.filter(|&period| period > Span::ZERO) else {
            return 0;
        };
        let period_ns = period.0.unsigned_abs();
        let absent = |&(first, latest, count): &(Nanos, Nanos, u64)| {
            (latest.0.abs_diff(first.0) / period_ns).saturating_sub(count - 1)
        };
        self.0
            .iter()
            .flatten()
            .map(absent)
            .fold(0, u64::saturating_add)
    }
}
