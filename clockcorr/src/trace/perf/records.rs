//! Parses the parts of a perf.data file that concern time, and sums them up in a [`PerfData`].
//!
//! The parts are of three kinds. An attribute describes one event that perf sampled, and so the
//! layout of that event's records. A feature is a piece of metadata. A record is a sample, or
//! another message from the kernel or from the perf tool.

use std::collections::BTreeMap;

use zstd::stream::raw::{Decoder, Operation};

use super::{
    bytes::{u32_at, u64_at},
    data::{ClockData, HardwareTrace, PerfData},
    time_conv::{self, TimeConv},
};
use crate::base::{
    Clock, Interval, Nanos, Result,
    error::{InjectObstacle, PerfDamage},
};

pub const RECORD_HEADER_BYTES: usize = 8;

/// This constant and those below it are types of record (`PERF_RECORD_*`).
pub const LOST: u32 = 2;
pub const COMM: u32 = 3;
pub const FORK: u32 = 7;
pub const SAMPLE: u32 = 9;
pub const LOST_SAMPLES: u32 = 13;
/// Lower types come from the kernel. This type and higher ones come from the perf tool.
const ATTRIBUTE: u32 = 64;
const TRACING_DATA: u32 = 66;
const AUXTRACE_INFO: u32 = 70;
const AUXTRACE: u32 = 71;
const FEATURE: u32 = 80;
const COMPRESSED: u32 = 81;
const COMPRESSED2: u32 = 83;

/// This constant and those below it are numbers of features (`HEADER_*`).
pub const BUILD_IDS: u64 = 2;
const OS_RELEASE: u64 = 4;
pub const ARCHITECTURE: u64 = 6;
pub const EVENT_NAMES: u64 = 12;
const FOLDER: u64 = 24;
const CLOCK_DATA: u64 = 29;
/// The features that are read from a file's sections.
pub const FEATURES: [u64; 6] = [
    BUILD_IDS,
    OS_RELEASE,
    ARCHITECTURE,
    EVENT_NAMES,
    FOLDER,
    CLOCK_DATA,
];

/// The attribute's flag that says that its `clockid` applies, in place of the perf clock.
pub const USE_CLOCKID: u64 = 1 << 25;
/// The offset of the flags in an attribute.
pub const FLAGS_AT: usize = 40;

/// The most that one compressed record may expand to. It is at most 64 KiB, and real ones expand
/// less than a hundredfold.
const MAX_EXPANDED_BYTES: usize = 64 << 20;
/// The most event ids that are kept: enough for hundreds of events on each of 8192 CPUs.
const MAX_IDS: usize = 1 << 22;

/// Returns the size in bytes that a record's header gives, which includes the header.
pub fn size(record: &[u8]) -> Option<usize> {
    Some((u32_at(record, 4)? >> 16) as usize)
}

/// Returns how many bytes follow a record without counting in its size, or `None` if the record is
/// too short to say.
pub fn payload_bytes(kind: u32, record: &[u8]) -> Option<u64> {
    match kind {
        AUXTRACE => u64_at(record, 8),
        TRACING_DATA => u32_at(record, 8).map(u64::from),
        _ => Some(0),
    }
}

/// Returns whether records of this type serve a pipe in place of a file's header.
pub fn is_preamble(kind: u32) -> bool {
    matches!(kind, ATTRIBUTE..=TRACING_DATA | FEATURE)
}

/// Where an event's records have their timestamp.
#[derive(Clone, Copy, Default, Eq, PartialEq)]
struct TimeField {
    /// The offset in a sample, in bytes from its start.
    in_sample: Option<usize>,
    /// The offset in any other record, in bytes back from its end.
    in_trailer: Option<usize>,
}

/// One part of a perf.data file, in the same form whether it came from a section or a pipe.
#[derive(Clone, Copy, Debug)]
pub enum Item<'a> {
    /// `struct perf_event_attr`, and the ids of its events.
    Attribute {
        attribute: &'a [u8],
        ids: &'a [u8],
    },
    Feature {
        number: u64,
        bytes: &'a [u8],
    },
    Record(KernelRecord<'a>),
}

/// A record that the kernel wrote, or that perf made up in the kernel's format.
#[derive(Clone, Copy, Debug)]
pub struct KernelRecord<'a> {
    pub kind: u32,
    /// The whole record, with its header.
    pub bytes: &'a [u8],
    /// Its timestamp in ns, and the offset of the timestamp in `bytes`.
    pub time: Option<(u64, usize)>,
    /// The offset in the file of this record, or of the compressed record that held it.
    pub at: u64,
}

