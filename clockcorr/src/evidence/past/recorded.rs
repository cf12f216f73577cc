//! The offsets between the clocks at the two ends of a recording. They join the logs as *anchors*:
//! times at which one clock's *lead* over another (the difference between them) is known.

use crate::{
    base::{Clock, Interval, Nanos, Span},
    conversion::past::{Anchor, AnchorSource},
};

/// Each other clock minus MONOTONIC, at the MONOTONIC time `at`.
#[derive(Clone, Copy, Debug)]
pub struct RecordingEnd {
    pub at: Nanos,
    pub perf: Option<Interval<Span>>,
    pub boottime: Option<Interval<Span>>,
    pub realtime: Option<Interval<Span>>,
}

impl RecordingEnd {
    fn lead(&self, clock: Clock) -> Option<Interval<Span>> {
        match clock {
            Clock::Perf => self.perf,
            Clock::Boottime => self.boottime,
            Clock::Realtime => self.realtime,
            _ => Some(Interval::exactly(Span::ZERO)),
        }
    }

    fn anchor(&self, [first, second]: [Clock; 2]) -> Option<Anchor> {
        let (first, second) = self.lead(first).zip(self.lead(second))?;
        let lead = second.minus(first);
        // A damaged recording can have its ends the wrong way round.
        let lead = Interval::between(lead.min, lead.max);
        Some(Anchor {
            during: Interval::exactly(self.at.plus(first.middle())),
            lead,
            likely: lead.middle(),
            source: AnchorSource::Recording,
        })
    }
}

/// The start and the end of a recording.
#[derive(Clone, Copy, Debug)]
pub struct Recorded(pub [RecordingEnd; 2]);

impl Recorded {
    /// Returns the recording's two anchors for a pair of clocks, and those parts of `others` that
    /// lie outside the recording.
    pub(super) fn among(&self, others: Vec<Anchor>, clocks: [Clock; 2]) -> Vec<Anchor> {
        let [Some(start), Some(end)] = self.0.map(|end| end.anchor(clocks)) else {
            return others;
        };
        let (first, last) = (start.during.min, end.during.max);
        let mut all = vec![start, end];
        for other in others {
            let sides = [
                (Nanos::MIN, first.plus(-Span::NANOSECOND)),
                (last.plus(Span::NANOSECOND), Nanos::MAX),
            ];
            let parts = sides.map(|(min, max)| other.during.intersect(Interval { min, max }));
            all.extend(
                parts
                    .into_iter()
                    .flatten()
                    .map(|during| Anchor { during, ..other }),
            );
        }
        all
    }

    /// For how long the machine had been suspended when the recording began, if at all.
    pub(super) fn asleep_before(&self) -> Option<Span> {
        let lead = self.0[0].boottime.filter(|lead| lead.min > Span::ZERO);
        lead.map(Interval::middle)
    }
}
