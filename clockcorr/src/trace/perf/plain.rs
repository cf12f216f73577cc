//! Writes a reduced copy of a perf.data file for Perfetto, with its times converted to another
//! clock.
//!
//! The copy is one uncompressed file with the samples, and the records and features that give names
//! to their addresses and tasks. Its parts are, in order: header, event ids, attributes, records,
//! table of features, features.

use std::io::{self, BufWriter, Seek, Write};

use super::{
    bytes::u64_at,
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

fn put_u64s(numbers: &[u64], bytes: &mut Vec<u8>) {
    bytes.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
}

pub fn write(
    file: &PerfFormat,
    source: &Source,
    timing: &mut Timing,
    sink: &mut dyn Write,
) -> Result<()> {
    // The header holds the total size of the records, so they go to a temporary file first.
    let mut records = BufWriter::new(temporary()?);
    file.records(source, |record, stamp| {
        let is_timed_sample = record.kind == SAMPLE && stamp.is_some();
        if !is_timed_sample && ![MMAP, COMM, MMAP2].contains(&record.kind) {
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
        .event_types
        .iter()
        .map(|event| event.attribute.len())
        .max()
        .unwrap_or(0);
    let (mut ids, mut attributes) = (Vec::new(), Vec::new());
    for event in &file.event_types {
        let mut attribute = event.attribute.clone();
        // The converted times are no longer on the clock that the attribute names.
        let flags = u64_at(&attribute, FLAGS_AT).ok_or(PerfDamage::ShortAttribute)? & !USE_CLOCKID;
        attribute[FLAGS_AT..FLAGS_AT + 8].copy_from_slice(&flags.to_le_bytes());
        attribute.resize(attribute_bytes, 0);
        attributes.extend(attribute);
        put_u64s(
            &[FILE_HEADER_BYTES + ids.len() as u64, event.ids.len() as u64],
            &mut attributes,
        );
        ids.extend(&event.ids);
    }
    let attributes_at = FILE_HEADER_BYTES + ids.len() as u64;
    let records_at = attributes_at + attributes.len() as u64;

    let mut features = file.features.clone();
    features.sort();
    let (mut table, mut bitmap) = (Vec::new(), 0);
    let mut at = records_at + record_bytes + SECTION_BYTES * features.len() as u64;
    for (number, bytes) in &features {
        put_u64s(&[at, bytes.len() as u64], &mut table);
        at += bytes.len() as u64;
        bitmap |= 1 << number;
    }

    let mut header = b"PERFILE2".to_vec();
    put_u64s(
        &[FILE_HEADER_BYTES, attribute_bytes as u64 + SECTION_BYTES],
        &mut header,
    );
    put_u64s(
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
    put_u64s(&[bitmap, 0, 0, 0], &mut header);
    sink.write_all(&[header, ids, attributes].concat())?;
    records.rewind()?;
    io::copy(&mut records, sink)?;
    sink.write_all(&table)?;
    for (_, bytes) in features {
        sink.write_all(&bytes)?;
    }
    Ok(())
}
