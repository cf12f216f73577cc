//! Describes a captured packet in one line, for the listing of a merge: its protocol, addresses and
//! length.

use std::{io::Write, net::IpAddr};

use etherparse::{LaxNetSlice, LaxSlicedPacket, TransportSlice};

use super::Packet;
use crate::trace::format::put_words;

/// Parses the headers of a packet, which may be truncated. Returns `None` for an unknown link type.
#[inline]
pub fn layers(link: u16, data: &[u8]) -> Option<LaxSlicedPacket<'_>> {
    const ETHERNET: u16 = 1;
    const RAW_IP: [u16; 4] = [12, 101, 228, 229];
    const BSD_LOOPBACK: [u16; 2] = [0, 108];
    const LINUX_COOKED: u16 = 113;
    const LINUX_COOKED_2: u16 = 276;
    let header_bytes = match link {
        ETHERNET => return LaxSlicedPacket::from_ethernet(data).ok(),
        _ if RAW_IP.contains(&link) => 0,
        _ if BSD_LOOPBACK.contains(&link) => 4,
        LINUX_COOKED => 16,
        LINUX_COOKED_2 => 20,
        _ => return None,
    };
    LaxSlicedPacket::from_ip(data.get(header_bytes..)?).ok()
}

/// Appends `PROTOCOL SOURCE > DESTINATION`.
fn put_ends(protocol: &str, addresses: [IpAddr; 2], ports: Option<[u16; 2]>, text: &mut Vec<u8>) {
    text.extend_from_slice(protocol.as_bytes());
    for (end, before) in [" ", " > "].into_iter().enumerate() {
        match addresses[end] {
            IpAddr::V4(address) => {
                for (before, octet) in [before, ".", ".", "."].into_iter().zip(address.octets()) {
                    put_words(before, octet, text);
                }
            }
            IpAddr::V6(address) => {
                let (open, close) = if ports.is_some() {
                    ("[", "]")
                } else {
                    ("", "")
                };
                write!(text, "{before}{open}{address}{close}").expect("a vector takes any bytes");
            }
        }
        if let Some(ports) = ports {
            put_words(":", ports[end], text);
        }
    }
}

fn put_headers(packet: &LaxSlicedPacket, text: &mut Vec<u8>) {
    let addresses: [IpAddr; 2] = match &packet.net {
        Some(LaxNetSlice::Ipv4(ip)) => {
            [ip.header().source_addr(), ip.header().destination_addr()].map(IpAddr::from)
        }
        Some(LaxNetSlice::Ipv6(ip)) => {
            [ip.header().source_addr(), ip.header().destination_addr()].map(IpAddr::from)
        }
        Some(LaxNetSlice::Arp(_)) => return text.extend_from_slice(b"ARP"),
        None => return,
    };
    match &packet.transport {
        Some(TransportSlice::Udp(udp)) => {
            put_ends(
                "UDP",
                addresses,
                Some([udp.source_port(), udp.destination_port()]),
                text,
            );
            put_words(
                ", length ",
                usize::from(udp.length()).saturating_sub(udp.header_len()),
                text,
            );
        }
        Some(TransportSlice::Tcp(tcp)) => {
            put_ends(
                "TCP",
                addresses,
                Some([tcp.source_port(), tcp.destination_port()]),
                text,
            );
            text.extend_from_slice(b", flags [");
            let flags = [tcp.syn(), tcp.fin(), tcp.rst(), tcp.psh(), tcp.ack()];
            text.extend(
                b"SFRP."
                    .iter()
                    .zip(flags)
                    .filter(|flag| flag.1)
                    .map(|flag| flag.0),
            );
            put_words("], seq ", tcp.sequence_number(), text);
        }
        Some(TransportSlice::Icmpv4(_) | TransportSlice::Icmpv6(_)) => {
            put_ends("ICMP", addresses, None, text);
        }
        _ => put_ends("IP", addresses, None, text),
    }
}

impl Packet<'_> {
    /// Replaces `text` with the packet's description.
    pub fn describe(&self, text: &mut Vec<u8>) {
        text.clear();
        if let Some(layers) = layers(self.link, self.data) {
            put_headers(&layers, text);
        }
        if text.is_empty() {
            text.extend_from_slice(b"packet");
        }
        put_words(" (", self.length, text);
        text.extend_from_slice(b" bytes)");
    }
}
