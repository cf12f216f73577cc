//! The ways in which logs write a date and a time, up to the whole seconds.
//!
//! Each is a format for jiff's `strptime`. That parser is lenient, and takes `17` for a year, so a text
//! must first have the format's exact *shape*. What may follow the seconds is in `suffix.rs`.

use std::sync::Arc;

use crate::trace::lines::{colour::ends_with_colour, run_of};

/// The format of a time with no date.
pub const TIME_OF_DAY: &str = "%T";
/// glog's and klog's format counts only after the letter of a level, since any four digits fit it.
const GLOG: &str = "%m%d %T";
/// logcat's format counts only before a fraction, since other programs may put the day first.
const LOGCAT: &str = "%m-%d %T";

/// A time of day may follow any of these dates, after `T` or a few blanks and marks. If two fit all of a log's lines, they
/// differ in the order of day, month and year.
const DATES: &[&str] = &[
    // The year comes first: RFC 3339, Python, Java, Go, nginx's errors, rsyslog and journalctl.
    "%Y-%-m-%-d",
    "%Y/%-m/%-d",
    "%Y.%-m.%-d",
    "%Y-%b-%d",
    "%Y %b %-d",
    "%a %Y-%m-%d",
    // The month has a name: access logs, Tomcat, Redis and mail.
    "%-d/%b/%Y",
    "%-d-%b-%Y",
    "%-d %b %Y",
    "%d%b%Y",
    "%a, %-d %b %Y",
    "%a %-d %b %Y",
    "%b %-d, %Y",
    "%b %-d %Y",
    "%b/%d/%Y",
    "%a %b %-d %Y",
    // The order is a matter of custom.
    "%-d.%-m.%Y",
    "%-m/%-d/%Y",
    "%-d/%-m/%Y",
    "%m-%d-%Y",
    "%d-%m-%Y",
];
const SEPARATORS: &[u8] = b" \tT,;:|_-@[]\"";
const LONGEST_SEPARATOR: usize = 4;

/// These have an unusual time of day, or a date that could be any number if other text followed it.
const WHOLE_FORMATS: &[&str] = &[
    "%Y-%m-%d time=%T",
    "%Y-%m-%d-%H.%M.%S",
    "%Y-%m-%d %H.%M.%S",
    "%Y%m%d %T",
    "%Y%m%d-%T",
    "%Y%m%dT%T",
    "%Y%m%dT%H%M%S",
    "%Y%m%d %H%M%S",
    "%y%m%d %T",
    "%y%m%d %H%M%S",
    "%y/%m/%d %T",
    "%-m/%-d/%y %T",
    "%-d/%-m/%y %T",
    "%y-%m-%d %T",
    "%m-%d-%y %T",
    "%d-%m-%y %T",
    // There is no year before the time: `ctime`, syslog, `journalctl`, glog, logcat and Chromium.
    "%a %b %-d %T",
    "%b %-d %T",
    "%-d %b %T",
    GLOG,
    LOGCAT,
    "%m%d/%H%M%S",
    "%m/%d %T",
    "%d/%m %T",
    "%m.%d %T",
    "%d.%m %T",
    TIME_OF_DAY,
];

/// Returns the formats whose shape the text at offset `at` of `line` has.
pub fn formats_at(line: &[u8], at: usize) -> impl Iterator<Item = Arc<str>> {
    let with_time = move |date: &&str| {
        let rest = &line[at + shape_length(date.as_bytes(), &line[at..])?..];
        let between = &rest[..run_of(rest, |byte| SEPARATORS.contains(byte))];
        let mut between = str::from_utf8(between).ok()?.replace('\t', " ");
        between = between.replace("  ", " ");
        let format = format!("{date}{between}%T");
        ((1..=LONGEST_SEPARATOR).contains(&between.len()) && has_shape(&format, line, at))
            .then(|| format.into())
    };
    let whole = (WHOLE_FORMATS.iter()).filter(move |format| has_shape(format, line, at));
    (DATES.iter().filter_map(with_time)).chain(whole.map(|&format| format.into()))
}

