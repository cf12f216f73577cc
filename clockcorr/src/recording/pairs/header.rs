//! Recognises the header of a pairs table, and with it the delimiter. A pairs table is delimited text
//! with a counter value and a clock's time in each row.

use super::TableOptions;
use crate::{
    base::escape::quoted,
    recording::delimited::{self, Delimiter, Splitter, cell_text},
};

/// An error lists no more headings than this.
const MOST_LISTED: usize = 40;

/// How a table's times relate to the moment at which the counter was read.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Times {
    /// The counter was read between `before_ns` and `after_ns`.
    Brackets,
    /// The counter was read at about `time_ns`.
    Bare,
    /// The counter was read no later than `after_ns`.
    Arrivals,
}

/// What a column can hold.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Field {
    Counter,
    Time,
    Before,
    After,
    Cpu,
}

impl Field {
    pub const ALL: [Self; 5] = [
        Self::Counter,
        Self::Time,
        Self::Before,
        Self::After,
        Self::Cpu,
    ];

    /// The field's standard heading.
    pub fn name(self) -> &'static str {
        match self {
            Self::Counter => "counter",
            Self::Time => "time_ns",
            Self::Before => "before_ns",
            Self::After => "after_ns",
            Self::Cpu => "cpu",
        }
    }

    /// The headings that count where no column has the standard one.
    fn aliases(self) -> &'static [&'static str] {
        match self {
            Self::Counter => &["tsc", "cntvct", "ticks", "cycles", "counter_ticks"],
            Self::Time => &["timestamp_ns", "ns"],
            Self::Before | Self::After => &[],
            Self::Cpu => &["cpu_id", "core"],
        }
    }

    /// The heading that the user chose for this field, if any.
    fn chosen(self, options: &TableOptions) -> Option<&str> {
        match self {
            Self::Counter => options.counter_column.as_deref(),
            Self::Time => options.time_column.as_deref(),
            _ => None,
        }
    }

    /// The indexes of the columns whose heading fits this field.
    fn columns(self, cells: &Splitter, options: &TableOptions) -> Vec<usize> {
        if let Some(chosen) = self.chosen(options) {
            let is_exact = |heading: &[u8]| cell_text(heading).trim() == chosen;
            let exact = cells
                .cells()
                .enumerate()
                .filter(|(_, heading)| is_exact(heading));
            let exact: Vec<usize> = exact.map(|(index, _)| index).collect();
            if !exact.is_empty() || letters(chosen.as_bytes()).next().is_none() {
                return exact;
            }
            return columns_named(&[chosen], cells);
        }
        // A chosen time is the table's only one.
        let is_bracket = matches!(self, Self::Before | Self::After);
        if is_bracket && options.time_column.is_some() {
            return Vec::new();
        }
        let standard = columns_named(&[self.name()], cells);
        if standard.is_empty() {
            columns_named(self.aliases(), cells)
        } else {
            standard
        }
    }
}

fn columns_named(names: &[&str], cells: &Splitter) -> Vec<usize> {
    let mut columns = Vec::new();
    for (index, heading) in cells.cells().enumerate() {
        if names
            .iter()
            .any(|name| letters(name.as_bytes()).eq(letters(heading)))
        {
            columns.push(index);
        }
    }
    columns
}

/// A heading without its case and punctuation.
fn letters(heading: &[u8]) -> impl Iterator<Item = u8> {
    heading
        .iter()
        .filter(|byte| byte.is_ascii_alphanumeric())
        .map(u8::to_ascii_lowercase)
}

/// Which column holds what.
#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub delimiter: Delimiter,
    /// The number of headings.
    pub width: usize,
    columns: [Option<usize>; Field::ALL.len()],
}

impl Header {
    pub fn column(&self, field: Field) -> Option<usize> {
        self.columns[field as usize]
    }

    fn has(&self, field: Field) -> bool {
        self.column(field).is_some()
    }

    /// The kind of times that the table has, or `None` if it has no column of times.
    pub fn times(&self) -> Option<Times> {
        match [Field::Before, Field::After, Field::Time].map(|field| self.has(field)) {
            [true, true, _] => Some(Times::Brackets),
            [_, _, true] => Some(Times::Bare),
            [false, true, false] => Some(Times::Arrivals),
            _ => None,
        }
    }
}

