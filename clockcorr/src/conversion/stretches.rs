//! Finds the piece of a clock's model by which a counter value or a time is converted.
//!
//! Between two jumps, a clock is one rising function of the counter. That is a *stretch*, and it is
//! made of linear *pieces*. A jump happens somewhere between two samples, so a stretch may go on
//! past its outermost samples by a *margin*. Its *span* is the values that were sampled, and its
//! *reach* is the span with both margins.
//!
//! A value converts if it is in the span of one stretch and the reach of no other. Before the first
//! stretch and after the last, it is extrapolated. Any other value is refused, since a jump could
//! be on either side of it.

use super::{Segment, Support};
use crate::base::{
    Interval, Nanos, Span, Ticks,
    arithmetic::round,
    limits::{
        HOLE_PERIODS, LATEST_PERIODS, MUCH_NEARER, NEGLIGIBLE, QUICKEST_READ_NS, USUAL_STEERING,
    },
};

/// Whether a value is in ticks of the counter or in nanoseconds of the clock.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Axis {
    Counter,
    Time,
}

impl Axis {
    /// The value on this axis of a segment's line at `counter`.
    pub fn of(self, segment: &Segment, counter: Ticks) -> i128 {
        match self {
            Self::Counter => counter.0.into(),
            Self::Time => segment.line.time(counter),
        }
    }

    /// A length of time in this axis's unit.
    fn length(self, ns: f64, ns_per_tick: f64) -> i128 {
        match self {
            Self::Counter => round(ns / ns_per_tick).into(),
            Self::Time => round(ns).into(),
        }
    }
}

/// How the samples were taken.
#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    /// The time between two samples.
    pub period: Span,
    /// The counter's resolution.
    pub tick: Span,
    /// The usual time between the two clock readings of a sample.
    pub usual_bracket: Span,
    /// The longest such time, with the resolutions of counter and clock added.
    pub widest_bracket: Span,
}

/// A stretch along one axis.
#[derive(Clone, Debug, Default)]
struct Extent {
    /// Where each piece begins.
    starts: Vec<i128>,
    end: i128,
    /// How far the stretch may extend before its first sample, and after its last.
    margins: [i128; 2],
}

#[derive(Clone, Debug)]
pub struct Stretch {
    pub pieces: Vec<Segment>,
    /// When its first and last samples were taken, on MONOTONIC.
    pub during: Interval<Nanos>,
    extents: [Extent; 2],
}

/// The stretch and the piece by which a value is converted.
#[derive(Clone, Copy, Debug)]
pub struct Location<'a> {
    pub stretch: &'a Stretch,
    pub piece: &'a Segment,
    pub extrapolated: bool,
}

impl Location<'_> {
    #[inline]
    pub fn is_interpolated(&self) -> bool {
        !self.is_unrecorded() && self.piece.support != Support::Line
    }

    /// Whether the clock's offset from MONOTONIC is known only from long before and after the
    /// value.
    #[inline]
    pub fn is_unpolled(&self) -> bool {
        !self.extrapolated && self.piece.support == Support::Unpolled
    }

    /// Whether the value is outside the recording, or between two recordings that were joined.
    #[inline]
    pub fn is_unrecorded(&self) -> bool {
        self.extrapolated || self.piece.support == Support::Pause
    }

    /// The bound in ns at the `counter` that a time was converted to. Neighbouring lines meet only
    /// within their bounds, so that counter may be a little outside the piece without being
    /// extrapolated.
    pub fn bound_near(&self, counter: Ticks) -> f64 {
        if self.extrapolated || self.piece.bound_growth.is_finite() {
            self.piece.bound_at(counter)
        } else {
            self.piece.bound_ns
        }
    }
}

/// Why a value cannot be located.
#[derive(Clone, Copy, Debug)]
pub enum Ambiguity {
    /// It occurred in two stretches, which lasted for these times on MONOTONIC.
    Twice([Interval<Nanos>; 2]),
    /// It is at a jump. That was about this time on MONOTONIC, if a stretch reaches the value.
    AtJump(Option<Nanos>),
    /// It is outside the recording, and the samples at that end give no line to extrapolate.
    PastUnfitted,
}

