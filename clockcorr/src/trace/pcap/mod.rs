//! Reads packet captures, in the pcap and pcapng formats. They are copied with their times converted to another
//! clock, or merged into one capture.

mod block;
mod classic;
mod fingerprint;
mod interface;
mod merged;
mod next_generation;
mod records;
mod summary;

use std::io::Write;

use self::{classic::Pcap, interface::Interface, next_generation::PcapNg, records::ByteOrder};
pub use self::{
    fingerprint::{Fingerprint, Fingerprinter, PAYLOAD_BYTES},
    merged::{MergedCapture, MergedKind},
};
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
#[derive(Default)]
pub struct Contents {
    interfaces: Vec<Interface>,
    /// Its blocks of host names and of keys for decryption, in little-endian order.
    names_and_keys: Vec<u8>,
    /// The number of its other blocks, such as those of statistics.
    other_blocks: u64,
}

/// A capture in either format.
pub enum Capture {
    Classic(Pcap),
    NextGeneration(PcapNg),
}

impl Capture {
    /// Passes each packet to `take`. Any error gets the packet's position.
    #[inline]
    pub fn packets(
        &self,
        source: &Source,
        take: impl FnMut(&Packet) -> Result<()>,
    ) -> Result<Remainder> {
        match self {
            Self::Classic(pcap) => pcap.packets(source, take),
            Self::NextGeneration(pcapng) => pcapng.packets(source, take),
        }
    }

    /// Whether its packets are in the order in which they were captured. Those of several interfaces come in batches.
    pub fn has_one_interface(&self) -> bool {
        self.contents().interfaces.len() == 1
    }

    /// The capture's contents, which are known once its packets have been read to the end.
    fn contents(&self) -> &Contents {
        match self {
            Self::Classic(pcap) => &pcap.contents,
            Self::NextGeneration(pcapng) => pcapng.contents(),
        }
    }
}

impl Format for Capture {
    fn info(&self) -> FormatInfo {
        let name = match self {
            Self::Classic(_) => "a pcap file",
            Self::NextGeneration(_) => "a pcapng file",
        };
        FormatInfo::of_wall_clock(name, TimeUnit::Nanoseconds)
    }

    fn extensions(&self) -> &'static [&'static str] {
        match self {
            Self::Classic(_) => &["pcap", "cap"],
            Self::NextGeneration(_) => &["pcapng", "cap"],
        }
    }

    fn events(&self, source: &Source, visit: Visit) -> Result<Remainder> {
        let mut text = Vec::new();
        self.packets(source, |packet| {
            packet.describe(&mut text);
            visit(Event::described(packet.stamp, &text))
        })
    }

    fn stamps(&self, source: &Source, visit: Visit) -> Result<Remainder> {
        self.packets(source, |packet| visit(Event::described(packet.stamp, b"")))
    }

    fn rewrite(&self, source: &Source, timing: &mut Timing, sink: &mut dyn Write) -> Result<()> {
        ensure_times(timing)?;
        match self {
            Self::Classic(pcap) => pcap.rewrite(source, timing, sink),
            Self::NextGeneration(pcapng) => pcapng.rewrite(source, timing, sink),
        }
    }

    fn as_capture(&self) -> Option<&Capture> {
        Some(self)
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
    if let Some(pcap) = Pcap::recognise(head)? {
        return Ok(Some(Box::new(Capture::Classic(pcap))));
    }
    // pcapng's first four bytes could be blank lines of a text, so its byte-order magic is checked too.
    if block::section_order(head).is_some() {
        return Ok(Some(Box::new(Capture::NextGeneration(PcapNg::default()))));
    }
    Ok(None)
}