/// Looks for a header by trying each line with each of the usual delimiters.
pub struct HeaderFinder {
    splitters: [Splitter; Delimiter::USUAL.len()],
    options: TableOptions,
    /// The line that came nearest to being a header, with its headings, for the error if none is found.
    nearest: Option<(Nearness, Header, Vec<String>)>,
}

/// Ranks lines by how much they are like a header: the number of known headings, then whether the line
/// has several words and no number, then whether its delimiter is more than blanks.
type Nearness = (usize, bool, bool);

impl HeaderFinder {
    pub fn new(options: &TableOptions) -> Self {
        Self {
            splitters: Delimiter::USUAL.map(Splitter::new),
            options: options.clone(),
            nearest: None,
        }
    }

    /// Names the columns that no line had, in words.
    pub fn missing(&self) -> String {
        let header = self.nearest.as_ref().map(|(_, header, _)| header);
        let counter = Field::Counter
            .chosen(&self.options)
            .map_or("counter".to_owned(), quoted);
        let usual_times = "time_ns (or before_ns and after_ns)".to_owned();
        let time = Field::Time
            .chosen(&self.options)
            .map_or(usual_times, quoted);
        match header.map(|header| (header.has(Field::Counter), header.times().is_some())) {
            Some((true, false)) => format!("the column {time}"),
            Some((false, true)) => format!("the column {counter}"),
            _ => format!("the columns {counter} and {time}"),
        }
    }

    /// The cells of the line that came nearest to being a header.
    pub fn headings(&self) -> Vec<String> {
        self.nearest
            .as_ref()
            .map(|(_, _, headings)| headings.clone())
            .unwrap_or_default()
    }

    /// Returns the header if the line names a counter column and a time column. The line may be a
    /// comment. The error is a field that two of its columns could hold.
    pub fn recognise(&mut self, line: &[u8]) -> Result<Option<Header>, Field> {
        let comment = delimited::comment(line);
        for cells in &mut self.splitters {
            cells.split(comment.unwrap_or(line));
            let candidates = Field::ALL.map(|field| field.columns(cells, &self.options));
            let header = Header {
                delimiter: cells.delimiter(),
                width: cells.count(),
                columns: candidates
                    .each_ref()
                    .map(|columns| columns.first().copied()),
            };
            let is_chosen = self
                .options
                .counter_column
                .as_deref()
                .or(self.options.time_column.as_deref())
                .is_some();
            if cells.is_open() || (comment.is_some() && !is_chosen && is_sentence(cells)) {
                continue;
            }
            if !header.has(Field::Counter) || header.times().is_none() {
                let nearness = nearness(&header, cells);
                let best = self
                    .nearest
                    .as_ref()
                    .map_or((0, false, true), |nearest| nearest.0);
                if nearness > best {
                    let headings = cells.cells().take(MOST_LISTED);
                    let headings = headings.map(|heading| cell_text(heading).trim().to_owned());
                    self.nearest = Some((nearness, header, headings.collect()));
                }
                continue;
            }
            return match candidates.iter().position(|columns| columns.len() > 1) {
                Some(repeated) => Err(Field::ALL[repeated]),
                None => Ok(Some(header)),
            };
        }
        Ok(None)
    }
}

fn nearness(header: &Header, cells: &Splitter) -> Nearness {
    let is_word = |cell: &[u8]| {
        letters(cell)
            .next()
            .is_none_or(|first| !first.is_ascii_digit())
    };
    let is_words = cells.count() > 1 && cells.cells().all(is_word);
    let known = header.columns.iter().flatten().count();
    (known, is_words, header.delimiter != Delimiter::Blanks)
}

/// Whether a line is prose that only mentions the columns: it is split by blanks, and has words that
/// name no column.
fn is_sentence(cells: &Splitter) -> bool {
    let named = |field: &Field| {
        columns_named(&[field.name()], cells).len() + columns_named(field.aliases(), cells).len()
    };
    cells.delimiter() == Delimiter::Blanks
        && Field::ALL.iter().map(named).sum::<usize>() < cells.count()
}
