//! Converts between the CPU's counter and one clock, in exact integers and with a bound.
//!
//! The clock is a piecewise linear function of the counter, and each *piece* is a [`Segment`].
//! [`Stretches`] finds the piece for a value, and this file applies the piece's line and works out
//! the error.

use std::sync::{Arc, OnceLock};

use super::{
    Accuracy, Claim, Segment,
    bulk::BulkLine,
    stretches::{Ambiguity, Axis, CounterRange, Location, Stretch, Stretches},
};
#[cfg(feature = "cli")]
use crate::base::Interval;
use crate::base::{Clock, Error, Nanos, Ticks, arithmetic::round, identity::ClockId, units};

/// A converted value, and how far it can be trusted.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Converted<T> {
    /// The result.
    pub value: T,
    /// The true value is within this many nanoseconds, if the clocks bent no more between samples
    /// than the samples nearby show. It is `u64::MAX` where there is no bound: outside the
    /// recording, where it shows too little of the clock, and for a table of bare times.
    pub bound_ns: u64,
    /// Where there is no bound, the likely error in nanoseconds, if that is known. The true value
    /// may be any distance away.
    pub estimate_ns: Option<u64>,
    /// The value lies outside the recording, so it has only an estimate, which assumes that nothing
    /// happened meanwhile. A `LiveModel` marks its newest values so, and gives them a bound.
    pub extrapolated: bool,
    /// No line holds here, or samples are missing. The bound or estimate then rests on the samples
    /// on either side, and on how the clock bent nearby.
    pub interpolated: bool,
}

impl<T> Converted<T> {
    #[inline]
    fn new(value: T, accuracy: Accuracy, extrapolated: bool, interpolated: bool) -> Self {
        Self {
            value,
            bound_ns: accuracy.bound_ns().unwrap_or(u64::MAX),
            estimate_ns: accuracy.estimate_ns(),
            extrapolated,
            interpolated,
        }
    }

    #[inline]
    pub(crate) fn accuracy(&self) -> Accuracy {
        let bound_ns = Some(self.bound_ns).filter(|&ns| ns != u64::MAX);
        Accuracy::from_fields(bound_ns, self.estimate_ns)
    }
}

/// Converts between the counter and one clock. [`Model::converter`](crate::api::model::Model::converter)
/// makes one.
#[derive(Clone, Debug)]
pub struct Converter {
    id: ClockId,
    stretches: Arc<Stretches>,
    /// Only bulk conversion and the C header need these.
    ranges: OnceLock<Vec<CounterRange>>,
    /// The value at which the counter wraps to zero.
    modulus: Option<u64>,
    /// The least and the greatest counter value that was sampled.
    counters: (i128, i128),
    /// When the recording began, for messages.
    started: Nanos,
    /// The strongest claim that the samples allow for any value.
    claim: Claim,
}

impl Converter {
    pub(crate) fn new(
        id: ClockId,
        stretches: Stretches,
        modulus: Option<u64>,
        started: Nanos,
        claim: Claim,
    ) -> Self {
        Self {
            id,
            ranges: OnceLock::new(),
            counters: stretches.span(Axis::Counter),
            stretches: Arc::new(stretches),
            modulus,
            started,
            claim,
        }
    }

    /// Whether a piece's error is a bound or an estimate, for a value inside or outside the piece.
    #[inline]
    pub(crate) fn claim_on(&self, piece: &Segment, is_within: bool) -> Claim {
        self.claim.max(piece.claim(is_within))
    }

    #[inline]
    fn claim_at(&self, location: Location) -> Claim {
        self.claim_on(location.piece, !location.extrapolated)
    }

    /// The clock's time at a counter value.
    ///
    /// # Errors
    /// [`Error::Ambiguous`] if the counter had that value twice, or the clock jumped about then;
    /// [`Error::OutOfRange`] if the time does not fit 64 bits.
    #[inline]
    pub fn time(&self, counter: Ticks) -> Result<Converted<Nanos>, Error> {
        let unwrapped = self.unwrap(counter)?;
        let location = self.locate(Axis::Counter, unwrapped.0.into())?;
        Ok(Converted::new(
            self.fit_time(location.piece.line.time(unwrapped), counter.0.into())?,
            Accuracy::rounded_up(self.claim_at(location), location.piece.bound_at(unwrapped)),
            location.is_unrecorded(),
            location.is_interpolated(),
        ))
    }

