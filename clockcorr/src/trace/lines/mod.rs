//! Traces that are lines of text, such as the output of ftrace, `perf script` and `dmesg`.
//!
//! A [`Dialect`] classifies one line and finds its timestamp (stamp). [`Text`] does the rest for
//! every dialect: it reads the lines, groups them into events and rewrites them. To add a text
//! format, implement `Dialect` and detect the format in `recognise.rs`.

mod calendar;
mod column;
mod dated_dmesg;
mod dmesg;
mod ftrace;
mod json;
mod log;
mod perf_script;
pub mod recognise;
mod wall;
mod written;

use std::{io::Write, ops::Range};

use super::{
    archive::Archive,
    format::{BootMatch, Event, Format, FormatInfo, MAX_EVENT_BYTES, Remainder, Visit},
    source::Source,
    stamp::{Number, Stamp},
    timing::Timing,
};
use crate::{
    base::{
        Clock, Error, Result,
        error::{At, Place, TextError, TraceError},
    },
    conversion::Claim,
    evidence::Evidence,
    recording::delimited::{BYTE_ORDER_MARK, LineError, Lines, TextLine},
    values::text::MAX_LINE_BYTES,
};

const WRITE_BYTES: usize = 1 << 16;

/// What a line is. `repr(u8)` keeps the tag out of the stamp's bytes, which makes it much faster to
/// return.
#[repr(u8)]
enum Role {
    /// The first line of an event, with the byte range and the value of its stamp.
    Event(Range<usize>, Stamp),
    /// More of the event above, such as a frame of its call chain.
    Continuation,
    /// One of the format's own headings or notices.
    Remark,
    /// A line that is certainly no event, whatever it looks like. It is copied unchanged, and
    /// counted.
    Other,
    /// A line that the dialect does not know. It is treated as [`Self::Other`], unless the dialect
    /// is strict and the line looks like a damaged event.
    Unknown,
}

/// The syntax of one tool's lines. Each pass over a file starts from a fresh clone of the dialect
/// as it was recognised.
trait Dialect: Clone + Send + Sync {
    /// Whether an unknown line is an error if it looks like an event, or has no line ending.
    const IS_STRICT: bool = true;
    /// Whether a line's role can depend on the lines above it. If not, parts of a file are read in
    /// parallel.
    const IS_STATEFUL: bool = true;
    /// Whether a date must be in quotes, where a number need not.
    const QUOTES_DATES: bool = false;
    // `CLAIM`, `IS_KERNEL_LOG`, `alternative_clock`, `info` and `boot_match` are documented in `Format`.
    const CLAIM: Claim = Claim::Bound;
    const IS_KERNEL_LOG: bool = false;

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

/// Whether a line has a CPU in brackets, or a time as tracers print it.
fn looks_like_event(line: &[u8]) -> bool {
    let is_cpu = |word: &[u8]| word.len() >= "[000]".len() && cpu_in(word).is_some();
    let is_time = |word: &[u8]| {
        let word = word.strip_prefix(b"[").unwrap_or(word);
        let mut parts = word.split(|&byte| byte == b':');
        parts.any(|part| Number::leading(part).is_some_and(|(number, _)| number.decimals >= 6))
    };
    line.split(|byte| !byte.is_ascii_graphic())
        .any(|word| is_cpu(word) || is_time(word))
}

/// Turns a piece of a line into text for an error.
fn lossy_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim().to_owned()
}

fn inconsistent_time(line: &[u8]) -> Error {
    let line = lossy_text(line);
    TraceError::InconsistentTime { line }.into()
}

/// The [`Format`] of a text in the dialect `D`.
struct Text<D>(D);

