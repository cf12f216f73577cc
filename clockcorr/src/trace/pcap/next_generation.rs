//! Reads pcapng, which Wireshark writes, and copies a capture with its times converted to another
//! clock. Every other byte of a block is copied as it is.

use std::{
    io::{Read, Write},
    time::Duration,
};

use pcap_file::{
    Endianness,
    pcapng::{
        PcapNgReader, PcapNgState, PcapNgWriter, RawBlock,
        blocks::interface_description::InterfaceDescriptionBlock,
    },
};

use super::{
    common::{MAX_PACKET_BYTES, converted, invalid, pcapng_write_error, read_error, stamp},
    summary,
};
use crate::{
    base::{
        Result, TimeUnit,
        error::{At, FormatError, Place},
        time::SECOND,
    },
    trace::{
        format::{Event, Format, FormatInfo, Remainder, Visit},
        source::Source,
        stamp::Stamp,
        timing::Timing,
    },
};

const OBSOLETE_PACKET: u32 = 2;
const SIMPLE_PACKET: u32 = 3;
const STATISTICS: u32 = 5;
const ENHANCED_PACKET: u32 = 6;
/// The offset of the 64-bit timestamp in the body of a packet block or a statistics block.
const TIME_AT: usize = 4;
/// This offset and the next two are in the body of a packet block.
const CAPTURED_LENGTH_AT: usize = 12;
const ORIGINAL_LENGTH_AT: usize = 16;
const DATA_AT: usize = 20;

pub struct PcapNg;

/// A packet block or a statistics block. Its interface gives the resolution of its times.
struct TimedBlock<'a> {
    body: &'a [u8],
    state: &'a PcapNgState,
    interface: u32,
}

impl<'a> TimedBlock<'a> {
    /// Returns `None` for a type of block that has no time.
    fn of(block: &'a RawBlock, state: &'a PcapNgState) -> Result<Option<Self>> {
        let mut timed = Self {
            body: &block.body,
            state,
            interface: 0,
        };
        timed.interface = match block.type_ {
            ENHANCED_PACKET | STATISTICS => timed.u32_at(0)?,
            OBSOLETE_PACKET => timed.u16_pair_at(0)?[0].into(),
            SIMPLE_PACKET => return Err(FormatError::PacketWithoutTime.into()),
            _ => return Ok(None),
        };
        Ok(Some(timed))
    }

    fn u32_at(&self, at: usize) -> Result<u32> {
        let Some(&bytes) = self.body.get(at..).and_then(<[u8]>::first_chunk) else {
            return Err(FormatError::ShortBlock.into());
        };
        Ok(match self.state.endianness() {
            Endianness::Big => u32::from_be_bytes(bytes),
            Endianness::Little => u32::from_le_bytes(bytes),
        })
    }

    /// Reads two consecutive 16-bit numbers.
    fn u16_pair_at(&self, at: usize) -> Result<[u16; 2]> {
        let [a, b, c, d] = self.u32_at(at)?.to_be_bytes();
        let [high, low] = [[a, b], [c, d]].map(u16::from_be_bytes);
        Ok(match self.state.endianness() {
            Endianness::Big => [high, low],
            Endianness::Little => [low, high],
        })
    }

