//! Relates two clocks by events that must have happened in a certain order, such as the sending of a packet and its
//! arrival. docs/alignment.md gives the argument.
//!
//! The *shift* is the other clock minus this one. If an event there came before one here, the shift is then at least
//! the difference of their times, and the other way round it is at most that. Each such fact is a [`Limit`]. The
//! limits are cut into *stretches*, each as long as one straight line can keep to them all. Neighbouring stretches
//! overlap where the limits do not show when the clock stepped or changed its rate.

mod border;
mod chance;
mod line;

use std::ops::Range;

pub use self::chance::may_be_chance;
use self::{
    border::Border,
    line::{Limit, Terms, has_line},
};
use crate::{
    base::{
        Interval, Nanos, Span,
        limits::{
            TICK_STEERING,
            traces::{LIMITS_PER_STRETCH, NEAREST},
        },
    },
    conversion::{AlignedStretch, Alignment, Claim},
};

/// An event in each of two traces, of which one must have come first.
#[derive(Clone, Copy, Debug)]
pub struct Precedence {
    pub times: [Nanos; 2],
    /// Their numbers in their traces, which give their order there even if a clock went back.
    pub places: [u32; 2],
    /// The sum of the two times' resolutions, in ns.
    pub resolution_ns: u32,
    /// Whether the event of the first trace is the earlier.
    pub is_first_earlier: bool,
}

/// What is known of the clocks besides the order of events.
#[derive(Clone, Copy, Debug)]
pub struct Premises {
    /// How far their relative rate can be from that of a stretch's line, as a share.
    pub wander: f64,
    /// The times of this trace during which neither clock can have stepped, if there are any.
    pub straight: Option<Interval<Nanos>>,
}

impl Precedence {
    fn limit(&self, side: usize) -> Limit {
        let is_lower = self.is_first_earlier == (side == 1);
        let resolution = Span(self.resolution_ns.into());
        let shift = self.times[1 - side].since(self.times[side]);
        Limit {
            at: self.times[side],
            shift: if is_lower {
                shift - resolution
            } else {
                shift + resolution
            },
            place: self.places[side],
            is_lower,
        }
    }

    /// Whether the two events are in their right order if both times are on one clock.
    pub fn holds_unshifted(&self) -> bool {
        let Limit {
            shift, is_lower, ..
        } = self.limit(0);
        if is_lower {
            shift <= Span::ZERO
        } else {
            shift >= Span::ZERO
        }
    }
}

/// Works out the conversion from the clock of the trace `side`, which is 0 or 1, to the other's. Returns `None` if the
/// evidence contradicts itself.
pub fn align(precedences: &[Precedence], side: usize, premises: Premises) -> Option<Alignment> {
    let mut limits: Vec<Limit> = precedences.iter().map(|own| own.limit(side)).collect();
    limits.sort_unstable_by_key(|own| own.place);
    let kind = usize::from(premises.straight.is_some());
    let most_stretches = (limits.len() / LIMITS_PER_STRETCH[kind]).max(1);
    // A false match makes up to two stretches more, until it is left out.
    let mut ranges = cut(&limits, most_stretches + 2)?;
    let misfits = ranges
        .array_windows()
        .filter(|[before, after]| before.end < after.start);
    let misfits: Vec<u32> = misfits
        .map(|[before, _]| limits[before.end].place)
        .collect();
    if !misfits.is_empty() {
        limits.retain(|limit| misfits.binary_search(&limit.place).is_err());
        ranges = cut(&limits, most_stretches + 2)?;
    }
    if ranges.len() > most_stretches {
        return None;
    }
    let borders = Border::all(&limits, &ranges);
    let terms = Terms {
        wander: premises.wander,
        neighbours: 0.0,
        nearest: NEAREST[kind],
        // The evidence overrules the premise.
        is_straight: premises.straight.is_some() && ranges.len() == 1,
    };
    let mut stretches = fit_all(&limits, &ranges, &borders, terms);
    let mut has_step = false;
    for (index, border) in borders.iter().enumerate() {
        let both = stretches
            .get_disjoint_mut([index, index + 1])
            .expect("they are two");
        has_step |= border.extend(both, &limits);
    }
    // The places are searched by their ends, which must therefore be in order.
    for index in (1..stretches.len()).rev() {
        let (own, most) = (&stretches[index - 1].places, *stretches[index].places.end());
        stretches[index - 1].places = *own.start()..=most.min(*own.end());
    }
    if let Some(straight) = premises.straight {
        // After a step back, the trace's earliest and latest times need not be those of its first and last events.
        let all = stretches
            .iter()
            .map(|own| own.reach)
            .reduce(Interval::hull)?;
        let length = Alignment::length_of(&stretches);
        let first = &mut stretches.first_mut()?.reach.min;
        let earliest = if *first == all.min {
            Nanos::MIN
        } else {
            first.plus(-length)
        };
        *first = straight.min.max(earliest).min(*first);
        let last = &mut stretches.last_mut()?.reach.max;
        let latest = if *last == all.max {
            Nanos::MAX
        } else {
            last.plus(length)
        };
        *last = straight.max.min(latest).max(*last);
    }
    let alignment = Alignment::new(stretches, has_step);
    // No clock is steered harder than `tick` allows for most of a trace.
    let main = alignment.main_stretch();
    (main.claim == Claim::Bound && main.drift.abs() <= TICK_STEERING).then_some(alignment)
}

