//! Reads Perfetto's protobuf traces, and copies them with their times converted to another clock,
//! the target.

mod clocks;
mod fields;
mod ftrace;
pub mod messages;
mod packets;
mod pass;
pub mod remote;
mod v8;

use std::io::{self, Write};

use self::{
    messages::{Packet, as_one_clock, emit},
    pass::Pass,
};
use super::{
    archive::Archive,
    format::{ANY_CLOCK, Event, Format, FormatInfo, Remainder, Visit},
    source::Source,
    stamp::Stamp,
    timing::Timing,
};
use crate::base::{Clock, Result, TimeUnit};

/// The format of Perfetto's own traces.
pub struct Protobuf;

impl Protobuf {
    /// Returns whether a file that begins with `head` is such a trace. A trace is a series of
    /// packets, each in field 1, whose key is the byte of a line feed. A text may begin with that
    /// byte too, so the first packet must parse.
    pub fn begins(head: &[u8]) -> bool {
        let is_binary = head
            .iter()
            .any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
        let mut packet = Vec::new();
        let mut rest = head;
        let has_packet = packets::read(&mut rest, &mut packet).is_ok_and(|length| length.is_some());
        is_binary
            && has_packet
            && fields::parse(&packet).is_ok()
            && matches!(rest, [] | [b'\n', ..])
    }
}

/// The pass that lists the events. The copy that it makes is thrown away, so its times are zero.
struct Listing<'a>(Visit<'a>);

impl Pass for Listing<'_> {
    fn stamp(&mut self, stamp: &Stamp, text: Option<&dyn Fn() -> String>) -> Result<u64> {
        if let Some(text) = text {
            (self.0)(Event::described(*stamp, text().as_bytes()))?;
        }
        Ok(0)
    }

    fn sample_microseconds(&mut self, _stamp: &Stamp) -> Result<i128> {
        Ok(0)
    }

    fn clock_id(&self) -> u32 {
        0
    }

    fn machine_id(&self) -> Option<u32> {
        None
    }
}

/// The pass that converts each time to the target clock.
struct Retiming<'a>(&'a mut Timing);

impl Pass for Retiming<'_> {
    fn stamp(&mut self, stamp: &Stamp, text: Option<&dyn Fn() -> String>) -> Result<u64> {
        match text {
            Some(_) => self.0.unsigned(stamp),
            None => self.0.unsigned_uncounted(stamp),
        }
    }

    fn sample_microseconds(&mut self, stamp: &Stamp) -> Result<i128> {
        self.0.sample_microseconds(stamp)
    }

    fn clock_id(&self) -> u32 {
        self.0.target().perfetto_id()
    }

    fn machine_id(&self) -> Option<u32> {
        self.0.further_machine().map(|machine| machine.number)
    }
}

impl Format for Protobuf {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "a Perfetto trace",
            usual: Some((Clock::Boottime, "which is Perfetto's default")),
            clocks: ANY_CLOCK,
            unit: Some(TimeUnit::Nanoseconds),
        }
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["pftrace", "perfetto-trace", "perfetto"]
    }

    fn events(&self, source: &Source, visit: Visit) -> Result<Remainder> {
        packets::walk(source.reader()?, &mut Listing(visit), &mut io::sink())?;
        Ok(Remainder::default())
    }

    /// Perfetto shows every time on BOOTTIME, and takes ftrace events to be on BOOTTIME and V8's
    /// profiles on MONOTONIC. So the copy begins with a clock snapshot that declares those two
    /// equal to the target, and the trace's own snapshots are dropped.
    fn rewrite(&self, source: &Source, timing: &mut Timing, sink: &mut dyn Write) -> Result<()> {
        let target = timing.target();
        let snapshot = Packet {
            timestamp_clock_id: Some(target.perfetto_id()),
            machine_id: Retiming(timing).machine_id(),
            ..as_one_clock(&[Clock::Boottime, Clock::Monotonic, target])
        };
        emit(snapshot, sink)?;
        packets::walk(source.reader()?, &mut Retiming(timing), sink)
    }

    fn import(&self, source: &Source, timing: &mut Timing, archive: &mut Archive) -> Result<bool> {
        archive.add_unless_empty("pftrace", b"", |member| {
            self.rewrite(source, timing, member)
        })?;
        Ok(true)
    }
}
