//! Walks the layout of a perf.data file, and hands its attributes, features and records to a
//! [`RecordParser`].
//!
//! perf writes a file with a header and sections, or a stream of nothing but records (a pipe), or a
//! folder in which such a file, the head, has more records beside it in `data.0`, `data.1`...

use std::{
    fs::File,
    io::{BufReader, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use super::{
    bytes::{u32_at, u64_at},
    data::PerfData,
    records::{self, Listener, RECORD_HEADER_BYTES, RecordParser},
    time_conv,
};
use crate::base::{
    Result,
    error::{At, InjectObstacle, PerfDamage, PerfError, Place},
};

const PIPE_HEADER_BYTES: u64 = 16;
pub const FILE_HEADER_BYTES: u64 = 104;
/// This offset and the next two are those of the header's (offset, size) pair for a section.
const ATTRIBUTES_AT: u64 = 24;
#[cfg(feature = "cli")]
pub const DATA_AT: u64 = 40;
const EVENT_TYPES_AT: u64 = 56;
/// The offset of the header's bitmap of features, which are optional sections after the data.
const FEATURES_AT: usize = 72;
/// The size of an (offset, size) pair.
pub const SECTION_BYTES: u64 = 16;
const FEATURE_AUXTRACE: u64 = 18;
/// The largest section that is read into memory. The index of a hardware trace of many terabytes
/// fits.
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

    /// Reads a range of the file. `section` names the range in an error.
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

    /// Reads the (offset, size) pair at `at`, and notes the offset as one that `inject` must
    /// correct.
    fn section(&mut self, at: u64, data: &mut PerfData) -> Result<(u64, u64)> {
        let bytes = self.bytes((at, SECTION_BYTES), "a table of sections")?;
        let [offset, size] = [0, 8].map(|at| u64_at(&bytes, at).unwrap_or_default());
        data.layout.offsets.push((at, offset));
        Ok((offset, size))
    }
}

/// Reads the whole file once, in bounded memory. `listener` sees each item, and an error from it
/// ends the reading.
///
/// `path` is needed only for the head of a folder, to find the other files.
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
    let mut parser = RecordParser::new(listener);
    match u64_at(&start, 8) {
        Some(PIPE_HEADER_BYTES) => {
            parser.data.is_pipe = true;
            read_records(&mut source, PIPE_HEADER_BYTES, length, &mut parser)?;
        }
        Some(FILE_HEADER_BYTES) => read_sections(&mut source, &mut parser)?,
        _ => return Err(PerfDamage::BadHeader.into()),
    }
    if parser.data.is_folder {
        parser.data.layout.obstacle = Some(InjectObstacle::Folder);
        for part in parts_beside(path)? {
            parser.begin_part();
            let mut source = SectionReader::new(File::open(&part)?)?;
            let length = source.length;
            read_records(&mut source, 0, length, &mut parser)
                .at(|| Place::Input(part.display().to_string()))?;
        }
    }
    parser.finish()
}

/// Lists the files `data.0`, `data.1`... beside the head of a folder. They hold nothing but
/// records.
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

/// Reads a file that is not a pipe: its attributes, then its features, then its records.
fn read_sections<R: Read + Seek>(
    source: &mut SectionReader<R>,
    parser: &mut RecordParser,
) -> Result<()> {
    let header = source.bytes((0, FILE_HEADER_BYTES), "its header")?;
    let [entry_bytes, start, size] = [16, 40, 48].map(|at| u64_at(&header, at).unwrap_or_default());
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
    parser.data.layout.data_bytes = Some(size);
    source.section(EVENT_TYPES_AT, &mut parser.data)?;

    let (table, table_bytes) = source.section(ATTRIBUTES_AT, &mut parser.data)?;
    let attribute_bytes = entry_bytes
        .checked_sub(SECTION_BYTES)
        .ok_or(PerfDamage::BadAttributeSize(entry_bytes))?;
    for index in 0..table_bytes / entry_bytes {
        let at = table.saturating_add(index * entry_bytes);
        let attribute = source.bytes((at, attribute_bytes), "an event")?;
        let ids = source.section(at + attribute_bytes, &mut parser.data)?;
        parser.attribute(&attribute, &source.bytes(ids, "an event's ids")?)?;
    }

    let is_present =
        |feature: &u16| header[FEATURES_AT + usize::from(feature / 8)] >> (feature % 8) & 1 == 1;
    for (index, feature) in (0..).zip((0..256).filter(is_present).map(u64::from)) {
        let section = source.section(end + index * SECTION_BYTES, &mut parser.data)?;
        if section.0.saturating_add(section.1) > source.length {
            return Err(PerfDamage::SectionOutside {
                section: "a feature",
            }
            .into());
        }
        if feature == FEATURE_AUXTRACE {
            note_trace_index(
                section.0,
                &source.bytes(section, "the trace index")?,
                &mut parser.data,
            );
        } else if records::FEATURES.contains(&feature) {
            parser.feature(feature, &source.bytes(section, "a feature")?)?;
        }
    }
    read_records(source, start, end, parser)
}

/// Notes the offsets in the feature `HEADER_AUXTRACE`, which is at offset `at`. The feature is a
/// count, then an (offset, size) pair for each piece of hardware trace.
fn note_trace_index(at: u64, index: &[u8], data: &mut PerfData) {
    let entries = index.get(8..).unwrap_or_default().chunks_exact(16);
    if u64_at(index, 0).is_none_or(|count| count > entries.len() as u64) {
        data.layout.obstacle = Some(InjectObstacle::ForeignTraceIndex);
        return;
    }
    let offsets = (0..u64_at(index, 0).unwrap_or(0)).zip(entries);
    data.layout.offsets.extend(
        offsets.filter_map(|(number, entry)| Some((at + 8 + 16 * number, u64_at(entry, 0)?))),
    );
}

/// Reads the records from offset `at` to offset `end`.
fn read_records<R: Read + Seek>(
    source: &mut SectionReader<R>,
    mut at: u64,
    end: u64,
    parser: &mut RecordParser,
) -> Result<()> {
    let reader = &mut source.reader;
    reader.seek(SeekFrom::Start(at))?;
    let (mut record, mut insert_at) = (Vec::new(), None);
    while at < end {
        let cut_off = || PerfDamage::BadRecordSize { at };
        record.resize(RECORD_HEADER_BYTES, 0);
        reader.read_exact(&mut record).map_err(|_| cut_off())?;
        let (kind, size) = (
            u32_at(&record, 0).unwrap_or_default(),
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
            parser.data.layout.add_time_conv(at, size as u64)?;
        }
        if !parser.data.is_pipe || !records::is_preamble(kind) {
            insert_at.get_or_insert(at);
        }
        parser.at = at;
        parser.record(kind, &record)?;
        at += size as u64 + payload;
    }
    parser.data.layout.insert_at = insert_at.unwrap_or(at);
    Ok(())
}