pub type Listener<'a> = &'a mut dyn FnMut(Item) -> Result<()>;

/// Builds a [`PerfData`] from the parts of a file, and passes each [`Item`] to a listener.
pub struct RecordParser<'a> {
    pub data: PerfData,
    /// The offset in the file of the record that is being read.
    pub at: u64,
    listener: Listener<'a>,
    /// Where the first attribute puts the timestamp.
    first_field: Option<TimeField>,
    /// Where the timestamp is for each event id whose attribute puts it elsewhere.
    other_fields: BTreeMap<u64, TimeField>,
    decoder: Option<Decoder<'static>>,
    /// The start of a record whose end is in the next compressed one.
    expanded: Vec<u8>,
}

impl<'a> RecordParser<'a> {
    pub fn new(listener: Listener<'a>) -> Self {
        Self {
            data: PerfData::default(),
            at: 0,
            listener,
            first_field: None,
            other_fields: BTreeMap::new(),
            decoder: None,
            expanded: Vec::new(),
        }
    }

    /// Resets the decompressor, since each file of a folder is compressed by itself.
    pub fn begin_part(&mut self) {
        self.decoder = None;
        self.expanded.clear();
    }

    /// Takes in a `struct perf_event_attr`, and the 64-bit ids that its records carry.
    pub fn attribute(&mut self, attribute: &[u8], ids: &[u8]) -> Result<()> {
        const TIME: u64 = 1 << 2;
        const IDENTIFIER: u64 = 1 << 16;
        const IP_AND_TID: u64 = 0b11;
        const ID_CPU_AND_STREAM: u64 = 1 << 6 | 1 << 7 | 1 << 9;
        const SAMPLE_ID_ALL: u64 = 1 << 18;
        let (sample_type, flags) = u64_at(attribute, 24)
            .zip(u64_at(attribute, FLAGS_AT))
            .ok_or(PerfDamage::ShortAttribute)?;
        if flags & USE_CLOCKID != 0 {
            self.data.clock_id = u32_at(attribute, 92);
        }
        let offset_past = |fields: u64| {
            (sample_type & TIME != 0)
                .then(|| 8 + 8 * (sample_type & (fields | IDENTIFIER)).count_ones() as usize)
        };
        let field = TimeField {
            in_sample: offset_past(IP_AND_TID),
            in_trailer: offset_past(ID_CPU_AND_STREAM).filter(|_| flags & SAMPLE_ID_ALL != 0),
        };
        if *self.first_field.get_or_insert(field) != field {
            if self.other_fields.len() + ids.len() / 8 > MAX_IDS {
                return Err(PerfDamage::TooManyIds { limit: MAX_IDS }.into());
            }
            self.other_fields.extend(
                ids.as_chunks()
                    .0
                    .iter()
                    .map(|id| (u64::from_le_bytes(*id), field)),
            );
        }
        (self.listener)(Item::Attribute { attribute, ids })
    }

    pub fn feature(&mut self, feature: u64, bytes: &[u8]) -> Result<()> {
        const LONGEST_NAME: usize = 256;
        let text = || {
            let name = bytes.get(4..)?.split(|&byte| byte == 0).next()?;
            Some(String::from_utf8_lossy(&name[..name.len().min(LONGEST_NAME)]).into_owned())
        };
        let clock_data = || {
            let [wall_ns, clock_ns] =
                [u64_at(bytes, 8)?, u64_at(bytes, 16)?].map(|ns| Nanos(ns.cast_signed()));
            Some(ClockData {
                clock: Clock::from_posix_id(u32_at(bytes, 4)?)?,
                clock_ns,
                wall_ns,
            })
        };
        match feature {
            OS_RELEASE => self.data.kernel = text(),
            ARCHITECTURE => self.data.architecture = text(),
            CLOCK_DATA if u32_at(bytes, 0) == Some(1) => self.data.clock_data = clock_data(),
            FOLDER => self.data.is_folder = !self.data.is_pipe,
            _ => {}
        }
        (self.listener)(Item::Feature {
            number: feature,
            bytes,
        })
    }

