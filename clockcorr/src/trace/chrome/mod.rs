//! Reads Chrome's trace event format: JSON in which each event has a time `ts` and may have a
//! duration `dur`, both in microseconds. Chrome, `PyTorch` and `VizTracer` write it, among others.

mod copy;
mod edits;
mod event;
mod facts;
mod ids;
mod object;
mod rank;
mod scanner;
pub mod v8;

use std::io::Write;

pub use self::rank::{Collective, Rank};
use self::{
    facts::{Facts, Profiler},
    ids::Ids,
    object::Object,
    scanner::Piece,
};
use super::{
    archive::Archive,
    format::{ANY_CLOCK, BootMatch, Event, Format, FormatInfo, Remainder, Visit},
    source::Source,
    stamp::{Number, Stamp},
    timing::Timing,
    wall_pair::WallPair,
};
use crate::{
    base::{Clock, Interval, Nanos, Result, Span, TimeUnit, arithmetic::saturate, units},
    conversion::Claim,
    evidence::Evidence,
    recording::delimited,
};

/// A Chrome JSON trace.
pub struct Chrome {
    facts: Facts,
    /// The wall time to add to each `ts`, in microseconds.
    base: Option<Number>,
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

    /// Reads the whole file once. `given` is the clock that the user says it is on.
    pub fn open(source: &Source, given: Option<Clock>) -> Result<Self> {
        let facts = Facts::of(source)?;
        // Without its base, VizTracer's times are on MONOTONIC, and the user may ask for that.
        let is_on_wall = given.is_none_or(|clock| clock == Clock::Realtime);
        let base = facts
            .base
            .filter(|&(_, tool)| is_on_wall || tool == Profiler::PyTorch);
        let base = base.map(|(ns, _)| {
            let decimals = if ns % 1000 == 0 { 0 } else { 3 };
            Number::nearest(ns, TimeUnit::Microseconds, decimals)
        });
        Ok(Self { facts, base })
    }

    /// Makes the stamp of a `ts`, which stays as coarse as its own digits show.
    #[inline]
    fn stamp(&self, time: Number) -> Stamp {
        let Some(base) = self.base else {
            return Stamp::bare(time);
        };
        Stamp {
            coarseness: time.step(TimeUnit::Microseconds),
            ..Stamp::bare(time.plus(base))
        }
    }

    fn base_ns(&self) -> i128 {
        self.base
            .map_or(0, |base| base.value(TimeUnit::Microseconds))
    }

    fn profiler(&self) -> Option<Profiler> {
        self.facts.base.map(|(_, profiler)| profiler)
    }
}

impl Format for Chrome {
    fn info(&self) -> FormatInfo {
        const NAME: &str = "Chrome trace JSON";
        let usual = match self.base {
            Some(base) if base.digits == 0 => {
                return FormatInfo::of_wall_clock(NAME, TimeUnit::Microseconds);
            }
            Some(_) => Some((Clock::Realtime, "as its base time says")),
            None => (self.facts.stated_clock).map(|clock| (clock, "as its metadata says")),
        };
        FormatInfo {
            name: NAME,
            usual,
            clocks: if usual.is_some() { &[] } else { ANY_CLOCK },
            unit: Some(TimeUnit::Microseconds),
        }
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["json"]
    }

    fn events(&self, source: &Source, visit: Visit) -> Result<Remainder> {
        let (mut line, mut remainder) = (Vec::new(), Remainder::default());
        scanner::scan(source.reader()?, |piece, text| {
            let Piece::Event(event) = piece else {
                return Ok(());
            };
            let Some((_, time)) = event.start()? else {
                if !event.is_metadata() && !event.is_empty() {
                    remainder.leave_out("other event", "with no time");
                }
                return Ok(());
            };
            visit(Event::described(
                self.stamp(time),
                on_one_line(text, &mut line),
            ))
        })?;
        if self.facts.has_overflowed {
            remainder.losses.note(None);
        }
        Ok(remainder)
    }

    fn rewrite(&self, source: &Source, timing: &mut Timing, sink: &mut dyn Write) -> Result<()> {
        copy::write(self, source, timing, None, sink)
    }

    /// `VizTracer` does not say when it read its clock, so nothing limits how far its line is off.
    fn claim(&self) -> Claim {
        match self.profiler() {
            Some(Profiler::VizTracer) => Claim::Estimate,
            _ => Claim::Bound,
        }
    }

    fn as_rank(&self) -> Option<(&Rank, i128)> {
        let rank = &self.facts.rank;
        rank.place.is_some().then(|| (rank, self.base_ns()))
    }

    fn chord(&self) -> Option<Interval<Nanos>> {
        let span = self.facts.span.filter(|_| self.profiler().is_some())?;
        let [min, max] = span.map(|ns| Nanos(saturate(ns + self.base_ns())));
        Some(Interval { min, max })
    }

    /// `VizTracer`'s wall times are right only if REALTIME was still as far from MONOTONIC as its
    /// base time says.
    fn boot_match(&self, _: &Source, evidence: &Evidence) -> Result<BootMatch> {
        let (Some((base_ns, Profiler::VizTracer)), Some([first, _])) =
            (self.base.and(self.facts.base), self.facts.span)
        else {
            return Ok(BootMatch::Unknown);
        };
        let pair = WallPair {
            clock: Clock::Monotonic,
            clock_ns: Nanos(saturate(first)),
            wall_ns: Nanos(saturate(first + base_ns)),
        };
        Ok(match pair.mismatch_ns(evidence, None, Span::MILLISECOND) {
            Some(ns) => BootMatch::OtherBoot(format!(
                "its base time is {} from the recording's. If the wall clock was stepped after \
                 the program started, give monotonic as its clock",
                units::span(ns as f64)
            )),
            None => BootMatch::Unknown,
        })
    }

    fn import(&self, source: &Source, timing: &mut Timing, archive: &mut Archive) -> Result<bool> {
        let machine = timing.machine.as_ref();
        let ids = Ids::claim(archive, source.name(), &self.facts.processes, machine);
        archive.add_unless_empty("json", b"", |member| {
            copy::write(self, source, timing, Some(ids), member)
        })?;
        Ok(true)
    }
}

/// Returns JSON `text` without its line breaks and indentation, which are only between its tokens.
/// `line` holds the result if that differs from `text`.
#[inline]
fn on_one_line<'a>(text: &'a [u8], line: &'a mut Vec<u8>) -> &'a [u8] {
    line.clear();
    let mut start = 0;
    for end in memchr::memchr2_iter(b'\r', b'\n', text) {
        line.extend_from_slice(text[start..end].trim_ascii());
        start = end + 1;
    }
    if start == 0 {
        return text;
    }
    line.extend_from_slice(text[start..].trim_ascii());
    line
}
