//! Sums up the accuracy of many converted times, such as those of one trace.

use std::fmt;

use super::{Accuracy, Claim};

/// The worst accuracy among many results. The worst bound is kept apart from the worst estimate, so
/// that a few estimates do not hide it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Widest {
    bounded: Option<Accuracy>,
    estimated: Option<Accuracy>,
}

impl Widest {
    #[inline]
    pub fn add(&mut self, accuracy: Accuracy) {
        let widest = if accuracy.claim == Claim::Bound {
            &mut self.bounded
        } else {
            &mut self.estimated
        };
        *widest = Some(widest.map_or(accuracy, |widest| widest.or(accuracy)));
    }

    pub fn merge(&mut self, other: Self) {
        for accuracy in other.bounded.into_iter().chain(other.estimated) {
            self.add(accuracy);
        }
    }

    /// Adds a further error of at most `ns` to each result.
    pub fn widened(self, ns: u64) -> Self {
        Self {
            bounded: self.bounded.map(|widest| widest.widened(ns)),
            estimated: self.estimated.map(|widest| widest.widened(ns)),
        }
    }
}

impl fmt::Display for Widest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.bounded, self.estimated) {
            (Some(bounded), Some(estimated)) => {
                write!(
                    formatter,
                    "{bounded} where bounded and elsewhere {estimated}"
                )
            }
            (one, other) => one.or(other).unwrap_or(Accuracy::EXACT).fmt(formatter),
        }
    }
}
