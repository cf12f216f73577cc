//! Turns each row of a pairs table (counter values beside a clock's times) into a sample. It also
//! watches for what only many rows can show: that a spreadsheet rounded a column, or what the mark in
//! `1,234` means.

use std::collections::BTreeSet;

use super::header::{Field, Header, Times};
use crate::{
    base::{
        Nanos, Ticks, TimeUnit,
        cpus::MAX_CPUS,
        error::{CellError, LineFault, ReadError},
    },
    recording::{
        delimited::{
            self, Delimiter, Splitter, cell_text,
            number::{self, Number},
        },
        observation::Sample,
    },
};

/// A spreadsheet keeps this many digits of a number, and fills up with zeros.
const SPREADSHEET_DIGITS: u32 = 15;
/// A value is examined only if it has this many digits beyond those, since one zero could be chance.
const ZEROS_TO_SUSPECT: u32 = 2;
/// The number of such values that must all end in zeros before the column counts as rounded.
const VALUES_TO_PROVE_ROUNDING: u64 = 4;
/// A time with more decimals than this is taken for seconds in a column of nanoseconds.
const MOST_DECIMALS: usize = 3;

/// A value such as `1,234`. It is accepted only if other values clearly group their digits with the
/// same character.
struct UnclearValue {
    separator: char,
    line: u64,
    fault: LineFault,
}

/// A tally of those values of a column that have more digits than a spreadsheet keeps.
#[derive(Clone, Copy, Default)]
struct LongValues {
    count: u64,
    first_line: u64,
    /// Whether some value's 15th digit is not zero.
    use_last_kept_digit: bool,
    /// Whether some value has a digit after the 15th that is not zero.
    use_later_digits: bool,
}

impl LongValues {
    fn add(&mut self, value: i128, line: u64) {
        let shortest = const { 10u128.pow(SPREADSHEET_DIGITS + ZEROS_TO_SUSPECT - 1) };
        if self.use_later_digits || value.unsigned_abs() < shortest {
            return;
        }
        let digits = value.unsigned_abs().ilog10() + 1;
        if self.count == 0 {
            self.first_line = line;
        }
        self.count += 1;
        let last_kept_place = 10i128.pow(digits - SPREADSHEET_DIGITS);
        self.use_last_kept_digit |= value / last_kept_place % 10 != 0;
        self.use_later_digits |= value % last_kept_place != 0;
    }

    fn were_rounded(self) -> bool {
        self.count >= VALUES_TO_PROVE_ROUNDING && self.use_last_kept_digit && !self.use_later_digits
    }
}

/// Reads rows, and remembers what only the whole table can settle.
#[derive(Default)]
pub struct RowReader {
    /// The unit of the times, if it was stated.
    unit: Option<TimeUnit>,
    /// The characters seen to group digits beyond doubt.
    grouping: BTreeSet<char>,
    /// The first unclear value for each separator.
    unclear: Vec<UnclearValue>,
    long: [LongValues; Field::ALL.len()],
}

impl RowReader {
    pub fn new(unit: Option<TimeUnit>) -> Self {
        Self {
            unit,
            ..Self::default()
        }
    }

