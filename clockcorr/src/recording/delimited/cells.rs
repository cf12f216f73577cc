//! Splits a record of delimited text into cells. A record is one line, or several if a quoted cell
//! spans them. `csv_core` handles the quoting. This file adds skipping the padding between cells, and
//! finding where in the record each cell lies.

use std::{borrow::Cow, ops::Range};

use csv_core::{Reader, ReaderBuilder, Terminator};

use super::BYTE_ORDER_MARK;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Delimiter {
    Byte(u8),
    /// Any run of spaces and tabs.
    Blanks,
}

impl Delimiter {
    /// The delimiters that are tried if the user gives none.
    pub const USUAL: [Self; 5] = [
        Self::Byte(b'\t'),
        Self::Byte(b';'),
        Self::Byte(b','),
        Self::Byte(b'|'),
        Self::Blanks,
    ];

    fn is_padding(self, byte: u8) -> bool {
        byte.is_ascii_whitespace() && self != Self::Byte(byte)
    }
}

struct Cell {
    /// The cell's bytes in the record, with any quotes.
    place: Range<usize>,
    /// The cell's unquoted bytes in [`Splitter::contents`].
    contents: Range<usize>,
}

/// Splits one record after another, and holds the cells of the latest.
pub struct Splitter {
    delimiter: Delimiter,
    reader: Reader,
    cells: Vec<Cell>,
    /// The cells without their quotes, one after another.
    contents: Vec<u8>,
    /// The cell so far, if the record ended inside its quotes.
    open_cell: Option<Cell>,
}

impl Splitter {
    pub fn new(delimiter: Delimiter) -> Self {
        Self::with_quoting(delimiter, true)
    }

    /// Makes a splitter for the words of a log, where a quote is a character like any other.
    #[cfg(feature = "traces")]
    pub fn words() -> Self {
        Self::with_quoting(Delimiter::Blanks, false)
    }

    fn with_quoting(delimiter: Delimiter, quoting: bool) -> Self {
        let byte = match delimiter {
            Delimiter::Byte(byte) => byte,
            Delimiter::Blanks => b' ',
        };
        let reader = ReaderBuilder::new()
            .delimiter(byte)
            .quoting(quoting)
            .terminator(Terminator::Any(b'\n'))
            .build();
        Self {
            delimiter,
            reader,
            cells: Vec::new(),
            contents: Vec::new(),
            open_cell: None,
        }
    }

    pub fn delimiter(&self) -> Delimiter {
        self.delimiter
    }

    /// Splits a line, given without its ending. If the line ends inside quotes, the record stays
    /// [open](Self::is_open).
    pub fn split(&mut self, line: &[u8]) {
        self.reader.reset();
        self.cells.clear();
        self.open_cell = None;
        let start = if line.starts_with(BYTE_ORDER_MARK) {
            BYTE_ORDER_MARK.len()
        } else {
            0
        };
        self.read(line, start);
    }

    /// Whether the record ended inside quotes, and so goes on in the next line.
    pub fn is_open(&self) -> bool {
        self.open_cell.is_some()
    }

    /// Ends an open record where it is.
    #[cfg(feature = "traces")]
    pub fn close(&mut self) {
        self.cells.extend(self.open_cell.take());
    }

    /// Continues an open record, to which a line ending and the next line have been appended. Returns
    /// false if the quotes of the open cell do not pair up, which means that its opening quote was a
    /// stray one and has swallowed the rows up to the next quoted cell.
    #[must_use]
    pub fn resume(&mut self, record: &[u8]) -> bool {
        let index = self.count();
        if let Some(cell) = &self.open_cell {
            self.read(record, cell.place.end);
        }
        let Some(place) = self.place(index) else {
            return true;
        };
        let cell = record[place].trim_ascii_end();
        cell.ends_with(b"\"") && memchr::memchr_iter(b'"', cell).count().is_multiple_of(2)
    }

