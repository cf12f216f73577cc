//! An interface of a capture. In pcapng it gives the unit and the origin of its packets' times.

use super::{
    block::{self, Block, INTERFACE},
    records::ByteOrder,
    stamp,
};
use crate::{
    base::{Result, error::FormatError, time::SECOND},
    trace::stamp::Stamp,
};

/// The offset of the options in the body of an interface's block, and the codes of some.
const OPTIONS_AT: usize = 8;
const NAME: u16 = 2;
const RESOLUTION: u16 = 9;
const OFFSET: u16 = 14;
/// The options that are one number: three speeds, and a time zone.
const NUMBERS: [u16; 4] = [8, 10, 16, 17];
/// The value of [`RESOLUTION`] for nanoseconds, which is the exponent of 10^-9.
const NANOSECONDS: u8 = 9;

#[derive(Clone)]
pub struct Interface {
    /// The link type. In pcap, its high bits can give the length of a frame's checksum.
    pub link_and_flags: u32,
    pub snap_length: u32,
    /// Its options in little-endian order, without those for its times.
    options: Vec<u8>,
    /// A time is `offset_s + ticks / ticks_per_second`.
    ticks_per_second: u128,
    offset_s: i64,
    /// The length of a tick, if that is a whole number of nanoseconds.
    pub tick_ns: Option<u64>,
}

impl Interface {
    /// An interface with no options, whose times are in microseconds.
    pub fn new(link_and_flags: u32, snap_length: u32) -> Self {
        Self {
            link_and_flags,
            snap_length,
            options: Vec::new(),
            ticks_per_second: 1_000_000,
            offset_s: 0,
            tick_ns: Some(1000),
        }
    }

    pub fn read(block: &Block) -> Result<Self> {
        let (body, order) = (block.body(), block.order);
        let mut interface = Self::new(order.u16_at(body, 0)?.into(), order.u32_at(body, 4)?);
        for (code, value) in block::options(body, OPTIONS_AT, order) {
            match (code, &body[value]) {
                (RESOLUTION, &[resolution]) => {
                    let base: u128 = if resolution & 0x80 == 0 { 10 } else { 2 };
                    interface.ticks_per_second = base.saturating_pow((resolution & 0x7f).into());
                }
                (OFFSET, value) => interface.offset_s = order.u64_at(value, 0)?.cast_signed(),
                (_, value) => {
                    block::put_little_option(code, value, order, &NUMBERS, &mut interface.options);
                }
            }
        }
        let per_second = u64::try_from(interface.ticks_per_second).ok();
        let per_second = per_second.filter(|&count| SECOND.unsigned_abs().is_multiple_of(count));
        interface.tick_ns = per_second.map(|count| SECOND.unsigned_abs() / count);
        Ok(interface)
    }

    #[expect(clippy::cast_possible_truncation, reason = "the high bits are flags")]
    pub fn link(&self) -> u16 {
        self.link_and_flags as u16
    }

    #[inline]
    pub fn stamp(&self, ticks: u64) -> Result<Stamp, FormatError> {
        let (since_origin, resolution_ns) = match self.tick_ns {
            Some(tick_ns) => (u128::from(ticks) * u128::from(tick_ns), tick_ns),
            None => self.in_nanoseconds(ticks),
        };
        let ns = since_origin.cast_signed() + i128::from(self.offset_s) * i128::from(SECOND);
        match u64::try_from(ns) {
            Ok(ns) => Ok(stamp(ns, resolution_ns)),
            Err(_) => Err(FormatError::CaptureTime { ns }),
        }
    }

    /// Returns ticks that are no whole nanoseconds as nanoseconds, and the error of that.
    fn in_nanoseconds(&self, ticks: u64) -> (u128, u64) {
        let second = u128::from(SECOND.unsigned_abs());
        let tick_ns = second.div_ceil(self.ticks_per_second);
        let resolution_ns = u64::try_from(tick_ns + 1).expect("a tick is at most a second");
        (
            u128::from(ticks) * second / self.ticks_per_second,
            resolution_ns,
        )
    }

    /// Appends a copy of an interface's `block`, with times since 1970. They are in nanoseconds if `is_fine`.
    pub fn put_retimed(block: &Block, is_fine: bool, bytes: &mut Vec<u8>) {
        let (body, order) = (block.body(), block.order);
        block::put_block(INTERFACE, order, bytes, |bytes| {
            bytes.extend(&body[..OPTIONS_AT]);
            for (code, value) in block::options(body, OPTIONS_AT, order) {
                if code != OFFSET && !(is_fine && code == RESOLUTION) {
                    block::put_option(code, &body[value], order, bytes);
                }
            }
            if is_fine {
                block::put_option(RESOLUTION, &[NANOSECONDS], order, bytes);
            }
            block::put_option(0, &[], order, bytes);
        });
    }

    /// Appends the interface's block for a merged capture, in nanoseconds. One with no name is named for its `file`.
    pub fn put_merged(&self, file: &str, snap_length: u32, bytes: &mut Vec<u8>) {
        let order = ByteOrder::Little;
        block::put_block(INTERFACE, order, bytes, |bytes| {
            bytes.extend(u32::from(self.link()).to_le_bytes());
            bytes.extend(snap_length.to_le_bytes());
            bytes.extend(&self.options);
            if block::options(&self.options, 0, order).all(|(code, _)| code != NAME) {
                block::put_option(NAME, file.as_bytes(), order, bytes);
            }
            block::put_option(RESOLUTION, &[NANOSECONDS], order, bytes);
            block::put_option(0, &[], order, bytes);
        });
    }
}
