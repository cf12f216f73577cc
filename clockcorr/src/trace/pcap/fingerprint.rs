//! Gives each packet of a capture a fingerprint, which it also has in a capture that was made elsewhere on its way.
//!
//! A fingerprint leaves out what changes on the way: addresses and ports, which NAT rewrites; checksums; and the length of
//! a TCP segment, since offloading splits and joins those. The first of the parts keeps the numbers of the whole.

use std::hash::{BuildHasher, Hash};

use etherparse::{IpNumber, LaxNetSlice};
use foldhash::quality::FixedState;

use super::{Packet, summary::layers};

/// This much of a datagram's payload counts, unless a capture has less. Further on, a tunnel has checksums.
pub const PAYLOAD_BYTES: usize = 48;
/// A shorter payload does not tell one flow from another.
const TELLING_BYTES: usize = 8;
/// So many flows are followed at once. One that is displaced is taken to begin anew.
const FLOWS: usize = 1 << 16;

/// The key is of the payload alone.
const BY_PAYLOAD: u64 = 1;
/// The key has a number that the sender's kernel counts up from a random start.
const NUMBERED: u64 = 2;
/// The key has IPv6's flow label, which NAT leaves as it is. It may be a hash of the ports, so it shows no more than they do.
const LABELLED: u64 = 4;

/// Two ends, and which of them sent. The other direction differs only in the lowest bit.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub struct Direction(pub u32);

impl Direction {
    #[expect(clippy::cast_possible_truncation, reason = "it is a hash")]
    #[inline]
    fn of<T: Hash + Ord>(from: T, to: T) -> Self {
        let (is_back, ends) = if from > to {
            (1, (to, from))
        } else {
            (0, (from, to))
        };
        Self((hash(ends) as u32) << 1 | is_back)
    }

    pub fn reversed(self) -> Self {
        Self(self.0 ^ 1)
    }

    pub fn is_back(self) -> bool {
        self.0 & 1 == 1
    }

