//! A timestamp as a trace writes it: an exact decimal number, whose clock and unit may not be known
//! yet. The number keeps its count of decimals, which tells how precise it is.

use jiff::fmt::temporal::DateTimePrinter;

use crate::base::{
    TimeScale, TimeUnit,
    decimal::{self, DecimalParts, MAX_DECIMALS, power_of_ten},
};

/// The most digits that a number of 64 bits has.
const MAX_WHOLE_DIGITS: i8 = 20;

/// The number of decimals that a time in `unit` needs in order to show nanoseconds.
#[inline]
pub fn full_decimals(unit: TimeUnit) -> i8 {
    match unit {
        TimeUnit::Nanoseconds => 0,
        TimeUnit::Microseconds => 3,
        TimeUnit::Milliseconds => 6,
        TimeUnit::Seconds => 9,
    }
}

/// The number `digits / 10^decimals`. Scientific notation can make `decimals` negative.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Number {
    pub digits: i128,
    pub decimals: i8,
}

impl Number {
    pub fn whole(value: impl Into<i128>) -> Self {
        Self {
            digits: value.into(),
            decimals: 0,
        }
    }

    /// Reads digits, with or without a fraction, at the start of `text`, and also returns their length.
    /// Decimals after the ninth are dropped, being finer than a nanosecond in any unit.
    #[inline(always)]
    #[expect(
        clippy::inline_always,
        reason = "copying the result through memory takes longer than computing it"
    )]
    pub fn leading(text: &[u8]) -> Option<(Self, usize)> {
        let (whole, length) = decimal::leading_integer(text)?;
        let [b'.', b'0'..=b'9', ..] = text[length..] else {
            return Some((Self::whole(whole), length));
        };
        let (fraction, decimals, more) = decimal::leading_fraction(&text[length + 1..]);
        let digits = i128::from(whole) * power_of_ten(decimals) + i128::from(fraction);
        Some((Self { digits, decimals }, length + 1 + more))
    }

    /// Reads all of `text`, which may have a minus sign or an exponent, or be hexadecimal.
    pub fn parse(text: &[u8]) -> Option<Self> {
        if let Some(hex) = text.strip_prefix(b"0x") {
            return Some(Self::whole(
                u64::from_str_radix(str::from_utf8(hex).ok()?, 16).ok()?,
            ));
        }
        let (sign, text) = text.strip_prefix(b"-").map_or((1, text), |rest| (-1, rest));
        let (number, length) = Self::leading(text)?;
        let number = match &text[length..] {
            [] => number,
            [b'e' | b'E', ..] => Self::scientific(str::from_utf8(text).ok()?)?,
            _ => return None,
        };
        Some(Self {
            digits: sign * number.digits,
            ..number
        })
    }

    /// Reads a number with an exponent. Its digits, and its value, must fit in 64 bits.
    fn scientific(text: &str) -> Option<Self> {
        let parts = DecimalParts::split(text, b".");
        let exponent: i8 = parts.exponent?.parse().ok()?;
        let fraction = parts.fraction.unwrap_or_default();
        let digits =
            u64::try_from(decimal::append(decimal::integer(parts.whole)?, fraction)?).ok()?;
        let decimals = i8::try_from(fraction.len()).ok()?.checked_sub(exponent)?;
        if !(-MAX_WHOLE_DIGITS..=MAX_WHOLE_DIGITS + MAX_DECIMALS).contains(&decimals) {
            return None;
        }
        if decimals < 0 {
            u64::try_from(i128::from(digits).checked_mul(power_of_ten(decimals))?).ok()?;
        }
        let kept = decimals.min(MAX_DECIMALS);
        let digits = i128::from(digits) / power_of_ten(decimals - kept);
        Some(Self {
            digits,
            decimals: kept,
        })
    }

    /// Returns `billionths / 10^9`, truncated to `decimals` decimals.
    pub fn from_billionths(billionths: i128, decimals: i8) -> Self {
        let decimals = decimals.min(MAX_DECIMALS);
        Self {
            digits: billionths / power_of_ten(MAX_DECIMALS - decimals),
            decimals,
        }
    }

    /// Returns the number times 10^9, by which numbers with different decimals can be compared.
    #[inline]
    pub fn billionths(self) -> i128 {
        self.value(TimeUnit::Seconds)
    }

    #[inline]
    pub fn plus(self, other: Self) -> Self {
        let decimals = self.decimals.max(other.decimals);
        let scaled = |own: Self| own.digits * power_of_ten(decimals - own.decimals);
        Self {
            digits: scaled(self) + scaled(other),
            decimals,
        }
    }

    #[inline]
    pub fn minus(self, other: Self) -> Self {
        self.plus(Self {
            digits: -other.digits,
            ..other
        })
    }

    /// The time in nanoseconds, if the number is in `unit`.
    #[inline]
    pub fn value(self, unit: TimeUnit) -> i128 {
        match full_decimals(unit) - self.decimals {
            missing @ 0.. => self.digits * power_of_ten(missing),
            surplus => self.digits / power_of_ten(surplus),
        }
    }

    /// The resolution in nanoseconds: how far [`Self::value`] may be from the time that was rounded or
    /// truncated to give this number.
    #[inline]
    pub fn step(self, unit: TimeUnit) -> u64 {
        const MANTISSA_BITS: u32 = 52;
        let mut step = match full_decimals(unit) - self.decimals {
            0 => 0,
            missing @ 1.. => power_of_ten(missing),
            _ => 1,
        };
        // Tools that print integers use 0, 3, 6 or 9 decimals. Any other count comes from a float,
        // whose own resolution is 2^-52 of its value.
        if self.decimals % 3 != 0 {
            step += self.value(unit).abs() >> MANTISSA_BITS;
        }
        step.try_into().unwrap_or(u64::MAX)
    }

    /// Rounds a time in nanoseconds to a number in `unit`. `decimals` must not exceed the unit's
    /// [`full_decimals`].
    #[inline]
    pub fn nearest(ns: i128, unit: TimeUnit, decimals: i8) -> Self {
        let step = power_of_ten(full_decimals(unit) - decimals);
        let digits = match (u64::try_from(ns + step / 2), u64::try_from(step)) {
            _ if step == 1 => ns,
            // Dividing 64 bits is several times as quick.
            (Ok(ns), Ok(step)) => (ns / step).into(),
            _ => (ns + step / 2).div_euclid(step),
        };
        Self { digits, decimals }
    }

    /// Appends the number to `text`. Its `decimals` must not be negative.
    #[inline]
    pub fn write(self, text: &mut Vec<u8>) {
        let mut buffer = itoa::Buffer::new();
        let digits = match u64::try_from(self.digits.unsigned_abs()) {
            Ok(short) => buffer.format(short),
            Err(_) => buffer.format(self.digits.unsigned_abs()),
        };
        if self.digits < 0 {
            text.push(b'-');
        }
        let decimals = usize::from(self.decimals.unsigned_abs());
        let (whole, fraction) = digits
            .as_bytes()
            .split_at(digits.len().saturating_sub(decimals));
        text.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
        if decimals > 0 {
            text.push(b'.');
            text.resize(text.len() + decimals - fraction.len(), b'0');
            text.extend_from_slice(fraction);
        }
    }

    /// Appends the time as a date in UTC, with the precision of the number. A time outside the range of
    /// dates is appended as a number.
    pub fn write_date(self, unit: TimeUnit, text: &mut Vec<u8>) {
        let decimals = MAX_DECIMALS - full_decimals(unit) + self.decimals;
        let printer = DateTimePrinter::new().precision(decimals.try_into().ok());
        let date = jiff::Timestamp::from_nanosecond(self.value(unit));
        if date
            .and_then(|date| printer.print_timestamp(&date, &mut *text))
            .is_err()
        {
            self.write(text);
        }
    }
}

