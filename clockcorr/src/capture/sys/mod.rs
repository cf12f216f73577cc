//! Every unsafe operation of the crate, each behind a safe function. All of them only read clocks.
#![expect(unsafe_code, reason = "this module is where it lives")]

pub mod affinity;
pub mod bpf;
pub mod clocks;
pub mod counter;
#[cfg(feature = "cli")]
pub mod exit;
#[cfg(feature = "cli")]
pub mod memory;
pub mod page;
pub mod perf;
pub mod ptp;
pub mod seccomp;
pub mod shared;
#[cfg(feature = "cli")]
pub mod signals;
mod truncation;
pub mod vvar;

use std::io;

#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
compile_error!(
    "clockcorr samples only Linux on x86-64 and arm64; elsewhere, turn off its default features \
     to read and convert"
);

/// The result of a C call that returns a negative number on failure.
fn check<T: Default + PartialOrd>(result: T) -> io::Result<T> {
    if result < T::default() {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}
