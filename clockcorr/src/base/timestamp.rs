//! Parses and prints timestamps in the forms that tools use: whole numbers, hexadecimal, seconds with a
//! fraction, and RFC 3339 dates.

use std::fmt;

use super::{
    Clock, Nanos, Result, Ticks, TimeUnit,
    decimal::{self, DecimalParts, MAX_DECIMALS, power_of_ten},
    error::TimestampError,
    time::SECOND,
};

/// A value of a clock that is chosen at run time: ticks for the counter, nanoseconds for any other.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Timestamp(pub i128);

impl Timestamp {
    /// Reads a value of `clock` as tools print it: decimal, `0x` hexadecimal, `seconds.fraction`,
    /// or for REALTIME an RFC 3339 date with its zone. No digit is guessed or dropped.
    ///
    /// ```
    /// use clockcorr::{Clock, Error, Timestamp, TimestampError};
    ///
    /// assert_eq!(Timestamp::parse("641.256845:", Clock::Perf)?, Timestamp(641_256_845_000));
    /// let rounded = Timestamp::parse("1.13543E+12", Clock::Counter);
    /// assert!(matches!(rounded, Err(Error::Timestamp(TimestampError::LostDigits(_)))));
    /// # Ok::<(), clockcorr::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the text is not exactly one value of that clock.
    pub fn parse(text: &str, clock: Clock) -> Result<Self> {
        let reader = ValueReader { clock, unit: None };
        Ok(reader.read(text)?.value)
    }
}

/// A parsed timestamp, and the unit that its number was taken to be in. Ticks and dates have no unit.
#[derive(Clone, Copy, Debug)]
pub struct ParsedValue {
    pub value: Timestamp,
    #[cfg_attr(
        not(feature = "traces"),
        expect(dead_code, reason = "only text is converted in its own unit")
    )]
    pub unit: Option<TimeUnit>,
}

/// Parses timestamps that are on one clock.
#[derive(Clone, Copy, Debug)]
pub struct ValueReader {
    pub clock: Clock,
    /// The unit that the user stated. If `None`, a whole number is in nanoseconds and a number with a
    /// fraction is in seconds.
    pub unit: Option<TimeUnit>,
}

impl ValueReader {
    pub fn read(self, text: &str) -> Result<ParsedValue, TimestampError> {
        let second = i128::from(SECOND);
        match (parse(text)?, self.clock) {
            (Written::Integer(value), _) => Ok(self.whole(value)),
            (Written::Seconds(billionths), Clock::Counter) if billionths % second == 0 => {
                Ok(self.whole(billionths / second))
            }
            (Written::Seconds(_), Clock::Counter) => {
                Err(TimestampError::PartOfATick(text.to_owned()))
            }
            (Written::Seconds(billionths), _) => {
                let unit = self.unit.unwrap_or(TimeUnit::Seconds);
                let per_ns = second / i128::from(unit.ns());
                if billionths % per_ns != 0 {
                    return Err(TimestampError::TooFine(text.to_owned()));
                }
                Ok(ParsedValue {
                    value: Timestamp(billionths / per_ns),
                    unit: Some(unit),
                })
            }
            (Written::Date(value), clock) if clock.has_dates() => Ok(ParsedValue {
                value: Timestamp(value),
                unit: None,
            }),
            (Written::Date(_), _) => Err(TimestampError::DateOnOtherClock(text.to_owned())),
        }
    }

    /// [`Self::read`], with a short cut for the plain digits that fill a long stream.
    #[inline]
    #[cfg(feature = "traces")]
    pub fn read_bytes(self, text: &[u8]) -> Result<ParsedValue, TimestampError> {
        if let Some(value) = decimal::short_integer(text) {
            return Ok(self.whole(value.into()));
        }
        match str::from_utf8(text) {
            Ok(text) => self.read(text),
            Err(_) => Err(TimestampError::NotUtf8(
                String::from_utf8_lossy(text).into_owned(),
            )),
        }
    }

    /// Scales a whole number from the stated unit to nanoseconds. Without a stated unit, it stays as it
    /// is.
    #[inline]
    pub fn whole(self, value: i128) -> ParsedValue {
        let unit =
            (self.clock != Clock::Counter).then(|| self.unit.unwrap_or(TimeUnit::Nanoseconds));
        ParsedValue {
            value: Timestamp(match self.unit {
                Some(unit) => value.saturating_mul(unit.ns().into()),
                None => value,
            }),
            unit,
        }
    }
}

