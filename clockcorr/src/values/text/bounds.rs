//! Copies a table with its timestamps replaced, and with their bounds in a new last column.

use std::io::{Read, Write};

use super::{
    find::ColumnFinder,
    rows::{Record, Role, each_table_record, without_ending},
};
use crate::{
    base::{
        Result,
        error::TextError,
        timestamp::{ParsedValue, ValueReader},
    },
    recording::delimited::{Delimiter, Splitter},
};

/// Copies `input` to `output`. For each timestamp, `convert` appends its replacement and returns its bound.
pub fn add_bound_column(
    input: impl Read,
    output: &mut dyn Write,
    finder: ColumnFinder,
    reader: ValueReader,
    heading: &str,
    mut convert: impl FnMut(ParsedValue, &mut Vec<u8>) -> Result<Option<u64>>,
) -> Result<()> {
    let mut column = NewColumn {
        stated_delimiter: finder.stated_delimiter(),
        headings: None,
    };
    let (heading, mut digits) = (as_text(heading), itoa::Buffer::new());
    each_table_record(input, output, finder, reader, |record, copy| {
        let (copied, cell) = match &record.role {
            Role::Other => {
                copy.extend(record.bytes);
                return Ok(());
            }
            Role::Header => {
                column.take_header(record.cells, &heading)?;
                (0, heading.as_str())
            }
            Role::Rule => (0, "---"),
            Role::Row(None) => (0, ""),
            Role::Row(Some((place, value))) => {
                copy.extend(&record.bytes[..place.start]);
                let bound_ns = convert(*value, copy)?;
                (place.end, bound_ns.map_or("", |ns| digits.format(ns)))
            }
        };
        column.append(&record, copied, cell, copy)
    })
}

/// A spreadsheet takes a cell that begins with one of these signs for a formula, unless an apostrophe comes
/// first.
fn as_text(heading: &str) -> String {
    if heading.starts_with(['=', '+', '-', '@']) {
        format!("'{heading}")
    } else {
        heading.to_owned()
    }
}

struct NewColumn {
    stated_delimiter: Option<Delimiter>,
    /// How many cells come before the new one. It is `None` where there is no header or blanks separate the
    /// columns, and the new cell then follows each row's last.
    headings: Option<usize>,
}

impl NewColumn {
    fn take_header(&mut self, cells: &Splitter, heading: &str) -> Result<(), TextError> {
        let is_namesake = |cell: &[u8]| cell.trim_ascii().eq_ignore_ascii_case(heading.as_bytes());
        if cells.cells().any(is_namesake) {
            return Err(TextError::HeadingTaken(heading.to_owned()));
        }
        let ends_empty = cells.cells().last().is_some_and(<[u8]>::is_empty);
        self.headings = match cells.delimiter() {
            Delimiter::Blanks => None,
            // The bar that closes a row of Markdown stays at its end.
            Delimiter::Byte(b'|') if ends_empty => Some(cells.count() - 1),
            Delimiter::Byte(_) => Some(cells.count()),
        };
        Ok(())
    }

    /// Appends the rest of a record, of which so many bytes have been `copied`, with the new `cell` in it.
    fn append(&self, record: &Record, copied: usize, cell: &str, copy: &mut Vec<u8>) -> Result<()> {
        let (bytes, cells) = (record.bytes, record.cells);
        let (count, headings) = (cells.count(), self.headings.unwrap_or(cells.count()));
        let is_empty = |index| {
            cells
                .cell(index)
                .is_some_and(|cell| cell.trim_ascii().is_empty())
        };
        if !(headings..count).all(is_empty) {
            return Err(TextError::MoreCellsThanHeadings {
                cells: count,
                headings,
            }
            .into());
        }
        let last = headings.checked_sub(1).and_then(|index| cells.place(index));
        let end = last
            .map_or(without_ending(bytes).len(), |last| last.end)
            .max(copied);
        copy.extend(&bytes[copied..end]);

        let delimiter = match (self.stated_delimiter, cells.delimiter()) {
            (None, _) if record.is_one_column && count <= 1 => b',',
            (_, Delimiter::Byte(byte)) => byte,
            (_, Delimiter::Blanks) => b' ',
        };
        // A short row gets the cells that it lacks, so that the bound is under its heading.
        copy.resize(copy.len() + 1 + headings.saturating_sub(count), delimiter);

        let mut places = (0..count).filter_map(|index| cells.place(index));
        let are_all_quoted = places.all(|place| bytes[place].starts_with(b"\""));
        let is_special = |byte: u8| byte == delimiter || b"\"\t\r\n".contains(&byte);
        // Between blanks, an empty cell would leave the row's last word to be taken for the bound.
        let would_vanish = cell.is_empty() && delimiter == b' ';
        if are_all_quoted || would_vanish || cell.bytes().any(is_special) {
            write!(copy, "\"{}\"", cell.replace('"', "\"\""))?;
        } else {
            copy.extend(cell.as_bytes());
        }
        copy.extend(&bytes[end..]);
        Ok(())
    }
}
