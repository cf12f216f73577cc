//! How much each bracket counts in the regression.
//!
//! An undisturbed bracket has its middle within a small part of its width from the truth. A wider
//! one was held up on one side, and its middle is off by half the excess.

use super::regression::WEIGHT_SCALE;
use crate::base::{Span, arithmetic::round, stats::quantile};

/// The standard deviation of an undisturbed bracket's middle, as a share of its width.
const JITTER_PER_WIDTH: f64 = 1.0 / 16.0;
/// Times are whole nanoseconds, so no middle is known better than to about one.
const LEAST_VARIANCE_NS2: f64 = 1.0;
/// The running median of the widths moves by one part in the count of samples, down to one in this
/// many.
const MEDIAN_SETTLES_AFTER: u64 = 64;
const SEED_WIDTHS: usize = 9;

#[derive(Clone, Debug, Default)]
pub struct Weights {
    count: u64,
    /// A running median: it takes a step towards each width.
    typical_width_ns: f64,
    first_width_ns: Option<f64>,
}

impl Weights {
    /// Starts from the median of the first few widths, unless even that was held up.
    pub fn seed(&mut self, widths: impl Iterator<Item = Span>) {
        if self.first_width_ns.is_none() {
            let mut first: Vec<f64> = widths.take(SEED_WIDTHS).map(Span::as_f64).collect();
            let [low, median] = [0.25, 0.5].map(|share| quantile(&mut first, share));
            self.first_width_ns = low.zip(median).map(|(low, median)| median.min(2.0 * low));
            self.typical_width_ns = self.first_width_ns();
        }
    }

    pub fn first_width_ns(&self) -> f64 {
        self.first_width_ns.unwrap_or(0.0).max(1.0)
    }

    /// [`WEIGHT_SCALE`] over the variance expected of the next bracket's middle.
    #[inline]
    pub fn next(&mut self, width: Span) -> i64 {
        let width_ns = width.as_f64();
        self.count += 1;
        // Each sample waits for the median of the one before, so no division may be part of that.
        let (up, down) = if self.count < MEDIAN_SETTLES_AFTER {
            std::hint::cold_path();
            steps(self.count)
        } else {
            const { steps(MEDIAN_SETTLES_AFTER) }
        };
        let typical = within(
            width_ns.max(1.0),
            self.typical_width_ns * down,
            self.typical_width_ns * up,
        );
        self.typical_width_ns = typical;

        let excess = (width_ns - typical).max(0.0);
        let variance =
            LEAST_VARIANCE_NS2 + (typical * JITTER_PER_WIDTH).powi(2) + (excess / 2.0).powi(2);
        round(WEIGHT_SCALE / variance).max(1)
    }
}

/// The most that the running median is multiplied by at this count of samples, and the least.
const fn steps(count: u64) -> (f64, f64) {
    let up = 1.0 + 1.0 / count as f64;
    (up, 1.0 / up)
}

/// `f64::clamp`, without paying for NaNs and crossed limits that cannot occur.
#[inline]
pub fn within(value: f64, least: f64, most: f64) -> f64 {
    let capped = if value < most { value } else { most };
    if capped > least { capped } else { least }
}
