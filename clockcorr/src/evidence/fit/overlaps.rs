//! Extends each piece's bound a little way into its neighbours, as the last stage of a fit.
//!
//! A *piece* is a range of the counter with one line and one error bound. A bound that is estimated
//! from the samples, or that bridges a small jump, covers an unseen step between two samples. Such
//! a step can reach past those samples: it may have come within the tick of one, or be a counter
//! that went back and repeated later values. It reaches no farther than its own size, which is
//! within the bound.

use super::{Fitted, LimitSource};
use crate::{
    base::{Span, arithmetic::round},
    conversion::Segment,
};

pub fn overlap_pieces(fitted: &mut Fitted) {
    if fitted.bridges.is_empty() && !fitted.limits.contains_key(&LimitSource::Samples) {
        return;
    }
    // A server's step reaches back by a round trip, and its pieces already allow for that.
    for model in (fitted.models.iter_mut()).filter(|model| !model.clock.is_server()) {
        let mut parts = Vec::new();
        for stretch in model.pieces.chunk_by(|_, next| next.continues) {
            for (index, piece) in stretch.iter().enumerate() {
                let neighbours = [stretch[..index].last(), stretch.get(index + 1)];
                push_parts(&mut parts, piece, neighbours, fitted.period);
            }
        }
        model.pieces = parts.into();
    }
}

/// Appends `piece` in up to three parts. Next to a neighbour with a wider bound, the nearest
/// `min(that bound, period)` ns get that bound. A counter is assumed not to go back unseen by more
/// than one sampling `period`.
fn push_parts(
    parts: &mut Vec<Segment>,
    piece: &Segment,
    neighbours: [Option<&Segment>; 2],
    period: Span,
) {
    let [(head, head_ns), (tail, tail_ns)] = neighbours.map(|neighbour| {
        let is_wider =
            |own: &&Segment| own.support.gives_bound() && own.bound_ns > piece.bound_ns.ceil();
        neighbour.filter(is_wider).map_or((0, 0.0), |wider| {
            let ticks = wider.bound_ns.min(period.as_f64()) / piece.line.ns_per_tick();
            (round(ticks.ceil()), wider.bound_ns)
        })
    });
    let (head, tail) = (
        piece.counter_start.plus(head),
        piece.counter_end.plus(-tail),
    );
    let mut push = |mut part: Segment| {
        let by_head = f64::from(part.counter_start < head) * head_ns;
        let by_tail = f64::from(part.counter_end > tail) * tail_ns;
        part.bound_ns = part.bound_ns.max(by_head).max(by_tail);
        parts.push(part);
    };
    let mut rest = *piece;
    for edge in [head.min(tail), head.max(tail)] {
        if let Some([before, after]) = rest.cut(edge) {
            push(before);
            rest = after;
        }
    }
    push(rest);
}
