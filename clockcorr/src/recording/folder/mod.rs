//! Several recordings as one input: a folder that `watch` wrote, or files that were named together.
//!
//! The first readings of each file tell which boot it is of and where it begins on each clock. So
//! the files that some time needs can be chosen without reading the rest.

mod join;
mod part;
mod select;

use std::{
    fs, io,
    path::{Path, PathBuf},
};

#[cfg(feature = "cli")]
pub use self::part::{WATCH_PREFIX, serial_in};
pub use self::{part::FolderFile, select::WantedRange};
use crate::base::{
    Nanos,
    error::{FolderError, ReadError},
    units,
};

/// The most recordings in one folder, which is over five years of hourly files.
const MAX_FILES: usize = 50_000;
/// A file is compared with this many before it, for signs that they are of two copies of one guest.
/// To compare every pair would take minutes in the largest folder.
const FILES_COMPARED: usize = 64;

impl FolderError {
    fn unreadable(path: &Path, cause: impl Into<ReadError>) -> Self {
        Self::Unreadable {
            path: path.to_owned(),
            cause: Box::new(cause.into()),
        }
    }
}

/// Recordings of one boot, from the earliest. There is at least one.
#[derive(Clone, Debug)]
pub struct BootFiles(pub Vec<FolderFile>);

impl BootFiles {
    fn last(&self) -> &FolderFile {
        &self.0[self.0.len() - 1]
    }

    /// The wall time at which the boot's recordings end. This reads the whole of the last file.
    pub fn last_wall_time(&self) -> Result<Option<Nanos>, FolderError> {
        Ok(self.last().last_poll()?.map(|poll| poll.wall_time()))
    }
}

/// The recordings that the user named, grouped by boot.
#[derive(Debug, Default)]
pub struct Catalog {
    /// The boots, from the earliest. There is at least one.
    pub boots: Vec<BootFiles>,
    /// Files in a folder that are named as recordings and cannot be read.
    pub skipped: Vec<FolderError>,
}

impl Catalog {
    /// Reads the start of each recording. A path is a recording or a folder of them. If several paths
    /// are given, their recordings must be of one boot, unless `watch` wrote them.
    pub fn of(paths: &[PathBuf]) -> Result<Self, FolderError> {
        let mut catalog = Self::default();
        for path in paths {
            if path.is_dir() {
                catalog.add_folder(path)?;
            } else {
                catalog.add(FolderFile::open(path)?);
            }
        }
        for boot in &mut catalog.boots {
            boot.0.sort_by_key(|part| part.start.at);
        }
        // A watch numbers its files in order, whatever the wall clock does.
        let is_numbered = |boot: &BootFiles| boot.last().serial.is_some();
        if catalog.boots.iter().all(is_numbered) {
            catalog.boots.sort_by_key(|boot| boot.last().serial);
            return Ok(catalog);
        }
        if let ([_, _, ..], [one, other, ..]) = (paths, &catalog.boots[..]) {
            let [one, other] = [one, other].map(|boot| boot.last().path.clone());
            return Err(FolderError::DifferentBoots(one, other));
        }
        catalog.boots.sort_by_key(|boot| boot.last().wall);
        Ok(catalog)
    }

    fn add_folder(&mut self, folder: &Path) -> Result<(), FolderError> {
        let paths =
            recordings_in(folder).map_err(|error| FolderError::unreadable(folder, error))?;
        if paths.len() > MAX_FILES {
            return Err(FolderError::TooMany(folder.to_owned(), MAX_FILES));
        }
        let mut has_recording = false;
        for path in paths {
            match FolderFile::open(&path) {
                Ok(part) => {
                    has_recording = true;
                    self.add(part);
                }
                Err(error) => self.skipped.push(error),
            }
        }
        if has_recording {
            return Ok(());
        }
        let empty = FolderError::Empty(folder.to_owned());
        Err(self.skipped.pop().unwrap_or(empty))
    }

    fn add(&mut self, part: FolderFile) {
        // A file from before a snapshot is of one boot with each clone, so one match is not enough.
        let is_its_boot = |boot: &&mut BootFiles| {
            let mut latest = boot.0.iter().rev().take(FILES_COMPARED);
            boot.0.iter().any(|known| known.boot.is(&part.boot))
                && !latest.any(|known| known.boot.is_clone_of(&part.boot))
        };
        match self.boots.iter_mut().find(is_its_boot) {
            Some(boot) => boot.0.push(part),
            None => self.boots.push(BootFiles(vec![part])),
        }
    }

    /// Drops every boot but the one with this number, counted from 1.
    pub fn keep_boot(&mut self, number: usize) -> Result<(), FolderError> {
        if !(1..=self.boots.len()).contains(&number) {
            let boots = self.count();
            return Err(FolderError::NoSuchBoot { number, boots });
        }
        self.boots = vec![self.boots.swap_remove(number - 1)];
        Ok(())
    }

    fn count(&self) -> String {
        units::plural(self.boots.len() as u64, "boot")
    }
}

/// Lists a folder's `.mcap` files, sorted by name.
fn recordings_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let extension = path.extension().unwrap_or_default();
        if extension.eq_ignore_ascii_case("mcap") && path.is_file() {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}
