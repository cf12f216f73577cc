//! The time in which a reply is on its way.
//!
//! A sample stands at the reply's arrival, and knows nothing of a step since the reply left. So what
//! the fit finds after a sample may have begun that much before it.

use crate::{
    base::{Span, Ticks, arithmetic::round},
    conversion::Segment,
};

#[derive(Clone, Copy, Debug)]
pub struct Flights {
    /// No reply was on its way for longer.
    pub longest: Span,
    /// The usual one. A piece across a step is far steeper, and would make a flight too few ticks.
    pub ns_per_tick: f64,
}

impl Flights {
    pub fn allow_for(self, pieces: &[Segment]) -> Vec<Segment> {
        let stretches = pieces.chunk_by(|_, new| new.continues);
        let stretches: Vec<Vec<Segment>> = stretches
            .map(|stretch| self.shortened(self.widened_early(stretch)))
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

    /// The earliest that a reply left, if its bracket is no wider than `width_ns`.
    pub fn departure(self, arrival: Ticks, width_ns: f64) -> Ticks {
        let ticks = self.longest.as_f64().min(width_ns) / self.ns_per_tick;
        Ticks((arrival.0).saturating_sub_signed(round(ticks)))
    }

    /// What each piece allows is allowed from when its first reply left.
    fn widened_early(self, stretch: &[Segment]) -> Vec<Segment> {
        let mut pieces: Vec<Segment> = Vec::new();
        for piece in stretch {
            let start = self.departure(piece.counter_start, 2.0 * piece.bound_ns);
            let unreached = pieces.partition_point(|old| old.counter_end <= start);
            let mut reached = pieces.split_off(unreached);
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
    fn shortened(self, mut pieces: Vec<Segment>) -> Vec<Segment> {
        let last = pieces[pieces.len() - 1];
        let end = self.departure(last.counter_end, 2.0 * last.bound_ns);
        pieces.truncate(pieces.partition_point(|piece| piece.counter_start < end));
        if let Some(piece) = pieces.last_mut() {
            *piece = piece.cut(end).map_or(*piece, |[head, _]| head);
            piece.bound_growth = piece.bound_growth.max(last.bound_growth);
        }
        pieces
    }
}
