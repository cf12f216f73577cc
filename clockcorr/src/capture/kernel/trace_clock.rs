//! Reads ftrace's default clock, `local`, for which there is no system call.
//!
//! It is `sched_clock()` (`trace_clock_local` in `kernel/trace/trace_clock.c`). Two of the kernel's
//! status files print it, and reading them changes nothing.

use std::{
    fs::File,
    os::{fd::OwnedFd, unix::fs::FileExt},
};

use rustix::{
    fs::{CWD, Mode, OFlags, openat},
    mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen},
};

use super::{
    clocks::{Bracketed, bracket},
    files::{read_text, value_of},
};
use crate::base::{
    Nanos, Span,
    time::{MICROSECOND, MILLISECOND, SECOND},
};

/// How much of a status file is read. The time is in the first lines of each, and the kernel
/// formats no more than is read.
const HEAD_BYTES: usize = 400;

/// The status files that could be opened.
#[derive(Debug)]
pub struct TraceClock {
    ring: Option<RingStatus>,
    /// The scheduler's `debug` file. It is exact, but much slower to read.
    scheduler: Option<File>,
}

/// tracefs prints the present time of its ring buffer, on whichever clock that is set to.
#[derive(Debug)]
struct RingStatus {
    clock_names: File,
    statistics: File,
}

impl TraceClock {
    /// Opens the files. `None` without the privileges, or on a kernel that has neither file.
    pub fn open() -> Option<Self> {
        let tracefs = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];
        let ring = find("tracefs", &tracefs, |folder| {
            Some(RingStatus {
                clock_names: open_in(folder, "trace_clock")?,
                statistics: open_in(folder, "per_cpu/cpu0/stats")?,
            })
        });
        // Linux 5.13 moved the file.
        let scheduler = File::open("/proc/sched_debug").ok().or_else(|| {
            find("debugfs", &["/sys/kernel/debug"], |folder| {
                open_in(folder, "sched/debug")
            })
        });
        (ring.is_some() || scheduler.is_some()).then_some(Self { ring, scheduler })
    }

    /// A counter value between two readings on the calling thread's CPU.
    pub fn bracket(&self) -> Option<Bracketed> {
        if let Some(bracketed) = self.ring.as_ref().and_then(RingStatus::bracket) {
            return Some(bracketed);
        }
        let scheduler = self.scheduler.as_ref()?;
        bracket(|| with_head(scheduler, scheduler_time))
    }
}

impl RingStatus {
    fn bracket(&self) -> Option<Bracketed> {
        // `ns2usecs` rounds to the nearest microsecond.
        const ROUNDING: Span = Span(MICROSECOND / 2);
        let is_local = || with_head(&self.clock_names, |names| Some(names.contains("[local]")));
        if !is_local()? {
            return None;
        }
        let read = bracket(|| with_head(&self.statistics, ring_time))?;
        is_local()?.then_some(Bracketed {
            before: read.before.plus(-ROUNDING),
            after: read.after.plus(ROUNDING),
            ..read
        })
    }
}

fn with_head<T>(file: &File, read: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let mut bytes = [0; HEAD_BYTES];
    let length = file.read_at(&mut bytes, 0).ok()?;
    read(str::from_utf8(&bytes[..length]).ok()?)
}

fn ring_time(statistics: &str) -> Option<Nanos> {
    six_decimals(value_of(statistics, "now ts")?, SECOND)
}

fn scheduler_time(header: &str) -> Option<Nanos> {
    six_decimals(value_of(header, "sched_clk")?, MILLISECOND)
}

/// Parses a number with exactly six decimals, in units of `unit_ns` nanoseconds.
fn six_decimals(text: &str, unit_ns: i64) -> Option<Nanos> {
    let (whole, fraction) = text.split_once('.').filter(|parts| parts.1.len() == 6)?;
    let whole_ns = whole.parse::<i64>().ok()?.checked_mul(unit_ns)?;
    let fraction_ns = fraction.parse::<i64>().ok()? * (unit_ns / 1_000_000);
    whole_ns.checked_add(fraction_ns).map(Nanos)
}

/// Opens files of a file system where it is mounted, or else through a mount of this process's own.
fn find<T>(kind: &str, places: &[&str], open: impl Fn(&OwnedFd) -> Option<T>) -> Option<T> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let mounted = places
        .iter()
        .find_map(|place| open(&openat(CWD, *place, flags, Mode::empty()).ok()?));
    mounted.or_else(|| open(&detached_mount(kind)?))
}

fn open_in(folder: &OwnedFd, name: &str) -> Option<File> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC;
    Some(openat(folder, name, flags, Mode::empty()).ok()?.into())
}

/// A read-only mount that is in no mount table, and ends when its last file is closed.
fn detached_mount(kind: &str) -> Option<OwnedFd> {
    // A seccomp filter, such as systemd's, may kill a process that tries to mount.
    let is_unfiltered = value_of(&read_text("/proc/self/status"), "Seccomp") == Some("0");
    let release = rustix::system::uname();
    if !is_unfiltered || !keeps_permissions(&release.release().to_string_lossy()) {
        return None;
    }
    let context = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC).ok()?;
    fsconfig_create(&context).ok()?;
    let attributes = MountAttrFlags::MOUNT_ATTR_RDONLY;
    fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes).ok()
}

/// Whether a new mount leaves the existing ones alone on this kernel. All mounts of tracefs or
/// debugfs share one owner and mode, and before Linux 6.1 a new mount could reset both
/// (`tracefs_apply_options`).
fn keeps_permissions(release: &str) -> bool {
    let mut numbers = release
        .split(|character: char| !character.is_ascii_digit())
        .map(|number| number.parse::<u32>().unwrap_or(0));
    (numbers.next(), numbers.next()) >= (Some(6), Some(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_files_are_read_in_their_own_units() {
        let statistics = "entries: 0\noldest event ts:     3.000001\nnow ts:   415.000777\n";
        assert_eq!(ring_time(statistics), Some(Nanos(415_000_777_000)));
        let header = "ktime      : 1.000000\nsched_clk    : 415000.777123\ncpu_clk   : 2.000000\n";
        assert_eq!(scheduler_time(header), Some(Nanos(415_000_777_123)));
    }

    #[test]
    fn ticks_and_a_figure_that_is_cut_off_are_no_time() {
        assert_eq!(ring_time("now ts: 415000777\n"), None);
        assert_eq!(ring_time("now ts: 415.0007"), None);
    }

    #[test]
    fn only_a_kernel_that_leaves_other_mounts_alone_gets_one_more() {
        assert!(keeps_permissions("6.1.0-40-cloud-amd64") && keeps_permissions("7.0.0"));
        assert!(!keeps_permissions("5.19.17") && !keeps_permissions("6.0-rc1"));
    }
}
