//! Converts timestamps in text: a list of them, or one column of a CSV file or a log.
//!
//! Both are streamed. The output for the lines read so far is flushed before waiting for more
//! input. After an error, the output holds the lines before the offending one.

#[cfg(feature = "cli")]
mod bounds;
mod cell;
mod column;
mod find;
#[cfg(feature = "cli")]
mod list;
#[cfg(feature = "cli")]
mod rows;

use std::io::{Read, Write};

#[cfg(feature = "cli")]
pub use self::{
    bounds::add_bound_column,
    column::rewrite_column,
    list::convert_list,
    rows::{Role, each_table_record},
};
pub use self::{
    column::each_record,
    find::{Column, ColumnFinder},
};
use crate::{
    base::{
        Result,
        error::{At, Place, TextError},
    },
    recording::delimited::{LineError, Lines, TextLine},
};

/// The longest line that is accepted. It leaves room for a log line with a stack trace in it.
pub const MAX_LINE_BYTES: usize = 1 << 20;

/// Calls `answer` for each line of the input, with a buffer to which it appends that line's output.
#[inline]
fn each_line(
    input: impl Read,
    output: &mut dyn Write,
    mut answer: impl FnMut(TextLine, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    let reading = || Place::cannot("read", "the timestamps");
    let writing = || Place::cannot("write", "the results");
    let mut lines = Lines::new(input, MAX_LINE_BYTES).at(reading)?;
    let mut answers = Vec::new();
    loop {
        while let Some(line) = lines.next_buffered() {
            let answered = answers.len();
            if let Err(error) = answer(line, &mut answers) {
                output.write_all(&answers[..answered]).at(writing)?;
                return Err(error);
            }
        }
        output
            .write_all(&answers)
            .and_then(|()| output.flush())
            .at(writing)?;
        answers.clear();
        match lines.read_more() {
            Ok(true) => {}
            Ok(false) => return Ok(()),
            Err(LineError::Io(error)) => return Err(error).at(reading),
            Err(LineError::TooLong { line }) => {
                return Err(TextError::TooLong {
                    most_bytes: MAX_LINE_BYTES,
                })
                .at(|| Place::Line(line));
            }
        }
    }
}
