//! Keeps the least value of each stretch of time, and lengthens the stretches when they get too many.

use std::collections::BTreeMap;

use crate::base::{Nanos, Span};

/// No list of a [`Testimony`](super::Testimony) grows longer than this.
pub const MOST_KEPT: usize = 1 << 16;

#[derive(Clone, Debug)]
pub struct Sieve<T> {
    stretch: Span,
    kept: BTreeMap<i64, (Nanos, T)>,
}

impl<T> Default for Sieve<T> {
    fn default() -> Self {
        Self {
            stretch: Span::from_millis(100),
            kept: BTreeMap::new(),
        }
    }
}

impl<T: Copy + Ord> Sieve<T> {
    pub fn push(&mut self, at: Nanos, value: T) {
        let kept = self
            .kept
            .entry(at.0 / self.stretch.0)
            .or_insert((at, value));
        if value < kept.1 {
            *kept = (at, value);
        }
        if self.kept.len() > MOST_KEPT {
            self.stretch = self.stretch * 2;
            for (at, value) in std::mem::take(&mut self.kept).into_values() {
                self.push(at, value);
            }
        }
    }

    /// In order of time.
    pub fn iter(&self) -> impl Iterator<Item = (Nanos, T)> {
        self.kept.values().copied()
    }
}
