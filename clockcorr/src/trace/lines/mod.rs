//! Traces that are lines of text, such as the output of ftrace, `perf script` and `dmesg`.
//!
//! A [`Dialect`] classifies one line and finds its timestamp (stamp). [`Text`] does the rest for
//! every dialect: it reads the lines, groups them into events and rewrites them. To add a text
//! format, implement `Dialect` and detect the format in `recognise.rs`.

pub mod colour;
mod column;
mod containers;
mod dated;
pub mod dates;
mod dmesg;
mod ftrace;
mod json;
mod log;
mod members;
mod message;
mod pattern;
mod perf_script;
pub mod recognise;
pub mod systrace;
mod text;
mod times;
mod wall;

use std::ops::Range;

use self::{dates::Dates, text::Text};
use super::{
    archive::Archive,
    format::{BootMatch, Event, Format, FormatInfo},
    mark::Mark,
    source::Source,
    stamp::Stamp,
    timing::Timing,
};
use crate::{
    base::{Clock, Error, Result, TimeUnit, error::TraceError},
    conversion::Claim,
    evidence::Evidence,
};

/// What a line is. `repr(u8)` keeps the tag out of the stamp's bytes, which makes it much faster to
/// return.
#[repr(u8)]
enum Role {
    /// The first line of an event, with the byte range and the value of its stamp.
    Event(Range<usize>, Stamp),
    /// More of the event above, such as a frame of its call chain.
    Continuation,
    /// A line with no time that stays with the event above, such as a traceback. It is counted.
    Untimed,
    /// One of the format's own headings or notices.
    Remark,
    /// A notice that the tracer lost events, with their number if it is known.
    Lost(Option<u64>),
    /// A line that is certainly no event, whatever it looks like. It is copied unchanged, and
    /// counted.
    Other,
    /// A line that the dialect does not know. In a log it is [`Self::Untimed`]. In a tracer's text it is
    /// [`Self::Other`], or an error if it looks like a damaged event.
    Unknown,
}

/// The syntax of one tool's lines. Each pass over a file starts from a fresh clone of the dialect
/// as it was recognised.
trait Dialect: Clone + Send + Sync {
    /// Whether this is a program's log, which may hold any text, and not a tracer's output.
    const IS_LOG: bool = false;
    /// Whether a date must be in quotes, where a number need not.
    const QUOTES_DATES: bool = false;
    const IS_KERNEL_LOG: bool = false;

    /// Whether a line's role can depend on the lines above it. If not, parts of a file are read in
    /// parallel.
    fn is_stateful(&self) -> bool {
        true
    }

    /// The reader of the stamps, if they are dates or times of day.
    fn dates(&self) -> Option<&Dates> {
        None
    }

    // The methods without a comment are documented in `Format`.
    fn claim(&self) -> Claim {
        Claim::Bound
    }

    fn numbers_are_dates(&self) -> bool {
        false
    }

    fn has_packets(&self) -> bool {
        false
    }

    fn other_times(&self) -> &[String] {
        &[]
    }

    fn mark(&self, event: &Event, _unit: TimeUnit) -> Mark {
        Mark::of_tracer(event, None)
    }

    fn alternative_clock(&self) -> Option<Clock> {
        None
    }

    fn info(&self) -> FormatInfo;

    /// Classifies a line, which is not blank and has no line ending.
    fn role(&mut self, line: &[u8]) -> Result<Role>;

    fn boot_match(
        _format: &dyn Format,
        _source: &Source,
        _evidence: &Evidence,
    ) -> Result<BootMatch> {
        Ok(BootMatch::Unknown)
    }

    /// Adds the events that Perfetto's own importers can read. See [`Format::import`].
    fn import(
        _format: &dyn Format,
        _source: &Source,
        _timing: &mut Timing,
        _archive: &mut Archive,
    ) -> Result<()> {
        Ok(())
    }
}

/// Counts the bytes at the start of `text` that satisfy `is_of_kind`.
#[inline]
fn run_of(text: &[u8], is_of_kind: impl Fn(&u8) -> bool) -> usize {
    text.iter().take_while(|byte| is_of_kind(byte)).count()
}

/// Returns the index of the first byte from `at` on that is not a space.
#[inline]
fn after_spaces(line: &[u8], at: usize) -> usize {
    at + run_of(&line[at..], |&byte| byte == b' ')
}

/// Parses a CPU number in brackets, such as `[001]`.
fn cpu_in(word: &[u8]) -> Option<u16> {
    let digits = word.strip_prefix(b"[")?.strip_suffix(b"]")?;
    str::from_utf8(digits).ok()?.parse().ok()
}

/// Turns a piece of a line into text for an error.
fn lossy_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim().to_owned()
}

fn inconsistent_time(line: &[u8]) -> Error {
    let line = lossy_text(line);
    TraceError::InconsistentTime { line }.into()
}
