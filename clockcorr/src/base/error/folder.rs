//! Why several recordings cannot be read as one input.

use std::path::PathBuf;

use super::ReadError;

/// Why several recordings cannot be read as one input.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FolderError {
    /// A file or a folder cannot be read.
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable {
        path: PathBuf,
        cause: Box<ReadError>,
    },
    #[error("{} holds no recording", .0.display())]
    Empty(PathBuf),
    /// The folder holds more recordings than the limit, which is the second field.
    #[error("{} holds more than {} recordings", .0.display(), .1)]
    TooMany(PathBuf, usize),
    #[error("{} is no recording, and only recordings can be joined", .0.display())]
    NotARecording(PathBuf),
    #[error(
        "{} and {} are of different boots or machines, or nothing shows that they are of one",
        .0.display(),
        .1.display()
    )]
    DifferentBoots(PathBuf, PathBuf),
    #[error(
        "{} and {} contradict each other, so they are of two copies of one guest",
        .0.display(),
        .1.display()
    )]
    Clones(PathBuf, PathBuf),
    /// The times fit several boots, or none. `boots` is a count in words, such as "3 boots".
    #[error("the recordings are of {boots}, and the times do not show which is meant")]
    UnclearBoot { boots: String },
    #[error("there is no boot {number}: the recordings are of {boots}")]
    NoSuchBoot { number: usize, boots: String },
}
