//! What a bound must grow by when the samples between two others are removed.
//!
//! Say that the clock stays within `stray` of the chord between two samples, and that a later fit
//! with a bound `b` meets two brackets of up to some `width` on that chord. At each of those, the fit
//! is within `b + width + stray` of the chord; both are straight, so it is in between as well. There it
//! is within `b + width + 2 stray` of the clock, whatever else it was fitted to.

use crate::{
    base::{Span, Ticks},
    conversion::{ClockModel, Line, ROUNDING_NS},
    recording::observation::Sample,
};

/// `model` is that of the whole recording, and `coarseness` what a bracket is widened by in a fit.
/// `None` if the clock did not advance.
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
