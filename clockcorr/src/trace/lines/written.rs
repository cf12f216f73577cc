//! Finds where a timestamp (stamp) ends in a line of a log, and parses the AM, PM or time zone that
//! may follow a date or a time of day.

use jiff::tz::Offset;

use super::run_of;

const DATE_BYTES: usize = "2027-01-31".len();
/// The most by which the number of digits may differ between two consecutive stamps.
const MAX_GROWTH: usize = 3;
/// The abbreviations that the tz database uses today. Several stand for more than one zone.
const ZONE_NAMES: &str = "ACDT ACST ADT AEDT AEST AKDT AKST AST AWST BST CAT CDT CEST CET ChST CST \
    EAT EDT EEST EET EST HDT HKT HST IDT IST JST KST MDT MEST MET MSK MST NDT NST NZDT NZST PDT PKT \
    PST SAST SST WAT WEST WET WIB WIT WITA";

/// How a stamp is written. All the stamps of one log have the same form.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Form {
    Date,
    TimeOfDay,
    /// A number, with this many characters before the point.
    Number(usize),
}

impl Form {
    pub fn of(text: &[u8]) -> Self {
        match text {
            [b'1' | b'2', _, _, _, b'-', _, _, b'-', ..] => Self::Date,
            [b'0'..=b'2', b'0'..=b'9', b':', _, _, b':', ..] => Self::TimeOfDay,
            _ => Self::Number(run_of(text, |&byte| byte != b'.')),
        }
    }

    /// Whether stamps of these two forms can follow each other in one log.
    pub fn is_like(self, other: Self) -> bool {
        match (self, other) {
            (Self::Number(own), Self::Number(others)) => own.abs_diff(others) <= MAX_GROWTH,
            _ => self == other,
        }
    }
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Zone<'a> {
    Fixed(Offset),
    Named(&'a str),
}

/// The words after a time that change its meaning.
#[derive(Debug, Default, Eq, PartialEq)]
pub struct Suffix<'a> {
    /// It is `true` for PM, `false` for AM, and `None` for a 24-hour time.
    pub is_afternoon: Option<bool>,
    pub zone: Option<Zone<'a>>,
    /// The length of the words in bytes, with the space before each.
    pub length: usize,
}

fn word_length(text: &[u8]) -> usize {
    run_of(text, |byte| {
        byte.is_ascii_alphanumeric() || b".:+-".contains(byte)
    })
}

/// Returns the word after the space that `text` begins with, without a trailing colon or point.
fn next_word(text: &[u8]) -> Option<&str> {
    let rest = text.strip_prefix(b" ")?;
    let word = str::from_utf8(&rest[..word_length(rest)]).ok()?;
    Some(word.trim_end_matches([':', '.']))
}

/// Parses a UTC offset such as `+0530`, `-05:00` or `+03`. An offset that no zone has is rejected,
/// as it is more likely a number in the message.
fn offset(word: &str) -> Option<Offset> {
    let (sign, digits) = word.split_at_checked(1)?;
    let (hours, minutes) = digits.split_at_checked(2)?;
    let minutes = match minutes.strip_prefix(':').unwrap_or(minutes) {
        "" if sign == "+" || hours.starts_with('0') => 0,
        "00" => 0,
        "30" => 30,
        "45" => 45,
        _ => return None,
    };
    let hours: u8 = hours.parse().ok().filter(|&hours| hours <= 14)?;
    let seconds = i32::from(hours) * 3600 + minutes * 60;
    match sign {
        "+" => Offset::from_seconds(seconds).ok(),
        "-" => Offset::from_seconds(-seconds).ok(),
        _ => None,
    }
}

fn zone(word: &str) -> Option<Zone<'_>> {
    let after_utc = word.strip_prefix("UTC").or(word.strip_prefix("GMT"));
    if word == "Z" || after_utc == Some("") {
        return Some(Zone::Fixed(Offset::UTC));
    }
    let is_name = || ZONE_NAMES.split(' ').any(|name| name == word);
    let fixed = offset(after_utc.unwrap_or(word)).map(Zone::Fixed);
    fixed.or_else(|| is_name().then_some(Zone::Named(word)))
}

