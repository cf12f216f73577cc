//! Reads and retimes Chrome's trace event format: JSON in which each event has a time `ts` and may
//! have a duration `dur`, both in microseconds.
//!
//! To retime is to copy a trace with its times converted to another clock, the target. The copy
//! keeps every other byte, unless it is merged with traces of other machines.

mod ids;
mod object;
mod scanner;
pub mod v8;

use std::{io::Write, ops::Range};

pub use self::object::Object;
use self::{
    ids::MachineIds,
    object::{Edit, splice},
    scanner::Piece,
    v8::{ProfileId, Profiles},
};
use super::{
    archive::Archive,
    format::{ANY_CLOCK, Event, Format, FormatInfo, Remainder, Visit},
    source::Source,
    stamp::{Number, Stamp},
    timing::Timing,
};
use crate::{
    base::{Clock, Result, TimeUnit, error::FormatError},
    recording::delimited,
};

/// Under this top-level key, `PyTorch`'s profiler gives the wall time that its `ts` count from.
const BASE_KEY: &str = "baseTimeNanoseconds";
/// Chrome names its clock under this key of `metadata`, as `LINUX_CLOCK_MONOTONIC`.
const DOMAIN_KEY: &str = "clock-domain";

/// What a Chrome JSON trace says about the times of all its events.
#[derive(Default)]
pub struct Chrome {
    /// The clock that `metadata` names.
    stated_clock: Option<Clock>,
    /// The wall time to add to each `ts`, in microseconds.
    base: Option<Number>,
}

/// The times of one event, each with its byte range in the event's text.
struct EventTimes {
    start: (Range<usize>, Stamp),
    duration: Option<(Range<usize>, Number)>,
    /// The part of a V8 CPU profile that the event holds in `args.data`.
    profile: Option<(Range<usize>, ProfileId)>,
}

fn number_at(text: &[u8], range: Range<usize>) -> Result<Number> {
    let value = &text[range];
    Number::parse(value)
        .ok_or_else(|| FormatError::NotATime(String::from_utf8_lossy(value).into_owned()).into())
}

fn text_of_number(number: Number) -> Vec<u8> {
    let mut text = Vec::new();
    number.write(&mut text);
    text
}

impl Chrome {
    /// Returns whether a file that begins with `head` is in this format, rather than JSON lines or
    /// a log.
    pub fn begins(head: &[u8]) -> bool {
        let text = delimited::trimmed(head);
        match text {
            [b'[', rest @ ..] => matches!(rest.trim_ascii_start(), [b'{' | b']', ..]),
            [b'{', ..] => {
                let first_line = text.split(|&byte| byte == b'\n').next().unwrap_or_default();
                match Object::parse(first_line) {
                    Ok(object) => object.get("traceEvents").is_some(),
                    Err(_) => memchr::memmem::find(text, b"\"traceEvents\"").is_some(),
                }
            }
            _ => false,
        }
    }

    /// Finds the base time and the clock's name. They may follow the events, so this reads the
    /// whole file.
    pub fn open(source: &Source) -> Result<Self> {
        let mut chrome = Self::default();
        scanner::scan(source.reader()?, &mut |piece, text| {
            match piece {
                Piece::Value { key: BASE_KEY } => {
                    let ns = number_at(text, 0..text.len())?.value(TimeUnit::Nanoseconds);
                    let decimals = if ns % 1000 == 0 { 0 } else { 3 };
                    chrome.base =
                        (ns != 0).then(|| Number::nearest(ns, TimeUnit::Microseconds, decimals));
                }
                Piece::Value { key: "metadata" } => {
                    let domain = Object::parse(text)
                        .ok()
                        .and_then(|metadata| metadata.get(DOMAIN_KEY));
                    let name = domain
                        .and_then(|domain| str::from_utf8(domain.strip_prefix(b"LINUX_")?).ok());
                    chrome.stated_clock = name.and_then(|name| name.parse().ok());
                }
                Piece::Value {
                    key: key @ ("systemTraceEvents" | "powerTraceAsString" | "samples"),
                } if text.len() > "null".len() => {
                    return Err(FormatError::EmbeddedTrace {
                        key: key.to_owned(),
                    }
                    .into());
                }
                _ => {}
            }
            Ok(())
        })?;
        Ok(chrome)
    }

    /// Finds the times in an event. Returns `None` for a metadata event (phase `M`) or `{}`.
    fn times(&self, text: &[u8]) -> Result<Option<EventTimes>> {
        let event = Object::parse(text).map_err(|error| FormatError::EventNotObject {
            cause: error.to_string(),
        })?;
        if event.get("ph") == Some(b"M") || event.keys().is_empty() {
            return Ok(None);
        }
        let Some(range) = event.range_of("ts") else {
            return Err(FormatError::EventWithoutTime.into());
        };
        let mut number = number_at(text, range.clone())?;
        if let Some(base) = self.base {
            number = number.plus(base);
        }
        let duration = match event.range_of("dur") {
            Some(range) => Some((range.clone(), number_at(text, range)?)),
            None => None,
        };
        let text_of =
            |key| String::from_utf8_lossy(event.get(key).unwrap_or_default()).into_owned();
        let profile = match event.get("ph") {
            Some(b"P") => event.find("args.data"),
            _ => None,
        };
        Ok(Some(EventTimes {
            start: (range, Stamp::bare(number)),
            duration,
            profile: profile.map(|range| (range, (text_of("pid"), text_of("id")))),
        }))
    }

