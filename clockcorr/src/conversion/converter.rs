//! Conversion between the counter and a clock, in exact integers and with a bound.

use std::sync::OnceLock;

use super::{
    ClockModel, Line, Segment,
    stretches::{Ambiguity, Axis, CounterRange, Place, Stretch, Stretches},
};
use crate::base::{
    Clock, Error, Interval, Nanos, Ticks,
    arithmetic::{nearest_congruent, round, round_up},
    identity::{Boot, ClockId},
    units,
};

/// A converted value, and how far it can be trusted.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Converted<T> {
    /// The result.
    pub value: T,
    /// The true value is within this many nanoseconds, if the clocks were linear between samples.
    pub bound_ns: u64,
    /// The value lies outside the recording. The bound then assumes that nothing happened
    /// meanwhile.
    pub extrapolated: bool,
}

/// Converts between the counter and one clock. [`Model::converter`](crate::model::Model::converter)
/// makes one.
#[derive(Clone, Debug)]
pub struct Converter {
    id: ClockId,
    stretches: Stretches,
    /// Only bulk conversion and the C header need these.
    ranges: OnceLock<Vec<CounterRange>>,
    /// The valid bits of a counter that wraps.
    mask: Option<u64>,
    /// When the recording began, for messages.
    started: Nanos,
}

impl Converter {
    pub(crate) fn new(boot: &Boot, model: &ClockModel, mask: Option<u64>, started: Nanos) -> Self {
        let stretches = Stretches::new(&model.segments);
        Self {
            id: boot.clock(model.clock),
            ranges: OnceLock::new(),
            stretches,
            mask,
            started,
        }
    }

    /// The clock's time at a counter value.
    ///
    /// # Errors
    /// [`Error::Ambiguous`] if the counter had that value twice, or the clock jumped about then;
    /// [`Error::OutOfRange`] if the time does not fit 64 bits.
    #[inline]
    pub fn time(&self, counter: Ticks) -> Result<Converted<Nanos>, Error> {
        let unwrapped = self.unwrap(counter)?;
        let place = self.locate(Axis::Counter, unwrapped.0.into())?;
        Ok(Converted {
            value: self.fit_time(place.piece.line.time(unwrapped), counter.0.into())?,
            bound_ns: round_up(place.piece.bound_at(unwrapped)),
            extrapolated: place.extrapolated,
        })
    }

    /// The counter's value at one of the clock's times.
    ///
    /// # Errors
    /// [`Error::Ambiguous`] if the clock showed that time twice, or jumped or slept about then;
    /// [`Error::OutOfRange`] if it is before the counter's zero, or past its 64 bits.
    pub fn counter(&self, time: Nanos) -> Result<Converted<Ticks>, Error> {
        let (place, ticks) = self.ticks_at(time)?;
        let counter = Ticks(
            ticks
                .try_into()
                .map_err(|_| beyond_counter(time.0.into(), ticks))?,
        );
        Ok(Converted {
            value: Ticks(counter.0 & self.mask.unwrap_or(u64::MAX)),
            bound_ns: round_up(
                place.piece.bound_at(counter) + place.piece.line.ns_per_tick() / 2.0,
            ),
            extrapolated: place.extrapolated,
        })
    }

