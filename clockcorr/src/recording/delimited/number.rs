//! Parses the number in a table's cell, as people and spreadsheets write it: with grouped digits, a
//! decimal point or comma, an exponent, or in hexadecimal. An ambiguous spelling is reported as such,
//! and one that has lost digits is refused.

use crate::base::{
    decimal::{self, DecimalParts},
    error::CellError,
};

const GROUP_SEPARATORS: [char; 9] = [
    ',', '.', ' ', '_', '\'', '’', '\u{a0}', '\u{202f}', '\u{2009}',
];

/// A cell's value as an integer, and how it was written.
#[derive(Debug, Eq, PartialEq)]
pub enum Number {
    Whole(i128),
    /// The number has a fraction, and this is the nearest integer.
    Fraction(i128),
    /// The number's digits are grouped by this character, as in `1,234,567`.
    Grouped(i128, char),
    /// The number is like `1,234` or `1.234`. It has this value if the character groups digits, but the
    /// character may be a decimal mark.
    Ambiguous(i128, char),
}

/// Parses a cell. The number may have a sign, and may end in `ns`.
pub fn parse(cell: &str) -> Result<Number, CellError> {
    if let Some(value) = decimal::integer(cell) {
        return Ok(Number::Whole(value));
    }
    let (sign, text) = signed(cell);
    let text = text.strip_suffix("ns").map_or(text, str::trim_end);
    Ok(match unsigned(text)? {
        Number::Whole(value) => Number::Whole(sign * value),
        Number::Fraction(value) => Number::Fraction(sign * value),
        Number::Grouped(value, separator) => Number::Grouped(sign * value, separator),
        Number::Ambiguous(value, separator) => Number::Ambiguous(sign * value, separator),
    })
}

/// Parses a number with a fraction, and returns it times `10^places`, rounded to the nearest integer.
/// Returns `None` for any other spelling, including the ambiguous `1,234`.
pub fn scaled(cell: &str, places: u32) -> Option<i128> {
    let (sign, text) = signed(cell);
    if text.contains(',') && matches!(unsigned(text), Ok(Number::Ambiguous(..))) {
        return None;
    }
    // Of two kinds of mark, the earlier groups digits and the later begins the fraction.
    let mark = text
        .bytes()
        .rfind(|byte| b".,".contains(byte))
        .unwrap_or(b'.');
    let parts = DecimalParts::split(text, &[mark]);
    let exponent: i32 = parts.exponent.unwrap_or("0").parse::<i8>().ok()?.into();
    let fraction = parts.fraction.unwrap_or_default();
    let whole = match unsigned(parts.whole) {
        _ if text.starts_with('.') && mark == b'.' => 0,
        Ok(Number::Whole(value)) if !parts.whole.contains(['x', 'X', '.', ',']) => value,
        Ok(Number::Grouped(value, _) | Number::Ambiguous(value, _)) => value,
        _ => return None,
    };
    let decimals = u32::try_from(i32::try_from(fraction.len()).ok()? - exponent).ok();
    let divisor = 10i128.checked_pow(decimals.filter(|&decimals| decimals > 0)?)?;
    let all = decimal::append(whole, fraction)?.checked_mul(10i128.pow(places))?;
    Some(sign * (all.checked_add(divisor / 2)? / divisor))
}

/// A cell's sign, and what follows it.
fn signed(cell: &str) -> (i128, &str) {
    // `="123"` and `'123` are how a spreadsheet is kept from rounding a number.
    let cell = cell
        .trim_start_matches('=')
        .trim_matches(['"', '\''])
        .trim();
    match cell.strip_prefix(['-', '−']) {
        Some(rest) => (-1, rest),
        None => (1, cell.strip_prefix('+').unwrap_or(cell)),
    }
}

