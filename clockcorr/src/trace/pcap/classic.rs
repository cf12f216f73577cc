//! Reads the classic pcap format, which tcpdump writes, and copies a capture with its times converted to another
//! clock.
//!
//! The file's header has a magic number, two versions, two unused numbers, the snap length and the link type. A
//! packet's has its seconds, its fraction, its captured length and its original length.

use std::io::Write;

use super::{
    Contents, Packet, in_steps,
    interface::Interface,
    records::{ByteOrder, Records},
    stamp,
};
use crate::{
    base::{
        Result,
        error::{At, FormatError, Place},
        time::SECOND,
    },
    trace::{format::Remainder, source::Source, stamp::Stamp, timing::Timing},
};

const MICROSECOND_MAGIC: u32 = 0xa1b2_c3d4;
pub const NANOSECOND_MAGIC: u32 = 0xa1b2_3c4d;
const FILE_HEADER_BYTES: usize = 24;
const PACKET_HEADER_BYTES: usize = 16;

pub struct Pcap {
    header: [u8; FILE_HEADER_BYTES],
    order: ByteOrder,
    /// The nanoseconds in one unit of a packet's fraction.
    step_ns: u64,
    pub contents: Contents,
}

/// Splits a time, in steps of which a second has `per_second`, into a packet's seconds and fraction.
#[inline]
pub fn seconds_and_fraction(steps: u64, per_second: u64) -> Result<[u32; 2]> {
    let seconds = steps / per_second;
    let whole =
        u32::try_from(seconds).map_err(|cause| FormatError::PastYear2106 { seconds, cause })?;
    let fraction = u32::try_from(steps % per_second).expect("10^9 fits 32 bits");
    Ok([whole, fraction])
}

impl Pcap {
    pub fn recognise(head: &[u8]) -> Result<Option<Self>> {
        let mut kinds = [(MICROSECOND_MAGIC, 1000), (NANOSECOND_MAGIC, 1)].into_iter();
        let found = kinds.find_map(|(magic, step_ns)| Some((ByteOrder::of(head, magic)?, step_ns)));
        let Some((order, step_ns)) = found else {
            return Ok(None);
        };
        let header = head.first_chunk().ok_or(FormatError::CaptureCutOff);
        let &header = header.at(|| Place::Part("its header"))?;
        let interface = Interface::new(order.u32_at(&header, 20)?, order.u32_at(&header, 16)?);
        Ok(Some(Self {
            header,
            order,
            step_ns,
            contents: Contents {
                interfaces: vec![interface],
                ..Contents::default()
            },
        }))
    }

    /// Passes each packet, with its header, and its time to `take`. Any error gets the packet's number and offset.
    #[inline]
    fn walk(
        &self,
        source: &Source,
        mut take: impl FnMut(&mut [u8], Stamp) -> Result<()>,
    ) -> Result<()> {
        let mut records = Records::new(source.reader()?);
        records.take(FILE_HEADER_BYTES)?;
        let mut next = |records: &mut Records<_>, place: u32| {
            let Some(header) = records.peek(PACKET_HEADER_BYTES)? else {
                return Ok(false);
            };
            let number = |at| self.order.u32_at(header, at);
            let (seconds, fraction, captured) = (number(0)?, number(4)?, number(8)?);
            let fraction_ns = u64::from(fraction) * self.step_ns;
            if fraction_ns >= SECOND.unsigned_abs() {
                let ns = fraction_ns.cast_signed();
                return Err(FormatError::FractionTooLarge { ns }.into());
            }
            let ns = u64::from(seconds) * SECOND.unsigned_abs() + fraction_ns;
            let record = records.take(PACKET_HEADER_BYTES + captured as usize)?;
            take(
                record,
                Stamp {
                    place,
                    ..stamp(ns, self.step_ns)
                },
            )
            .map(|()| true)
        };
        for number in 1_u64.. {
            let (byte, place) = (records.offset, number.try_into().unwrap_or(u32::MAX));
            if !next(&mut records, place).at(|| Place::Packet { number, byte })? {
                break;
            }
        }
        Ok(())
    }

    #[inline]
    pub fn packets(
        &self,
        source: &Source,
        mut take: impl FnMut(&Packet) -> Result<()>,
    ) -> Result<Remainder> {
        let link = self.contents.interfaces[0].link();
        self.walk(source, |record, stamp| {
            take(&Packet {
                stamp,
                interface: 0,
                link,
                data: &record[PACKET_HEADER_BYTES..],
                length: self.order.u32_at(record, 12)?,
                options: (&[], self.order),
            })
        })?;
        Ok(Remainder::default())
    }

    pub fn rewrite(
        &self,
        source: &Source,
        timing: &mut Timing,
        sink: &mut dyn Write,
    ) -> Result<()> {
        let mut header = self.header;
        let is_fine = timing.is_fine() || self.step_ns == 1;
        if is_fine {
            header[..4].copy_from_slice(&self.order.turn(NANOSECOND_MAGIC.to_le_bytes()));
        }
        sink.write_all(&header)?;
        self.walk(source, |record, stamp| {
            let ns = timing.unsigned(&stamp)?;
            let time = if is_fine {
                seconds_and_fraction(ns, 1_000_000_000)?
            } else {
                seconds_and_fraction(in_steps(ns, 1000, timing), 1_000_000)?
            };
            self.order.put_pair(record, 0, time);
            Ok(sink.write_all(record)?)
        })
    }
}