    /// What `other`'s clock showed at one of this clock's times.
    ///
    /// # Errors
    /// [`Error::Unlinked`] unless both are of one model, or of recordings of one boot. Otherwise as
    /// for [`Self::counter`] and [`Self::time`].
    pub fn time_in(&self, other: &Self, time: Nanos) -> Result<Converted<Nanos>, Error> {
        if !self.id.boot.is(&other.id.boot) {
            return Err(Error::Unlinked {
                from: self.id.kind,
                to: other.id.kind,
            });
        }
        let (ours, ticks) = self.ticks_at(time)?;
        if self.id.kind == other.id.kind {
            return Ok(Converted {
                value: time,
                bound_ns: 0,
                extrapolated: false,
            });
        }
        // Even if the counter had this value twice, the time tells which occasion is meant.
        let is_concurrent = |theirs: &Stretch| {
            other.stretches.0.len() == 1 || theirs.during.overlaps(ours.stretch.during)
        };
        let theirs = other.stretches.locate(Axis::Counter, ticks, is_concurrent);
        let theirs =
            theirs.map_err(|ambiguity| other.explain(ambiguity, Axis::Counter, time.0.into()))?;
        let (from, to) = (ours.piece, theirs.piece);
        let extrapolated = ours.extrapolated || theirs.extrapolated;
        // Two recordings of one boot have the same counter values if it was reset between them.
        let is_one_occasion = extrapolated || theirs.stretch.during.overlaps(ours.stretch.during);
        if !is_one_occasion && !self.id.boot.has_same_input(&other.id.boot) {
            let cause = "the counter went back between the two recordings".to_owned();
            return Err(Error::Ambiguous {
                value: time.0.into(),
                cause,
            });
        }

        let share_a_line = self.id.kind.follows_monotonic()
            && other.id.kind.follows_monotonic()
            && (from.line.counter_ref, from.line.mult) == (to.line.counter_ref, to.line.mult);
        let (result, bound_ns) = if share_a_line {
            // The line's own error cancels, and leaves that of the offsets.
            let offset = i128::from(to.line.ns_ref.0) - i128::from(from.line.ns_ref.0);
            (
                i128::from(time.0) + offset,
                from.offset_bound_ns + to.offset_bound_ns,
            )
        } else {
            let counter = Ticks(
                ticks
                    .try_into()
                    .map_err(|_| beyond_counter(time.0.into(), ticks))?,
            );
            // A slow counter would lose what lies between two ticks.
            let speed = to.line.ns_per_tick() / from.line.ns_per_tick();
            let within_tick = round((i128::from(time.0) - from.line.time(counter)) as f64 * speed);
            (
                to.line.time(counter) + i128::from(within_tick),
                from.bound_at(counter) * speed + to.bound_at(counter),
            )
        };
        Ok(Converted {
            value: other.fit_time(result, time.0.into())?,
            bound_ns: round_up(bound_ns),
            extrapolated,
        })
    }

    /// Appends the time of each counter value to `times`, at little more than the cost of a
    /// multiplication. The results are those of [`Self::time`].
    ///
    /// # Errors
    /// As for [`Self::time`]. The times before the offending value have been appended.
    pub fn times(&self, mut counters: &[Ticks], times: &mut Vec<Nanos>) -> Result<(), Error> {
        const BLOCK: usize = 256;
        while !counters.is_empty() {
            let (block, rest) = counters.split_at(counters.len().min(BLOCK));
            counters = rest;
            let length = times.len();
            if let Some(CounterRange {
                first,
                last,
                piece: Segment { line, .. },
                ..
            }) = self.plain_range(block[0])
            {
                let mut farthest = 0;
                times.extend(block.iter().map(|&counter| {
                    farthest = counter.0.wrapping_sub(first).max(farthest);
                    line.time_nearby(counter)
                }));
                if farthest <= last - first {
                    continue;
                }
            }
            times.truncate(length);
            for &counter in block {
                times.push(self.time(counter)?.value);
            }
        }
        Ok(())
    }

    /// The values around `counter` that need one line, no unwrapping and no more than 64 bits.
    fn plain_range(&self, counter: Ticks) -> Option<CounterRange> {
        let ranges = self.ranges();
        let range = *ranges.get(ranges.partition_point(|range| range.last < counter.0))?;
        let (first, last) = range.piece.line.nearby();
        let range = CounterRange {
            first: range.first.max(first.0),
            last: range.last.min(last.0),
            ..range
        };
        let is_plain = self
            .mask
            .is_none_or(|mask| !range.extrapolated && self.span(Axis::Counter).1 <= mask.into());
        (is_plain && (range.first..=range.last).contains(&counter.0)).then_some(range)
    }

    pub(crate) fn clock(&self) -> Clock {
        self.id.kind
    }

    pub(crate) fn ranges(&self) -> &[CounterRange] {
        self.ranges.get_or_init(|| self.stretches.ranges())
    }

