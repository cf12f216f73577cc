//! The folder in which `watch` keeps its recordings, within a cap on their total size.
//!
//! To make room, the oldest routine recordings are first *thinned* (rewritten with far fewer samples,
//! see `thin`), and then removed. A recording that holds a fault is never thinned, and is removed
//! last.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use super::{files, recording_file, recording_file::RecordingFile};
use crate::{
    base::{
        Result,
        error::{At, FileError, Place},
    },
    recorder::thin::Thinner,
    recording::{
        folder::{WATCH_PREFIX, serial_in},
        mcap,
        observation::Observation,
    },
};

// A file's name is a prefix, a serial number, the time, and one of these three endings. The serial
// number gives the order, because the wall clock is among the things that go wrong.
const ROUTINE: &str = ".mcap";
const THIN: &str = "-thin.mcap";
const FAULT: &str = "-fault.mcap";
/// The open recording may grow to `cap / CAP_PARTS` bytes, and twice that is kept free for it. The
/// newest finished recordings, up to another `cap / CAP_PARTS` bytes, are not thinned.
const CAP_PARTS: u64 = 8;
/// The most recordings that are thinned before the next one begins. Thinning is slow, and sampling has
/// to wait if this thread falls far behind.
const MOST_THINNED_AT_ONCE: usize = 4;
const FLUSH_INTERVAL: Duration = Duration::from_millis(800);

pub struct Store {
    folder: PathBuf,
    cap_bytes: u64,
    /// The open recording and its file name.
    current: Option<(String, RecordingFile)>,
    /// The folder, held open and locked.
    lock: File,
    /// The serial number of the latest recording that has been thinned, or was found unfit for
    /// thinning.
    last_thinned: u64,
}

struct StoredFile {
    is_fault: bool,
    is_thin: bool,
    serial: u64,
    bytes: u64,
    path: PathBuf,
}

impl StoredFile {
    /// Replaces the file by a thinned one, if the recording is intact, nothing happened in it, and
    /// thinning at least halves its size.
    fn thin(&mut self) -> Result<()> {
        let mut thinner = Thinner::default();
        let file = File::open(&self.path)?;
        let damage = mcap::read(file, |observation| thinner.push(&observation))?;
        let Some(observations) = thinner.finish().filter(|_| damage.is_none()) else {
            return Ok(());
        };
        let mut bytes = Vec::new();
        let mut writer = mcap::Writer::new(&mut bytes)?;
        for observation in &observations {
            writer.write(observation)?;
        }
        writer.finish()?;
        if bytes.len() as u64 > self.bytes / 2 {
            return Ok(());
        }

        files::replace(&self.path, |file| {
            file.write_all(&bytes)?;
            file.flush()?;
            Ok(file.get_ref().sync_data()?)
        })?;
        self.bytes = bytes.len() as u64;
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let renamed = self.path.with_file_name(name.replace(ROUTINE, THIN));
        fs::rename(&self.path, &renamed)?;
        self.path = renamed;
        Ok(())
    }
}

fn total_bytes(stored: &[StoredFile]) -> u64 {
    stored.iter().map(|entry| entry.bytes).sum()
}

