//! Reads the packets of a Perfetto trace, and finds the fields in each that say how to read the
//! rest. The field numbers are those of Perfetto's `protos/perfetto/trace/trace_packet.proto`.

use std::io::{self, BufRead, BufReader, Read};

use flate2::read::ZlibDecoder;
use prost::encoding::decode_varint;

use super::fields::{self, Field};
use crate::{
    base::{
        Result,
        error::{At, FormatError, Place},
    },
    trace::format::MAX_EVENT_BYTES,
};

/// The field of `Trace` that holds a packet. The fields below are those of `TracePacket`.
pub const PACKET: u32 = 1;

pub const FTRACE_EVENTS: u32 = 1;
const UID: u32 = 3;
pub const CLOCK_SNAPSHOT: u32 = 6;
pub const TIMESTAMP: u32 = 8;
const SEQUENCE_ID: u32 = 10;
pub const TRACK_EVENT: u32 = 11;
const INTERNED_DATA: u32 = 12;
const SEQUENCE_FLAGS: u32 = 13;
const STATE_CLEARED: u32 = 41;
const PREVIOUS_DROPPED: u32 = 42;
const ZLIB_PACKETS: u32 = 50;
pub const CLOCK_ID: u32 = 58;
pub const DEFAULTS: u32 = 59;
pub const TRACK_DESCRIPTOR: u32 = 60;
const PID: u32 = 79;
const FIRST_ON_SEQUENCE: u32 = 87;
pub const MACHINE_ID: u32 = 98;
const ZSTD_PACKETS: u32 = 133;

/// One packet. A *sequence* is the packets of one writer. They share *incremental state*: defaults,
/// interned names and the latest value of a clock, which each packet may build on.
#[derive(Default)]
pub struct Packet<'a> {
    pub bytes: &'a [u8],
    /// The one field that holds the packet's data, such as a track event.
    pub payload: Option<Field<'a>>,
    /// It is apart from the payload, since some writers put it beside one.
    pub snapshot: Option<&'a [u8]>,
    pub timestamp: Option<u64>,
    /// The clock of `timestamp`, or 0 for the default.
    pub clock_id: u64,
    pub machine_id: u64,
    pub sequence_id: u64,
    pub defaults: Option<&'a [u8]>,
    pub interned: &'a [u8],
    /// The writer has begun its incremental state afresh.
    pub clears_state: bool,
    pub needs_state: bool,
    /// Packets were lost just before this one. The tracing service also says so of the first.
    pub follows_loss: bool,
}

/// Whether the field `tag` is one that later packets of the sequence may depend on.
pub fn is_state(tag: u32) -> bool {
    matches!(
        tag,
        UID | SEQUENCE_ID
            | INTERNED_DATA
            | SEQUENCE_FLAGS
            | STATE_CLEARED
            | PREVIOUS_DROPPED
            | DEFAULTS
            | TRACK_DESCRIPTOR
            | PID
            | FIRST_ON_SEQUENCE
    )
}

impl<'a> Packet<'a> {
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        const FLAG_CLEARED: u64 = 1;
        const FLAG_NEEDS: u64 = 2;
        let mut packet = Self {
            bytes,
            ..Self::default()
        };
        fields::each(bytes, |field| {
            match field.tag {
                CLOCK_SNAPSHOT => packet.snapshot = Some(field.bytes),
                TIMESTAMP => packet.timestamp = Some(field.number),
                CLOCK_ID => packet.clock_id = field.number,
                MACHINE_ID => packet.machine_id = field.number,
                SEQUENCE_ID => packet.sequence_id = field.number,
                DEFAULTS => packet.defaults = Some(field.bytes),
                INTERNED_DATA => packet.interned = field.bytes,
                SEQUENCE_FLAGS => {
                    packet.clears_state |= field.number & FLAG_CLEARED != 0;
                    packet.needs_state = field.number & FLAG_NEEDS != 0;
                }
                STATE_CLEARED => packet.clears_state |= field.number != 0,
                PREVIOUS_DROPPED => packet.follows_loss = field.number != 0,
                UID | PID | FIRST_ON_SEQUENCE => {}
                // Some writers put a track's descriptor in the packet of its first event.
                _ if packet.kind() == TRACK_EVENT => {}
                _ => packet.payload = Some(field),
            }
            Ok(())
        })?;
        Ok(packet)
    }

    /// Returns the field number of the payload, or 0 if there is none.
    #[inline]
    pub fn kind(&self) -> u32 {
        self.payload.map_or(0, |payload| payload.tag)
    }

    /// Returns the contents of the payload if it is the field `tag`, and otherwise nothing.
    #[inline]
    pub fn payload_of(&self, tag: u32) -> &'a [u8] {
        let payload = self.payload.filter(|payload| payload.tag == tag);
        payload.map_or(&[], |payload| payload.bytes)
    }
}

/// Reads the next packet into `packet`. Returns the number of bytes read, with the key and the
/// length, or `None` at the end of the file.
#[inline]
pub fn read(source: &mut impl BufRead, packet: &mut Vec<u8>) -> Result<Option<u64>> {
    const LONGEST_VARINT: usize = 10;
    let (mut frame, mut frame_bytes) = ([0; 1 + LONGEST_VARINT], 0);
    for byte in source.bytes().take(frame.len()) {
        frame[frame_bytes] = byte?;
        frame_bytes += 1;
        if frame_bytes > 1 && frame[frame_bytes - 1] < 0x80 {
            break;
        }
    }
    let Some((&key, mut length)) = frame[..frame_bytes].split_first() else {
        return Ok(None);
    };
    if key != b'\n' {
        return Err(FormatError::ExpectedPacket.into());
    }
    let length = decode_varint(&mut length).map_err(|_| FormatError::CutOff)?;
    let limit = MAX_EVENT_BYTES;
    match usize::try_from(length) {
        Ok(length) if length <= limit => packet.resize(length, 0),
        _ => return Err(FormatError::PacketTooLong { length, limit }.into()),
    }
    match source.read_exact(packet) {
        Ok(()) => Ok(Some(frame_bytes as u64 + length)),
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            Err(FormatError::CutOff.into())
        }
        Err(error) => Err(error.into()),
    }
}

/// Passes each packet of a trace to `take`, those inside compressed packets too. Any error gets the
/// packet's position.
pub fn each(source: impl BufRead, mut take: impl FnMut(&Packet) -> Result<()>) -> Result<()> {
    each_stored(source, |packet| {
        let inner: Box<dyn Read> = match packet.kind() {
            ZLIB_PACKETS => Box::new(ZlibDecoder::new(packet.payload_of(ZLIB_PACKETS))),
            ZSTD_PACKETS => Box::new(zstd::Decoder::new(packet.payload_of(ZSTD_PACKETS))?),
            _ => return take(packet),
        };
        let taken = each_stored(BufReader::new(inner), |packet| match packet.kind() {
            ZLIB_PACKETS | ZSTD_PACKETS => Err(FormatError::NestedCompression.into()),
            _ => take(packet),
        });
        taken.at(|| Place::Part("in its compressed packets"))
    })
}

fn each_stored(
    mut source: impl BufRead,
    mut take: impl FnMut(&Packet) -> Result<()>,
) -> Result<()> {
    let (mut bytes, mut byte) = (Vec::new(), 0);
    for number in 1.. {
        let place = move || Place::Packet { number, byte };
        let Some(length) = read(&mut source, &mut bytes).at(place)? else {
            break;
        };
        take(&Packet::parse(&bytes).at(place)?).at(place)?;
        byte += length;
    }
    Ok(())
}
