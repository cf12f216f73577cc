//! Estimates a clock's rate and its 95% interval, by weighted least squares on the means of blocks
//! of consecutive samples. A sample's *bracket* is the interval in which the clock lay at its
//! counter value.
//!
//! Block `i` has a mean counter value `x`, a mean bracket middle `y`, a mean bracket width `w` and
//! a weight `p`, the inverse of its expected variance. The model is
//!
//! ```text
//! y = a + b x + c w + error
//! ```
//!
//! and the clock's rate is `b`. Let `by` and `bw` be the weighted slopes of `y` and `w` on `x`,
//! `ry` and `rw` what those two lines leave over, `n` the number of blocks and
//! `Sxx = sum p (x - mean x)^2`:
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
//! and its brackets stretch, their middles move, which would look like a rate.

use crate::{
    base::{Nanos, Span, Ticks, stats::student_t95},
    recording::observation::Sample,
};

/// A regression has between this many blocks and twice as many, if there are samples enough.
pub const BLOCKS: usize = 16;
/// The weight of a sample that is to count only where there is no other. It is left out of the
/// number of samples.
pub const LEAST_WEIGHT: f32 = 1e-20;
/// The standard deviation of an undisturbed bracket's middle, as a share of its width.
const JITTER_PER_WIDTH: f64 = 1.0 / 16.0;
/// A read is inside its bracket, so the middle moves by at most half of what the width does. Half
/// of that is expected before any sample is seen, which sets the ridge term.
const LARGEST_WIDTH_COEFFICIENT: f64 = 0.5;
const USUAL_WIDTH_COEFFICIENT: f64 = LARGEST_WIDTH_COEFFICIENT / 2.0;
/// The cap on `r`, since a higher estimate from a few dozen blocks is mostly chance. At the cap the
/// interval is tripled.
const LARGEST_AUTOCORRELATION: f64 = 0.8;
/// The fewest groups for which Student's t is of use. With fewer blocks than this, `c` is zero.
const GROUPS: usize = BLOCKS / 2;

/// Returns a sample's weight, `1 / (1 + (usual / 16)^2 + (excess / 2)^2)`, where `excess` is how
/// much wider than usual its bracket is. Such a read was delayed on one side, so its middle is off
/// by half that.
#[inline]
#[expect(clippy::cast_possible_truncation, reason = "a weight needs few digits")]
pub fn weight(width_ns: f64, usual_ns: f64) -> f32 {
    let excess_ns = (width_ns - usual_ns).max(0.0);
    let variance = 1.0 + (usual_ns * JITTER_PER_WIDTH).powi(2) + (excess_ns / 2.0).powi(2);
    (variance as f32).recip().max(2.0 * LEAST_WEIGHT)
}

/// A sample with its weight, and with what the later stages need to know of its origin.
#[derive(Clone, Copy, Debug)]
pub struct Weighted {
    /// The sample, widened by the resolutions of clock and counter so that it surely contains the
    /// clock.
    pub sample: Sample,
    /// The sample's sequence number among those of all CPUs. It wraps.
    pub place: u32,
    pub weight: f32,
    /// Whether the stability statistics use it.
    pub is_for_phase: bool,
    /// Whether a table's counter is lower here than in that CPU's row before. It has then jumped,
    /// however wide the brackets are.
    pub went_back: bool,
}

/// The weighted mean of some consecutive samples.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    /// The origin: `x` is in ticks from this sample's counter, and `y` in ns from its bracket's
    /// middle.
    pub first: Sample,
    /// How many samples weigh more than [`LEAST_WEIGHT`].
    pub samples: u64,
    all_samples: u64,
    x: f64,
    y: f64,
    width: f64,
    weight: f64,
}

impl Block {
    pub fn single(sample: &Sample, weight: f64) -> Self {
        Self {
            first: *sample,
            samples: 1,
            all_samples: 1,
            x: 0.0,
            y: 0.0,
            width: sample.width().as_f64(),
            weight,
        }
    }

