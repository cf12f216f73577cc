//! pcapng, which Wireshark writes. Blocks are copied as they are, but for the words of their times.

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
/// In the body of each block that has a time.
const TIME_AT: usize = 4;
/// In the body of a packet's block.
const CAPTURED_LENGTH_AT: usize = 12;
const ORIGINAL_LENGTH_AT: usize = 16;
const DATA_AT: usize = 20;

pub struct PcapNg;

/// A block that has a time, and belongs to an interface.
struct Timed<'a> {
    body: &'a [u8],
    state: &'a PcapNgState,
    interface: u32,
}

impl<'a> Timed<'a> {
    fn of(block: &'a RawBlock, state: &'a PcapNgState) -> Result<Option<Self>> {
        let mut timed = Self {
            body: &block.body,
            state,
            interface: 0,
        };
        timed.interface = match block.type_ {
            ENHANCED_PACKET | STATISTICS => timed.word(0)?,
            OBSOLETE_PACKET => timed.halves(0)?[0].into(),
            SIMPLE_PACKET => return Err(FormatError::PacketWithoutTime.into()),
            _ => return Ok(None),
        };
        Ok(Some(timed))
    }

    fn word(&self, at: usize) -> Result<u32> {
        let Some(&bytes) = self.body.get(at..).and_then(<[u8]>::first_chunk) else {
            return Err(FormatError::ShortBlock.into());
        };
        Ok(match self.state.endianness() {
            Endianness::Big => u32::from_be_bytes(bytes),
            Endianness::Little => u32::from_le_bytes(bytes),
        })
    }

    /// The two halves of a word, in the order of the file.
    fn halves(&self, at: usize) -> Result<[u16; 2]> {
        let [a, b, c, d] = self.word(at)?.to_be_bytes();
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

    /// Rounded up.
    fn step_ns(&self) -> Result<u32> {
        let resolution = self.description()?.ts_resolution();
        let base: u128 = if resolution.is_bin() { 2 } else { 10 };
        let per_second = base.saturating_pow(resolution.resolution().into());
        let step_ns = u128::from(SECOND.unsigned_abs()).div_ceil(per_second);
        Ok(step_ns.try_into().expect("10^9 fits 32 bits"))
    }

    fn stamp(&self, at: usize) -> Result<Stamp> {
        let (high, low) = (self.word(at)?, self.word(at + 4)?);
        let time = self
            .state
            .decode_timestamp(self.interface, high, low)
            .map_err(invalid)?;
        Ok(stamp(time.as_nanos().cast_signed(), self.step_ns()?))
    }

    /// Where the block has times. Statistics may say when the capture began and ended.
    fn places(&self, kind: u32) -> Result<Vec<usize>> {
        const START_AND_END: [u16; 2] = [2, 3];
        let mut places = vec![TIME_AT];
        let mut at = TIME_AT + 8;
        while kind == STATISTICS && at < self.body.len() {
            let [code, length] = self.halves(at)?;
            if START_AND_END.contains(&code) && length == 8 {
                places.push(at + 4);
            }
            at += 4 + usize::from(length).next_multiple_of(4);
        }
        Ok(places)
    }

    fn retimed(&self, kind: u32, timing: &mut Timing) -> Result<Vec<u8>> {
        let mut body = self.body.to_vec();
        // A binary fraction is no whole number of nanoseconds, and is cut when it is written.
        let is_binary = self.description()?.ts_resolution().is_bin();
        for at in self.places(kind)? {
            let is_unset = kind == STATISTICS && self.word(at)? == 0 && self.word(at + 4)? == 0;
            if is_unset || timing.is_idle() {
                continue;
            }
            let step_ns = if is_binary { 1 } else { self.step_ns()? };
            let ns = converted(&self.stamp(at)?, step_ns, timing)?;
            if is_binary {
                timing.note_rounding(self.step_ns()?.into());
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
        let length = self.word(CAPTURED_LENGTH_AT)? as usize;
        let Some(data) = self.body.get(DATA_AT..DATA_AT + length) else {
            return Err(FormatError::PacketOutsideBlock { length }.into());
        };
        Ok(summary::of(
            self.description()?.linktype,
            data,
            self.word(ORIGINAL_LENGTH_AT)?,
        ))
    }
}

/// Passes on each block after the first section's header.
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
            match Timed::of(&block, state)? {
                Some(statistics) if block.type_ == STATISTICS => {
                    statistics.places(STATISTICS).map(drop)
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
            if let Some(timed) = Timed::of(&block, state)? {
                block.body = timed.retimed(block.type_, timing)?.into();
            }
            writer.write_raw_block(&block).map_err(pcapng_write_error)?;
            Ok(())
        })
    }
}