    /// Takes in a record of type `kind`. `record` includes its header.
    pub fn record(&mut self, kind: u32, record: &[u8]) -> Result<()> {
        let body = &record[RECORD_HEADER_BYTES..];
        let too_short = || PerfDamage::ShortRecord { kind };
        match kind {
            ..ATTRIBUTE => {
                let time = self.timestamp(kind, record);
                let (bytes, at) = (record, self.at);
                (self.listener)(Item::Record(KernelRecord {
                    kind,
                    bytes,
                    time,
                    at,
                }))?;
            }
            ATTRIBUTE => {
                let parts = u32_at(body, 4).and_then(|size| body.split_at_checked(size as usize));
                let (attribute, ids) = parts.ok_or_else(too_short)?;
                self.attribute(attribute, ids)?;
            }
            FEATURE => self.feature(u64_at(body, 0).ok_or_else(too_short)?, &body[8..])?,
            time_conv::RECORD_TYPE => {
                let conversion = TimeConv::decode(record);
                self.data.time_conv = Some(conversion.ok_or(PerfDamage::BadTimeConv)?);
            }
            AUXTRACE_INFO => {
                self.data.trace = Some(match u32_at(body, 0) {
                    Some(1) => HardwareTrace::IntelPt,
                    Some(2) => HardwareTrace::IntelBts,
                    Some(3) => HardwareTrace::Coresight,
                    Some(4) => HardwareTrace::ArmSpe,
                    _ => HardwareTrace::Other,
                });
            }
            COMPRESSED => self.expand(body)?,
            COMPRESSED2 => {
                let compressed =
                    u64_at(body, 0).and_then(|size| body[8..].get(..size.try_into().ok()?));
                self.expand(compressed.ok_or_else(too_short)?)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Counts the record, and returns its timestamp and the offset of the timestamp in `record`.
    fn timestamp(&mut self, kind: u32, record: &[u8]) -> Option<(u64, usize)> {
        // Where events differ, perf puts the id first in a sample and last in any other record.
        let id_at = if kind == SAMPLE {
            RECORD_HEADER_BYTES
        } else {
            record.len() - 8
        };
        let id = u64_at(record, id_at);
        let field = id
            .and_then(|id| self.other_fields.get(&id).copied())
            .or(self.first_field)
            .unwrap_or_default();
        self.data.samples += u64::from(kind == SAMPLE);
        let at = if kind == SAMPLE {
            field.in_sample
        } else {
            field
                .in_trailer
                .and_then(|back| record.len().checked_sub(back))
        };
        // Records that perf made up have no true time: 0 for what was already running, and nearly
        // 2^64 for the sums of `--off-cpu`.
        let time = u64_at(record, at?).filter(|time| time.cast_signed() > 0)?;
        let moment = Nanos(time.cast_signed());
        let span = self.data.span.get_or_insert(Interval::exactly(moment));
        *span = Interval {
            min: span.min.min(moment),
            max: span.max.max(moment),
        };
        Some((time, at?))
    }

    /// Decompresses one record, and takes in the records inside it. All compressed records together
    /// are one zstd stream.
    fn expand(&mut self, mut compressed: &[u8]) -> Result<()> {
        self.data.is_compressed = true;
        let mut decoder = self.decoder.take().map_or_else(Decoder::new, Ok)?;
        let (mut expanded, mut buffer, mut total) =
            (std::mem::take(&mut self.expanded), vec![0; 1 << 16], 0);
        loop {
            let step = decoder
                .run_on_buffers(compressed, &mut buffer)
                .map_err(PerfDamage::Zstd)?;
            compressed = &compressed[step.bytes_read..];
            total += step.bytes_written;
            if total > MAX_EXPANDED_BYTES {
                return Err(PerfDamage::ExpandsTooFar {
                    limit: MAX_EXPANDED_BYTES,
                }
                .into());
            }
            expanded.extend(&buffer[..step.bytes_written]);
            let mut rest = expanded.as_slice();
            while let Some(record) = size(rest).and_then(|size| rest.split_off(..size)) {
                match u32_at(record, 0).filter(|_| record.len() >= RECORD_HEADER_BYTES) {
                    None | Some(COMPRESSED | COMPRESSED2) => {
                        return Err(PerfDamage::BadCompressedRecord.into());
                    }
                    Some(kind) => {
                        if kind == time_conv::RECORD_TYPE {
                            self.data.layout.obstacle = Some(InjectObstacle::CompressedTimeConv);
                        }
                        self.record(kind, record)?;
                    }
                }
            }
            expanded.drain(..expanded.len() - rest.len());
            if step.bytes_read == 0 && step.bytes_written == 0 {
                (self.decoder, self.expanded) = (Some(decoder), expanded);
                return Ok(());
            }
        }
    }

    pub fn finish(self) -> Result<PerfData> {
        if self.first_field.is_none() {
            return Err(PerfDamage::NoAttribute.into());
        }
        Ok(self.data)
    }
}