impl<'a> Suffix<'a> {
    /// Parses the suffix at the start of `text`, which is what follows a time.
    pub fn of(text: &'a [u8]) -> Self {
        let mut suffix = Self::default();
        while let Some(word) = next_word(&text[suffix.length..]) {
            match (word, zone(word), suffix.zone) {
                ("AM" | "PM" | "am" | "pm", ..) if suffix.length == 0 => {
                    suffix.is_afternoon = Some(word.eq_ignore_ascii_case("PM"));
                }
                (_, Some(zone), None) => suffix.zone = Some(zone),
                // Go writes the name after the offset.
                (_, Some(zone), Some(first @ Zone::Fixed(_)))
                    if zone == first || matches!(zone, Zone::Named(_)) => {}
                _ => break,
            }
            suffix.length += 1 + word.len();
        }
        suffix
    }
}

/// Returns the length of a fraction such as `,123` at the start of `text`, or zero.
///
/// Python's logging and `date -Ins` write fractions so. The next cell of a CSV file looks the same,
/// but is followed by a comma or by the end of the line.
fn comma_fraction_length(text: &[u8]) -> usize {
    let Some(rest) = text.strip_prefix(b",") else {
        return 0;
    };
    let digits = run_of(rest, u8::is_ascii_digit);
    let is_closed = rest
        .get(digits)
        .is_some_and(|byte| b" \t]):;|+-Z".contains(byte));
    if matches!(digits, 3 | 6 | 9) && is_closed {
        1 + word_length(rest)
    } else {
        0
    }
}

/// Returns the length in bytes of the stamp at the start of `text`, assuming that there is one.
pub fn stamp_length(text: &[u8]) -> usize {
    let mut length = word_length(text);
    let form = Form::of(text);
    let is_number = matches!(form, Form::Number(_));
    if form == Form::Date
        && length == DATE_BYTES
        && text.get(length) == Some(&b' ')
        && Form::of(&text[length + 1..]) == Form::TimeOfDay
    {
        length += 1 + word_length(&text[length + 1..]);
    }
    if !is_number && !text[..length].contains(&b'.') {
        length += comma_fraction_length(&text[length..]);
    }
    let last = text[..length].iter().rposition(|&byte| byte != b':');
    let length = last.map_or(0, |last| last + 1);
    if is_number {
        return length;
    }
    length + Suffix::of(&text[length..]).length
}

/// Splits a date or a time of day into its digits and its suffix.
pub fn without_suffix(stamp: &[u8]) -> (&[u8], Suffix<'_>) {
    let mut spaces = memchr::memchr_iter(b' ', stamp);
    let split = spaces.find_map(|at| {
        let suffix = Suffix::of(&stamp[at..]);
        (at + suffix.length == stamp.len()).then_some((&stamp[..at], suffix))
    });
    split.unwrap_or((stamp, Suffix::default()))
}

/// Whether a time follows the `YYYY-MM-DD` of a date.
pub fn has_time(date: &[u8]) -> bool {
    date.len() > DATE_BYTES
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_takes_in_its_zone_and_its_fraction_and_no_more() {
        for (stamp, rest) in [
            ("2027-01-31 03:12:00.5 +0530", " x"),
            ("2027-01-31 03:12:00.5 -0500 EST", " m=+0.1"),
            ("2027-01-31 03:12:00 PM UTC", ": x"),
            ("2027-01-31 03:12:00,123", " INFO"),
            ("2027-01-31T03:12:00,123456789+01:00", ""),
            ("2027-01-31 03:12:00", ",345"),
            ("03:12:00", ",120,foo"),
            ("03:12:00", " -12 degrees"),
            ("03:12:00", " +1234 bytes"),
            ("03:12:00.000001", " +++ exited"),
            ("1800000000.5", " UTC"),
        ] {
            let line = format!("{stamp}{rest}");
            assert_eq!(stamp_length(line.as_bytes()), stamp.len(), "{line}");
        }
    }
}
