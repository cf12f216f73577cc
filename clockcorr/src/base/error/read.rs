//! Why an input cannot be read. An input is a recording (clockcorr's MCAP file), a bundle (a zip file
//! with a recording), a saved log, or a pairs table (delimited text with counter values beside times).

use std::io;

use crate::base::{Clock, Nanos, Ticks, cpus::MAX_CPUS, escape::quoted, units};

/// Why an input, or a list of CPUs, cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// Reading failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The input has nothing but blank lines and comments.
    #[error("the input is empty")]
    Empty,
    /// The input is no recording, and none of its lines is the header of a table.
    #[error(
        "neither a recording nor a pairs table: no line names {missing}; {}",
        found(first_line, headings)
    )]
    #[non_exhaustive]
    NoHeader {
        /// Its first line that is neither blank nor a comment.
        first_line: String,
        /// The columns that are not there, in words.
        missing: String,
        /// The cells of the line that is most like a header, if any is.
        headings: Vec<String>,
    },
    /// The samples prove that a clock's rate varies by more than the options state.
    #[error(
        "the samples contradict the stated limit: near counter value {}, the rate of {clock} changes \
         by at least {}, or something jumps; state a larger limit, or none",
        counter.0,
        units::rate(*change_ppb as f64)
    )]
    #[non_exhaustive]
    LimitRefuted {
        /// The clock.
        clock: Clock,
        /// The first sample at which that shows.
        counter: Ticks,
        /// The least by which the rate changes there, from one gap between samples to the next.
        change_ppb: u64,
    },
    /// The input is a perf.data file.
    #[error("this is a perf.data file, which holds no counter samples")]
    PerfData,
    /// The input is a kernel log or a journal, and samples are needed.
    #[error("this is a saved log, which holds no counter samples")]
    Log,
    /// The input is a zip file, such as a bundle.
    #[error("this is a zip file: unpack it first")]
    Zip,
    /// The input is an MCAP file without clockcorr's header or any of its messages.
    #[error("this MCAP file is not a clockcorr recording, or is cut off at its start")]
    OtherMcap,
    /// The recording is damaged throughout.
    #[error("nothing in this recording is intact")]
    NothingIntact,
    /// The file is several recordings in a row, as `cat` makes them.
    #[error("this file is several recordings joined end to end; give each by itself")]
    Joined,
    /// The recording was made by a later clockcorr.
    #[error(
        "this recording is of format version {version}, and this clockcorr reads up to \
         {newest}: upgrade it"
    )]
    #[non_exhaustive]
    NewerFormat {
        /// The format version of the recording.
        version: u32,
        /// The newest that this clockcorr reads.
        newest: u32,
    },
    /// Options for a table were given with a recording.
    #[error("this is a recording, which states its own clocks; the table options do not apply")]
    TableOptionsOnRecording,
    /// One line of a table or of a log cannot be used.
    #[error("line {line}: {cause}")]
    #[non_exhaustive]
    Line {
        /// Counted from one.
        line: u64,
        /// What is wrong with the line.
        cause: LineFault,
    },
    /// The input is UTF-16, and lacks the byte order mark by which that is decoded.
    #[error("this text is UTF-16 without a byte order mark: save it as UTF-8")]
    Utf16WithoutMark,
    /// The table has fewer than two rows.
    #[error("a line needs two rows, and the table has {rows}")]
    #[non_exhaustive]
    TooFewRows {
        /// The number of rows in the table.
        rows: usize,
    },
    /// No CPU has a second row in the table.
    #[error(
        "a line needs two rows from one CPU, and each CPU has one: leave out the cpu column if they \
         share a counter"
    )]
    OneRowPerCpu,
    /// In the table, the counter or the time stands still or runs backwards.
    #[error("the counter and the time never advance together")]
    NoAdvance,
    /// The counter was named as the clock of the table's times.
    #[error("the clock of a table's times cannot be the counter")]
    CounterAsClock,
    /// A counter value is wider than the width that was given.
    #[error("counter {counter} does not fit in {bits} bits")]
    #[non_exhaustive]
    CounterTooWide {
        /// The value.
        counter: Ticks,
        /// The width.
        bits: u8,
    },
    /// A counter value is not below the one at which the counter was said to wrap.
    #[error("counter {counter} is not below {wrap}, where it wraps")]
    #[non_exhaustive]
    CounterPastWrap {
        /// The value.
        counter: Ticks,
        /// Where it wraps.
        wrap: u64,
    },
    /// The table's times must be in a coarser unit than the nanoseconds that they were taken for.
    #[error(
        "with its times in nanoseconds, the counter would run at {}; they could be {readings}",
        units::hertz(*hz)
    )]
    #[non_exhaustive]
    NotNanoseconds {
        /// The frequency that nanoseconds would imply.
        hz: f64,
        /// The units that would fit, in words.
        readings: String,
    },
    /// With its wraps added back, the counter passes 2^64.
    #[error("the unwrapped counter outgrows 64 bits")]
    CounterOverflow,
    /// A bundle cannot be unpacked. The field is the zip reader's error.
    #[error("this zip file is damaged, or cannot be read: {0}")]
    DamagedZip(Box<dyn std::error::Error + Send + Sync>),
    /// A zip file holds this many recordings, and a bundle holds one.
    #[error("a bundle holds one .mcap recording, and this zip file has {0}")]
    NotOneRecording(usize),
    /// A bundle's recording unpacks to more than this many times the size of the bundle.
    #[error("the recording in this zip file expands to more than {0} times the file's size")]
    ZipExpansion(u64),
    /// This part of a list of CPUs is no CPU number.
    #[error("{} is not a CPU number below {MAX_CPUS}; a list looks like 0-3,8", quoted(.0))]
    NotACpu(String),
    /// A range in a list of CPUs ends before it begins.
    #[error("the range {0}-{1} runs backwards")]
    BackwardCpuRange(u16, u16),
}

