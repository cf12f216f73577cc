//! Converted events, packed one after another, as they go between threads and to the disk.

use crate::{
    base::Timestamp,
    conversion::{Placement, Routed},
};

/// Large enough that passing it on costs little, and small enough to stay in the cache.
pub const BATCH_BYTES: usize = 48 << 10;

const TIME_BYTES: usize = 16;
/// The time, the bound or estimate, the length of the text, and the flags.
const HEAD_BYTES: usize = TIME_BYTES + 8 + 8 + 1;
const EXTRAPOLATED: u8 = 1;
const INTERPOLATED: u8 = 2;
const BOUNDED: u8 = 4;
const ESTIMATED: u8 = 8;

/// Appends an event, whose text `write_text` appends.
#[inline]
pub fn push(routed: Routed, batch: &mut Vec<u8>, write_text: impl FnOnce(&mut Vec<u8>)) {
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
    write_text(batch);
    let length = (batch.len() - text_at) as u64;
    batch[length_at..length_at + 8].copy_from_slice(&length.to_ne_bytes());
}

/// One event of a batch.
pub struct Packed<'a> {
    pub routed: Routed,
    pub text: &'a [u8],
    /// All its bytes.
    pub whole: &'a [u8],
}

/// The event that `bytes` begin with. `None` at the end of the batch.
#[inline]
pub fn first(bytes: &[u8]) -> Option<Packed<'_>> {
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
        // It has been counted, and is not shown.
        placement: Placement::Samples,
    };
    Some(Packed {
        routed,
        text,
        whole: &bytes[..HEAD_BYTES + text.len()],
    })
}