    /// The counter's value at one of the clock's times.
    ///
    /// # Errors
    /// [`Error::Ambiguous`] if the clock showed that time twice, or jumped or slept about then;
    /// [`Error::OutOfRange`] if it is before the counter's zero, or past its 64 bits.
    pub fn counter(&self, time: Nanos) -> Result<Converted<Ticks>, Error> {
        let (location, ticks) = self.ticks_at(time)?;
        let counter = as_counter(time, ticks)?;
        let error_ns = location.bound_near(counter) + location.piece.line.ns_per_tick() / 2.0;
        Ok(Converted::new(
            self.modulus
                .map_or(counter, |modulus| Ticks(counter.0 % modulus)),
            Accuracy::rounded_up(self.claim_at(location), error_ns),
            location.is_unrecorded(),
            location.is_interpolated(),
        ))
    }

    /// What `other`'s clock showed at one of this clock's times.
    ///
    /// This is tighter than [`Self::counter`] followed by [`Self::time`], because nothing is
    /// rounded to a tick and an error that both clocks share cancels. A [`Route`](super::Route)
    /// between two measured clocks calls it.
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
        if self.id.is(&other.id) {
            return Ok(Converted::new(time, Accuracy::EXACT, false, false));
        }
        // Even if the counter had this value twice, the time tells which occasion is meant.
        let is_concurrent = |theirs: &Stretch| {
            other.stretches.all.len() == 1 || theirs.during.overlaps(ours.stretch.during)
        };
        let theirs = other.stretches.locate(Axis::Counter, ticks, is_concurrent);
        let theirs =
            theirs.map_err(|ambiguity| other.explain(ambiguity, Axis::Counter, time.0.into()))?;
        let (from, to) = (ours.piece, theirs.piece);
        let extrapolated = ours.is_unrecorded() || theirs.is_unrecorded();
        // If the counter was reset between two recordings of one boot, both can have this value.
        let is_one_occasion = extrapolated || theirs.stretch.during.overlaps(ours.stretch.during);
        if !is_one_occasion && !self.id.boot.has_same_input(&other.id.boot) {
            let cause = "the counter went back between the two recordings".to_owned();
            return Err(Error::Ambiguous {
                value: time.0.into(),
                cause,
                at_break: false,
            });
        }

