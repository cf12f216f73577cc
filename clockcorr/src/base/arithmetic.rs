//! Small arithmetic helpers: quick rounding that saturates, and formulas for counters that are scaled
//! or that wrap.

use super::Ticks;

/// The nearest integer; saturates, and takes NaN to zero. This is `f64::round` without the call
/// into libm that it is on plain x86-64.
#[inline]
#[expect(clippy::cast_possible_truncation, reason = "saturation is the purpose")]
pub fn round(value: f64) -> i64 {
    // A full half would carry the float just below 0.5 up to 1.
    (value + 0.5f64.next_down().copysign(value)) as i64
}

/// Rounds a non-negative error bound up to a whole number. This is `ceil` without the call into libm.
#[inline]
#[expect(clippy::cast_possible_truncation, reason = "saturation is the purpose")]
pub fn round_up(bound: f64) -> u64 {
    let whole = bound as i64;
    whole.unsigned_abs() + u64::from((whole as f64) < bound)
}

/// `2^exponent` for an exponent below 1024, without the call into libm that `exp2` is.
#[inline]
pub fn power_of_two(exponent: u32) -> f64 {
    const EXPONENT_BIAS: u64 = 1023;
    f64::from_bits((EXPONENT_BIAS + u64::from(exponent)) << (f64::MANTISSA_DIGITS - 1))
}

/// The counter frequency that `ns = (ticks * mult) >> shift` implies.
pub fn implied_hz(mult: u32, shift: u32) -> f64 {
    1e9 * f64::from(shift).exp2() / f64::from(mult)
}

/// Clamps a value to the range of `i64`.
pub fn saturate(value: i128) -> i64 {
    i64::try_from(value).unwrap_or(if value < 0 { i64::MIN } else { i64::MAX })
}

/// Unwraps a narrow counter: returns the number nearest to `near` whose bits under `mask` equal those
/// of `counter`.
pub fn nearest_congruent(counter: Ticks, near: Ticks, mask: u64) -> i128 {
    let ahead = counter.0.wrapping_sub(near.0) & mask;
    let wrapped = if ahead > mask / 2 {
        i128::from(mask) + 1
    } else {
        0
    };
    i128::from(near.0) + i128::from(ahead) - wrapped
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        #[expect(clippy::cast_possible_truncation, reason = "saturation is the purpose")]
        fn the_short_cuts_agree_with_libm(
            any in prop::num::f64::ANY,
            quarters in -99..99i32,
            exponent in 0..128u32,
        ) {
            for value in [any, f64::from(quarters) / 4.0, 0.5f64.next_down()] {
                prop_assert_eq!(round(value), value.round() as i64);
            }
            prop_assert_eq!(
                power_of_two(exponent).to_bits(),
                f64::from(exponent).exp2().to_bits()
            );
        }
    }
}
