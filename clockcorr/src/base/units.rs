//! Formats times, rates, frequencies and counts for people, with a fitting unit and no more digits than
//! a reader can use.

use super::Span;

const SECONDS_PER_DAY: f64 = 86_400.0;
const DAY: f64 = SECONDS_PER_DAY * 1e9;
const TIME_UNITS: [Unit; 8] = [
    (730.0 * DAY, 365.25 * DAY, "years"),
    (2.0 * DAY, DAY, "days"),
    (7200e9, 3600e9, "h"),
    (120e9, 60e9, "min"),
    (999.5e6, 1e9, "s"),
    (999.5e3, 1e6, "ms"),
    (999.5, 1e3, "us"),
    (0.0, 1.0, "ns"),
];

fn decimals_of(value: f64) -> u8 {
    match value.abs() {
        99.95.. => 0,
        9.995.. => 1,
        _ => 2,
    }
}

/// Three significant digits, but never an exponent and never fewer than the integer part.
fn three_digits(value: f64) -> String {
    let decimals = usize::from(decimals_of(value));
    let text = format!("{value:.decimals$}");
    let text = if decimals > 0 {
        text.trim_end_matches('0').trim_end_matches('.')
    } else {
        &text
    };
    if text == "-0" { "0" } else { text }.to_owned()
}

/// A unit is `(least value, size, name)`.
type Unit<'a> = (f64, f64, &'a str);

/// Returns the first unit that a value is large enough for.
fn unit_of<'a>(value: f64, units: &[Unit<'a>]) -> Unit<'a> {
    let fitting = units.iter().find(|unit| value.abs() >= unit.0);
    *fitting.unwrap_or(&units[units.len() - 1])
}

fn scaled(value: f64, units: &[Unit]) -> String {
    let (_, size, name) = unit_of(value, units);
    format!("{} {name}", three_digits(value / size))
}

/// Puts a plus before a quantity that has no minus.
pub fn signed(quantity: &str) -> String {
    if quantity.starts_with('-') {
        quantity.to_owned()
    } else {
        format!("+{quantity}")
    }
}

/// Formats a length of time, such as "4.5 ms" or "40 min".
pub fn span(ns: f64) -> String {
    scaled(ns, &TIME_UNITS)
}

/// Like [`span`] for a bound, which must not be rounded down.
pub fn at_most(ns: f64) -> String {
    let size = unit_of(ns, &TIME_UNITS).1;
    let step = size / 10_f64.powi(decimals_of(ns / size).into());
    span((ns / step.max(1.0)).ceil() * step.max(1.0))
}

/// [`span`] of whole nanoseconds.
pub fn ns(length: Span) -> String {
    span(length.as_f64())
}

/// Formats a range, such as "-2.0 to +0.1 us". The ends are rounded outwards, at the second digit of
/// the range's width.
pub fn range(least: Span, most: Span) -> String {
    const UNITS: [(u32, &str); 4] = [(9, "s"), (6, "ms"), (3, "us"), (0, "ns")];
    let digits_of = |ns: Span| ns.0.unsigned_abs().checked_ilog10().unwrap_or(0);
    let size = digits_of(least).max(digits_of(most));
    let (power, unit) = UNITS
        .into_iter()
        .find(|(power, _)| size >= *power)
        .unwrap_or(UNITS[3]);
    let dropped = digits_of(most - least).saturating_sub(1).min(power);
    let step = 10_i128.pow(dropped);
    let written = |steps: i128| {
        let decimals = (power - dropped) as usize;
        let digits = format!("{:0width$}", steps.abs(), width = decimals + 1);
        let (whole, fraction) = digits.split_at(digits.len() - decimals);
        let sign = if steps < 0 { '-' } else { '+' };
        let point = if decimals > 0 { "." } else { "" };
        format!("{sign}{}{point}{fraction}", grouped(whole))
    };
    let floor = i128::from(least.0).div_euclid(step);
    let ceiling = (i128::from(most.0) + step - 1).div_euclid(step);
    format!("{} to {} {unit}", written(floor), written(ceiling))
}

