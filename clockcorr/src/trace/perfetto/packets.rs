//! Walks the packets of a Perfetto trace, and copies them with each time replaced by what a
//! [`Pass`] returns for it.
//!
//! The field numbers are those of Perfetto's `protos/perfetto/trace/trace_packet.proto`. A sequence
//! is the packets of one writer, which share defaults, clocks and interned names.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Read, Write},
};

use flate2::read::ZlibDecoder;
use prost::encoding::decode_varint;

use super::{
    clocks::{SequenceClocks, stamp_on},
    fields::{self, Fields, put_bytes, put_number},
    ftrace,
    messages::SEQUENCE,
    pass::Pass,
    v8,
};
use crate::{
    base::{
        Clock, Result,
        error::{At, FormatError, Place},
    },
    trace::{chrome::v8::Profiles, format::MAX_EVENT_BYTES},
};

/// The field of `Trace` that holds a packet. The fields below are those of `TracePacket`.
const PACKET: u32 = 1;

const FTRACE_EVENTS: u32 = 1;
const CHROME_EVENTS: u32 = 5;
const CLOCK_SNAPSHOT: u32 = 6;
const TIMESTAMP: u32 = 8;
const SEQUENCE_ID: u32 = 10;
const TRACK_EVENT: u32 = 11;
const INTERNED_DATA: u32 = 12;
const SEQUENCE_FLAGS: u32 = 13;
const ZLIB_PACKETS: u32 = 50;
const CLOCK_ID: u32 = 58;
const DEFAULTS: u32 = 59;
const TRACK_DESCRIPTOR: u32 = 60;
const MACHINE_ID: u32 = 98;
const ZSTD_PACKETS: u32 = 133;

/// The fields, besides a track event, that make a packet an event at the packet's timestamp. Each
/// has its name for a listing.
const OTHER_EVENTS: [(u32, &str); 9] = [
    (7, "system statistics"),
    (9, "process statistics"),
    (38, "battery counters"),
    (46, "trigger"),
    (52, "GPU counters"),
    (53, "GPU render stage"),
    (66, "perf sample"),
    (76, "frame timeline event"),
    (117, "task state"),
];
/// The fields that cannot be converted, because they hold times of their own on clocks that they do
/// not name.
const UNSUPPORTED: [(u32, &str); 9] = [
    (37, "a heap profile"),
    (39, "Android's log"),
    (40, "power rails"),
    (54, "a streaming profile"),
    (74, "streaming allocations"),
    (84, "statsd atoms"),
    (92, "a bundle of network packets"),
    (95, "ETW events"),
    (107, "another machine's clocks"),
];

const MAX_SEQUENCES: usize = 1 << 16;
/// The most memory for interned event names. Once it is used up, events are listed by the ids of
/// their names.
const MAX_NAME_BYTES: usize = 16 << 20;

/// The state that a sequence's packets have set for its later packets.
#[derive(Default)]
struct Sequence {
    default_clock: u64,
    clocks: SequenceClocks,
    /// The interned event names, by id.
    names: HashMap<u64, String>,
    pid: u64,
}

struct Walk<'a> {
    pass: &'a mut dyn Pass,
    sink: &'a mut dyn Write,
    sequences: HashMap<u64, Sequence>,
    name_bytes: usize,
    profiles: Profiles,
    /// The clock of all the trace's times, if clockcorr wrote the trace as a converted copy.
    retimed_to: Option<Clock>,
}

/// Reads the next packet into `packet`. Returns the number of bytes read, with the key and the
/// length, or `None` at the end of the file.
pub fn read(source: &mut dyn BufRead, packet: &mut Vec<u8>) -> Result<Option<u64>> {
    const LONGEST_VARINT: usize = 10;
    let mut frame = Vec::new();
    for byte in source.bytes().take(1 + LONGEST_VARINT) {
        frame.push(byte?);
        if frame.len() > 1 && frame[frame.len() - 1] < 0x80 {
            break;
        }
    }
    let Some((&key, mut length)) = frame.split_first() else {
        return Ok(None);
    };
    if key != b'\n' {
        return Err(FormatError::ExpectedPacket.into());
    }
    let length = decode_varint(&mut length).map_err(|_| FormatError::CutOff)?;
    if length > MAX_EVENT_BYTES as u64 {
        let limit = MAX_EVENT_BYTES;
        return Err(FormatError::PacketTooLong { length, limit }.into());
    }
    packet.clear();
    source.take(length).read_to_end(packet)?;
    if packet.len() as u64 != length {
        return Err(FormatError::CutOff.into());
    }
    Ok(Some(frame.len() as u64 + length))
}

