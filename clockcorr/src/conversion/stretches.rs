//! Which segment a value belongs to.
//!
//! Between two jumps a clock is one rising function of the counter: a stretch. A value converts if
//! exactly one stretch holds it. If none does, the first may be carried backwards and the last
//! forwards. What lies between two stretches is refused, since the jump could be on either side of
//! it.

use super::Segment;
use crate::base::{Interval, Nanos, Ticks, arithmetic::round, time::MICROSECOND};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Axis {
    Counter,
    Time,
}

impl Axis {
    pub fn of(self, segment: &Segment, counter: Ticks) -> i128 {
        match self {
            Self::Counter => counter.0.into(),
            Self::Time => segment.line.time(counter),
        }
    }
}

/// A stretch along one axis.
#[derive(Clone, Debug, Default)]
struct Extent {
    /// Where each piece begins.
    starts: Vec<i128>,
    end: i128,
    /// How far it may have gone on, unsampled, towards the jumps before and after it.
    fringes: [i128; 2],
}

#[derive(Clone, Debug)]
pub struct Stretch {
    /// Its segments, and the bridges between them.
    pub pieces: Vec<Segment>,
    pub during: Interval<Nanos>,
    extents: [Extent; 2],
}

#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    pub stretch: &'a Stretch,
    pub piece: &'a Segment,
    pub extrapolated: bool,
}

/// Why a value has no place.
#[derive(Clone, Copy, Debug)]
pub enum Ambiguity {
    /// It occurred in both of these.
    Twice([Interval<Nanos>; 2]),
    AtJump,
}

impl Stretch {
    fn new(segments: &[Segment]) -> Self {
        let mut pieces = vec![segments[0]];
        for [old, new] in segments.array_windows() {
            // The bridge leaves the old segment its last counter value.
            let bridge = Segment {
                counter_start: old.counter_end.plus(1),
                ..old.bridge_to(new)
            };
            if bridge.counter_start < new.counter_start {
                pieces.push(bridge);
            }
            pieces.push(*new);
        }
        let last = &pieces[pieces.len() - 1];
        let extents = [Axis::Counter, Axis::Time].map(|axis| {
            // Two lines meet only within their bounds, so one may begin a little before the other.
            let rising = |highest: &mut i128, piece: &Segment| {
                *highest = axis.of(piece, piece.counter_start).max(*highest);
                Some(*highest)
            };
            let starts = pieces.iter().scan(i128::MIN, rising).collect();
            Extent {
                starts,
                end: axis.of(last, last.counter_end),
                fringes: [0; 2],
            }
        });
        Self {
            during: Interval {
                min: pieces[0].during.min,
                max: last.during.max,
            },
            pieces,
            extents,
        }
    }

    fn last(&self) -> &Segment {
        &self.pieces[self.pieces.len() - 1]
    }

    /// Its first and last values.
    #[inline]
    pub fn span(&self, axis: Axis) -> (i128, i128) {
        let extent = &self.extents[axis as usize];
        (extent.starts[0], extent.end)
    }

    #[inline]
    fn place(&self, axis: Axis, value: i128, extrapolated: bool) -> Place<'_> {
        let after = self.extents[axis as usize]
            .starts
            .partition_point(|&start| start <= value);
        Place {
            stretch: self,
            piece: &self.pieces[after.saturating_sub(1)],
            extrapolated,
        }
    }
}

/// In the order in which they were recorded. Never empty.
#[derive(Clone, Debug)]
pub struct Stretches(pub Vec<Stretch>);

