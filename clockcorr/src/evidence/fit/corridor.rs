//! The lines that pass through every interval of a sequence, kept in amortised constant time and
//! exact integers (O'Rourke, "An on-line algorithm for fitting straight lines between data
//! ranges", 1981).
//!
//! A gate is an interval from `low` to `high` at some `x`. The corridor is the set of lines with
//!
//! ```text
//! low[i] <= a + b x[i] <= high[i]      for every gate i
//! ```
//!
//! Over all pairs of gates with `x[i] < x[j]`, its slopes `b` run
//!
//! ```text
//! from  max (low[j] - high[i]) / (x[j] - x[i])     the shallowest line
//! to    min (high[j] - low[i]) / (x[j] - x[i])     the steepest line
//! ```
//!
//! Outside the gates' span, every line of the corridor lies between those two. So a new gate on the
//! right closes the corridor exactly when it lies above the steepest or below the shallowest. If it
//! only cuts one of them, that line's new left point is on a convex hull of the earlier gates'
//! ends, and the hulls are all that has to be kept.

use std::collections::VecDeque;

#[cfg(feature = "capture")]
use crate::base::limits::NEIGHBOURS;
use crate::{
    base::{Span, arithmetic::saturate},
    recording::observation::Sample,
};

/// Coordinates up to this size cannot overflow a cross product.
pub const LIMIT: i64 = 1 << 61;

/// A point in ticks (`x`) and ns (`y`), relative to an origin sample's `counter` and `before`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Point {
    x: i64,
    y: i64,
}

impl Point {
    fn new(x: i64, y: i64) -> Self {
        let [x, y] = [x, y].map(|value| value.clamp(-LIMIT, LIMIT));
        Self { x, y }
    }

    /// The low and the high end of a bracket. Samples before the `origin` are mirrored to after it.
    #[inline]
    pub fn ends_of(sample: &Sample, origin: &Sample) -> (Self, Self) {
        let x = saturate(sample.counter.since(origin.counter).abs());
        let [low, high] = [sample.before, sample.after].map(|end| end.since(origin.before).0);
        (Self::new(x, low), Self::new(x, high))
    }

    pub fn plus(self, other: Self) -> Self {
        Self::new(self.x + other.x, self.y + other.y)
    }

    /// Converts the point to a sample whose bracket has no width.
    pub fn as_sample(self, origin: &Sample) -> Sample {
        let time = origin.before.plus(Span(self.y));
        Sample {
            counter: origin.counter.plus(self.x),
            before: time,
            after: time,
            ..*origin
        }
    }
}

/// A line through two points, the first to the left of the second.
#[derive(Clone, Copy, Debug, Default)]
struct Edge(Point, Point);

impl Edge {
    /// Positive if `point` is above the line, negative if below.
    #[inline]
    fn side(self, point: Point) -> i128 {
        let Self(a, b) = self;
        i128::from(b.x - a.x) * i128::from(point.y - a.y)
            - i128::from(b.y - a.y) * i128::from(point.x - a.x)
    }
}

/// Counts how many of the samples, from the first on, have one line through all their brackets
/// (`before..=after`). The counter must rise throughout, or fall throughout.
pub fn straight_length<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> usize {
    let mut samples = samples.into_iter();
    let Some(origin) = samples.next() else {
        return 0;
    };
    let (low, high) = Point::ends_of(origin, origin);
    let mut corridor = Corridor {
        lows: [low].into(),
        highs: [high].into(),
        extremes: None,
    };
    let gates = samples.map(|sample| Point::ends_of(sample, origin));
    1 + gates
        .take_while(|&(low, high)| corridor.narrow(low, high))
        .count()
}

/// Whether there are over `2 * NEIGHBOURS` samples, and one line passes through all their brackets.
#[cfg(feature = "capture")]
pub fn is_straight(samples: &[Sample]) -> bool {
    samples.len() > 2 * NEIGHBOURS && straight_length(samples) == samples.len()
}

