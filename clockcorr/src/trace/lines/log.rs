//! Logs of no known tool. Either each event's line begins with its timestamp (stamp), or the user
//! gives a regular expression that finds the stamp.

use std::ops::Range;

use regex::bytes::Regex;

use super::{
    Dialect, Role, after_spaces,
    calendar::Calendar,
    inconsistent_time, lossy_text, run_of,
    written::{Form, stamp_length},
};
use crate::{
    base::{Result, error::TraceError},
    trace::format::FormatInfo,
};

/// A leading number with fewer characters than this may be a count, as in "12 events".
const SHORTEST_STAMP: usize = 6;

/// A log whose events begin with a stamp.
#[derive(Clone)]
pub struct LeadingStamp {
    calendar: Calendar,
    /// The form of the previous stamp.
    form: Form,
    /// The tab or bracket that the first event's line begins with, if any.
    lead: Option<u8>,
}

/// Finds the stamp at the start of a line, after any blanks and an opening bracket or quote.
fn place(line: &[u8]) -> Option<Range<usize>> {
    let mut at = run_of(line, u8::is_ascii_whitespace);
    if matches!(line.get(at), Some(b'[' | b'(' | b'"')) {
        at = after_spaces(line, at + 1);
    }
    let sign = usize::from(line.get(at) == Some(&b'-'));
    line.get(at + sign).filter(|byte| byte.is_ascii_digit())?;
    Some(at..at + stamp_length(&line[at..]))
}

/// The tab or the bracket that a line begins with.
fn lead(line: &[u8]) -> Option<u8> {
    line.first().copied().filter(|byte| b"\t[(".contains(byte))
}

/// What a file is, judged by the first of its lines that begins with a stamp.
pub enum Beginning {
    Log(LeadingStamp),
    /// The stamp is a plain number, not a date, and a comma, a semicolon or a quote follows it.
    Table,
}

impl LeadingStamp {
    pub fn recognise(line: &[u8], calendar: &Calendar) -> Result<Option<Beginning>> {
        let Some(place) = place(line).filter(|place| place.len() >= SHORTEST_STAMP) else {
            return Ok(None);
        };
        let text = &line[place.clone()];
        let Some(stamp) = calendar.clone().read(text)? else {
            return Ok(None);
        };
        if stamp.reading.is_none() && matches!(line.get(place.end), Some(b',' | b';' | b'"')) {
            return Ok(Some(Beginning::Table));
        }
        Ok(Some(Beginning::Log(Self {
            calendar: calendar.clone(),
            form: Form::of(text),
            lead: lead(line),
        })))
    }
}

impl Dialect for LeadingStamp {
    // A program's other output may hold anything. What begins with a digit is judged below.
    const IS_STRICT: bool = false;

    fn info(&self) -> FormatInfo {
        FormatInfo::of_log("a log")
    }

    fn role(&mut self, line: &[u8]) -> Result<Role> {
        let Some(place) = place(line) else {
            return Ok(Role::Unknown);
        };
        let text = &line[place.clone()];
        let form = Form::of(text);
        let is_alike = form.is_like(self.form);
        let is_short = text.len() < SHORTEST_STAMP;
        let is_indented = line[0].is_ascii_whitespace();
        // A line that begins unlike the events may be a frame of a call chain, or a row of one of
        // bpftrace's histograms.
        match lead(line).filter(|&lead| Some(lead) != self.lead) {
            Some(b'\t') => return Ok(Role::Continuation),
            Some(_) if !is_alike || is_short => return Ok(Role::Other),
            _ => {}
        }
        // Time runs forwards, so a number with fewer whole digits than the last stamp is suspect. A short
        // one, as in "3 packets lost", is some other output. Anything else that is unlike the stamps is an
        // error, because passing it over could lose an event.
        let has_lost_digits =
            matches!((form, self.form), (Form::Number(own), Form::Number(latest)) if own < latest);
        let is_count = is_short && (!is_alike || (has_lost_digits && is_indented));
        if is_count {
            return Ok(Role::Unknown);
        }
        if !is_alike || (is_short && has_lost_digits) {
            return Err(inconsistent_time(line));
        }
        match self.calendar.read(text)? {
            Some(stamp) => {
                self.form = form;
                Ok(Role::Event(place, stamp))
            }
            None if is_indented && is_short => Ok(Role::Continuation),
            None => Err(inconsistent_time(line)),
        }
    }
}

/// A log whose stamps are found by a regular expression.
#[derive(Clone)]
pub struct PatternLog {
    pattern: Regex,
    calendar: Calendar,
}

impl PatternLog {
    pub fn new(pattern: Regex, calendar: Calendar) -> Self {
        Self { pattern, calendar }
    }
}

impl Dialect for PatternLog {
    const IS_STRICT: bool = false;

    fn info(&self) -> FormatInfo {
        FormatInfo::of_log("a log")
    }

    fn role(&mut self, line: &[u8]) -> Result<Role> {
        let Some(groups) = self.pattern.captures(line) else {
            return Ok(Role::Unknown);
        };
        // In a pattern such as `(a)|(b)`, the group that matched need not be group 1.
        let first = || groups.iter().skip(1).flatten().next();
        let time = groups
            .name("time")
            .or_else(first)
            .unwrap_or(groups.get_match());
        let stamp = self.calendar.read(time.as_bytes())?;
        let stamp = stamp.ok_or_else(|| TraceError::MatchNotTime {
            text: lossy_text(time.as_bytes()),
        })?;
        Ok(Role::Event(time.range(), stamp))
    }
}