impl Stretch {
    fn new(pieces: &[Segment]) -> Self {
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
                margins: [0; 2],
            }
        });
        Self {
            during: Interval {
                min: pieces[0].during.min,
                max: last.during.max,
            },
            pieces: pieces.to_vec(),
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

    /// When the first or the last sample was taken, whichever faces a value outside the stretch.
    fn nearer_end(&self, axis: Axis, value: i128) -> Nanos {
        if value < self.span(axis).0 {
            self.during.min
        } else {
            self.during.max
        }
    }

    /// Sets the margin before the stretch if `side` is 0, and after it if `side` is 1.
    fn set_margin(&mut self, axis: Axis, side: usize, length: i128) {
        self.extents[axis as usize].margins[side] = length;
    }

    /// Its first and last values, with the margins.
    fn reach(&self, axis: Axis) -> (i128, i128) {
        let ((start, end), [before, after]) =
            (self.span(axis), self.extents[axis as usize].margins);
        (start - before, end + after)
    }

    #[inline]
    fn location(&self, axis: Axis, value: i128, extrapolated: bool) -> Location<'_> {
        let after = self.extents[axis as usize]
            .starts
            .partition_point(|&start| start <= value);
        Location {
            stretch: self,
            piece: &self.pieces[after.saturating_sub(1)],
            extrapolated,
        }
    }
}

/// An entry of the index for one axis, in which stretches are sorted by the start of their reach.
#[derive(Clone, Copy, Debug)]
struct Ranked {
    start: i128,
    /// The highest end of this stretch and those ranked before it.
    farthest: i128,
    index: usize,
}

#[derive(Clone, Debug)]
pub struct Stretches {
    /// In the order in which they were recorded. Never empty.
    pub all: Vec<Stretch>,
    ranked: [Vec<Ranked>; 2],
}

impl Stretches {
    /// Groups `pieces`, of which there must be at least one, into stretches. `ran_on` tells whether
    /// the clock is known not to have gone back between two pieces.
    pub fn new(
        pieces: &[Segment],
        sampling: Sampling,
        ran_on: impl Fn(&Segment, &Segment) -> bool,
    ) -> Self {
        let joined =
            |old: &Segment, new: &Segment| new.continues && old.counter_end == new.counter_start;
        let mut stretches: Vec<Stretch> = pieces.chunk_by(joined).map(Stretch::new).collect();
        // The piece at an end may be too short to give a good rate. So it takes the rate of the
        // most certain piece, clamped to the range that its own bound allows.
        let surest = (pieces.iter()).min_by(|a, b| a.bound_growth.total_cmp(&b.bound_growth));
        let rate = |end: &Segment| {
            let (own, unsure) = (end.line.ns_per_tick(), end.bound_growth);
            let surest = surest.unwrap_or(end).line.ns_per_tick();
            surest.max(own - unsure).min(own + unsure)
        };
        for index in 1..stretches.len() {
            let (old, new) = (*stretches[index - 1].last(), stretches[index].pieces[0]);
            for axis in [Axis::Counter, Axis::Time] {
                let mut gap = JumpGap::between(&old, &new, rate(&old), &sampling, axis);
                if axis == Axis::Time && ran_on(&old, &new) {
                    gap.whole_ns = 0.0;
                }
                let advance = stretches[index].span(axis).0 - stretches[index - 1].span(axis).1;
                let [after, before] = [(&old, &new), (&new, &old)].map(|(own, other)| {
                    // A jump can come within the tick of a sample, and a line errs by its bound.
                    let tick_ns = sampling.tick.as_f64().max(rate(own));
                    let unsure_ns = match axis {
                        Axis::Counter => f64::from(tick_ns > QUICKEST_READ_NS) * tick_ns,
                        Axis::Time => other.bound_ns,
                    };
                    gap.margin(axis, advance, rate(own), unsure_ns)
                });
                stretches[index - 1].set_margin(axis, 1, after);
                stretches[index].set_margin(axis, 0, before);
            }
        }
        // A value that is just outside the recording by a line's error may really be inside.
        let last = stretches.len() - 1;
        let ends = [(0, stretches[0].pieces[0]), (last, *stretches[last].last())];
        for (side, (index, end)) in ends.into_iter().enumerate() {
            for axis in [Axis::Counter, Axis::Time] {
                stretches[index].set_margin(axis, side, axis.length(end.bound_ns, rate(&end)));
            }
        }
        Self {
            ranked: [Axis::Counter, Axis::Time].map(|axis| rank(&stretches, axis)),
            all: stretches,
        }
    }

