//! Parses the timestamp in one cell of a CSV file or a log, as a tool prints it or as a spreadsheet
//! saves it.

use std::ops::Range;

use crate::{
    base::{
        Clock, Result,
        error::TextError,
        timestamp::{ParsedValue, ValueReader},
    },
    recording::delimited::{
        Splitter, cell_text,
        number::{self, Number},
    },
};

/// Returns the byte range in `record` of the value in cell `index`. It leaves out padding and
/// quotes, and the colon that perf and ftrace put after a timestamp.
pub fn value_in(record: &[u8], cells: &Splitter, index: usize) -> Option<Range<usize>> {
    let place = cells.place(index)?;
    let cell = &record[place.clone()];
    let is_wrapping = |byte: &u8| byte.is_ascii_whitespace() || *byte == b'"';
    let mut leading = cell.iter().take_while(|byte| is_wrapping(byte)).count();
    // `="123"` keeps a spreadsheet from rounding, so the wrapper stays around the new value.
    if cell[leading..].starts_with(b"=\"") {
        leading += 1 + cell[leading + 1..]
            .iter()
            .take_while(|byte| **byte == b'"')
            .count();
    }
    let trailing = cell[leading..]
        .iter()
        .rev()
        .take_while(|byte| is_wrapping(byte) || **byte == b':')
        .count();
    Some(place.start + leading..place.end - trailing)
}

/// Reads the values of one column.
pub struct CellReader {
    reader: ValueReader,
    has_points_before_fractions: bool,
    has_points_between_thousands: bool,
}

impl CellReader {
    pub fn new(reader: ValueReader) -> Self {
        Self {
            reader,
            has_points_before_fractions: false,
            has_points_between_thousands: false,
        }
    }

    #[inline]
    pub fn read(&mut self, value: &[u8]) -> Result<ParsedValue> {
        let timestamp = match self.reader.read_bytes(value) {
            Ok(timestamp) => {
                self.has_points_before_fractions |= value.contains(&b'.');
                timestamp
            }
            Err(error) => self
                .read_as_in_a_table(cell_text(value).trim())?
                .ok_or(error)?,
        };
        // 999.123 is seconds, unless the column also has 1.000.000.
        if self.has_points_before_fractions && self.has_points_between_thousands {
            return Err(TextError::MixedPoints.into());
        }
        Ok(timestamp)
    }

    /// Parses a number as a spreadsheet saves it, such as `1,234,567`. Returns `None` if it is
    /// none.
    ///
    /// A decimal mark is refused unless the clock is the counter, since nothing here says whether
    /// such a number is nanoseconds or seconds.
    fn read_as_in_a_table(&mut self, text: &str) -> Result<Option<ParsedValue>> {
        let is_counter = self.reader.clock == Clock::Counter;
        let (value, separator) = match number::parse(text) {
            Ok(Number::Whole(value)) => (value, None),
            Ok(Number::Grouped(value, separator)) => (value, Some(separator)),
            Ok(Number::Fraction(_)) if !text.contains(',') => return Ok(None),
            Ok(Number::Fraction(_) | Number::Ambiguous(..)) => {
                return Err(TextError::UnclearMark(text.to_owned()).into());
            }
            Err(_) => return Ok(None),
        };
        let has_decimal_mark = text
            .chars()
            .any(|mark| matches!(mark, '.' | ',') && Some(mark) != separator);
        if has_decimal_mark && !is_counter {
            return Err(TextError::UnclearMark(text.to_owned()).into());
        }
        self.has_points_between_thousands |= separator == Some('.');
        Ok(Some(self.reader.whole(value)))
    }
}
