//! Tells the header and the rows of a table from its titles, comments and rules.
//!
//! Which line is the header shows only at the first timestamp, so the lines before that are held back.

use std::{
    io::{Read, Write},
    ops::Range,
};

use super::{
    MAX_LINE_BYTES,
    cell::value_in,
    column::{Found, each_found},
    find::{Column, ColumnFinder, ColumnPosition},
};
use crate::{
    base::{
        Result,
        error::TextError,
        timestamp::{ParsedValue, ValueReader},
    },
    recording::delimited::{self, Delimiter, Splitter, cell_text, number},
};

/// What a record is to its table.
pub enum Role {
    Header,
    /// A ruled line, such as `---|---`.
    Rule,
    /// A row, with the byte range and the value of its timestamp unless that cell is empty.
    Row(Option<(Range<usize>, ParsedValue)>),
    Other,
}

/// A record of a table, with its line ending.
pub struct Record<'a> {
    pub bytes: &'a [u8],
    pub cells: &'a Splitter,
    pub role: Role,
    /// The table has only the column of timestamps, so it shows no delimiter.
    pub is_one_column: bool,
}

/// Calls `answer` with each record, and a buffer to which it appends the record's output.
pub fn each_table_record(
    input: impl Read,
    output: &mut dyn Write,
    finder: ColumnFinder,
    reader: ValueReader,
    answer: impl FnMut(Record, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    let mut table = Table {
        column: finder.column.clone(),
        held: Some(Vec::new()),
        held_bytes: 0,
        cells: Splitter::words(),
        position: None,
        is_one_column: false,
        answer,
    };
    each_found(
        input,
        output,
        finder,
        reader,
        |record, found, position, copy| table.push(record, found, position, copy),
    )?;
    let mut rest = Vec::new();
    table.release(None, &mut rest)?;
    Ok(output.write_all(&rest)?)
}

struct Table<F> {
    column: Column,
    /// The records that are held back, and whether each has the column's heading. It is `None` once they have
    /// been passed on.
    held: Option<Vec<(Vec<u8>, bool)>>,
    held_bytes: usize,
    cells: Splitter,
    position: Option<ColumnPosition>,
    is_one_column: bool,
    answer: F,
}

impl<F: FnMut(Record, &mut Vec<u8>) -> Result<()>> Table<F> {
    fn push(
        &mut self,
        record: &[u8],
        found: Found,
        position: Option<ColumnPosition>,
        copy: &mut Vec<u8>,
    ) -> Result<()> {
        if let Some(new) = position.filter(|_| position != self.position) {
            self.position = position;
            self.cells = self.column.splitter(new.delimiter);
        }
        let has_heading = matches!(found, Found::Header);
        if let Found::Timestamp(place, value) = found {
            self.release(Some(record), copy)?;
            return self.pass(record, Some(Role::Row(Some((place, value)))), copy);
        }
        let Some(held) = &mut self.held else {
            return self.pass(record, has_heading.then_some(Role::Header), copy);
        };
        held.push((record.to_vec(), has_heading));
        self.held_bytes += record.len();
        if self.held_bytes <= MAX_LINE_BYTES {
            return Ok(());
        }
        if self.position.is_none() {
            let most_bytes = MAX_LINE_BYTES;
            return Err(TextError::LateColumn { most_bytes }.into());
        }
        self.release(None, copy)
    }

    /// Chooses the header among the records that were held back, and passes them all on.
    fn release(&mut self, first_row: Option<&[u8]>, copy: &mut Vec<u8>) -> Result<()> {
        let Some(held) = self.held.take() else {
            return Ok(());
        };
        let header = (held.iter().rposition(|(_, has_heading)| *has_heading))
            .or_else(|| self.likeliest_header(&held, first_row?));
        if let Some(record) = header.map(|index| &held[index].0[..]).or(first_row) {
            self.is_one_column = self.split(record) == 1;
        }
        for (index, (record, _)) in held.iter().enumerate() {
            let role = match header {
                Some(header) if index < header => Some(Role::Other),
                Some(header) if index == header => Some(Role::Header),
                _ => None,
            };
            self.pass(record, role, copy)?;
        }
        Ok(())
    }

    /// Finds the header of a column that was named by number. It is best if it is no comment, then if it has no
    /// numbers, then if it has many headings, and then if it comes late.
    fn likeliest_header(&mut self, held: &[(Vec<u8>, bool)], first_row: &[u8]) -> Option<usize> {
        let ColumnPosition { delimiter, index } = self.position?;
        let width = self.split(first_row);
        let ranks = held.iter().enumerate().filter_map(|(number, (record, _))| {
            let comment = delimited::comment(record);
            let own_width = self.split(comment.unwrap_or(record));
            let cells = &self.cells;
            // Only the rows of a CSV file may lack cells at their ends, or have empty ones to spare.
            let may_differ = delimiter != Delimiter::Blanks && comment.is_none() && own_width > 1;
            let has_numbers =
                (cells.cells()).any(|cell| number::parse(cell_text(cell).trim()).is_ok());
            let is_empty_row = has_numbers && cells.cell(index)?.trim_ascii().is_empty();
            let fits = own_width > index && (own_width == width || may_differ);
            let headings = cells.cells().filter(|cell| !cell.trim_ascii().is_empty());
            let rank = (comment.is_none(), !has_numbers, headings.count(), number);
            (fits && !is_empty_row && !cells.is_decoration()).then_some(rank)
        });
        ranks.max().map(|(.., number)| number)
    }

    /// Splits a record into cells, and returns their number.
    fn split(&mut self, record: &[u8]) -> usize {
        self.cells.split(without_ending(record));
        self.cells.close();
        self.cells.count()
    }

    /// Passes a record on. If its `role` is not known, its cells tell.
    fn pass(&mut self, bytes: &[u8], role: Option<Role>, copy: &mut Vec<u8>) -> Result<()> {
        self.split(bytes);
        let record = Record {
            bytes,
            role: role.unwrap_or_else(|| self.role_without_time(bytes)),
            cells: &self.cells,
            is_one_column: self.is_one_column,
        };
        (self.answer)(record, copy)
    }

    fn role_without_time(&self, record: &[u8]) -> Role {
        let has_cells = self.cells.count() > 1;
        let cell = (self.position).and_then(|column| value_in(record, &self.cells, column.index));
        if delimited::is_hash_comment(delimited::trimmed(record)) {
            Role::Other
        } else if cell.is_some_and(|cell| cell.is_empty()) && (has_cells || self.is_one_column) {
            Role::Row(None)
        } else if has_cells && self.cells.is_decoration() {
            Role::Rule
        } else {
            Role::Other
        }
    }
}

pub fn without_ending(record: &[u8]) -> &[u8] {
    let record = record.strip_suffix(b"\n").unwrap_or(record);
    record.strip_suffix(b"\r").unwrap_or(record)
}
