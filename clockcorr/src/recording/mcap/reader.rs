//! Reads a recording in one pass, stepping over whatever is damaged.
//!
//! MCAP's own readers stop at the first bad byte. Here each chunk stands alone: one that fails its
//! CRC is skipped, and after a bad length the next chunk is found by its signature.

use std::io::{self, Read};

use mcap::records::{Record, op};

use super::{
    EVENTS_CHANNEL, FORMAT_1_SAMPLES_CHANNEL, FORMAT_VERSION, MAGIC, PROFILE_PREFIX,
    SAMPLES_CHANNEL, codec,
};
use crate::{
    base::{error::ReadError, units},
    recording::{
        damage::{Damage, DamageKind},
        observation::{Observation, Start},
    },
};

/// The largest record, compressed or not. The writer's chunks are about 1 MiB, and 4 at the most.
const MAX_RECORD_BYTES: usize = 16 << 20;
/// The largest JSON observation. The host facts of 8192 CPUs take a tenth of it.
const MAX_JSON_BYTES: usize = 4 << 20;
/// The size of a record's frame, which is its opcode and its length.
const FRAME_BYTES: usize = 9;
/// The size of a chunk's header, without the name of the compression.
const CHUNK_HEADER_BYTES: usize = 40;
/// The bytes by which a chunk is found, which name its compression, and their offset from its opcode.
const SIGNATURE: (usize, &[u8]) = (FRAME_BYTES + 28, b"\x04\0\0\0zstd");

/// A stream that can be looked into without being consumed.
struct Lookahead<R> {
    source: R,
    bytes: Vec<u8>,
    position: usize,
}

impl<R: Read> Lookahead<R> {
    /// The next `length` bytes, or as many as there are.
    fn peek(&mut self, length: usize) -> io::Result<&[u8]> {
        const READ_AHEAD: usize = 1 << 16;
        if self.bytes.len() - self.position < length {
            self.bytes.drain(..self.position);
            self.position = 0;
            let wanted = (length - self.bytes.len()).max(READ_AHEAD);
            self.source
                .by_ref()
                .take(wanted as u64)
                .read_to_end(&mut self.bytes)?;
        }
        Ok(&self.bytes[self.position..self.bytes.len().min(self.position + length)])
    }

    /// Moves on by at least a byte, to the next chunk, the closing magic or the end. Returns the distance.
    fn resynchronise(&mut self) -> io::Result<u64> {
        let (offset, signature) = SIGNATURE;
        let mut skipped = 0;
        loop {
            let ahead = self.peek(offset + signature.len())?;
            if ahead.is_empty()
                || (skipped > 0 && ahead == MAGIC)
                || (skipped > 0 && ahead[0] == op::CHUNK && ahead.get(offset..) == Some(signature))
            {
                return Ok(skipped);
            }
            self.position += 1;
            skipped += 1;
        }
    }
}

/// The opcode and the body's length of the record that `bytes` begin with, unless the length is
/// implausible.
fn frame(bytes: &[u8]) -> Option<(u8, usize)> {
    let length = usize::try_from(u64::from_le_bytes(
        bytes.get(1..FRAME_BYTES)?.try_into().ok()?,
    ))
    .ok()?;
    (length <= MAX_RECORD_BYTES).then_some((bytes[0], length))
}

/// What has been read of a recording so far.
#[derive(Default)]
struct Progress {
    observations: u64,
    undecodable: u64,
    start: Option<Box<Start>>,
    /// The sequence number of the latest message. A writer counts messages from one.
    sequence: u32,
    ended: bool,
    /// Whether a second recording has begun in the same file.
    is_joined: bool,
    /// The damage of the recordings that this one was copied from.
    inherited: Option<Damage>,
}

impl Progress {
    fn is_table(&self) -> bool {
        (self.start.as_ref()).is_some_and(|start| !start.has_kernel_state())
    }

    /// Passes a chunk's observations to `sink`. Returns `None` if the chunk is damaged.
    fn chunk(&mut self, body: &[u8], sink: &mut impl FnMut(Observation)) -> Option<()> {
        // The header holds two lengths, which are checked before the parser acts on them.
        let is_zstd = body
            .get(SIGNATURE.0 - FRAME_BYTES..)?
            .starts_with(SIGNATURE.1);
        if !is_zstd && body.get(SIGNATURE.0 - FRAME_BYTES..SIGNATURE.0 - FRAME_BYTES + 4)? != [0; 4]
        {
            return None;
        }
        let Ok(Record::Chunk { header, data }) = mcap::parse_record(op::CHUNK, body) else {
            return None;
        };
        // No checksum covers the record's length. One that is too great would swallow the next
        // chunks.
        if body.len() != CHUNK_HEADER_BYTES + header.compression.len() + data.len() {
            return None;
        }
        let size = usize::try_from(header.uncompressed_size)
            .ok()
            .filter(|&size| size <= MAX_RECORD_BYTES)?;
        let records = if is_zstd {
            zstd::bulk::decompress(&data, size).ok()?
        } else {
            data.into_owned()
        };
        if crc32fast::hash(&records) != header.uncompressed_crc {
            return None;
        }
        let mut rest = records.as_slice();
        while !rest.is_empty() {
            let (opcode, length) = frame(rest)?;
            let body = &rest.split_off(..FRAME_BYTES + length)?[FRAME_BYTES..];
            if opcode == op::MESSAGE {
                self.message(body, sink);
            }
        }
        Some(())
    }

