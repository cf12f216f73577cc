//! Recognises the header of a pairs table, and with it the delimiter.

use crate::recording::delimited::{self, Delimiter, Splitter};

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

    /// Its standard heading.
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

    /// The columns that could hold it.
    fn columns(self, cells: &Splitter) -> Vec<usize> {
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

    pub fn has_brackets(&self) -> bool {
        self.has(Field::Before) && self.has(Field::After)
    }
}

/// Tries a line with each of the usual delimiters.
pub struct HeaderFinder([Splitter; Delimiter::USUAL.len()]);

impl HeaderFinder {
    pub fn new() -> Self {
        Self(Delimiter::USUAL.map(Splitter::new))
    }

    /// A header names the counter, and a time or both ends of a bracket. It may be a comment. The
    /// error is a field that two of its columns could hold.
    pub fn recognise(&mut self, line: &[u8]) -> Result<Option<Header>, Field> {
        let comment = delimited::comment(line);
        for cells in &mut self.0 {
            cells.split(comment.unwrap_or(line));
            let candidates = Field::ALL.map(|field| field.columns(cells));
            let header = Header {
                delimiter: cells.delimiter(),
                width: cells.count(),
                columns: candidates
                    .each_ref()
                    .map(|columns| columns.first().copied()),
            };
            let is_complete =
                header.has(Field::Counter) && (header.has(Field::Time) || header.has_brackets());
            if cells.is_open() || !is_complete || (comment.is_some() && is_sentence(cells)) {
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

/// A sentence that mentions the columns has words that name none.
fn is_sentence(cells: &Splitter) -> bool {
    let named = |field: &Field| {
        columns_named(&[field.name()], cells).len() + columns_named(field.aliases(), cells).len()
    };
    cells.delimiter() == Delimiter::Blanks
        && Field::ALL.iter().map(named).sum::<usize>() < cells.count()
}
