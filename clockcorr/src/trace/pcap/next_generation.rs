//! Reads pcapng, which Wireshark writes, and copies a capture with its times converted to another clock. Every
//! other byte of a block is copied as it is, but for the options that give the unit and the origin of times.

use std::{collections::BTreeMap, io::Write, sync::OnceLock};

use super::{
    Contents, Packet,
    block::{
        self, BODY_AT, Block, ENHANCED_PACKET, INTERFACE, KEYS, NAMES, OBSOLETE_PACKET, SECTION,
        SIMPLE_PACKET, STATISTICS,
    },
    in_steps,
    interface::Interface,
    records::ByteOrder,
};
use crate::{
    base::{Result, error::FormatError},
    trace::{format::Remainder, source::Source, stamp::Stamp, timing::Timing},
};

/// The offset of the time in the body of a packet block or a statistics block.
const TIME_AT: usize = 4;
/// This offset and the next two are in the body of a packet block.
const CAPTURED_LENGTH_AT: usize = 12;
const ORIGINAL_LENGTH_AT: usize = 16;
const DATA_AT: usize = 20;
/// The offset of the options in the body of a statistics block, and the codes of some.
const STATISTICS_OPTIONS_AT: usize = 12;
const START_AND_END: [u16; 2] = [2, 3];
const DROPPED: [u16; 2] = [5, 7];
/// The offset of the section's length in the body of its first block. All ones mean that it is not given.
const SECTION_LENGTH_AT: usize = 8;

#[derive(Default)]
pub struct PcapNg {
    /// These are filled by the first pass: the contents, and the time of the first packet.
    contents: OnceLock<Contents>,
    first_ns: OnceLock<i128>,
}

/// The interfaces so far. Each section numbers its own from zero.
#[derive(Default)]
struct Interfaces {
    all: Vec<Interface>,
    first_of_section: usize,
    /// The number of packets so far.
    packets: u32,
}

impl Interfaces {
    /// Takes note of a block that begins a section or describes an interface.
    #[inline]
    fn follow(&mut self, block: &Block) -> Result<()> {
        match block.kind {
            SECTION => self.first_of_section = self.all.len(),
            INTERFACE => self.all.push(Interface::read(block)?),
            ENHANCED_PACKET | OBSOLETE_PACKET => self.packets = self.packets.saturating_add(1),
            SIMPLE_PACKET => return Err(FormatError::PacketWithoutTime.into()),
            _ => {}
        }
        Ok(())
    }

    /// Returns the interface of a packet block or a statistics block, with its index in the file.
    #[inline]
    fn of(&self, block: &Block) -> Result<(usize, &Interface), FormatError> {
        let number = match block.kind {
            OBSOLETE_PACKET => block.order.u16_at(block.body(), 0)?.into(),
            _ => block.order.u32_at(block.body(), 0)?,
        };
        let index = self.first_of_section + number as usize;
        match self.all.get(index) {
            Some(interface) => Ok((index, interface)),
            None => Err(FormatError::UnknownInterface(number)),
        }
    }

    #[inline]
    fn packet<'a>(&self, block: &'a Block) -> Result<Packet<'a>, FormatError> {
        let (body, order, (index, interface)) = (block.body(), block.order, self.of(block)?);
        let length = order.u32_at(body, CAPTURED_LENGTH_AT)? as usize;
        let Some(options) = body.get(DATA_AT + length.next_multiple_of(4)..) else {
            return Err(FormatError::PacketOutsideBlock { length });
        };
        Ok(Packet {
            stamp: Stamp {
                place: self.packets,
                ..interface.stamp(block.time_at(TIME_AT)?)?
            },
            interface: index.try_into().unwrap_or(u32::MAX),
            link: interface.link(),
            data: &body[DATA_AT..DATA_AT + length],
            length: order.u32_at(body, ORIGINAL_LENGTH_AT)?,
            options: (options, order),
        })
    }
}

/// The length of a tick in the retimed copy of an interface.
#[inline]
fn new_tick_ns(interface: &Interface, timing: &Timing) -> u64 {
    interface.tick_ns.filter(|_| !timing.is_fine()).unwrap_or(1)
}

