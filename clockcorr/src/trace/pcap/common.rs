//! What the two capture formats share: their timestamps, and the errors of the `pcap-file` crate.

use std::io;

use pcap_file::{pcap::PcapWriteError, pcapng::PcapNgWriteError};

use crate::{
    base::{Clock, Error, Result, error::FormatError, time::MICROSECOND},
    trace::{
        stamp::{Number, Stamp},
        timing::Timing,
    },
};

/// The size of the reader's buffer, which limits that of a packet. libpcap captures at most 256 KiB
/// of a packet.
pub const MAX_PACKET_BYTES: usize = 2 << 20;

/// Makes the stamp of a packet at time `ns`, in a file of the given resolution.
pub fn stamp(ns: i128, resolution_ns: u32) -> Stamp {
    // A whole number of microseconds may have been copied from a file of that resolution.
    let is_round = ns % i128::from(MICROSECOND) == 0;
    let coarseness = if is_round {
        resolution_ns.max(1000)
    } else {
        resolution_ns
    };
    Stamp {
        coarseness,
        ..Stamp::bare(Number::whole(ns))
    }
}

/// Converts a stamp to the target clock, in nanoseconds, rounded to the nearest multiple of
/// `resolution_ns`. The rounding error is noted in `timing`.
pub fn converted(stamp: &Stamp, resolution_ns: u32, timing: &mut Timing) -> Result<u64> {
    if timing.target() == Clock::Counter {
        return Err(FormatError::TicksInCapture.into());
    }
    let (ns, resolution_ns) = (timing.unsigned(stamp)?, u64::from(resolution_ns.max(1)));
    let rounded = ns.saturating_add(resolution_ns / 2) / resolution_ns * resolution_ns;
    timing.note_rounding(rounded.abs_diff(ns).into());
    Ok(rounded)
}

/// Converts an error of a reader, which meets the end of its input both in a file that is cut off
/// and in a packet that is larger than its buffer.
pub fn read_error(error: impl std::error::Error) -> Error {
    let cause = error
        .source()
        .and_then(|cause| cause.downcast_ref::<io::Error>());
    if cause.is_some_and(|cause| cause.kind() == io::ErrorKind::UnexpectedEof) {
        return FormatError::CutOffOrTooLong {
            limit: MAX_PACKET_BYTES,
        }
        .into();
    }
    // The crate's own message for a failure to read does not give the cause.
    cause.map_or_else(|| invalid(&error), invalid)
}

/// Converts an error of the pcap writer. A failure of the output stays an [`Error::Io`], so that
/// the caller can tell a closed pipe or a full disk.
pub fn pcap_write_error(error: PcapWriteError) -> Error {
    match error {
        PcapWriteError::Io(error) | PcapWriteError::FieldWriteFailed(_, error) => error.into(),
        PcapWriteError::Validation(error) => invalid(error),
    }
}

/// Converts an error of the pcapng writer, as [`pcap_write_error`] does.
pub fn pcapng_write_error(error: PcapNgWriteError) -> Error {
    match error {
        PcapNgWriteError::Io(error) => error.into(),
        other => invalid(other),
    }
}

/// Converts an error that says what is wrong with the contents of a capture.
pub fn invalid(error: impl std::error::Error) -> Error {
    let cause = error.to_string();
    FormatError::InvalidCapture { cause }.into()
}
