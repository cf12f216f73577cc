//! The two containers of perf's records: a file with sections, and a pipe with nothing but records.

use std::{
    fs::File,
    io::{BufReader, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use super::{
    bytes::{half_word, word},
    data::PerfData,
    records::{self, Contents, Listener, RECORD_HEADER_BYTES},
    time_conv,
};
use crate::base::{
    Result,
    error::{At, InjectObstacle, PerfDamage, PerfError, Place},
};

const PIPE_HEADER_BYTES: u64 = 16;
pub const FILE_HEADER_BYTES: u64 = 104;
/// Where the header keeps the offset and size of each section, and the bitmap of features.
const ATTRIBUTES_AT: u64 = 24;
pub const DATA_AT: u64 = 40;
const EVENT_TYPES_AT: u64 = 56;
const FEATURES_AT: usize = 72;
pub const SECTION_BYTES: u64 = 16;
const FEATURE_AUXTRACE: u64 = 18;
/// The most that is read into memory at once. It holds the trace index of a file of many terabytes.
const MAX_SECTION_BYTES: u64 = 64 << 20;

struct SectionReader<R> {
    reader: BufReader<R>,
    length: u64,
}

impl<R: Read + Seek> SectionReader<R> {
    fn new(mut reader: R) -> Result<Self> {
        Ok(Self {
            length: reader.seek(SeekFrom::End(0))?,
            reader: BufReader::new(reader),
        })
    }

    fn bytes(&mut self, (offset, size): (u64, u64), section: &'static str) -> Result<Vec<u8>> {
        if offset.checked_add(size).is_none_or(|end| end > self.length) {
            return Err(PerfDamage::SectionOutside { section }.into());
        }
        if size > MAX_SECTION_BYTES {
            let limit = MAX_SECTION_BYTES;
            return Err(PerfDamage::SectionTooLarge { section, limit }.into());
        }
        let mut bytes = Vec::new();
        self.reader.seek(SeekFrom::Start(offset))?;
        self.reader.by_ref().take(size).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// The offset and size stored at `at`. The offset is noted as one that an edit must keep right.
    fn section(&mut self, at: u64, data: &mut PerfData) -> Result<(u64, u64)> {
        let bytes = self.bytes((at, SECTION_BYTES), "a table of sections")?;
        let [offset, size] = [0, 8].map(|at| word(&bytes, at).unwrap_or_default());
        data.layout.offsets.push((at, offset));
        Ok((offset, size))
    }
}

/// Reads the whole file once, in constant memory.
///
/// If it is the head of a folder, its `path` leads to the other files. `listener` sees each item.
pub fn read(reader: impl Read + Seek, path: Option<&Path>, listener: Listener) -> Result<PerfData> {
    let mut source = SectionReader::new(reader)?;
    let length = source.length;
    let start = source.bytes((0, length.min(PIPE_HEADER_BYTES)), "its header")?;
    if start.starts_with(b"2ELIFREP") {
        return Err(PerfError::BigEndian.into());
    }
    if !start.starts_with(b"PERFILE2") {
        return Err(PerfError::NotPerfData.into());
    }
    let mut contents = Contents::new(listener);
    match word(&start, 8) {
        Some(PIPE_HEADER_BYTES) => {
            contents.data.is_pipe = true;
            scan(&mut source, PIPE_HEADER_BYTES, length, &mut contents)?;
        }
        Some(FILE_HEADER_BYTES) => file(&mut source, &mut contents)?,
        _ => return Err(PerfDamage::BadHeader.into()),
    }
    if contents.data.is_folder {
        contents.data.layout.obstacle = Some(InjectObstacle::Folder);
        for part in parts_beside(path)? {
            contents.begin_part();
            let mut source = SectionReader::new(File::open(&part)?)?;
            let length = source.length;
            scan(&mut source, 0, length, &mut contents)
                .at(|| Place::Input(part.display().to_string()))?;
        }
    }
    contents.finish()
}

/// `data.0`, `data.1` and so on, which hold nothing but records.
fn parts_beside(head: Option<&Path>) -> Result<Vec<PathBuf>> {
    let numbered = |number: u32| Some(head?.with_file_name(format!("data.{number}")));
    let parts: Vec<PathBuf> = (0..u32::MAX)
        .map_while(|number| numbered(number).filter(|part| part.is_file()))
        .collect();
    if parts.is_empty() {
        return Err(PerfError::MissingParts.into());
    }
    Ok(parts)
}

fn file<R: Read + Seek>(source: &mut SectionReader<R>, contents: &mut Contents) -> Result<()> {
    let header = source.bytes((0, FILE_HEADER_BYTES), "its header")?;
    let [entry_bytes, start, size] = [16, 40, 48].map(|at| word(&header, at).unwrap_or_default());
    let end = start.saturating_add(size);
    if size == 0 {
        return Err(PerfDamage::ZeroDataSize.into());
    }
    if start < FILE_HEADER_BYTES || end > source.length {
        return Err(PerfDamage::SectionOutside {
            section: "its data",
        }
        .into());
    }
    contents.data.layout.data_bytes = Some(size);
    source.section(EVENT_TYPES_AT, &mut contents.data)?;

    let (table, table_bytes) = source.section(ATTRIBUTES_AT, &mut contents.data)?;
    let attribute_bytes = entry_bytes
        .checked_sub(SECTION_BYTES)
        .ok_or(PerfDamage::BadAttributeSize(entry_bytes))?;
    for index in 0..table_bytes / entry_bytes {
        let at = table.saturating_add(index * entry_bytes);
        let attribute = source.bytes((at, attribute_bytes), "an event")?;
        let ids = source.section(at + attribute_bytes, &mut contents.data)?;
        contents.attribute(&attribute, &source.bytes(ids, "an event's ids")?)?;
    }

    let is_present =
        |feature: &u16| header[FEATURES_AT + usize::from(feature / 8)] >> (feature % 8) & 1 == 1;
    for (index, feature) in (0..).zip((0..256).filter(is_present).map(u64::from)) {
        let section = source.section(end + index * SECTION_BYTES, &mut contents.data)?;
        if section.0.saturating_add(section.1) > source.length {
            return Err(PerfDamage::SectionOutside {
                section: "a feature",
            }
            .into());
        }
        if feature == FEATURE_AUXTRACE {
            trace_index(
                section.0,
                &source.bytes(section, "the trace index")?,
                &mut contents.data,
            );
        } else if records::FEATURES.contains(&feature) {
            contents.feature(feature, &source.bytes(section, "a feature")?)?;
        }
    }
    scan(source, start, end, contents)
}

/// `HEADER_AUXTRACE`: a count, then the offset and size of each piece of trace.
fn trace_index(at: u64, index: &[u8], data: &mut PerfData) {
    let entries = index.get(8..).unwrap_or_default().chunks_exact(16);
    if word(index, 0).is_none_or(|count| count > entries.len() as u64) {
        data.layout.obstacle = Some(InjectObstacle::ForeignTraceIndex);
        return;
    }
    let offsets = (0..word(index, 0).unwrap_or(0)).zip(entries);
    data.layout.offsets.extend(
        offsets.filter_map(|(number, entry)| Some((at + 8 + 16 * number, word(entry, 0)?))),
    );
}

fn scan<R: Read + Seek>(
    source: &mut SectionReader<R>,
    mut at: u64,
    end: u64,
    contents: &mut Contents,
) -> Result<()> {
    let reader = &mut source.reader;
    reader.seek(SeekFrom::Start(at))?;
    let (mut record, mut insert_at) = (Vec::new(), None);
    while at < end {
        let cut_off = || PerfDamage::BadRecordSize { at };
        record.resize(RECORD_HEADER_BYTES, 0);
        reader.read_exact(&mut record).map_err(|_| cut_off())?;
        let (kind, size) = (
            half_word(&record, 0).unwrap_or_default(),
            records::size(&record).unwrap_or_default(),
        );
        if size < RECORD_HEADER_BYTES || size as u64 > end - at {
            return Err(cut_off().into());
        }
        record.resize(size, 0);
        reader.read_exact(&mut record[RECORD_HEADER_BYTES..])?;
        let payload =
            records::payload_bytes(kind, &record).filter(|&bytes| bytes <= end - at - size as u64);
        let payload = payload.ok_or_else(cut_off)?;
        reader.seek_relative(payload.cast_signed())?;

        if kind == time_conv::RECORD_TYPE {
            contents.data.layout.conversion(at, size as u64)?;
        }
        if !contents.data.is_pipe || !records::is_preamble(kind) {
            insert_at.get_or_insert(at);
        }
        contents.at = at;
        contents.record(kind, &record)?;
        at += size as u64 + payload;
    }
    contents.data.layout.insert_at = insert_at.unwrap_or(at);
    Ok(())
}
