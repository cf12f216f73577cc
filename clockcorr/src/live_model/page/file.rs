//! A live model's page (its shared memory) in a file: how readers in other processes check it, map it,
//! and find its successor.

use std::{
    ffi::CString,
    fs::File,
    io,
    os::{
        fd::AsFd,
        unix::{ffi::OsStringExt, fs::FileExt},
    },
    path::{self, Path},
    sync::atomic::{AtomicI64, Ordering},
};

use rustix::fs::{Mode, OFlags};

use super::{BOOT_AT, MAGIC, MAGIC_AT, Page, VERSION, VERSION_AT, WORDS};
use crate::{
    base::{Error, LiveError, Span},
    capture::{SystemClocks, boot_id},
};

pub(super) const WORD_BYTES: usize = size_of::<u64>();
pub(super) const PAGE_BYTES: u64 = (WORDS * WORD_BYTES) as u64;
/// The 36 characters of a boot id, filled up with zeros.
const BOOT_WORDS: usize = 5;
/// While a page is stale, its path is opened again at most this often.
const REOPEN_INTERVAL: Span = Span::from_millis(20);

/// The first words of a page: its magic number, version and boot id.
type Identity = [u64; BOOT_AT + BOOT_WORDS];

pub(super) fn own_identity() -> io::Result<Identity> {
    let mut identity = Identity::default();
    identity[MAGIC_AT] = MAGIC;
    identity[VERSION_AT] = VERSION;
    let text: &mut [u8] = bytemuck::cast_slice_mut(&mut identity[BOOT_AT..]);
    for (place, byte) in text.iter_mut().zip(boot_id()?.bytes()) {
        *place = byte;
    }
    Ok(identity)
}

/// Whether a file is a whole page of this version and this boot.
pub(super) fn check(file: &File, own: &Identity) -> Result<(), LiveError> {
    let mut found = Identity::default();
    let read = file.read_exact_at(bytemuck::cast_slice_mut(&mut found), 0);
    if read.is_err() || found[MAGIC_AT] != MAGIC {
        return Err(LiveError::Damaged);
    }
    if found[VERSION_AT] != VERSION {
        return Err(LiveError::OtherVersion);
    }
    if !file.metadata().is_ok_and(|own| own.len() >= PAGE_BYTES) {
        return Err(LiveError::Damaged);
    }
    if found != *own {
        return Err(LiveError::OtherBoot);
    }
    Ok(())
}

/// The path that a reader's page came from, and where a new publisher's will be.
#[derive(Debug)]
pub struct PagePath {
    path: CString,
    identity: Identity,
    /// The earliest time for the next attempt to reopen the path, in ns of MONOTONIC.
    next_attempt: AtomicI64,
}

impl PagePath {
    pub fn open(path: &Path) -> Result<(Self, Page), Error> {
        let path = path::absolute(path)?.into_os_string().into_vec();
        let own = Self {
            path: CString::new(path).map_err(io::Error::from)?,
            identity: own_identity()?,
            next_attempt: AtomicI64::new(i64::MIN),
        };
        let file = own.open_file()?;
        check(&file, &own.identity)?;
        let page = Page::of_file(file.as_fd(), false)?;
        Ok((own, page))
    }

    /// Maps the file that is now at the path over `page`, if that file is a valid page. Returns
    /// whether it did. Of all threads together, only one tries in each [`REOPEN_INTERVAL`].
    pub fn reopen(&self, page: &Page) -> bool {
        let now = SystemClocks::new(None).now();
        let take_turn = |due: i64| (now.0 >= due).then(|| now.plus(REOPEN_INTERVAL).0);
        let order = Ordering::Relaxed;
        if self
            .next_attempt
            .fetch_update(order, order, take_turn)
            .is_err()
        {
            return false;
        }
        match self.open_file() {
            Ok(file) if check(&file, &self.identity).is_ok() => {
                page.switch_to(file.as_fd());
                true
            }
            _ => false,
        }
    }

    fn open_file(&self) -> io::Result<File> {
        // A named pipe must not hold the reader up.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
        Ok(rustix::fs::open(self.path.as_c_str(), flags, Mode::empty())?.into())
    }
}