impl<D: Dialect> Text<D> {
    /// Calls `take` with each line and its role. A byte order mark, or a kernel log's padding of
    /// zeros, is passed as a line of its own.
    #[inline]
    fn walk(
        &self,
        source: &Source,
        mut take: impl FnMut(TextLine, Role) -> Result<()>,
    ) -> Result<()> {
        let mut dialect = self.0.clone();
        let mut lines = Lines::new(source.reader()?, MAX_LINE_BYTES)?;
        let (mut number, mut has_line_feeds, mut follows_stray_return) = (0, false, false);
        loop {
            let mut line = match lines.next() {
                Ok(Some(line)) => line,
                Ok(None) => return Ok(()),
                Err(LineError::Io(error)) => return Err(error).at(|| Place::Line(number + 1)),
                Err(LineError::TooLong { line }) => {
                    let most_bytes = MAX_LINE_BYTES;
                    return Err(TextError::TooLong { most_bytes }).at(|| Place::Line(line));
                }
            };
            number = line.number;
            // A crash leaves zeros in a kernel's log, and the next boot's first line follows them.
            let padding = if number == 1 && line.text.starts_with(BYTE_ORDER_MARK) {
                BYTE_ORDER_MARK.len()
            } else {
                let is_padding = |&&byte: &&u8| D::IS_KERNEL_LOG && byte == 0;
                line.text.iter().take_while(is_padding).count()
            };
            if padding > 0 {
                let (padding, text) = line.text.split_at(padding);
                take(
                    TextLine {
                        text: padding,
                        ending: b"",
                        ..line
                    },
                    Role::Remark,
                )?;
                line.text = text;
            }
            let role = Self::role(&mut dialect, line, follows_stray_return);
            follows_stray_return = has_line_feeds && line.ending == b"\r";
            has_line_feeds |= line.ending.ends_with(b"\n");
            take(line, role.at(|| Place::Line(number))?)?;
        }
    }

    /// Classifies a line, and applies the common rules if the dialect does not know it. A stray
    /// return is a lone CR in a file whose lines end in LF: what follows it is the rest of a
    /// message.
    #[inline(always)]
    #[expect(
        clippy::inline_always,
        reason = "copying the result through memory takes longer than computing it"
    )]
    fn role(dialect: &mut D, line: TextLine, follows_stray_return: bool) -> Result<Role> {
        let text = line.text;
        if text.iter().rev().all(u8::is_ascii_whitespace) {
            return Ok(Role::Remark);
        }
        let role = dialect.role(text)?;
        if !matches!(role, Role::Unknown) {
            return Ok(role);
        }
        if text.contains(&0) {
            return Err(TextError::Binary.into());
        }
        if text.starts_with(b"#") {
            return Ok(Role::Remark);
        }
        if follows_stray_return {
            return Ok(Role::Continuation);
        }
        if D::IS_STRICT && line.ending.is_empty() {
            let line = lossy_text(text);
            return Err(TraceError::Truncated { line }.into());
        }
        if D::IS_STRICT && looks_like_event(text) {
            let (line, format) = (lossy_text(text), dialect.info().name);
            return Err(TraceError::MalformedEvent { line, format }.into());
        }
        Ok(if text[0].is_ascii_whitespace() {
            Role::Continuation
        } else {
            Role::Unknown
        })
    }
}

/// The event whose lines are being gathered.
struct PendingEvent {
    text: Vec<u8>,
    /// The number of the event's first line, or `None` between events.
    line: Option<u64>,
    place: Range<usize>,
    stamp: Stamp,
}

impl PendingEvent {
    fn none() -> Self {
        Self {
            text: Vec::new(),
            line: None,
            place: 0..0,
            stamp: Stamp::bare(Number::whole(0)),
        }
    }

    /// Passes the gathered event, if there is one, to `visit`.
    #[inline]
    fn close(&mut self, visit: Visit) -> Result<()> {
        if let Some(line) = self.line.take() {
            visit(Event {
                stamp: self.stamp,
                text: &self.text,
                place: self.place.clone(),
            })
            .at(|| Place::Line(line))?;
        }
        self.text.clear();
        Ok(())
    }
}