    fn description(&self) -> Result<&InterfaceDescriptionBlock<'_>> {
        let description = self.state.interfaces().get(self.interface as usize);
        description.ok_or_else(|| FormatError::UnknownInterface(self.interface).into())
    }

    /// Returns the resolution of the interface's timestamps, rounded up to whole nanoseconds.
    fn resolution_ns(&self) -> Result<u32> {
        let resolution = self.description()?.ts_resolution();
        let base: u128 = if resolution.is_bin() { 2 } else { 10 };
        let per_second = base.saturating_pow(resolution.resolution().into());
        let resolution_ns = u128::from(SECOND.unsigned_abs()).div_ceil(per_second);
        Ok(resolution_ns.try_into().expect("10^9 fits 32 bits"))
    }

    fn stamp(&self, at: usize) -> Result<Stamp> {
        let (high, low) = (self.u32_at(at)?, self.u32_at(at + 4)?);
        let time = self
            .state
            .decode_timestamp(self.interface, high, low)
            .map_err(invalid)?;
        Ok(stamp(time.as_nanos().cast_signed(), self.resolution_ns()?))
    }

    /// Returns the offset in the body of each timestamp. A statistics block may have two more than
    /// a packet, in its options `isb_starttime` and `isb_endtime`.
    fn time_offsets(&self, kind: u32) -> Result<Vec<usize>> {
        const START_AND_END: [u16; 2] = [2, 3];
        let mut offsets = vec![TIME_AT];
        let mut at = TIME_AT + 8;
        while kind == STATISTICS && at < self.body.len() {
            let [code, length] = self.u16_pair_at(at)?;
            if START_AND_END.contains(&code) && length == 8 {
                offsets.push(at + 4);
            }
            at += 4 + usize::from(length).next_multiple_of(4);
        }
        Ok(offsets)
    }

    /// Returns a copy of the body, with its times converted.
    fn retimed(&self, kind: u32, timing: &mut Timing) -> Result<Vec<u8>> {
        let mut body = self.body.to_vec();
        // If the resolution is 2^-n s, encoding truncates the time by up to one unit.
        let is_binary = self.description()?.ts_resolution().is_bin();
        for at in self.time_offsets(kind)? {
            let is_unset = kind == STATISTICS && self.u32_at(at)? == 0 && self.u32_at(at + 4)? == 0;
            if is_unset || timing.changes_nothing() {
                continue;
            }
            let resolution_ns = if is_binary { 1 } else { self.resolution_ns()? };
            let ns = converted(&self.stamp(at)?, resolution_ns, timing)?;
            if is_binary {
                timing.note_rounding(self.resolution_ns()?.into());
            }
            let (high, low) = self
                .state
                .encode_timestamp(self.interface, Duration::from_nanos(ns))
                .map_err(invalid)?;
            let bytes = match self.state.endianness() {
                Endianness::Big => [high, low].map(u32::to_be_bytes),
                Endianness::Little => [high, low].map(u32::to_le_bytes),
            };
            body[at..at + 8].copy_from_slice(bytes.as_flattened());
        }
        Ok(body)
    }

    fn summary(&self) -> Result<String> {
        let length = self.u32_at(CAPTURED_LENGTH_AT)? as usize;
        let Some(data) = self.body.get(DATA_AT..DATA_AT + length) else {
            return Err(FormatError::PacketOutsideBlock { length }.into());
        };
        Ok(summary::of(
            self.description()?.linktype,
            data,
            self.u32_at(ORIGINAL_LENGTH_AT)?,
        ))
    }
}

/// Passes each block after the first section header to `take`. Any error gets the block's offset.
fn walk<R: Read>(
    mut reader: PcapNgReader<R>,
    mut take: impl FnMut(RawBlock, &PcapNgState) -> Result<()>,
) -> Result<()> {
    loop {
        let byte = reader.bytes_parsed();
        let Some(next) = reader.next_raw_block() else {
            return Ok(());
        };
        let (block, state) = next.map_err(read_error).at(|| Place::Byte(byte))?;
        take(block, state).at(|| Place::Byte(byte))?;
    }
}

fn open(source: &Source) -> Result<PcapNgReader<impl Read>> {
    let reader = PcapNgReader::with_capacity(source.reader()?, MAX_PACKET_BYTES);
    reader.map_err(read_error).at(|| Place::Part("its header"))
}

impl Format for PcapNg {
    fn info(&self) -> FormatInfo {
        FormatInfo::of_wall_clock("a pcapng file", TimeUnit::Nanoseconds)
    }

    fn events(&self, source: &Source, visit: Visit) -> Result<Remainder> {
        walk(open(source)?, |block, state| {
            match TimedBlock::of(&block, state)? {
                Some(statistics) if block.type_ == STATISTICS => {
                    statistics.time_offsets(STATISTICS).map(drop)
                }
                Some(packet) => visit(Event::described(
                    packet.stamp(TIME_AT)?,
                    packet.summary()?.as_bytes(),
                )),
                None => Ok(()),
            }
        })?;
        Ok(Remainder::default())
    }

    fn rewrite(&self, source: &Source, timing: &mut Timing, sink: &mut dyn Write) -> Result<()> {
        let reader = open(source)?;
        let mut writer = PcapNgWriter::with_section_header(sink, reader.section().clone())
            .map_err(pcapng_write_error)?;
        walk(reader, |mut block, state| {
            if let Some(timed) = TimedBlock::of(&block, state)? {
                block.body = timed.retimed(block.type_, timing)?.into();
            }
            writer.write_raw_block(&block).map_err(pcapng_write_error)?;
            Ok(())
        })
    }
}