/// Copies the trace to `sink`, with the times that `pass` gives and without compression.
pub fn walk(mut source: impl BufRead, pass: &mut dyn Pass, sink: &mut dyn Write) -> Result<()> {
    let mut walk = Walk {
        pass,
        sink,
        sequences: HashMap::new(),
        name_bytes: 0,
        profiles: Profiles::default(),
        retimed_to: None,
    };
    walk.packets(&mut source, false)
}

fn refuse_unsupported(packet: &Fields) -> Result<()> {
    let mut kind = UNSUPPORTED
        .iter()
        .find(|(tag, _)| packet.has(*tag))
        .map(|(_, kind)| *kind);
    let (chrome, event) = (packet.message(CHROME_EVENTS)?, packet.message(TRACK_EVENT)?);
    // These are the legacy fields of `ChromeEventBundle`, and the times in microseconds of `TrackEvent`.
    if [1, 4, 5].iter().any(|&tag| chrome.has(tag)) || [1, 16].iter().any(|&tag| event.has(tag)) {
        kind = Some("events in Chrome's old encoding");
    }
    if packet.number(MACHINE_ID).unwrap_or(0) != 0 {
        kind = Some("another machine's events");
    }
    match kind {
        Some(data) => Err(FormatError::UnsupportedData { data }.into()),
        None => Ok(()),
    }
}

/// Describes a track event in a few words: its type, name and track.
fn describe(event: &Fields, names: &HashMap<u64, String>) -> String {
    const KIND: u32 = 9;
    const NAME_ID: u32 = 10;
    const TRACK: u32 = 11;
    const NAME: u32 = 23;
    let kind = match event.number(KIND) {
        Some(1) => "begin",
        Some(2) => "end",
        Some(3) => "instant",
        Some(4) => "counter",
        _ => "event",
    };
    let interned = event
        .number(NAME_ID)
        .map(|id| names.get(&id).cloned().unwrap_or_else(|| format!("#{id}")));
    let name = event.text(NAME).or(interned);
    let track = event.number(TRACK).map(|track| format!("on track {track}"));
    let words: Vec<String> = [Some(kind.to_owned()), name, track]
        .into_iter()
        .flatten()
        .collect();
    words.join(" ")
}