impl Stretches {
    pub fn new(segments: &[Segment]) -> Self {
        let joined =
            |old: &Segment, new: &Segment| new.continues && old.counter_end < new.counter_start;
        let mut stretches: Vec<Stretch> = segments.chunk_by(joined).map(Stretch::new).collect();
        for index in 1..stretches.len() {
            let (old, new) = (*stretches[index - 1].last(), stretches[index].pieces[0]);
            let ns_per_tick = old.line.ns_per_tick();
            // A table's times include the step itself, so there the counter tells how long it was.
            let by_counter = new.counter_start.since(old.counter_end) as f64 * ns_per_tick;
            let by_clock = new.during.min.since(old.during.max).as_f64();
            let unsampled_ns = if by_counter > 0.0 {
                by_counter.min(by_clock)
            } else {
                by_clock
            };
            // The samples at either end are themselves beyond doubt.
            let reach_ns = (unsampled_ns - MICROSECOND as f64).max(0.0);
            for (axis, reach) in [
                (Axis::Counter, reach_ns / ns_per_tick),
                (Axis::Time, reach_ns),
            ] {
                stretches[index - 1].extents[axis as usize].fringes[1] = round(reach).into();
                stretches[index].extents[axis as usize].fringes[0] = round(reach).into();
            }
        }
        Self(stretches)
    }

    /// The place of `value`, among the stretches that are `eligible`.
    #[inline]
    pub fn locate(
        &self,
        axis: Axis,
        value: i128,
        eligible: impl Fn(&Stretch) -> bool,
    ) -> Result<Place<'_>, Ambiguity> {
        // Most recordings have no jump, and most values lie inside them.
        if let [only] = &self.0[..]
            && eligible(only)
        {
            let (start, end) = only.span(axis);
            if (start..=end).contains(&value) {
                return Ok(only.place(axis, value, false));
            }
        }
        self.search(axis, value, eligible)
    }

    #[inline(never)]
    fn search(
        &self,
        axis: Axis,
        value: i128,
        eligible: impl Fn(&Stretch) -> bool,
    ) -> Result<Place<'_>, Ambiguity> {
        let mut found: Option<(&Stretch, bool)> = None;
        for stretch in self.0.iter().filter(|stretch| eligible(stretch)) {
            let ((start, end), [before, after]) =
                (stretch.span(axis), stretch.extents[axis as usize].fringes);
            if (start - before..=end + after).contains(&value) {
                let is_sure = (start..=end).contains(&value);
                if let Some((other, other_is_sure)) = found.replace((stretch, is_sure)) {
                    let twice = Ambiguity::Twice([other.during, stretch.during]);
                    return Err(if is_sure || other_is_sure {
                        twice
                    } else {
                        Ambiguity::AtJump
                    });
                }
            }
        }
        let (first, last) = (&self.0[0], &self.0[self.0.len() - 1]);
        let is_past = eligible(first) && value < first.span(axis).0;
        let is_future = eligible(last) && value > last.span(axis).1;
        match (found, is_past, is_future) {
            (Some((stretch, true)), ..) => Ok(stretch.place(axis, value, false)),
            (None, true, true) => Err(Ambiguity::Twice([first.during, last.during])),
            (None, true, false) => Ok(first.place(axis, value, true)),
            (None, false, true) => Ok(last.place(axis, value, true)),
            _ => Err(Ambiguity::AtJump),
        }
    }

    /// Every counter value that has a place, as ascending ranges with one piece each.
    pub fn ranges(&self) -> Vec<CounterRange> {
        let edges = self.0.iter().flat_map(|stretch| {
            let Extent {
                starts,
                end,
                fringes,
            } = &stretch.extents[Axis::Counter as usize];
            starts
                .iter()
                .copied()
                .chain([starts[0] - fringes[0], end + 1, end + fringes[1] + 1])
        });
        let mut edges: Vec<u64> = edges
            .filter_map(|edge| edge.try_into().ok())
            .chain([0])
            .collect();
        edges.sort_unstable();
        edges.dedup();
        let lasts = edges[1..].iter().map(|next| next - 1).chain([u64::MAX]);
        let range = |(&first, last): (&u64, u64)| {
            let place = self.locate(Axis::Counter, first.into(), |_| true).ok()?;
            Some(CounterRange {
                first,
                last,
                piece: *place.piece,
                extrapolated: place.extrapolated,
            })
        };
        edges.iter().zip(lasts).filter_map(range).collect()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct CounterRange {
    pub first: u64,
    pub last: u64,
    pub piece: Segment,
    pub extrapolated: bool,
}
