//! The error of times that were not read from their clock, but lie on a chord of it.
//!
//! A profiler such as `PyTorch`'s stamps its events with the CPU's counter, and reads the clock only
//! at the start and at the end. It then converts every stamp along the straight line between those
//! two readings. A time daemon bends the clock away from that line meanwhile.
//!
//! If the clock stays within a band of height `h` around some straight line, so does every chord of
//! it. A time on the chord is then within `h` of the clock, wherever the chord's ends are.

use crate::{
    base::{
        Clock, Interval, Nanos, Ticks,
        limits::{HARDEST_STEERING, SMALL_SLEW, USUAL_STEERING, traces::PAIRING_NS},
    },
    conversion::{Accuracy, Axis, Claim, Converter},
    evidence::Evidence,
};

/// Returns the error of times on a chord of `clock` whose ends lie within `span`.
pub fn error(evidence: &Evidence, clock: Clock, span: Interval<Nanos>) -> Accuracy {
    // A change of rate by `r` in the middle leaves the chord by `r * span / 4`.
    let likely_ns = SMALL_SLEW * span.width().as_f64() / 4.0;
    let likely = Accuracy::rounded_up(Claim::Estimate, likely_ns);
    let meets_span = |converter: &Converter| {
        let (first, last) = converter.span(Axis::Time);
        first <= span.max.0.into() && last >= span.min.0.into()
    };
    let converter = evidence.converter(clock, evidence.first_cpu()).ok();
    let error = match converter.filter(meets_span).map(|own| band(&own, span)) {
        None => likely,
        Some(Some(band)) if band.claim == Claim::Bound => band,
        Some(Some(band)) => band.or(likely),
        Some(None) => Accuracy::UNKNOWN,
    };
    error.widened(PAIRING_NS)
}

/// Bounds the distance between two chords of one clock. They part only by what a daemon steered between their starts, and
/// between their ends.
pub fn distance(one: Interval<Nanos>, other: Interval<Nanos>) -> Accuracy {
    let apart = one.min.since(other.min).abs() + one.max.since(other.max).abs();
    Accuracy::rounded_up(Claim::Bound, USUAL_STEERING * apart.as_f64()).widened(2 * PAIRING_NS)
}

/// Returns the height of a band that holds the clock throughout `span`. Returns `None` if the
/// counter went back, or an end of `span` cannot be placed.
fn band(converter: &Converter, span: Interval<Nanos>) -> Option<Accuracy> {
    let [start, end] = [span.min, span.max].map(|time| converter.counter(time).ok());
    let (start, end) = (start?.value, end?.value);
    if end < start {
        return None;
    }
    let slope = span.width().as_f64() / end.ticks_since(start).max(1.0);
    let mut ranges = converter.ranges();
    ranges = &ranges[ranges.partition_point(|range| range.last < start.0)..];
    ranges = &ranges[..ranges.partition_point(|range| range.first <= end.0)];
    let (mut lowest, mut highest) = (f64::INFINITY, f64::NEG_INFINITY);
    let (mut claim, mut steepest) = (None, slope);
    for (index, range) in ranges.iter().enumerate() {
        // At a jump there is a gap between two ranges, in which either one's line may hold.
        let from = ranges[..index].last().map_or(start.0, |before| before.last);
        let to = ranges.get(index + 1).map_or(end.0, |after| after.first);
        let piece = &range.piece;
        for counter in [from, to].map(Ticks) {
            let elapsed_ns = (piece.line.time(counter) - i128::from(span.min.0)) as f64;
            let above_ns = elapsed_ns - slope * counter.ticks_since(start);
            let bound_ns = if range.extrapolated {
                piece.bound_ns
            } else {
                piece.bound_at(counter)
            };
            lowest = lowest.min(above_ns - bound_ns);
            highest = highest.max(above_ns + bound_ns);
        }
        claim = claim.max(Some(converter.claim_on(piece, !range.extrapolated)));
        steepest = steepest.max(piece.line.ns_per_tick());
    }
    // The height is in this clock's nanoseconds along the chord. The clock that the times are
    // converted to may run faster, by as much as this one can be steered or was stepped back.
    let stretch = if slope > 0.0 { steepest / slope } else { 1.0 };
    let height_ns = (highest - lowest) * stretch / (1.0 - HARDEST_STEERING);
    Some(Accuracy::rounded_up(claim?, height_ns))
}
