//! Why a file cannot be written, and why a run of `record` or `watch` fails.

use std::{io, path::PathBuf, process::ExitStatus};

use super::Error;

/// Why a path may not be written to. A variant without a path comes inside an [`Error::At`] that
/// names the path.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FileError {
    #[error("it exists")]
    Exists,
    #[error("another watch is writing to {}", .0.display())]
    FolderInUse(PathBuf),
    #[error("{} is a symbolic link of another user's, which root will not follow", .0.display())]
    UntrustedLink(PathBuf),
    #[error("it is a folder")]
    IsFolder,
    #[error("it is a folder, or its folder is missing")]
    IsFolderOrHasNone,
    #[error("it is a block device or a socket")]
    IsBlockDeviceOrSocket,
    #[error("it is not a plain file")]
    NotPlain,
    #[error("it is an input")]
    IsInput,
    #[error("it is a recording; remove it first if it is not wanted")]
    IsRecording,
    #[error("it is a bundle, which holds a recording; remove it first if it is not wanted")]
    IsBundle,
    #[error("it exists, and is not a page; remove it first if it is not wanted")]
    NotAPage,
    #[error("another watch is publishing there")]
    PageInUse,
}

/// Why recording or watching this machine failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RecorderError {
    /// The path of the recording is `-`.
    #[error("standard output is for the report")]
    RecordingToStdout,
    /// A bundle was asked for, and the recording goes to this pipe, device or descriptor.
    #[error("a bundle reads the recording back, and {} is not a plain file", .0.display())]
    BundleOfStream(PathBuf),
    #[error("cannot listen on {address} (an address looks like 127.0.0.1:9797): {cause}")]
    Listen { address: String, cause: io::Error },
    #[error("cannot start a thread; the limit on tasks may be too low: {0}")]
    NoThread(io::Error),
    #[error("the analysis thread panicked, which is a bug")]
    AnalysisPanicked,
    #[error("no report of {}: {cause}", path.display())]
    NoReport { path: PathBuf, cause: Box<Error> },
    #[error("the watch of {} ended early: {cause}", folder.display())]
    WatchEndedEarly { folder: PathBuf, cause: Box<Error> },
    #[error("interrupted before every clock had been sampled; nothing was recorded")]
    NothingRecorded,
    #[error("{} was removed while it was being written", .0.display())]
    Removed(PathBuf),
    #[error("cannot write {}; what was written before is readable: {cause}", path.display())]
    PartlyWritten { path: PathBuf, cause: io::Error },
    #[error("the command {name} failed ({status})")]
    CommandFailed { name: String, status: ExitStatus },
}
