//! Parses the text of a pairs table (counter values beside times) into rows. It skips any titles
//! and comments, finds the header, and reads each record after it.

use std::io::Read;

use super::{
    TableOptions,
    header::{Header, HeaderFinder, Times},
    row::RowReader,
};
use crate::base::{
    TimeUnit,
    error::{LineFault, ReadError},
};
use crate::recording::{
    delimited::{self, LineError, Lines, Splitter, TextLine},
    observation::Sample,
};

/// Rows are sorted in memory, at 40 bytes each. Larger data sets belong in a recording.
const MAX_ROWS: usize = 20_000_000;
/// The longest line that is accepted. Even a row of a thousand columns is shorter.
const MAX_LINE_BYTES: usize = 1 << 16;
/// The header must come within this many lines.
const MAX_PREAMBLE_LINES: u64 = 10_000;

pub struct Table {
    /// The rows in the file's order. If a row has a single time, `before` and `after` both hold it.
    pub rows: Vec<Sample>,
    pub times: Times,
    /// The unit that the times were written in, if it was stated.
    pub unit: Option<TimeUnit>,
}

pub fn parse(source: impl Read, options: &TableOptions) -> Result<Table, ReadError> {
    let mut lines = Lines::new(source, MAX_LINE_BYTES)?;
    let mut finder = HeaderFinder::new(options);
    let mut header = find_header(&mut lines, &mut finder)?;
    let mut cells = Splitter::new(header.delimiter);
    let unit = options
        .time_unit
        .or(options.time_column.as_deref().and_then(unit_in_heading));
    let mut reader = RowReader::new(unit);
    let mut rows = Vec::new();
    let mut record = Vec::new();
    while let Some(line) = next_record(&mut lines, &mut cells, &mut record)? {
        match reader.read(&header, &cells, line) {
            Ok(_) if rows.len() == MAX_ROWS => {
                return Err(ReadError::Line {
                    line,
                    cause: LineFault::TooManyRows { most: MAX_ROWS },
                });
            }
            Ok(row) => rows.push(row),
            Err(_) if cells.is_decoration() => {}
            // Joined files repeat their header, and what seemed the header may have been a title.
            Err(cause) => match finder.recognise(&record) {
                Ok(Some(next)) if rows.is_empty() || next.times() == header.times() => {
                    header = next;
                    cells = Splitter::new(header.delimiter);
                }
                _ => return Err(ReadError::Line { line, cause }),
            },
        }
    }
    reader.finish()?;
    Ok(Table {
        rows,
        times: header.times().unwrap_or(Times::Bare),
        unit,
    })
}

/// Returns the unit that ends a column's heading, as in `time_us` or `Time [s]`.
fn unit_in_heading(heading: &str) -> Option<TimeUnit> {
    let words = heading.split(|character: char| !character.is_alphanumeric());
    let last = words
        .filter(|word| !word.is_empty())
        .skip(1)
        .last()?
        .replace(['µ', 'μ'], "u");
    let is_named =
        |unit: &TimeUnit| [unit.symbol(), unit.plural()].contains(&last.to_lowercase().as_str());
    TimeUnit::ALL.into_iter().find(is_named)
}

fn find_header(lines: &mut Lines, finder: &mut HeaderFinder) -> Result<Header, ReadError> {
    let mut first_line = None;
    while let Some(line) = next_line(lines)?
        && line.number <= MAX_PREAMBLE_LINES
    {
        match finder.recognise(line.text) {
            Ok(Some(header)) => return Ok(header),
            Ok(None) => {}
            Err(field) => {
                let cause = LineFault::RepeatedColumn {
                    column: field.name(),
                };
                return Err(ReadError::Line {
                    line: line.number,
                    cause,
                });
            }
        }
        let text = delimited::trimmed(line.text);
        if first_line.is_none() && !text.is_empty() && delimited::comment(line.text).is_none() {
            first_line = Some(String::from_utf8_lossy(text).into_owned());
        }
    }
    Err(
        first_line.map_or(ReadError::Empty, |first_line| ReadError::NoHeader {
            first_line,
            missing: finder.missing(),
            headings: finder.headings(),
        }),
    )
}

/// Reads the next record that is no comment, and splits it. Returns the number of its first line.
fn next_record(
    lines: &mut Lines,
    cells: &mut Splitter,
    record: &mut Vec<u8>,
) -> Result<Option<u64>, ReadError> {
    let first_line = loop {
        let Some(line) = next_line(lines)? else {
            return Ok(None);
        };
        if delimited::comment(line.text).is_none() {
            line.text.clone_into(record);
            break line.number;
        }
    };
    cells.split(record);
    let unclosed = || ReadError::Line {
        line: first_line,
        cause: LineFault::UnclosedQuote,
    };
    while cells.is_open() {
        let line = next_line(lines)?
            .filter(|_| record.len() < MAX_LINE_BYTES)
            .ok_or_else(unclosed)?;
        record.push(b'\n');
        record.extend(line.text);
        if !cells.resume(record) {
            return Err(unclosed());
        }
    }
    Ok(Some(first_line))
}

fn next_line<'a>(lines: &'a mut Lines) -> Result<Option<TextLine<'a>>, ReadError> {
    lines.next().map_err(|error| match error {
        LineError::Io(error) => ReadError::Io(error),
        LineError::TooLong { line } => {
            let cause = LineFault::TooLongForATable {
                most_bytes: MAX_LINE_BYTES,
            };
            ReadError::Line { line, cause }
        }
    })
}
