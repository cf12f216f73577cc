//! A folder of recordings under a cap. Quiet ones are thinned before any is removed, and those that
//! hold a fault stay whole and are the last to go.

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
        error::{FileError, untyped::Context},
    },
    recorder::thin::Thinner,
    recording::{
        folder::{WATCH_PREFIX, serial_in},
        mcap,
        observation::Observation,
    },
};

/// A name is a prefix, a serial number, the time, and one of the three endings. The serial number gives
/// the order, because the wall clock is among the things that go wrong.
const ROUTINE: &str = ".mcap";
const THIN: &str = "-thin.mcap";
const FAULT: &str = "-fault.mcap";
/// The open recording may take this share of the cap. Twice that is kept free for it, and the latest
/// recordings stay whole within as much.
const SHARES: u64 = 8;
/// Sampling waits for a watch that falls far behind, so no more than these are read at one turn.
const MOST_THINNED_AT_ONCE: usize = 4;
const FLUSH_INTERVAL: Duration = Duration::from_millis(800);

pub struct Store {
    folder: PathBuf,
    cap_bytes: u64,
    current: Option<(String, RecordingFile)>,
    /// The folder, held open and locked.
    lock: File,
    /// The latest recording that has been thinned, or was found unfit for it.
    tried: u64,
}

struct Entry {
    is_fault: bool,
    is_thin: bool,
    serial: u64,
    bytes: u64,
    path: PathBuf,
}

impl Entry {
    /// Puts a thinned recording in its place, if it is intact and quiet and that at least halves it.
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

fn total_bytes(entries: &[Entry]) -> u64 {
    entries.iter().map(|entry| entry.bytes).sum()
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
            tried: 0,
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
            self.lock = claim(&self.folder)?;
        }
        let mut entries = self.entries()?;
        let serial = entries
            .iter()
            .map(|entry| entry.serial.saturating_add(1))
            .max()
            .unwrap_or(1);
        entries.sort_by_key(|entry| (entry.is_fault, entry.serial));
        self.thin_oldest(&mut entries);
        let mut used = total_bytes(&entries);
        for entry in entries {
            if used > self.room_bytes() {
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

    fn room_bytes(&self) -> u64 {
        self.cap_bytes / SHARES * (SHARES - 2)
    }

    /// Thins whole routine recordings until all have room. The `entries` are in order of age.
    fn thin_oldest(&mut self, entries: &mut [Entry]) {
        let mut used = total_bytes(entries);
        let thin = entries.iter().filter(|entry| entry.is_thin);
        self.tried = thin.map(|entry| entry.serial).fold(self.tried, u64::max);
        let is_untried = |entry: &&mut Entry| !entry.is_fault && entry.serial > self.tried;
        let untried: Vec<&mut Entry> = entries.iter_mut().filter(is_untried).collect();
        let mut newer_bytes: u64 = untried.iter().map(|entry| entry.bytes).sum();
        for entry in untried.into_iter().take(MOST_THINNED_AT_ONCE) {
            if used <= self.room_bytes() || newer_bytes <= self.cap_bytes / SHARES {
                return;
            }
            self.tried = entry.serial;
            newer_bytes -= entry.bytes;
            used -= entry.bytes;
            // One that cannot be thinned stays as it is until it is the oldest.
            if let Err(error) = entry.thin() {
                log::info!("cannot thin {}: {error:#}", entry.path.display());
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