        let offset = self.offset_to(other, from, to);
        let (result, error_ns) = if let Some(offset) = offset {
            // Both clocks are MONOTONIC plus an offset, so only the errors of the offsets remain.
            (
                i128::from(time.0) + offset,
                from.offset_bound_ns() + to.offset_bound_ns(),
            )
        } else {
            let counter = as_counter(time, ticks)?;
            // The part of the time that lies between two ticks is added back, for a slow counter.
            let speed = from.line.speed_of(&to.line);
            let within_tick = round((i128::from(time.0) - from.line.time(counter)) as f64 * speed);
            (
                to.line.time(counter) + i128::from(within_tick),
                ours.bound_near(counter) * speed + to.bound_at(counter),
            )
        };
        let interpolated = if offset.is_some() {
            ours.is_unpolled() || theirs.is_unpolled()
        } else {
            ours.is_interpolated() || theirs.is_interpolated()
        };
        let claim = self.claim_at(ours).max(other.claim_at(theirs));
        Ok(Converted::new(
            other.fit_time(result, time.0.into())?,
            Accuracy::rounded_up(claim, error_ns),
            extrapolated,
            interpolated,
        ))
    }

    /// How far `other`'s piece `to` is ahead of this clock's piece `from`, if the two share a line.
    #[inline]
    pub(super) fn offset_to(&self, other: &Self, from: &Segment, to: &Segment) -> Option<i128> {
        let is_one_fit = self.id.boot.has_same_input(&other.id.boot)
            || (from.line.counter_ref, from.line.mult) == (to.line.counter_ref, to.line.mult);
        (self.id.kind.follows_monotonic() && other.id.kind.follows_monotonic() && is_one_fit)
            .then(|| i128::from(to.offset.middle().0) - i128::from(from.offset.middle().0))
    }

    /// Appends the time of each counter value to `times`, at little more than the cost of a
    /// multiplication. The results are those of [`Self::time`].
    ///
    /// # Errors
    /// As for [`Self::time`]. The times before the offending value have been appended.
    pub fn times(&self, counters: &[Ticks], times: &mut Vec<Nanos>) -> Result<(), Error> {
        const BLOCK: usize = 256;
        let mut line: Option<BulkLine> = None;
        for block in counters.chunks(BLOCK) {
            if !line.is_some_and(|line| line.covers(block[0])) {
                line = self.bulk_line(block[0]);
            }
            if line.is_some_and(|line| line.append(block, times)) {
                continue;
            }
            for &counter in block {
                times.push(self.time(counter)?.value);
            }
        }
        Ok(())
    }

    /// The fast form of the line at `counter`, for the values from its piece on that share the line
    /// and need no unwrapping.
    fn bulk_line(&self, counter: Ticks) -> Option<BulkLine> {
        let ranges = self.ranges();
        let later = &ranges[ranges.partition_point(|range| range.last < counter.0)..];
        // Neighbouring pieces may differ only in their bounds.
        let is_alike = |one: &CounterRange, next: &CounterRange| {
            (one.piece.line, one.extrapolated, one.last + 1)
                == (next.piece.line, next.extrapolated, next.first)
        };
        let alike = later.chunk_by(is_alike).next()?;
        let (range, last) = (alike.first()?, alike.last()?.last);
        let line = BulkLine::new(&range.piece.line, Ticks(range.first), Ticks(last));
        line.filter(|_| self.needs_no_unwrapping(range))
    }

    /// Whether the counter's values in this range are used as they are.
    pub(super) fn needs_no_unwrapping(&self, range: &CounterRange) -> bool {
        self.modulus
            .is_none_or(|modulus| !range.extrapolated && self.counters.1 < modulus.into())
    }

    #[cfg(feature = "traces")]
    pub(super) fn stretches(&self) -> &Stretches {
        &self.stretches
    }

    pub(crate) fn clock(&self) -> Clock {
        self.id.kind
    }

    pub(crate) fn ranges(&self) -> &[CounterRange] {
        self.ranges.get_or_init(|| self.stretches.ranges())
    }

    /// The least and the greatest value that was sampled.
    pub(crate) fn span(&self, axis: Axis) -> (i128, i128) {
        self.stretches.span(axis)
    }

    /// For each jump, the first and last time that the clock may have skipped or repeated.
    pub(crate) fn jumps(&self) -> impl Iterator<Item = (i128, i128)> {
        self.stretches.jumps()
    }

    #[inline(always)]
    #[expect(
        clippy::inline_always,
        reason = "copying the result through memory takes longer than computing it"
    )]
    fn ticks_at(&self, time: Nanos) -> Result<(Location<'_>, i128), Error> {
        let location = self.locate(Axis::Time, time.0.into())?;
        let ticks = location.piece.line.counter(time.0.into());
        Ok((
            location,
            ticks.ok_or_else(|| {
                beyond_counter(
                    time.0.into(),
                    time.since(location.piece.line.ns_ref).0.into(),
                )
            })?,
        ))
    }

    #[inline]
    fn locate(&self, axis: Axis, value: i128) -> Result<Location<'_>, Error> {
        self.stretches
            .locate(axis, value, |_| true)
            .map_err(|ambiguity| self.explain(ambiguity, axis, value))
    }

    /// Adds the wraps to a value of a counter that wraps, choosing the occasion nearest to the
    /// samples. A value of `modulus` or more is already unwrapped.
    #[inline]
    fn unwrap(&self, counter: Ticks) -> Result<Ticks, Error> {
        let Some(modulus) = self.modulus.filter(|&modulus| counter.0 < modulus) else {
            return Ok(counter);
        };
        let ((first, last), wrap) = (self.counters, i128::from(modulus));
        let earliest = first + (i128::from(counter.0) - first).rem_euclid(wrap);
        if earliest + wrap <= last {
            let which = if modulus.is_power_of_two() {
                format!("{}-bit ", modulus.ilog2())
            } else {
                String::new()
            };
            return Err(Error::Ambiguous {
                value: counter.0.into(),
                cause: format!("the {which}counter wrapped and had this value more than once"),
                at_break: false,
            });
        }
        let is_before_start = earliest - last > first - (earliest - wrap);
        let nearest = earliest - if is_before_start { wrap } else { 0 };
        Ok(nearest.try_into().map_or(counter, Ticks))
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
                    "about {when} into the recording, {subject} went back, so it had this value \
                     twice"
                )
            }
            Ambiguity::AtJump(at) => {
                let when = at.map_or(String::new(), |at| {
                    format!(
                        ", about {} into the recording",
                        units::ns(at.since(self.started))
                    )
                });
                format!(
                    "it falls at a suspend, or where {} or the counter jumped{when}; see the \
                     report's events and pauses",
                    self.id.kind
                )
            }
            Ambiguity::PastUnfitted => format!(
                "it is beyond the recording, and {} or the counter jumped or stood still at that end",
                self.id.kind
            ),
        };
        Error::Ambiguous {
            value,
            cause,
            at_break: matches!(ambiguity, Ambiguity::AtJump(_)),
        }
    }
}