/// RFC 3339 allows a space in place of its `T`, and one log may have both. Returns the other of those two formats.
pub fn twin_of(format: &str) -> Option<&'static str> {
    const TWINS: [&str; 2] = ["%Y-%-m-%-dT%T", "%Y-%-m-%-d %T"];
    Some(TWINS[1 - TWINS.iter().position(|own| *own == format)?])
}

/// Whether `format` can begin at offset `at` of `line`, by the kinds of its characters alone.
pub fn has_shape(format: &str, line: &[u8], at: usize) -> bool {
    let Some(length) = shape_length(format.as_bytes(), &line[at..]) else {
        return false;
    };
    let next = line.get(at + length);
    match format {
        _ if next.is_some_and(u8::is_ascii_digit) => false,
        GLOG => follows_level(line, at),
        LOGCAT => next == Some(&b'.'),
        // With no date to show that it is a time, its minutes and seconds must have two digits.
        TIME_OF_DAY => {
            length >= 7 && line[at + length - 3] == b':' && line[at + length - 6] == b':'
        }
        _ => true,
    }
}

/// Whether the byte before `at` is glog's letter for a level, and begins a word.
pub fn follows_level(line: &[u8], at: usize) -> bool {
    match line[..at] {
        [.., before, _] if before.is_ascii_alphanumeric() && !ends_with_colour(&line[..at - 1]) => {
            false
        }
        [.., level] => b"IWEFDV".contains(&level),
        [] => false,
    }
}

fn shape_length(mut format: &[u8], text: &[u8]) -> Option<usize> {
    let mut at = 0;
    while !format.is_empty() {
        let rest = &text[at..];
        let run = |is_of_kind: fn(&u8) -> bool, least: usize, most: usize| {
            let length = run_of(&rest[..most.min(rest.len())], is_of_kind);
            (length >= least).then_some(length)
        };
        let (length, left) = match format {
            [b'%', b'T', left @ ..] => (shape_length(b"%-H:%-M:%-S", rest), left),
            [b'%', b'Y', left @ ..] => (run(u8::is_ascii_digit, 4, 4), left),
            [b'%', b'a' | b'b', left @ ..] => (run(u8::is_ascii_alphabetic, 3, 3), left),
            [b'%', b'-', _, left @ ..] => (run(u8::is_ascii_digit, 1, 2), left),
            [b'%', _, left @ ..] => (run(u8::is_ascii_digit, 2, 2), left),
            [b' ', left @ ..] => (run(|byte| b" \t".contains(byte), 1, 2), left),
            [literal, left @ ..] => (rest.starts_with(&[*literal]).then_some(1), left),
            [] => break,
        };
        (at, format) = (at + length?, left);
    }
    Some(at)
}

#[cfg(test)]
mod tests {
    use jiff::{civil::date, fmt::strtime};

    use super::*;

    #[test]
    fn whatever_a_format_writes_is_found_and_is_read_back() {
        let written = date(2027, 3, 4).at(5, 6, 7, 0);
        let joined = |date| ["T", " ", " - ", "] [", "\",\""].map(|own| format!("{date}{own}%T"));
        let whole = WHOLE_FORMATS.iter().map(ToString::to_string);
        for format in &DATES
            .iter()
            .flat_map(joined)
            .chain(whole)
            .collect::<Vec<_>>()
        {
            let line = format!("I{}.5", written.strftime(format));
            assert!(
                formats_at(line.as_bytes(), 1).any(|own| *own == **format),
                "{format}"
            );
            let read = strtime::parse(format, &line[1..line.len() - 2]).unwrap();
            assert_eq!(read.to_time().unwrap(), written.time(), "{format}");
            assert!(read.year().is_none_or(|year| year == 2027), "{format}");
            assert!(read.day().is_none_or(|day| day == 4), "{format}");
        }
    }

    #[test]
    fn a_process_id_is_no_date() {
        assert!(!has_shape(GLOG, b"1012 09:16:57", 0));
        assert!(!has_shape(GLOG, b"PID1012 09:16:57", 3));
        assert!(!has_shape("%Y-%-m-%-d %T", b"17-06-09 20:10:40", 0));
    }
}
