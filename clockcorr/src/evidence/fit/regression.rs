//! Weighted least squares on the means of blocks of samples.
//!
//! Block `i` has a mean counter value `x`, a mean bracket middle `y`, a mean bracket width `w` and
//! a weight `p`, the inverse of its expected variance. With `w0` the narrowest width, the model is
//!
//! ```text
//! y = a + b x + c (w - w0) + error
//! ```
//!
//! and the clock is `a + b x`. Let `by` and `bw` be the weighted slopes of `y` and `w` on `x`, `ry`
//! and `rw` what those two lines leave over, `n` the number of blocks and `Sxx = sum p (x - mean
//! x)^2`:
//!
//! ```text
//! ridge  = sum(p ry^2) / n / USUAL_WIDTH_COEFFICIENT^2
//! c      = sum(p ry rw) / (sum(p rw^2) + ridge)
//! b      = by - c bw
//! s^2    = sum(p (ry - c rw)^2) / (n - 3) * (1 + r) / (1 - r)
//! var(b) = s^2 (1 / Sxx + bw^2 / (sum(p rw^2) + ridge))
//! ```
//!
//! where `r` is the lag-1 autocorrelation of the residuals. With few blocks, `c` is zero and the
//! degrees of freedom are `n - 2`.
//!
//! Errors that last longer than a block show in the scatter of eight groups of blocks, so the 95%
//! interval is the wider of the two. The correction `c bw` rests on `c` holding over the whole run
//! as it does from block to block, so all of it is added as a further uncertainty.
//!
//! **Why blocks.** The error of a bracket's middle is not independent from sample to sample: it
//! follows cache state and load. The scatter of block means includes that, so it gives an honest
//! uncertainty where the scatter of single samples would give far too small a one.
//!
//! **Why the width.** A read does not sit in the middle of its bracket, so when a CPU slows down
//! and its brackets stretch, their middles move. The line is that of the narrowest brackets.

use super::corridor::Gate;
use crate::base::stats::student_t95;

/// Weights are integers so that sums are exact and can be subtracted from each other.
pub const WEIGHT_SCALE: f64 = (1u64 << 36) as f64;

/// The size of `c` that is expected before any sample is seen. It sets the ridge term.
const USUAL_WIDTH_COEFFICIENT: f64 = 0.25;
/// A read is inside its bracket, so the middle moves by at most half of what the width does.
const LARGEST_WIDTH_COEFFICIENT: f64 = 0.5;
/// Student's t is too wide to be of use with fewer degrees of freedom.
const FEWEST_DEGREES_OF_FREEDOM: usize = 2;
/// Estimated from a few dozen blocks, a higher autocorrelation is mostly chance. This one triples
/// the interval.
const LARGEST_AUTOCORRELATION: f64 = 0.8;
/// As few as leave Student's t of use.
const GROUPS: usize = 8;
/// With fewer blocks, the width is left out.
const BLOCKS_TO_USE_WIDTH: usize = 8;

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
        self.weighted_y = self
            .weighted_y
            .wrapping_add(weight * i128::from(low + high));
        self.weighted_width = self
            .weighted_width
            .wrapping_add(weight * i128::from(high - low));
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
    width_coefficient: f64,
    narrowest: f64,
}

