//! What perf's records and features say about time.

use std::collections::BTreeMap;

use zstd::stream::raw::{Decoder, Operation};

use super::{
    bytes::{half_word, word},
    clock_ids::clock_of,
    data::{ClockData, HardwareTrace, PerfData},
    time_conv::{self, TimeConv},
};
use crate::base::{
    Interval, Nanos, Result,
    error::{InjectObstacle, PerfDamage},
};

pub const RECORD_HEADER_BYTES: usize = 8;

pub const COMM: u32 = 3;
pub const FORK: u32 = 7;
pub const SAMPLE: u32 = 9;
/// The kernel's types end here, and those that the perf tool makes begin.
const ATTRIBUTE: u32 = 64;
const TRACING_DATA: u32 = 66;
const AUXTRACE_INFO: u32 = 70;
const AUXTRACE: u32 = 71;
const FEATURE: u32 = 80;
const COMPRESSED: u32 = 81;
const COMPRESSED2: u32 = 83;

pub const BUILD_IDS: u64 = 2;
const OS_RELEASE: u64 = 4;
pub const ARCHITECTURE: u64 = 6;
pub const EVENT_NAMES: u64 = 12;
const FOLDER: u64 = 24;
const CLOCK_DATA: u64 = 29;
pub const FEATURES: [u64; 6] = [
    BUILD_IDS,
    OS_RELEASE,
    ARCHITECTURE,
    EVENT_NAMES,
    FOLDER,
    CLOCK_DATA,
];

/// The flag of an event whose times are not on the perf clock, and where an attribute has it.
pub const USE_CLOCKID: u64 = 1 << 25;
pub const FLAGS_AT: usize = 40;

/// A compressed record is at most 64 KiB, and real ones expand by less than a hundred times.
const MAX_EXPANDED_BYTES: usize = 64 << 20;
/// Hundreds of events on each of 8192 CPUs.
const MAX_IDS: usize = 1 << 22;

pub fn size(record: &[u8]) -> Option<usize> {
    Some((half_word(record, 4)? >> 16) as usize)
}

/// The bytes that follow a record without counting in its size.
pub fn payload_bytes(kind: u32, record: &[u8]) -> Option<u64> {
    match kind {
        AUXTRACE => word(record, 8),
        TRACING_DATA => half_word(record, 8).map(u64::from),
        _ => Some(0),
    }
}

/// Whether a pipe has this record in place of a file's header.
pub fn is_preamble(kind: u32) -> bool {
    matches!(kind, ATTRIBUTE..=TRACING_DATA | FEATURE)
}

/// Where an event's records have their timestamp.
#[derive(Clone, Copy, Default, Eq, PartialEq)]
struct TimeField {
    /// In a sample, from the start.
    in_sample: Option<usize>,
    /// In other records, from the end.
    in_trailer: Option<usize>,
}

/// What a file holds, whichever container it is in.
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

#[derive(Clone, Copy, Debug)]
pub struct KernelRecord<'a> {
    pub kind: u32,
    /// With its header.
    pub bytes: &'a [u8],
    /// Its time, and where in `bytes` that is.
    pub time: Option<(u64, usize)>,
    /// Where it is in the file, or the compressed record that it came from.
    pub at: u64,
}

pub type Listener<'a> = &'a mut dyn FnMut(Item) -> Result<()>;

pub struct Contents<'a> {
    pub data: PerfData,
    /// Where the record that is being read begins.
    pub at: u64,
    listener: Listener<'a>,
    first_field: Option<TimeField>,
    /// The events whose field is elsewhere than the first event's, by id.
    other_fields: BTreeMap<u64, TimeField>,
    decoder: Option<Decoder<'static>>,
    /// The start of a record whose end is in the next compressed one.
    expanded: Vec<u8>,
}

impl<'a> Contents<'a> {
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

    /// Each file of a folder is compressed by itself.
    pub fn begin_part(&mut self) {
        self.decoder = None;
        self.expanded.clear();
    }

    /// `struct perf_event_attr`, and the ids of its events.
    pub fn attribute(&mut self, attribute: &[u8], ids: &[u8]) -> Result<()> {
        const TIME: u64 = 1 << 2;
        const IDENTIFIER: u64 = 1 << 16;
        const IP_AND_TID: u64 = 0b11;
        const ID_CPU_AND_STREAM: u64 = 1 << 6 | 1 << 7 | 1 << 9;
        const SAMPLE_ID_ALL: u64 = 1 << 18;
        let (sample_type, flags) = word(attribute, 24)
            .zip(word(attribute, FLAGS_AT))
            .ok_or(PerfDamage::ShortAttribute)?;
        if flags & USE_CLOCKID != 0 {
            self.data.clock_id = half_word(attribute, 92);
        }
        let past = |fields: u64| {
            (sample_type & TIME != 0)
                .then(|| 8 + 8 * (sample_type & (fields | IDENTIFIER)).count_ones() as usize)
        };
        let field = TimeField {
            in_sample: past(IP_AND_TID),
            in_trailer: past(ID_CPU_AND_STREAM).filter(|_| flags & SAMPLE_ID_ALL != 0),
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
                [word(bytes, 8)?, word(bytes, 16)?].map(|ns| Nanos(ns.cast_signed()));
            Some(ClockData {
                clock: clock_of(half_word(bytes, 4)?)?,
                clock_ns,
                wall_ns,
            })
        };
        match feature {
            OS_RELEASE => self.data.kernel = text(),
            ARCHITECTURE => self.data.architecture = text(),
            CLOCK_DATA if half_word(bytes, 0) == Some(1) => self.data.clock_data = clock_data(),
            FOLDER => self.data.is_folder = !self.data.is_pipe,
            _ => {}
        }
        (self.listener)(Item::Feature {
            number: feature,
            bytes,
        })
    }

    /// `record` includes its header.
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
                let parts =
                    half_word(body, 4).and_then(|size| body.split_at_checked(size as usize));
                let (attribute, ids) = parts.ok_or_else(too_short)?;
                self.attribute(attribute, ids)?;
            }
            FEATURE => self.feature(word(body, 0).ok_or_else(too_short)?, &body[8..])?,
            time_conv::RECORD_TYPE => {
                let conversion = TimeConv::decode(record);
                self.data.time_conv = Some(conversion.ok_or(PerfDamage::BadTimeConv)?);
            }
            AUXTRACE_INFO => {
                self.data.trace = Some(match half_word(body, 0) {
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
                    word(body, 0).and_then(|size| body[8..].get(..size.try_into().ok()?));
                self.expand(compressed.ok_or_else(too_short)?)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Notes the record's time, and returns it with its place.
    fn timestamp(&mut self, kind: u32, record: &[u8]) -> Option<(u64, usize)> {
        // Where events differ, perf puts the id first in a sample and last in any other record.
        let id = word(
            record,
            if kind == SAMPLE {
                RECORD_HEADER_BYTES
            } else {
                record.len() - 8
            },
        );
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
        // Records that perf made up for what was already running have no time.
        let time = word(record, at?).filter(|time| time.cast_signed() > 0)?;
        let moment = Nanos(time.cast_signed());
        let span = self.data.span.get_or_insert(Interval::exactly(moment));
        *span = Interval {
            min: span.min.min(moment),
            max: span.max.max(moment),
        };
        Some((time, at?))
    }

    /// All compressed records together are one zstd stream of further records.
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
                match half_word(record, 0).filter(|_| record.len() >= RECORD_HEADER_BYTES) {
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
