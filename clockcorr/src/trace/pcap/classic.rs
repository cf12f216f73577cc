//! Reads the classic pcap format, which tcpdump writes, and copies a capture with its times
//! converted to another clock.

use std::io::{Read, Write};

use pcap_file::pcap::{PcapHeader, PcapReader, PcapTsResolution, PcapWriter, RawPcapPacket};

use super::{
    common::{MAX_PACKET_BYTES, converted, pcap_write_error, read_error, stamp},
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

const FILE_HEADER_BYTES: u64 = 24;
const PACKET_HEADER_BYTES: u64 = 16;

pub struct Pcap(PcapHeader);

fn resolution_ns(header: &PcapHeader) -> u32 {
    match header.ts_resolution {
        PcapTsResolution::MicroSecond => 1000,
        PcapTsResolution::NanoSecond => 1,
    }
}

fn reader(source: &Source) -> Result<PcapReader<impl Read>> {
    let reader = PcapReader::with_capacity(source.reader()?, MAX_PACKET_BYTES);
    reader.map_err(read_error).at(|| Place::Part("its header"))
}

impl Pcap {
    pub fn open(source: &Source) -> Result<Self> {
        Ok(Self(reader(source)?.header()))
    }

    /// Passes each packet and its time to `take`. Any error gets the packet's number and offset.
    fn walk(
        &self,
        source: &Source,
        mut take: impl FnMut(RawPcapPacket, Stamp) -> Result<()>,
    ) -> Result<()> {
        let mut reader = reader(source)?;
        let (mut number, mut byte) = (0, FILE_HEADER_BYTES);
        while let Some(packet) = reader.next_raw_packet() {
            number += 1;
            let place = move || Place::Packet { number, byte };
            let packet = packet.map_err(read_error).at(place)?;
            byte += PACKET_HEADER_BYTES + u64::from(packet.incl_len);
            let stamp = self.stamp_of(&packet).at(place)?;
            take(packet, stamp).at(place)?;
        }
        Ok(())
    }

    fn stamp_of(&self, packet: &RawPcapPacket) -> Result<Stamp> {
        let fraction_ns = i64::from(packet.ts_frac) * i64::from(resolution_ns(&self.0));
        if fraction_ns >= SECOND {
            return Err(FormatError::FractionTooLarge { ns: fraction_ns }.into());
        }
        let ns = i64::from(packet.ts_sec) * SECOND + fraction_ns;
        Ok(stamp(ns.into(), resolution_ns(&self.0)))
    }
}

impl Format for Pcap {
    fn info(&self) -> FormatInfo {
        FormatInfo::of_wall_clock("a pcap file", TimeUnit::Nanoseconds)
    }

    fn events(&self, source: &Source, visit: Visit) -> Result<Remainder> {
        self.walk(source, |packet, stamp| {
            let text = summary::of(self.0.datalink, &packet.data, packet.orig_len);
            visit(Event::described(stamp, text.as_bytes()))
        })?;
        Ok(Remainder::default())
    }

    fn rewrite(&self, source: &Source, timing: &mut Timing, sink: &mut dyn Write) -> Result<()> {
        let mut header = self.0;
        if timing.is_fine() {
            header.ts_resolution = PcapTsResolution::NanoSecond;
        }
        let mut writer = PcapWriter::with_header(sink, header).map_err(pcap_write_error)?;
        self.walk(source, |mut packet, stamp| {
            let ns = converted(&stamp, resolution_ns(&header), timing)?;
            let second = SECOND.unsigned_abs();
            let seconds = ns / second;
            packet.ts_sec = u32::try_from(seconds)
                .map_err(|cause| FormatError::PastYear2106 { seconds, cause })?;
            let fraction_ns = u32::try_from(ns % second).expect("10^9 fits 32 bits");
            packet.ts_frac = fraction_ns / resolution_ns(&header);
            writer.write_raw_packet(&packet).map_err(pcap_write_error)?;
            Ok(())
        })
    }
}
