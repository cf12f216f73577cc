//! What the two capture formats share: their timestamps, and the errors of the `pcap-file` crate.

use std::{error::Error, io};

use crate::{
    base::{
        Clock, Result,
        error::untyped::{anyhow, ensure},
        time::MICROSECOND,
    },
    trace::{
        stamp::{Number, Stamp},
        timing::Timing,
    },
};

/// The reader's buffer, and so the largest packet. libpcap captures at most 256 KiB of one.
pub const MAX_PACKET_BYTES: usize = 2 << 20;

/// `step_ns` is the resolution of the file.
pub fn stamp(ns: i128, step_ns: u32) -> Stamp {
    // A tool that copies microseconds to a file of nanoseconds adds zeros.
    let is_round = ns % i128::from(MICROSECOND) == 0;
    let coarseness = if is_round { step_ns.max(1000) } else { step_ns };
    Stamp {
        coarseness,
        ..Stamp::bare(Number::whole(ns))
    }
}

/// The stamp's new time, to the nearest of the file's steps.
pub fn converted(stamp: &Stamp, step_ns: u32, timing: &mut Timing) -> Result<u64> {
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
pub fn unreadable(error: impl Error + Send + Sync + 'static) -> crate::base::Error {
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
