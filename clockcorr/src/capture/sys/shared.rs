//! Memory that threads or processes share, as atomic words.

use std::{
    io,
    os::fd::{AsRawFd, BorrowedFd},
    ptr,
    sync::atomic::{AtomicU64, Ordering},
};

use libc::c_int;

use super::truncation::{self, Guard};

/// `WORDS` words, of this process's own or of a file. Once a file is cut short, they are zeros.
#[derive(Debug)]
pub struct Shared<const WORDS: usize> {
    words: *mut [AtomicU64; WORDS],
    is_writable: bool,
    guard: Option<Guard>,
}

// SAFETY: the mapping belongs to no thread.
unsafe impl<const WORDS: usize> Send for Shared<WORDS> {}
// SAFETY: it is reached only by atomic operations.
unsafe impl<const WORDS: usize> Sync for Shared<WORDS> {}

impl<const WORDS: usize> Shared<WORDS> {
    const BYTES: usize = WORDS * size_of::<u64>();

    /// Zeros. All of the memory is taken at once, so that its use does not grow.
    pub fn private() -> io::Result<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_POPULATE;
        Self::map(flags, -1, true)
    }

    /// The start of a file.
    pub fn of_file(file: BorrowedFd, is_writable: bool) -> io::Result<Self> {
        let flags = libc::MAP_SHARED | libc::MAP_POPULATE;
        let mut shared = Self::map(flags, file.as_raw_fd(), is_writable)?;
        // SAFETY: the range is this value's own mapping, which outlives the guard.
        shared.guard = Some(unsafe { Guard::new(shared.words.cast(), Self::BYTES) }?);
        Ok(shared)
    }

    fn map(flags: c_int, file: c_int, is_writable: bool) -> io::Result<Self> {
        let protection = protection(is_writable);
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let address =
            unsafe { libc::mmap(ptr::null_mut(), Self::BYTES, protection, flags, file, 0) };
        if address == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self {
            words: address.cast(),
            is_writable,
            guard: None,
        })
    }

    /// Puts another file in the place of this one, while other threads go on reading.
    pub fn switch_to(&self, file: BorrowedFd) {
        // SAFETY: it replaces only this value's own mapping, by one of the same length.
        let address = unsafe {
            libc::mmap(
                self.words.cast(),
                Self::BYTES,
                protection(self.is_writable),
                libc::MAP_SHARED | libc::MAP_FIXED,
                file.as_raw_fd(),
                0,
            )
        };
        if address == libc::MAP_FAILED {
            // SAFETY: likewise. A failed `MAP_FIXED` may have left nothing mapped there.
            unsafe { truncation::map_zeros(self.words.cast(), Self::BYTES) };
        }
    }

    #[inline]
    fn word(&self, index: usize) -> &AtomicU64 {
        // SAFETY: the mapping is aligned and lives as long as `self`, and any bits are a `u64`.
        let words = unsafe { &*self.words };
        &words[index]
    }

    /// Relaxed, which is the one ordering that is defined for read-only memory.
    #[inline]
    pub fn load(&self, index: usize) -> u64 {
        self.word(index).load(Ordering::Relaxed)
    }

    /// Relaxed.
    pub fn store(&self, index: usize, value: u64) {
        assert!(self.is_writable);
        self.word(index).store(value, Ordering::Relaxed);
    }
}

fn protection(is_writable: bool) -> c_int {
    if is_writable {
        libc::PROT_READ | libc::PROT_WRITE
    } else {
        libc::PROT_READ
    }
}

impl<const WORDS: usize> Drop for Shared<WORDS> {
    fn drop(&mut self) {
        self.guard = None;
        // SAFETY: this is the whole of a mapping that nothing refers to any more.
        unsafe { libc::munmap(self.words.cast(), Self::BYTES) };
    }
}
