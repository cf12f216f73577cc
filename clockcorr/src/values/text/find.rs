//! Finds the delimiter of a CSV file or a log, and the index of the column that the user named,
//! from the first line that shows them.

use std::{fmt, net::Ipv4Addr, num::NonZeroUsize, str::FromStr};

use super::cell::value_in;
use crate::{
    base::{error::TextError, timestamp},
    recording::delimited::{self, Delimiter, Splitter, cell_text, number},
};

/// A title's count seldom has so many digits, and a timestamp nearly always has.
const DIGITS_OF_A_TIMESTAMP: usize = 10;

/// A column of a CSV file, or of a log whose words are separated by blanks.
///
/// With [`str::parse`], a whole number such as `"2"` gives [`Column::Number`], and any other text
/// gives [`Column::Heading`]. `"0"` is an error.
#[derive(Clone, Debug)]
pub enum Column {
    /// The column at this position. The first column is 1.
    Number(NonZeroUsize),
    /// The column with this heading in the file's header. The case of ASCII letters is ignored.
    Heading(String),
}

impl Column {
    /// Returns the splitter for rows. A numbered column between blanks is a word of a log, so
    /// quotes are ignored there.
    pub(super) fn splitter(&self, delimiter: Delimiter) -> Splitter {
        match (self, delimiter) {
            (Self::Number(_), Delimiter::Blanks) => Splitter::words(),
            _ => Splitter::new(delimiter),
        }
    }
}

impl FromStr for Column {
    type Err = TextError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().parse() {
            Ok(number) => NonZeroUsize::new(number)
                .map(Self::Number)
                .ok_or(TextError::ColumnZero),
            Err(_) => Ok(Self::Heading(text.trim().to_owned())),
        }
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Heading(heading) => heading.fmt(f),
        }
    }
}

/// The delimiter of a file, and the index of the column, counted from zero.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct ColumnPosition {
    pub delimiter: Delimiter,
    pub index: usize,
}

/// What the wanted column would hold, if a line had this delimiter.
struct Guess {
    position: ColumnPosition,
    /// The delimiter does not occur in the line.
    is_only_cell: bool,
    text: String,
}

/// Tries lines with each delimiter that they may have.
pub struct ColumnFinder {
    pub column: Column,
    splitters: Vec<Splitter>,
}

impl ColumnFinder {
    pub fn new(column: Column, delimiter: Option<Delimiter>) -> Self {
        let delimiters = delimiter.map_or(Delimiter::USUAL.to_vec(), |delimiter| vec![delimiter]);
        let splitters = delimiters
            .into_iter()
            .map(|delimiter| column.splitter(delimiter))
            .collect();
        Self { column, splitters }
    }

    /// The delimiter, if the user gave one.
    #[cfg(feature = "cli")]
    pub fn stated_delimiter(&self) -> Option<Delimiter> {
        match &self.splitters[..] {
            [only] => Some(only.delimiter()),
            _ => None,
        }
    }

    /// Finds a column that was named by heading, if `line` is a header with that heading. A header
    /// may be a `#` comment.
    pub fn in_header(&mut self, line: &[u8]) -> Option<ColumnPosition> {
        let Column::Heading(heading) = &self.column else {
            return None;
        };
        let line = line
            .strip_prefix(delimited::BYTE_ORDER_MARK)
            .unwrap_or(line);
        let line = line.trim_ascii_start().strip_prefix(b"#").unwrap_or(line);
        let mut guesses = Vec::new();
        for cells in &mut self.splitters {
            cells.split(line);
            for index in 0..cells.count() {
                guesses.extend(
                    guess(line, cells, index)
                        .filter(|guess| guess.text.eq_ignore_ascii_case(heading)),
                );
            }
        }
        likeliest(&guesses).map(|guess| guess.position)
    }

