//! The perf events that clockcorr opens by hand.

use std::{
    fs::File,
    io::{self, Read},
    os::fd::{AsRawFd, BorrowedFd, FromRawFd},
};

use perf_event_open_sys::{bindings as abi, ioctls};

use super::check;
use crate::base::EventTimes;

fn attributes(pmu: u32, config: u64) -> abi::perf_event_attr {
    let mut attr = abi::perf_event_attr::default();
    (attr.type_, attr.config, attr.size) = (pmu, config, abi::PERF_ATTR_SIZE_VER5);
    attr
}

fn open(attr: &mut abi::perf_event_attr, pid: libc::pid_t, cpu: libc::c_int) -> io::Result<File> {
    let flags = abi::PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: `attr` is at least as large as it says.
    let fd = check(unsafe { perf_event_open_sys::perf_event_open(attr, pid, cpu, -1, flags) })?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    Ok(unsafe { File::from_raw_fd(fd) })
}

/// An event on the calling thread that counts nothing, and logs a timestamp whenever the thread is
/// given a name. It has no `use_clockid`, so page and timestamps are both about the perf clock.
pub fn open_dummy() -> io::Result<File> {
    let mut attr = attributes(abi::PERF_TYPE_SOFTWARE, abi::PERF_COUNT_SW_DUMMY.into());
    attr.sample_type = abi::PERF_SAMPLE_TIME.into();
    attr.read_format =
        (abi::PERF_FORMAT_TOTAL_TIME_ENABLED | abi::PERF_FORMAT_TOTAL_TIME_RUNNING).into();
    attr.set_sample_id_all(1);
    attr.set_comm(1);
    attr.set_exclude_kernel(1);
    attr.set_exclude_hv(1);
    open(&mut attr, 0, -1)
}

/// A CPU's msr/tsc event. It loses ticks whenever perf stops it, so it is pinned and in no group.
pub fn open_tsc(msr_pmu: u32, cpu: u16) -> io::Result<File> {
    let mut attr = attributes(msr_pmu, 0);
    attr.set_pinned(1);
    open(&mut attr, -1, cpu.into())
}

/// An event that counts a CPU's perf clock, and takes no samples.
pub fn open_perf_clock(cpu: u16) -> io::Result<File> {
    let mut attr = attributes(abi::PERF_TYPE_SOFTWARE, abi::PERF_COUNT_SW_CPU_CLOCK.into());
    attr.set_pinned(1);
    open(&mut attr, -1, cpu.into())
}

fn read_words<const N: usize>(mut event: &File) -> io::Result<[u64; N]> {
    let mut words = [0u64; N];
    event.read_exact(bytemuck::cast_slice_mut(&mut words))?;
    Ok(words)
}

/// The count of an event from [`open_tsc`].
pub fn read_count(event: &File) -> io::Result<u64> {
    read_words(event).map(|[count]| count)
}

/// The times of an event from [`open_dummy`].
pub fn read_times(event: &File) -> io::Result<EventTimes> {
    read_words(event).map(|[_, enabled_ns, running_ns]| EventTimes {
        enabled_ns,
        running_ns,
    })
}

/// Zeroes the count, which also makes the kernel refresh the userpage.
pub fn reset(event: &File) -> io::Result<()> {
    // SAFETY: this ioctl takes no pointer.
    check(unsafe { ioctls::RESET(event.as_raw_fd(), 0) }).map(drop)
}

pub fn is_event(fd: BorrowedFd) -> bool {
    std::fs::read_link(format!("/proc/self/fd/{}", fd.as_raw_fd()))
        .is_ok_and(|name| name.as_os_str() == "anon_inode:[perf_event]")
}