fn unsigned(text: &str) -> Result<Number, CellError> {
    if text.is_empty() {
        return Err(CellError::Missing);
    }
    if let Some(hex) = text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        let value = u64::from_str_radix(&hex.replace(['_', '`'], ""), 16);
        return value
            .map(|value| Number::Whole(value.into()))
            .map_err(|_| CellError::BadHexadecimal);
    }
    let parts = DecimalParts::split(text, b".,");
    if let Some(exponent) = parts.exponent {
        let exponent: usize = exponent.parse().map_err(|_| CellError::NotANumber)?;
        let whole = decimal::integer(parts.whole).ok_or(CellError::NotANumber)?;
        let fraction = parts.fraction.unwrap_or_default();
        let (more, rest) = fraction
            .split_at_checked(exponent)
            .ok_or(CellError::LostToExponent)?;
        let whole = decimal::append(whole, more).ok_or(CellError::NotANumber)?;
        // Only a float is written this way, and a float has 53 bits.
        if whole > 1 << 53 {
            return Err(CellError::LostToFloat);
        }
        return with_fraction(whole, rest).ok_or(CellError::NotANumber);
    }
    let Some(separator) = text
        .chars()
        .find(|character| GROUP_SEPARATORS.contains(character))
    else {
        let is_numeric = text.bytes().all(|byte| byte.is_ascii_digit());
        let cause = if is_numeric {
            CellError::TooLarge
        } else {
            CellError::NotANumber
        };
        return decimal::integer(text).map(Number::Whole).ok_or(cause);
    };
    let decimal_marks: Vec<char> = ['.', ',']
        .into_iter()
        .filter(|&mark| mark != separator)
        .collect();
    let (integer, fraction) = text.split_once(&decimal_marks[..]).unwrap_or((text, ""));
    let groups: Vec<&str> = integer.split(separator).collect();
    let is_grouped = (1..=3).contains(&groups[0].len()) && !groups[0].starts_with('0')
        // Indian grouping has pairs before the last three digits.
        && groups[1..].iter().all(|group| matches!(group.len(), 2 | 3))
        && groups.last().is_some_and(|group| group.len() == 3);
    let may_be_mark = groups.len() == 2 && fraction.is_empty() && matches!(separator, '.' | ',');
    let number =
        match (is_grouped || separator == '_', may_be_mark) {
            (true, true) => {
                decimal::integer(&groups.concat()).map(|value| Number::Ambiguous(value, separator))
            }
            (true, false) => decimal::integer(&groups.concat()).and_then(|value| {
                match with_fraction(value, fraction)? {
                    Number::Whole(value) => Some(Number::Grouped(value, separator)),
                    rounded => Some(rounded),
                }
            }),
            (false, true) => {
                decimal::integer(groups[0]).and_then(|whole| with_fraction(whole, groups[1]))
            }
            (false, false) => None,
        };
    number.ok_or(CellError::NotANumber)
}

/// Rounds `whole.fraction` to an integer. Returns `None` if the fraction is not all digits.
fn with_fraction(whole: i128, fraction: &str) -> Option<Number> {
    if fraction.bytes().all(|byte| byte == b'0') {
        return Some(Number::Whole(whole));
    }
    let is_numeric = fraction.bytes().all(|byte| byte.is_ascii_digit());
    is_numeric.then(|| Number::Fraction(whole.saturating_add((fraction >= "5").into())))
}

#[cfg(test)]
mod tests {
    use super::{Number::*, *};

    #[test]
    fn exact_spellings_are_read() {
        for text in [
            "1234567",
            "+1234567",
            "0x12D687",
            "1234567.0",
            "1234567,00",
            "=\"1234567\"",
            "1.234567E+06",
            "1234567 ns",
        ] {
            assert_eq!(parse(text), Ok(Whole(1_234_567)), "{text}");
        }
        for (text, separator) in [
            ("1,234,567", ','),
            ("1.234.567,00", '.'),
            ("1 234 567", ' '),
            ("12,34,567", ','),
        ] {
            assert_eq!(parse(text), Ok(Grouped(1_234_567, separator)), "{text}");
        }
        assert_eq!(parse("-1234.5"), Ok(Fraction(-1235)));
        assert_eq!(parse("1.234"), Ok(Ambiguous(1234, '.')));
    }

    #[test]
    fn fractions_of_a_coarser_unit_keep_every_digit() {
        for (text, ns) in [
            ("1700000000.123456789", Some(1_700_000_000_123_456_789)),
            ("1700000000,1234567896", Some(1_700_000_000_123_456_790)),
            ("-1.234", Some(-1_234_000_000)),
            ("2.5e-05", Some(25_000)),
            ("5.000000003E+03", Some(5_000_000_003_000)),
            ("5,000.000003", Some(5_000_000_003_000)),
            ("5.000,000003", Some(5_000_000_003_000)),
            ("1,234", None),
            ("1.234.567", None),
            ("1.7E+9", None),
        ] {
            assert_eq!(scaled(text, 9), ns, "{text}");
        }
    }

    #[test]
    fn lost_digits_and_guesses_are_refused() {
        for (text, cause) in [
            ("1.13543E+12", "lost digits"),
            ("1.700000000123456768e+18", "lost digits"),
            ("12ab", "0x"),
            (&"9".repeat(52), "too large"),
            ("1,2,3", "whole"),
            ("", "missing"),
        ] {
            assert!(
                parse(text).unwrap_err().to_string().contains(cause),
                "{text}"
            );
        }
    }
}