    pub fn read(
        &mut self,
        header: &Header,
        cells: &Splitter,
        line: u64,
    ) -> Result<Sample, LineFault> {
        let is_blank = |own: char| own.is_whitespace() || own == char::REPLACEMENT_CHARACTER;
        let is_value = |cell: &[u8]| {
            !cell_text(cell).chars().all(is_blank) && delimited::comment(cell).is_none()
        };
        if header.delimiter != Delimiter::Blanks && cells.cells().skip(header.width).any(is_value) {
            return Err(LineFault::ExtraCells {
                cells: cells.count(),
                headings: header.width,
            });
        }
        let cell = |field| {
            header
                .column(field)
                .and_then(|index| cells.cell(index))
                .unwrap_or_default()
        };

        let counter = Ticks(self.value(Field::Counter, cell(Field::Counter), line)?);
        let mut time = |field| self.value(field, cell(field), line).map(Nanos);
        let (before, after) = match header.times() {
            Some(Times::Brackets) => (time(Field::Before)?, time(Field::After)?),
            Some(Times::Arrivals) => time(Field::After).map(|time| (time, time))?,
            _ => time(Field::Time).map(|time| (time, time))?,
        };
        let cpu = match header.column(Field::Cpu) {
            Some(_) => self.value(Field::Cpu, cell(Field::Cpu), line)?,
            None => 0,
        };
        if cpu >= MAX_CPUS {
            return Err(LineFault::CpuTooHigh(cpu));
        }
        if after < before {
            return Err(LineFault::BackwardBracket { before, after });
        }
        Ok(Sample {
            cpu,
            counter,
            before,
            after,
            at: before,
        })
    }

    fn value<T: TryFrom<i128>>(
        &mut self,
        field: Field,
        cell: &[u8],
        line: u64,
    ) -> Result<T, LineFault> {
        let fault_in = |text: &str, cause| LineFault::Cell {
            column: field.name(),
            text: text.trim().to_owned(),
            cause,
        };
        let Ok(written) = str::from_utf8(cell) else {
            return Err(fault_in(&cell_text(cell), CellError::NotUtf8));
        };
        if delimited::looks_like_utf16(cell) {
            return Err(fault_in(written, CellError::Utf16));
        }
        let fault = |cause| fault_in(written, cause);
        let text = written.trim();
        let decimals = || text.rsplit(['.', ',']).next().map_or(0, str::len);
        let is_time = !matches!(field, Field::Counter | Field::Cpu);
        let unit = self.unit.filter(|_| is_time);
        let scale = unit.map_or(1, TimeUnit::ns);
        let text = unit
            .and_then(|unit| text.strip_suffix(unit.symbol()))
            .map_or(text, str::trim_end);
        if let Some(ns) = (scale > 1)
            .then(|| number::scaled(text, scale.ilog10()))
            .flatten()
        {
            return T::try_from(ns).map_err(|_| fault(CellError::OutOfRange));
        }
        let value = match number::parse(text).map_err(fault)? {
            Number::Fraction(_) if scale > 1 => {
                return Err(fault(CellError::NotPlainFraction));
            }
            Number::Fraction(_) if !is_time => {
                return Err(fault(CellError::NotWhole));
            }
            Number::Fraction(_) if decimals() > MOST_DECIMALS && self.unit.is_none() => {
                return Err(fault(CellError::LooksLikeSeconds));
            }
            Number::Whole(value) | Number::Fraction(value) => value,
            Number::Grouped(value, separator) => {
                self.grouping.insert(separator);
                value
            }
            Number::Ambiguous(value, separator) => {
                if self
                    .unclear
                    .iter()
                    .all(|known| known.separator != separator)
                {
                    let fault = fault(CellError::UnclearMark);
                    self.unclear.push(UnclearValue {
                        separator,
                        line,
                        fault,
                    });
                }
                value
            }
        };
        self.long[field as usize].add(value, line);
        T::try_from(value.saturating_mul(scale.into())).map_err(|_| fault(CellError::OutOfRange))
    }

    /// Refuses the table if its rows together leave a value in doubt.
    pub fn finish(self) -> Result<(), ReadError> {
        for value in self.unclear {
            if !self.grouping.contains(&value.separator) {
                return Err(ReadError::Line {
                    line: value.line,
                    cause: value.fault,
                });
            }
        }
        for (field, long) in Field::ALL.into_iter().zip(self.long) {
            if long.were_rounded() {
                let cause = LineFault::RoundedColumn {
                    column: field.name(),
                };
                return Err(ReadError::Line {
                    line: long.first_line,
                    cause,
                });
            }
        }
        Ok(())
    }
}
