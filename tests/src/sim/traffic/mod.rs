//! Simulates the traffic between a client and a server from a seed, and the capture that each makes of it.

mod distortion;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub use self::distortion::{Distortion, packets_of};
use crate::{SECOND, traces::pcap};

/// The wall time at which the traffic begins.
pub const START_NS: i64 = 1_700_000_000 * SECOND;
const SEGMENT_BYTES: u32 = 1448;

/// What the two hosts send each other.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Protocol {
    /// A request, and a reply of several segments which the server's capture has in one piece.
    Tcp,
    /// A numbered datagram, which comes back as it is.
    Echo,
    /// Each sends datagrams at its own pace, which differ only in the id that IP gives them.
    Streams,
    /// Only the client sends.
    OneWay,
}

/// The parameters of the traffic. Times are in nanoseconds.
#[derive(Clone, Debug)]
pub struct Traffic {
    /// The seed of all noise.
    pub seed: u64,
    /// What is sent.
    pub protocol: Protocol,
    /// The number of requests.
    pub requests: u32,
    /// The mean time from one request to the next.
    pub pause: f64,
    /// The least delay to the server, and back.
    pub delays: [f64; 2],
    /// The mean of the further delay.
    pub jitter: f64,
    /// The share of packets that are lost. TCP sends those again.
    pub loss: f64,
    /// Whether the server sees another address and port than the client has.
    pub has_nat: bool,
    /// Whether it is IPv6.
    pub is_version_6: bool,
    /// The most bytes of a packet in the client's capture, and in the server's.
    pub snap_lengths: [usize; 2],
}

impl Default for Traffic {
    fn default() -> Self {
        Self {
            seed: 1,
            protocol: Protocol::Tcp,
            requests: 400,
            pause: 1e7,
            delays: [3e3; 2],
            jitter: 3e3,
            loss: 0.0,
            has_nat: false,
            is_version_6: false,
            snap_lengths: [200; 2],
        }
    }
}

/// One packet, apart from its addresses.
#[derive(Clone, Copy, Debug, Default)]
pub struct Message {
    /// Whether the server sent it.
    pub is_reply: bool,
    /// Its id in IPv4.
    pub id: u16,
    /// Its flow label in IPv6.
    pub label: u8,
    /// TCP's sequence number and acknowledgement. A datagram has none.
    pub numbers: Option<[u32; 2]>,
    /// The length of its payload, which begins with `content` if it is long enough.
    pub length: u32,
    /// See `length`.
    pub content: u32,
}

impl Message {
    /// Returns its first `most` bytes on Ethernet. `client` is the last byte of the client's address, and gives its
    /// port too.
    pub fn frame(&self, client: u8, is_version_6: bool, most: usize) -> Vec<u8> {
        let mut ends = [(client, 40_000 + u16::from(client)), (200, 9000)];
        if self.is_reply {
            ends.reverse();
        }
        let mut inner = [ends[0].1, ends[1].1].map(u16::to_be_bytes).concat();
        if let Some(numbers) = self.numbers {
            inner.extend(numbers.map(u32::to_be_bytes).concat());
            inner.extend([0x50, 0x10, 1, 0, client, 0, 0, 0]);
        } else {
            inner.extend((self.length as u16 + 8).to_be_bytes());
            inner.extend([client, 1]);
        }
        let (protocol, length) = (
            if self.numbers.is_some() { 6 } else { 17 },
            inner.len() + self.length as usize,
        );
        let mut frame = vec![2; 12];
        if is_version_6 {
            frame.extend([0x86, 0xdd, 0x60, 0, 0, self.label]);
            frame.extend((length as u16).to_be_bytes());
            frame.extend([protocol, 64]);
            for (host, _) in ends {
                frame.extend((0xfd << 120 | u128::from(host)).to_be_bytes());
            }
        } else {
            frame.extend(
                [0x800, 0x4500, length as u16 + 20, self.id, 0x4000]
                    .map(u16::to_be_bytes)
                    .concat(),
            );
            frame.extend([64, protocol, 0, 0, 10, 0, 0, ends[0].0, 10, 0, 0, ends[1].0]);
        }
        let whole = frame.len() + length;
        frame.extend(inner);
        frame.extend(self.content.to_be_bytes());
        frame.resize(whole.min(most), b'x');
        frame
    }
}