    /// Locates `value` among the stretches that are `eligible`.
    #[inline]
    pub fn locate(
        &self,
        axis: Axis,
        value: i128,
        eligible: impl Fn(&Stretch) -> bool,
    ) -> Result<Location<'_>, Ambiguity> {
        // Most recordings have no jump, and most values lie inside them.
        if let [only] = &self.all[..]
            && eligible(only)
        {
            let (start, end) = only.span(axis);
            if (start..=end).contains(&value) {
                return Ok(only.location(axis, value, false));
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
    ) -> Result<Location<'_>, Ambiguity> {
        let mut found: Option<(&Stretch, bool)> = None;
        let ranked = &self.ranked[axis as usize];
        let begun = &ranked[..ranked.partition_point(|ranked| ranked.start <= value)];
        for ranked in begun
            .iter()
            .rev()
            .take_while(|ranked| ranked.farthest >= value)
        {
            let stretch = &self.all[ranked.index];
            if !eligible(stretch) || value > stretch.reach(axis).1 {
                continue;
            }
            let (start, end) = stretch.span(axis);
            let is_sure = (start..=end).contains(&value);
            if let Some((other, other_is_sure)) = found.replace((stretch, is_sure)) {
                let mut both = [other.during, stretch.during];
                both.sort_by_key(|during| during.min);
                return Err(if is_sure && other_is_sure {
                    Ambiguity::Twice(both)
                } else {
                    let unsure = if is_sure { other } else { stretch };
                    Ambiguity::AtJump(Some(unsure.nearer_end(axis, value)))
                });
            }
        }
        match found {
            Some((stretch, true)) => Ok(stretch.location(axis, value, false)),
            Some((stretch, false)) if !self.is_at_outer_end(stretch, axis, value) => {
                Err(Ambiguity::AtJump(Some(stretch.nearer_end(axis, value))))
            }
            _ => self.beyond(axis, value, eligible),
        }
    }

    fn is_at_outer_end(&self, stretch: &Stretch, axis: Axis, value: i128) -> bool {
        let (first, last) = self.ends();
        let end = if value < stretch.span(axis).0 {
            first
        } else {
            last
        };
        std::ptr::eq(stretch, end)
    }

    /// Locates a value that no stretch holds, by extrapolating the first stretch or the last.
    fn beyond(
        &self,
        axis: Axis,
        value: i128,
        eligible: impl Fn(&Stretch) -> bool,
    ) -> Result<Location<'_>, Ambiguity> {
        let (first, last) = self.ends();
        let before = Some(first.span(axis).0 - value).filter(|&by| by > 0 && eligible(first));
        let after = Some(value - last.span(axis).1).filter(|&by| by > 0 && eligible(last));
        let stretch = match (before, after) {
            (Some(before), Some(after)) if before * MUCH_NEARER <= after => first,
            (Some(before), Some(after)) if after * MUCH_NEARER <= before => last,
            (Some(_), Some(_)) => return Err(Ambiguity::Twice([first.during, last.during])),
            (Some(_), None) => first,
            (None, Some(_)) => last,
            (None, None) => return Err(Ambiguity::AtJump(None)),
        };
        let location = stretch.location(axis, value, true);
        if location.piece.bound_growth.is_infinite() {
            return Err(Ambiguity::PastUnfitted);
        }
        Ok(location)
    }

    /// The least and the greatest value that was sampled.
    pub fn span(&self, axis: Axis) -> (i128, i128) {
        let spans = self.all.iter().map(|stretch| stretch.span(axis));
        spans.fold((i128::MAX, i128::MIN), |all, span| {
            (all.0.min(span.0), all.1.max(span.1))
        })
    }

    /// For each jump, the times that the clock skipped or repeated, or may have.
    pub fn jumps(&self) -> impl Iterator<Item = (i128, i128)> {
        self.all.array_windows().map(|[old, new]| {
            let (end, start) = (old.span(Axis::Time).1, new.span(Axis::Time).0);
            (
                end.min(new.reach(Axis::Time).0),
                start.max(old.reach(Axis::Time).1),
            )
        })
    }

    fn ends(&self) -> (&Stretch, &Stretch) {
        (&self.all[0], &self.all[self.all.len() - 1])
    }

    /// The values at which a piece, a span or a reach begins, or has just ended. They are in no order.
    pub fn edges(&self, axis: Axis) -> impl Iterator<Item = i128> {
        self.all.iter().flat_map(move |stretch| {
            let Extent {
                starts,
                end,
                margins,
            } = &stretch.extents[axis as usize];
            starts
                .iter()
                .copied()
                .chain([starts[0] - margins[0], end + 1, end + margins[1] + 1])
        })
    }

    /// Every counter value that converts, as ascending ranges with one piece each.
    pub fn ranges(&self) -> Vec<CounterRange> {
        let edges = self.edges(Axis::Counter);
        let (first, last) = self.ends();
        let (start, end) = (first.span(Axis::Counter).0, last.span(Axis::Counter).1);
        let near = (start - end) / (MUCH_NEARER + 1);
        let mut edges: Vec<u64> = edges
            .chain(
                [start - near, end + near + 1]
                    .into_iter()
                    .filter(|_| end < start),
            )
            .filter_map(|edge| edge.try_into().ok())
            .chain([0])
            .collect();
        edges.sort_unstable();
        edges.dedup();
        let lasts = edges[1..].iter().map(|next| next - 1).chain([u64::MAX]);
        let range = |(&first, last): (&u64, u64)| {
            let location = self.locate(Axis::Counter, first.into(), |_| true).ok()?;
            Some(CounterRange {
                first,
                last,
                piece: *location.piece,
                extrapolated: location.extrapolated,
            })
        };
        edges.iter().zip(lasts).filter_map(range).collect()
    }
}

