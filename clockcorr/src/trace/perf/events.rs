//! Reads the kernel's records from a perf.data file with their times and CPUs, and describes each
//! sample in one line.

use std::{collections::HashMap, fmt::Write as _};

use byteorder::LittleEndian;
use linux_perf_event_reader::{
    Endianness, EventRecord, PerfEventAttr, RawData, RawEventRecord, RecordParseInfo, RecordType,
    SampleFormat,
};

use super::{
    bytes::u64_at,
    container,
    data::PerfData,
    records::{
        ARCHITECTURE, BUILD_IDS, EVENT_NAMES, Item, KernelRecord, RECORD_HEADER_BYTES, SAMPLE,
    },
    tasks::Tasks,
};
use crate::{
    base::{
        Result, TimeScale,
        error::{At, PerfError, Place},
    },
    trace::{
        source::Source,
        stamp::{Number, Stamp},
    },
};

/// The features (sections of metadata) that a copy for Perfetto needs.
const KEPT_FEATURES: [u64; 3] = [BUILD_IDS, ARCHITECTURE, EVENT_NAMES];
/// The most attributes in a file: several times the number of a kernel's tracepoints.
const MAX_EVENT_TYPES: usize = 1 << 14;

/// One of the events that perf was asked to sample.
pub struct EventType {
    /// Its `struct perf_event_attr`.
    pub attribute: Vec<u8>,
    /// The little-endian 64-bit ids by which records refer to it.
    pub ids: Vec<u8>,
    layout: RecordParseInfo,
}

/// An open perf.data file, with what a first pass over it has found.
pub struct PerfFormat {
    /// The file's bytes, without gzip.
    file: Source,
    pub(super) data: PerfData,
    /// The clock and unit of its timestamps.
    scale: TimeScale,
    pub(super) event_types: Vec<EventType>,
    /// The index in `event_types` for each event id.
    type_by_id: HashMap<u64, usize>,
    /// The number and contents of each of [`KEPT_FEATURES`] that the file has.
    pub(super) features: Vec<(u64, Vec<u8>)>,
    tasks: Tasks,
}

/// Returns how to parse the records of the event that `attribute` describes.
fn layout(attribute: &[u8]) -> Result<RecordParseInfo> {
    let (attribute, _) = PerfEventAttr::parse::<_, LittleEndian>(attribute)
        .map_err(|cause| PerfError::BadAttribute { cause })?;
    let mut layout = RecordParseInfo::new(&attribute, Endianness::LittleEndian);
    // The later fields of a sample vary in length, and are not needed.
    layout.sample_format &= SampleFormat::IDENTIFIER
        | SampleFormat::IP
        | SampleFormat::TID
        | SampleFormat::TIME
        | SampleFormat::ADDR
        | SampleFormat::ID
        | SampleFormat::STREAM_ID
        | SampleFormat::CPU;
    Ok(layout)
}

impl PerfFormat {
    pub fn open(source: &Source) -> Result<Self> {
        let file = source.seekable()?;
        let (mut event_types, mut features, mut tasks) = (Vec::new(), Vec::new(), Tasks::default());
        let data = container::read(file.stored(), source.path(), &mut |item| {
            match item {
                Item::Attribute { attribute, ids } => {
                    if event_types.len() >= MAX_EVENT_TYPES {
                        return Err(PerfError::TooManyEvents {
                            limit: MAX_EVENT_TYPES,
                        }
                        .into());
                    }
                    event_types.push(EventType {
                        attribute: attribute.to_vec(),
                        ids: ids.to_vec(),
                        layout: layout(attribute)?,
                    });
                }
                Item::Feature { number, bytes } if KEPT_FEATURES.contains(&number) => {
                    features.retain(|(known, _)| *known != number);
                    features.push((number, bytes.to_vec()));
                }
                Item::Record(record) => tasks.learn(&record),
                Item::Feature { .. } => {}
            }
            Ok(())
        })?;
        let mut type_by_id = HashMap::new();
        for (index, event) in event_types.iter().enumerate() {
            type_by_id.extend(
                event
                    .ids
                    .as_chunks()
                    .0
                    .iter()
                    .map(|id| (u64::from_le_bytes(*id), index)),
            );
        }
        let scale = TimeScale::nanoseconds(data.clock()?);
        Ok(Self {
            file,
            data,
            scale,
            event_types,
            type_by_id,
            features,
            tasks,
        })
    }

    /// Passes on each of the kernel's records, with its stamp if it has a time.
    pub(super) fn records(
        &self,
        source: &Source,
        mut take: impl FnMut(&KernelRecord, Option<Stamp>) -> Result<()>,
    ) -> Result<()> {
        container::read(self.file.stored(), source.path(), &mut |item| {
            let Item::Record(record) = item else {
                return Ok(());
            };
            let stamp = record.time.map(|(time, _)| Stamp {
                reading: Some(self.scale),
                cpu: self.cpu_of(&record),
                ..Stamp::bare(Number::whole(time))
            });
            take(&record, stamp).at(|| Place::Byte(record.at))
        })?;
        Ok(())
    }

    /// Returns the index of a record's event in `event_types`, and the record in the form that
    /// `linux-perf-event-reader` parses. A record with no known id is taken for the first event's.
    fn raw<'a>(&self, record: &KernelRecord<'a>) -> (usize, RawEventRecord<'a>) {
        let body = &record.bytes[RECORD_HEADER_BYTES..];
        let id_offsets = self.event_types[0].layout.id_parse_info;
        let id_at = if record.kind == SAMPLE {
            id_offsets
                .sample_record_id_offset_from_start
                .map(usize::from)
        } else {
            id_offsets
                .nonsample_record_id_offset_from_end
                .and_then(|back| body.len().checked_sub(back.into()))
        };
        let id = id_at.and_then(|at| u64_at(body, at));
        let index = id
            .and_then(|id| self.type_by_id.get(&id).copied())
            .unwrap_or(0);
        let raw = RawEventRecord::new(
            RecordType(record.kind),
            0,
            RawData::Single(body),
            self.event_types[index].layout,
        );
        (index, raw)
    }

    /// Whether the samples of this record's event have a field for their time.
    pub(super) fn has_time_field(&self, record: &KernelRecord) -> bool {
        let layout = self.event_types[self.raw(record).0].layout;
        layout.sample_format.contains(SampleFormat::TIME)
    }

    fn cpu_of(&self, record: &KernelRecord) -> Option<u16> {
        self.raw(record).1.common_data().ok()?.cpu?.try_into().ok()
    }

    /// Describes a sample as `event: task pid/tid [cpu] address`. `events` has the name of each
    /// event type.
    pub(super) fn describe(&self, record: &KernelRecord, events: &[String]) -> Result<String> {
        let (index, raw) = self.raw(record);
        let Ok(EventRecord::Sample(sample)) = raw.parse() else {
            return Err(PerfError::ShortSample.into());
        };
        let mut text = format!("{}:", events.get(index).map_or("sample", String::as_str));
        if let Some((process, task)) = sample.pid.zip(sample.tid) {
            let name = self.tasks.name(task, sample.timestamp.unwrap_or(0));
            let unknown = if task == 0 { "swapper" } else { "?" };
            let _ = write!(text, " {} {process}/{task}", name.unwrap_or(unknown));
        }
        if let Some(cpu) = sample.cpu {
            let _ = write!(text, " [{cpu:03}]");
        }
        if let Some(address) = sample.ip {
            let _ = write!(text, " {address:x}");
        }
        Ok(text)
    }
}