/// Formats a difference in rate in ppb, ppm or percent.
pub fn rate(ppb: f64) -> String {
    if ppb.abs() >= 1e7 {
        return format!("{}%", three_digits(ppb / 1e7));
    }
    scaled(ppb, &[(999.5, 1e3, "ppm"), (0.0, 1.0, "ppb")])
}

/// The time that a difference in rate adds up to in a day.
pub fn ns_per_day(ppb: f64) -> f64 {
    ppb * SECONDS_PER_DAY
}

/// A nominal frequency, to the kilohertz in which kernels state it.
pub fn megahertz(hz: f64) -> String {
    if hz >= 1e8 {
        format!("{:.3} MHz", hz / 1e6)
    } else {
        format!("{} Hz", grouped(&format!("{hz:.0}")))
    }
}

/// A frequency of any size, to three digits.
pub fn hertz(hz: f64) -> String {
    const UNITS: [(f64, f64, &str); 4] = [
        (999.5e6, 1e9, "GHz"),
        (999.5e3, 1e6, "MHz"),
        (999.5, 1e3, "kHz"),
        (0.0, 1.0, "Hz"),
    ];
    scaled(hz, &UNITS)
}

/// Formats the mask of a counter's valid bits, with their number.
#[cfg(feature = "cli")]
pub fn mask(mask: u64) -> String {
    format!("{mask:#x}  ({} bits)", mask.count_ones())
}

/// A count with thousands separators.
pub fn count(count: u64) -> String {
    grouped(&count.to_string())
}

/// Formats a count with its noun, such as "1 byte" or "2 entries".
pub fn plural(number: u64, noun: &str) -> String {
    match noun.strip_suffix("ry") {
        _ if number == 1 => format!("1 {noun}"),
        Some(stem) => format!("{} {stem}ries", count(number)),
        None => format!("{} {noun}s", count(number)),
    }
}

/// `value +- uncertainty`, both cut off after the uncertainty's first or second digit.
pub fn measured(value: f64, uncertainty: f64) -> String {
    let decimals = (0u8..6)
        .find(|&d| uncertainty * 10f64.powi(d.into()) >= 2.0)
        .map_or(6, usize::from);
    format!(
        "{} +-{uncertainty:.decimals$}",
        grouped(&format!("{value:.decimals$}"))
    )
}

/// Puts commas between the thousands of a number.
fn grouped(number: &str) -> String {
    let integer_end = number.find('.').unwrap_or(number.len());
    let mut text = String::new();
    for (index, character) in number.char_indices() {
        let follows_digit = text.ends_with(|previous: char| previous.is_ascii_digit());
        if follows_digit && index < integer_end && (integer_end - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(character);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_and_rates_take_the_unit_that_suits_them() {
        let spans = [0.0, -47.4, 999.7, 1.6e9, 4.5e6, 2400e9, 3e14].map(span);
        assert_eq!(
            spans,
            [
                "0 ns",
                "-47.4 ns",
                "1 us",
                "1.6 s",
                "4.5 ms",
                "40 min",
                "3.47 days"
            ]
        );
        assert_eq!(
            [-0.001, 31.0, 1e5, 2.5e6, 7e7].map(rate),
            ["0 ppb", "31 ppb", "100 ppm", "2500 ppm", "7%"]
        );
    }

    #[test]
    fn a_range_is_rounded_outwards() {
        for (least, most, text) in [
            (-912, 830, "-912 to +830 ns"),
            (-1912, 30, "-2.0 to +0.1 us"),
            (0, 0, "+0 to +0 ns"),
            (4_000_000_049, 4_000_251_000, "+4.00000 to +4.00026 s"),
        ] {
            assert_eq!(range(Span(least), Span(most)).replace(',', ""), text);
        }
    }

    #[test]
    fn a_measurement_has_no_more_digits_than_its_uncertainty() {
        assert_eq!(
            measured(2_445_411_985.471_2, 0.11),
            "2,445,411,985.47 +-0.11"
        );
        assert_eq!(measured(-123_456.7, 30.0), "-123,457 +-30");
    }
}
