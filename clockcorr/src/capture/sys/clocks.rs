//! The system clocks and the state of their steering.

use std::{io, mem};

use super::check;
use crate::{
    base::{Nanos, time::SECOND},
    recording::observation::Timex,
};

/// `clock_gettime`, as this process's time namespace shows it.
#[inline]
pub fn read(clock: libc::clockid_t) -> io::Result<Nanos> {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the pointer is to a live timespec.
    check(unsafe { libc::clock_gettime(clock, &raw mut time) })?;
    Ok(Nanos(
        time.tv_sec
            .saturating_mul(SECOND)
            .saturating_add(time.tv_nsec),
    ))
}

/// The two modes of `adjtimex` that change nothing.
pub fn timex() -> io::Result<Timex> {
    // `NTP_PHASE_LIMIT`. The errors are at it from boot, and the maximum grows back to it in 9 h.
    const NO_ERROR_STATED_US: i64 = 16_000_000;
    // `MAXFREQ`
    const AGEING_US_PER_S: i64 = 500;
    let query = |modes| {
        // SAFETY: the structure is plain integers.
        let mut timex = libc::timex {
            modes,
            ..unsafe { mem::zeroed() }
        };
        // SAFETY: the pointer is to a live timex.
        check(unsafe { libc::adjtimex(&raw mut timex) }).map(|_| timex)
    };
    let state = query(0)?;
    let is_error_stated = state.maxerror < NO_ERROR_STATED_US;
    Ok(Timex {
        tick: state.tick,
        freq: state.freq,
        offset_ns: if state.status & libc::STA_NANO == 0 {
            state.offset * 1000
        } else {
            state.offset
        },
        adjtime_us: query(libc::ADJ_OFFSET_SS_READ)?.offset,
        constant: state.constant,
        status: state.status,
        // phc2sys states only the maximum.
        estimated_error_us: is_error_stated.then_some(if state.esterror < NO_ERROR_STATED_US {
            state.esterror
        } else {
            0
        }),
        statement_age_s: is_error_stated.then_some(state.maxerror / AGEING_US_PER_S + 1),
    })
}
