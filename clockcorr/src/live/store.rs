//! A folder of recordings under a cap. Those that hold a fault are the last to go.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};

use super::{files, recording_file, recording_file::RecordingFile};
use crate::{
    live::files::FileError,
    recording::{
        folder::{WATCH_PREFIX, serial_in},
        observation::Observation,
    },
};

/// A name is a prefix, a serial number, the time, and one of the two endings. The serial number gives
/// the order, because the wall clock is among the things that go wrong.
const ROUTINE: &str = ".mcap";
const FAULT: &str = "-fault.mcap";
/// The open recording may take this share of the cap. Twice that is kept free for it.
const SHARES: u64 = 8;
const FLUSH_INTERVAL: Duration = Duration::from_millis(800);

pub struct Store {
    folder: PathBuf,
    cap_bytes: u64,
    current: Option<(String, RecordingFile)>,
    /// The folder, held open and locked.
    lock: File,
}

struct Entry {
    is_fault: bool,
    serial: u64,
    bytes: u64,
    path: PathBuf,
}

fn claim(folder: &Path) -> Result<File> {
    files::create_folder(folder)?;
    let lock = File::open(folder).with_context(|| format!("cannot open {}", folder.display()))?;
    if matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock)) {
        return Err(FileError::FolderInUse(folder.to_owned()).into());
    }
    Ok(lock)
}

impl Store {
    pub fn open(folder: &Path, cap_bytes: u64) -> Result<Self> {
        Ok(Self {
            folder: folder.to_owned(),
            cap_bytes,
            current: None,
            lock: claim(folder)?,
        })
    }

    /// Only files that a watch has named are ever counted or removed.
    fn entries(&self) -> Result<Vec<Entry>> {
        let entry = |entry: fs::DirEntry| {
            let name = entry
                .file_name()
                .into_string()
                .ok()
                .filter(|name| name.ends_with(ROUTINE))?;
            let serial = serial_in(&name)?;
            let bytes = entry.metadata().ok().filter(fs::Metadata::is_file)?.len();
            Some(Entry {
                is_fault: name.ends_with(FAULT),
                serial,
                bytes,
                path: entry.path(),
            })
        };
        Ok(fs::read_dir(&self.folder)?
            .flatten()
            .filter_map(entry)
            .collect())
    }

    /// Makes room, and starts the next recording.
    pub fn begin(&mut self) -> Result<()> {
        let locked = self.lock.metadata()?;
        if !fs::metadata(&self.folder).is_ok_and(|found| files::is_same_file(&found, &locked)) {
            self.lock = claim(&self.folder)?;
        }
        let mut entries = self.entries()?;
        let serial = entries
            .iter()
            .map(|entry| entry.serial.saturating_add(1))
            .max()
            .unwrap_or(1);
        entries.sort_by_key(|entry| (entry.is_fault, entry.serial));
        let mut used: u64 = entries.iter().map(|entry| entry.bytes).sum();
        for entry in entries {
            if used > self.cap_bytes / SHARES * (SHARES - 2) {
                fs::remove_file(&entry.path)
                    .with_context(|| format!("cannot remove {}", entry.path.display()))?;
                used -= entry.bytes;
            }
        }
        let name = format!(
            "{WATCH_PREFIX}{serial:06}-{}{ROUTINE}",
            recording_file::timestamp()
        );
        let path = self.folder.join(&name);
        let file = RecordingFile::new(files::create(&path)?, FLUSH_INTERVAL)
            .inspect_err(|_| _ = fs::remove_file(&path));
        self.current = Some((
            name,
            file.with_context(|| format!("cannot write {}", path.display()))?,
        ));
        Ok(())
    }

    pub fn is_recording(&self) -> bool {
        self.current.is_some()
    }

    /// Whether someone has removed or moved the open recording.
    pub fn is_orphaned(&self) -> bool {
        let is_gone = |(name, _): &(String, _)| !self.folder.join(name).exists();
        self.current.as_ref().is_some_and(is_gone)
    }

    pub fn is_full(&self) -> bool {
        self.current
            .as_ref()
            .is_some_and(|(_, file)| file.bytes() >= self.cap_bytes / SHARES)
    }

    /// After a failure nothing more is written until the next [`Self::begin`].
    pub fn write(&mut self, observations: &[Observation]) -> Result<()> {
        let Some((name, mut file)) = self.current.take() else {
            return Ok(());
        };
        file.write(observations)
            .with_context(|| format!("cannot write {name}"))?;
        self.current = Some((name, file));
        Ok(())
    }

    /// Marks the open recording as holding a fault. Returns its path.
    pub fn keep(&mut self) -> Result<Option<PathBuf>> {
        let Some((name, file)) = &mut self.current else {
            return Ok(None);
        };
        file.flush()?;
        if !name.ends_with(FAULT) {
            let kept = name.replace(ROUTINE, FAULT);
            fs::rename(self.folder.join(&*name), self.folder.join(&kept))?;
            *name = kept;
        }
        Ok(Some(self.folder.join(name)))
    }

    pub fn finish(&mut self) -> Result<()> {
        self.current.take().map_or(Ok(()), |(name, file)| {
            file.finish()
                .with_context(|| format!("cannot write {name}"))
        })
    }
}
