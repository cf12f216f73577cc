//! Why a text is not a timestamp, or not a name for a server.

use crate::base::{Clock, ServerName, escape::quoted};

/// Why a text is not a [`Timestamp`](crate::Timestamp). Each variant holds the text.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum TimestampError {
    /// The text is neither a number nor a date.
    #[error(
        "{} is not a timestamp: decimal, 0x hexadecimal, seconds.fraction or RFC 3339",
        quoted(.0)
    )]
    Malformed(String),
    /// The text has bytes that are not UTF-8, which are shown as U+FFFD.
    #[error("{} has bytes that are not UTF-8: save the file as UTF-8", quoted(.0))]
    NotUtf8(String),
    /// The text begins like a date, but is incomplete or lacks a time zone.
    #[error("{} is not a date with a time zone, such as 2027-01-31T12:00:00.5Z", quoted(.0))]
    IncompleteDate(String),
    /// The text is a date, and the clock does not count from 1970.
    #[error("{} is a date, which only realtime has, or a server", quoted(.0))]
    DateOnOtherClock(String),
    /// The number does not fit in 64 bits.
    #[error("{} does not fit in 64 bits", quoted(.0))]
    TooLarge(String),
    /// The number is in scientific notation, so its last digits are lost.
    #[error("{} has lost digits to scientific notation", quoted(.0))]
    LostDigits(String),
    /// The number has digits that are finer than a nanosecond.
    #[error("{} is finer than a nanosecond", quoted(.0))]
    TooFine(String),
    /// The number has a fraction, and the clock is the counter.
    #[error("{} has a fraction, and the counter is in whole ticks", quoted(.0))]
    PartOfATick(String),
}

/// Why a text cannot be the name of a server.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NameError {
    #[error(
        "{} is no name: that is a letter, and up to {} more letters, digits, _ and -",
        quoted(.0),
        ServerName::LONGEST - 1
    )]
    Malformed(String),
    #[error("{} is already a name of the clock {clock}", quoted(name))]
    Taken { name: String, clock: Clock },
}
