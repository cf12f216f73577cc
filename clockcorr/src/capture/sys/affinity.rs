//! CPU affinity, for any number of CPUs. (`cpu_set_t` stops at 1024.)

use std::io;

use super::check;
use crate::base::cpus::{CpuList, MAX_CPUS};

type Mask = [u64; MAX_CPUS as usize / 64];

fn set(thread: libc::pid_t, mask: &Mask) -> io::Result<()> {
    // SAFETY: the kernel reads at most the given size from the pointer.
    check(unsafe {
        libc::syscall(
            libc::SYS_sched_setaffinity,
            thread,
            size_of::<Mask>(),
            mask.as_ptr(),
        )
    })
    .map(drop)
}

/// The CPUs that the calling thread may run on.
pub fn allowed() -> io::Result<CpuList> {
    let mut mask: Mask = [0; _];
    // SAFETY: the kernel writes at most the given size to the pointer.
    check(unsafe {
        libc::syscall(
            libc::SYS_sched_getaffinity,
            0,
            size_of::<Mask>(),
            mask.as_mut_ptr(),
        )
    })?;
    let is_set = |cpu: &u16| mask[usize::from(cpu / 64)] >> (cpu % 64) & 1 == 1;
    Ok((0..MAX_CPUS).filter(is_set).collect())
}

/// Moves the calling thread to `cpu`. It returns once the thread has run there.
pub fn pin(cpu: u16) -> io::Result<()> {
    let mut mask: Mask = [0; _];
    mask[usize::from(cpu / 64)] = 1 << (cpu % 64);
    set(0, &mask)
}

/// Moves a thread of this process to the calling thread's CPU, where it is sure to get a turn.
pub fn fetch(thread: rustix::process::Pid) -> io::Result<()> {
    let mut mask: Mask = [0; _];
    let here = rustix::thread::sched_getcpu() % usize::from(MAX_CPUS);
    mask[here / 64] = 1 << (here % 64);
    set(thread.as_raw_nonzero().get(), &mask)
}

pub fn is_on(cpu: u16) -> bool {
    rustix::thread::sched_getcpu() == usize::from(cpu)
}
