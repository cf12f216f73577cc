//! Finds a table's header and delimiter, and reads its rows.

use std::io::Read;

use super::{
    lines::{Lines, MAX_LINE_BYTES},
    number::{
        Number, {self},
    },
};
use crate::{
    base::{Nanos, Ticks, cpus::MAX_CPUS, escape::quoted},
    recording::{ReadError, input::is_hash_comment, observation::Sample},
};

/// Rows are sorted in memory, at 40 bytes each. Larger data sets belong in a recording.
const MAX_ROWS: usize = 20_000_000;
/// Titles and comments before the header.
const MAX_PREAMBLE_LINES: u64 = 10_000;
const DELIMITERS: [char; 5] = [',', ';', '\t', '|', ' '];

pub struct Table {
    /// In the order of the file. Without brackets, `before` and `after` are both the time.
    pub rows: Vec<Sample>,
    pub has_brackets: bool,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum Field {
    Counter,
    Time,
    Before,
    After,
    Cpu,
}

impl Field {
    const NAMES: [&str; 5] = ["counter", "time_ns", "before_ns", "after_ns", "cpu"];

    /// The column that a heading names, and whether it does so by the standard name.
    fn named(heading: &str) -> Option<(Self, bool)> {
        let name: String =
            heading.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect();
        Some(match name.as_str() {
            "counter" => (Self::Counter, true),
            "timens" => (Self::Time, true),
            "beforens" => (Self::Before, true),
            "afterns" => (Self::After, true),
            "cpu" => (Self::Cpu, true),
            "tsc" | "cntvct" | "ticks" | "cycles" | "counterticks" => (Self::Counter, false),
            "timestampns" | "ns" => (Self::Time, false),
            "cpuid" | "core" => (Self::Cpu, false),
            _ => return None,
        })
    }
}

/// The cells of a record, or `None` if it ends inside quotes.
fn split(record: &str, delimiter: char) -> Option<Vec<String>> {
    let mut cells = vec![String::new()];
    let mut in_quotes = false;
    let mut characters = record.chars().peekable();
    while let Some(character) = characters.next() {
        let cell = cells.last_mut()?;
        match character {
            '"' if in_quotes && characters.next_if_eq(&'"').is_some() => cell.push('"'),
            '"' if in_quotes || cell.trim().is_empty() => in_quotes = !in_quotes,
            ' ' | '\t' if !in_quotes && delimiter == ' ' && cell.is_empty() => {}
            _ if !in_quotes && (character == delimiter || (delimiter == ' ' && character == '\t')) => {
                cells.push(String::new());
            }
            _ => cell.push(character),
        }
    }
    (!in_quotes).then_some(cells)
}

fn uncommented(line: &str) -> Option<&str> {
    let line = line.trim_start_matches([' ', '\u{feff}']);
    if is_hash_comment(line.strip_prefix('"').unwrap_or(line).as_bytes()) {
        return Some(line.trim_start_matches(['"', '#']));
    }
    ["//", "%", "```"].iter().find_map(|mark| line.strip_prefix(mark))
}

struct Header {
    delimiter: char,
    width: usize,
    /// Where each [`Field`] is.
    positions: [Option<usize>; 5],
}

impl Header {
    fn recognise(line: &str) -> Result<Option<Self>, String> {
        for delimiter in DELIMITERS {
            let Some(cells) = split(uncommented(line).unwrap_or(line), delimiter) else { continue };
            let named: Vec<_> = cells
                .iter()
                .enumerate()
                .filter_map(|(index, cell)| Some((index, Field::named(cell)?)))
                .collect();
            let mut header = Self { delimiter, width: cells.len(), positions: [None; 5] };
            let mut repeated = None;
            for &(index, (column, is_standard)) in &named {
                let rivals = || named.iter().filter(|(other, (same, _))| *other != index && *same == column);
                if rivals().any(|(_, (_, standard))| *standard == is_standard)
                    && (is_standard || !rivals().any(|(_, (_, standard))| *standard))
                {
                    repeated = Some(column);
                }
                if is_standard || header.positions[column as usize].is_none() {
                    header.positions[column as usize] = Some(index);
                }
            }
            // In a sentence that mentions the columns, most words name none.
            let is_prose = delimiter == ' ' && uncommented(line).is_some() && named.len() < cells.len();
            if header.has(Field::Counter) && (header.has(Field::Time) || header.has_brackets()) && !is_prose {
                return match repeated {
                    Some(column) => {
                        Err(format!("two columns could be {}: rename one", Field::NAMES[column as usize]))
                    }
                    None => Ok(Some(header)),
                };
            }
        }
        Ok(None)
    }

