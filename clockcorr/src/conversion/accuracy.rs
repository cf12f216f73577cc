//! What can be said of the error of a converted time: a bound, an estimate, or nothing.

use std::fmt;

use serde::Serialize;

use crate::base::{arithmetic::round_up, units};

/// What kind of figure is given for an error, from the strongest to the weakest. A result that
/// rests on several figures has the weakest of their claims, which is their `max`.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Claim {
    /// The error is no greater than the figure.
    Bound,
    /// The error is likely to be no greater than the figure, but nothing limits it.
    Estimate,
    /// Not even the likely error is known.
    Nothing,
}

/// The size of an error in nanoseconds, and whether that is a bound or an estimate.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[cfg_attr(
    feature = "internals",
    derive(schemars::JsonSchema),
    schemars(with = "Keys")
)]
#[serde(into = "Keys")]
pub struct Accuracy {
    pub claim: Claim,
    ns: u64,
}

impl Accuracy {
    pub const EXACT: Self = Self::new(Claim::Bound, 0);
    pub const UNKNOWN: Self = Self::new(Claim::Nothing, 0);

    #[inline]
    pub const fn new(claim: Claim, ns: u64) -> Self {
        Self { claim, ns }
    }

    #[inline]
    pub fn rounded_up(claim: Claim, ns: f64) -> Self {
        Self::new(claim, round_up(ns))
    }

    /// Reads the two fields in which a public result states its accuracy.
    #[inline]
    pub fn from_fields(bound_ns: Option<u64>, estimate_ns: Option<u64>) -> Self {
        match (bound_ns, estimate_ns) {
            (Some(ns), _) => Self::new(Claim::Bound, ns),
            (None, Some(ns)) => Self::new(Claim::Estimate, ns),
            (None, None) => Self::UNKNOWN,
        }
    }

    #[inline]
    pub fn bound_ns(self) -> Option<u64> {
        (self.claim == Claim::Bound).then_some(self.ns)
    }

    #[inline]
    pub fn estimate_ns(self) -> Option<u64> {
        (self.claim == Claim::Estimate).then_some(self.ns)
    }

    /// The bound, or else the estimate.
    #[inline]
    pub fn ns(self) -> Option<u64> {
        (self.claim != Claim::Nothing).then_some(self.ns)
    }

    /// Adds a further error of at most `ns`.
    #[inline]
    pub fn widened(self, ns: u64) -> Self {
        Self::new(self.claim, self.ns.saturating_add(ns))
    }

    /// The accuracy of a value that has both errors: their sum.
    #[inline]
    pub fn plus(self, other: Self) -> Self {
        Self::new(self.claim.max(other.claim), self.ns).widened(other.ns)
    }

    /// The accuracy of a value that has one of the two errors, when it is not known which: the
    /// larger.
    #[inline]
    pub fn or(self, other: Self) -> Self {
        Self::new(self.claim.max(other.claim), self.ns.max(other.ns))
    }
}

// An `Accuracy` as JSON has it. A doc comment would end up in the schema.
#[derive(Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
struct Keys {
    /// The most that the error can be; null where nothing bounds it.
    bound_ns: Option<u64>,
    /// The likely error, or null if that is not known. It is there only where `bound_ns` is null.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[expect(clippy::option_option, reason = "the key may be absent, or null")]
    estimate_ns: Option<Option<u64>>,
}

impl From<Accuracy> for Keys {
    fn from(accuracy: Accuracy) -> Self {
        Self {
            bound_ns: accuracy.bound_ns(),
            estimate_ns: (accuracy.claim != Claim::Bound).then_some(accuracy.estimate_ns()),
        }
    }
}

/// "to within 48 ns", "to about 2 us" or "with no known bound".
impl fmt::Display for Accuracy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ns = self.ns as f64;
        match self.claim {
            Claim::Bound => write!(formatter, "to within {}", units::at_most(ns)),
            Claim::Estimate => write!(formatter, "to about {}", units::span(ns)),
            Claim::Nothing => formatter.write_str("with no known bound"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_is_never_rounded_down() {
        for (ns, words) in [
            (48, "48 ns"),
            (1000, "1 us"),
            (1001, "1.01 us"),
            (999_400, "1 ms"),
            (1_062_919_000, "1.07 s"),
        ] {
            assert_eq!(
                Accuracy::new(Claim::Bound, ns).to_string(),
                format!("to within {words}")
            );
        }
    }

    #[test]
    fn errors_add_and_the_weakest_claim_holds() {
        let [bound, estimate] =
            [Claim::Bound, Claim::Estimate].map(|claim| Accuracy::new(claim, 20));
        let fields = |sum: Accuracy| (sum.bound_ns(), sum.estimate_ns());
        assert_eq!(fields(bound.plus(bound)), (Some(40), None));
        assert_eq!(fields(bound.plus(estimate)), (None, Some(40)));
        assert_eq!(fields(estimate.or(bound.widened(5))), (None, Some(25)));
        assert_eq!(fields(estimate.plus(Accuracy::UNKNOWN)), (None, None));
    }
}
