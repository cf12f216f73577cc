//! Keeps track of the parts of a recording that were *thinned*: most of their samples were removed
//! to save space. Each part states a *margin* for each clock, which is how far the clock may have
//! strayed between the samples that were left.

use super::caps::MAX_SERIES;
use crate::{
    base::{Clock, Interval, Nanos, Span},
    recording::observation::{Batch, Thinning},
};

/// A cap on the margins, enough for a month of one-minute parts for six clocks. Further ones are
/// merged with the last.
const MAX_MARGINS: usize = 1 << 18;

#[derive(Clone, Copy, Debug)]
struct Margin {
    during: Interval<Nanos>,
    ns: Span,
}

#[derive(Clone, Debug, Default)]
pub struct ThinnedStretches {
    /// Each clock's margins, in order of time.
    margins: Vec<(Clock, Vec<Margin>)>,
    count: usize,
    /// The end of the latest thinned part.
    latest: Option<Nanos>,
    /// The total length of the thinned parts.
    pub length: Span,
}

impl ThinnedStretches {
    pub fn push(&mut self, thinning: &Thinning) {
        let Interval { min, max } = thinning.during;
        let covered = self.latest.map_or(min, |end| end.max(min));
        self.length = self.length + max.since(covered).max(Span::ZERO);
        self.latest = Some(max.max(covered));
        for &(clock, ns) in thinning.margins_ns.iter().take(MAX_SERIES) {
            let during = thinning.during;
            let ns = ns.max(Span::ZERO);
            self.add(clock, Margin { during, ns });
        }
    }

    fn add(&mut self, clock: Clock, mut new: Margin) {
        let is_full = self.count >= MAX_MARGINS;
        let Some((_, margins)) = self.margins.iter_mut().find(|(own, _)| *own == clock) else {
            if self.margins.len() < MAX_SERIES {
                self.margins.push((clock, vec![new]));
            }
            return;
        };
        // Each file repeats the end of the one before, and the list must stay in order.
        while let Some(old) =
            margins.pop_if(|old| new.during.min < old.during.min || new.during.max < old.during.max)
        {
            new = merged(old, new);
        }
        if is_full && let Some(old) = margins.pop() {
            new = merged(old, new);
        }
        margins.push(new);
        self.count += 1;
    }

    /// Whether these samples are what is left of a thinned part.
    pub fn holds(&self, batch: &Batch) -> bool {
        Thinning::applies_to(batch.clock)
            && batch
                .samples
                .last()
                .is_some_and(|last| self.reaches(last.at))
    }

    /// Whether the polls and samples before this time may have been removed.
    pub fn reaches(&self, at: Nanos) -> bool {
        self.latest.is_some_and(|end| at <= end)
    }

    /// The widest margin of `clock` in `during`, if any of that time was thinned.
    pub fn margin(&self, clock: Clock, during: Interval<Nanos>) -> Option<Span> {
        let (_, margins) = self.margins.iter().find(|(own, _)| *own == clock)?;
        let first = margins.partition_point(|margin| margin.during.max < during.min);
        let later = margins[first..].iter();
        let met = later.take_while(|margin| margin.during.min <= during.max);
        met.map(|margin| margin.ns).max()
    }
}

fn merged(one: Margin, other: Margin) -> Margin {
    Margin {
        during: one.during.hull(other.during),
        ns: one.ns.max(other.ns),
    }
}
