//! Where an error happened.

use std::fmt;
#[cfg(feature = "cli")]
use std::path::Path;

use super::{Error, Result};

/// Where an error happened, or what was being done. An [`Error::At`] prints it before the cause.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Place {
    /// Inside the input of this name.
    Input(String),
    /// In this line of a text, counted from one.
    Line(u64),
    /// At this index of an array, counted from zero.
    Index(u64),
    /// At this offset in a file, after any gzip has been undone.
    Byte(u64),
    /// In a packet, counted from one, that begins at this offset.
    Packet { number: u64, byte: u64 },
    /// In a part of a file or of a job that has no number, such as "its header".
    Part(&'static str),
    /// In trying to do something with a thing, such as to "open" a file.
    Attempt { verb: &'static str, object: String },
}

impl Place {
    /// "cannot `verb` `object`"
    pub(crate) fn cannot(verb: &'static str, object: impl fmt::Display) -> Self {
        let object = object.to_string();
        Self::Attempt { verb, object }
    }

    #[cfg(feature = "cli")]
    pub(crate) fn writing(path: &Path) -> Self {
        Self::cannot("write", path.display())
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Input(name) => f.write_str(name),
            Self::Line(line) => write!(f, "line {line}"),
            Self::Index(index) => write!(f, "index {index}"),
            Self::Byte(byte) => write!(f, "byte {byte}"),
            Self::Packet { number, byte } => write!(f, "packet {number}, at byte {byte}"),
            Self::Part(part) => f.write_str(part),
            Self::Attempt { verb, object } => write!(f, "cannot {verb} {object}"),
        }
    }
}

/// Adds a [`Place`] to the error of a result.
pub(crate) trait At<T> {
    fn at(self, place: impl FnOnce() -> Place) -> Result<T>;
}

impl<T, E: Into<Error>> At<T> for Result<T, E> {
    #[inline]
    fn at(self, place: impl FnOnce() -> Place) -> Result<T> {
        self.map_err(|error| error.into().at(place()))
    }
}
