//! The samples of a perf.data file, as the events of a trace.

use std::{collections::HashMap, fmt::Write as _, fs::File};

use byteorder::LittleEndian;
use linux_perf_event_reader::{
    Endianness, EventRecord, PerfEventAttr, RawData, RawEventRecord, RecordParseInfo, RecordType,
    SampleFormat,
};

use super::{
    bytes::word,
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

/// In the order of their numbers, which is that of a file.
const KEPT_FEATURES: [u64; 3] = [BUILD_IDS, ARCHITECTURE, EVENT_NAMES];
/// Every tracepoint of a kernel, several times over.
const MAX_KINDS: usize = 1 << 14;

/// One of the events that perf was asked to sample.
pub struct Kind {
    pub attribute: Vec<u8>,
    pub ids: Vec<u8>,
    layout: RecordParseInfo,
}

pub struct PerfFormat {
    file: File,
    pub(super) data: PerfData,
    reading: TimeScale,
    pub(super) kinds: Vec<Kind>,
    kind_by_id: HashMap<u64, usize>,
    pub(super) features: Vec<(u64, Vec<u8>)>,
    tasks: Tasks,
}

fn layout(attribute: &[u8]) -> Result<RecordParseInfo> {
    let (attribute, _) = PerfEventAttr::parse::<_, LittleEndian>(attribute)
        .map_err(|cause| PerfError::BadAttribute { cause })?;
    let mut layout = RecordParseInfo::new(&attribute, Endianness::LittleEndian);
    // What comes after these has lengths of its own, and is not needed.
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
        let (mut kinds, mut features, mut tasks) = (Vec::new(), Vec::new(), Tasks::default());
        let data = container::read(&file, source.path(), &mut |item| {
            match item {
                Item::Attribute { attribute, ids } => {
                    if kinds.len() >= MAX_KINDS {
                        return Err(PerfError::TooManyEvents { limit: MAX_KINDS }.into());
                    }
                    kinds.push(Kind {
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
        let mut kind_by_id = HashMap::new();
        for (index, kind) in kinds.iter().enumerate() {
            kind_by_id.extend(
                kind.ids
                    .as_chunks()
                    .0
                    .iter()
                    .map(|id| (u64::from_le_bytes(*id), index)),
            );
        }
        let reading = TimeScale::nanoseconds(data.clock()?);
        Ok(Self {
            file,
            data,
            reading,
            kinds,
            kind_by_id,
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
        container::read(&self.file, source.path(), &mut |item| {
            let Item::Record(record) = item else {
                return Ok(());
            };
            let stamp = record.time.map(|(time, _)| Stamp {
                reading: Some(self.reading),
                cpu: self.cpu_of(&record),
                ..Stamp::bare(Number::whole(time))
            });
            take(&record, stamp).at(|| Place::Byte(record.at))
        })?;
        Ok(())
    }

    /// Which of the kinds a sample is of, and the record as the library reads it.
    fn raw<'a>(&self, record: &KernelRecord<'a>) -> (usize, RawEventRecord<'a>) {
        let body = &record.bytes[RECORD_HEADER_BYTES..];
        let places = self.kinds[0].layout.id_parse_info;
        let id_at = if record.kind == SAMPLE {
            places.sample_record_id_offset_from_start.map(usize::from)
        } else {
            places
                .nonsample_record_id_offset_from_end
                .and_then(|back| body.len().checked_sub(back.into()))
        };
        let id = id_at.and_then(|at| word(body, at));
        let index = id
            .and_then(|id| self.kind_by_id.get(&id).copied())
            .unwrap_or(0);
        let raw = RawEventRecord::new(
            RecordType(record.kind),
            0,
            RawData::Single(body),
            self.kinds[index].layout,
        );
        (index, raw)
    }

    fn cpu_of(&self, record: &KernelRecord) -> Option<u16> {
        self.raw(record).1.common_data().ok()?.cpu?.try_into().ok()
    }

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
