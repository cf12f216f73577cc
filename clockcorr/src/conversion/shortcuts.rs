//! A table that gives the results of a [`Route`] for the cost of a look-up and a few multiplications.
//!
//! A *shortcut* is a range of values that the route converts by one formula, with one bound. There are shortcuts
//! between any two measured clocks of one boot, the counter included. They leave out every value that is
//! extrapolated, interpolated or refused, so those take the route itself.

use std::ops::RangeInclusive;

use super::{
    Axis, Converter, Line, Route, Segment, bulk::BulkLine, inverse::InverseLine, route::RouteStep,
};
use crate::base::{Nanos, Ticks, Timestamp, arithmetic::round};

/// With so many buckets, few values fall into one that two shortcuts share.
const BUCKETS_PER_SHORTCUT: usize = 64;
const MAX_BUCKETS: usize = 1 << 18;

/// The first and the last of some values.
type Ends = (i128, i128);

/// The arithmetic of one of a [`Converter`]'s methods, where its pieces are known.
enum Formula {
    /// That of `time`, and of `time_in` between clocks that differ by an offset.
    Line(BulkLine),
    /// That of `counter`.
    Counter(InverseLine),
    /// That of `time_in` between clocks that each have their own line.
    Across {
        inverse: InverseLine,
        from: BulkLine,
        to: BulkLine,
        speed: f64,
    },
}

impl Formula {
    fn line(line: &Line, first: u64, last: u64) -> Option<Self> {
        covering(line, [Ticks(first), Ticks(last)]).map(Self::Line)
    }

    /// The times stand in for the counter of a line that has one nanosecond to a tick.
    fn offset(offset: i128, first: u64, last: u64) -> Option<Self> {
        let start = Nanos((i128::from(first) + offset).try_into().ok()?);
        Self::line(&Line::new(Ticks(first), start, 1.0)?, first, last)
    }

    fn across(from: &Line, to: &Line, first: u64, last: u64) -> Option<Self> {
        let inverse = InverseLine::new(from, first)?;
        let counters = [first, last].map(|time| inverse.counter(time));
        Some(Self::Across {
            inverse,
            from: covering(from, counters)?,
            to: covering(to, counters)?,
            speed: from.speed_of(to),
        })
    }

    #[inline]
    fn apply(&self, value: u64) -> i64 {
        match self {
            Self::Line(line) => line.time(Ticks(value)).0,
            Self::Counter(inverse) => inverse.counter(value).0.cast_signed(),
            Self::Across {
                inverse,
                from,
                to,
                speed,
            } => {
                let counter = inverse.counter(value);
                let within_tick = value.cast_signed().wrapping_sub(from.time(counter).0);
                to.time(counter)
                    .0
                    .wrapping_add(round(within_tick as f64 * speed))
            }
        }
    }
}

fn covering(line: &Line, [first, last]: [Ticks; 2]) -> Option<BulkLine> {
    BulkLine::new(line, first, last).filter(|bulk| bulk.covers(first) && bulk.covers(last))
}

struct Shortcut {
    first: u64,
    last: u64,
    formula: Formula,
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
        let mut finder = Finder {
            route,
            allowed,
            found: Vec::new(),
        };
        match route.steps() {
            [RouteStep::MeasuredTime(to)] => finder.add_times(to),
            [RouteStep::MeasuredCounter(from)] => finder.add_counters(from),
            [RouteStep::Across(both)] => finder.add_across(&both[0], &both[1]),
            _ => {}
        }
        let all = finder.found;
        let Some((lowest, highest)) = all.first().zip(all.last()) else {
            return Self::default();
        };
        let first = lowest.first;
        let width = highest.last - first;
        let wanted = (all.len() * BUCKETS_PER_SHORTCUT).min(MAX_BUCKETS);
        let shift = (width / wanted as u64 + 1).next_power_of_two().ilog2();
        let bucket = |number: u64| all.partition_point(|own| own.last < first + (number << shift));
        Self {
            buckets: (0..=width >> shift).map(bucket).collect(),
            all,
            first,
            shift,
        }
    }

    /// The value and the bound that the route gives, if a shortcut covers `value`.
    #[inline]
    pub fn convert(&self, value: Timestamp) -> Option<(i64, Option<u64>)> {
        let value = u64::try_from(value.0).ok()?;
        let bucket = usize::try_from(value.checked_sub(self.first)? >> self.shift).ok()?;
        let mut shortcut = &self.all[*self.buckets.get(bucket)?];
        if !(shortcut.first..=shortcut.last).contains(&value) {
            shortcut = self.search(value)?;
        }
        Some((shortcut.formula.apply(value), shortcut.bound_ns))
    }

    #[inline(never)]
    fn search(&self, value: u64) -> Option<&Shortcut> {
        let index = self.all.partition_point(|own| own.last < value);
        self.all.get(index).filter(|own| own.first <= value)
    }
}

