//! The highest and lowest that a clock can have been along a merged segment. With it, a bound does
//! not pay again at each merge for the lines that the segment had before.

use crate::{
    base::{
        Ticks,
        arithmetic::{round, saturate},
    },
    conversion::{Line, ROUNDING_NS, Segment},
};

/// An outline with more corners than this on a side is given up for the segment's own.
const MAX_CORNERS: usize = 32;

#[derive(Clone, Copy, Debug)]
struct Corner {
    counter: Ticks,
    time: i128,
}

/// The upper and the lower convex hull.
#[derive(Clone, Debug)]
pub struct Outline([Vec<Corner>; 2]);

const SIGNS: [f64; 2] = [1.0, -1.0];

impl Corner {
    fn over(self, line: &Line) -> f64 {
        saturate(self.time - line.time(self.counter)) as f64
    }
}

impl Outline {
    pub fn of(segment: &Segment) -> Self {
        Self(SIGNS.map(|sign| {
            let offset = i128::from(round(sign * segment.bound_ns.ceil()));
            let corner = |counter| Corner {
                counter,
                time: segment.line.time(counter) + offset,
            };
            segment.ends().map(corner).to_vec()
        }))
    }

    /// Of `parts` that follow each other, and that `whole` was merged from.
    pub fn joined(parts: &[&Self], whole: &Segment) -> Self {
        let hulls = [0, 1].map(|side| {
            let mut hull: Vec<Corner> = Vec::new();
            for &corner in parts.iter().flat_map(|part| &part.0[side]) {
                while let [.., first, middle] = hull[..]
                    && is_inside(first, middle, corner, SIGNS[side], &whole.line)
                {
                    hull.pop();
                }
                hull.push(corner);
            }
            hull
        });
        if hulls.iter().any(|hull| hull.len() > MAX_CORNERS) {
            let bound_ns = Self(hulls).bound_of(&whole.line);
            return Self::of(&Segment { bound_ns, ..*whole });
        }
        Self(hulls)
    }

    pub fn bound_of(&self, line: &Line) -> f64 {
        let corners = self.0.iter().flatten();
        corners.fold(0.0_f64, |most, corner| most.max(corner.over(line).abs())) + ROUNDING_NS
    }
}

/// Whether `middle` is no farther out than the chord from `first` to `last`.
fn is_inside(first: Corner, middle: Corner, last: Corner, sign: f64, line: &Line) -> bool {
    let along = middle.counter.ticks_since(first.counter) / last.counter.ticks_since(first.counter);
    let chord = first.over(line) + along * (last.over(line) - first.over(line));
    sign * (middle.over(line) - chord) <= 0.0
}
