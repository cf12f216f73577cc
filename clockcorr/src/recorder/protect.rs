//! Keeps an output from overwriting what could not be made again: an input of the same command, a recording
//! or a bundle. Files are compared by their inodes, so neither a link nor a redirection hides one.

use std::{
    fs::{self, File, Metadata},
    io,
    os::fd::{AsFd, BorrowedFd},
    path::{Path, PathBuf},
};

use super::files::is_same_file;
use crate::{
    base::{
        Result,
        error::{At, FileError, Place},
    },
    recording::{
        bundle,
        file::{is_standard_stream, perf_head_in},
        input::Kind,
        open::kind_of_file,
    },
};

/// Returns an error if `path` is one of the `inputs`, a recording or a bundle. The path `-` is standard
/// output, and the input `-` is standard input.
pub fn protect(path: &Path, inputs: &[&Path]) -> Result<()> {
    if is_standard_stream(path) {
        let target = metadata_of(io::stdout().as_fd());
        check(target, Path::new("/dev/stdout"), inputs)
            .at(|| Place::cannot("write to", "standard output"))
    } else {
        check(fs::metadata(path), path, inputs).at(|| Place::writing(path))
    }
}

fn check(target: io::Result<Metadata>, path: &Path, inputs: &[&Path]) -> Result<(), FileError> {
    let Some(target) = target.ok().filter(Metadata::is_file) else {
        return Ok(());
    };
    let mut files = inputs.iter().flat_map(|input| files_of(input));
    if files.any(|file| is_same_file(&file, &target)) {
        return Err(FileError::IsInput);
    }
    if kind_of_file(path) == Some(Kind::Recording) {
        return Err(FileError::IsRecording);
    }
    refuse_bundle(path)
}

/// Returns an error if `path` is a zip file with a recording in it. Any other zip file may be replaced.
pub fn refuse_bundle(path: &Path) -> Result<(), FileError> {
    let is_zip = kind_of_file(path) == Some(Kind::Bundle);
    if is_zip && File::open(path).is_ok_and(bundle::holds_a_recording) {
        return Err(FileError::IsBundle);
    }
    Ok(())
}

fn metadata_of(descriptor: BorrowedFd) -> io::Result<Metadata> {
    File::from(descriptor.try_clone_to_owned()?).metadata()
}

/// The files that an input consists of.
fn files_of(input: &Path) -> Vec<Metadata> {
    if is_standard_stream(input) {
        return metadata_of(io::stdin().as_fd()).into_iter().collect();
    }
    let paths = if input.is_dir() {
        parts_of_folder(input)
    } else {
        vec![input.to_owned()]
    };
    paths.iter().flat_map(fs::metadata).collect()
}

/// What perf wrote into a folder, or else the folder's recordings, damaged ones included. A report that was
/// written beside those is no part of the input, and may be written again.
fn parts_of_folder(folder: &Path) -> Vec<PathBuf> {
    let entries = |folder: &Path| -> Vec<PathBuf> {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).collect()
    };
    let mut parts = entries(folder);
    if perf_head_in(folder).is_some() {
        parts.retain(|path| path.file_stem().is_some_and(|stem| stem == "data"));
        parts.extend(entries(&folder.join("kcore_dir")));
    } else {
        parts.retain(|path| (path.extension()).is_some_and(|own| own.eq_ignore_ascii_case("mcap")));
    }
    parts
}
