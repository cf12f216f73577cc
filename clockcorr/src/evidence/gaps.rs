//! Stretches without a sample from any CPU.

use super::note;
use crate::base::{Interval, Nanos, time::MILLISECOND};

/// A busy machine, or the host of a guest, holds everything up for tens of milliseconds now and then.
const SHORTEST_GAP_NS: i64 = 250 * MILLISECOND;
/// At low rates, a few missed samples are no gap either.
const SHORTEST_GAP_PERIODS: i64 = 10;

#[derive(Clone, Debug)]
pub struct Gaps {
    shortest_ns: i64,
    latest: Option<Nanos>,
    pub found: Vec<Interval>,
}

impl Default for Gaps {
    fn default() -> Self {
        Self::new(0)
    }
}

impl Gaps {
    pub fn new(period_ns: i64) -> Self {
        let shortest_ns = period_ns.saturating_mul(SHORTEST_GAP_PERIODS).max(SHORTEST_GAP_NS);
        Self { shortest_ns, latest: None, found: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, at: Nanos) {
        if let Some(latest) = self.latest.filter(|&latest| at.since(latest) > self.shortest_ns) {
            note(&mut self.found, Interval { min: latest.0, max: at.0 });
        }
        self.latest = self.latest.max(Some(at));
    }
}