    /// The segments and the bridges between them, in the order in which they were recorded.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = &Segment> {
        self.stretches.0.iter().flat_map(|stretch| &stretch.pieces)
    }

    /// The line that was sampled at a counter value, at some time `during`.
    pub(crate) fn line_at(&self, counter: Ticks, during: Interval<Nanos>) -> Option<Line> {
        let place = self
            .stretches
            .locate(Axis::Counter, counter.0.into(), |stretch| {
                stretch.during.overlaps(during)
            })
            .ok()?;
        (!place.extrapolated).then_some(place.piece.line)
    }

    /// The least and the greatest value that was sampled.
    pub(crate) fn span(&self, axis: Axis) -> (i128, i128) {
        let spans = self.stretches.0.iter().map(|stretch| stretch.span(axis));
        spans.fold((i128::MAX, i128::MIN), |all, span| {
            (all.0.min(span.0), all.1.max(span.1))
        })
    }

    /// The pieces from one time to another, with their counter values, if no jump lies between.
    pub(crate) fn between(&self, times: Interval<Nanos>) -> Option<(&[Segment], [Ticks; 2])> {
        let [first, last] = [times.min, times.max].map(|time| self.ticks_at(time).ok());
        let ((first, start), (last, end)) = first.zip(last)?;
        let counters = [Ticks(start.try_into().ok()?), Ticks(end.try_into().ok()?)];
        let [from, to] =
            [first, last].map(|place| first.stretch.pieces.element_offset(place.piece));
        Some((first.stretch.pieces.get(from?..=to?)?, counters))
    }

    fn ticks_at(&self, time: Nanos) -> Result<(Place<'_>, i128), Error> {
        let place = self.locate(Axis::Time, time.0.into())?;
        let ticks = place.piece.line.counter(time.0.into());
        Ok((
            place,
            ticks.ok_or_else(|| {
                beyond_counter(time.0.into(), time.since(place.piece.line.ns_ref).0.into())
            })?,
        ))
    }

    #[inline]
    fn locate(&self, axis: Axis, value: i128) -> Result<Place<'_>, Error> {
        self.stretches
            .locate(axis, value, |_| true)
            .map_err(|ambiguity| self.explain(ambiguity, axis, value))
    }

    /// The occasion on which a short counter had a value. One that is too wide is already
    /// unwrapped.
    #[inline]
    fn unwrap(&self, counter: Ticks) -> Result<Ticks, Error> {
        let Some(mask) = self.mask.filter(|&mask| counter.0 <= mask) else {
            return Ok(counter);
        };
        let ((first, last), modulus) = (self.span(Axis::Counter), i128::from(mask) + 1);
        if first + (i128::from(counter.0) - first).rem_euclid(modulus) + modulus <= last {
            let cause = format!(
                "the {}-bit counter wrapped and had this value more than once",
                mask.count_ones()
            );
            return Err(Error::Ambiguous {
                value: counter.0.into(),
                cause,
            });
        }
        let middle = Ticks(first.midpoint(last).try_into().unwrap_or_default());
        Ok(nearest_congruent(counter, middle, mask)
            .try_into()
            .map_or(counter, Ticks))
    }

    #[inline]
    fn fit_time(&self, time: i128, value: i128) -> Result<Nanos, Error> {
        let too_large = |_| Error::OutOfRange {
            value,
            cause: format!("its {} time outgrows 64 bits", self.id.kind),
        };
        time.try_into().map(Nanos).map_err(too_large)
    }

    #[cold]
    fn explain(&self, ambiguity: Ambiguity, axis: Axis, value: i128) -> Error {
        let cause = match ambiguity {
            Ambiguity::Twice([old, new]) => {
                let when = units::ns(old.max.midpoint(new.min).since(self.started));
                let subject = if axis == Axis::Counter {
                    "the counter".to_owned()
                } else {
                    self.id.kind.to_string()
                };
                format!(
                    "{subject} went back about {when} into the recording, so it had this value \
                     twice"
                )
            }
            Ambiguity::AtJump => {
                format!(
                    "it falls where {} or the counter jumped, or the machine slept; the report \
                     lists the event",
                    self.id.kind
                )
            }
        };
        Error::Ambiguous { value, cause }
    }
}

/// The error for a time that needs `ticks` of the counter.
pub fn beyond_counter(value: i128, ticks: i128) -> Error {
    let cause = if ticks < 0 {
        "it is before the counter's zero"
    } else {
        "the counter would outgrow 64 bits"
    };
    Error::OutOfRange {
        value,
        cause: cause.to_owned(),
    }
}
