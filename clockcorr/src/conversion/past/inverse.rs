//! Converts backwards by an offset history: from its second clock to its first.
//!
//! An *anchor* is a time at which the *lead*, the second clock minus the first, is known. A wall
//! clock can skip a time or show it twice, so the history cannot simply be inverted. Each anchor
//! that may be near proposes the moment `value - lead`, and a proposal is kept if converting it
//! forwards can give `value`.

use super::{Anchor, AnchorSupport, OffsetHistory, Placed};
use crate::base::{Clock, Error, Interval, Nanos};

/// An index for finding the anchors that a time on the second clock may be near.
#[derive(Debug)]
pub struct AnchorIndex {
    /// For each anchor, the latest time that may be near it or any earlier anchor.
    latest: Vec<Nanos>,
    /// For each anchor, the earliest time that may be near it or any later anchor.
    earliest: Vec<Nanos>,
}

/// The time on the first clock from the anchor before `index` to the anchor after it.
fn surroundings(anchors: &[Anchor], index: usize) -> Interval<Nanos> {
    Interval {
        min: anchors[..index]
            .last()
            .map_or(Nanos::MIN, |own| own.during.max),
        max: anchors
            .get(index + 1)
            .map_or(Nanos::MAX, |own| own.during.min),
    }
}

impl AnchorIndex {
    pub fn of(anchors: &[Anchor]) -> Self {
        let image = |index: usize| {
            let (around, lead) = (surroundings(anchors, index), anchors[index].lead);
            // A lead may be negative, and the ends must stay open.
            let shift = |end: Nanos, by| match end {
                Nanos::MIN | Nanos::MAX => end,
                _ => end.plus(by),
            };
            (shift(around.min, lead.min), shift(around.max, lead.max))
        };
        let (mut earliest, mut latest): (Vec<_>, Vec<_>) = (0..anchors.len()).map(image).unzip();
        for index in 1..anchors.len() {
            latest[index] = latest[index].max(latest[index - 1]);
            let back = anchors.len() - 1 - index;
            earliest[back] = earliest[back].min(earliest[back + 1]);
        }
        Self { latest, earliest }
    }
}

impl OffsetHistory {
    /// The time of the `first` clock at which the `second` showed `value`.
    pub(super) fn place_back(
        &self,
        first: Clock,
        second: Clock,
        value: Nanos,
    ) -> Result<Placed<'_>, Error> {
        let ambiguous = |cause, at_break| Error::Ambiguous {
            value: value.0.into(),
            cause,
            at_break,
        };
        let start = self.index.latest.partition_point(|&latest| latest < value);
        let end = (self.index.earliest).partition_point(|&earliest| earliest <= value);
        let (mut found, mut refusal): (Option<Placed>, Option<Error>) = (None, None);
        for index in start..end {
            let back = match self.proposal(index, value) {
                Ok(Some(back)) => back,
                Ok(None) => continue,
                Err(error) => {
                    refusal = Some(error);
                    continue;
                }
            };
            found = Some(match found {
                None => back,
                Some(old) if !old.range.overlaps(back.range) && first != Clock::Perf => {
                    let cause = format!("{second} was set back, so it had this value twice");
                    return Err(ambiguous(cause, false));
                }
                Some(old) if back.support < old.support => back.or(old),
                Some(old) => old.or(back),
            });
        }
        let skipped = || ambiguous(format!("{second} skipped it, at a suspend or a step"), true);
        found.ok_or_else(|| refusal.map_or_else(skipped, |error| error.for_value(value.0.into())))
    }

    /// The moment that one anchor's lead gives, if the second clock can have shown `value` then.
    fn proposal(&self, index: usize, value: Nanos) -> Result<Option<Placed<'_>>, Error> {
        let anchor = &self.anchors[index];
        let around = surroundings(&self.anchors, index);
        let mut moment = value.plus(-anchor.likely).clamp(around.min, around.max);
        let mut there = self.place(moment)?;
        // Between two anchors that agree, the lead has drifted from this one's.
        if there.support == AnchorSupport::Steady {
            moment = moment.plus(value.since(there.value));
            there = self.place(moment)?;
        }
        let back = Placed {
            value: moment,
            range: Interval::between(
                moment.plus(value.since(there.range.max)),
                moment.plus(value.since(there.range.min)),
            ),
            ..there
        };
        Ok(there.range.contains(value).then_some(back))
    }
}
