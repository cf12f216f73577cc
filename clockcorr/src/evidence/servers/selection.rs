//! Which of a server's brackets are fitted.
//!
//! A network delays some packets far more than others. A wide bracket beside a narrow one says
//! nothing new, and the fit would take the swing of its middle for a bend of the clock.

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
pub struct Selection {
    /// Zero if every exchange is a block of its own.
    block: Span,
    /// The first and the narrowest of the open block.
    open: Option<[Sample; 2]>,
}

impl Selection {
    pub fn new(period: Span) -> Self {
        Self {
            block: spacing(period) - period,
            open: None,
        }
    }

    /// Returns the narrowest of a block that this sample is too late for.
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
