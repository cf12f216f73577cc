//! Why a file cannot be written.

use std::path::PathBuf;

/// A place to write to is taken.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FileError {
    #[error("it exists")]
    Exists,
    #[error("another watch is writing to {}", .0.display())]
    FolderInUse(PathBuf),
}
