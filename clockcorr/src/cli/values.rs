//! Option values that need more than `FromStr`.

use std::time::Duration;

use clap::builder::PossibleValue;

use crate::{
    base::{
        TimeUnit,
        arithmetic::{round, round_up},
    },
    capture::MAX_RATE_HZ,
    recording::delimited::number::{self, Number},
    render::Format,
};

#[derive(Clone, Copy, Default, Eq, PartialEq, clap::ValueEnum)]
pub enum TextOrJson {
    #[default]
    Text,
    Json,
}

impl clap::ValueEnum for Format {
    fn value_variants<'a>() -> &'a [Self] {
        &Self::ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let (name, help) = match self {
            Self::Text => ("text", "One screen"),
            Self::Markdown => ("markdown", "To paste into a bug report"),
            Self::Json => ("json", "For programs"),
            Self::Html => ("html", "One file with plots"),
        };
        Some(PossibleValue::new(name).help(help))
    }
}

impl clap::ValueEnum for TimeUnit {
    fn value_variants<'a>() -> &'a [Self] {
        &Self::ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.symbol()))
    }
}

pub fn heading(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("a heading cannot be empty"),
        heading => Ok(heading.to_owned()),
    }
}

/// `3600000000`, `3_600_000_000`, `3.6e9`, `0x10000`
pub fn wrap(text: &str) -> Result<u64, &'static str> {
    let exact = match number::parse(text.trim()) {
        Ok(Number::Whole(value) | Number::Grouped(value, _)) => u64::try_from(value).ok(),
        _ => None,
    };
    let float = text.trim().parse::<f64>().ok();
    let float = float.filter(|value| value.fract() == 0.0 && (0.0..2f64.powi(53)).contains(value));
    let wrap = exact.or(float.map(round_up)).filter(|&wrap| wrap > 1);
    wrap.ok_or("not a whole number above 1, such as 3600000000")
}

/// `10s`, `500ms`, `1h30m`, `7d`; a bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_hours(24 * 3650);
    let text = text.trim();
    let with_unit = if text.ends_with(|last: char| last.is_ascii_digit()) && !text.contains(':') {
        format!("{text}s")
    } else {
        text.to_owned()
    };
    let span: jiff::Span = with_unit
        .parse()
        .map_err(|_| "not a duration such as 10s, 500ms, 5m or 1h30m")?;
    let signed = span
        .to_duration(jiff::SpanRelativeTo::days_are_24_hours())
        .map_err(|_| "months and years have no fixed length")?;
    let duration = Duration::try_from(signed)
        .ok()
        .filter(|duration| (Duration::from_millis(1)..=LONGEST).contains(duration));
    duration.ok_or_else(|| "a duration must be from 1ms to 3650d".to_owned())
}

/// `KEY=VALUE`
pub fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text
        .split_once('=')
        .ok_or("a label is KEY=VALUE, such as host=web1")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

/// Parses a rate in Hz, such as `100` or `0.25`, and returns the time between two requests.
pub fn request_period(text: &str) -> Result<Duration, &'static str> {
    let hz = quantity(text, "hz", 1e3).filter(|hz| (0.001..=1000.0).contains(hz));
    let hz = hz.ok_or("the rate must be from 0.001 to 1000 Hz")?;
    Ok(Duration::from_secs_f64(1.0 / hz))
}

/// A positive number with an optional prefix (k, M, G) and `unit`, in any letter case.
pub fn quantity(text: &str, unit: &str, kilo: f64) -> Option<f64> {
    let text = text.trim().to_ascii_lowercase();
    let text = text
        .strip_suffix(unit)
        .unwrap_or(&text)
        .trim_end_matches('i');
    let prefixes = [('k', kilo), ('m', kilo.powi(2)), ('g', kilo.powi(3))];
    let (number, scale) = prefixes
        .iter()
        .find_map(|&(prefix, scale)| Some((text.strip_suffix(prefix)?, scale)))
        .unwrap_or((text, 1.0));
    Some(number.trim().parse::<f64>().ok()? * scale)
        .filter(|value| value.is_finite() && *value > 0.0)
}

/// `24000000`, `24MHz`, `2.4G`
pub fn frequency(text: &str) -> Result<f64, String> {
    quantity(text, "hz", 1e3)
        .filter(|hz| (2.5e-4..1e15).contains(hz))
        .ok_or_else(|| "not a frequency such as 24000000 or 24MHz".to_owned())
}

/// `256M`, `2GiB`
pub fn size(text: &str) -> Result<u64, String> {
    let bytes = quantity(text, "b", 1024.0)
        .map(round_up)
        .filter(|&bytes| bytes >= 1 << 18);
    bytes.ok_or_else(|| "not a size of at least 256K, such as 100M or 2G".to_owned())
}

/// `1000`, `20k`
pub fn sample_rate(text: &str) -> Result<u32, String> {
    let whole = quantity(text, "hz", 1e3)
        .filter(|hz| (hz - hz.round()).abs() < 1e-6)
        .and_then(|hz| round(hz).try_into().ok());
    whole
        .filter(|hz| (1..=MAX_RATE_HZ).contains(hz))
        .ok_or_else(|| format!("the rate must be a whole number from 1 to {MAX_RATE_HZ} Hz"))
}

/// A number of parts per million, with or without that unit.
pub fn ppm(text: &str) -> Result<f64, String> {
    let number = text.trim().trim_end_matches("ppm").trim_end().parse().ok();
    let ppm = number.filter(|ppm| (0.0..=1e6).contains(ppm));
    ppm.ok_or_else(|| "give a number of ppm from 0 to 1000000, such as 0.5".to_owned())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn durations_take_the_usual_forms() {
        for (text, ms) in [
            ("10s", 10_000),
            ("10", 10_000),
            ("0.2s", 200),
            ("1.5", 1500),
            ("250ms", 250),
            ("1m30s", 90_000),
            ("1d", 86_400_000),
        ] {
            assert_eq!(duration(text), Ok(Duration::from_millis(ms)), "{text}");
        }
        assert!(
            ["0", "-1s", "ten", "", "1mo", "99999999999h"]
                .iter()
                .all(|text| duration(text).is_err())
        );
    }

    #[test]
    fn rates_take_prefixes_and_have_limits() {
        assert_eq!(
            ["1000", "20k", "1.1kHz"].map(sample_rate),
            [Ok(1000), Ok(20_000), Ok(1100)]
        );
        assert!(
            ["0", "-5", "0.5", "100001", "inf", "nan"]
                .iter()
                .all(|text| sample_rate(text).is_err())
        );
    }

    proptest! {
        #[test]
        fn whatever_is_accepted_is_in_range(text in "[-+0-9.eE:]{0,22}[ smhdkMGHzµ]{0,3}") {
            prop_assert!(
                duration(&text)
                    .ok()
                    .is_none_or(|duration| !duration.is_zero())
            );
            prop_assert!(
                sample_rate(&text)
                    .ok()
                    .is_none_or(|hz| (1..=MAX_RATE_HZ).contains(&hz))
            );
            prop_assert!(frequency(&text).ok().is_none_or(f64::is_normal));
        }
    }
}
