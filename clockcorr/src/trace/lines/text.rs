//! What every [`Dialect`] shares: reading the lines of a text, grouping them into events and rewriting them.

use std::{io::Write, ops::Range};

use super::{Dialect, Role, cpu_in, dates::Dates, lossy_text};
use crate::{
    base::{
        Clock, Result, TimeUnit,
        error::{At, Place, TextError, TraceError},
    },
    conversion::Claim,
    evidence::Evidence,
    recording::delimited::{BYTE_ORDER_MARK, LineError, Lines, TextLine},
    trace::{
        archive::Archive,
        background::pass_on,
        format::{BootMatch, Event, Format, FormatInfo, MAX_EVENT_BYTES, Remainder, Visit},
        mark::Mark,
        source::Source,
        stamp::{Number, Stamp},
        timing::Timing,
    },
    values::text::MAX_LINE_BYTES,
};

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

/// The [`Format`] of a text in the dialect `D`.
pub(super) struct Text<D>(pub D);

impl<D: Dialect> Text<D> {
    /// Calls `take` with each line and its role. A byte order mark, or a log's padding of
    /// zeros, is passed as a line of its own.
    #[inline]
    fn walk(
        &self,
        source: &Source,
        mut take: impl FnMut(TextLine, &Role) -> Result<()>,
    ) -> Result<()> {
        let mut dialect = self.0.clone();
        let mut lines = Lines::new(source.reader()?, MAX_LINE_BYTES)?;
        let (mut number, mut has_line_feeds, mut follows_stray_return) = (0, false, false);
        loop {
            let mut line = match lines.next() {
                Ok(Some(line)) => line,
                Ok(None) => return dialect.dates().map_or(Ok(()), Dates::finish),
                Err(LineError::Io(error)) => return Err(error).at(|| Place::Line(number + 1)),
                Err(LineError::TooLong { line }) => {
                    let most_bytes = MAX_LINE_BYTES;
                    return Err(TextError::TooLong { most_bytes }).at(|| Place::Line(line));
                }
            };
            number = line.number;
            // A crash leaves zeros in a log, and the next boot's first line follows them.
            let padding = if number == 1 && line.text.starts_with(BYTE_ORDER_MARK) {
                BYTE_ORDER_MARK.len()
            } else {
                let is_padding = |&&byte: &&u8| (D::IS_KERNEL_LOG || D::IS_LOG) && byte == 0;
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
                    &Role::Remark,
                )?;
                line.text = text;
            }
            let role = match Self::role(&mut dialect, line, follows_stray_return) {
                Ok(role) => role,
                Err(error) => return Err(error.at(Place::Line(number))),
            };
            follows_stray_return = has_line_feeds && line.ending == b"\r";
            has_line_feeds |= line.ending.ends_with(b"\n");
            take(line, &role)?;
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
            return Ok(if D::IS_LOG {
                Role::Continuation
            } else {
                Role::Remark
            });
        }
        let role = dialect.role(text)?;
        if !matches!(role, Role::Unknown) {
            return Ok(role);
        }
        if text.contains(&0) {
            return Err(TextError::Binary.into());
        }
        if D::IS_LOG {
            return Ok(Role::Untimed);
        }
        if text.starts_with(b"#") {
            return Ok(Role::Remark);
        }
        if follows_stray_return {
            return Ok(Role::Continuation);
        }
        if line.ending.is_empty() {
            let line = lossy_text(text);
            return Err(TraceError::Truncated { line }.into());
        }
        if looks_like_event(text) {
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
        self.0.claim()
    }

    fn is_kernel_log(&self) -> bool {
        D::IS_KERNEL_LOG
    }

    fn can_hold_dates(&self) -> bool {
        true
    }

    fn reads_dates(&self) -> bool {
        self.0.dates().is_some()
    }

    fn lacks_year_or_day(&self) -> bool {
        self.0.dates().is_some_and(Dates::is_incomplete)
    }

    fn numbers_are_dates(&self) -> bool {
        self.0.numbers_are_dates()
    }

    fn assumptions(&self) -> Vec<String> {
        self.0.dates().map(Dates::assumptions).unwrap_or_default()
    }

    fn has_packets(&self) -> bool {
        self.0.has_packets()
    }

    fn other_times(&self) -> &[String] {
        self.0.other_times()
    }

    fn extensions(&self) -> &'static [&'static str] {
        if D::QUOTES_DATES {
            &["jsonl", "ndjson", "json"]
        } else {
            &["txt", "log", "csv", "tsv"]
        }
    }

    fn mark(&self, event: &Event, unit: TimeUnit) -> Mark {
        self.0.mark(event, unit)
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
                        (Some(line.number), place.clone(), *stamp);
                }
                Role::Continuation if pending.line.is_some() => pending.text.push(b'\n'),
                Role::Untimed if pending.line.is_some() => {
                    remainder.leave_out("other line", "with no time, kept with the event above");
                    pending.text.push(b'\n');
                }
                Role::Lost(events) => {
                    remainder.losses.note(*events);
                    return pending.close(visit);
                }
                Role::Remark => return pending.close(visit),
                // These are blank lines and comments before a log's first event.
                _ if D::IS_LOG && matches!(line.text.trim_ascii(), [] | [b'#', ..]) => {
                    return Ok(());
                }
                Role::Continuation | Role::Untimed | Role::Other | Role::Unknown => {
                    remainder.leave_out("other line", "with no time, in no event");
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
                let written = timing.rewrite(stamp, &line.text[place.clone()], &mut copy);
                written.at(|| Place::Line(line.number))?;
                if is_quoted {
                    copy.push(b'"');
                }
            }
            copy.extend_from_slice(rest);
            copy.extend_from_slice(line.ending);
            pass_on(&mut copy, sink)
        })?;
        Ok(sink.write_all(&copy)?)
    }

    fn cut(&self, bytes: &[u8]) -> Option<usize> {
        if self.0.is_stateful() {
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
            let is_plain = text.len() >= 4
                && text[..4].iter().all(|byte| (b' '..=b'~').contains(byte))
                && !text.contains(&b'\r');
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
