//! Reads a list of timestamps, one to a line. It may be a table of one column, and so have empty cells.

use std::io::{Read, Write};

use super::each_line;
use crate::{
    base::{
        Result,
        error::{At, Place},
        timestamp::{ParsedValue, ValueReader},
    },
    recording::delimited,
};

/// So many blank lines in a row are empty cells, whatever follows them.
const MAX_BLANK_LINES: usize = 4096;

/// Passes the timestamp of each line, and its text, to `convert`, which appends the result. An empty cell has
/// no timestamp. pandas writes one as `""`, and a spreadsheet as a blank line. `#` comments are skipped, and so
/// are the blank lines before a comment or at the end, which move no value to another row.
pub fn convert_list(
    input: impl Read,
    output: &mut dyn Write,
    reader: ValueReader,
    mut convert: impl FnMut(Option<ParsedValue>, &[u8], &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    let mut blank_lines = 0;
    each_line(input, output, |line, results| {
        let text = delimited::trimmed(line.text);
        if delimited::is_hash_comment(text) {
            blank_lines = 0;
            return Ok(());
        }
        if text.is_empty() && blank_lines < MAX_BLANK_LINES {
            blank_lines += 1;
            return Ok(());
        }
        for _ in 0..std::mem::take(&mut blank_lines) {
            convert(None, b"", results)?;
        }
        let value = match text {
            b"" | b"\"\"" => None,
            _ => Some(reader.read_bytes(text).at(|| Place::Line(line.number))?),
        };
        convert(value, text, results).at(|| Place::Line(line.number))
    })
}
