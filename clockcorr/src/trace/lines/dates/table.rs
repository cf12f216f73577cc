//! The ways in which logs write a date and a time, up to the whole seconds.
//!
//! Each is a format for jiff's `strptime`. That parser is lenient, and takes `17` for a year, so a text
//! must first have the format's exact *shape*. What may follow the seconds is in `suffix.rs`.

use crate::trace::lines::{colour::ends_with_colour, run_of};

/// The format of a time with no date.
pub const TIME_OF_DAY: &str = "%T";
/// glog's and klog's format counts only after the letter of a level, since any four digits fit it.
const GLOG: &str = "%m%d %T";
/// logcat's format counts only before a fraction, since other programs may put the day first.
const LOGCAT: &str = "%m-%d %T";

/// If two of these fit all of a log's lines, they differ in the order of day, month and year.
pub const FORMATS: &[&str] = &[
    // The year comes first: RFC 3339, Python, Java, Go, nginx's errors, rsyslog and `journalctl -o short-iso`.
    "%Y-%m-%dT%T",
    "%Y-%-m-%-d %T",
    "%Y-%m-%d_%T",
    "%Y-%m-%d-%T",
    "%Y-%m-%d:%T",
    "%Y-%m-%d,%T",
    "%Y-%m-%d, %T",
    "%Y-%m-%d - %T",
    "%Y-%m-%d;%T",
    "%Y-%m-%d|%T",
    "%Y-%m-%d | %T",
    "%Y-%m-%d] [%T",
    "%Y-%m-%d][%T",
    "%Y-%m-%d\",\"%T",
    "%Y-%m-%d time=%T",
    "%Y-%m-%d-%H.%M.%S",
    "%Y-%m-%d %H.%M.%S",
    "%Y/%-m/%-d %T",
    "%Y/%m/%d-%T",
    "%Y/%m/%d - %T",
    "%Y.%m.%d %T",
    "%Y%m%d %T",
    "%Y%m%d-%T",
    "%Y%m%dT%T",
    "%Y%m%dT%H%M%S",
    "%Y%m%d %H%M%S",
    "%Y-%b-%d %T",
    "%Y %b %-d %T",
    "%a %Y-%m-%d %T",
    "%y%m%d %T",
    "%y%m%d %H%M%S",
    // The month has a name: access logs, Tomcat, Redis, mail, and with the year after the time, `ctime`.
    "%d/%b/%Y:%T",
    "%d/%b/%Y %T",
    "%-d-%b-%Y %T",
    "%-d %b %Y %T",
    "%a, %-d %b %Y %T",
    "%a %-d %b %Y %T",
    "%b %-d, %Y %T",
    "%b %-d %Y %T",
    "%a %b %-d %Y %T",
    "%a %b %-d %T",
    // There is no year: syslog, `journalctl`, glog, logcat and Chromium.
    "%b %-d %T",
    "%-d %b %T",
    GLOG,
    LOGCAT,
    "%m%d/%H%M%S",
    // The order is a matter of custom.
    "%-d.%-m.%Y %T",
    "%-d.%-m.%Y, %T",
    "%-m/%-d/%Y %T",
    "%-d/%-m/%Y %T",
    "%-m/%-d/%Y, %T",
    "%-d/%-m/%Y, %T",
    "%m/%d/%Y-%T",
    "%d/%m/%Y-%T",
    "%m-%d-%Y %T",
    "%d-%m-%Y %T",
    "%y/%m/%d %T",
    "%-m/%-d/%y %T",
    "%-d/%-m/%y %T",
    "%y-%m-%d %T",
    "%m-%d-%y %T",
    "%d-%m-%y %T",
    "%m/%d %T",
    "%d/%m %T",
    TIME_OF_DAY,
];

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
    fn whatever_a_format_writes_has_its_shape_and_is_read_back() {
        let written = date(2027, 3, 4).at(5, 6, 7, 0);
        for format in FORMATS {
            let line = format!("I{}.5", written.strftime(format));
            assert!(has_shape(format, line.as_bytes(), 1), "{format}");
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
