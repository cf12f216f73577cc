//! A retimed copy of a perf.data file, with no more in it than Perfetto reads: one file, not
//! compressed, with the samples and what gives their addresses and tasks a name.

use std::io::{self, BufWriter, Seek, Write};

use super::{
    bytes::word,
    container::{FILE_HEADER_BYTES, SECTION_BYTES},
    events::PerfFormat,
    records::{COMM, FLAGS_AT, SAMPLE, USE_CLOCKID},
};
use crate::{
    base::{Result, error::PerfDamage},
    recording::file::temporary,
    trace::{source::Source, timing::Timing},
};

const MMAP: u32 = 1;
const MMAP2: u32 = 10;

fn put(words: &[u64], bytes: &mut Vec<u8>) {
    bytes.extend(words.iter().flat_map(|word| word.to_le_bytes()));
}

pub fn write(
    file: &PerfFormat,
    source: &Source,
    timing: &mut Timing,
    sink: &mut dyn Write,
) -> Result<()> {
    // The header has the size of the records.
    let mut records = BufWriter::new(temporary()?);
    file.records(source, |record, stamp| {
        if ![MMAP, COMM, SAMPLE, MMAP2].contains(&record.kind) {
            return Ok(());
        }
        let mut bytes = record.bytes.to_vec();
        if let Some((stamp, (_, at))) = stamp.zip(record.time) {
            bytes[at..at + 8].copy_from_slice(&timing.unsigned(&stamp)?.to_le_bytes());
        }
        Ok(records.write_all(&bytes)?)
    })?;
    let mut records = records.into_inner().map_err(io::Error::from)?;
    let record_bytes = records.stream_position()?;

    let attribute_bytes = file
        .kinds
        .iter()
        .map(|kind| kind.attribute.len())
        .max()
        .unwrap_or(0);
    let (mut ids, mut attributes) = (Vec::new(), Vec::new());
    for kind in &file.kinds {
        let mut attribute = kind.attribute.clone();
        let flags = word(&attribute, FLAGS_AT).ok_or(PerfDamage::ShortAttribute)? & !USE_CLOCKID;
        attribute[FLAGS_AT..FLAGS_AT + 8].copy_from_slice(&flags.to_le_bytes());
        attribute.resize(attribute_bytes, 0);
        attributes.extend(attribute);
        put(
            &[FILE_HEADER_BYTES + ids.len() as u64, kind.ids.len() as u64],
            &mut attributes,
        );
        ids.extend(&kind.ids);
    }
    let attributes_at = FILE_HEADER_BYTES + ids.len() as u64;
    let records_at = attributes_at + attributes.len() as u64;

    let mut features = file.features.clone();
    features.sort();
    let (mut table, mut bitmap) = (Vec::new(), 0);
    let mut at = records_at + record_bytes + SECTION_BYTES * features.len() as u64;
    for (number, bytes) in &features {
        put(&[at, bytes.len() as u64], &mut table);
        at += bytes.len() as u64;
        bitmap |= 1 << number;
    }

    let mut header = b"PERFILE2".to_vec();
    put(
        &[FILE_HEADER_BYTES, attribute_bytes as u64 + SECTION_BYTES],
        &mut header,
    );
    put(
        &[
            attributes_at,
            attributes.len() as u64,
            records_at,
            record_bytes,
            0,
            0,
        ],
        &mut header,
    );
    put(&[bitmap, 0, 0, 0], &mut header);
    sink.write_all(&[header, ids, attributes].concat())?;
    records.rewind()?;
    io::copy(&mut records, sink)?;
    sink.write_all(&table)?;
    for (_, bytes) in features {
        sink.write_all(&bytes)?;
    }
    Ok(())
}
