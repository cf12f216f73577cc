//! One CPU's samples on an even grid, for the stability statistics.

use crate::{
    base::{Span, arithmetic::round},
    recording::observation::Sample,
};

/// A full grid is decimated tenfold, which keeps the taus at 1, 2 and 5 times a power of ten.
const MAX_SLOTS: usize = 20_000;
const DECIMATION: usize = 10;

#[derive(Clone, Debug)]
pub struct Phase {
    /// The narrowest sample nearest to each grid point.
    pub slots: Vec<Option<Sample>>,
    pub step_ns: i64,
    /// The step before any decimation.
    pub first_step_ns: i64,
    origin: Option<Sample>,
}

impl Phase {
    pub fn new(period: Span, is_paced: bool) -> Self {
        let period_ns = period.0.max(1);
        // A table sets its own pace. A live sampler jitters, so a round step loses nothing.
        let step_ns = if is_paced {
            round(10f64.powf((period_ns as f64).log10().ceil()))
        } else {
            period_ns
        };
        Self {
            slots: Vec::new(),
            step_ns,
            first_step_ns: step_ns,
            origin: None,
        }
    }

    #[inline]
    pub fn push(&mut self, sample: &Sample) {
        let origin = self.origin.get_or_insert(*sample);
        if sample.cpu != origin.cpu {
            return;
        }
        let elapsed_ns = sample
            .at
            .since(origin.at)
            .0
            .saturating_add(self.first_step_ns / 2);
        let Ok(mut slot) = usize::try_from(elapsed_ns / self.step_ns) else {
            return;
        };
        while slot >= MAX_SLOTS {
            self.slots = self.slots.iter().copied().step_by(DECIMATION).collect();
            self.step_ns = self.step_ns.saturating_mul(10);
            slot /= DECIMATION;
        }
        // Decimation drops the samples between grid points; it does not pick the best of them.
        if elapsed_ns % self.step_ns >= self.first_step_ns {
            return;
        }
        self.slots.resize(self.slots.len().max(slot + 1), None);
        let width = |sample: &Sample| sample.after.since(sample.before);
        if self.slots[slot].is_none_or(|held| width(sample) < width(&held)) {
            self.slots[slot] = Some(*sample);
        }
    }
}