    fn has(&self, column: Field) -> bool {
        self.positions[column as usize].is_some()
    }

    fn has_brackets(&self) -> bool {
        self.has(Field::Before) && self.has(Field::After)
    }
}

/// Reads cells, and remembers what only the whole table can settle.
#[derive(Default)]
struct Cells {
    /// The characters seen to group digits beyond doubt.
    grouping: Vec<char>,
    /// The first value such as `1,234` for each character: its line, and the complaint.
    doubts: Vec<(char, u64, String)>,
    long: [LongValues; 5],
}

/// A column's values of 17 digits or more. A spreadsheet keeps 15 and fills up with zeros.
#[derive(Clone, Copy, Default)]
struct LongValues {
    count: u64,
    first_line: u64,
    use_15th_digit: bool,
    use_later_digits: bool,
}

impl Cells {
    fn value<T: TryFrom<i128>>(
        &mut self,
        header: &Header,
        cells: &[String],
        column: Field,
        line: u64,
    ) -> Result<T, String> {
        let cell = header.positions[column as usize]
            .and_then(|index| cells.get(index))
            .map_or("", |cell| cell.trim());
        let complaint = |cause: &str| format!("{} {} {cause}", Field::NAMES[column as usize], quoted(cell));
        let value = match number::parse(cell).map_err(complaint)? {
            Number::Fraction(_) if matches!(column, Field::Counter | Field::Cpu) => {
                return Err(complaint("is not a whole number"));
            }
            // Nanoseconds have no more than three decimals; seconds in the wrong column have.
            Number::Fraction(_)
                if cell.rsplit(['.', ',']).next().is_some_and(|decimals| decimals.len() > 3) =>
            {
                return Err(complaint("looks like seconds; the column is in nanoseconds"));
            }
            Number::Whole(value) | Number::Fraction(value) => value,
            Number::Grouped(value, separator) => {
                self.grouping.extend((!self.grouping.contains(&separator)).then_some(separator));
                value
            }
            Number::Ambiguous(value, separator) => {
                if self.doubts.iter().all(|doubt| doubt.0 != separator) {
                    self.doubts.push((
                        separator,
                        line,
                        complaint("may have a decimal mark or a thousands separator: remove it"),
                    ));
                }
                value
            }
        };
        if let Some(excess @ 2..) =
            value.unsigned_abs().checked_ilog10().and_then(|digits| digits.checked_sub(14))
        {
            let long = &mut self.long[column as usize];
            long.first_line = if long.count == 0 { line } else { long.first_line };
            long.count += 1;
            long.use_15th_digit |= value / 10i128.pow(excess) % 10 != 0;
            long.use_later_digits |= value % 10i128.pow(excess) != 0;
        }
        T::try_from(value).map_err(|_| complaint("is out of range"))
    }

