//! The blocks of a pcapng file. Each is its type, its length, its body and its length again, and many bodies end
//! in options, each of which is a code, a length and a value. All are padded to four bytes.

use std::ops::Range;

use super::records::{ByteOrder, Records};
use crate::{
    base::{
        Result,
        error::{At, FormatError, Place},
    },
    trace::source::Source,
};

pub const SECTION: u32 = 0x0a0d_0d0a;
pub const INTERFACE: u32 = 1;
pub const OBSOLETE_PACKET: u32 = 2;
pub const SIMPLE_PACKET: u32 = 3;
pub const NAMES: u32 = 4;
pub const STATISTICS: u32 = 5;
pub const ENHANCED_PACKET: u32 = 6;
pub const KEYS: u32 = 10;
pub const BYTE_ORDER_MAGIC: u32 = 0x1a2b_3c4d;
/// The offset of the body in a block, and the size of a block without one.
pub const BODY_AT: usize = 8;
const FRAME_BYTES: usize = 12;

pub struct Block<'a> {
    pub kind: u32,
    pub order: ByteOrder,
    /// The whole block, which may be changed in place.
    pub bytes: &'a mut [u8],
}

impl Block<'_> {
    #[inline]
    pub fn body(&self) -> &[u8] {
        &self.bytes[BODY_AT..self.bytes.len() - 4]
    }

    /// Reads the time at offset `at` of the body, whose high half comes first in either byte order.
    #[inline]
    pub fn time_at(&self, at: usize) -> Result<u64, FormatError> {
        let half = |at| self.order.u32_at(self.body(), at).map(u64::from);
        Ok(half(at)? << 32 | half(at + 4)?)
    }

    #[inline]
    pub fn set_time(&mut self, at: usize, time: u64) {
        self.order.put_pair(self.bytes, BODY_AT + at, halves(time));
    }
}

#[inline]
#[expect(clippy::cast_possible_truncation, reason = "each half is meant")]
pub fn halves(time: u64) -> [u32; 2] {
    [(time >> 32) as u32, time as u32]
}

/// Returns the byte order of the section that `bytes` begin, if they begin one.
pub fn section_order(bytes: &[u8]) -> Option<ByteOrder> {
    ByteOrder::of(bytes, SECTION)?;
    ByteOrder::of(bytes.get(BODY_AT..)?, BYTE_ORDER_MAGIC)
}

/// Passes each block to `take`. Any error gets the block's offset.
#[inline]
pub fn walk(source: &Source, mut take: impl FnMut(Block) -> Result<()>) -> Result<()> {
    let (mut records, mut order) = (Records::new(source.reader()?), ByteOrder::Little);
    let mut next = |records: &mut Records<_>| {
        let Some(frame) = records.peek(FRAME_BYTES)? else {
            return Ok(false);
        };
        let kind = order.u32_at(frame, 0)?;
        if kind == SECTION {
            order = section_order(frame).ok_or(FormatError::BlockLengths)?;
        }
        let length = order.u32_at(frame, 4)? as usize;
        if length < FRAME_BYTES || !length.is_multiple_of(4) {
            return Err(FormatError::BlockLengths.into());
        }
        let bytes = records.take(length)?;
        if bytes[4..8] != bytes[length - 4..] {
            return Err(FormatError::BlockLengths.into());
        }
        take(Block { kind, order, bytes }).map(|()| true)
    };
    loop {
        let byte = records.offset;
        if !next(&mut records).at(|| Place::Byte(byte))? {
            return Ok(());
        }
    }
}

/// Lists the options from offset `at` of `body` on, each as its code and the range of its value. They end early if
/// one does not fit.
pub fn options(
    body: &[u8],
    mut at: usize,
    order: ByteOrder,
) -> impl Iterator<Item = (u16, Range<usize>)> {
    std::iter::from_fn(move || {
        let code = order.u16_at(body, at).ok().filter(|&code| code != 0)?;
        let value = at + 4..at + 4 + usize::from(order.u16_at(body, at + 2).ok()?);
        at = value.end.next_multiple_of(4);
        (value.end <= body.len()).then_some((code, value))
    })
}

#[inline]
pub fn pad(bytes: &mut Vec<u8>, after: usize) {
    bytes.resize(bytes.len() + after.next_multiple_of(4) - after, 0);
}

/// Appends an option. A value of more than 65,535 bytes is cut.
pub fn put_option(code: u16, value: &[u8], order: ByteOrder, bytes: &mut Vec<u8>) {
    let length = u16::try_from(value.len()).unwrap_or(u16::MAX);
    bytes.extend(
        [code, length]
            .map(|own| order.turn(own.to_le_bytes()))
            .as_flattened(),
    );
    bytes.extend(&value[..length.into()]);
    pad(bytes, length.into());
}

/// Appends an option that was read in the given `order`, as a little-endian one. `numbers` are the codes whose
/// value is one number.
pub fn put_little_option(
    code: u16,
    value: &[u8],
    order: ByteOrder,
    numbers: &[u16],
    bytes: &mut Vec<u8>,
) {
    let start = bytes.len() + 4;
    put_option(code, value, ByteOrder::Little, bytes);
    if order == ByteOrder::Big && numbers.contains(&code) {
        bytes[start..start + value.len()].reverse();
    }
}

/// Appends a block, whose body `put_body` appends.
#[inline]
pub fn put_block(
    kind: u32,
    order: ByteOrder,
    bytes: &mut Vec<u8>,
    put_body: impl FnOnce(&mut Vec<u8>),
) {
    let start = bytes.len();
    bytes.extend_from_slice(&[0; BODY_AT]);
    put_body(bytes);
    let length =
        u32::try_from(bytes.len() + 4 - start).expect("a block that was read has at most 16 MiB");
    order.put_pair(bytes, start, [kind, length]);
    bytes.extend_from_slice(&order.turn(length.to_le_bytes()));
}