fn lock_folder(folder: &Path) -> Result<File> {
    files::create_folder(folder)?;
    let lock = File::open(folder).at(|| Place::cannot("open", folder.display()))?;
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
            lock: lock_folder(folder)?,
            last_thinned: 0,
        })
    }

    /// Lists the files whose names a watch gave. No other file is ever counted or removed.
    fn stored(&self) -> Result<Vec<StoredFile>> {
        let entry = |entry: fs::DirEntry| {
            let name = entry
                .file_name()
                .into_string()
                .ok()
                .filter(|name| name.ends_with(ROUTINE))?;
            let serial = serial_in(&name)?;
            let bytes = entry.metadata().ok().filter(fs::Metadata::is_file)?.len();
            Some(StoredFile {
                is_fault: name.ends_with(FAULT),
                is_thin: name.ends_with(THIN),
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
            self.lock = lock_folder(&self.folder)?;
        }
        let mut stored = self.stored()?;
        let serial = stored
            .iter()
            .map(|entry| entry.serial.saturating_add(1))
            .max()
            .unwrap_or(1);
        stored.sort_by_key(|entry| (entry.is_fault, entry.serial));
        self.thin_oldest(&mut stored);
        let mut used = total_bytes(&stored);
        for entry in stored {
            if used > self.room_bytes() {
                fs::remove_file(&entry.path)
                    .at(|| Place::cannot("remove", entry.path.display()))?;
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
        self.current = Some((name, file.at(|| Place::writing(&path))?));
        Ok(())
    }

    /// The most that the finished recordings may take up.
    fn room_bytes(&self) -> u64 {
        self.cap_bytes / CAP_PARTS * (CAP_PARTS - 2)
    }

    /// Thins routine recordings, oldest first, until all files fit in [`Self::room_bytes`]. `stored`
    /// must have the routine ones in order of age.
    fn thin_oldest(&mut self, stored: &mut [StoredFile]) {
        let mut used = total_bytes(stored);
        let thin = stored.iter().filter(|entry| entry.is_thin);
        self.last_thinned = thin
            .map(|entry| entry.serial)
            .fold(self.last_thinned, u64::max);
        let is_untried =
            |entry: &&mut StoredFile| !entry.is_fault && entry.serial > self.last_thinned;
        let untried: Vec<&mut StoredFile> = stored.iter_mut().filter(is_untried).collect();
        let mut newer_bytes: u64 = untried.iter().map(|entry| entry.bytes).sum();
        for entry in untried.into_iter().take(MOST_THINNED_AT_ONCE) {
            if used <= self.room_bytes() || newer_bytes <= self.cap_bytes / CAP_PARTS {
                return;
            }
            self.last_thinned = entry.serial;
            newer_bytes -= entry.bytes;
            used -= entry.bytes;
            // A recording that cannot be thinned stays whole until it is removed.
            if let Err(error) = entry.thin() {
                log::info!("cannot thin {}: {error}", entry.path.display());
            }
            used += entry.bytes;
        }
    }

    pub fn is_recording(&self) -> bool {
        self.current.is_some()
    }

    /// Whether someone has removed or moved the open recording.
    pub fn is_orphaned(&self) -> bool {
        let is_gone = |(name, _): &(String, _)| !self.folder.join(name).exists();
        self.current.as_ref().is_some_and(is_gone)
    }

    /// Whether the open recording has reached its part of the cap.
    pub fn is_full(&self) -> bool {
        self.current
            .as_ref()
            .is_some_and(|(_, file)| file.bytes() >= self.cap_bytes / CAP_PARTS)
    }

    /// After a failure nothing more is written until the next [`Self::begin`].
    pub fn write(&mut self, observations: &[Observation]) -> Result<()> {
        let Some((name, mut file)) = self.current.take() else {
            return Ok(());
        };
        file.write(observations)
            .at(|| Place::cannot("write", &name))?;
        self.current = Some((name, file));
        Ok(())
    }

    /// Flushes the open recording, and renames it as one that holds a fault. Returns its path.
    pub fn mark_fault(&mut self) -> Result<Option<PathBuf>> {
        let Some((name, file)) = &mut self.current else {
            return Ok(None);
        };
        file.flush()?;
        if !name.ends_with(FAULT) {
            let marked = name.replace(ROUTINE, FAULT);
            fs::rename(self.folder.join(&*name), self.folder.join(&marked))?;
            *name = marked;
        }
        Ok(Some(self.folder.join(name)))
    }

    pub fn finish(&mut self) -> Result<()> {
        self.current.take().map_or(Ok(()), |(name, file)| {
            file.finish().at(|| Place::cannot("write", &name))
        })
    }
}
