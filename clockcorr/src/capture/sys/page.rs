//! A perf event's mapping: the userpage, read under its seqlock, and the ring after it.

use std::{
    io,
    mem::offset_of,
    os::fd::{AsRawFd, BorrowedFd},
    ptr,
    sync::atomic::{Ordering, fence},
};

use perf_event_open_sys::bindings::perf_event_mmap_page as MmapPage;

use crate::base::{Nanos, Ticks, Userpage};

/// An update takes well under a microsecond, unless a hypervisor stops its CPU half-way.
const ATTEMPTS: usize = 100_000;

/// Memory that someone else writes.
pub trait Words {
    /// The eight bytes at an aligned offset, read once.
    fn word(&self, offset: usize) -> u64;
}

#[derive(Debug)]
pub struct Mapping {
    address: *mut libc::c_void,
    length: usize,
}

impl Mapping {
    /// Maps the userpage and `ring_pages` more. Being read-only, the ring overwrites itself.
    pub fn new(event: BorrowedFd, ring_pages: usize) -> io::Result<Self> {
        let length = (1 + ring_pages) * rustix::param::page_size();
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let address = unsafe {
            libc::mmap(
                ptr::null_mut(),
                length,
                libc::PROT_READ,
                libc::MAP_SHARED,
                event.as_raw_fd(),
                0,
            )
        };
        if address == libc::MAP_FAILED {
            Err(io::Error::last_os_error())
        } else {
            Ok(Self { address, length })
        }
    }

    /// The position after the ring's latest record, and that record's last word.
    pub fn latest_record_end(&self) -> Option<(u64, u64)> {
        let head = self.word(offset_of!(MmapPage, data_head));
        // Pairs with the barrier before `data_head` is stored in `perf_output_put_handle`.
        fence(Ordering::Acquire);
        let page = rustix::param::page_size();
        let offset = usize::try_from(head.checked_sub(8)?)
            .ok()?
            .checked_rem(self.length - page)?;
        Some((head, self.word(page + offset)))
    }
}

impl Words for Mapping {
    #[inline]
    fn word(&self, offset: usize) -> u64 {
        assert!(offset.is_multiple_of(8) && offset < self.length);
        // SAFETY: the address is aligned and inside a live mapping, and no reference to it is made.
        unsafe {
            self.address
                .wrapping_byte_add(offset)
                .cast::<u64>()
                .read_volatile()
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `new`, and nothing points into it.
        unsafe { libc::munmap(self.address, self.length) };
    }
}

/// One consistent copy of the page, with its lock's value and the result of `meanwhile`, which ran
/// while the copy was current. `None` if the page never held still.
#[expect(
    clippy::cast_possible_truncation,
    reason = "narrow fields share a word, little-endian"
)]
pub fn snapshot<T>(
    page: &impl Words,
    mut meanwhile: impl FnMut() -> T,
) -> Option<(Userpage, u32, T)> {
    let field = |offset: usize| page.word(offset & !7) >> (offset % 8 * 8);
    let lock = || field(offset_of!(MmapPage, lock)) as u32;
    (0..ATTEMPTS).find_map(|_| {
        // The two fences pair with the barriers around the stores in `perf_event_update_userpage`.
        let version = lock();
        fence(Ordering::Acquire);
        let capability = |bit: u32| field(offset_of!(MmapPage, __bindgen_anon_1)) >> bit & 1 == 1;
        let copy = Userpage {
            cap_user_rdpmc: capability(2),
            cap_user_time: capability(3),
            cap_user_time_zero: capability(4),
            cap_user_time_short: capability(5),
            time_mult: field(offset_of!(MmapPage, time_mult)) as u32,
            time_shift: field(offset_of!(MmapPage, time_shift)) as u16,
            time_zero: Nanos(field(offset_of!(MmapPage, time_zero)).cast_signed()),
            time_offset: Nanos(field(offset_of!(MmapPage, time_offset)).cast_signed()),
            time_cycles: Ticks(field(offset_of!(MmapPage, time_cycles))),
            time_mask: Ticks(field(offset_of!(MmapPage, time_mask))),
            index: field(offset_of!(MmapPage, index)) as u32,
            time_enabled: field(offset_of!(MmapPage, time_enabled)),
            time_running: field(offset_of!(MmapPage, time_running)),
        };
        let result = meanwhile();
        fence(Ordering::Acquire);
        (version.is_multiple_of(2) && lock() == version).then_some((copy, version, result))
    })
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// A page that is rewritten after a set number of loads.
    struct Rewritten {
        versions: [[u64; 12]; 2],
        loads_left: Cell<usize>,
    }

    impl Words for Rewritten {
        fn word(&self, offset: usize) -> u64 {
            let loads_left = self
                .loads_left
                .replace(self.loads_left.get().saturating_sub(1));
            self.versions[usize::from(loads_left == 0)][offset / 8]
        }
    }

    /// Laid out by hand from `perf_event.h`, so that it also checks the offsets.
    fn page(lock: u64, capabilities: u64, mult: u64, zero: u64) -> [u64; 12] {
        [
            0,
            7 << 32 | lock,
            0,
            900,
            300,
            capabilities,
            mult << 32 | 31 << 16,
            0,
            zero,
            0,
            0,
            0,
        ]
    }

    #[test]
    fn a_copy_is_never_torn_wherever_the_update_falls() {
        for loads in 0..20 {
            let versions = [page(2, 0b11000, 100, 1000), page(4, 0b11000, 200, 2000)];
            let (copy, lock, ()) = snapshot(
                &Rewritten {
                    versions,
                    loads_left: loads.into(),
                },
                || (),
            )
            .unwrap();
            assert!(
                matches!(
                    (lock, copy.time_mult, copy.time_zero.0),
                    (2, 100, 1000) | (4, 200, 2000)
                ),
                "{loads}"
            );
            assert_eq!(
                (
                    copy.time_shift,
                    copy.index,
                    copy.time_enabled,
                    copy.time_running
                ),
                (31, 7, 900, 300)
            );
        }
    }

    #[test]
    fn a_page_withdrawn_during_the_read_gives_no_time() {
        let versions = [page(2, 0b11000, 100, 1000), page(4, 0, 100, 1000)];
        let (copy, ..) = snapshot(
            &Rewritten {
                versions,
                loads_left: 8.into(),
            },
            || (),
        )
        .unwrap();
        assert_eq!(
            (copy.perf_time(Ticks(5)), copy.event_times(Ticks(5))),
            (None, None)
        );
    }

    #[test]
    fn a_lock_that_stays_odd_ends_the_attempt() {
        let versions = [page(3, 0b11000, 100, 1000); 2];
        assert!(
            snapshot(
                &Rewritten {
                    versions,
                    loads_left: 0.into()
                },
                || ()
            )
            .is_none()
        );
    }
}