    /// Averages the samples, of which there must be at least one.
    pub fn of(samples: &[Weighted]) -> Self {
        let first = samples[0].sample;
        let (mut x, mut y, mut width, mut total) = (0.0, 0.0, 0.0, 0.0);
        for Weighted { sample, weight, .. } in samples {
            let weight = f64::from(*weight);
            x += weight * sample.counter.ticks_since(first.counter);
            y += weight * sample.middle_since(&first);
            width += weight * sample.width().as_f64();
            total += weight;
        }
        Self {
            first,
            samples: samples
                .iter()
                .filter(|own| own.weight > LEAST_WEIGHT)
                .count() as u64,
            all_samples: samples.len() as u64,
            x: x / total,
            y: y / total,
            width: width / total,
            weight: total,
        }
    }

    /// The same block, relative to another sample.
    fn relative_to(&self, first: &Sample) -> Self {
        Self {
            first: *first,
            x: self.x + self.first.counter.ticks_since(first.counter),
            y: self.y + self.first.middle_since(first),
            ..*self
        }
    }

    pub fn absorb(&mut self, other: &Self) {
        let other = other.relative_to(&self.first);
        self.samples += other.samples;
        self.all_samples += other.all_samples;
        self.weight += other.weight;
        let share = other.weight / self.weight;
        self.x += share * (other.x - self.x);
        self.y += share * (other.y - self.y);
        self.width += share * (other.width - self.width);
    }

    /// The time at a counter value, on the line of this slope through the block's mean.
    pub fn carried_to(&self, counter: Ticks, slope: f64) -> Nanos {
        let ticks = counter.ticks_since(self.first.counter) - self.x;
        let ns = self.first.width().as_f64() / 2.0 + self.y + slope * ticks;
        self.first.before.plus(Span::rounded(ns))
    }
}

/// Merges neighbouring blocks into at most `2 * BLOCKS` of about equal size.
pub fn regrouped(blocks: &[Block]) -> Vec<Block> {
    let samples: u64 = blocks.iter().map(|block| block.all_samples).sum();
    let size = samples.div_ceil(2 * BLOCKS as u64);
    let mut groups: Vec<Block> = Vec::new();
    for block in blocks {
        match groups.last_mut() {
            Some(group) if group.all_samples < size => group.absorb(block),
            _ => groups.push(*block),
        }
    }
    groups
}

/// The clock's rate in nanoseconds per tick, and its 95% interval if there are blocks enough to
/// tell.
pub fn slope(blocks: &[Block]) -> (f64, Option<f64>) {
    let relative = blocks
        .iter()
        .map(|block| block.relative_to(&blocks[0].first));
    let blocks: Vec<Block> = relative.collect();
    let sum = |term: &dyn Fn(&Block) -> f64| {
        let terms = blocks.iter().map(|block| block.weight * term(block));
        terms.sum::<f64>()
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
    let uses_width = blocks.len() >= GROUPS;
    let ridge =
        sum(&|block| y_rest(block).powi(2)) / blocks.len() as f64 / USUAL_WIDTH_COEFFICIENT.powi(2);
    let width_squares = sum(&|block| width_rest(block).powi(2)) + ridge;
    let per_width_squares = if uses_width && width_squares > 0.0 {
        width_squares.recip()
    } else {
        0.0
    };
    let width_coefficient = (sum(&|block| y_rest(block) * width_rest(block)) * per_width_squares)
        .clamp(-LARGEST_WIDTH_COEFFICIENT, LARGEST_WIDTH_COEFFICIENT);
    let slope = y_trend - width_coefficient * width_trend;

    // With one degree of freedom, Student's t is too wide to be of use.
    let freedom = blocks.len().saturating_sub(if uses_width { 3 } else { 2 });
    if freedom < 2 {
        return (slope, None);
    }
    let rest = |block: &Block| y_rest(block) - width_coefficient * width_rest(block);
    let residuals = blocks.iter().map(|block| rest(block) * block.weight.sqrt());
    let variance = long_run_squares(&residuals.collect::<Vec<_>>()) / freedom as f64;
    let slope_variance = variance * (x_squares.recip() + width_trend.powi(2) * per_width_squares);
    let by_blocks = student_t95(freedom) * slope_variance.sqrt();
    let by_scatter = by_blocks.max(by_groups(&blocks, x, rest));
    (
        slope,
        Some(by_scatter.hypot(width_coefficient * width_trend)),
    )
}

/// Returns the slope's 95% interval from the mean residuals of [`GROUPS`] groups of blocks. `x` is
/// the mean of all blocks' `x`, and `rest` gives a block's residual.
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

/// Returns `sum(residual^2) * (1 + r) / (1 - r)`, where `r` is the lag-1 autocorrelation.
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
