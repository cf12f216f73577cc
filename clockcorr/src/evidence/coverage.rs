//! Sample coverage: which CPUs gave samples, and how many of the samples that were due are missing.
//!
//! Throughout, `pace` is the sampling period, or `None` for an input whose samples keep no
//! schedule.

use crate::{
    base::{Nanos, Span, cpus::CpuList},
    recording::observation::Sample,
};

#[derive(Clone, Debug, Default)]
pub struct Coverage {
    /// Each CPU's first and latest sample since the last pause, and their count.
    by_cpu: Vec<Option<(Nanos, Nanos, u64)>>,
    /// The CPUs that gave samples before the last pause.
    earlier_cpus: CpuList,
    /// The number of samples that were missing before the last pause.
    earlier_absent: u64,
}

impl Coverage {
    #[inline]
    pub fn push(&mut self, sample: &Sample) {
        let cpu = usize::from(sample.cpu);
        if cpu >= self.by_cpu.len() {
            self.by_cpu.resize(cpu + 1, None);
        }
        let (_, latest, count) = self.by_cpu[cpu].get_or_insert((sample.at, sample.at, 0));
        (*latest, *count) = (sample.at, *count + 1);
    }

    /// Notes that no sample is due until the next one comes.
    pub fn pause(&mut self, pace: Option<Span>) {
        *self = Self {
            by_cpu: Vec::new(),
            earlier_cpus: self.cpus(),
            earlier_absent: self.absent(pace),
        };
    }

    /// Takes `samples` from a period in which others were removed on purpose. None counts as
    /// missing.
    pub fn excuse(&mut self, samples: &[Sample], pace: Option<Span>) {
        self.pause(pace);
        let cpus = samples.iter().map(|sample| sample.cpu);
        self.earlier_cpus.0.extend(cpus);
    }

    pub fn cpus(&self) -> CpuList {
        (0..)
            .zip(&self.by_cpu)
            .filter_map(|(cpu, seen)| seen.map(|_| cpu))
            .chain(self.earlier_cpus.iter())
            .collect()
    }

    /// The number of missing samples: `(latest - first) / pace - (count - 1)`, summed over the
    /// CPUs.
    pub fn absent(&self, pace: Option<Span>) -> u64 {
        let Some(period) = pace.filter(|&period| period > Span::ZERO) else {
            return 0;
        };
        let period_ns = period.0.unsigned_abs();
        let absent = |&(first, latest, count): &(Nanos, Nanos, u64)| {
            (latest.0.abs_diff(first.0) / period_ns).saturating_sub(count - 1)
        };
        self.by_cpu
            .iter()
            .flatten()
            .map(absent)
            .fold(self.earlier_absent, u64::saturating_add)
    }
}
