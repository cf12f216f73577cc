//! The samples of a perf.data file, as the events of a trace.

use std::{collections::HashMap, fmt::Write as _, fs::File, io::Write};

use byteorder::LittleEndian;
use linux_perf_event_reader::{
    Endianness, EventRecord, PerfEventAttr, RawData, RawEventRecord, RecordParseInfo, RecordType,
    SampleFormat,
};

use super::{
    PerfData, fit, half_word, plain,
    records::{EVENT_NAMES, Item, KernelRecord, RECORD_HEADER_BYTES, SAMPLE},
    tasks::{Tasks, text_of},
    word,
};
use crate::{
    base::{
        Error, Result, TimeScale, TimeUnit,
        error::untyped::{Context, bail, ensure},
    },
    evidence::Evidence,
    trace::{
        format::{BootMatch, Event, Format, FormatInfo, Position, Remainder, Visit},
        perfetto::Archive,
        source::Source,
        stamp::{Number, Stamp},
        timing::Timing,
    },
};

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
    data: PerfData,
    reading: TimeScale,
    pub(super) kinds: Vec<Kind>,
    kind_by_id: HashMap<u64, usize>,
    pub(super) features: Vec<(u64, Vec<u8>)>,
    tasks: Tasks,
}

/// Reads the file, and ends at the first error of `take`.
fn each_item(
    file: &File,
    source: &Source,
    mut take: impl FnMut(Item) -> Result<()>,
) -> Result<PerfData> {
    let mut failure = None;
    let data = super::read(file, source.path(), &mut |item| {
        take(item).map_err(|error| {
            failure = Some(error);
            Error::Input(String::new())
        })
    });
    failure.map_or_else(|| Ok(data?), Err)
}

fn layout(attribute: &[u8]) -> Result<RecordParseInfo> {
    let (attribute, _) =
        PerfEventAttr::parse::<_, LittleEndian>(attribute).context("an event makes no sense")?;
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

/// `HEADER_EVENT_DESC`: for each event its attribute, the number of its ids, its name and the ids.
fn event_names(feature: &[u8]) -> Option<Vec<String>> {
    let (count, attribute_bytes) = (half_word(feature, 0)?, half_word(feature, 4)? as usize);
    let mut names = Vec::new();
    let mut at = 8;
    for _ in 0..count {
        at += attribute_bytes;
        let (ids, length) = (
            half_word(feature, at)? as usize,
            half_word(feature, at + 4)? as usize,
        );
        names.push(text_of(feature.get(at + 8..at + 8 + length)?));
        at += 8 + length + 8 * ids;
    }
    Some(names)
}

impl PerfFormat {
    pub fn open(source: &Source) -> Result<Self> {
        let file = source.seekable()?;
        let (mut kinds, mut features, mut tasks) = (Vec::new(), Vec::new(), Tasks::default());
        let data = each_item(&file, source, |item| {
            match item {
                Item::Attribute { attribute, ids } => {
                    ensure!(
                        kinds.len() < MAX_KINDS,
                        "it has more than {MAX_KINDS} kinds of event"
                    );
                    kinds.push(Kind {
                        attribute: attribute.to_vec(),
                        ids: ids.to_vec(),
                        layout: layout(attribute)?,
                    });
                }
                Item::Feature { number, bytes } if plain::FEATURES.contains(&number) => {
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
        each_item(&self.file, source, |item| {
            let Item::Record(record) = item else {
                return Ok(());
            };
            let stamp = record.time.map(|(time, _)| Stamp {
                reading: Some(self.reading),
                cpu: self.cpu_of(&record),
                ..Stamp::bare(Number::whole(time))
            });
            take(&record, stamp).context(Position::Byte(record.at))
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

    fn describe(&self, record: &KernelRecord, events: &[String]) -> Result<String> {
        let (index, raw) = self.raw(record);
        let Ok(EventRecord::Sample(sample)) = raw.parse() else {
            bail!("a sample is too short for its contents");
        };
        let mut text = format!("{}:", events.get(index).map_or("sample", String::as_str));
        if let Some((process, task)) = sample.pid.zip(sample.tid) {
            let name = self.tasks.name(task, sample.timestamp.unwrap_or(0));
            let unknown = if task == 0 { "swapper" } else { "?" };
            write!(text, " {} {process}/{task}", name.unwrap_or(unknown))?;
        }
        if let Some(cpu) = sample.cpu {
            write!(text, " [{cpu:03}]")?;
        }
        if let Some(address) = sample.ip {
            write!(text, " {address:x}")?;
        }
        Ok(text)
    }
}

impl Format for PerfFormat {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "perf.data",
            usual: None,
            clocks: &[],
            unit: Some(TimeUnit::Nanoseconds),
        }
    }

    fn events(&self, source: &Source, visit: Visit) -> Result<Remainder> {
        let feature = self
            .features
            .iter()
            .find(|(number, _)| *number == EVENT_NAMES);
        let events = feature
            .and_then(|(_, bytes)| event_names(bytes))
            .unwrap_or_default();
        self.records(source, |record, stamp| {
            if record.kind != SAMPLE {
                return Ok(());
            }
            let stamp = stamp.context("a sample has no time: give `perf record` -T")?;
            let text = self.describe(record, &events)?;
            visit(Event::described(stamp, text.as_bytes()))
        })?;
        Ok(Remainder::default())
    }

    fn rewrite(&self, _: &Source, _: &mut Timing, _: &mut dyn Write) -> Result<()> {
        bail!(
            "a perf.data file cannot be retimed: retime what `perf script --ns` prints of it, or merge it"
        )
    }

    fn boot_match(&self, _: &Source, evidence: &Evidence) -> Result<BootMatch> {
        let signs = fit::signs_of_other_boot(&self.data, evidence, None);
        Ok(if signs.is_empty() {
            BootMatch::Unknown
        } else {
            BootMatch::OtherBoot(signs.join("; "))
        })
    }

    fn import(&self, source: &Source, timing: &mut Timing, archive: &mut Archive) -> Result<bool> {
        // Perfetto would take its samples for the first machine's.
        if timing.further_machine().is_some() {
            return Ok(false);
        }
        archive.add_unless_empty("perf.data", b"", |member| {
            plain::write(self, source, timing, member)
        })?;
        Ok(false)
    }
}
