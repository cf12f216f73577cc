//! Stretches without a sample from any CPU.

use super::caps::note;
use crate::base::{Interval, Nanos, Span};

/// A busy machine, or the host of a guest, holds everything up for tens of milliseconds now and
/// then.
const SHORTEST_GAP: Span = Span::from_millis(250);
/// At low rates, a few missed samples are no gap either.
const SHORTEST_GAP_PERIODS: i64 = 10;

#[derive(Clone, Debug)]
pub struct Gaps {
    shortest: Span,
    latest: Option<Nanos>,
    pub found: Vec<Interval<Nanos>>,
}

impl Default for Gaps {
    fn default() -> Self {
        Self::new(Span::ZERO)
    }
}

impl Gaps {
    pub fn new(period: Span) -> Self {
        let shortest = (period * SHORTEST_GAP_PERIODS).max(SHORTEST_GAP);
        Self {
            shortest,
            latest: None,
            found: Vec::new(),
        }
    }

    /// The time until the next sample is no gap.
    pub fn pause(&mut self) {
        self.latest = None;
    }

    #[inline]
    pub fn push(&mut self, at: Nanos) {
        if let Some(latest) = self
            .latest
            .filter(|&latest| at.since(latest) > self.shortest)
        {
            note(
                &mut self.found,
                Interval {
                    min: latest,
                    max: at,
                },
            );
        }
        self.latest = self.latest.max(Some(at));
    }
}
