//! What each kind of packet in a Perfetto trace holds. A kind is the field number of the packet's
//! payload, in Perfetto's `protos/perfetto/trace/trace_packet.proto`.

use super::{
    fields,
    packet::{FTRACE_EVENTS, Packet, TRACK_DESCRIPTOR, TRACK_EVENT},
};
use crate::base::{Clock, Result, error::FormatError};

const CHROME_EVENTS: u32 = 5;
pub const TRACE_STATISTICS: u32 = 35;
const CHROME_METADATA: u32 = 51;
pub const SERVICE_EVENT: u32 = 69;
pub const EXTENSIONS: u32 = 72;

/// Whether a packet of this kind is an event at its timestamp. Perfetto gains new kinds with each
/// release, and most are events, so it is the others that are listed.
#[inline]
pub fn is_event(kind: u32) -> bool {
    !matches!(
        kind,
        // There is no payload, or it has events with times of their own.
        0 | FTRACE_EVENTS | 37 | 39 | 40 | 54 | 84 | 110 | 116
        // It describes tracks, processes or threads.
        | TRACK_DESCRIPTOR | 2 | 43 | 44 | 122 | 131
        // It describes the machine.
        | 45 | 47 | 67 | 83 | 123 | 127 | 128 | 130
        // It gives names to numbers and addresses.
        | 4 | 61 | 64 | EXTENSIONS | 82 | 97 | 105 | 111
        // It describes the trace itself.
        | CHROME_EVENTS | 33 | 34 | TRACE_STATISTICS | 36 | 48 | CHROME_METADATA | SERVICE_EVENT
        | 78 | 89 | 90 | 124..=126 | 134
    )
}

/// Names the commoner kinds of event, besides a track event.
pub fn name(kind: u32) -> Option<&'static str> {
    Some(match kind {
        7 => "system statistics",
        9 => "process statistics",
        38 => "battery counters",
        46 | 109 | 113 => "trigger",
        52 => "GPU counters",
        53 => "GPU render stage",
        56 => "heap graph",
        57 => "graphics frame event",
        62 | 65 => "Vulkan event",
        63 => "GPU log",
        66 => "perf sample",
        71 => "GPU memory",
        76 => "frame timeline event",
        88 => "network packet",
        117 => "task state",
        118 => "CPU frequency",
        120 => "task rename",
        129 => "GPU frequency",
        132 => "journal entry",
        135 => "stack sample",
        _ => return None,
    })
}

/// Returns the clock of a packet that names none, if its kind does not follow the trace's default.
#[inline]
pub fn own_clock(kind: u32) -> Option<Clock> {
    match kind {
        CHROME_EVENTS | CHROME_METADATA => Some(Clock::Monotonic),
        SERVICE_EVENT => Some(Clock::Boottime),
        _ => None,
    }
}

/// A time inside a payload that is no event, such as the start of a process.
pub struct InnerTime {
    /// The field numbers that lead to it from the payload.
    pub path: &'static [u32],
    /// Its clock, or `None` for the trace's default.
    pub clock: Option<Clock>,
    pub unit_ns: u64,
}

/// Returns the times inside a payload of this kind that are converted with the trace.
#[inline]
pub fn inner_times(kind: u32) -> &'static [InnerTime] {
    const fn at(path: &'static [u32], clock: Option<Clock>, unit_ns: u64) -> InnerTime {
        InnerTime {
            path,
            clock,
            unit_ns,
        }
    }
    const BOOT: Option<Clock> = Some(Clock::Boottime);
    match kind {
        // `process_start_from_boot`, and for all three kinds `collection_end_timestamp`.
        2 => const { &[at(&[1, 7], BOOT, 1), at(&[3], BOOT, 1)] },
        7 => const { &[at(&[9], BOOT, 1)] },
        9 => const { &[at(&[2], BOOT, 1)] },
        // A process descriptor's `start_timestamp_ns`.
        43 => const { &[at(&[7], None, 1)] },
        TRACK_DESCRIPTOR => const { &[at(&[3, 7], None, 1)] },
        // The start of the range of interest.
        90 => const { &[at(&[1], None, 1000)] },
        _ => &[],
    }
}

/// Fails if the packet has events whose times cannot be converted, because they are inside the
/// payload and on a clock that it does not name. A payload with none of those is harmless.
#[inline]
pub fn refuse_unsupported(packet: &Packet) -> Result<()> {
    if packet.machine_id != 0 {
        let data = "another machine's events";
        return Err(FormatError::UnsupportedData { data }.into());
    }
    let (tags, data): (&[u32], _) = match packet.kind() {
        CHROME_EVENTS => (&[1, 4, 5], "events in Chrome's old encoding"),
        TRACK_EVENT => (&[1, 16], "events in Chrome's old encoding"),
        37 => (&[5], "a heap profile"),
        39 => (&[1], "Android's log"),
        40 => (&[2], "power rails"),
        54 => (&[2], "a streaming profile"),
        74 => (&[4], "streaming allocations"),
        84 => (&[2], "statsd atoms"),
        92 => (&[1, 2, 3], "a bundle of network packets"),
        95 => (&[2], "ETW events"),
        96 => (&[1], "shell transitions"),
        107 => (&[1], "another machine's clocks"),
        110 => (&[2], "modem events"),
        116 => (&[2], "a bundle of wake locks"),
        _ => return Ok(()),
    };
    fields::each(packet.payload_of(packet.kind()), |field| {
        if tags.contains(&field.tag) {
            return Err(FormatError::UnsupportedData { data }.into());
        }
        Ok(())
    })
}
