//! The two `bpf` commands that aya does not offer in the form needed.

use std::{
    io,
    os::fd::{AsRawFd, BorrowedFd},
};

use super::check;

const BPF_MAP_UPDATE_ELEM: libc::c_int = 2;
const BPF_PROG_TEST_RUN: libc::c_int = 10;

/// # Safety
/// Every address in `attr` must be valid for what `command` does with it.
unsafe fn bpf(command: libc::c_int, attr: &mut [u64]) -> io::Result<()> {
    // SAFETY: the kernel stays within the given size; the caller vouches for the addresses inside.
    check(unsafe { libc::syscall(libc::SYS_bpf, command, attr.as_mut_ptr(), size_of_val(attr)) }).map(drop)
}

fn word(fd: BorrowedFd) -> u64 {
    fd.as_raw_fd().cast_unsigned().into()
}

/// Stores a perf event in a `BPF_MAP_TYPE_PERF_EVENT_ARRAY`.
pub fn store_event(map: &aya::maps::Map, index: u32, event: BorrowedFd) -> io::Result<()> {
    use std::os::fd::AsFd;
    let aya::maps::Map::PerfEventArray(map) = map else { return Err(io::ErrorKind::InvalidInput.into()) };
    let value = event.as_raw_fd();
    // map_fd, key, value, flags
    let mut attr = [word(map.fd().as_fd()), (&raw const index) as u64, (&raw const value) as u64, 0];
    // SAFETY: this map type has four-byte keys and values, and both outlive the call.
    unsafe { bpf(BPF_MAP_UPDATE_ELEM, &mut attr) }
}

/// Runs a socket filter once, on an empty packet.
pub fn run_once(program: BorrowedFd) -> io::Result<()> {
    let packet = [0u8; 64];
    // prog_fd and retval, data_size_in and data_size_out, data_in, data_out, repeat and duration
    let mut attr = [word(program), packet.len() as u64, packet.as_ptr() as u64, 0, 1];
    // SAFETY: `data_in` has the stated size, and there is no `data_out`.
    unsafe { bpf(BPF_PROG_TEST_RUN, &mut attr) }
}
