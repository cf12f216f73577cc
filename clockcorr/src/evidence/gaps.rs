//! Finds the long gaps in a series of times, such as those of the samples or of the polls.

use super::caps::note;
use crate::base::{Interval, Nanos, Span};

/// The shortest gap that counts. A busy machine, or the host of a guest, now and then holds
/// everything up for tens of milliseconds.
const SHORTEST_GAP: Span = Span::from_millis(250);
/// A gap must also be longer than this many periods.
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

    /// Notes that the time until the next `push` is not to count as a gap.
    pub fn pause(&mut self) {
        self.latest = None;
    }

    #[inline]
    pub fn push(&mut self, at: Nanos) {
        if let Some(latest) = self.latest
            && at.since(latest) > self.shortest
        {
            note(&mut self.found, Interval::between(latest, at));
        }
        self.latest = self.latest.max(Some(at));
    }
}
