//! Finds one column in the lines of a CSV file or a text log.

use std::ops::Range;

use anyhow::{Result, bail, ensure};

use crate::{
    base::{escape::quoted, timestamp},
    recording::input::is_hash_comment,
};

/// A space stands for any run of spaces and tabs.
const DELIMITERS: [u8; 5] = [b'\t', b';', b',', b'|', b' '];
pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Where each cell's text is, without its padding and quotes, and whether the line ends inside quotes.
fn cells(line: &[u8], delimiter: u8, mut in_quotes: bool) -> (Vec<Range<usize>>, bool) {
    let is_padding = |byte: &u8| byte.is_ascii_whitespace() || *byte == b'"';
    let first = if line.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
    let (mut cells, mut start, mut is_quoted) = (Vec::new(), first, in_quotes);
    for (index, &byte) in line.iter().enumerate().skip(first).chain([(line.len(), &delimiter)]) {
        let splits = byte == delimiter || (delimiter == b' ' && byte == b'\t');
        if byte == b'"' && delimiter != b' ' && (is_quoted || line[start..index].trim_ascii().is_empty()) {
            (is_quoted, in_quotes) = (true, !in_quotes);
        } else if splits && (!in_quotes || index == line.len()) {
            let cell = &line[start..index];
            let begin = start + cell.iter().take_while(|byte| is_padding(byte)).count();
            // The colon after a timestamp of perf's or ftrace's stays where it is.
            let end = index
                - line[begin..index]
                    .iter()
                    .rev()
                    .take_while(|byte| is_padding(byte) || **byte == b':')
                    .count();
            if delimiter != b' ' || !cell.trim_ascii().is_empty() {
                cells.push(begin..end);
            }
            (start, is_quoted) = (index + 1, false);
        }
    }
    (cells, in_quotes)
}

pub struct Column {
    /// Its number from 1, or its heading.
    wanted: String,
    delimiters: Vec<u8>,
    /// The delimiter and the column's index, once a line has shown them.
    found: Option<(u8, usize)>,
    /// If the last line ended inside quotes, the index of that cell.
    open_cell: Option<usize>,
}

impl Column {
    pub fn new(wanted: &str, delimiter: Option<u8>) -> Result<Self> {
        ensure!(wanted.parse() != Ok(0usize), "columns are numbered from 1");
        let delimiters = delimiter.map_or(DELIMITERS.to_vec(), |delimiter| vec![delimiter]);
        Ok(Self { wanted: wanted.trim().to_owned(), delimiters, found: None, open_cell: None })
    }

    /// The timestamp in a line; `None` for a title, a header, a comment or an empty cell.
    pub fn find(&mut self, line: &[u8]) -> Result<Option<Range<usize>>> {
        ensure!(!line.contains(&0), "this is binary or UTF-16 text; convert it to UTF-8 first");
        let text = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii();
        let is_comment = is_hash_comment(text) && self.open_cell.is_none();
        if self.found.is_none() {
            ensure!(!text.contains(&b'\r'), "its lines end in CR alone; convert them with tr '\\r' '\\n'");
            match self.wanted.parse::<usize>() {
                Ok(number) if !is_comment => self.found = self.by_number(line, number - 1)?,
                Ok(_) => {}
                Err(_) => {
                    self.found = self.by_heading(text.strip_prefix(b"#").unwrap_or(text));
                    return Ok(None);
                }
            }
        }
        let Some((delimiter, index)) = self.found.filter(|_| !is_comment && !text.is_empty()) else {
            return Ok(None);
        };
        let (cells, is_open) = cells(line, delimiter, self.open_cell.is_some());
        let first = self.open_cell.unwrap_or(0);
        self.open_cell = is_open.then_some(first + cells.len().saturating_sub(1));
        match index.checked_sub(first).map(|index| cells.get(index)) {
            Some(Some(cell)) if !cell.is_empty() && !self.is_heading(&line[cell.clone()]) => {
                Ok(Some(cell.clone()))
            }
            Some(None) if !is_open => bail!("it has no column {}", self.wanted),
            _ => Ok(None),
        }
    }

    fn is_heading(&self, cell: &[u8]) -> bool {
        self.wanted.parse::<usize>().is_err() && cell.eq_ignore_ascii_case(self.wanted.as_bytes())
    }

    fn by_heading(&self, line: &[u8]) -> Option<(u8, usize)> {
        let candidates = self.delimiters.iter().filter_map(|&delimiter| {
            let cells = cells(line, delimiter, false).0;
            let index = cells.iter().position(|cell| self.is_heading(&line[cell.clone()]))?;
            Some((cells.len() == 1, delimiter, index))
        });
        candidates.min_by_key(|(is_alone, ..)| *is_alone).map(|(_, delimiter, index)| (delimiter, index))
    }

    /// The first line with a timestamp in that column settles the delimiter.
    fn by_number(&self, line: &[u8], index: usize) -> Result<Option<(u8, usize)>> {
        let numeric = self.delimiters.iter().filter_map(|&delimiter| {
            let cells = cells(line, delimiter, false).0;
            let cell = cells.get(index)?.clone();
            let text = String::from_utf8_lossy(&line[cell.clone()]);
            // A number that is no timestamp is to be refused, not taken for a heading.
            let is_numeric = timestamp::parse(&text).is_ok() || text.parse::<f64>().is_ok_and(f64::is_finite);
            is_numeric.then_some((cells.len() == 1, delimiter, cell))
        });
        let candidates: Vec<_> = numeric.collect();
        let Some((_, delimiter, cell)) = candidates.iter().min_by_key(|(is_alone, ..)| *is_alone) else {
            return Ok(None);
        };
        if let Some((.., other)) = candidates.iter().find(|(.., other)| other != cell) {
            let [one, other] =
                [cell, other].map(|cell| quoted(&String::from_utf8_lossy(&line[cell.clone()])));
            bail!("column {} could be {one} or {other}: give --delimiter", self.wanted);
        }
        Ok(Some((*delimiter, index)))
    }

    pub fn finish(&self) -> Result<()> {
        ensure!(
            self.found.is_some(),
            "no line has a heading or a timestamp for column {}",
            quoted(&self.wanted)
        );
        Ok(())
    }
}
