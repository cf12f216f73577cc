//! Order.

use crate::{
    base::{Nanos, Span},
    recording::observation::Sample,
};

/// Whether the probe's clock ever ran backwards on a CPU. Ticks are compared by the middles of their
/// brackets, since those that were widened for an uncertain base can overlap.
#[derive(Clone, Debug, Default)]
pub struct ProbeOrder {
    latest: Vec<Nanos>,
    pub ticks: u64,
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