/// One timestamp of a trace, with whatever the file says about it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Stamp {
    pub number: Number,
    /// The clock and the unit, if the file states them for this timestamp.
    pub reading: Option<TimeScale>,
    pub cpu: Option<u16>,
    /// The resolution in nanoseconds or ticks, if it is coarser than the digits show. Otherwise it is
    /// zero.
    pub coarseness: u64,
    /// `coarseness` is only the likely error, and nothing bounds the true one.
    pub is_estimate: bool,
    /// The number of its packet in a capture, counted from one. In any other trace it is zero.
    pub place: u32,
}

impl Stamp {
    #[inline]
    pub fn bare(number: Number) -> Self {
        Self {
            number,
            reading: None,
            cpu: None,
            coarseness: 0,
            is_estimate: false,
            place: 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(text: &str, unit: TimeUnit) -> Option<(i128, u64)> {
        Number::parse(text.as_bytes()).map(|number| (number.value(unit), number.step(unit)))
    }

    #[test]
    fn a_number_is_as_coarse_as_its_last_digit() {
        assert_eq!(
            read("12.000345", TimeUnit::Seconds),
            Some((12_000_345_000, 1000))
        );
        assert_eq!(read("12.345", TimeUnit::Microseconds), Some((12_345, 0)));
        assert_eq!(
            read("-12", TimeUnit::Milliseconds),
            Some((-12_000_000, 1_000_000))
        );
        assert_eq!(read("1.25e3", TimeUnit::Nanoseconds), Some((1250, 10)));
        assert_eq!(read("0x10", TimeUnit::Nanoseconds), Some((16, 0)));
    }

    #[test]
    fn a_float_is_no_finer_than_its_mantissa() {
        let (_, step) = read("1800000000.1234567", TimeUnit::Seconds).unwrap();
        assert!((338..1000).contains(&step), "{step}");
    }

    #[test]
    fn what_is_no_number_of_64_bits_is_refused() {
        for text in [
            "",
            "-",
            "1.",
            ".5",
            "1e",
            "1e30",
            "18446744073709551616",
            "1,5",
            "1e-128",
        ] {
            assert_eq!(Number::parse(text.as_bytes()), None, "{text}");
        }
    }

    proptest! {
        #[test]
        fn what_is_written_reads_back_within_half_a_step(ns in any::<i64>(), decimals in 0..=9i8) {
            let mut text = Vec::new();
            Number::nearest(ns.into(), TimeUnit::Seconds, decimals).write(&mut text);
            let number = Number::parse(&text).unwrap();
            prop_assert_eq!(number.decimals, decimals);
            let error = number.value(TimeUnit::Seconds) - i128::from(ns);
            prop_assert!(2 * error.abs() <= power_of_ten(9 - decimals));
        }
    }
}
