//! Why timestamps cannot be read from a list, a column or a log.

use crate::base::escape::quoted;

/// Why timestamps cannot be read from a list, a column or a log.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TextError {
    #[error("longer than {most_bytes} bytes")]
    TooLong { most_bytes: usize },
    #[error("this is binary data, not text")]
    Binary,
    #[error("a quote is never closed")]
    UnclosedQuote,
    #[error("it has no column {column}")]
    MissingCell { column: String },
    #[error("column {column} could be {} or {}", quoted(one), quoted(other))]
    UnclearDelimiter {
        column: String,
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
    #[error("no line has a heading or a timestamp for column {}", quoted(column))]
    NoSuchColumn { column: String },
    #[error("columns are numbered from 1")]
    ColumnZero,
    #[error("this is an array, which has no columns")]
    ColumnOfArray,
    #[error("no line in the first {most_bytes} bytes has a heading or a timestamp for the column")]
    LateColumn { most_bytes: usize },
    #[error("the table already has a column {}: choose another heading for the bounds", quoted(.0))]
    HeadingTaken(String),
    #[error(
        "it has {cells} cells and the header has {headings}, so its bound would not be under the new \
         heading: quote any cell that has the delimiter in it"
    )]
    MoreCellsThanHeadings { cells: usize, headings: usize },
}
