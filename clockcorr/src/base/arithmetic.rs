//! Rounding that saturates, and the sums that every counter needs.

use super::Ticks;

/// The nearest integer; saturates, and takes NaN to zero.
#[expect(clippy::cast_possible_truncation, reason = "saturation is the purpose")]
pub fn round(value: f64) -> i64 {
    value.round() as i64
}

/// A bound in whole units. This is `ceil` without the call into libm that it is on plain x86-64.
#[inline]
#[expect(clippy::cast_possible_truncation, reason = "saturation is the purpose")]
pub fn round_up(bound: f64) -> u64 {
    let whole = bound as i64;
    whole.unsigned_abs() + u64::from((whole as f64) < bound)
}

/// The counter frequency that `ns = (ticks * mult) >> shift` implies.
pub fn implied_hz(mult: u32, shift: u32) -> f64 {
    1e9 * f64::from(shift).exp2() / f64::from(mult)
}

/// The nearest `i64`.
pub fn saturate(value: i128) -> i64 {
    i64::try_from(value).unwrap_or(if value < 0 { i64::MIN } else { i64::MAX })
}

/// The number nearest to `near` whose bits under `mask` are those of `counter`.
pub fn nearest_congruent(counter: Ticks, near: Ticks, mask: u64) -> i128 {
    let ahead = counter.0.wrapping_sub(near.0) & mask;
    let wrapped = if ahead > mask / 2 { i128::from(mask) + 1 } else { 0 };
    i128::from(near.0) + i128::from(ahead) - wrapped
}
