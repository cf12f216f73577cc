//! Perfetto's protobuf traces, and the archive of several traces that its UI opens as one.

mod archive;
mod clocks;
mod fields;
mod ftrace;
pub mod messages;
mod packets;
mod pass;
pub mod remote;
mod v8;

use std::io::{self, Write};

pub use self::archive::Archive;
use self::{
    messages::{Packet, as_one_clock, clock_id, emit},
    pass::Job,
};
use super::{
    format::{ANY_CLOCK, Event, Format, FormatInfo, Remainder, Visit},
    source::Source,
    stamp::Stamp,
    timing::Timing,
};
use crate::base::{Clock, Result, TimeUnit};

pub struct Protobuf;

impl Protobuf {
    /// A trace is a series of packets, each of which is field 1. That begins with a line feed, as a
    /// text may.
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

struct Listing<'a>(Visit<'a>);

impl Job for Listing<'_> {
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

struct Retiming<'a>(&'a mut Timing);

impl Job for Retiming<'_> {
    fn stamp(&mut self, stamp: &Stamp, text: Option<&dyn Fn() -> String>) -> Result<u64> {
        match text {
            Some(_) => self.0.unsigned(stamp),
            None => self.0.aside(stamp),
        }
    }

    fn sample_microseconds(&mut self, stamp: &Stamp) -> Result<i128> {
        self.0.sample_microseconds(stamp)
    }

    fn clock_id(&self) -> u32 {
        clock_id(self.0.target())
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

    fn events(&self, source: &Source, visit: Visit) -> Result<Remainder> {
        packets::walk(source.reader()?, &mut Listing(visit), &mut io::sink())?;
        Ok(Remainder::default())
    }

    /// Perfetto shows every time on BOOTTIME. ftrace events cannot name another clock, nor V8's
    /// profiles another than MONOTONIC. So the copy begins with a snapshot that makes those two and
    /// the target one, and has no other.
    fn rewrite(&self, source: &Source, timing: &mut Timing, sink: &mut dyn Write) -> Result<()> {
        let target = timing.target();
        let mark = Packet {
            timestamp_clock_id: Some(clock_id(target)),
            machine_id: Retiming(timing).machine_id(),
            ..as_one_clock(&[Clock::Boottime, Clock::Monotonic, target])
        };
        emit(mark, sink)?;
        packets::walk(source.reader()?, &mut Retiming(timing), sink)
    }

    fn import(&self, source: &Source, timing: &mut Timing, archive: &mut Archive) -> Result<bool> {
        archive.add_unless_empty("pftrace", b"", |member| {
            self.rewrite(source, timing, member)
        })?;
        Ok(true)
    }
}
