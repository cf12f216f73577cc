//! Opens what a user named as an input: a file, a pipe, standard input, or a folder that perf wrote.

use std::{
    fs::File,
    io,
    os::fd::AsFd,
    path::{Path, PathBuf},
};

use crate::base::{
    Result,
    error::{At, Place},
};

/// The first bytes of a gzipped file.
pub const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// An open file, of which nothing has been read.
pub struct NamedFile {
    /// What messages call it.
    pub name: String,
    /// `None` for standard input. For a folder that perf wrote, it is the path of the first file in that.
    pub path: Option<PathBuf>,
    pub file: File,
}

impl NamedFile {
    pub fn open(given: &Path) -> Result<Self> {
        let (name, path, file) = if is_standard_stream(given) {
            let file = io::stdin().as_fd().try_clone_to_owned().map(File::from);
            (STANDARD_INPUT.to_owned(), None, file)
        } else {
            let path = perf_head_in(given).unwrap_or(given.to_owned());
            let file = File::open(&path);
            (given.display().to_string(), Some(path), file)
        };
        let file = file.at(|| Place::cannot("open", &name))?;
        Ok(Self { name, path, file })
    }
}

/// What messages call the input `-`.
pub const STANDARD_INPUT: &str = "standard input";

/// Whether the path is `-`, which stands for standard input or output.
pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

/// The file with the header, if this is a folder that `perf record --threads` or `--kcore` wrote.
pub fn perf_head_in(folder: &Path) -> Option<PathBuf> {
    Some(folder.join("data")).filter(|head| head.is_file())
}

/// Says where a failure to make a temporary file lies.
pub const NO_TEMPORARY_FILE: Place = Place::Part("cannot make a temporary file; TMPDIR says where");

/// A new file that has no name, and so is gone when it is closed.
pub fn temporary() -> Result<File> {
    tempfile::tempfile().at(|| NO_TEMPORARY_FILE)
}
