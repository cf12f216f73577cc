//! The one capture that several are merged into. Its times are in nanoseconds.

use super::{
    Contents, Packet,
    block::{self, BYTE_ORDER_MAGIC, ENHANCED_PACKET, SECTION},
    classic::{NANOSECOND_MAGIC, seconds_and_fraction},
    ensure_times,
    interface::Interface,
    records::ByteOrder,
};
use crate::{
    base::{Result, error::RequestError},
    trace::{Trace, timing::Timing},
};

/// The options of a packet that are one number: its flags, its count of drops, its id and its queue.
const NUMBERS: [u16; 4] = [2, 4, 5, 6];
/// The snap length that stands for no limit in pcap, where pcapng has zero.
const NO_SNAP_LENGTH: u32 = 262_144;

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum MergedKind {
    /// It has one link type, and nothing but packets.
    Pcap,
    /// Each interface of each capture stays apart.
    Pcapng,
}

pub struct MergedCapture {
    kind: MergedKind,
    /// Everything that comes before the first packet.
    pub head: Vec<u8>,
    /// For each capture, the number that its first interface gets.
    first_interfaces: Vec<u32>,
}

#[inline]
fn put_numbers<const N: usize>(numbers: [u32; N], bytes: &mut Vec<u8>) {
    let mut all = [[0; 4]; N];
    for (own, number) in all.iter_mut().zip(numbers) {
        *own = number.to_le_bytes();
    }
    bytes.extend_from_slice(all.as_flattened());
}

fn interfaces<'a>(all: &[&'a Contents]) -> impl Iterator<Item = &'a Interface> {
    all.iter().flat_map(|contents| &contents.interfaces)
}

impl MergedCapture {
    /// Plans the merge of `traces`, which must all be captures. The blocks that it leaves out are counted in them.
    pub fn new(traces: &mut [(Trace, Timing)], kind: MergedKind) -> Result<Self> {
        for (trace, timing) in &mut *traces {
            ensure_times(timing)?;
            let Some(contents) = trace.format.as_capture().map(super::Capture::contents) else {
                let (name, format) = (trace.name().to_owned(), trace.format_name());
                return Err(RequestError::NotACapture { name, format }.into());
            };
            let loses_keys = kind == MergedKind::Pcap && !contents.names_and_keys.is_empty();
            if loses_keys {
                return Err(RequestError::NeedsPcapng("host names or keys").into());
            }
            if contents.other_blocks > 0 {
                let left_out = &mut trace.survey.remainder.left_out;
                left_out.insert(
                    ("block", "of statistics or the like left out"),
                    contents.other_blocks,
                );
            }
        }
        let captures = traces.iter().filter_map(|own| own.0.format.as_capture());
        let all: Vec<&Contents> = captures.map(super::Capture::contents).collect();
        let mut merged = Self {
            kind,
            head: Vec::new(),
            first_interfaces: Vec::new(),
        };
        // libpcap reads no pcapng whose interfaces differ in this.
        let snap_length = interfaces(&all).map(|own| own.snap_length);
        let snap_length = snap_length.fold(NO_SNAP_LENGTH, u32::max);
        match kind {
            MergedKind::Pcap => merged.begin_pcap(&all, snap_length)?,
            MergedKind::Pcapng => merged.begin_pcapng(&all, snap_length, traces),
        }
        Ok(merged)
    }

    fn begin_pcap(&mut self, all: &[&Contents], snap_length: u32) -> Result<()> {
        const VERSION_2_4: u32 = 0x4_0002;
        let link = interfaces(all)
            .next()
            .map_or(0, |first| first.link_and_flags);
        if interfaces(all).any(|own| own.link_and_flags != link) {
            return Err(RequestError::NeedsPcapng("several link types").into());
        }
        put_numbers(
            [NANOSECOND_MAGIC, VERSION_2_4, 0, 0, snap_length, link],
            &mut self.head,
        );
        Ok(())
    }

    fn begin_pcapng(&mut self, all: &[&Contents], snap_length: u32, traces: &[(Trace, Timing)]) {
        const VERSION_1_0: u32 = 1;
        block::put_block(SECTION, ByteOrder::Little, &mut self.head, |bytes| {
            put_numbers([BYTE_ORDER_MAGIC, VERSION_1_0, u32::MAX, u32::MAX], bytes);
        });
        let mut count = 0;
        for (contents, (trace, timing)) in all.iter().zip(traces) {
            self.first_interfaces.push(count);
            for interface in &contents.interfaces {
                interface.put_merged(&timing.label_of(trace), snap_length, &mut self.head);
                count += 1;
            }
        }
        self.head
            .extend(all.iter().flat_map(|contents| &contents.names_and_keys));
    }

    /// Appends a packet of the capture with index `trace`, at the time `ns`.
    #[inline]
    pub fn put(&self, trace: usize, packet: &Packet, ns: u64, bytes: &mut Vec<u8>) -> Result<()> {
        let captured = u32::try_from(packet.data.len()).expect("it was read as 32 bits");
        let (options, order) = packet.options;
        if self.kind == MergedKind::Pcap {
            if block::options(options, 0, order).any(|(code, _)| !NUMBERS.contains(&code)) {
                return Err(RequestError::NeedsPcapng("comments on packets").into());
            }
            let [seconds, fraction] = seconds_and_fraction(ns, 1_000_000_000)?;
            put_numbers([seconds, fraction, captured, packet.length], bytes);
            bytes.extend_from_slice(packet.data);
            return Ok(());
        }
        block::put_block(ENHANCED_PACKET, ByteOrder::Little, bytes, |bytes| {
            let (interface, [high, low]) = (
                self.first_interfaces[trace] + packet.interface,
                block::halves(ns),
            );
            put_numbers([interface, high, low, captured, packet.length], bytes);
            bytes.extend_from_slice(packet.data);
            block::pad(bytes, packet.data.len());
            if !options.is_empty() {
                for (code, value) in block::options(options, 0, order) {
                    block::put_little_option(code, &options[value], order, &NUMBERS, bytes);
                }
                block::put_option(0, &[], ByteOrder::Little, bytes);
            }
        });
        Ok(())
    }
}
