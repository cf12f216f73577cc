//! How far the ends of a run's brackets are from a line, for any line.
//!
//! The farthest upper end is on the upper hull of the upper ends, and likewise below, so only those
//! two hulls are kept.

use super::corridor::{Gate, Point, vertices_kept};

/// Of a block of gates that is this small a part of the run, the slope so far can pick the two that
/// matter. A wrong pick costs about this part of a bracket.
const GATES_PER_BLOCK_GATE: u64 = 32;
const LARGEST_BLOCK: u64 = 64;

#[derive(Clone, Debug, Default)]
pub struct Reach {
    tops: Vec<Point>,
    bottoms: Vec<Point>,
    gates: u64,
    block: Option<Block>,
}

/// The highest and lowest ends so far, and their heights over a line of this slope.
#[derive(Clone, Copy, Debug)]
struct Block {
    slope: f64,
    /// The gates that it still takes.
    room: u64,
    top: (Point, f64),
    bottom: (Point, f64),
}

impl Reach {
    /// Adds a gate that is not to the left of the others.
    #[inline]
    pub fn add(&mut self, gate: Gate, slope: impl FnOnce() -> Option<f64>) {
        self.gates += 1;
        let (low, high) = gate.ends();
        if let Some(block) = &mut self.block {
            let (low_height, high_height) = (low.over(block.slope), high.over(block.slope));
            if high_height > block.top.1 {
                block.top = (high, high_height);
            }
            if low_height < block.bottom.1 {
                block.bottom = (low, low_height);
            }
            block.room -= 1;
            if block.room > 0 {
                return;
            }
        }
        self.end_block(low, high, slope);
    }

    /// Without a block, `low` and `high` are the gate's own ends.
    #[inline(never)]
    fn end_block(&mut self, low: Point, high: Point, slope: impl FnOnce() -> Option<f64>) {
        let (low, high) =
            (self.block.take()).map_or((low, high), |block| (block.bottom.0, block.top.0));
        extend(&mut self.tops, high, 1);
        extend(&mut self.bottoms, low, -1);
        let room = (self.gates / GATES_PER_BLOCK_GATE).min(LARGEST_BLOCK);
        if room > 1 {
            self.block = slope().map(|slope| Block {
                slope,
                room,
                top: (high, f64::MIN),
                bottom: (low, f64::MAX),
            });
        }
    }

    /// The greatest distance from `line` to an end of a gate.
    pub fn from(&self, line: impl Fn(f64) -> f64) -> f64 {
        let pending = self
            .block
            .iter()
            .flat_map(|block| [block.top.0, block.bottom.0]);
        let points = self
            .tops
            .iter()
            .chain(&self.bottoms)
            .copied()
            .chain(pending);
        points
            .map(|point| (point.y as f64 - line(point.x as f64)).abs())
            .fold(0.0, f64::max)
    }
}

fn extend(hull: &mut Vec<Point>, point: Point, bulge: i64) {
    if let Some(last) = hull.last().filter(|last| last.x == point.x) {
        if (point.y - last.y).signum() != bulge {
            return;
        }
        hull.pop();
    }
    let kept = vertices_kept(|index| hull[index], hull.len(), point, bulge.into());
    hull.truncate(kept);
    hull.push(point);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn agrees_with_looking_at_every_gate(
            shapes in prop::collection::vec((0..9i64, -12..12i64, 0..25i64), 1..40),
            slope in 2.0..4.0f64,
        ) {
            let (mut reach, mut x, mut farthest) = (Reach::default(), 0, 0.0_f64);
            for (step, offset, width) in shapes {
                x += step;
                let (low, high) = (3 * x + offset, 3 * x + offset + width);
                reach.add(Gate { x, low, high }, || None);
                for y in [low, high] {
                    farthest = farthest.max((y as f64 - slope * x as f64).abs());
                }
            }
            prop_assert!((reach.from(|x| slope * x) - farthest).abs() < 1e-9);
        }
    }
}