/// What is wrong with one line of a pairs table or of a saved log.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum LineFault {
    #[error("{column} {} {cause}", quoted(text))]
    Cell {
        column: &'static str,
        text: String,
        cause: CellError,
    },
    #[error(
        "{cells} cells under a header of {headings}; quote any value that contains the delimiter"
    )]
    ExtraCells { cells: usize, headings: usize },
    #[error("cpu {0} is not below {MAX_CPUS}")]
    CpuTooHigh(u16),
    #[error("after_ns {after} is earlier than before_ns {before}")]
    BackwardBracket { before: Nanos, after: Nanos },
    #[error(
        "{column} has lost digits: every value stops at the 15th, as in a spreadsheet; \
         import the column as text"
    )]
    RoundedColumn { column: &'static str },
    #[error("{after} is earlier than {before}")]
    BackwardReading { before: Nanos, after: Nanos },
    #[error("more than {most} rows")]
    TooManyRows { most: usize },
    #[error("two columns could be {column}: rename one")]
    RepeatedColumn { column: &'static str },
    #[error("a quote is never closed")]
    UnclosedQuote,
    #[error("longer than {most_bytes} bytes, so this is not a recording or a pairs table")]
    TooLongForATable { most_bytes: usize },
    #[error("it is longer than {most_bytes} bytes")]
    TooLong { most_bytes: usize },
    #[error("it is no whole entry of a journal, as `journalctl -o json` prints one on each line")]
    NotAJournalEntry,
    #[error("this entry lacks __MONOTONIC_TIMESTAMP or __REALTIME_TIMESTAMP in microseconds")]
    NoJournalTimes,
}

/// Why a cell of a table gives no number. Each message follows the cell's text.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum CellError {
    #[error("is missing")]
    Missing,
    #[error("has bytes that are not UTF-8: save the file as UTF-8")]
    NotUtf8,
    #[error("is UTF-16 without a byte order mark: save the file as UTF-8")]
    Utf16,
    #[error("is not a whole number (hexadecimal needs 0x)")]
    NotANumber,
    #[error("is not a 64-bit hexadecimal number")]
    BadHexadecimal,
    #[error("has lost digits to scientific notation: save the column as text")]
    LostToExponent,
    #[error("may have lost digits to floating point: write it as an integer")]
    LostToFloat,
    #[error("is too large")]
    TooLarge,
    #[error("is out of range")]
    OutOfRange,
    #[error("is no plain decimal fraction")]
    NotPlainFraction,
    #[error("is not a whole number")]
    NotWhole,
    #[error("looks like seconds; the column is in nanoseconds")]
    LooksLikeSeconds,
    #[error("may have a decimal mark or a thousands separator: remove it")]
    UnclearMark,
}

fn found(first_line: &str, headings: &[String]) -> String {
    if first_line.starts_with('{') {
        return "it is JSON, and a JSON report holds no samples".to_owned();
    }
    if headings.is_empty() {
        return format!("it begins {}", quoted(first_line));
    }
    let headings: Vec<String> = headings.iter().map(|heading| quoted(heading)).collect();
    format!("the headings are {}", headings.join(", "))
}
