//! Timestamps as tools print them.

use super::{Clock, escape::quoted, time::SECOND};

/// A timestamp in ticks or nanoseconds, and how it was written.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Written {
    Integer(i128),
    Seconds(i128),
    Date(i128),
}

/// Up to 19 decimal digits, eight at a time: nearly every value in a long stream.
#[inline]
pub fn plain_digits(text: &[u8]) -> Option<u64> {
    const ZEROS: u64 = 0x3030_3030_3030_3030;
    const HIGH_HALVES: u64 = 0xf0f0_f0f0_f0f0_f0f0;
    if !(1..=19).contains(&text.len()) {
        return None;
    }
    let (eights, rest) = text.as_chunks();
    let mut value = 0;
    for eight in eights {
        let bytes = u64::from_le_bytes(*eight);
        // Adding six carries out of a low half that is above nine.
        if bytes & HIGH_HALVES != ZEROS || bytes.wrapping_add(0x0606_0606_0606_0606) & HIGH_HALVES != ZEROS {
            return None;
        }
        let digits = bytes - ZEROS;
        let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
        let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
        value = value * 100_000_000 + (fours & 0xffff) * 10_000 + (fours >> 32);
    }
    rest.iter()
        .try_fold(value, |value, byte| byte.is_ascii_digit().then(|| value * 10 + u64::from(byte - b'0')))
}

/// Decimal, hexadecimal, `seconds.fraction` or RFC 3339.
pub fn parse(text: &str) -> Result<Written, String> {
    let refusal = |cause: &str| format!("{} {cause}", quoted(text));
    // perf and ftrace put a colon after a timestamp.
    let bare = text.trim().trim_end_matches(':');
    if bare.as_bytes().get(4) == Some(&b'-') {
        let date = bare.parse::<jiff::Timestamp>().map(|date| Written::Date(date.as_nanosecond()));
        return date.map_err(|_| refusal("is not a date with a time zone, such as 2027-01-31T12:00:00.5Z"));
    }
    let (sign, digits) =
        bare.strip_prefix('-').map_or((1, bare.strip_prefix('+').unwrap_or(bare)), |rest| (-1, rest));
    let number = |digits: &str, radix| {
        if digits.is_empty() || !digits.chars().all(|digit| digit.is_digit(radix)) {
            return Err(refusal("is not a timestamp: decimal, 0x hexadecimal, seconds.fraction or RFC 3339"));
        }
        u64::from_str_radix(digits, radix)
            .map(|value| sign * i128::from(value))
            .map_err(|_| refusal("does not fit in 64 bits"))
    };
    if let Some(hex) = digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        return number(hex, 16).map(Written::Integer);
    }
    let Some((seconds, fraction)) = digits.split_once('.') else {
        return number(digits, 10).map(Written::Integer);
    };
    if fraction.contains(['e', 'E']) {
        return Err(refusal("has lost digits to scientific notation"));
    }
    let nanoseconds = format!("{:0<9}", fraction.trim_end_matches('0'));
    let value = number(seconds, 10)? * i128::from(SECOND) + number(&nanoseconds, 10)?;
    if nanoseconds.len() > 9 {
        Err(refusal("is finer than a nanosecond"))
    } else {
        Ok(Written::Seconds(value))
    }
}

/// A value of `clock`.
#[inline]
pub fn parse_as(text: &[u8], clock: Clock) -> Result<i128, String> {
    if let Some(value) = plain_digits(text) {
        return Ok(value.into());
    }
    let text = String::from_utf8_lossy(text);
    match (parse(&text)?, clock) {
        (Written::Seconds(billionths), Clock::Counter) if billionths % i128::from(SECOND) == 0 => {
            Ok(billionths / i128::from(SECOND))
        }
        (Written::Seconds(_), Clock::Counter) => {
            Err(format!("{} has a fraction, and the counter is in whole ticks", quoted(&text)))
        }
        (Written::Integer(value) | Written::Seconds(value), _) | (Written::Date(value), Clock::Realtime) => {
            Ok(value)
        }
        (Written::Date(_), _) => Err(format!("{} is a date, which needs --from realtime", quoted(&text))),
    }
}

pub fn seconds(ns: i128) -> String {
    let (size, second) = (ns.unsigned_abs(), u128::from(SECOND.unsigned_abs()));
    format!("{}{}.{:09}", if ns < 0 { "-" } else { "" }, size / second, size % second)
}

/// RFC 3339 in UTC, with all nine decimals.
pub fn date(ns: i128) -> Option<String> {
    jiff::Timestamp::from_nanosecond(ns).ok().map(|date| format!("{date:.9}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{Written::*, *};

    #[test]
    fn the_forms_that_tools_print_are_read_exactly() {
        assert_eq!(parse(" 0xbc4cbefc32\r"), Ok(Integer(0x00bc_4cbe_fc32)));
        assert_eq!(parse("18446744073709551615"), Ok(Integer(u64::MAX.into())));
        assert_eq!(parse("641.256845:"), Ok(Seconds(641_256_845_000)));
        assert_eq!(parse("-0.5"), Ok(Seconds(-500_000_000)));
        assert_eq!(parse("1970-01-01 01:00:01.000000002+01:00"), Ok(Date(1_000_000_002)));
    }

    #[test]
    fn what_would_need_a_guess_is_refused() {
        for (text, cause) in [
            ("1.13543E+12", "lost digits"),
            ("1.0000000001", "finer"),
            ("18446744073709551616", "64 bits"),
            ("2027-01-01T00:00:00", "time zone"),
            ("1,234", "not a timestamp"),
            ("1.-5", "not a timestamp"),
            ("", "not a timestamp"),
        ] {
            assert!(parse(text).unwrap_err().contains(cause), "{text}");
        }
    }

    proptest! {
        #[test]
        fn what_is_printed_is_read_back(ns: i64) {
            let ns = i128::from(ns);
            prop_assert_eq!(parse(&seconds(ns)), Ok(Seconds(ns)));
            prop_assert_eq!(parse(&date(ns).unwrap()), Ok(Date(ns)));
        }

        #[test]
        fn the_fast_path_agrees_with_the_standard_library(text in "[0-9]{0,19}|[0-9]{0,9}[ -*,-~][0-9]{0,9}") {
            prop_assert_eq!(plain_digits(text.as_bytes()), text.parse().ok());
        }
    }
}