impl From<Ticks> for Timestamp {
    fn from(counter: Ticks) -> Self {
        Self(counter.0.into())
    }
}

impl From<Nanos> for Timestamp {
    fn from(time: Nanos) -> Self {
        Self(time.0.into())
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A number or a date before its clock is known. Seconds and dates are held in nanoseconds.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Written {
    Integer(i128),
    Seconds(i128),
    Date(i128),
}

/// Parses a decimal or hexadecimal integer, `seconds.fraction`, or an RFC 3339 date.
pub fn parse(text: &str) -> Result<Written, TimestampError> {
    const YEAR_DIGITS: usize = 4;
    // perf and ftrace put a colon after a timestamp.
    let bare = text.trim().trim_end_matches(':');
    if bare.as_bytes().get(YEAR_DIGITS) == Some(&b'-') {
        return match bare.parse::<jiff::Timestamp>() {
            Ok(date) => Ok(Written::Date(date.as_nanosecond())),
            Err(_) => Err(TimestampError::IncompleteDate(text.to_owned())),
        };
    }
    let (sign, digits) = match bare.strip_prefix('-') {
        Some(digits) => (-1, digits),
        None => (1, bare.strip_prefix('+').unwrap_or(bare)),
    };
    let malformed = || TimestampError::Malformed(text.to_owned());
    let refusal = |digits: &str, radix| {
        if !digits.is_empty() && digits.chars().all(|digit| digit.is_digit(radix)) {
            TimestampError::TooLarge(text.to_owned())
        } else {
            malformed()
        }
    };
    if let Some(hex) = digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        return match u64::from_str_radix(hex, 16) {
            Ok(value) if !hex.starts_with('+') => Ok(Written::Integer(sign * i128::from(value))),
            _ => Err(refusal(hex, 16)),
        };
    }
    let parts = DecimalParts::split(digits, b".");
    let whole = decimal::integer(parts.whole)
        .filter(|&whole| whole <= u64::MAX.into())
        .ok_or_else(|| refusal(parts.whole, 10));
    let fraction = match (parts.fraction, parts.exponent) {
        (None, None) => return Ok(Written::Integer(sign * whole?)),
        (None, Some(_)) => return Err(malformed()),
        (Some(_), Some(_)) => return Err(TimestampError::LostDigits(text.to_owned())),
        (Some(fraction), None) => fraction.trim_end_matches('0'),
    };
    let seconds = whole?;
    let (value, decimals, length) = decimal::leading_fraction(fraction.as_bytes());
    if length < fraction.len() {
        return Err(malformed());
    }
    if length > MAX_DECIMALS as usize {
        return Err(TimestampError::TooFine(text.to_owned()));
    }
    let ns = i128::from(value) * power_of_ten(MAX_DECIMALS - decimals);
    Ok(Written::Seconds(sign * (seconds * i128::from(SECOND) + ns)))
}

/// Prints nanoseconds as seconds with nine decimals.
pub fn seconds(ns: i128) -> String {
    let (size, second) = (ns.unsigned_abs(), u128::from(SECOND.unsigned_abs()));
    format!(
        "{}{}.{:09}",
        if ns < 0 { "-" } else { "" },
        size / second,
        size % second
    )
}

/// Prints nanoseconds since 1970 as an RFC 3339 date in UTC, with nine decimals, if such a date exists.
pub fn date(ns: i128) -> Option<String> {
    jiff::Timestamp::from_nanosecond(ns)
        .ok()
        .map(|date| format!("{date:.9}"))
}

/// Prints a REALTIME value as a date in this machine's time zone, to the second.
pub fn local_date(wall: Nanos) -> String {
    match jiff::Timestamp::from_nanosecond(wall.0.into()) {
        Ok(time) => {
            let local = time.to_zoned_datetime(jiff::tz::TimeZone::system());
            local.strftime("%Y-%m-%d %H:%M:%S %Z").to_string()
        }
        Err(_) => seconds(wall.0.into()),
    }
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
        assert_eq!(
            parse("1970-01-01 01:00:01.000000002+01:00"),
            Ok(Date(1_000_000_002))
        );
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
            assert!(
                parse(text).unwrap_err().to_string().contains(cause),
                "{text}"
            );
        }
    }

    proptest! {
        #[test]
        fn what_is_printed_is_read_back(ns: i64) {
            let ns = i128::from(ns);
            prop_assert_eq!(parse(&seconds(ns)), Ok(Seconds(ns)));
            prop_assert_eq!(parse(&date(ns).unwrap()), Ok(Date(ns)));
        }
    }
}
