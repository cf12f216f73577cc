//! Finds out whether reading a clock enters the kernel.
//!
//! Timing cannot tell: a slow clocksource hides the cost of the system call. So a short-lived thread
//! forbids itself that one call, and then reads the clock. No other thread is affected.

use std::{io, thread};

use super::{check, clocks};

/// `None` where no thread can be started, or the kernel has no seccomp filters.
pub fn reading_enters_kernel() -> Option<bool> {
    let trial = || {
        refuse_clock_gettime().ok()?;
        Some(clocks::read(libc::CLOCK_MONOTONIC).is_err())
    };
    thread::Builder::new().spawn(trial).ok()?.join().ok()?
}

fn refuse_clock_gettime() -> io::Result<()> {
    const LOAD_WORD: u16 = 0x20;
    const JUMP_IF_EQUAL: u16 = 0x15;
    const RETURN: u16 = 0x06;
    const NUMBER_AT: u32 = 0;
    let instruction = |code, jf, k| libc::sock_filter { code, jt: 0, jf, k };
    let number = u32::try_from(libc::SYS_clock_gettime).map_err(io::Error::other)?;
    let refusal = libc::SECCOMP_RET_ERRNO | libc::EPERM.unsigned_abs();
    let mut filter = [
        instruction(LOAD_WORD, 0, NUMBER_AT),
        instruction(JUMP_IF_EQUAL, 1, number),
        instruction(RETURN, 0, refusal),
        instruction(RETURN, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog {
        len: 4,
        filter: filter.as_mut_ptr(),
    };
    rustix::thread::set_no_new_privs(true)?;
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: the program has the length that it states, and the kernel copies it during the call.
    check(unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) }).map(drop)
}