    pub fn ends(self) -> u32 {
        self.0 >> 1
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Fingerprint {
    /// Its lowest bits are [`BY_PAYLOAD`], [`NUMBERED`] and [`LABELLED`].
    pub key: u64,
    /// Its addresses and ports in this capture.
    pub flow: Direction,
    /// Its addresses alone, unless those are equal. All packets with these travel the same way.
    pub way: Direction,
}

impl Fingerprint {
    pub fn is_numbered(&self) -> bool {
        self.key & NUMBERED != 0
    }

    /// Whether this and another capture's fingerprint with the same key are of one flow, by its label or its ports.
    pub fn has_flow_of(&self, other: &Self) -> bool {
        self.key & LABELLED != 0 || self.flow == other.flow
    }

    /// Whether it is made of a datagram's payload alone, which also outlasts a proxy. Any other is made of TCP's numbers, or
    /// of the payload and the id that IP gave it.
    pub fn is_by_payload(&self) -> bool {
        self.key & BY_PAYLOAD != 0
    }
}

#[inline]
fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

#[inline]
fn key(value: impl Hash, marks: u64) -> u64 {
    hash(value) << 3 | marks
}

/// What one flow has carried so far.
#[derive(Clone, Copy, Default)]
struct Flow {
    id: Option<Direction>,
    /// TCP's next new sequence number, and its highest acknowledgement.
    numbers: [Option<u32>; 2],
    /// For each kind of fingerprint, the key of the last datagram, and whether that was a repetition already.
    last: [(u64, bool); 2],
    /// The hops that the last datagram had left.
    hops: u8,
}

/// Takes the fingerprints of one capture's packets, in the order of its file.
pub struct Fingerprinter {
    flows: Vec<Flow>,
    payload_bytes: usize,
    /// The least that was captured of any payload that is longer.
    pub shortest_cut: usize,
}

impl Fingerprinter {
    pub fn new(payload_bytes: usize) -> Self {
        Self {
            flows: vec![Flow::default(); FLOWS],
            payload_bytes,
            shortest_cut: payload_bytes,
        }
    }

    /// Passes on a packet's fingerprints, of which it has up to two.
    #[inline]
    pub fn push(&mut self, packet: &Packet, mut take: impl FnMut(Fingerprint)) {
        let Some(net) = layers(packet.link, packet.data).and_then(|layers| layers.net) else {
            return;
        };
        let (addresses, id, length, hops, payload) = match &net {
            LaxNetSlice::Ipv4(ip) => {
                let header = ip.header();
                let addresses = [header.source(), header.destination()]
                    .map(|own| u32::from_be_bytes(own).into());
                let length = header.payload_len().unwrap_or(u16::MAX);
                (
                    addresses,
                    header.identification().into(),
                    length,
                    header.ttl(),
                    ip.payload(),
                )
            }
            LaxNetSlice::Ipv6(ip) => {
                let header = ip.header();
                let addresses = [header.source(), header.destination()].map(u128::from_be_bytes);
                (
                    addresses,
                    header.flow_label().value(),
                    header.payload_length(),
                    header.hop_limit(),
                    ip.payload(),
                )
            }
            LaxNetSlice::Arp(_) => return,
        };
        let Some((head, rest)) = payload
            .payload
            .split_first_chunk::<8>()
            .filter(|_| !payload.fragmented)
        else {
            return;
        };
        let ports = match payload.ip_number {
            IpNumber::TCP | IpNumber::UDP => {
                [[head[0], head[1]], [head[2], head[3]]].map(u16::from_be_bytes)
            }
            _ => [0; 2],
        };
        let flow = Direction::of((addresses[0], ports[0]), (addresses[1], ports[1]));
        let way = if addresses[0] == addresses[1] {
            flow
        } else {
            Direction::of(addresses[0], addresses[1])
        };
        let state = &mut self.flows[flow.0 as usize % FLOWS];
        if state.id != Some(flow) {
            *state = Flow {
                id: Some(flow),
                ..Flow::default()
            };
        }
        if payload.ip_number == IpNumber::TCP {
            if let Some(key) = state.segment(payload.payload, length) {
                take(Fingerprint { key, flow, way });
            }
            return;
        }

        if payload.incomplete {
            self.shortest_cut = self.shortest_cut.min(rest.len());
        }
        let content = &rest[..rest.len().min(self.payload_bytes)];
        // ICMP's type and sequence number outlast NAT, and ESP's sequence number ends there too.
        let head = if payload.ip_number == IpNumber::UDP {
            [0; 3]
        } else {
            [head[0], head[6], head[7]]
        };
        let of_payload = hash((payload.ip_number.0, head, content));
        let marks = match net {
            _ if id == 0 => 0,
            LaxNetSlice::Ipv4(_) => NUMBERED,
            _ => LABELLED,
        };
        let own_flow = (content.len() < TELLING_BYTES).then_some((length, flow.0));
        let by_headers = key((of_payload, id, own_flow), marks);
        // A router or a bridge sees a packet come in and go out.
        if state.last[0].0 == by_headers && (marks == NUMBERED || hops < state.hops) {
            return;
        }
        state.hops = hops;
        let keys = [
            Some(by_headers),
            own_flow.is_none().then(|| key(of_payload, BY_PAYLOAD)),
        ];
        // One repetition is enough to show that a key stands for no one packet.
        for (key, last) in keys.into_iter().flatten().zip(&mut state.last) {
            if *last != (key, true) {
                *last = (key, last.0 == key);
                take(Fingerprint { key, flow, way });
            }
        }
    }
}

impl Flow {
    /// Returns the key of a TCP segment of `length` bytes, if it carries or acknowledges something new. A sender's
    /// capture then has only the first copy of anything, which left before whichever copy arrived.
    #[inline]
    fn segment(&mut self, header: &[u8], length: u16) -> Option<u64> {
        const FIN: u8 = 1;
        const SYN: u8 = 2;
        const RESET: u8 = 4;
        let header = header.first_chunk::<14>()?;
        let number = |at: usize| {
            u32::from_be_bytes([header[at], header[at + 1], header[at + 2], header[at + 3]])
        };
        let (sequence, acknowledged, flags) = (number(4), number(8), header[13]);
        // Offloading leaves a length of zero where the true one does not fit.
        let data = if length == 0 {
            1
        } else {
            length.saturating_sub(u16::from(header[12] >> 4) * 4)
        };
        let carried = u32::from(data) + u32::from(flags & (SYN | FIN) != 0);
        let is_from = |number: u32, first: Option<u32>| {
            first.is_none_or(|first| number.wrapping_sub(first).cast_signed() >= 0)
        };
        let [next, highest] = &mut self.numbers;
        // A new connection may have the ports of an old one.
        if flags & SYN != 0 && *next != Some(sequence.wrapping_add(carried)) {
            (*next, *highest) = (None, None);
        }
        let is_new_data = carried > 0 && is_from(sequence, *next);
        let is_new_acknowledgement =
            flags & SYN == 0 && is_from(acknowledged.wrapping_sub(1), *highest);
        if carried > 0 && is_from(sequence.wrapping_add(carried), *next) {
            *next = Some(sequence.wrapping_add(carried));
        }
        if is_new_acknowledgement {
            *highest = Some(acknowledged);
        }
        (is_new_data || (carried == 0 && is_new_acknowledgement)).then(|| {
            key(
                (sequence, acknowledged, flags & (SYN | RESET), carried > 0),
                NUMBERED,
            )
        })
    }
}
