//! Copies a CSV file or a text log with other timestamps in one column, and every other byte as it
//! was.

use std::{
    io::{Read, Write},
    ops::Range,
};

use super::{
    Column, MAX_LINE_BYTES,
    cell::{CellReader, value_in},
    each_line,
    find::{ColumnFinder, ColumnPosition},
};
use crate::{
    base::{
        Error, Result,
        error::{At, Place, TextError},
        timestamp::{Typed, ValueReader},
    },
    recording::delimited::{self, Delimiter, Splitter, TextLine},
};

/// A record is split afresh after each stray CR, so only a short one may go on past it.
const MAX_BYTES_BEFORE_RETURN: usize = 4096;

/// `convert` appends what is to stand in place of a timestamp.
pub fn rewrite_column(
    input: impl Read,
    output: &mut dyn Write,
    column: Column,
    delimiter: Option<Delimiter>,
    reader: ValueReader,
    mut convert: impl FnMut(Typed, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    let finder = ColumnFinder::new(column, delimiter);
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

/// Has `answer` append the output for each record, given its timestamp and the place of that.
#[inline]
pub fn each_record(
    input: impl Read,
    output: &mut dyn Write,
    finder: ColumnFinder,
    reader: ValueReader,
    mut answer: impl FnMut(&[u8], Option<(Range<usize>, Typed)>, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    let mut scanner = Scanner::new(finder, reader);
    each_line(input, output, |line, copy| {
        let answered = scanner.push(line).and_then(|found| match found {
            Found::Unfinished => Ok(()),
            Found::Nothing => answer(&scanner.record, None, copy),
            Found::Timestamp(place, value) => answer(&scanner.record, Some((place, value)), copy),
        });
        answered.at(|| Place::Line(scanner.first_line))
    })?;
    scanner.finish()
}

/// What a record has in the column.
enum Found {
    /// The record goes on in the next line.
    Unfinished,
    /// It is a title, a header, a comment or a rule, or its cell is empty.
    Nothing,
    Timestamp(Range<usize>, Typed),
}

/// How the latest line left its record.
#[derive(Clone, Copy, Eq, PartialEq)]
enum RecordEnd {
    Plain,
    /// With a CR, where other records end in LF. What follows may be the rest of a log's message.
    LoneReturn,
    Unfinished,
}

/// Puts lines together to records, and finds the timestamp in each.
struct Scanner {
    finder: ColumnFinder,
    values: CellReader,
    /// `None` until a line has shown the delimiter and the column.
    position: Option<ColumnPosition>,
    cells: Splitter,
    /// The last line before that which has words in it and is no comment.
    header: Vec<u8>,
    has_found_timestamp: bool,

    /// The latest record with its line endings, and the number of its first line.
    record: Vec<u8>,
    first_line: u64,
    end: RecordEnd,
    /// Since the latest header. What is above it may have been saved by another program.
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
            return Ok(Found::Nothing);
        }
        let text = delimited::trimmed(&self.record);
        if delimited::is_hash_comment(text) {
            return Ok(Found::Nothing);
        }
        if let Some(position) = self.finder.in_row(&self.record, &self.header)? {
            self.use_position(position);
            self.end = RecordEnd::Plain;
            return self.begin_row(position);
        }
        if delimited::comment(text).is_none() && text.iter().any(u8::is_ascii_alphanumeric) {
            self.header = text.to_vec();
        }
        Ok(Found::Nothing)
    }

    fn use_position(&mut self, position: ColumnPosition) {
        self.position = Some(position);
        self.has_line_feeds = false;
        self.cells = self.finder.column.splitter(position.delimiter);
    }

    fn begin_row(&mut self, position: ColumnPosition) -> Result<Found> {
        let text = delimited::trimmed(&self.record);
        if text.is_empty() || delimited::is_hash_comment(text) {
            return Ok(Found::Nothing);
        }
        let previous_width = self.cells.count();
        self.cells.split(&self.record);
        // In a log, a quote that is not closed is part of the message.
        if position.delimiter == Delimiter::Blanks {
            self.cells.close();
        }
        // A row too can begin with `%` or `//`, or follow a lone CR. Its cells show that it is one.
        let follows_lone_return = self.end == RecordEnd::LoneReturn;
        if follows_lone_return && self.cells.count() != previous_width {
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
            Err(_) if self.cells.is_decoration() || self.follow_header(position) => {
                Ok(Found::Nothing)
            }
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

    /// Whether the record is a header, which then holds from here on. Joined files repeat theirs,
    /// and what seemed the header may have been a title.
    fn follow_header(&mut self, old: ColumnPosition) -> bool {
        let Some(new) = self.finder.in_header(&self.record) else {
            return delimited::trimmed(&self.record) == self.header;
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
