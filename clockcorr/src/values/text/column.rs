//! Copies a CSV file or a text log with the timestamps of one column replaced, and every other byte
//! unchanged.
//!
//! A *record* is one row. It spans several lines if a quoted cell has a line break in it, or if a
//! message has a stray CR in a file whose lines end in LF.

use std::{
    io::{Read, Write},
    ops::Range,
};

use super::{
    MAX_LINE_BYTES,
    cell::{CellReader, value_in},
    each_line,
    find::{ColumnFinder, ColumnPosition},
};
use crate::{
    base::{
        Error, Result,
        error::{At, Place, TextError},
        timestamp::{ParsedValue, ValueReader},
    },
    recording::delimited::{self, Delimiter, Splitter, TextLine},
};

/// A record continues past a stray CR only if it is shorter than this. It is split into cells again
/// after each CR, which would take quadratic time without a limit.
const MAX_BYTES_BEFORE_RETURN: usize = 4096;

/// Copies `input` to `output`. For each timestamp in the column, `convert` appends its replacement.
#[cfg(feature = "cli")]
pub fn rewrite_column(
    input: impl Read,
    output: &mut dyn Write,
    finder: ColumnFinder,
    reader: ValueReader,
    mut convert: impl FnMut(ParsedValue, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    each_record(input, output, finder, reader, |record, found, copy| {
        let Some((place, value)) = found else {
            copy.extend(record);
            return Ok(());
        };
        copy.extend(&record[..place.start]);
        convert(value, copy)?;
        copy.extend(&record[place.end..]);
        Ok(())
    })
}

/// Calls `answer` with each record, the byte range and the value of its timestamp if it has one,
/// and a buffer to which `answer` appends the record's output.
#[inline]
pub fn each_record(
    input: impl Read,
    output: &mut dyn Write,
    finder: ColumnFinder,
    reader: ValueReader,
    mut answer: impl FnMut(&[u8], Option<(Range<usize>, ParsedValue)>, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    each_found(
        input,
        output,
        finder,
        reader,
        |record, found, _, copy| match found {
            Found::Timestamp(place, value) => answer(record, Some((place, value)), copy),
            _ => answer(record, None, copy),
        },
    )
}

/// As [`each_record`], with all that is known of the record and of where the column is.
#[inline]
pub(super) fn each_found(
    input: impl Read,
    output: &mut dyn Write,
    finder: ColumnFinder,
    reader: ValueReader,
    mut answer: impl FnMut(&[u8], Found, Option<ColumnPosition>, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    let mut scanner = Scanner::new(finder, reader);
    each_line(input, output, |line, copy| {
        let answered = scanner.push(line).and_then(|found| match found {
            Found::Unfinished => Ok(()),
            found => answer(&scanner.record, found, scanner.position, copy),
        });
        answered.at(|| Place::Line(scanner.first_line))
    })?;
    scanner.finish()
}

/// Whether a line is a `#` comment for certain. A first cell such as `#12` may begin a row.
fn is_comment(text: &[u8], position: ColumnPosition) -> bool {
    let may_be_row =
        position.index > 0 && text.get(1).is_some_and(|next| !next.is_ascii_whitespace());
    delimited::is_hash_comment(text) && !may_be_row
}

/// What a record has in the column.
pub(super) enum Found {
    /// The record goes on in the next line.
    Unfinished,
    /// It has the column's heading, or repeats the header.
    Header,
    /// It is a title, a comment, a rule or the header of a numbered column, or its cell is empty.
    Nothing,
    Timestamp(Range<usize>, ParsedValue),
}

/// How the latest line ended.
#[derive(Clone, Copy, Eq, PartialEq)]
enum RecordEnd {
    /// It ended its record.
    Plain,
    /// It ended in a CR, where other records end in LF. The next line may be the rest of a log's
    /// message.
    LoneReturn,
    /// Its record goes on in the next line.
    Unfinished,
}

/// Joins lines into records, and finds the timestamp in each record.
struct Scanner {
    finder: ColumnFinder,
    values: CellReader,
    /// Where the column is. It is `None` until a line has shown the delimiter and the column.
    position: Option<ColumnPosition>,
    cells: Splitter,
    /// The presumed header: the last line with words in it, and no comment, before `position` was
    /// found.
    header: Vec<u8>,
    has_found_timestamp: bool,

    /// The latest record with its line endings, and the number of its first line.
    record: Vec<u8>,
    first_line: u64,
    end: RecordEnd,
    /// A record has ended in LF since the latest header. Lines above the header do not count, as
    /// another program may have saved them.
    has_line_feeds: bool,
}

impl Scanner {
    fn new(finder: ColumnFinder, reader: ValueReader) -> Self {
        Self {
            finder,
            values: CellReader::new(reader),
            position: None,
            cells: Splitter::words(),
            header: Vec::new(),
            has_found_timestamp: false,
            record: Vec::new(),
            first_line: 0,
            end: RecordEnd::Plain,
            has_line_feeds: false,
        }
    }

    fn push(&mut self, line: TextLine) -> Result<Found> {
        if self.end != RecordEnd::Unfinished {
            self.record.clear();
            self.first_line = line.number;
        }
        self.record.extend(line.text);
        if memchr::memchr(0, line.text).is_some() {
            return Err(TextError::Binary.into());
        }
        if self.record.len() > MAX_LINE_BYTES {
            return Err(TextError::UnclosedQuote.into());
        }
        let is_lone_return = self.has_line_feeds && line.ending == b"\r";
        let found = match self.scan() {
            // The column may come after a stray CR.
            Err(Error::Text(TextError::MissingCell { .. }))
                if is_lone_return && self.record.len() < MAX_BYTES_BEFORE_RETURN =>
            {
                Found::Unfinished
            }
            found => found?,
        };
        self.record.extend(line.ending);
        if matches!(found, Found::Unfinished) {
            self.end = RecordEnd::Unfinished;
        } else if is_lone_return {
            self.end = RecordEnd::LoneReturn;
        } else {
            self.end = RecordEnd::Plain;
            self.has_line_feeds |= self.position.is_some() && line.ending.ends_with(b"\n");
        }
        Ok(found)
    }

    fn scan(&mut self) -> Result<Found> {
        let Some(position) = self.position else {
            return self.search();
        };
        if self.end != RecordEnd::Unfinished || !self.cells.is_open() {
            return self.begin_row(position);
        }
        if !self.cells.resume(&self.record) {
            return Err(TextError::UnclosedQuote.into());
        }
        self.read_row(position)
    }

    /// Looks for the column in a line that may be a title, the header or the first row.
    fn search(&mut self) -> Result<Found> {
        if let Some(position) = self.finder.in_header(&self.record) {
            self.use_position(position);
            return Ok(Found::Header);
        }
        let text = delimited::trimmed(&self.record);
        let position = match self.finder.in_row(&self.record, &self.header) {
            found if delimited::is_hash_comment(text) => found.ok().flatten().filter(|&position| {
                position.delimiter != Delimiter::Blanks && !is_comment(text, position)
            }),
            found => found?,
        };
        if let Some(position) = position {
            self.use_position(position);
            self.end = RecordEnd::Plain;
            return self.begin_row(position);
        }
        if delimited::comment(text).is_none() && text.iter().any(u8::is_ascii_alphanumeric) {
            self.header.clone_from(&self.record);
        }
        Ok(Found::Nothing)
    }

    fn use_position(&mut self, position: ColumnPosition) {
        self.position = Some(position);
        self.has_line_feeds = false;
        self.cells = self.finder.column.splitter(position.delimiter);
        self.cells.split(&self.record);
    }

    fn begin_row(&mut self, position: ColumnPosition) -> Result<Found> {
        let text = delimited::trimmed(&self.record);
        if text.is_empty() || is_comment(text, position) {
            return Ok(Found::Nothing);
        }
        let previous_width = self.cells.count();
        self.cells.split(&self.record);
        // In a log, a quote that is not closed is part of the message.
        if position.delimiter == Delimiter::Blanks {
            self.cells.close();
        }
        // A line that begins with `#`, `%` or `//`, or follows a lone CR, is a row only if its cells fit.
        let follows_lone_return = self.end == RecordEnd::LoneReturn;
        let is_hashed_word = position.delimiter == Delimiter::Blanks
            && delimited::is_hash_comment(delimited::trimmed(&self.record));
        if (follows_lone_return || is_hashed_word) && self.cells.count() != previous_width {
            return Ok(Found::Nothing);
        }
        let may_be_remark = follows_lone_return || delimited::comment(&self.record).is_some();
        if may_be_remark && self.read_cell(position).is_err() {
            return Ok(Found::Nothing);
        }
        self.read_row(position)
    }

    fn read_row(&mut self, position: ColumnPosition) -> Result<Found> {
        if self.cells.is_open() {
            return Ok(Found::Unfinished);
        }
        match self.read_cell(position) {
            Err(_) if self.cells.is_decoration() => Ok(Found::Nothing),
            Err(_) if self.follow_header(position) => Ok(Found::Header),
            found => found,
        }
    }

    fn read_cell(&mut self, position: ColumnPosition) -> Result<Found> {
        let Some(place) = value_in(&self.record, &self.cells, position.index) else {
            return Err(self.missing_cell().into());
        };
        if place.is_empty() {
            return Ok(Found::Nothing);
        }
        let value = self.values.read(&self.record[place.clone()])?;
        self.has_found_timestamp = true;
        Ok(Found::Timestamp(place, value))
    }

    /// Returns whether the record is a header, and if so takes the column's position from it.
    /// Concatenated files repeat their headers, and the line first taken for the header may have
    /// been a title.
    fn follow_header(&mut self, old: ColumnPosition) -> bool {
        let Some(new) = self.finder.in_header(&self.record) else {
            return delimited::trimmed(&self.record) == delimited::trimmed(&self.header);
        };
        // Among the rows, the heading as one word of many is more likely a part of a message.
        let is_message =
            new.delimiter == Delimiter::Blanks && self.has_found_timestamp && new != old;
        if !is_message {
            self.use_position(new);
        }
        !is_message
    }

    fn missing_cell(&self) -> TextError {
        let column = self.finder.column.to_string();
        TextError::MissingCell { column }
    }

    fn finish(self) -> Result<()> {
        if self.end == RecordEnd::Unfinished {
            let problem = if self.cells.is_open() {
                TextError::UnclosedQuote
            } else {
                self.missing_cell()
            };
            return Err(problem).at(|| Place::Line(self.first_line));
        }
        match self.position {
            Some(_) => Ok(()),
            None => Err(TextError::NoSuchColumn {
                column: self.finder.column.to_string(),
            }
            .into()),
        }
    }
}