struct Corridor {
    /// The upper hull of the gates' low ends, and the lower hull of their high ends.
    lows: VecDeque<Point>,
    highs: VecDeque<Point>,
    /// The steepest and the shallowest line, once there are two gates.
    extremes: Option<(Edge, Edge)>,
}

impl Corridor {
    /// Narrows the corridor by a gate to the right of all others. Returns whether any line is left.
    #[inline]
    fn narrow(&mut self, low: Point, high: Point) -> bool {
        let (mut lowers_steepest, mut raises_shallowest) = (true, true);
        if let Some((steepest, shallowest)) = self.extremes {
            if steepest.side(low) > 0 || shallowest.side(high) < 0 {
                return false;
            }
            (lowers_steepest, raises_shallowest) =
                (steepest.side(high) < 0, shallowest.side(low) > 0);
        }
        let (steepest, shallowest) = self.extremes.get_or_insert_default();
        if lowers_steepest {
            *steepest = Edge(tangent(&mut self.lows, high, 1), high);
        }
        if raises_shallowest {
            *shallowest = Edge(tangent(&mut self.highs, low, -1), low);
        }
        if lowers_steepest {
            extend_hull(&mut self.highs, high, -1);
        }
        if raises_shallowest {
            extend_hull(&mut self.lows, low, 1);
        }
        true
    }
}

/// The vertex at which a line from `target` touches a hull that bulges up (`bulge` 1) or down (-1).
/// Vertices left of it can never be touched again, and are dropped.
fn tangent(hull: &mut VecDeque<Point>, target: Point, bulge: i128) -> Point {
    while hull.len() > 1 && Edge(hull[0], target).side(hull[1]) * bulge >= 0 {
        hull.pop_front();
    }
    hull[0]
}

/// Adds a point that is not to the left of the others to a hull that bulges up (1) or down (-1).
#[inline]
pub fn extend_hull(hull: &mut VecDeque<Point>, point: Point, bulge: i128) {
    if let Some(last) = hull.back().filter(|last| last.x == point.x) {
        if i128::from(point.y - last.y) * bulge <= 0 {
            return;
        }
        hull.pop_back();
    }
    while let count @ 2.. = hull.len()
        && Edge(hull[count - 2], point).side(hull[count - 1]) * bulge <= 0
    {
        hull.pop_back();
    }
    hull.push_back(point);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::{Nanos, Ticks};

    /// If any line passes every gate, then one through the ends of two of them does.
    fn is_passable(samples: &[Sample]) -> bool {
        let gates = || samples.iter().map(|own| Point::ends_of(own, &samples[0]));
        let ends = || gates().flat_map(<[Point; 2]>::from);
        let passes =
            |edge: Edge| gates().all(|(low, high)| edge.side(low) <= 0 && edge.side(high) >= 0);
        ends().any(|a| ends().any(|b| a.x < b.x && passes(Edge(a, b))))
    }

    proptest! {
        #[test]
        fn agrees_with_brute_force(
            shapes in prop::collection::vec((1..9i64, -12..12i64, 0..25i64), 2..14),
        ) {
            let (mut samples, mut x) = (Vec::new(), 0);
            for (step, offset, width) in shapes {
                x += step;
                samples.push(Sample {
                    counter: Ticks(0).plus(x),
                    before: Nanos(3 * x + offset),
                    after: Nanos(3 * x + offset + width),
                    ..Sample::default()
                });
            }
            let forwards = (2..=samples.len()).rfind(|&count| is_passable(&samples[..count]));
            prop_assert_eq!(Some(straight_length(&samples)), forwards);
            let backwards =
                (2..=samples.len()).rfind(|&count| is_passable(&samples[samples.len() - count..]));
            prop_assert_eq!(Some(straight_length(samples.iter().rev())), backwards);
        }
    }
}
