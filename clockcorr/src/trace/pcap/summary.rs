//! Describes a captured packet in one line, for the listing of a merge: its protocol, addresses and
//! length.

use std::net::{IpAddr, SocketAddr};

use etherparse::{LaxNetSlice, LaxSlicedPacket, TransportSlice};
use pcap_file::DataLink;

/// Parses the headers of a packet, which may be truncated. Returns `None` for an unknown link type.
fn layers(link: DataLink, data: &[u8]) -> Option<LaxSlicedPacket<'_>> {
    let header_bytes = match link {
        DataLink::ETHERNET => return LaxSlicedPacket::from_ethernet(data).ok(),
        DataLink::RAW | DataLink::IPV4 | DataLink::IPV6 => 0,
        DataLink::NULL | DataLink::LOOP => 4,
        DataLink::LINUX_SLL => 16,
        DataLink::LINUX_SLL2 => 20,
        _ => return None,
    };
    LaxSlicedPacket::from_ip(data.get(header_bytes..)?).ok()
}

fn describe(packet: &LaxSlicedPacket) -> Option<String> {
    let [from, to]: [IpAddr; 2] = match packet.net.as_ref()? {
        LaxNetSlice::Ipv4(ip) => [
            ip.header().source_addr().into(),
            ip.header().destination_addr().into(),
        ],
        LaxNetSlice::Ipv6(ip) => [
            ip.header().source_addr().into(),
            ip.header().destination_addr().into(),
        ],
        LaxNetSlice::Arp(_) => return Some("ARP".to_owned()),
    };
    let endpoints = |source, destination| {
        format!(
            "{} > {}",
            SocketAddr::new(from, source),
            SocketAddr::new(to, destination)
        )
    };
    Some(match &packet.transport {
        Some(TransportSlice::Udp(udp)) => {
            let length = usize::from(udp.length()).saturating_sub(udp.header_len());
            format!(
                "UDP {}, length {length}",
                endpoints(udp.source_port(), udp.destination_port())
            )
        }
        Some(TransportSlice::Tcp(tcp)) => {
            let flags = [
                (tcp.syn(), "S"),
                (tcp.fin(), "F"),
                (tcp.rst(), "R"),
                (tcp.psh(), "P"),
                (tcp.ack(), "."),
            ];
            let flags: String = flags
                .iter()
                .filter(|flag| flag.0)
                .map(|flag| flag.1)
                .collect();
            let endpoints = endpoints(tcp.source_port(), tcp.destination_port());
            format!(
                "TCP {endpoints}, flags [{flags}], seq {}",
                tcp.sequence_number()
            )
        }
        Some(TransportSlice::Icmpv4(_) | TransportSlice::Icmpv6(_)) => {
            format!("ICMP {from} > {to}")
        }
        _ => format!("IP {from} > {to}"),
    })
}

/// Describes a packet that was `length` bytes long, of which `data` was captured.
pub fn of(link: DataLink, data: &[u8], length: u32) -> String {
    let words = layers(link, data).as_ref().and_then(describe);
    format!("{} ({length} bytes)", words.as_deref().unwrap_or("packet"))
}
