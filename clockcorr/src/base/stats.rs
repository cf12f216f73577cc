//! Small statistics with no knowledge of clocks.

use super::arithmetic::round;

/// The 97.5th percentile of Student's t, which makes a standard error a 95% interval.
pub fn student_t95(degrees_of_freedom: usize) -> f64 {
    const Z: f64 = 1.959_964;
    const EXACT: [f64; 4] = [12.706, 4.303, 3.182, 2.776];
    let n = degrees_of_freedom as f64;
    // Fisher's expansion, good to 0.5% from five degrees of freedom.
    let expansion = Z
        + (Z.powi(3) + Z) / (4.0 * n)
        + (5.0 * Z.powi(5) + 16.0 * Z.powi(3) + 3.0 * Z) / (96.0 * n * n);
    EXACT
        .get(degrees_of_freedom.wrapping_sub(1))
        .copied()
        .unwrap_or(expansion)
}

/// The value below which a `fraction` of `values` lie. It reorders `values`.
pub fn quantile(values: &mut [f64], fraction: f64) -> Option<f64> {
    let last = values.len().checked_sub(1)?;
    let rank = usize::try_from(round(last as f64 * fraction)).ok()?;
    Some(*values.select_nth_unstable_by(rank, f64::total_cmp).1)
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    quantile(&mut values.into_iter().collect::<Vec<_>>(), 0.5)
}

/// Counts of non-negative integers, in buckets no wider than 1/16 of their value.
#[derive(Clone, Debug)]
pub struct Histogram(hdrhistogram::Histogram<u64>);

impl Default for Histogram {
    fn default() -> Self {
        const SIGNIFICANT_DIGITS: u8 = 1;
        Self(
            hdrhistogram::Histogram::new_with_max(u64::MAX, SIGNIFICANT_DIGITS)
                .expect("the limits are valid"),
        )
    }
}

impl Histogram {
    #[inline]
    pub fn add(&mut self, value: u64) {
        self.0.saturating_record(value);
    }

    /// The middle and count of each bucket in use, in ascending order.
    pub fn buckets(&self) -> impl Iterator<Item = (u64, u64)> + '_ {
        self.0.iter_recorded().map(|bucket| {
            (
                self.0.median_equivalent(bucket.value_iterated_to()),
                bucket.count_at_value(),
            )
        })
    }

    /// The middle of the bucket that a percentile falls in. `hdrhistogram`'s own method computes the
    /// rank in floats, and can be one value off.
    pub fn percentile(&self, percent: u64) -> Option<u64> {
        let rank = (self.0.len() * percent).div_ceil(100);
        let mut seen = 0;
        let bucket = self.buckets().find(|(_, count)| {
            seen += count;
            seen >= rank
        });
        bucket.map(|(middle, _)| middle)
    }
}

/// Keeps every n-th item of a stream of any length. n doubles whenever 512 items are held.
#[derive(Clone, Debug)]
pub struct Thinned<T> {
    items: Vec<T>,
    seen: u64,
    stride: u64,
}

impl<T> Default for Thinned<T> {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            seen: 0,
            stride: 1,
        }
    }
}

impl<T> Thinned<T> {
    const CAPACITY: usize = 512;

    pub fn push(&mut self, item: T) {
        if self.items.len() == Self::CAPACITY {
            self.items = std::mem::take(&mut self.items)
                .into_iter()
                .step_by(2)
                .collect();
            self.stride *= 2;
        }
        if self.seen.is_multiple_of(self.stride) {
            self.items.push(item);
        }
        self.seen += 1;
    }

    pub fn items(&self) -> &[T] {
        &self.items
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn student_t_matches_the_tables() {
        for (degrees, expected) in [(2, 4.303), (5, 2.571), (14, 2.145), (30, 2.042)] {
            assert!(
                (student_t95(degrees) / expected - 1.0).abs() < 0.01,
                "{degrees}"
            );
        }
    }

    #[test]
    fn thinning_stays_even_and_bounded() {
        let mut thinned = Thinned::default();
        (0..100_000).for_each(|item| thinned.push(item));
        assert_eq!(
            thinned.items(),
            (0..100_000).step_by(256).collect::<Vec<_>>()
        );
    }

    proptest! {
        #[test]
        fn a_histogram_keeps_a_value_within_its_resolution(value: u64, shift in 0..64u32) {
            let value = value >> shift;
            let mut histogram = Histogram::default();
            histogram.add(value);
            prop_assert!(histogram.percentile(50).unwrap().abs_diff(value) <= value / 32);
        }
    }
}
