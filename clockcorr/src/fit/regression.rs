//! Weighted least squares on the means of blocks of samples.
//!
//! The error of a bracket's middle is not independent from sample to sample: it follows cache state
//! and load. The scatter of block means includes that, so it gives an honest uncertainty where the
//! scatter of single samples would give far too small a one.

use crate::stats::student_t95;

/// Weights are integers so that sums are exact and can be subtracted from each other.
pub const WEIGHT_SCALE: f64 = (1u64 << 36) as f64;

/// Running totals over samples.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sums {
    pub samples: u64,
    weight: i128,
    weighted_x: i128,
    /// Of `low + high`, which is twice the middle.
    weighted_y: i128,
}

/// The weighted mean of some consecutive samples.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub x: f64,
    pub y: f64,
    weight: f64,
}

impl Sums {
    #[inline]
    pub fn add(&mut self, x: i64, low_plus_high: i64, weight: i64) {
        let weight = i128::from(weight);
        self.samples += 1;
        self.weight += weight;
        self.weighted_x = self.weighted_x.wrapping_add(weight * i128::from(x));
        self.weighted_y = self.weighted_y.wrapping_add(weight * i128::from(low_plus_high));
    }

    /// The samples added since `earlier`.
    pub fn since(&self, earlier: &Self) -> Block {
        let weight = (self.weight - earlier.weight) as f64;
        Block {
            x: self.weighted_x.wrapping_sub(earlier.weighted_x) as f64 / weight,
            y: self.weighted_y.wrapping_sub(earlier.weighted_y) as f64 / (2.0 * weight),
            weight,
        }
    }
}

impl Block {
    /// The standard error that the widths of its brackets lead one to expect of `y`.
    pub fn expected_error(&self) -> f64 {
        (WEIGHT_SCALE / self.weight).sqrt()
    }
}

pub struct Regression {
    mean: Block,
    pub slope: f64,
    /// The 95% interval of the slope, if there were blocks enough to tell.
    pub slope_uncertainty: Option<f64>,
}

impl Regression {
    pub fn through(blocks: &[Block]) -> Self {
        let sum =
            |term: &dyn Fn(&Block) -> f64| blocks.iter().map(|block| block.weight * term(block)).sum::<f64>();
        let weight = sum(&|_| 1.0);
        let mean = Block { x: sum(&|b| b.x) / weight, y: sum(&|b| b.y) / weight, weight };
        let spread = sum(&|b| (b.x - mean.x).powi(2));
        let slope = sum(&|b| (b.x - mean.x) * (b.y - mean.y)) / spread;
        let line = Self { mean, slope, slope_uncertainty: None };
        let slope_uncertainty = blocks.len().checked_sub(2).filter(|&freedom| freedom > 1).map(|freedom| {
            let variance = sum(&|b| (b.y - line.at(b.x)).powi(2)) / freedom as f64;
            student_t95(freedom) * (variance / spread).sqrt()
        });
        Self { slope_uncertainty, ..line }
    }

    pub fn at(&self, x: f64) -> f64 {
        self.mean.y + self.slope * (x - self.mean.x)
    }
}
