//! The format that tcpdump writes.

use std::io::Write;

use pcap_file::pcap::{PcapHeader, PcapReader, PcapTsResolution, PcapWriter, RawPcapPacket};

use super::{
    common::{MAX_PACKET_BYTES, converted, stamp, unreadable},
    summary,
};
use crate::{
    base::{
        Result, TimeUnit,
        error::untyped::{Context, ensure},
        time::SECOND,
    },
    trace::{
        format::{Event, Format, FormatInfo, Position, Remainder, Visit},
        source::Source,
        stamp::Stamp,
        timing::Timing,
    },
};

const FILE_HEADER_BYTES: u64 = 24;
const PACKET_HEADER_BYTES: u64 = 16;

pub struct Pcap(PcapHeader);

fn step_ns(header: &PcapHeader) -> u32 {
    match header.ts_resolution {
        PcapTsResolution::MicroSecond => 1000,
        PcapTsResolution::NanoSecond => 1,
    }
}

impl Pcap {
    pub fn open(source: &Source) -> Result<Self> {
        let reader = PcapReader::with_capacity(source.reader()?, MAX_PACKET_BYTES);
        Ok(Self(
            reader.map_err(unreadable).context("its header")?.header(),
        ))
    }

    fn walk(
        &self,
        source: &Source,
        mut take: impl FnMut(RawPcapPacket, Stamp) -> Result<()>,
    ) -> Result<()> {
        let mut reader = PcapReader::with_capacity(source.reader()?, MAX_PACKET_BYTES)?;
        let (mut number, mut byte) = (0, FILE_HEADER_BYTES);
        while let Some(packet) = reader.next_raw_packet() {
            number += 1;
            let position = Position::Packet { number, byte };
            let packet = packet.map_err(unreadable).context(position)?;
            byte += PACKET_HEADER_BYTES + u64::from(packet.incl_len);
            let stamp = self.stamp_of(&packet).context(position)?;
            take(packet, stamp).context(position)?;
        }
        Ok(())
    }

    fn stamp_of(&self, packet: &RawPcapPacket) -> Result<Stamp> {
        let fraction_ns = i64::from(packet.ts_frac) * i64::from(step_ns(&self.0));
        ensure!(
            fraction_ns < SECOND,
            "its time has more than a second as its fraction"
        );
        let ns = i64::from(packet.ts_sec) * SECOND + fraction_ns;
        Ok(stamp(ns.into(), step_ns(&self.0)))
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
        let mut writer = PcapWriter::with_header(sink, header)?;
        self.walk(source, |mut packet, stamp| {
            let ns = converted(&stamp, step_ns(&header), timing)?;
            let second = SECOND.unsigned_abs();
            packet.ts_sec = (ns / second)
                .try_into()
                .context("its time is past the year 2106")?;
            packet.ts_frac = u32::try_from(ns % second)? / step_ns(&header);
            writer.write_raw_packet(&packet)?;
            Ok(())
        })
    }
}
