//! Ranks the clocks and units that a bare number could be in, for `identify`, for the plausibility
//! check of `convert`, and for inferring the clock of a trace.
//!
//! The number is taken in each unit that a clock can have ([`interpretations`]). Each result is
//! measured against the range of that clock which an input covers ([`distance`]), and the nearest is
//! the likeliest ([`rank`]). The caller decides how far is too far.

use crate::base::{Clock, Span, TimeUnit};

/// A number, taken to be in one unit.
#[derive(Clone, Copy, Debug)]
pub struct Interpretation {
    /// The unit, or `None` for ticks of the counter.
    pub unit: Option<TimeUnit>,
    /// The number in nanoseconds or ticks, rounded towards zero.
    pub value: i128,
    /// Whether `value` needed no rounding.
    #[cfg_attr(
        not(feature = "cli"),
        expect(dead_code, reason = "only `identify` shows it")
    )]
    pub is_exact: bool,
}

/// Takes the number `numerator / denominator` in each unit that `clock` can have, the finest first.
#[inline]
pub fn interpretations(
    clock: Clock,
    numerator: i128,
    denominator: i64,
) -> impl Iterator<Item = Interpretation> {
    const TIME_UNITS: [Option<TimeUnit>; 4] = {
        let [ns, us, ms, s] = TimeUnit::ALL;
        [Some(ns), Some(us), Some(ms), Some(s)]
    };
    let units: &[_] = if clock == Clock::Counter {
        &[None]
    } else {
        &TIME_UNITS
    };
    let denominator = i128::from(denominator);
    units.iter().map(move |&unit| {
        let scaled = numerator.saturating_mul(unit.map_or(1, TimeUnit::ns).into());
        let value = scaled / denominator;
        Interpretation {
            unit,
            value,
            is_exact: value * denominator == scaled,
        }
    })
}

/// Returns the gap between two ranges, each given as `(first, last)`. It is positive if `values` lie
/// after `covered`, negative if they lie before, and zero if the two overlap.
#[inline]
pub fn distance(covered: (i128, i128), values: (i128, i128)) -> i128 {
    (values.0 - covered.1).max(0) + (values.1 - covered.0).min(0)
}

/// Sorts candidates by `|distance| / resolution`, rounded down. The sort is stable, so clocks that
/// read nearly alike keep the order in which they are given, which is the commonest first.
pub fn rank<T>(candidates: &mut [T], resolution: Span, distance: impl Fn(&T) -> Span) {
    candidates.sort_by_key(|candidate| distance(candidate).abs().0 / resolution.0);
}