#[cfg(feature = "cli")]
impl Converter {
    /// All pieces, in the order in which they were recorded.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = &Segment> {
        self.stretches
            .all
            .iter()
            .flat_map(|stretch| &stretch.pieces)
    }

    /// The pieces that overlap a time on MONOTONIC.
    pub(crate) fn pieces_during(&self, during: Interval<Nanos>) -> impl Iterator<Item = &Segment> {
        let all = &self.stretches.all;
        let stretches =
            all[all.partition_point(|stretch| stretch.during.max < during.min)..].iter();
        let pieces = stretches.flat_map(move |Stretch { pieces, .. }| {
            &pieces[pieces.partition_point(|piece| piece.during.max < during.min)..]
        });
        pieces.take_while(move |piece| piece.during.min <= during.max)
    }

    /// The piece that holds, or else is nearest to, a counter value at some time `during`.
    pub(crate) fn piece_at(&self, counter: Ticks, during: Interval<Nanos>) -> Option<&Segment> {
        let location = self
            .stretches
            .locate(Axis::Counter, counter.0.into(), |stretch| {
                self.stretches.all.len() == 1 || stretch.during.overlaps(during)
            })
            .ok()?;
        Some(location.piece)
    }

    /// The pieces from one time to another, and the counter at both times. `None` if a jump lies
    /// between.
    pub(crate) fn between(&self, times: Interval<Nanos>) -> Option<(&[Segment], [Ticks; 2])> {
        let [first, last] = [times.min, times.max].map(|time| self.ticks_at(time).ok());
        let ((first, start), (last, end)) = first.zip(last)?;
        let counters = [Ticks(start.try_into().ok()?), Ticks(end.try_into().ok()?)];
        let [from, to] =
            [first, last].map(|location| first.stretch.pieces.element_offset(location.piece));
        Some((first.stretch.pieces.get(from?..=to?)?, counters))
    }
}

/// The `ticks` that `time` converts to, as a counter value.
#[inline]
fn as_counter(time: Nanos, ticks: i128) -> Result<Ticks, Error> {
    let counter = ticks.try_into().map(Ticks);
    counter.map_err(|_| beyond_counter(time.0.into(), ticks))
}

/// The error for a `value` that converts to `ticks`, which is negative or exceeds 64 bits.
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