/// Fits a line to each of the `ranges` of limits, between which are the `borders`.
fn fit_all(
    limits: &[Limit],
    ranges: &[Range<usize>],
    borders: &[Border],
    terms: Terms,
) -> Vec<AlignedStretch> {
    let step_at = |index: usize| borders.get(index)?.step_at;
    let between_steps = |(index, range): (usize, &Range<usize>)| {
        let start = index
            .checked_sub(1)
            .and_then(step_at)
            .unwrap_or(0)
            .max(range.start);
        let end = step_at(index).unwrap_or(usize::MAX).min(range.end);
        let has_side = |is_lower| (start..end).any(|index| limits[index].is_lower == is_lower);
        if has_side(true) && has_side(false) {
            &limits[start..end]
        } else {
            &limits[range.clone()]
        }
    };
    let parts: Vec<&[Limit]> = ranges.iter().enumerate().map(between_steps).collect();
    if let [only] = parts[..] {
        return vec![line::fit(only, terms)];
    }
    let drifts: Vec<f64> = parts
        .iter()
        .map(|part| line::fit(part, terms).drift)
        .collect();
    let fit = |(index, part): (usize, &[Limit])| {
        let nearby = &drifts[index.saturating_sub(1)..drifts.len().min(index + 2)];
        let differences = nearby.iter().map(|own| (own - drifts[index]).abs());
        let neighbours = differences.fold(0.0, f64::max);
        line::fit(
            part,
            Terms {
                neighbours,
                ..terms
            },
        )
    };
    parts.into_iter().enumerate().map(fit).collect()
}

/// Cuts the limits into stretches, each of which is as long as it can be at both ends. Returns `None` if that takes
/// more than are `allowed`.
fn cut(limits: &[Limit], mut allowed: usize) -> Option<Vec<Range<usize>>> {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    let mut next = 0;
    while next < limits.len() {
        allowed = allowed.checked_sub(1)?;
        let end = next
            + longest(limits.len() - next, |count| {
                has_line(&limits[next..next + count])
            });
        let earliest = ranges.last().map_or(0, |before| before.start + 1);
        let start = end - longest(end - earliest, |count| has_line(&limits[end - count..end]));
        // A stretch that adds at most one limit to its neighbours' rests on a false match, or is a step that passed
        // for a steep line.
        if let [.., before, _] = &ranges[..]
            && before.end + 1 >= start
        {
            ranges.pop();
        }
        ranges.push(start..end);
        next = end;
    }
    Some(ranges).filter(|ranges| !ranges.is_empty())
}

/// Returns the greatest count up to `most` that `fits`. One always does, and so does any below one that does.
fn longest(most: usize, fits: impl Fn(usize) -> bool) -> usize {
    let (mut good, mut bad) = (1, most + 1);
    while bad - good > 1 {
        let count = if bad > most {
            most.min(4 * good)
        } else {
            good.midpoint(bad)
        };
        if fits(count) {
            good = count;
        } else {
            bad = count;
        }
    }
    good
}
