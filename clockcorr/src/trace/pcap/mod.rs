//! Reads packet captures, in the pcap and pcapng formats. They are copied with their times converted to another
//! clock, or merged into one capture.

mod block;
mod classic;
mod interface;
mod merged;
mod next_generation;
mod records;
mod summary;

use std::io::Write;

pub use self::merged::{MergedCapture, MergedKind};
use self::{interface::Interface, records::ByteOrder};
use super::{
    format::{Event, Format, FormatInfo, Remainder, Visit},
    source::Source,
    stamp::{Number, Stamp},
    timing::Timing,
};
use crate::base::{Clock, Result, TimeUnit, error::FormatError};

/// One captured packet.
pub struct Packet<'a> {
    pub stamp: Stamp,
    /// The index of its interface, among all of the file's.
    interface: u32,
    /// The kind of its first header, as tcpdump.org numbers them.
    link: u16,
    /// The bytes that were captured, of a packet that was `length` bytes long.
    data: &'a [u8],
    length: u32,
    /// Its options in pcapng, such as a comment, and their byte order.
    options: (&'a [u8], ByteOrder),
}

/// What a capture has besides its packets.
#[derive(Clone, Default)]
pub struct Contents {
    interfaces: Vec<Interface>,
    /// Its blocks of host names and of keys for decryption, in little-endian order.
    names_and_keys: Vec<u8>,
    /// The number of its other blocks, such as those of statistics.
    other_blocks: u64,
}

/// One of the two formats of a capture.
pub trait Capture: Send + Sync {
    /// What the format is called, and the extensions of its files.
    fn names(&self) -> (&'static str, &'static [&'static str]);

    /// Passes each packet to `take`. Any error gets the packet's position.
    fn packets(
        &self,
        source: &Source,
        take: &mut dyn FnMut(&Packet) -> Result<()>,
    ) -> Result<Remainder>;

    /// The capture's contents, which are known once its packets have been read to the end.
    fn contents(&self) -> Contents;

    fn rewrite(&self, source: &Source, timing: &mut Timing, sink: &mut dyn Write) -> Result<()>;
}

struct CaptureFormat<C>(C);

impl<C: Capture> Format for CaptureFormat<C> {
    fn info(&self) -> FormatInfo {
        FormatInfo::of_wall_clock(self.0.names().0, TimeUnit::Nanoseconds)
    }

    fn extensions(&self) -> &'static [&'static str] {
        self.0.names().1
    }

    fn events(&self, source: &Source, visit: Visit) -> Result<Remainder> {
        let mut text = Vec::new();
        self.0.packets(source, &mut |packet| {
            packet.describe(&mut text);
            visit(Event::described(packet.stamp, &text))
        })
    }

    fn stamps(&self, source: &Source, visit: Visit) -> Result<Remainder> {
        (self.0).packets(source, &mut |packet| {
            visit(Event::described(packet.stamp, b""))
        })
    }

    fn rewrite(&self, source: &Source, timing: &mut Timing, sink: &mut dyn Write) -> Result<()> {
        ensure_times(timing)?;
        self.0.rewrite(source, timing, sink)
    }

    fn as_capture(&self) -> Option<&dyn Capture> {
        Some(&self.0)
    }
}

fn ensure_times(timing: &Timing) -> Result<()> {
    if timing.target() == Clock::Counter {
        return Err(FormatError::TicksInCapture.into());
    }
    Ok(())
}

/// Makes the stamp of a packet at time `ns`, in a file of the given resolution.
#[inline]
fn stamp(ns: u64, resolution_ns: u64) -> Stamp {
    // A whole number of microseconds may have been copied from a file of that resolution.
    let least = if ns.is_multiple_of(1000) { 1000 } else { 1 };
    Stamp {
        coarseness: resolution_ns.max(least),
        ..Stamp::bare(Number::whole(ns))
    }
}

/// Rounds a time to the nearest whole number of steps, and notes the rounding in `timing`.
#[inline]
fn in_steps(ns: u64, step_ns: u64, timing: &mut Timing) -> u64 {
    let steps = match step_ns {
        1 => return ns,
        // A constant divisor is several times as quick.
        1000 => ns.saturating_add(500) / 1000,
        _ => ns.saturating_add(step_ns / 2) / step_ns,
    };
    timing.note_rounding((steps * step_ns).abs_diff(ns).into());
    steps
}

/// Returns the format of `source`, if its first bytes, `head`, are those of a capture.
pub fn recognise(head: &[u8]) -> Result<Option<Box<dyn Format>>> {
    if let Some(pcap) = classic::Pcap::recognise(head)? {
        return Ok(Some(Box::new(CaptureFormat(pcap))));
    }
    // pcapng's first four bytes could be blank lines of a text, so its byte-order magic is checked too.
    if block::section_order(head).is_some() {
        let pcapng = next_generation::PcapNg::default();
        return Ok(Some(Box::new(CaptureFormat(pcapng))));
    }
    Ok(None)
}
