//! Timestamps in text: a list of them, or one column of a CSV file or a log.
//!
//! Both stream. What has been read is answered before more is waited for, and after an error the
//! output holds the lines before the offending one.

mod cell;
mod column;
mod find;

use std::io::{self, Read, Write};

pub use self::{
    column::{each_record, rewrite_column},
    find::{Column, ColumnFinder},
};
use crate::{
    base::{
        Error, TimestampError,
        escape::quoted,
        timestamp::{Typed, ValueReader},
    },
    recording::delimited::{self, LineError, Lines, TextLine},
};

/// A log line with a stack trace in it is shorter.
pub const MAX_LINE_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum TextError {
    #[error("cannot read the timestamps")]
    Read(#[source] io::Error),
    #[error("cannot write the results")]
    Write(#[source] io::Error),
    #[error("line {line}")]
    Line {
        line: u64,
        #[source]
        problem: LineProblem,
    },
    #[error("no line has a heading or a timestamp for column {}", quoted(&column.to_string()))]
    NoSuchColumn { column: Column },
}

/// What is wrong with one line.
#[derive(Debug, thiserror::Error)]
pub enum LineProblem {
    #[error("longer than {MAX_LINE_BYTES} bytes")]
    TooLong,
    #[error("this is binary data, not text")]
    Binary,
    #[error("a quote is never closed")]
    UnclosedQuote,
    #[error("it has no column {column}")]
    MissingCell { column: Column },
    #[error("column {column} could be {} or {}", quoted(one), quoted(other))]
    UnclearDelimiter {
        column: Column,
        one: String,
        other: String,
    },
    #[error(
        "{} may have a decimal mark or a thousands separator: write a whole number, or seconds \
         with a point",
        quoted(.0)
    )]
    UnclearMark(String),
    #[error(
        "this column has points between thousands and points before fractions: remove the former"
    )]
    MixedPoints,
    #[error(transparent)]
    Timestamp(#[from] TimestampError),
    #[error(transparent)]
    Conversion(#[from] Error),
    #[error(transparent)]
    Other(anyhow::Error),
}

impl LineProblem {
    fn in_line(self, line: u64) -> TextError {
        TextError::Line {
            line,
            problem: self,
        }
    }
}

/// Passes the timestamp of each line, and its text, to `convert`, which appends the result. Blank
/// lines and `#` comments are skipped.
pub fn convert_list(
    input: impl Read,
    output: &mut dyn Write,
    reader: ValueReader,
    mut convert: impl FnMut(Typed, &[u8], &mut Vec<u8>) -> Result<(), Error>,
) -> Result<(), TextError> {
    each_line(input, output, |line, result| {
        let text = delimited::trimmed(line.text);
        if text.is_empty() || delimited::is_hash_comment(text) {
            return Ok(());
        }
        let converted = match reader.read_bytes(text) {
            Ok(value) => convert(value, text, result).map_err(LineProblem::from),
            Err(error) => Err(error.into()),
        };
        converted.map_err(|problem| problem.in_line(line.number))
    })
}

/// Has `answer` append the output for each line of the input.
#[inline]
fn each_line(
    input: impl Read,
    output: &mut dyn Write,
    mut answer: impl FnMut(TextLine, &mut Vec<u8>) -> Result<(), TextError>,
) -> Result<(), TextError> {
    let mut lines = Lines::new(input, MAX_LINE_BYTES).map_err(TextError::Read)?;
    let mut answers = Vec::new();
    loop {
        while let Some(line) = lines.next_buffered() {
            let answered = answers.len();
            if let Err(error) = answer(line, &mut answers) {
                output
                    .write_all(&answers[..answered])
                    .map_err(TextError::Write)?;
                return Err(error);
            }
        }
        output
            .write_all(&answers)
            .and_then(|()| output.flush())
            .map_err(TextError::Write)?;
        answers.clear();
        match lines.read_more() {
            Ok(true) => {}
            Ok(false) => return Ok(()),
            Err(LineError::Io(error)) => return Err(TextError::Read(error)),
            Err(LineError::TooLong { line }) => return Err(LineProblem::TooLong.in_line(line)),
        }
    }
}
