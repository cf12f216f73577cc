//! Steps of a server that the fit alone would not allow for.
//!
//! The fit takes a bracket for an instant, and learns from many even ones how the clock bends. An
//! exchange takes a round trip, a network's brackets are uneven, and there may be only a handful.

use std::collections::VecDeque;

use super::flight::Flights;
use crate::{
    base::Span,
    conversion::{ClockModel, ROUNDING_NS, Segment},
    evidence::HertzRange,
    recording::observation::Sample,
};

/// With no more samples than this, any gap may hold a step that passes for noise.
const HANDFUL: usize = 16;
/// The samples on each side of a gap by which it is judged.
const SIDE: usize = 8;
/// The fit may spread a step over the gaps beside it, and a wide bracket may hide which it was in.
/// So a gap is crossed from this many samples on each side.
const NEAR: usize = 2;
/// Where there are more, the fit takes them for the clock's habit.
const MOST_GAPS: usize = 768;

#[derive(Clone, Debug, Default)]
pub struct Steps {
    latest: VecDeque<Sample>,
    seen: usize,
    /// Those among the first handful of samples, and those that stand out.
    gaps: Vec<Gap>,
    /// No reply was on its way for longer.
    widest: Span,
}

impl Steps {
    /// Takes each sample that is fitted.
    pub fn push(&mut self, sample: &Sample) {
        self.widest = self.widest.max(sample.width());
        self.seen += 1;
        self.latest.push_back(*sample);
        if self.latest.len() > 2 * SIDE {
            self.latest.pop_front();
        }
        self.judge(SIDE);
    }

    /// The gap that so many samples follow.
    fn judge(&mut self, later: usize) {
        let earlier = self.latest.len().saturating_sub(later);
        let gap = Gap::between(self.latest.make_contiguous().split_at(earlier).into());
        let is_kept = |gap: &Gap| gap.stands_out || self.seen <= HANDFUL;
        if self.gaps.len() < MOST_GAPS {
            self.gaps.extend(gap.filter(is_kept));
        }
    }

    /// Each bracket may be too narrow by `resolution`, at either end.
    pub fn allow_for(mut self, model: &mut ClockModel, resolution: Span) {
        for later in 1..SIDE {
            self.judge(later);
        }
        let flights = Flights {
            longest: self.widest + resolution * 2,
            ns_per_tick: model.longest().line.ns_per_tick(),
        };
        let mut pieces = flights.allow_for(&model.pieces);
        // A step that hides in the brackets tilts a line, which then strays between two samples.
        for piece in pieces.iter_mut().chain(&mut model.segments) {
            piece.bound_ns *= 1.0 + 2.0 / self.seen.max(HANDFUL) as f64;
        }
        for gap in &self.gaps {
            if gap.stands_out || self.seen <= HANDFUL {
                let gap = gap.widened(resolution);
                gap.widen_pieces(&mut pieces, flights);
                for segment in model.segments.iter_mut().filter(|own| gap.is_in(own)) {
                    gap.widen(segment);
                }
            }
        }
        model.pieces = pieces.into();
    }
}

fn range_of([earlier, later]: &[Sample; 2]) -> HertzRange {
    HertzRange::between(earlier, later)
}

/// The time between two samples. If the server stepped once in it, then it did not between any two
/// samples on one side, and each such pair limits its rate.
#[derive(Clone, Copy, Debug)]
struct Gap {
    ends: [Sample; 2],
    /// The pair that leaves the least room for a step.
    witnesses: [Sample; 2],
    /// A rate across it is surely above those on both sides, or below them.
    stands_out: bool,
}

impl Gap {
    /// From the samples before it and those after.
    fn between(sides: [&[Sample]; 2]) -> Option<Self> {
        let ends = [*sides[0].last()?, *sides[1].first()?];
        let middles = ends.map(|end| end.before.midpoint(end.after));
        let line_hz = ends[1].counter.ticks_since(ends[0].counter)
            / middles[1].since(middles[0]).as_secs_f64();
        let room = |pair: &[Sample; 2]| {
            let range = range_of(pair);
            (range.max - line_hz).abs().max((range.min - line_hz).abs())
        };
        let by_room = |a: &[Sample; 2], b: &[Sample; 2]| room(a).total_cmp(&room(b));
        let best = sides.map(|side| pairs(side).min_by(by_room));
        let nearest = (best.iter().flatten().map(range_of)).reduce(HertzRange::hull)?;
        let narrowest_of = |side| {
            pairs(side)
                .map(|pair| range_of(&pair))
                .reduce(HertzRange::narrower)
        };
        let narrowest = (sides.into_iter().filter_map(narrowest_of)).reduce(HertzRange::hull)?;
        let around = nearest.intersect(narrowest);
        let mut across = sides[0].iter().rev().take(NEAR).flat_map(|earlier| {
            let near = sides[1].iter().take(NEAR);
            near.map(move |later| HertzRange::between(earlier, later))
        });
        Some(Self {
            ends,
            witnesses: best.into_iter().flatten().min_by(by_room)?,
            stands_out: across.any(|own| !own.intersect(around).is_possible()),
        })
    }

    fn widened(&self, by: Span) -> Self {
        Self {
            ends: self.ends.map(|sample| sample.widened(by)),
            witnesses: self.witnesses.map(|sample| sample.widened(by)),
            ..*self
        }
    }

    /// Never, if the fit found a jump here.
    fn is_in(&self, piece: &Segment) -> bool {
        let [first, last] = self.ends;
        piece.covers(first.counter.midpoint(last.counter))
    }

    /// Those in the gap, which begins as the first reply leaves the server.
    fn widen_pieces(&self, pieces: &mut Vec<Segment>, flights: Flights) {
        if !pieces.iter().any(|own| self.is_in(own)) {
            return;
        }
        let [first, last] = self.ends;
        let start = flights.departure(first.counter, first.width().as_f64());
        for counter in [start, last.counter] {
            Segment::cut_among(pieces, counter);
        }
        for piece in pieces {
            if start <= piece.counter_start && piece.counter_end <= last.counter {
                self.widen(piece);
            }
        }
    }

    /// Its bound must reach each bracket, and each as it is when carried to the other end.
    fn widen(&self, piece: &mut Segment) {
        let ([first, last], range) = (self.ends, range_of(&self.witnesses));
        let ticks = last.counter.ticks_since(first.counter);
        for hz in [range.min, range.max] {
            let gain_ns = ticks * (1e9 / hz - piece.line.ns_per_tick());
            for (sample, carried_ns) in [(first, gain_ns), (last, -gain_ns)] {
                for time in [sample.before, sample.after] {
                    let off_ns = (i128::from(time.0) - piece.line.time(sample.counter)) as f64;
                    let reach_ns = off_ns.abs().max((off_ns + carried_ns).abs());
                    piece.bound_ns = piece.bound_ns.max(reach_ns + ROUNDING_NS);
                }
            }
        }
    }
}

fn pairs(samples: &[Sample]) -> impl Iterator<Item = [Sample; 2]> {
    let with_earlier = |(index, &later)| samples[..index].iter().map(move |&own| [own, later]);
    samples.iter().enumerate().flat_map(with_earlier)
}