impl Walk<'_> {
    /// Copies a series of packets. `is_inner` means that they come out of a compressed packet.
    fn packets(&mut self, source: &mut dyn BufRead, is_inner: bool) -> Result<()> {
        let mut packet = Vec::new();
        let mut byte = 0;
        for number in 1.. {
            let place = move || Place::Packet { number, byte };
            let Some(length) = read(source, &mut packet).at(place)? else {
                break;
            };
            self.packet(&packet, is_inner).at(place)?;
            byte += length;
        }
        Ok(())
    }

    fn packet(&mut self, bytes: &[u8], is_inner: bool) -> Result<()> {
        let packet = fields::parse(bytes)?;
        if let Some(field) = packet
            .all(ZLIB_PACKETS)
            .chain(packet.all(ZSTD_PACKETS))
            .next()
        {
            if is_inner {
                return Err(FormatError::NestedCompression.into());
            }
            let inner: Box<dyn Read> = match field.tag {
                ZLIB_PACKETS => Box::new(ZlibDecoder::new(field.bytes)),
                _ => Box::new(zstd::Decoder::new(field.bytes)?),
            };
            return self
                .packets(&mut BufReader::new(inner), true)
                .at(|| Place::Part("in its compressed packets"));
        }
        refuse_unsupported(&packet)?;
        let id = packet.number(SEQUENCE_ID).unwrap_or(0);
        // clockcorr begins a converted copy with such a snapshot, which names the clock of the copy.
        if id == u64::from(SEQUENCE) && packet.has(CLOCK_SNAPSHOT) && packet.has(CLOCK_ID) {
            self.retimed_to = packet.number(CLOCK_ID).and_then(Clock::from_perfetto_id);
            return Ok(());
        }
        self.learn(id, &packet)?;

        let mut replaced = vec![FTRACE_EVENTS, CLOCK_SNAPSHOT, TIMESTAMP, CLOCK_ID, DEFAULTS];
        let profile = self.profile_in(id, &packet)?;
        if profile.is_some() {
            replaced.push(TRACK_EVENT);
        }
        let mut copy = packet.without(&replaced);
        if let Some(event) = profile {
            put_bytes(TRACK_EVENT, &event, &mut copy);
        }
        let clock_id = self.pass.clock_id().into();
        if let Some(time) = self.time_of(id, &packet)? {
            put_number(TIMESTAMP, time, &mut copy);
            put_number(CLOCK_ID, clock_id, &mut copy);
        }
        if packet.has(DEFAULTS) {
            put_bytes(
                DEFAULTS,
                &packet.message(DEFAULTS)?.without(&[CLOCK_ID]),
                &mut copy,
            );
        }
        for bundle in packet.all(FTRACE_EVENTS) {
            let bundle =
                ftrace::retimed(&fields::parse(bundle.bytes)?, self.retimed_to, self.pass)?;
            put_bytes(FTRACE_EVENTS, &bundle, &mut copy);
        }
        if let Some(id) = self.pass.machine_id() {
            put_number(MACHINE_ID, id.into(), &mut copy);
        }
        let mut framed = Vec::new();
        put_bytes(PACKET, &copy, &mut framed);
        Ok(self.sink.write_all(&framed)?)
    }

    /// Updates the state of sequence `id` from one of its packets.
    fn learn(&mut self, id: u64, packet: &Fields) -> Result<()> {
        const STATE_CLEARED: u64 = 1;
        const EVENT_NAMES: u32 = 2;
        const THREAD: u32 = 4;
        const PID: u32 = 1;
        if self.sequences.len() >= MAX_SEQUENCES {
            let (limit, things) = (MAX_SEQUENCES, "writers");
            return Err(FormatError::TooMany { limit, things }.into());
        }
        let sequence = self.sequences.entry(id).or_default();
        if packet.number(SEQUENCE_FLAGS).unwrap_or(0) & STATE_CLEARED != 0 {
            sequence.default_clock = 0;
            self.name_bytes -= sequence
                .names
                .drain()
                .map(|(_, name)| name.len() + size_of::<String>())
                .sum::<usize>();
        }
        if packet.has(DEFAULTS) {
            sequence.default_clock = packet.message(DEFAULTS)?.number(CLOCK_ID).unwrap_or(0);
        }
        let thread = packet.message(TRACK_DESCRIPTOR)?.message(THREAD)?;
        sequence.pid = thread.number(PID).unwrap_or(sequence.pid);
        sequence.clocks.learn(&packet.message(CLOCK_SNAPSHOT)?)?;
        for name in packet.message(INTERNED_DATA)?.all(EVENT_NAMES) {
            let name = fields::parse(name.bytes)?;
            if let Some((id, name)) = name
                .number(1)
                .zip(name.text(2))
                .filter(|_| self.name_bytes < MAX_NAME_BYTES)
            {
                self.name_bytes += name.len() + size_of::<String>();
                sequence.names.insert(id, name);
            }
        }
        Ok(())
    }

    /// Returns a converted copy of the packet's track event, if that is a part of a V8 profile.
    fn profile_in(&mut self, id: u64, packet: &Fields) -> Result<Option<Vec<u8>>> {
        let event = packet.message(TRACK_EVENT)?;
        if !v8::is_profile(&event)? {
            return Ok(None);
        }
        let pid = self.sequences.get(&id).map_or(0, |sequence| sequence.pid);
        let clock = self.retimed_to.unwrap_or(Clock::Monotonic);
        v8::retimed(&event, pid, clock, &mut self.profiles, self.pass).map(Some)
    }

    /// Returns the packet's new timestamp, if it has a timestamp.
    fn time_of(&mut self, id: u64, packet: &Fields) -> Result<Option<u64>> {
        let (Some(timestamp), Some(sequence)) =
            (packet.number(TIMESTAMP), self.sequences.get_mut(&id))
        else {
            return Ok(None);
        };
        let clock = packet.number(CLOCK_ID).unwrap_or(sequence.default_clock);
        let stamp = match self.retimed_to {
            Some(clock) => stamp_on(Some(clock), timestamp),
            None => sequence.clocks.stamp(clock, timestamp)?,
        };
        let other = OTHER_EVENTS.iter().find(|(tag, _)| packet.has(*tag));
        let time = if packet.has(TRACK_EVENT) {
            let event = packet.message(TRACK_EVENT)?;
            self.pass
                .stamp(&stamp, Some(&|| describe(&event, &sequence.names)))?
        } else if let Some((_, name)) = other {
            self.pass.stamp(&stamp, Some(&|| (*name).to_owned()))?
        } else if stamp.number.digits == 0 {
            0
        } else {
            self.pass.stamp(&stamp, None)?
        };
        Ok(Some(time))
    }
}
