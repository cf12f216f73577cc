//! Logs of no known tool, in which each event's line begins with its timestamp (stamp) as a number.

use std::ops::Range;

use super::{
    Dialect, Role, after_spaces, colour::colour_length, inconsistent_time, message, run_of,
    times::number_length,
};
use crate::{
    base::{Result, TimeUnit},
    trace::{
        format::{Event, FormatInfo},
        mark::Mark,
        stamp::{Number, Stamp},
    },
};

/// A leading number with fewer characters than this may be a count, as in "12 events".
const SHORTEST_STAMP: usize = 6;
/// The most by which the number of whole digits may differ between two consecutive stamps.
pub const MAX_GROWTH: usize = 3;

/// A log whose events begin with a number.
#[derive(Clone)]
pub struct LeadingNumber {
    /// The number of characters before the point in the previous stamp.
    whole_digits: usize,
    /// The tab or bracket that the first event's line begins with, if any.
    lead: Option<u8>,
    /// The first stamp is a whole number that is short enough to be a process id or a line's number.
    pub is_doubtful: bool,
    /// A comma, a semicolon or a quote follows the first stamp, so the file is a table.
    pub is_table: bool,
}

/// Finds the stamp at the start of a line, after any colour codes, blanks and an opening bracket or quote.
#[inline]
fn place(line: &[u8]) -> Option<Range<usize>> {
    let mut at = 0;
    while let Some(length) = colour_length(&line[at..]) {
        at += length;
    }
    at += run_of(&line[at..], u8::is_ascii_whitespace);
    if matches!(line.get(at), Some(b'[' | b'(' | b'"')) {
        at = after_spaces(line, at + 1);
    }
    let sign = usize::from(line.get(at) == Some(&b'-'));
    line.get(at + sign).filter(|byte| byte.is_ascii_digit())?;
    Some(at..at + number_length(&line[at..]))
}

/// The tab or the bracket that a line begins with.
fn lead(line: &[u8]) -> Option<u8> {
    line.first().copied().filter(|byte| b"\t[(".contains(byte))
}

pub fn whole_digits(stamp: &[u8]) -> usize {
    run_of(stamp, |&byte| byte != b'.')
}

impl LeadingNumber {
    pub fn recognise(line: &[u8]) -> Option<Self> {
        let place = place(line).filter(|place| place.len() >= SHORTEST_STAMP)?;
        let text = &line[place.clone()];
        let number = Number::parse(text)?;
        Some(Self {
            whole_digits: whole_digits(text),
            lead: lead(line),
            is_doubtful: number.decimals == 0 && text.len() < 9,
            is_table: matches!(line.get(place.end), Some(b',' | b';' | b'"')),
        })
    }
}

impl Dialect for LeadingNumber {
    const IS_LOG: bool = true;

    fn info(&self) -> FormatInfo {
        FormatInfo::of_log("a log")
    }

    #[inline]
    fn role(&mut self, line: &[u8]) -> Result<Role> {
        let Some(place) = place(line) else {
            return Ok(Role::Unknown);
        };
        let text = &line[place.clone()];
        let digits = whole_digits(text);
        let is_alike = digits.abs_diff(self.whole_digits) <= MAX_GROWTH;
        let is_short = text.len() < SHORTEST_STAMP;
        let is_indented = line[0].is_ascii_whitespace();
        // A line that begins unlike the events may be a frame of a call chain, or a row of one of
        // bpftrace's histograms.
        let other_lead = lead(line).filter(|&lead| Some(lead) != self.lead);
        if other_lead.is_some_and(|lead| lead == b'\t' || !is_alike || is_short) {
            return Ok(Role::Unknown);
        }
        // Time runs forwards, so a number with fewer whole digits than the last stamp is suspect. A short
        // one, as in "3 packets lost", is some other output. Anything else that is unlike the stamps is an
        // error, because passing it over could lose an event.
        let has_lost_digits = digits < self.whole_digits;
        if is_short && (!is_alike || (has_lost_digits && is_indented)) {
            return Ok(Role::Unknown);
        }
        match Number::parse(text) {
            Some(number) if is_alike && !(is_short && has_lost_digits) => {
                self.whole_digits = digits;
                Ok(Role::Event(place, Stamp::bare(number)))
            }
            None if is_indented && is_short => Ok(Role::Unknown),
            _ => Err(inconsistent_time(line)),
        }
    }

    fn mark(&self, event: &Event, _unit: TimeUnit) -> Mark {
        message::mark_of_text(event)
    }
}