impl PcapNg {
    /// Converts the times of a statistics block. Wireshark writes them in microseconds whatever the interface
    /// says, so each is read in the unit that puts it nearer to the packets, and is written in that unit again.
    fn retime_statistics(
        &self,
        block: &mut Block,
        interface: &Interface,
        timing: &mut Timing,
    ) -> Result<()> {
        let options = block::options(block.body(), STATISTICS_OPTIONS_AT, block.order);
        let options =
            options.filter(|(code, value)| START_AND_END.contains(code) && value.len() == 8);
        let offsets: Vec<usize> = options
            .map(|(_, value)| value.start)
            .chain([TIME_AT])
            .collect();
        let first_ns = self.first_ns.get().copied().unwrap_or(0);
        for at in offsets {
            let ticks = block.time_at(at)?;
            let readings = [
                (interface.stamp(ticks), new_tick_ns(interface, timing)),
                (Interface::new(0, 0).stamp(ticks), 1000),
            ];
            let readings = readings
                .into_iter()
                .filter_map(|(stamp, tick_ns)| Some((stamp.ok()?, tick_ns)));
            let nearest = readings.min_by_key(|(stamp, _)| stamp.number.digits.abs_diff(first_ns));
            // A time that has no place on the new clock becomes zero, which means that it is not known.
            let converted = nearest.filter(|_| ticks > 0).and_then(|(stamp, tick_ns)| {
                Some(timing.unsigned_uncounted(&stamp).ok()? / tick_ns)
            });
            timing.tally.dropped_times += u64::from(ticks > 0 && converted.is_none());
            block.set_time(at, converted.unwrap_or(0));
        }
        Ok(())
    }

    #[inline]
    pub fn packets(
        &self,
        source: &Source,
        mut take: impl FnMut(&Packet) -> Result<()>,
    ) -> Result<Remainder> {
        let (mut interfaces, mut contents) = (Interfaces::default(), Contents::default());
        let mut first_ns = None;
        // The counts of dropped packets are totals, so the last of each interface and kind holds.
        let mut dropped = BTreeMap::new();
        block::walk(source, |block| {
            interfaces.follow(&block)?;
            match block.kind {
                ENHANCED_PACKET | OBSOLETE_PACKET => {
                    let packet = interfaces.packet(&block)?;
                    first_ns.get_or_insert(packet.stamp.number.digits);
                    return take(&packet);
                }
                SECTION | INTERFACE => {}
                NAMES | KEYS if block.order == ByteOrder::Little => {
                    contents.names_and_keys.extend_from_slice(block.bytes);
                }
                _ => contents.other_blocks += 1,
            }
            if block.kind == STATISTICS {
                let (body, (index, _)) = (block.body(), interfaces.of(&block)?);
                block.time_at(TIME_AT)?;
                for (code, value) in block::options(body, STATISTICS_OPTIONS_AT, block.order) {
                    if DROPPED.contains(&code) {
                        dropped.insert((index, code), block.order.u64_at(&body[value], 0)?);
                    }
                }
            }
            Ok(())
        })?;
        contents.interfaces = interfaces.all;
        self.contents.get_or_init(|| contents);
        self.first_ns.get_or_init(|| first_ns.unwrap_or(0));
        let mut remainder = Remainder::default();
        // All ones stand for a count that is not known.
        for count in dropped.into_values().filter(|&count| count < u64::MAX) {
            remainder.losses.note(Some(count));
        }
        Ok(remainder)
    }

    pub fn contents(&self) -> &Contents {
        self.contents
            .get()
            .expect("a trace is read when it is opened")
    }

    pub fn rewrite(
        &self,
        source: &Source,
        timing: &mut Timing,
        sink: &mut dyn Write,
    ) -> Result<()> {
        let (mut interfaces, is_unchanged) = (Interfaces::default(), timing.changes_nothing());
        block::walk(source, |mut block| {
            interfaces.follow(&block)?;
            match block.kind {
                ENHANCED_PACKET | OBSOLETE_PACKET => {
                    let (_, interface) = interfaces.of(&block)?;
                    let ns = timing.unsigned(&interfaces.packet(&block)?.stamp)?;
                    if !is_unchanged {
                        let tick_ns = new_tick_ns(interface, timing);
                        block.set_time(TIME_AT, in_steps(ns, tick_ns, timing));
                    }
                }
                _ if is_unchanged => {}
                SECTION => {
                    block.time_at(SECTION_LENGTH_AT)?;
                    block.bytes[BODY_AT + SECTION_LENGTH_AT..][..8].fill(0xff);
                }
                INTERFACE => {
                    let is_fine =
                        (interfaces.all.last()).is_some_and(|own| new_tick_ns(own, timing) == 1);
                    let mut copy = Vec::new();
                    Interface::put_retimed(&block, is_fine, &mut copy);
                    return Ok(sink.write_all(&copy)?);
                }
                STATISTICS => {
                    let (_, interface) = interfaces.of(&block)?;
                    self.retime_statistics(&mut block, interface, timing)?;
                }
                _ => {}
            }
            Ok(sink.write_all(block.bytes)?)
        })
    }
}