    fn row(&mut self, header: &Header, cells: &[String], line: u64) -> Result<Sample, String> {
        if cells.iter().skip(header.width).any(|cell| !cell.trim().is_empty() && uncommented(cell).is_none())
            && header.delimiter != ' '
        {
            return Err(format!(
                "{} cells under a header of {}; quote any value that contains the delimiter",
                cells.len(),
                header.width
            ));
        }
        let counter = Ticks(self.value(header, cells, Field::Counter, line)?);
        let columns = if header.has_brackets() { [Field::Before, Field::After] } else { [Field::Time; 2] };
        let before = Nanos(self.value(header, cells, columns[0], line)?);
        let after =
            if header.has_brackets() { Nanos(self.value(header, cells, columns[1], line)?) } else { before };
        let cpu = if header.has(Field::Cpu) { self.value(header, cells, Field::Cpu, line)? } else { 0 };
        if cpu >= MAX_CPUS {
            return Err(format!("cpu {cpu} is not below {MAX_CPUS}"));
        }
        if after < before {
            return Err(format!("after_ns {after} is earlier than before_ns {before}"));
        }
        Ok(Sample { cpu, counter, before, after, at: before })
    }

    fn settle(self) -> Result<(), ReadError> {
        /// So many numbers do not all end in two zeros by chance.
        const PROOF_OF_ROUNDING: u64 = 4;
        if let Some((_, line, cause)) =
            self.doubts.into_iter().find(|doubt| !self.grouping.contains(&doubt.0))
        {
            return Err(ReadError::Line { line, cause });
        }
        for (name, long) in Field::NAMES.iter().zip(self.long) {
            if long.count >= PROOF_OF_ROUNDING && long.use_15th_digit && !long.use_later_digits {
                let cause = format!(
                    "{name} has lost digits: every value stops at the 15th, as in a spreadsheet; import the column as text"
                );
                return Err(ReadError::Line { line: long.first_line, cause });
            }
        }
        Ok(())
    }
}

fn find_header(lines: &mut Lines) -> Result<Header, ReadError> {
    let mut first = None;
    while let Some(line) = lines.next()?.filter(|_| lines.number <= MAX_PREAMBLE_LINES) {
        if let Some(header) =
            Header::recognise(&line).map_err(|cause| ReadError::Line { line: lines.number, cause })?
        {
            return Ok(header);
        }
        first = first.or((!line.trim().is_empty() && uncommented(&line).is_none()).then_some(line));
    }
    Err(first.map_or(ReadError::Empty, |first_line| ReadError::NoHeader { first_line }))
}

pub fn parse(source: impl Read) -> Result<Table, ReadError> {
    let mut lines = Lines::new(source)?;
    let mut header = find_header(&mut lines)?;
    let (mut rows, mut reader) = (Vec::new(), Cells::default());
    while let Some(mut record) = lines.next()? {
        let line = lines.number;
        let is_comment = uncommented(&record).is_some();
        let cells = loop {
            if let Some(cells) = split(&record, header.delimiter).or(is_comment.then(Vec::new)) {
                break cells;
            }
            let more = lines.next()?.filter(|_| record.len() < MAX_LINE_BYTES);
            record = format!(
                "{record}\n{}",
                more.ok_or(ReadError::Line { line, cause: "a quote is never closed".to_owned() })?
            );
        };
        let is_rule = |cell: &String| {
            cell.trim().chars().all(|character| matches!(character, '-' | '=' | ':' | '+' | '\x1a'))
        };
        let row = if is_comment || cells.iter().all(is_rule) {
            None
        } else {
            Some(reader.row(&header, &cells, line))
        };
        match row {
            Some(Ok(_)) if rows.len() == MAX_ROWS => {
                return Err(ReadError::Line { line, cause: format!("more than {MAX_ROWS} rows") });
            }
            Some(Ok(row)) => rows.push(row),
            // Joined files repeat their header, and what seemed the header may have been a title.
            failure => match Header::recognise(&record).ok().flatten().filter(|_| !is_comment) {
                Some(next) if rows.is_empty() || next.has_brackets() == header.has_brackets() => {
                    header = next;
                }
                _ => failure.transpose().map(drop).map_err(|cause| ReadError::Line { line, cause })?,
            },
        }
    }
    reader.settle()?;
    Ok(Table { rows, has_brackets: header.has_brackets() })
}
