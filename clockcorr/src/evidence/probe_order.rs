//! Checks whether the clock that the eBPF probe reads ever ran backwards on a CPU.

use crate::{
    base::{Nanos, Span},
    recording::observation::Sample,
};

/// Compares each sample with the one before it on its CPU. It uses the middle of `before..after`,
/// because those ranges can overlap if they were widened for uncertainty.
#[derive(Clone, Debug, Default)]
pub struct ProbeOrder {
    latest: Vec<Nanos>,
    /// The number of samples seen.
    pub ticks: u64,
    /// The largest backward move, between two samples or within one.
    pub worst_backward: Span,
}

impl ProbeOrder {
    pub(super) fn push(&mut self, sample: &Sample) {
        let cpu = usize::from(sample.cpu);
        if cpu >= self.latest.len() {
            self.latest.resize(cpu + 1, Nanos::MIN);
        }
        let middle = sample.before.midpoint(sample.after);
        let backward = self.latest[cpu]
            .since(middle)
            .max(sample.before.since(sample.after));
        self.worst_backward = self.worst_backward.max(backward);
        self.latest[cpu] = middle;
        self.ticks += 1;
    }
}
