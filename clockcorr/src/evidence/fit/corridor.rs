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

/// Coordinates up to this size cannot overflow a cross product.
pub const LIMIT: i64 = 1 << 61;

/// A vertical interval.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gate {
    pub x: i64,
    pub low: i64,
    pub high: i64,
}

impl Gate {
    /// Its low and its high end.
    #[inline]
    pub fn ends(self) -> (Point, Point) {
        let Self { x, low, high } = self;
        (Point { x, y: low }, Point { x, y: high })
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Point {
    pub x: i64,
    pub y: i64,
}

impl Point {
    /// Its height over a line through the origin.
    #[inline]
    pub fn over(self, slope: f64) -> f64 {
        self.y as f64 - slope * self.x as f64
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

    fn slope(self) -> f64 {
        let Self(a, b) = self;
        (b.y - a.y) as f64 / (b.x - a.x) as f64
    }

    fn at(self, x: i64) -> f64 {
        let Self(a, b) = self;
        a.y as f64 + (b.y - a.y) as f64 * ((x - a.x) as f64 / (b.x - a.x) as f64)
    }
}

/// The steepest and the shallowest line of a corridor with at least two gates.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extremes {
    steepest: Edge,
    shallowest: Edge,
}

impl Extremes {
    /// The least and greatest value of any line in the corridor, at an `x` not between its gates.
    pub fn range(&self, x: i64) -> (f64, f64) {
        let (a, b) = (self.steepest.at(x), self.shallowest.at(x));
        (a.min(b), a.max(b))
    }
}

#[derive(Clone, Debug)]
pub struct Corridor {
    /// The upper hull of the gates' low ends, and the lower hull of their high ends.
    lows: VecDeque<Point>,
    highs: VecDeque<Point>,
    extremes: Option<Extremes>,
    first_x: i64,
    last_x: i64,
}

impl Corridor {
    pub fn new(gate: Gate) -> Self {
        let (low, high) = gate.ends();
        Self {
            lows: [low].into(),
            highs: [high].into(),
            extremes: None,
            first_x: gate.x,
            last_x: gate.x,
        }
    }

    pub fn extremes(&self) -> Option<Extremes> {
        self.extremes
    }

    pub fn last_x(&self) -> i64 {
        self.last_x
    }

    /// Narrows the corridor by a gate to the right of all others. If no line could pass it too,
    /// returns false and changes nothing.
    #[inline]
    pub fn narrow(&mut self, gate: Gate) -> bool {
        let (low, high) = gate.ends();
        let (lowers_steepest, raises_shallowest) = match self.extremes {
            Some(Extremes {
                steepest,
                shallowest,
            }) if steepest.side(low) > 0 || shallowest.side(high) < 0 => {
                return false;
            }
            Some(Extremes {
                steepest,
                shallowest,
            }) => (steepest.side(high) < 0, shallowest.side(low) > 0),
            None => (true, true),
        };
        let extremes = self.extremes.get_or_insert_default();
        if lowers_steepest {
            extremes.steepest = Edge(tangent(&mut self.lows, high, 1), high);
        }
        if raises_shallowest {
            extremes.shallowest = Edge(tangent(&mut self.highs, low, -1), low);
        }
        if lowers_steepest {
            extend(&mut self.highs, high, -1);
        }
        if raises_shallowest {
            extend(&mut self.lows, low, 1);
        }
        self.last_x = gate.x;
        true
    }

    /// The slope of the line in its middle.
    pub fn rough_slope(&self) -> Option<f64> {
        let Extremes {
            steepest,
            shallowest,
        } = self.extremes?;
        Some(steepest.slope().midpoint(shallowest.slope()))
    }

    /// How far a line of this slope can be moved up and down within the corridor.
    pub fn clearance(&self, slope: f64) -> f64 {
        let over = |point: &Point| point.over(slope);
        self.highs.iter().map(over).fold(f64::MAX, f64::min)
            - self.lows.iter().map(over).fold(f64::MIN, f64::max)
    }

    /// How far a gate at any `x` lies from the corridor: above it if positive. Between the first
    /// and last gates the corridor is taken to be straight-sided, which errs towards zero.
    pub fn miss(&self, gate: Gate) -> Option<f64> {
        let extremes = self.extremes?;
        let (least, greatest) = if (self.first_x..self.last_x).contains(&gate.x) {
            let along = (gate.x - self.first_x) as f64 / (self.last_x - self.first_x) as f64;
            let (first, last) = (extremes.range(self.first_x), extremes.range(self.last_x));
            (
                first.0 + (last.0 - first.0) * along,
                first.1 + (last.1 - first.1) * along,
            )
        } else {
            extremes.range(gate.x)
        };
        Some((gate.low as f64 - greatest).max(0.0) + (gate.high as f64 - least).min(0.0))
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

fn extend(hull: &mut VecDeque<Point>, point: Point, bulge: i128) {
    hull.truncate(vertices_kept(|index| hull[index], hull.len(), point, bulge));
    hull.push_back(point);
}

/// How many of a hull's vertices are still on it once it is extended to `point`.
#[inline]
pub fn vertices_kept(
    vertex: impl Fn(usize) -> Point,
    mut count: usize,
    point: Point,
    bulge: i128,
) -> usize {
    while count > 1 && Edge(vertex(count - 2), point).side(vertex(count - 1)) * bulge <= 0 {
        count -= 1;
    }
    count
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// If any line passes every gate, then one through the ends of two of them does.
    fn passing_lines(gates: &[Gate]) -> Vec<Edge> {
        let ends = || {
            gates
                .iter()
                .flat_map(|gate| [gate.low, gate.high].map(|y| Point { x: gate.x, y }))
        };
        let passes = |edge: &Edge| {
            gates.iter().all(|g| {
                edge.side(Point { x: g.x, y: g.low }) <= 0
                    && edge.side(Point { x: g.x, y: g.high }) >= 0
            })
        };
        ends()
            .flat_map(|a| ends().filter(move |b| a.x < b.x).map(move |b| Edge(a, b)))
            .filter(passes)
            .collect()
    }

    proptest! {
        #[test]
        fn agrees_with_brute_force(
            shapes in prop::collection::vec((1..9i64, -12..12i64, 0..25i64), 2..14),
        ) {
            let mut gates = vec![Gate {
                x: 0,
                low: 0,
                high: 20,
            }];
            let mut corridor = Corridor::new(gates[0]);
            for (step, offset, width) in shapes {
                let x = corridor.last_x() + step;
                gates.push(Gate {
                    x,
                    low: 3 * x + offset,
                    high: 3 * x + offset + width,
                });
                let passable = !passing_lines(&gates).is_empty();
                prop_assert_eq!(corridor.narrow(gates[gates.len() - 1]), passable);
                if !passable {
                    gates.pop();
                }
            }
            for x in [0, corridor.last_x() + 5] {
                let values: Vec<f64> = passing_lines(&gates)
                    .iter()
                    .map(|edge| edge.at(x))
                    .collect();
                let (least, greatest) = corridor.extremes().unwrap().range(x);
                prop_assert!(
                    (values.iter().copied().fold(f64::MAX, f64::min) - least).abs() < 1e-9
                );
                prop_assert!(
                    (values.iter().copied().fold(f64::MIN, f64::max) - greatest).abs() < 1e-9
                );
            }
        }
    }
}
