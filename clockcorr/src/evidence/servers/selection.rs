//! Picks the samples of an NTP server that are fitted: the narrowest of each block of time, as
//! NTP's clock filter does.
//!
//! A network delays some packets far more than others. A wide sample beside a narrow one says
//! nothing new, and the fit would mistake the shift of its middle for a change of the clock's rate.

use crate::{
    base::{Span, limits::EXCHANGES_PER_SAMPLE},
    recording::observation::Sample,
};

/// The time between the samples that are fitted, if the exchanges are `period` apart. Exchanges that
/// are over half a second apart are all fitted.
pub fn spacing(period: Span) -> Span {
    (period * EXCHANGES_PER_SAMPLE)
        .min(Span::from_millis(500))
        .max(period)
}

#[derive(Clone, Debug, Default)]
pub struct ClockFilter {
    /// The length of a block. It is zero if every exchange is a block of its own.
    block: Span,
    /// The first and the narrowest sample of the current block.
    open: Option<[Sample; 2]>,
}

impl ClockFilter {
    pub fn new(period: Span) -> Self {
        Self {
            block: spacing(period) - period,
            open: None,
        }
    }

    /// Takes a sample. If it begins a new block, returns the narrowest sample of the block before.
    pub fn push(&mut self, sample: Sample) -> Option<Sample> {
        match &mut self.open {
            Some([first, narrowest]) if sample.at.since(first.at) < self.block => {
                *narrowest = narrowest.narrower(sample);
                None
            }
            open => open.replace([sample; 2]).map(|[_, narrowest]| narrowest),
        }
    }

    pub fn finish(&mut self) -> Option<Sample> {
        self.open.take().map(|[_, narrowest]| narrowest)
    }
}
