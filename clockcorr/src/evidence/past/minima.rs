//! Thins a series to the least value in each bucket of time. The buckets double in length whenever
//! there are too many.

use std::collections::BTreeMap;

use crate::base::{Nanos, Span};

/// A cap on the length of each list that is kept from a boot's logs.
pub const MOST_KEPT: usize = 1 << 16;

#[derive(Clone, Debug)]
pub struct Minima<T> {
    bucket: Span,
    kept: BTreeMap<i64, (Nanos, T)>,
}

impl<T> Default for Minima<T> {
    fn default() -> Self {
        Self {
            bucket: Span::from_millis(100),
            kept: BTreeMap::new(),
        }
    }
}

impl<T: Copy + Ord> Minima<T> {
    pub fn push(&mut self, at: Nanos, value: T) {
        let kept = self.kept.entry(at.0 / self.bucket.0).or_insert((at, value));
        if value < kept.1 {
            *kept = (at, value);
        }
        if self.kept.len() > MOST_KEPT {
            self.bucket = self.bucket * 2;
            for (at, value) in std::mem::take(&mut self.kept).into_values() {
                self.push(at, value);
            }
        }
    }

    /// Each bucket's least value with its time, in order of time.
    pub fn iter(&self) -> impl Iterator<Item = (Nanos, T)> {
        self.kept.values().copied()
    }
}