    fn message(&mut self, body: &[u8], sink: &mut impl FnMut(Observation)) {
        let Ok(Record::Message { header, data }) = mcap::parse_record(op::MESSAGE, body) else {
            self.undecodable += 1;
            return;
        };
        let observation = match header.channel_id {
            SAMPLES_CHANNEL | FORMAT_1_SAMPLES_CHANNEL => {
                codec::decode(&data).map(Observation::Samples)
            }
            EVENTS_CHANNEL if data.len() <= MAX_JSON_BYTES => serde_json::from_slice(&data).ok(),
            EVENTS_CHANNEL => None,
            _ => return,
        };
        let has_restarted = header.sequence < self.sequence;
        self.sequence = header.sequence;
        let Some(observation) = observation else {
            self.undecodable += 1;
            return;
        };
        if let Observation::Start(start) = &observation {
            if let Some(first) = &self.start {
                self.is_joined |= has_restarted || first != start;
                return;
            }
            self.start = Some(start.clone());
        }
        if let Observation::Damage(damage) = observation {
            self.inherited = Some(damage);
        } else if !self.is_joined {
            self.observations += 1;
            self.ended |= matches!(observation, Observation::End { .. });
            sink(observation);
        }
    }
}

/// Refuses a format version from the future. Returns whether the header is clockcorr's at all.
fn check_header(body: &[u8]) -> Result<bool, ReadError> {
    let profile = body
        .split_first_chunk()
        .and_then(|(length, rest)| rest.get(..u32::from_le_bytes(*length) as usize));
    let version = profile.and_then(|profile| {
        str::from_utf8(profile)
            .ok()?
            .strip_prefix(PROFILE_PREFIX)?
            .parse::<u32>()
            .ok()
    });
    match version {
        Some(version) if version > FORMAT_VERSION => Err(ReadError::NewerFormat {
            version,
            newest: FORMAT_VERSION,
        }),
        _ => Ok(version.is_some()),
    }
}

/// Passes every intact observation to `sink`, and returns what was wrong with the file, if
/// anything.
///
/// # Errors
/// If reading fails, no observation at all can be read, or a second recording follows.
pub fn read(
    source: impl Read,
    mut sink: impl FnMut(Observation),
) -> Result<Option<Damage>, ReadError> {
    let mut window = Lookahead {
        source,
        bytes: Vec::new(),
        position: 0,
    };
    let mut progress = Progress::default();
    let (mut is_ours, mut has_footer, mut skipped) = (false, false, 0);
    let mut is_corrupt = false;
    window.position += window.peek(MAGIC.len())?.len();
    loop {
        if window.peek(MAGIC.len() + 1)? == MAGIC {
            has_footer = true;
            break;
        }
        let head = window.peek(FRAME_BYTES)?;
        if head.is_empty() {
            break;
        }
        let (opcode, length) = frame(head).unwrap_or_default();
        let body = window
            .peek(FRAME_BYTES + length)?
            .get(FRAME_BYTES..FRAME_BYTES + length);
        let is_intact = match (opcode, body) {
            (op::CHUNK, Some(body)) => progress.chunk(body, &mut sink).is_some(),
            (op::HEADER, Some(body)) => {
                is_ours = check_header(body)?;
                is_ours && length < 256
            }
            // A recording that was imported from a table has no `End` observation.
            (op::DATA_END, Some([_, _, _, _])) if progress.is_table() => {
                progress.ended = true;
                true
            }
            // Other records occur only in the summary at the end. Any earlier one is a chunk with a
            // damaged opcode.
            (op::FOOTER..=op::DATA_END, Some(_)) => progress.ended,
            _ => false,
        };
        if is_intact {
            window.position += FRAME_BYTES + length;
        } else {
            skipped += window.resynchronise()?;
            is_corrupt |= !window.peek(1)?.is_empty();
        }
        if progress.is_joined {
            return Err(ReadError::Joined);
        }
    }

    if progress.observations == 0 {
        return Err(if is_ours {
            ReadError::NothingIntact
        } else {
            ReadError::OtherMcap
        });
    }
    let mut problems = Vec::new();
    if !progress.ended || (!has_footer && skipped == 0) {
        problems.push("it ends early".to_owned());
    }
    if skipped > 0 {
        problems.push(format!(
            "{} could not be read",
            units::plural(skipped, "byte")
        ));
    }
    if progress.undecodable > 0 {
        problems.push(format!(
            "{} could not be decoded",
            units::plural(progress.undecodable, "message")
        ));
    }
    let kind = if is_corrupt || progress.undecodable > 0 {
        DamageKind::Corrupt
    } else {
        DamageKind::CutOff
    };
    let own = (!problems.is_empty()).then(|| Damage::new(kind, problems.join(", and ")));
    Ok(own.or(progress.inherited))
}
