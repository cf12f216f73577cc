//! Packet captures, in the classic format and as pcapng.

mod classic;
mod next_generation;
mod summary;

use std::{error::Error, io};

use super::{
    format::Format,
    source::Source,
    stamp::{Number, Stamp},
    timing::Timing,
};
use crate::base::{
    Clock, Result,
    error::untyped::{anyhow, ensure},
    time::MICROSECOND,
};

/// The reader's buffer, and so the largest packet. libpcap captures at most 256 KiB of one.
const MAX_PACKET_BYTES: usize = 2 << 20;

pub fn recognise(source: &Source, head: &[u8]) -> Result<Option<Box<dyn Format>>> {
    const MICROSECONDS: u32 = 0xa1b2_c3d4;
    const NANOSECONDS: u32 = 0xa1b2_3c4d;
    let is_magic = |magic: u32| {
        head.starts_with(&magic.to_le_bytes()) || head.starts_with(&magic.to_be_bytes())
    };
    if is_magic(MICROSECONDS) || is_magic(NANOSECONDS) {
        return Ok(Some(Box::new(classic::Pcap::open(source)?)));
    }
    // The first four bytes are line ends, so the mark of the byte order must be there too.
    let is_pcapng = head.starts_with(b"\n\r\r\n")
        && matches!(
            head.get(8..12),
            Some(b"\x4d\x3c\x2b\x1a" | b"\x1a\x2b\x3c\x4d")
        );
    Ok(is_pcapng.then(|| Box::new(next_generation::PcapNg) as Box<dyn Format>))
}

/// `step_ns` is the resolution of the file.
fn stamp(ns: i128, step_ns: u32) -> Stamp {
    // A tool that copies microseconds to a file of nanoseconds adds zeros.
    let is_round = ns % i128::from(MICROSECOND) == 0;
    let coarseness = if is_round { step_ns.max(1000) } else { step_ns };
    Stamp {
        coarseness,
        ..Stamp::bare(Number::whole(ns))
    }
}

/// The stamp's new time, to the nearest of the file's steps.
fn converted(stamp: &Stamp, step_ns: u32, timing: &mut Timing) -> Result<u64> {
    ensure!(
        timing.target() != Clock::Counter,
        "a capture holds times, and cannot hold ticks"
    );
    let (ns, step_ns) = (timing.unsigned(stamp)?, u64::from(step_ns.max(1)));
    let rounded = ns.saturating_add(step_ns / 2) / step_ns * step_ns;
    timing.note_rounding(rounded.abs_diff(ns).into());
    Ok(rounded)
}

/// The library's error, with its cause first.
fn unreadable(error: impl Error + Send + Sync + 'static) -> crate::base::Error {
    let cause = error
        .source()
        .and_then(|cause| cause.downcast_ref::<io::Error>());
    match cause {
        Some(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
            anyhow!("the file is cut off, or this is longer than {MAX_PACKET_BYTES} bytes")
        }
        _ => anyhow!("{error}"),
    }
}