impl Regression {
    pub fn through(blocks: &[Block], narrowest: f64) -> Self {
        let sum = |term: &dyn Fn(&Block) -> f64| {
            blocks
                .iter()
                .map(|block| block.weight * term(block))
                .sum::<f64>()
        };
        let weight = sum(&|_| 1.0);
        let x = sum(&|block| block.x) / weight;
        let y = sum(&|block| block.y) / weight;
        let width = sum(&|block| block.width) / weight;
        let x_squares = sum(&|block| (block.x - x).powi(2));
        let y_trend = sum(&|block| (block.x - x) * (block.y - y)) / x_squares;
        let width_trend = sum(&|block| (block.x - x) * (block.width - width)) / x_squares;
        let y_rest = |block: &Block| block.y - y - y_trend * (block.x - x);
        let width_rest = |block: &Block| block.width - width - width_trend * (block.x - x);

        // The ridge term keeps the coefficient near zero where the widths hardly vary, or explain
        // nothing.
        let uses_width = blocks.len() >= BLOCKS_TO_USE_WIDTH;
        let ridge = sum(&|block| y_rest(block).powi(2))
            / blocks.len() as f64
            / USUAL_WIDTH_COEFFICIENT.powi(2);
        let width_squares = sum(&|block| width_rest(block).powi(2)) + ridge;
        let per_width_squares = if uses_width && width_squares > 0.0 {
            width_squares.recip()
        } else {
            0.0
        };
        let width_coefficient = (sum(&|block| y_rest(block) * width_rest(block))
            * per_width_squares)
            .clamp(-LARGEST_WIDTH_COEFFICIENT, LARGEST_WIDTH_COEFFICIENT);

        let parameters = if uses_width { 3 } else { 2 };
        let freedom = blocks.len().saturating_sub(parameters);
        let mut slope_uncertainty = None;
        if freedom >= FEWEST_DEGREES_OF_FREEDOM {
            let residual = |block: &Block| {
                (y_rest(block) - width_coefficient * width_rest(block)) * block.weight.sqrt()
            };
            let residuals: Vec<f64> = blocks.iter().map(residual).collect();
            let variance = long_run_squares(&residuals) / freedom as f64;
            let slope_variance =
                variance * (x_squares.recip() + width_trend.powi(2) * per_width_squares);
            let by_blocks = student_t95(freedom) * slope_variance.sqrt();
            let rest = |block: &Block| y_rest(block) - width_coefficient * width_rest(block);
            let by_scatter = by_blocks.max(by_groups(blocks, x, rest));
            slope_uncertainty = Some(by_scatter.hypot(width_coefficient * width_trend));
        }
        Self {
            x,
            y: y - width_coefficient * (width - narrowest),
            slope: y_trend - width_coefficient * width_trend,
            slope_uncertainty,
            width_coefficient,
            narrowest,
        }
    }

    /// The line through the same point with a slope that is known from elsewhere.
    pub fn with_slope(self, slope: f64) -> Self {
        Self {
            slope,
            slope_uncertainty: None,
            ..self
        }
    }

    pub fn at(&self, x: f64) -> f64 {
        self.y + self.slope * (x - self.x)
    }

    /// How far a block is from the line, allowing for its width.
    pub fn residual(&self, block: &Block) -> f64 {
        block.y - self.width_coefficient * (block.width - self.narrowest) - self.at(block.x)
    }
}

/// The 95% interval of the slope by what a few groups of blocks leave over. `x` is the blocks' mean.
fn by_groups(blocks: &[Block], x: f64, rest: impl Fn(&Block) -> f64) -> f64 {
    if blocks.len() < 2 * GROUPS {
        return 0.0;
    }
    let (mut rest_squares, mut x_squares) = (0.0, 0.0);
    for index in 0..GROUPS {
        let group = &blocks[index * blocks.len() / GROUPS..(index + 1) * blocks.len() / GROUPS];
        let weight: f64 = group.iter().map(|block| block.weight).sum();
        let rests: f64 = group.iter().map(|block| block.weight * rest(block)).sum();
        let xs: f64 = group.iter().map(|block| block.weight * (block.x - x)).sum();
        rest_squares += rests * rests / weight;
        x_squares += xs * xs / weight;
    }
    let freedom = GROUPS - 2;
    student_t95(freedom) * (rest_squares / freedom as f64 / x_squares).sqrt()
}

/// The sum of squares, raised for their lag-1 autocorrelation as for a first-order autoregression.
fn long_run_squares(residuals: &[f64]) -> f64 {
    let squares: f64 = residuals.iter().map(|residual| residual * residual).sum();
    let products: f64 = residuals
        .array_windows()
        .map(|[one, next]| one * next)
        .sum();
    let autocorrelation = if products > 0.0 {
        (products / squares).min(LARGEST_AUTOCORRELATION)
    } else {
        0.0
    };
    squares * (1.0 + autocorrelation) / (1.0 - autocorrelation)
}
