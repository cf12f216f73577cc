//! A table that gives the results of a [`Route`] for the cost of a look-up and a multiplication.
//!
//! A *shortcut* is a range of values that the route converts by one line, with one bound. There are shortcuts
//! from the counter to a measured clock, and between two clocks that differ only by an offset. They leave out
//! every value that is extrapolated, interpolated or refused, so those take the route itself.

use std::ops::RangeInclusive;

use super::{Axis, Converter, Line, Route, bulk::BulkLine, route::RouteStep};
use crate::base::{Nanos, Ticks, Timestamp};

/// With so many buckets, few values fall into one that two shortcuts share.
const BUCKETS_PER_SHORTCUT: usize = 64;
const MAX_BUCKETS: usize = 1 << 18;

/// A range of values, and the line by which a route is expected to convert them.
struct Straight {
    first: i128,
    last: i128,
    line: Line,
}

struct Shortcut {
    line: BulkLine,
    last: Ticks,
    bound_ns: Option<u64>,
}

#[derive(Default)]
pub struct Shortcuts {
    /// They ascend, and do not overlap.
    all: Vec<Shortcut>,
    /// Bucket `n` begins at the value `first + (n << shift)`. It holds the index of the first shortcut that
    /// does not end before that, so values in no order are found as quickly as sorted ones.
    buckets: Vec<usize>,
    first: u64,
    shift: u32,
}

impl Shortcuts {
    /// Finds the route's shortcuts among the `allowed` values.
    pub fn of(route: &Route, allowed: &RangeInclusive<i128>) -> Self {
        let straights = match route.steps() {
            [RouteStep::MeasuredTime(to)] => from_counter(to),
            [RouteStep::Across(both)] => by_offset(&both[0], &both[1]),
            _ => Vec::new(),
        };
        let all: Vec<Shortcut> = straights
            .iter()
            .filter_map(|straight| Shortcut::new(straight, route, allowed))
            .collect();
        let Some((lowest, highest)) = all.first().zip(all.last()) else {
            return Self::default();
        };
        let first = lowest.line.first().0;
        let width = highest.last.0 - first;
        let wanted = (all.len() * BUCKETS_PER_SHORTCUT).min(MAX_BUCKETS);
        let shift = (width / wanted as u64 + 1).next_power_of_two().ilog2();
        let bucket =
            |number: u64| all.partition_point(|own| own.last.0 < first + (number << shift));
        Self {
            buckets: (0..=width >> shift).map(bucket).collect(),
            all,
            first,
            shift,
        }
    }

    /// The value and the bound that the route gives, if a shortcut covers `value`.
    #[inline]
    pub fn convert(&self, value: Timestamp) -> Option<(Nanos, Option<u64>)> {
        let value = Ticks(value.0.try_into().ok()?);
        let bucket = usize::try_from(value.0.checked_sub(self.first)? >> self.shift).ok()?;
        let mut shortcut = &self.all[*self.buckets.get(bucket)?];
        if !shortcut.line.covers(value) {
            shortcut = self.search(value)?;
        }
        Some((shortcut.line.time(value), shortcut.bound_ns))
    }

    #[inline(never)]
    fn search(&self, value: Ticks) -> Option<&Shortcut> {
        let shortcut = self
            .all
            .get(self.all.partition_point(|own| own.last < value))?;
        shortcut.line.covers(value).then_some(shortcut)
    }
}

impl Shortcut {
    /// Takes the bound from the route, which must agree with the line at both ends.
    fn new(straight: &Straight, route: &Route, allowed: &RangeInclusive<i128>) -> Option<Self> {
        let first = Ticks(
            straight
                .first
                .max(*allowed.start())
                .max(0)
                .try_into()
                .ok()?,
        );
        let last = Ticks(straight.last.min(*allowed.end()).try_into().ok()?);
        let line = BulkLine::new(&straight.line, first, last)?;
        let [at_first, at_last] = [first, last].map(|end| {
            let routed = route.convert(end.into()).ok()?;
            let is_on_line = line.covers(end) && routed.value == line.time(end).into();
            (is_on_line && routed.is_ordinary()).then_some(routed.bound_ns)
        });
        let bound_ns = at_first.filter(|_| at_first == at_last)?;
        Some(Self {
            line,
            last,
            bound_ns,
        })
    }
}

fn from_counter(to: &Converter) -> Vec<Straight> {
    let ranges = to
        .ranges()
        .iter()
        .filter(|range| !range.extrapolated && to.needs_no_unwrapping(range));
    ranges
        .map(|range| Straight {
            first: range.first.into(),
            last: range.last.into(),
            line: range.piece.line,
        })
        .collect()
}

/// The times of `from` in which neither clock changes its piece, where the two pieces share a line.
fn by_offset(from: &Converter, to: &Converter) -> Vec<Straight> {
    let mut edges: Vec<i128> = from.stretches().edges(Axis::Time).collect();
    edges.sort_unstable();
    edges.dedup();
    let mut straights = Vec::new();
    for &[start, end] in edges.array_windows() {
        let Ok(ours) = from.stretches().locate(Axis::Time, start, |_| true) else {
            continue;
        };
        let (piece, ranges) = (ours.piece, to.ranges());
        let time_at = |counter: u64| piece.line.time(Ticks(counter));
        let later = &ranges[ranges.partition_point(|range| time_at(range.last) < start)..];
        for theirs in later.iter().take_while(|range| time_at(range.first) < end) {
            // A time is rounded, so the one at a range's end may stand for a counter value beyond it.
            let first = start.max(time_at(theirs.first) + 1);
            let last = (end - 1).min(time_at(theirs.last) - 1);
            let is_recorded = !ours.extrapolated && !theirs.extrapolated;
            if is_recorded && let Some(offset) = from.offset_to(to, piece, &theirs.piece) {
                straights.extend(shifted(first, last, offset));
            }
        }
    }
    straights
}

/// The line that adds `offset`, for times that stand in for the counter.
fn shifted(first: i128, last: i128, offset: i128) -> Option<Straight> {
    let end = Nanos((last + offset).try_into().ok()?);
    let line = Line::new(Ticks(last.try_into().ok()?), end, 1.0)?;
    Some(Straight { first, last, line })
}
