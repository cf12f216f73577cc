//! Weighted least squares on the means of blocks of samples.
//!
//! The error of a bracket's middle is not independent from sample to sample: it follows cache state
//! and load. The scatter of block means includes that, so it gives an honest uncertainty where the
//! scatter of single samples would give far too small a one.
//!
//! Much of that error shows in the width. A read does not sit in the middle of its bracket, so when a
//! CPU slows down and its brackets stretch, their middles move. The width is therefore a second
//! variable of the regression, and the line is that of the narrowest brackets.

use super::corridor::Gate;
use crate::base::stats::student_t95;

/// Weights are integers so that sums are exact and can be subtracted from each other.
pub const WEIGHT_SCALE: f64 = (1u64 << 36) as f64;

/// How far a middle is expected to move for each nanosecond of width, before the samples have had their
/// say. It cannot move by more than a half.
const USUAL_LEAN: f64 = 0.25;
/// With fewer blocks, the width is left out.
const BLOCKS_TO_LEAN: usize = 8;

/// Running totals over samples.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sums {
    pub samples: u64,
    weight: i128,
    weighted_x: i128,
    /// Of `low + high`, which is twice the middle.
    weighted_y: i128,
    weighted_width: i128,
}

/// The weighted mean of some consecutive samples.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    x: f64,
    y: f64,
    width: f64,
    weight: f64,
}

impl Sums {
    #[inline]
    pub fn add(&mut self, Gate { x, low, high }: Gate, weight: i64) {
        let weight = i128::from(weight);
        self.samples += 1;
        self.weight += weight;
        self.weighted_x = self.weighted_x.wrapping_add(weight * i128::from(x));
        self.weighted_y = self.weighted_y.wrapping_add(weight * i128::from(low + high));
        self.weighted_width = self.weighted_width.wrapping_add(weight * i128::from(high - low));
    }

    /// The samples added since `earlier`.
    pub fn since(&self, earlier: &Self) -> Block {
        let weight = (self.weight - earlier.weight) as f64;
        Block {
            x: self.weighted_x.wrapping_sub(earlier.weighted_x) as f64 / weight,
            y: self.weighted_y.wrapping_sub(earlier.weighted_y) as f64 / (2.0 * weight),
            width: self.weighted_width.wrapping_sub(earlier.weighted_width) as f64 / weight,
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
    /// A point of the line.
    x: f64,
    y: f64,
    pub slope: f64,
    /// The 95% interval of the slope, if there were blocks enough to tell.
    pub slope_uncertainty: Option<f64>,
    /// How far a middle moves for each nanosecond that its bracket is wider than the narrowest.
    lean: f64,
    narrowest: f64,
}

impl Regression {
    pub fn through(blocks: &[Block], narrowest: f64) -> Self {
        let sum =
            |term: &dyn Fn(&Block) -> f64| blocks.iter().map(|block| block.weight * term(block)).sum::<f64>();
        let weight = sum(&|_| 1.0);
        let [x, y, width] = [sum(&|b| b.x), sum(&|b| b.y), sum(&|b| b.width)].map(|total| total / weight);
        let spread = sum(&|b| (b.x - x).powi(2));
        let y_trend = sum(&|b| (b.x - x) * (b.y - y)) / spread;
        let width_trend = sum(&|b| (b.x - x) * (b.width - width)) / spread;
        // What the trends leave of each.
        let y_rest = |b: &Block| b.y - y - y_trend * (b.x - x);
        let width_rest = |b: &Block| b.width - width - width_trend * (b.x - x);

        // The prior keeps the lean near zero where the widths hardly vary, or explain nothing.
        let leans = blocks.len() >= BLOCKS_TO_LEAN;
        let prior = sum(&|b| y_rest(b).powi(2)) / blocks.len() as f64 / USUAL_LEAN.powi(2);
        let evidence = sum(&|b| width_rest(b).powi(2)) + prior;
        let per_evidence = if leans && evidence > 0.0 { evidence.recip() } else { 0.0 };
        let lean = (sum(&|b| y_rest(b) * width_rest(b)) * per_evidence).clamp(-0.5, 0.5);

        let freedom = blocks.len().checked_sub(2 + usize::from(leans)).filter(|&freedom| freedom > 1);
        let slope_uncertainty = freedom.map(|freedom| {
            let residuals: Vec<f64> =
                blocks.iter().map(|b| (y_rest(b) - lean * width_rest(b)) * b.weight.sqrt()).collect();
            let variance = long_run_squares(&residuals) / freedom as f64;
            student_t95(freedom) * (variance * (spread.recip() + width_trend.powi(2) * per_evidence)).sqrt()
        });
        let slope = y_trend - lean * width_trend;
        Self { x, y: y - lean * (width - narrowest), slope, slope_uncertainty, lean, narrowest }
    }

    pub fn at(&self, x: f64) -> f64 {
        self.y + self.slope * (x - self.x)
    }

    /// How far a block is from the line, allowing for its width.
    pub fn residual(&self, block: &Block) -> f64 {
        block.y - self.lean * (block.width - self.narrowest) - self.at(block.x)
    }
}

/// The sum of squares, raised by what the likeness of neighbours says of slow wander, as for a
/// first-order autoregression.
fn long_run_squares(residuals: &[f64]) -> f64 {
    const MOST_ALIKE: f64 = 0.8;
    let squares: f64 = residuals.iter().map(|residual| residual * residual).sum();
    let products: f64 = residuals.array_windows().map(|[one, next]| one * next).sum();
    let likeness = if products > 0.0 { (products / squares).min(MOST_ALIKE) } else { 0.0 };
    squares * (1.0 + likeness) / (1.0 - likeness)
}