    fn read(&mut self, record: &[u8], start: usize) {
        let mut input = Cow::Borrowed(&record[start..]);
        if self.delimiter == Delimiter::Blanks && input.contains(&b'\t') {
            input = input
                .iter()
                .map(|&byte| if byte == b'\t' { b' ' } else { byte })
                .collect();
        }
        let mut rest = &input[..];
        loop {
            let mut cell = if let Some(cell) = self.open_cell.take() {
                cell
            } else {
                let padding = rest
                    .iter()
                    .take_while(|&&byte| self.delimiter.is_padding(byte))
                    .count();
                rest = &rest[padding..];
                let at = record.len() - rest.len();
                let stored = self.cells.last().map_or(0, |cell| cell.contents.end);
                Cell {
                    place: at..at,
                    contents: stored..stored,
                }
            };
            if rest.is_empty() {
                if self.delimiter != Delimiter::Blanks {
                    self.cells.push(cell);
                }
                return;
            }
            let (has_ended, read) = self.read_cell(rest, &mut cell);
            rest = &rest[read..];
            cell.place.end = record.len() - rest.len();
            if has_ended {
                // The delimiter is no part of the cell.
                cell.place.end -= 1;
                self.cells.push(cell);
                continue;
            }
            // The end of the line ends the last cell, unless that is inside quotes.
            let (has_ended, _) = self.read_cell(b"\n", &mut cell);
            if has_ended {
                self.cells.push(cell);
            } else {
                self.open_cell = Some(cell);
            }
            return;
        }
    }

    /// Adds to a cell from `input`. Returns whether the cell has ended, and how many bytes it took.
    #[inline]
    fn read_cell(&mut self, input: &[u8], cell: &mut Cell) -> (bool, usize) {
        let room = cell.contents.end + input.len();
        if self.contents.len() < room {
            self.contents.resize(room, 0);
        }
        // With room for one cell's end, `read_record` stops there. It is much quicker than
        // `read_field`.
        let (_, read, written, ends) =
            self.reader
                .read_record(input, &mut self.contents[cell.contents.end..], &mut [0]);
        cell.contents.end += written;
        (ends == 1, read)
    }

    /// The number of cells that have ended.
    pub fn count(&self) -> usize {
        self.cells.len()
    }

    /// What a cell holds, without its quotes.
    pub fn cell(&self, index: usize) -> Option<&[u8]> {
        Some(&self.contents[self.cells.get(index)?.contents.clone()])
    }

    pub fn cells(&self) -> impl Iterator<Item = &[u8]> {
        self.cells
            .iter()
            .map(|cell| &self.contents[cell.contents.clone()])
    }

    /// Where in the record a cell lies, with its quotes.
    pub fn place(&self, index: usize) -> Option<Range<usize>> {
        Some(self.cells.get(index)?.place.clone())
    }

    /// Whether the record holds no data: it is blank, a ruled line such as `---+---`, or DOS's
    /// end-of-file mark.
    pub fn is_decoration(&self) -> bool {
        let is_rule = |cell: &[u8]| {
            cell_text(cell)
                .trim()
                .chars()
                .all(|character| "-=:+\x1a".contains(character))
        };
        self.cells().all(is_rule)
    }
}

/// A cell as text. Bytes that are not UTF-8 become U+FFFD, which is part of no number.
pub fn cell_text(cell: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(cell)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each cell as it stands in the record.
    fn places<'a>(splitter: &Splitter, record: &'a str) -> Vec<&'a str> {
        (0..splitter.count())
            .map(|index| &record[splitter.place(index).unwrap()])
            .collect()
    }

    #[test]
    fn a_quote_may_follow_padding_and_span_lines() {
        let record = "1, \"a,\"\"\r\nb\" ,,x\"y,";
        let mut splitter = Splitter::new(Delimiter::Byte(b','));
        splitter.split(record.split('\r').next().unwrap().as_bytes());
        assert!(splitter.is_open());
        assert!(splitter.resume(record.as_bytes()) && !splitter.is_open());
        assert_eq!(
            places(&splitter, record),
            ["1", "\"a,\"\"\r\nb\" ", "", "x\"y", ""]
        );
    }

    #[test]
    fn a_run_of_blanks_is_one_delimiter() {
        let line = "  a \t\"b c\"\t5 ";
        let (mut quoted, mut words) = (Splitter::new(Delimiter::Blanks), Splitter::words());
        quoted.split(line.as_bytes());
        words.split(line.as_bytes());
        assert_eq!(
            quoted.cells().collect::<Vec<_>>(),
            [&b"a"[..], b"b c", b"5"]
        );
        assert_eq!(places(&words, line), ["a", "\"b", "c\"", "5"]);
    }
}
