//! The margin that thinning adds to a clock's error bound when it removes the samples between two kept
//! ones: `width + 2 * stray`.
//!
//! A sample's *bracket* is the two reads of the clock around its read of the counter, and `width` is
//! the wider of the two brackets. The *chord* joins their midpoints, and `stray` is the farthest that
//! the clock gets from the chord. A later fit with bound `b` is within `b + width + stray` of the
//! chord at both samples. The fit and the chord are straight, so the same holds between the samples.
//! There the fit is therefore within `b + width + 2 * stray` of the clock, whatever else it was
//! fitted to.

use crate::{
    base::{Span, Ticks},
    conversion::{ClockModel, Line, ROUNDING_NS},
    recording::observation::Sample,
};

/// The margin between two kept samples, or `None` if the clock did not advance. `model` is fitted to
/// the whole recording, and `coarseness` is what a fit adds to each bracket for the clock's
/// resolution.
pub fn between(from: &Sample, to: &Sample, model: &ClockModel, coarseness: Span) -> Option<Span> {
    let [start, end] = [from, to].map(|sample| sample.before.midpoint(sample.after));
    let ns_per_tick = end.since(start).as_f64() / to.counter.ticks_since(from.counter);
    let chord = Line::new(from.counter, start, ns_per_tick)?;

    let pieces = &model.pieces;
    let first = pieces.partition_point(|piece| piece.counter_end < from.counter);
    let inside = |counter: Ticks| counter.max(from.counter).min(to.counter);
    let mut stray_ns = 0.0_f64;
    for piece in &pieces[first..] {
        if piece.counter_start > to.counter {
            break;
        }
        for counter in piece.ends().map(inside) {
            stray_ns = stray_ns.max(piece.line.minus(&chord, counter).abs() + piece.bound_ns);
        }
    }
    let width = from.width().max(to.width()) + coarseness;
    Some(width + Span::rounded(2.0 * (stray_ns + ROUNDING_NS).ceil()))
}
