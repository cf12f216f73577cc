//! Packs events into bytes, for a merge of traces. A batch is a series of packed events, and is the
//! unit that passes between threads and goes to the temporary file.
//!
//! An event is its converted time (16 bytes), its error in ns (8), the length of its text (8), its
//! flags (1) and its text. The error is a guaranteed bound or an estimate, as the flags say.
//! Numbers are in the machine's byte order.

use crate::{
    base::Timestamp,
    conversion::{Placement, Routed},
};

/// The size at which a batch is full: large enough that passing it on costs little, and small
/// enough to stay in the CPU's cache.
pub const BATCH_BYTES: usize = 48 << 10;

const TIME_BYTES: usize = 16;
/// The size of an event without its text.
const HEAD_BYTES: usize = TIME_BYTES + 8 + 8 + 1;
const EXTRAPOLATED: u8 = 1;
const INTERPOLATED: u8 = 2;
const BOUNDED: u8 = 4;
const ESTIMATED: u8 = 8;

/// Appends an event at the converted time `routed`. `write_text` must append the event's text.
#[inline]
pub fn push<T>(
    routed: Routed,
    batch: &mut Vec<u8>,
    write_text: impl FnOnce(&mut Vec<u8>) -> T,
) -> T {
    let flags = [
        (routed.extrapolated, EXTRAPOLATED),
        (routed.interpolated, INTERPOLATED),
        (routed.bound_ns.is_some(), BOUNDED),
        (routed.estimate_ns.is_some(), ESTIMATED),
    ];
    batch.extend_from_slice(&routed.value.0.to_ne_bytes());
    batch.extend_from_slice(&routed.accuracy().ns().unwrap_or(0).to_ne_bytes());
    let length_at = batch.len();
    batch.extend_from_slice(&[0; 8]);
    batch.push(flags.iter().filter(|flag| flag.0).map(|flag| flag.1).sum());
    let text_at = batch.len();
    let written = write_text(batch);
    let length = (batch.len() - text_at) as u64;
    batch[length_at..length_at + 8].copy_from_slice(&length.to_ne_bytes());
    written
}

/// One event of a batch.
pub struct PackedEvent<'a> {
    pub routed: Routed,
    pub text: &'a [u8],
    /// The packed bytes of the whole event.
    pub whole: &'a [u8],
}

/// Unpacks the event that `bytes` begin with. Returns `None` at the end of the batch.
#[inline]
pub fn first(bytes: &[u8]) -> Option<PackedEvent<'_>> {
    let (time, rest) = bytes.split_first_chunk()?;
    let (error, rest) = rest.split_first_chunk()?;
    let (length, rest) = rest.split_first_chunk()?;
    let (&flags, rest) = rest.split_first()?;
    let text = rest.get(..u64::from_ne_bytes(*length).try_into().ok()?)?;
    let routed = Routed {
        value: Timestamp(i128::from_ne_bytes(*time)),
        bound_ns: (flags & BOUNDED != 0).then_some(u64::from_ne_bytes(*error)),
        estimate_ns: (flags & ESTIMATED != 0).then_some(u64::from_ne_bytes(*error)),
        extrapolated: flags & EXTRAPOLATED != 0,
        interpolated: flags & INTERPOLATED != 0,
        // The placement is not packed: it was counted at conversion, and no output shows it.
        placement: Placement::Samples,
    };
    Some(PackedEvent {
        routed,
        text,
        whole: &bytes[..HEAD_BYTES + text.len()],
    })
}
