//! Reads Perfetto's protobuf traces, and copies them with their times converted to another clock,
//! the target.

mod clocks;
mod fields;
mod ftrace;
mod kinds;
pub mod messages;
mod packet;
mod pass;
pub mod remote;
mod sequence;
mod snapshots;
mod ties;
mod v8;
mod walk;

use std::io::{self, Write};

use self::{
    messages::{Packet, as_one_clock, emit},
    pass::Pass,
    snapshots::Snapshots,
    walk::walk,
};
use super::{
    archive::Archive,
    format::{ANY_CLOCK, BootMatch, Event, Format, FormatInfo, Remainder, Visit},
    source::Source,
    stamp::Stamp,
    timing::Timing,
    wall_pair::PREEMPTION,
};
use crate::{
    base::{Clock, Result, TimeUnit, units},
    evidence::Evidence,
};

/// A trace in Perfetto's own format.
pub struct Protobuf {
    snapshots: Snapshots,
}

impl Protobuf {
    /// Returns whether a file that begins with `head` is such a trace. A trace is a series of
    /// packets, each in field 1, whose key is the byte of a line feed. A text may begin with that
    /// byte too, so the first packet must parse.
    pub fn begins(head: &[u8]) -> bool {
        let is_binary = head
            .iter()
            .any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
        let mut bytes = Vec::new();
        let mut rest = head;
        let has_packet = packet::read(&mut rest, &mut bytes).is_ok_and(|length| length.is_some());
        is_binary
            && has_packet
            && packet::Packet::parse(&bytes).is_ok()
            && matches!(rest, [] | [b'\n', ..])
    }

    /// Reads the whole file once.
    pub fn open(source: &Source) -> Result<Self> {
        let snapshots = Snapshots::of(source.reader()?)?;
        Ok(Self { snapshots })
    }

    /// Perfetto shows every time on BOOTTIME, and takes ftrace events to be on BOOTTIME and V8's
    /// profiles on MONOTONIC. So the copy begins with a clock snapshot that declares those two
    /// equal to the target, and the trace's own snapshots are dropped.
    fn copy(&self, source: &Source, pass: &mut Retiming, sink: &mut dyn Write) -> Result<()> {
        let target = pass.timing.target();
        let snapshot = Packet {
            timestamp_clock_id: Some(target.perfetto_id()),
            machine_id: pass.machine_id(),
            ..as_one_clock(&[Clock::Boottime, Clock::Monotonic, target])
        };
        emit(snapshot, sink)?;
        walk(source.reader()?, &self.snapshots, pass, sink)?;
        Ok(())
    }
}

/// The pass that lists the events.
struct Listing<'a> {
    visit: Visit<'a>,
    text: Vec<u8>,
}

impl Pass for Listing<'_> {
    const COPIES: bool = false;

    #[inline]
    fn event(
        &mut self,
        stamp: &Stamp,
        describe: impl FnOnce(&mut Vec<u8>) -> Result<()>,
    ) -> Result<u64> {
        self.text.clear();
        describe(&mut self.text)?;
        (self.visit)(Event::described(*stamp, &self.text))?;
        Ok(0)
    }
}

/// The pass that converts each time to the target clock.
struct Retiming<'a> {
    timing: &'a mut Timing,
    clock_id: u32,
    has_samples: bool,
}

impl<'a> Retiming<'a> {
    fn new(timing: &'a mut Timing) -> Self {
        Self {
            clock_id: timing.target().perfetto_id(),
            timing,
            has_samples: false,
        }
    }
}

impl Pass for Retiming<'_> {
    const COPIES: bool = true;

    #[inline]
    fn event(&mut self, stamp: &Stamp, _: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<u64> {
        self.timing.unsigned(stamp)
    }

    fn other_time(&mut self, stamp: &Stamp) -> Result<u64> {
        let converted = self.timing.unsigned_uncounted(stamp);
        converted.inspect_err(|_| self.timing.tally.dropped_times += 1)
    }

    fn sample_microseconds(&mut self, stamp: &Stamp) -> Result<i128> {
        self.has_samples = true;
        self.timing.sample_microseconds(stamp)
    }

    #[inline]
    fn clock_id(&self) -> u32 {
        self.clock_id
    }

    #[inline]
    fn machine_id(&self) -> Option<u32> {
        self.timing.further_machine().map(|machine| machine.number)
    }
}

impl Format for Protobuf {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "a Perfetto trace",
            usual: Some((Clock::Boottime, "which is Perfetto's default")),
            clocks: if self.snapshots.primary.is_some() {
                &[]
            } else {
                ANY_CLOCK
            },
            unit: Some(TimeUnit::Nanoseconds),
        }
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["pftrace", "perfetto-trace", "perfetto"]
    }

    fn events(&self, source: &Source, visit: Visit) -> Result<Remainder> {
        let text = Vec::new();
        let listing = &mut Listing { visit, text };
        walk(source.reader()?, &self.snapshots, listing, &mut io::sink())
    }

    fn rewrite(&self, source: &Source, timing: &mut Timing, sink: &mut dyn Write) -> Result<()> {
        self.copy(source, &mut Retiming::new(timing), sink)
    }

    /// The wall clock may have been stepped between the recording and one end of the trace, so the
    /// trace is of another boot only if its first and its last snapshot both say so.
    fn boot_match(&self, _: &Source, evidence: &Evidence) -> Result<BootMatch> {
        let pairs = self.snapshots.wall_pairs;
        let apart =
            pairs.map(|pairs| pairs.map(|pair| pair.mismatch_ns(evidence, None, PREEMPTION)));
        let Some([Some(first_ns), Some(last_ns)]) = apart else {
            return Ok(BootMatch::Unknown);
        };
        Ok(BootMatch::OtherBoot(format!(
            "the wall time in its clock snapshots is {} from the recording's",
            units::span(first_ns.min(last_ns) as f64)
        )))
    }

    fn import(&self, source: &Source, timing: &mut Timing, archive: &mut Archive) -> Result<bool> {
        let mut pass = Retiming::new(timing);
        archive.add_unless_empty("pftrace", b"", |member| {
            self.copy(source, &mut pass, member)
        })?;
        // The samples of a profile are no events, so the error that is shown for the events must
        // cover them: they were cut to microseconds once, and are now rounded again.
        if pass.has_samples {
            timing.note_rounding((v8::RESOLUTION_NS * 3 / 2).into());
        }
        Ok(true)
    }
}