impl<D: Dialect> Format for Text<D> {
    fn info(&self) -> FormatInfo {
        self.0.info()
    }

    fn claim(&self) -> Claim {
        D::CLAIM
    }

    fn is_kernel_log(&self) -> bool {
        D::IS_KERNEL_LOG
    }

    fn can_hold_dates(&self) -> bool {
        true
    }

    fn alternative_clock(&self) -> Option<Clock> {
        self.0.alternative_clock()
    }

    fn events(&self, source: &Source, visit: Visit) -> Result<Remainder> {
        let (mut pending, mut remainder) = (PendingEvent::none(), Remainder::default());
        self.walk(source, |line, role| {
            remainder.lacks_final_newline = line.ending.is_empty();
            match role {
                Role::Event(place, stamp) => {
                    pending.close(visit)?;
                    (pending.line, pending.place, pending.stamp) =
                        (Some(line.number), place, stamp);
                }
                Role::Continuation if pending.line.is_some() => pending.text.push(b'\n'),
                Role::Remark => return pending.close(visit),
                Role::Continuation | Role::Other | Role::Unknown => {
                    remainder.leave_out("other line", "with no time");
                    return pending.close(visit);
                }
            }
            pending.text.extend_from_slice(line.text);
            if pending.text.len() > MAX_EVENT_BYTES {
                let most_bytes = MAX_EVENT_BYTES;
                return Err(TraceError::EventTooLong { most_bytes })
                    .at(|| Place::Line(line.number));
            }
            Ok(())
        })?;
        pending.close(visit)?;
        Ok(remainder)
    }

    fn rewrite(&self, source: &Source, timing: &mut Timing, sink: &mut dyn Write) -> Result<()> {
        let mut copy = Vec::new();
        self.walk(source, |line, role| {
            let mut rest = line.text;
            if let Role::Event(place, stamp) = role {
                let mut before = &line.text[..place.start];
                let is_quoted = D::QUOTES_DATES && timing.has_dates() && !before.ends_with(b"\"");
                // Drop the padding in `[    5.123456]`, which a date does not need.
                if timing.has_dates() && before.trim_ascii_end().ends_with(b"[") {
                    before = before.trim_ascii_end();
                }
                copy.extend_from_slice(before);
                if is_quoted {
                    copy.push(b'"');
                }
                rest = &line.text[place.end..];
                let written = timing.rewrite(&stamp, &line.text[place], &mut copy);
                written.at(|| Place::Line(line.number))?;
                if is_quoted {
                    copy.push(b'"');
                }
            }
            copy.extend_from_slice(rest);
            copy.extend_from_slice(line.ending);
            if copy.len() >= WRITE_BYTES {
                sink.write_all(&copy)?;
                copy.clear();
            }
            Ok(())
        })?;
        Ok(sink.write_all(&copy)?)
    }

    fn cut(&self, bytes: &[u8]) -> Option<usize> {
        if D::IS_STATEFUL {
            return None;
        }
        let feeds = memchr::memchr_iter(b'\n', bytes);
        let mut lines = feeds
            .clone()
            .zip(feeds.skip(1))
            .map(|(above, own)| above + 1..own);
        let line = lines.find(|line| {
            let text = &bytes[line.clone()];
            let text = text.strip_suffix(b"\r").unwrap_or(text);
            // A part must not begin with bytes that pass for a line ending, a byte order mark or gzip.
            let is_plain = !text.is_empty() && text.iter().all(|byte| (b' '..=b'~').contains(byte));
            is_plain && matches!(self.0.clone().role(text), Ok(Role::Event(..)))
        })?;
        Some(line.start)
    }

    fn boot_match(&self, source: &Source, evidence: &Evidence) -> Result<BootMatch> {
        D::boot_match(self, source, evidence)
    }

    fn import(&self, source: &Source, timing: &mut Timing, archive: &mut Archive) -> Result<bool> {
        D::import(self, source, timing, archive).map(|()| false)
    }
}