/// The time between the samples on either side of a jump.
struct JumpGap {
    /// The most that can have passed, in nanoseconds.
    longest_ns: f64,
    /// If an axis advanced by at least this many nanoseconds across the gap, it did not go back. It
    /// is infinite where that cannot be told.
    whole_ns: f64,
    /// The counter's period before the jump.
    ns_per_tick: f64,
}

impl JumpGap {
    fn between(
        old: &Segment,
        new: &Segment,
        ns_per_tick: f64,
        sampling: &Sampling,
        axis: Axis,
    ) -> Self {
        let period = sampling.period;
        // The counter at an end is a sample's own, so only the moment of its reading is uncertain.
        // A time at an end comes from the line, and has the line's bound.
        let unsure_ns = |end: &Segment| match axis {
            Axis::Counter => end.bound_ns.min(sampling.widest_bracket.as_f64()),
            Axis::Time => end.bound_ns,
        };
        // Counter and clock can differ by this much where neither has jumped.
        let noise_ns = (old.bound_ns.min(new.bound_ns)).min(sampling.usual_bracket.as_f64());
        let unsampled_ns = unsampled_ns(old, new, ns_per_tick, period);
        // It is not known just when a sample was taken if it was held up, or if the counter is slow.
        let is_held_up = |end: &Segment| end.bound_ns > NEGLIGIBLE * period.as_f64();
        let is_slow = ns_per_tick > period.as_f64() / LATEST_PERIODS;
        Self {
            longest_ns: unsampled_ns + 2.0 * (unsure_ns(old) + unsure_ns(new) + ns_per_tick),
            whole_ns: if is_held_up(old) || is_held_up(new) || is_slow {
                f64::INFINITY
            } else {
                unsampled_ns - noise_ns
            },
            ns_per_tick,
        }
    }

    /// How far a stretch may extend into the gap, on an axis that moved by `advance` across the
    /// gap. That is the whole gap if the axis may have gone back. Otherwise it is no farther than
    /// the other stretch, whose end is known to within `unsure_ns`.
    fn margin(&self, axis: Axis, advance: i128, ns_per_tick: f64, unsure_ns: f64) -> i128 {
        // The rate at the end of a stretch need not be the one that it had in the gap.
        let longest = axis.length((1.0 + USUAL_STEERING) * self.longest_ns, ns_per_tick);
        if advance > 0 && advance >= axis.length(self.whole_ns, self.ns_per_tick) {
            longest.min(advance - 1 + axis.length(unsure_ns, ns_per_tick))
        } else {
            longest
        }
    }
}

/// How many nanoseconds may have passed between the samples on either side of a jump.
///
/// The counter and MONOTONIC each give a length, and it is not known which of them jumped. The
/// longer is taken if the counter went back, or if the two differ by no more than a late sample or
/// a pause would explain. Otherwise the longer is the jump, and the shorter is taken.
fn unsampled_ns(old: &Segment, new: &Segment, ns_per_tick: f64, period: Span) -> f64 {
    let by_counter = new.counter_start.ticks_since(old.counter_end) * ns_per_tick;
    let by_clock = new.during.min.since(old.during.max).as_f64();
    let (shorter, longer) = (by_counter.min(by_clock), by_counter.max(by_clock));
    let has_paused = shorter > LATEST_PERIODS * period.as_f64();
    let is_possible = by_counter < 0.0
        || longer - shorter <= LATEST_PERIODS * period.as_f64()
        || (has_paused && longer <= HOLE_PERIODS as f64 * shorter);
    (if is_possible { longer } else { shorter }).max(0.0)
}

fn rank(stretches: &[Stretch], axis: Axis) -> Vec<Ranked> {
    let mut ranked = Vec::new();
    for (index, stretch) in stretches.iter().enumerate() {
        let (start, farthest) = stretch.reach(axis);
        ranked.push(Ranked {
            start,
            farthest,
            index,
        });
    }
    ranked.sort_by_key(|ranked| ranked.start);
    for index in 1..ranked.len() {
        ranked[index].farthest = ranked[index].farthest.max(ranked[index - 1].farthest);
    }
    ranked
}

/// The counter values from `first` to `last` inclusive, which one piece converts.
#[derive(Clone, Copy, Debug)]
pub struct CounterRange {
    pub first: u64,
    pub last: u64,
    pub piece: Segment,
    pub extrapolated: bool,
}
