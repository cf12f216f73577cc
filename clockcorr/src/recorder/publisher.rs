//! Publishes a live model for `watch`: keeps its *page* in a file, which other processes map to convert
//! counter values to times. `live_model::page` has the layout.

use std::{
    fs::{self, File, Permissions, TryLockError},
    io::{self, ErrorKind},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::Arc,
    thread::JoinHandle,
    time::{Duration, Instant},
};

use super::files;
use crate::{
    base::{
        Result,
        error::{At, FileError, Place},
    },
    capture::{SystemClocks, own_time_namespace},
    live_model::{
        page::{self, Page},
        refresher::Refresher,
    },
};

/// How often the file is checked for removal or damage.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// A page and the thread that refreshes it. Dropping the publisher leaves the file, marked as stale.
pub struct Publisher {
    pub path: PathBuf,
    /// The file is locked, so that no other publisher replaces it.
    file: File,
    page: Arc<Page>,
    checked: Instant,
    running: Option<(Refresher, JoinHandle<()>)>,
}

impl Publisher {
    /// The file appears at `path` only once it is ready for readers. It may replace an earlier page,
    /// but no other kind of file.
    pub fn start(path: &Path) -> Result<Self> {
        let start = || {
            files::create_folder(files::folder_of(path)?)?;
            let earlier = take_earlier(path)?;
            Self::create(path, earlier.is_some())
        };
        start().at(|| Place::cannot("publish to", path.display()))
    }

    /// Publishes a new page if this one was removed or damaged. Returns whether it did.
    pub fn repair(&mut self) -> Result<bool> {
        if self.checked.elapsed() < CHECK_INTERVAL {
            return Ok(false);
        }
        self.checked = Instant::now();
        let own = self.file.metadata()?;
        let is_own = |found| files::is_same_file(&found, &own);
        *self = if !fs::symlink_metadata(&self.path).is_ok_and(is_own) {
            Self::start(&self.path)?
        } else if page::publishing::is_intact(&self.file, &self.page) {
            return Ok(false);
        } else {
            Self::create(&self.path, true)
                .at(|| Place::cannot("publish to", self.path.display()))?
        };
        Ok(true)
    }

    /// A page is always a new file: readers may still have the last one mapped.
    fn create(path: &Path, replaces: bool) -> Result<Self> {
        let (file, name) = files::create_temporary(files::folder_of(path)?)?;
        file.try_lock().map_err(io::Error::from)?;
        file.set_permissions(Permissions::from_mode(0o644))?;
        let page = Arc::new(page::publishing::create(&file)?);
        let clocks = SystemClocks::new(own_time_namespace()?);
        let publisher = Self {
            path: path.to_owned(),
            file,
            checked: Instant::now(),
            running: Some(Refresher::start(Arc::clone(&page), clocks)?),
            page,
        };
        let placed = if replaces {
            name.persist(path)
        } else {
            name.persist_noclobber(path)
        };
        placed.map_err(|failure| failure.error)?;
        Ok(publisher)
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        if let Some((refresher, thread)) = self.running.take() {
            drop(refresher);
            let _ = thread.join();
        }
    }
}

/// Locks the page that an earlier publisher left, if there is one, and marks it as stale.
fn take_earlier(path: &Path) -> Result<Option<File>> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_file() => {}
        Ok(_) => return Err(FileError::NotPlain.into()),
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(error.into()),
    }
    let file = File::options()
        .read(true)
        .write(true)
        .custom_flags(libc::O_NOFOLLOW)
        .open(path)?;
    if !page::publishing::resembles_page(&file)? {
        return Err(FileError::NotAPage.into());
    }
    match file.try_lock() {
        Ok(()) => page::publishing::close(&file)?,
        Err(TryLockError::WouldBlock) => return Err(FileError::PageInUse.into()),
        Err(TryLockError::Error(error)) => return Err(error.into()),
    }
    Ok(Some(file))
}
