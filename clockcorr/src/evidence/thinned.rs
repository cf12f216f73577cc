//! The stretches of a recording that were thinned, and what that adds to the bounds.

use std::sync::Arc;

use super::analyzer::MAX_SERIES;
use crate::{
    base::{Clock, Interval, Nanos, Span},
    conversion::{ClockModel, Segment},
    recording::observation::{Batch, Thinning},
};

/// A month of stretches of a minute, for each of six clocks. Any more are merged with the last.
const MAX_MARGINS: usize = 1 << 18;
/// No watch thins further, and a damaged file must not overflow a time.
const WIDEST_SPACING: Span = Span::from_secs(3600);

#[derive(Clone, Copy, Debug)]
struct Margin {
    during: Interval<Nanos>,
    ns: Span,
}

#[derive(Clone, Debug, Default)]
pub struct ThinnedStretches {
    /// In order of time, for each clock.
    margins: Vec<(Clock, Vec<Margin>)>,
    count: usize,
    /// The end of the latest, and its spacing.
    latest: Option<(Nanos, Span)>,
    /// How long they are together.
    pub length: Span,
}

impl ThinnedStretches {
    pub fn push(&mut self, thinning: &Thinning) {
        let Interval { min, max } = thinning.during;
        let covered = self.latest.map_or(min, |(end, _)| end.max(min));
        self.length = self.length + max.since(covered).max(Span::ZERO);
        let spacing = thinning.spacing_ns.clamp(Span::NANOSECOND, WIDEST_SPACING);
        self.latest = Some((max.max(covered), spacing));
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

    /// The time between these samples, if they are what is left of the latest stretch.
    pub fn spacing_of(&self, batch: &Batch) -> Option<Span> {
        let (_, spacing) = self.latest?;
        let is_inside = self.reaches(batch.samples.last()?.at);
        (is_inside && Thinning::applies_to(batch.clock)).then_some(spacing)
    }

    /// Whether the polls and samples before this time may have been removed.
    pub fn reaches(&self, at: Nanos) -> bool {
        self.latest.is_some_and(|(end, _)| at <= end)
    }

    pub fn is_empty(&self) -> bool {
        self.latest.is_none()
    }

    pub fn widen(&self, model: &mut ClockModel) {
        let Some((_, margins)) = self.margins.iter().find(|(own, _)| *own == model.clock) else {
            return;
        };
        let widen = |segment: &mut Segment| {
            let during = segment.during;
            let first = margins.partition_point(|margin| margin.during.max < during.min);
            let later = margins[first..].iter();
            let met = later.take_while(|margin| margin.during.min <= during.max);
            let widest = met.map(|margin| margin.ns).max();
            segment.bound_ns += widest.unwrap_or_default().as_f64();
        };
        model.segments.iter_mut().for_each(widen);
        Arc::make_mut(&mut model.pieces).iter_mut().for_each(widen);
    }
}

fn merged(one: Margin, other: Margin) -> Margin {
    Margin {
        during: Interval {
            min: one.during.min.min(other.during.min),
            max: one.during.max.max(other.during.max),
        },
        ns: one.ns.max(other.ns),
    }
}
