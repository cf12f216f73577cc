//! Everything that can go wrong in the library: one [`Error`], and an enum for each area of work.
//!
//! An error carries the offending value, and names no command-line flag.
#![expect(missing_docs, reason = "the message of a variant says what it means")]

mod array;
mod capture;
mod file;
mod folder;
mod format;
mod link;
mod live;
mod place;
mod read;
mod request;
mod route;
mod text;
mod timestamp;
mod trace;

use std::io;

pub use self::{
    array::*, capture::*, file::*, folder::*, format::*, link::*, live::*, place::*, read::*,
    request::*, route::*, text::*, timestamp::*, trace::*,
};
use super::{Clock, escape::quoted};

/// The result of every call in the library that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error whose message says what was tried and what was found.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Reading or writing failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The text names no clock.
    #[error(
        "{} is not a clock; the clocks are {}", quoted(.0), super::Clock::list_of_names()
    )]
    UnknownClock(String),
    /// A value could stand for more than one moment.
    #[error("{value} is ambiguous: {cause}")]
    #[non_exhaustive]
    Ambiguous {
        /// In ticks or nanoseconds.
        value: i128,
        /// What happened to the clock.
        cause: String,
        /// The value lies at a jump, a step or a suspend, and may be on either side of it. Otherwise
        /// the clock had it twice, or the samples contradict each other.
        at_break: bool,
    },
    /// A value may be on either side of a step whose time is not known. A forced conversion gives an estimate.
    #[error("{value} is ambiguous: {cause}")]
    #[non_exhaustive]
    NearStep {
        /// In ticks or nanoseconds.
        value: i128,
        /// Which step it is.
        cause: String,
    },
    /// A suspend, a restore or a change of clocksource lies between a value and all that tells the time.
    #[error("{value} cannot be placed: {cause}")]
    #[non_exhaustive]
    CutOff {
        /// In ticks or nanoseconds.
        value: i128,
        /// Which break it is.
        cause: String,
    },
    /// A value has no counterpart that can be represented.
    #[error("{value} is out of range: {cause}")]
    #[non_exhaustive]
    OutOfRange {
        /// In ticks or nanoseconds.
        value: i128,
        /// Which limit it passes.
        cause: String,
    },
    /// Two converters are of different boots or machines, or nothing shows that they are of one.
    #[error(
        "cannot convert {from} to {to}: nothing shows that the two models are of one boot of one \
         machine"
    )]
    #[non_exhaustive]
    Unlinked {
        /// The clock of the value.
        from: Clock,
        /// The clock that was asked for.
        to: Clock,
    },
    /// A text is not a timestamp.
    #[error(transparent)]
    Timestamp(#[from] TimestampError),
    /// A text cannot be the name of a server.
    #[error(transparent)]
    Name(#[from] NameError),
    /// Timestamps cannot be read from a list, a column or a log.
    #[error(transparent)]
    Text(#[from] TextError),
    /// Timestamps cannot be read from a `.npy` file.
    #[error(transparent)]
    Array(#[from] ArrayError),
    /// A recording, a bundle, a pairs table or a saved log cannot be read.
    #[error(transparent)]
    Read(ReadError),
    /// Several recordings cannot be read as one input.
    #[error(transparent)]
    Folder(#[from] FolderError),
    /// An input does not relate two clocks.
    #[error(transparent)]
    Route(#[from] RouteError),
    /// The clocks of two machines cannot be related.
    #[error(transparent)]
    Link(#[from] LinkError),
    /// A trace cannot be read or rewritten.
    #[error(transparent)]
    Trace(#[from] TraceError),
    /// A capture, or a Chrome or Perfetto trace, is malformed.
    #[error(transparent)]
    Format(#[from] FormatError),
    /// A perf.data file cannot be used.
    #[error(transparent)]
    Perf(#[from] PerfError),
    /// The clock of a trace could not be decided.
    #[error(transparent)]
    Inference(#[from] InferenceError),
    /// This machine cannot be sampled as asked.
    #[error(transparent)]
    Capture(#[from] CaptureError),
    /// A file cannot be written.
    #[error(transparent)]
    File(#[from] FileError),
    /// The inputs and options of a call do not go together.
    #[error(transparent)]
    Request(#[from] RequestError),
    /// Several traces each have an error.
    #[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "))]
    Several(Vec<Error>),
    /// Recording or watching this machine failed.
    #[error(transparent)]
    Recorder(#[from] RecorderError),
    /// Another error, with the file or the line where it happened. [`Error::root`] leaves the places out.
    #[error("{place}: {cause}")]
    At {
        /// Where it happened.
        place: Place,
        /// What happened.
        cause: Box<Error>,
    },
    /// A live model gives no time, or its page cannot be used.
    #[error(transparent)]
    Live(#[from] LiveError),
}

impl From<ReadError> for Error {
    fn from(error: ReadError) -> Self {
        match error {
            // A decoder can report what is wrong with its text only as an I/O error.
            ReadError::Io(error) => error.downcast().map_or_else(Self::Io, Self::Read),
            other => Self::Read(other),
        }
    }
}

impl Error {
    /// The error itself, without the files and lines that [`Error::At`] adds. This is the one to match on.
    ///
    /// ```
    /// use clockcorr::{Error, Model};
    ///
    /// let error = Model::load("no-such-file.mcap").unwrap_err();
    /// assert!(error.to_string().starts_with("cannot open no-such-file.mcap"));
    /// assert!(matches!(error.root(), Error::Io(_)));
    /// ```
    #[must_use]
    pub fn root(&self) -> &Self {
        match self {
            Self::At { cause, .. } => cause.root(),
            _ => self,
        }
    }

    /// Adds the place where this happened.
    #[cold]
    pub(crate) fn at(self, place: Place) -> Self {
        let cause = Box::new(self);
        Self::At { place, cause }
    }

    /// The failure of the system that lies behind this error, if there is one.
    #[cfg(feature = "cli")]
    pub(crate) fn io(&self) -> Option<&io::Error> {
        match self.root() {
            Self::Io(error) => Some(error),
            _ => None,
        }
    }

    /// The same refusal, of the value that the refused one was worked out from.
    pub(crate) fn for_value(mut self, given: i128) -> Self {
        if let Self::Ambiguous { value, .. }
        | Self::NearStep { value, .. }
        | Self::CutOff { value, .. } = &mut self
        {
            *value = given;
        }
        self
    }
}
