//! Copies a perf.data file with one new `TIME_CONV` record in place of any that it had. The record
//! tells perf how to convert the CPU's counter to the time of the samples.
//!
//! The record goes first: the jitdump reader needs it before the dump's `MMAP`, and the Arm SPE and
//! `CoreSight` decoders copy it when they meet `AUXTRACE_INFO`.

use std::io::{self, Read, Seek, SeekFrom, Write};

use super::{container::DATA_AT, data::PerfData, time_conv::TimeConv};
use crate::{
    base::{
        Result,
        error::{PerfDamage, PerfError},
    },
    conversion::Triple,
};

/// Replaces `removed` bytes at offset `at` of the original file with `inserted`.
struct Edit {
    at: u64,
    removed: u64,
    inserted: Vec<u8>,
}

/// Writes the copy, whose record holds the multiplier, shift and offset of `triple`. Every file
/// offset in the copy is corrected. `data` must have been read from `source`.
pub fn inject(
    mut source: impl Read + Seek,
    data: &PerfData,
    triple: Triple,
    sink: &mut impl Write,
) -> Result<()> {
    let layout = &data.layout;
    if let Some(obstacle) = layout.obstacle {
        return Err(PerfError::CannotInject(obstacle).into());
    }
    let record = TimeConv::encode(triple, data.clock()?);
    let added = record.len() as u64;
    let removed_before = |offset: u64| -> u64 {
        layout
            .time_convs
            .iter()
            .take_while(|(at, _)| *at < offset)
            .map(|(_, size)| size)
            .sum()
    };
    let set_u64 = |at: u64, value: u64| Edit {
        at,
        removed: 8,
        inserted: value.to_le_bytes().into(),
    };
    let moved = layout
        .offsets
        .iter()
        .filter(|(_, offset)| *offset >= layout.insert_at);
    let mut edits: Vec<Edit> = moved
        .map(|&(at, offset)| {
            set_u64(
                at,
                offset
                    .wrapping_add(added)
                    .wrapping_sub(removed_before(offset)),
            )
        })
        .collect();
    edits.extend(
        layout
            .data_bytes
            .map(|size| set_u64(DATA_AT + 8, size + added - removed_before(u64::MAX))),
    );
    edits.extend(layout.time_convs.iter().map(|&(at, removed)| Edit {
        at,
        removed,
        inserted: Vec::new(),
    }));
    edits.push(Edit {
        at: layout.insert_at,
        removed: 0,
        inserted: record,
    });
    edits.sort_by_key(|edit| (edit.at, edit.removed));

    let mut position = source.seek(SeekFrom::Start(0))?;
    for Edit {
        at,
        removed,
        inserted,
    } in edits
    {
        let unchanged = at
            .checked_sub(position)
            .ok_or(PerfDamage::SectionsOverlap)?;
        io::copy(&mut source.by_ref().take(unchanged), sink)?;
        sink.write_all(&inserted)?;
        position = source.seek(SeekFrom::Start(at + removed))?;
    }
    io::copy(&mut source, sink)?;
    Ok(())
}