    /// Finds a column that was named by number, if `line` has a number in that column. A number
    /// that is no valid timestamp counts too, so that it is refused later and not taken for a
    /// heading. `header` is the last line of words before `line`.
    pub fn in_row(
        &mut self,
        line: &[u8],
        header: &[u8],
    ) -> Result<Option<ColumnPosition>, TextError> {
        let Column::Number(number) = self.column else {
            return Ok(None);
        };
        let index = number.get() - 1;
        let mut guesses = Vec::new();
        let mut unfinished = None;
        let mut has_spaced_digits = false;
        for cells in &mut self.splitters {
            cells.split(header);
            let headings = cells.count();
            cells.split(line);
            let delimiter = cells.delimiter();
            let is_csv = delimiter != Delimiter::Blanks;
            if is_csv && cells.is_open() && cells.count() <= index && index < headings {
                unfinished = Some(ColumnPosition { delimiter, index });
            }
            if is_csv && cuts_a_quoted_cell(line, cells, index) {
                continue;
            }
            let fits_header = !header.is_empty() && cells.count() == headings;
            let guess = guess(line, cells, index);
            // This row's cell is empty. With another delimiter, a neighbour's number would take its place.
            if fits_header && headings > 1 && guess.as_ref().is_some_and(|own| own.text.is_empty())
            {
                return Ok(None);
            }
            guesses.extend(guess.filter(|guess| {
                is_plain_number(&guess.text)
                    || (fits_header && is_lost_value(&guess.text))
                    || (is_csv && is_saved_number(&guess.text, fits_header))
            }));
            let is_spaced =
                |guess: &Guess| guess.position.delimiter == delimiter && guess.text.contains(' ');
            has_spaced_digits |= fits_header && headings > 1 && guesses.iter().any(is_spaced);
        }
        // Under a header that fits, `1 234` is one number and not two words.
        if has_spaced_digits {
            guesses.retain(|guess| guess.position.delimiter != Delimiter::Blanks);
        }
        // `1,234` is two cells of a row rather than one with grouped digits, unless another
        // delimiter stands beside it.
        if guesses.iter().any(|guess| is_plain_number(&guess.text)) {
            guesses.retain(|guess| {
                let is_delimited =
                    !guess.is_only_cell && guess.position.delimiter != Delimiter::Blanks;
                is_plain_number(&guess.text) || is_delimited
            });
        }
        let Some(best) = likeliest(&guesses) else {
            // The column may come after a quoted cell that goes on in the next line.
            return Ok(unfinished);
        };
        match guesses.iter().find(|other| other.text != best.text) {
            Some(other) => Err(TextError::UnclearDelimiter {
                column: self.column.to_string(),
                one: best.text.clone(),
                other: other.text.clone(),
            }),
            None => Ok(Some(best.position)),
        }
    }
}

fn guess(line: &[u8], cells: &Splitter, index: usize) -> Option<Guess> {
    let value = value_in(line, cells, index)?;
    Some(Guess {
        position: ColumnPosition {
            delimiter: cells.delimiter(),
            index,
        },
        is_only_cell: cells.count() == 1 && !cells.is_open(),
        text: cell_text(&line[value]).trim().to_owned(),
    })
}

/// Returns the first guess whose delimiter occurs in the line, or else the first guess.
fn likeliest(guesses: &[Guess]) -> Option<&Guess> {
    guesses
        .iter()
        .find(|guess| !guess.is_only_cell)
        .or(guesses.first())
}

fn is_plain_number(text: &str) -> bool {
    timestamp::parse(text).is_ok() || text.parse::<f64>().is_ok_and(f64::is_finite)
}

/// Whether `text` is what a program writes in place of a number that it lacks. That is no heading.
fn is_lost_value(text: &str) -> bool {
    const WORDS: [&str; 8] = ["nan", "inf", "-inf", "na", "n/a", "<na>", "nat", "null"];
    let is_one_word = !text.contains([',', ';', '|', '\t', ' ']);
    let is_error =
        is_one_word && text.starts_with('#') && !delimited::is_hash_comment(text.as_bytes());
    is_error || WORDS.iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// Whether `text` is a number as a spreadsheet saves it, such as `1,234`. Titles have such numbers
/// too, so the row must also match the header's width, or the number must be as long as a
/// timestamp.
fn is_saved_number(text: &str, fits_header: bool) -> bool {
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    // A number with separators that are not UTF-8 is still in a row, where it is refused, and not in a title.
    number::parse(&text.replace('\u{fffd}', " ")).is_ok()
        && (fits_header || (digits >= DIGITS_OF_A_TIMESTAMP && text.parse::<Ipv4Addr>().is_err()))
}

/// Whether a cell before the one at `index` ends inside quotes, as with the wrong delimiter.
fn cuts_a_quoted_cell(line: &[u8], cells: &Splitter, index: usize) -> bool {
    if index >= cells.count() {
        return false;
    }
    (0..index)
        .filter_map(|earlier| cells.place(earlier))
        .any(|place| {
            let cell = line[place].trim_ascii();
            cell.starts_with(b"\"") && memchr::memchr_iter(b'"', cell).count() % 2 == 1
        })
}
