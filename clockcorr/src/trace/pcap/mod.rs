//! Reads packet captures, in the pcap and pcapng formats, and copies them with their times
//! converted to another clock.

mod classic;
mod common;
mod next_generation;
mod summary;

use super::{format::Format, source::Source};
use crate::base::Result;

/// Returns the format of `source`, if its first bytes, `head`, are those of a capture.
pub fn recognise(source: &Source, head: &[u8]) -> Result<Option<Box<dyn Format>>> {
    const MICROSECONDS: u32 = 0xa1b2_c3d4;
    const NANOSECONDS: u32 = 0xa1b2_3c4d;
    let is_magic = |magic: u32| {
        head.starts_with(&magic.to_le_bytes()) || head.starts_with(&magic.to_be_bytes())
    };
    if is_magic(MICROSECONDS) || is_magic(NANOSECONDS) {
        return Ok(Some(Box::new(classic::Pcap::open(source)?)));
    }
    // pcapng's first four bytes could be blank lines of a text, so its byte-order magic is checked
    // too.
    let is_pcapng = head.starts_with(b"\n\r\r\n")
        && matches!(
            head.get(8..12),
            Some(b"\x4d\x3c\x2b\x1a" | b"\x1a\x2b\x3c\x4d")
        );
    Ok(is_pcapng.then(|| Box::new(next_generation::PcapNg) as Box<dyn Format>))
}
