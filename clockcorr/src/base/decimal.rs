//! Scans unsigned decimal numbers exactly: digits, a fraction and an exponent.
//!
//! The readers of timestamps, of table cells and of traces are all built on this. Each adds its own
//! rules for signs, digit grouping and rounding.

/// The most digits that always fit in a `u64`.
const SHORT_DIGITS: usize = 19;
/// The decimals that [`leading_fraction`] keeps, which make nanoseconds of a second.
pub const MAX_DECIMALS: i8 = 9;

/// The parts of `whole.fraction e exponent`. Their characters have not been checked.
#[derive(Clone, Copy, Debug)]
pub struct DecimalParts<'a> {
    pub whole: &'a str,
    /// What follows the decimal mark, if there is one.
    pub fraction: Option<&'a str>,
    /// What follows the `e` or `E`, if there is one.
    pub exponent: Option<&'a str>,
}

impl<'a> DecimalParts<'a> {
    /// Splits at the first `e` or `E`, and before that at the first of the decimal `marks`.
    #[inline]
    pub fn split(text: &'a str, marks: &[u8]) -> Self {
        let split_at_any =
            |text: &'a str, bytes: &[u8]| match text.bytes().position(|own| bytes.contains(&own)) {
                Some(index) => (&text[..index], Some(&text[index + 1..])),
                None => (text, None),
            };
        let (mantissa, exponent) = split_at_any(text, b"eE");
        let (whole, fraction) = split_at_any(mantissa, marks);
        Self {
            whole,
            fraction,
            exponent,
        }
    }
}

/// The value of a text that is one or more digits and nothing else, if it fits.
#[inline]
pub fn integer(text: &str) -> Option<i128> {
    let (head, tail) = text.split_at_checked(text.len().min(SHORT_DIGITS))?;
    append(short_integer(head.as_bytes())?.into(), tail)
}

/// `value * 10^digits.len() + digits`. Returns `None` on overflow, or for a character that is no digit.
#[inline]
pub fn append(value: i128, digits: &str) -> Option<i128> {
    digits.bytes().try_fold(value, |value, byte| {
        let digit = char::from(byte).to_digit(10)?;
        value.checked_mul(10)?.checked_add(digit.into())
    })
}

/// Reads the digits that begin these eight bytes all at once, and returns their value and their number.
#[inline(always)]
fn up_to_eight(bytes: [u8; 8]) -> (u64, usize) {
    const ZEROS: u64 = 0x3030_3030_3030_3030;
    const HIGH_NIBBLES: u64 = 0xf0f0_f0f0_f0f0_f0f0;
    let values = u64::from_le_bytes(bytes) ^ ZEROS;
    // A digit's value is 0 to 9: its high nibble is zero, and stays so when six is added.
    let others = (values | values.wrapping_add(0x0606_0606_0606_0606)) & HIGH_NIBBLES;
    let count = others.trailing_zeros() / 8;
    let digits = values.checked_shl(64 - 8 * count).unwrap_or(0);
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    ((fours & 0xffff) * 10_000 + (fours >> 32), count as usize)
}

/// Reads up to eight of the digits that begin `text`, if it has eight bytes. The caller goes on from there.
#[inline(always)]
#[expect(clippy::inline_always, reason = "a call takes longer than the work")]
fn first_digits(text: &[u8]) -> (u64, usize) {
    match text.first_chunk() {
        Some(&eight) => up_to_eight(eight),
        None => (0, 0),
    }
}

/// The value of a text that is 1 to 19 digits and nothing else.
#[inline]
pub fn short_integer(text: &[u8]) -> Option<u64> {
    if !(1..=SHORT_DIGITS).contains(&text.len()) {
        return None;
    }
    let (eights, rest) = text.as_chunks();
    let mut value = 0;
    for eight in eights {
        let (digits, 8) = up_to_eight(*eight) else {
            return None;
        };
        value = value * 100_000_000 + digits;
    }
    rest.iter().try_fold(value, |value, byte| {
        byte.is_ascii_digit()
            .then(|| value * 10 + u64::from(byte - b'0'))
    })
}

/// The value and the length of the digits that begin `text`, if there are any and they fit.
#[inline(always)]
#[expect(clippy::inline_always, reason = "a call takes longer than the work")]
#[cfg(feature = "traces")]
pub fn leading_integer(text: &[u8]) -> Option<(u64, usize)> {
    let (mut value, mut length) = first_digits(text);
    while let Some(digit @ b'0'..=b'9') = text.get(length) {
        value = value.checked_mul(10)?.checked_add((digit - b'0').into())?;
        length += 1;
    }
    (length > 0).then_some((value, length))
}

/// Reads the digits that begin `text` as the fraction `value / 10^decimals`, and returns
/// `(value, decimals, length)`. Digits after the ninth count towards the length only.
#[inline(always)]
#[expect(clippy::inline_always, reason = "a call takes longer than the work")]
pub fn leading_fraction(text: &[u8]) -> (u32, i8, usize) {
    let (value, mut length) = first_digits(text);
    #[expect(
        clippy::cast_possible_truncation,
        reason = "there are at most eight digits"
    )]
    let (mut value, mut decimals) = (value as u32, length as i8);
    while let Some(digit @ b'0'..=b'9') = text.get(length) {
        if decimals < MAX_DECIMALS {
            value = value * 10 + u32::from(digit - b'0');
            decimals += 1;
        }
        length += 1;
    }
    (value, decimals, length)
}

/// `10^|exponent|`, for an exponent of up to 38 either way.
#[inline]
pub fn power_of_ten(exponent: i8) -> i128 {
    const POWERS: [i128; 39] = {
        let mut powers = [1; 39];
        let mut index = 1;
        while index < powers.len() {
            powers[index] = powers[index - 1] * 10;
            index += 1;
        }
        powers
    };
    POWERS[usize::from(exponent.unsigned_abs())]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_fraction_ends_at_its_first_other_byte(digits in "[0-9]{0,12}", other in "[ -/:-~é][ -~]{0,9}") {
            let kept = &digits[..digits.len().min(9)];
            let (value, decimals, length) = leading_fraction(format!("{digits}{other}").as_bytes());
            prop_assert_eq!((value, length), (kept.parse().unwrap_or(0), digits.len()));
            prop_assert_eq!(usize::try_from(decimals), Ok(kept.len()));
        }

        #[test]
        fn integers_agree_with_the_standard_library(
            text in "[0-9]{0,41}|[0-9]{0,20}[ -*,.-~é][0-9]{0,9}",
        ) {
            prop_assert_eq!(integer(&text), text.parse().ok());
        }
    }
}
