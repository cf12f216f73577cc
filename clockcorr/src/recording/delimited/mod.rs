//! Reads delimited text, such as CSV, as people and spreadsheets save it: lines, cells and numbers.
//! Tables of samples and columns of timestamps are both read with this module, so both accept the same
//! files.

mod cells;
mod lines;
pub mod number;

pub use self::{
    cells::{Delimiter, Splitter, cell_text},
    lines::{LineError, Lines, TextLine, decoded, looks_like_utf16},
};

pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A line without the white space around it, or a byte order mark before it.
#[inline]
pub fn trimmed(line: &[u8]) -> &[u8] {
    line.strip_prefix(BYTE_ORDER_MARK)
        .unwrap_or(line)
        .trim_ascii()
}

/// Whether a line is a `#` comment. A line that begins with a spreadsheet's error, such as `#N/A`, is a
/// row with a lost value and no comment.
#[inline]
pub fn is_hash_comment(line: &[u8]) -> bool {
    const ERRORS: [&str; 8] = [
        "#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#ERROR!",
    ];
    line.starts_with(b"#")
        && !ERRORS
            .iter()
            .any(|error| line.starts_with(error.as_bytes()))
}

/// Returns the text after the comment mark, if the line begins with `#`, `//`, `%` or a Markdown fence.
pub fn comment(line: &[u8]) -> Option<&[u8]> {
    const MARKS: [&str; 3] = ["//", "%", "```"];
    let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
    let line = &line[line.iter().take_while(|&&byte| byte == b' ').count()..];
    // A spreadsheet puts a comment in quotes if it has the delimiter in it.
    let unquoted = line.strip_prefix(b"\"").unwrap_or(line);
    if is_hash_comment(unquoted) {
        let marks = unquoted
            .iter()
            .take_while(|byte| matches!(byte, b'#' | b'"'))
            .count();
        return Some(&unquoted[marks..]);
    }
    MARKS
        .iter()
        .find_map(|mark| line.strip_prefix(mark.as_bytes()))
}
