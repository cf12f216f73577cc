//! The time in which a reply is on its way.
//!
//! A sample stands at the reply's arrival, and knows nothing of a step since the reply left. So what
//! the fit finds after a sample may have begun that much before it.

use crate::{
    base::{Span, Ticks, arithmetic::round},
    conversion::{Line, Segment},
};

/// The pieces with that allowed for, if no reply took longer than `longest`.
pub fn allow_for(pieces: &[Segment], longest: Span) -> Vec<Segment> {
    let stretches = pieces.chunk_by(|_, new| new.continues);
    let stretches: Vec<Vec<Segment>> = stretches
        .map(|stretch| shortened(widened_early(stretch, longest), longest))
        .collect();
    let mut pieces = stretches.concat();
    // No line may be carried across a jump into a stretch of which nothing is left.
    for (stretch, end) in [
        (stretches.first(), 0),
        (stretches.last(), pieces.len().saturating_sub(1)),
    ] {
        if let Some(piece) = pieces.get_mut(end)
            && stretch.is_some_and(Vec::is_empty)
        {
            piece.bound_growth = f64::INFINITY;
        }
    }
    pieces
}

pub fn before(counter: Ticks, ns: f64, line: &Line) -> Ticks {
    Ticks((counter.0).saturating_sub_signed(round(ns / line.ns_per_tick())))
}

/// The earliest that a reply left which arrived at `counter`, in a piece.
fn departure(counter: Ticks, piece: &Segment, longest: Span) -> Ticks {
    let flight_ns = longest.as_f64().min(2.0 * piece.bound_ns);
    before(counter, flight_ns, &piece.line)
}

/// What each piece allows is allowed from when its first reply left.
fn widened_early(stretch: &[Segment], longest: Span) -> Vec<Segment> {
    let mut pieces: Vec<Segment> = Vec::new();
    for piece in stretch {
        let start = departure(piece.counter_start, piece, longest);
        let mut reached = pieces.split_off(pieces.partition_point(|old| old.counter_end <= start));
        Segment::cut_among(&mut reached, start);
        for old in reached.iter_mut().filter(|old| old.counter_start >= start) {
            let early = Segment {
                counter_start: old.counter_start,
                counter_end: old.counter_end,
                ..*piece
            };
            old.bound_ns = old.bound_ns.max(early.bound_of(&old.line));
        }
        pieces.extend(reached);
        pieces.push(*piece);
    }
    pieces
}

/// A stretch up to when its last reply left, which may be before its first arrived.
fn shortened(mut pieces: Vec<Segment>, longest: Span) -> Vec<Segment> {
    let last = pieces[pieces.len() - 1];
    let end = departure(last.counter_end, &last, longest);
    pieces.truncate(pieces.partition_point(|piece| piece.counter_start < end));
    if let Some(piece) = pieces.last_mut() {
        *piece = piece.cut(end).map_or(*piece, |[head, _]| head);
        piece.bound_growth = piece.bound_growth.max(last.bound_growth);
    }
    pieces
}