    /// Writes the retimed trace. `is_for_perfetto` means that the copy goes into an archive for
    /// Perfetto's UI.
    fn copy(
        &self,
        source: &Source,
        timing: &mut Timing,
        is_for_perfetto: bool,
        sink: &mut dyn Write,
    ) -> Result<()> {
        let changes_nothing = timing.changes_nothing();
        let (mut copy, mut profiles) = (Vec::new(), Profiles::default());
        let mut machine_ids = timing.machine.clone().map(MachineIds::new);
        scanner::scan(source.reader()?, &mut |piece, text| {
            let mut edits = Vec::new();
            match piece {
                // Perfetto recognises JSON by its first bytes, so white space is left out.
                Piece::Punctuation if is_for_perfetto && delimited::trimmed(text).is_empty() => {
                    return Ok(());
                }
                Piece::Event => {
                    edits = self.edits(text, timing, is_for_perfetto, &mut profiles)?;
                    if let Some(machine_ids) = &mut machine_ids {
                        edits.extend(machine_ids.edits(text));
                    }
                }
                Piece::Value { key: BASE_KEY } => edits.push((0..text.len(), b"0".to_vec())),
                Piece::Value { key: "metadata" } => {
                    let name = format!("LINUX_CLOCK_{}", timing.target()).to_uppercase();
                    let range = Object::parse(text)
                        .ok()
                        .and_then(|metadata| metadata.range_of(DOMAIN_KEY));
                    if let Some(range) = range
                        && text[range.start - 1] == b'"'
                    {
                        edits.push((range, name.into_bytes()));
                    }
                }
                _ => {}
            }
            if changes_nothing {
                edits.clear();
            }
            copy.clear();
            splice(text, edits, &mut copy);
            Ok(sink.write_all(&copy)?)
        })
    }

    /// Returns the edits that retime the JSON `text` of one event.
    fn edits(
        &self,
        text: &[u8],
        timing: &mut Timing,
        is_for_perfetto: bool,
        profiles: &mut Profiles,
    ) -> Result<Vec<Edit>> {
        let Some(EventTimes {
            start: (range, stamp),
            duration,
            profile,
        }) = self.times(text)?
        else {
            return Ok(Vec::new());
        };
        // Perfetto reads a number with a fraction as a float. At the size of a wall time, the
        // rounding would make slices overlap, so wall times are written whole.
        let is_whole = is_for_perfetto && timing.target().can_be_stepped();
        let convert = |timing: &mut Timing, stamp: &Stamp| {
            if is_whole {
                timing.whole_number(stamp).map(Number::whole)
            } else {
                timing.number(stamp)
            }
        };
        let start = convert(timing, &stamp)?;
        let mut edits = vec![(range, text_of_number(start))];
        // Some writers give a slice that has not ended a length of -1.
        let duration = duration.filter(|(_, duration)| duration.digits >= 0);
        // With `dur = convert(ts + dur) - convert(ts)`, slices nest as they did before.
        let moves_ends = is_for_perfetto || timing.changes_unit();
        if let Some((range, duration)) = duration.filter(|_| moves_ends) {
            let end = Stamp::bare(stamp.number.plus(duration));
            let end = timing.uncounted(|timing| convert(timing, &end))?;
            edits.push((
                range,
                text_of_number(Number {
                    digits: (end.digits - start.digits).max(0),
                    ..end
                }),
            ));
        }
        if let Some((range, id)) = profile {
            let mut convert = |time| {
                let stamp = Stamp::bare(Number::whole(time));
                timing.uncounted(|timing| timing.whole_number(&stamp))
            };
            let data = profiles.retimed(&id, &text[range.clone()], &mut convert)?;
            edits.push((range, data));
        }
        Ok(edits)
    }
}

impl Format for Chrome {
    fn info(&self) -> FormatInfo {
        let base = self
            .base
            .map(|_| (Clock::Realtime, "as its base time says"));
        let usual = base.or(self
            .stated_clock
            .map(|clock| (clock, "as its metadata says")));
        FormatInfo {
            name: "Chrome trace JSON",
            usual,
            clocks: if usual.is_some() { &[] } else { ANY_CLOCK },
            unit: Some(TimeUnit::Microseconds),
        }
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["json"]
    }

    fn events(&self, source: &Source, visit: Visit) -> Result<Remainder> {
        let mut line = Vec::new();
        scanner::scan(source.reader()?, &mut |piece, text| {
            if let Piece::Event = piece
                && let Some(times) = self.times(text)?
            {
                line.clear();
                // JSON has line breaks only between its tokens.
                for part in text.split(|byte| b"\r\n".contains(byte)) {
                    line.extend(part.trim_ascii());
                }
                visit(Event::described(times.start.1, &line))?;
            }
            Ok(())
        })?;
        Ok(Remainder::default())
    }

    fn rewrite(&self, source: &Source, timing: &mut Timing, sink: &mut dyn Write) -> Result<()> {
        self.copy(source, timing, false, sink)
    }

    fn import(&self, source: &Source, timing: &mut Timing, archive: &mut Archive) -> Result<bool> {
        archive.add_unless_empty("json", b"", |member| {
            self.copy(source, timing, true, member)
        })?;
        Ok(true)
    }
}
