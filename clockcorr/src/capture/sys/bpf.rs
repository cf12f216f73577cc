//! The one `bpf` command that aya does not offer: it fills a perf event array only with events that
//! it opens itself.

use std::{
    io,
    os::fd::{AsFd, AsRawFd, BorrowedFd},
};

use super::check;

const BPF_MAP_UPDATE_ELEM: libc::c_int = 2;

/// Stores a perf event in a `BPF_MAP_TYPE_PERF_EVENT_ARRAY`.
pub fn store_event(map: &aya::maps::Map, index: u32, event: BorrowedFd) -> io::Result<()> {
    let aya::maps::Map::PerfEventArray(map) = map else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let map_fd = map.fd().as_fd().as_raw_fd().cast_unsigned();
    let value = event.as_raw_fd();
    // map_fd, key, value, flags
    let mut attr: [u64; 4] = [
        map_fd.into(),
        (&raw const index) as u64,
        (&raw const value) as u64,
        0,
    ];
    // SAFETY: the kernel stays within the given size. This map type has four-byte keys and values,
    // and both outlive the call.
    let result = unsafe {
        libc::syscall(
            libc::SYS_bpf,
            BPF_MAP_UPDATE_ELEM,
            attr.as_mut_ptr(),
            size_of_val(&attr),
        )
    };
    check(result).map(drop)
}