/// Gathers the shortcuts of one route, in ascending order.
struct Finder<'a> {
    route: &'a Route,
    allowed: &'a RangeInclusive<i128>,
    found: Vec<Shortcut>,
}

impl Finder<'_> {
    fn add_times(&mut self, to: &Converter) {
        for range in to.ranges() {
            if !range.extrapolated && to.needs_no_unwrapping(range) {
                self.add((range.first.into(), range.last.into()), |first, last| {
                    Formula::line(&range.piece.line, first, last)
                });
            }
        }
    }

    fn add_counters(&mut self, from: &Converter) {
        for (times, piece) in pieces_by_time(from) {
            self.add(times, |first, _| {
                InverseLine::new(&piece.line, first).map(Formula::Counter)
            });
        }
    }

    fn add_across(&mut self, from: &Converter, to: &Converter) {
        let ranges = to.ranges();
        for (times, piece) in pieces_by_time(from) {
            let time_at = |counter: u64| piece.line.time(Ticks(counter));
            let later = &ranges[ranges.partition_point(|range| time_at(range.last) < times.0)..];
            let during = later
                .iter()
                .take_while(|range| time_at(range.first) <= times.1);
            for range in during.filter(|range| !range.extrapolated) {
                let times = narrowed(times, &piece.line, [Ticks(range.first), Ticks(range.last)]);
                self.add(times, |first, last| {
                    match from.offset_to(to, piece, &range.piece) {
                        Some(offset) => Formula::offset(offset, first, last),
                        None => Formula::across(&piece.line, &range.piece.line, first, last),
                    }
                });
            }
        }
    }

    fn add(&mut self, values: Ends, formula: impl FnOnce(u64, u64) -> Option<Formula>) {
        let shortcut = self.checked(values, formula);
        self.found.extend(shortcut);
    }

    /// Takes the bound from the route, which must agree with the formula at both ends.
    fn checked(
        &self,
        values: Ends,
        formula: impl FnOnce(u64, u64) -> Option<Formula>,
    ) -> Option<Shortcut> {
        let first = u64::try_from(values.0.max(*self.allowed.start()).max(0)).ok()?;
        let last = u64::try_from(values.1.min(*self.allowed.end())).ok()?;
        if first > last {
            return None;
        }
        let formula = formula(first, last)?;
        let [at_first, at_last] = [first, last].map(|end| {
            let routed = self.route.convert(Timestamp(end.into())).ok()?;
            let agrees = routed.value.0 == formula.apply(end).into();
            (agrees && routed.is_ordinary()).then_some(routed.bound_ns)
        });
        let bound_ns = at_first.filter(|_| at_first == at_last)?;
        Some(Shortcut {
            first,
            last,
            formula,
            bound_ns,
        })
    }
}

/// Each range of times that one piece converts, and that lies within that piece.
fn pieces_by_time(converter: &Converter) -> Vec<(Ends, &Segment)> {
    let stretches = converter.stretches();
    let mut edges: Vec<i128> = stretches.edges(Axis::Time).collect();
    edges.sort_unstable();
    edges.dedup();
    let mut pieces = Vec::new();
    for &[start, end] in edges.array_windows() {
        if let Ok(location) = stretches.locate(Axis::Time, start, |_| true)
            && !location.extrapolated
        {
            let piece = location.piece;
            pieces.push((narrowed((start, end - 1), &piece.line, piece.ends()), piece));
        }
    }
    pieces
}

/// Those of the `times` that a line surely converts to counter values from `first` to `last`. The times of those
/// two are left out, since they are rounded.
fn narrowed(times: Ends, line: &Line, [first, last]: [Ticks; 2]) -> Ends {
    (
        times.0.max(line.time(first) + 1),
        times.1.min(line.time(last) - 1),
    )
}