/// Returns a packet's record in a capture of nanoseconds, with the original `length`.
pub fn record(time_ns: i64, frame: &[u8], length: u32) -> Vec<u8> {
    let head = [
        (time_ns / SECOND) as u32,
        (time_ns % SECOND) as u32,
        frame.len() as u32,
        length,
    ];
    [head.map(u32::to_le_bytes).as_flattened(), frame].concat()
}

struct Wire<'a> {
    traffic: &'a Traffic,
    random: ChaCha8Rng,
    /// What the client and the server saw, each with its true time.
    seen: [Vec<(f64, Message)>; 2],
    ids: [u16; 2],
}

impl Wire<'_> {
    fn exponential(&mut self, mean: f64) -> f64 {
        -mean * (1.0 - self.random.random::<f64>()).ln()
    }

    /// Sends a message, and returns when all of it has arrived, if it does.
    fn send(&mut self, time: f64, mut message: Message) -> Option<f64> {
        let from = usize::from(message.is_reply);
        self.ids[from] = self.ids[from].wrapping_add(1);
        message.id = self.ids[from];
        self.seen[from].push((time, message));
        let mut arrival = time + self.traffic.delays[from] + self.exponential(self.traffic.jitter);
        for start in (0..message.length.max(1)).step_by(SEGMENT_BYTES as usize) {
            let numbers = message
                .numbers
                .map(|[own, other]| [own.wrapping_add(start), other]);
            let length = message.length - start;
            if self.random.random_bool(self.traffic.loss) {
                let again = time
                    + 3.0 * (self.traffic.delays[0] + self.traffic.delays[1] + self.traffic.jitter);
                return self.send(
                    again.max(arrival),
                    Message {
                        numbers: Some(numbers?),
                        length,
                        ..message
                    },
                );
            }
            let length = length.min(SEGMENT_BYTES);
            arrival += 100.0;
            self.seen[1 - from].push((
                arrival,
                Message {
                    numbers,
                    length,
                    ..message
                },
            ));
        }
        Some(arrival)
    }
}

impl Traffic {
    /// Returns the client's capture and the server's, both with true times.
    pub fn captures(&self) -> [Vec<u8>; 2] {
        let random = ChaCha8Rng::seed_from_u64(self.seed);
        let mut wire = Wire {
            traffic: self,
            random,
            seen: [Vec::new(), Vec::new()],
            ids: [7, 30_000],
        };
        let (mut time, mut sent) = (0.0, [wire.random.random::<u32>(), wire.random.random()]);
        for request in 0..self.requests {
            let content =
                request * u32::from(self.protocol != Protocol::Streams || self.is_version_6);
            let ask = Message {
                length: 60,
                content,
                ..Message::default()
            };
            let answer = Message {
                is_reply: true,
                ..ask
            };
            let (pause, work) = (wire.exponential(self.pause), 5e3 + wire.exponential(3e4));
            match self.protocol {
                Protocol::Tcp => {
                    let length = wire.random.random_range(1..6000);
                    let mut turn = |time: f64, from: usize, length: u32| {
                        let numbers = Some([sent[from], sent[1 - from]]);
                        sent[from] = sent[from].wrapping_add(length);
                        let message = Message {
                            is_reply: from == 1,
                            numbers,
                            length,
                            ..ask
                        };
                        wire.send(time, message).expect("TCP delivers")
                    };
                    time = turn(time, 0, 60);
                    time = turn(time + work, 1, length);
                    time = turn(time + 5e3, 0, 0);
                }
                Protocol::Echo => {
                    let arrival = wire.send(time, ask);
                    time = arrival
                        .and_then(|arrival| wire.send(arrival + work, answer))
                        .unwrap_or(time);
                }
                Protocol::Streams => {
                    let later = pause * wire.random.random::<f64>();
                    wire.send(time, ask);
                    wire.send(
                        time + later,
                        Message {
                            content: !content,
                            ..answer
                        },
                    );
                }
                Protocol::OneWay => drop(wire.send(time, ask)),
            }
            time += pause;
        }
        [0, 1].map(|side| {
            wire.seen[side].sort_by(|a, b| a.0.total_cmp(&b.0));
            let client = if self.has_nat && side == 1 { 99 } else { 1 };
            let mut capture = pcap(&[], 1, false);
            for (time, message) in &wire.seen[side] {
                let frame = message.frame(client, self.is_version_6, self.snap_lengths[side]);
                capture.extend(record(
                    START_NS + *time as i64,
                    &frame,
                    message.length + 100,
                ));
            }
            capture
        })
    }
}
