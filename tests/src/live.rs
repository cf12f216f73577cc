//! One interface to the Rust and C readers of a live model, and clock readings to check them by.

use std::{
    ffi::OsStr,
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
};

use clockcorr::{Clock, Error, LiveError, LiveModel, Nanos, Ticks};
use rustix::{
    io::Errno,
    time::{ClockId, DynamicClockId, clock_gettime, clock_gettime_dynamic},
};

use crate::{
    SECOND,
    run::{Ran, Scratch, repository},
};

/// The clocks of a page, in its order.
pub const CLOCKS: [Clock; 5] = [
    Clock::Realtime,
    Clock::Monotonic,
    Clock::MonotonicRaw,
    Clock::Boottime,
    Clock::Tai,
];

/// What `clockcorr.h` says for each error.
const ERRNOS: [(Errno, LiveError); 9] = [
    (Errno::NODEV, LiveError::CoarseClocksource),
    (Errno::STALE, LiveError::Stale),
    (Errno::RANGE, LiveError::OutOfRange),
    (Errno::DOM, LiveError::Jump),
    (Errno::XDEV, LiveError::CpusOutOfStep),
    (Errno::INVAL, LiveError::NoSuchClock),
    (Errno::NXIO, LiveError::OtherBoot),
    (Errno::NOTSUP, LiveError::OtherVersion),
    (Errno::BADMSG, LiveError::Damaged),
];

/// Returns a clock's `clockid_t`. A clock that no page has gets that of `CLOCK_MONOTONIC_COARSE`.
fn id_of(clock: Clock) -> i32 {
    let place = CLOCKS.iter().position(|&own| own == clock);
    place.map_or(6, |place| [0, 1, 4, 7, 11][place])
}

/// Reads a clock with `clock_gettime`.
pub fn read_clock(clock: Clock) -> Nanos {
    let time = match clock {
        Clock::Realtime => clock_gettime(ClockId::Realtime),
        Clock::Monotonic => clock_gettime(ClockId::Monotonic),
        Clock::MonotonicRaw => clock_gettime(ClockId::MonotonicRaw),
        Clock::Boottime => clock_gettime(ClockId::Boottime),
        Clock::Tai => clock_gettime_dynamic(DynamicClockId::Tai).expect("Linux has it"),
        _ => panic!("{clock} is no system clock"),
    };
    Nanos(time.tv_sec * SECOND + time.tv_nsec)
}

/// A counter value between two readings of a clock.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    /// The clock.
    pub clock: Clock,
    /// The first reading.
    pub before: Nanos,
    /// The counter.
    pub ticks: Ticks,
    /// The second reading.
    pub after: Nanos,
}

impl Stamp {
    /// Reads the clock, the counter, and the clock again.
    pub fn now(clock: Clock) -> Self {
        Self {
            clock,
            before: read_clock(clock),
            ticks: LiveModel::counter(),
            after: read_clock(clock),
        }
    }

    /// How far a time is outside the two readings.
    pub fn miss(&self, time: Nanos) -> u64 {
        let (least, most) = (self.before.min(self.after), self.before.max(self.after));
        time.0.abs_diff(time.clamp(least, most).0)
    }
}

/// A converted value.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Time {
    /// The time.
    pub value: Nanos,
    /// The most that the time can be wrong, in nanoseconds.
    pub bound_ns: u64,
    /// Whether it is marked as too new to be measured.
    pub extrapolated: bool,
}

/// The library, or a program that uses `clockcorr.h`.
#[derive(Debug)]
pub enum Reader {
    /// The library.
    Rust(LiveModel),
    /// `live_reader.c`, and its output.
    C(Child, BufReader<ChildStdout>),
}

impl Drop for Reader {
    fn drop(&mut self) {
        if let Self::C(child, _) = self {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

impl Reader {
    /// Opens a page with the library.
    ///
    /// # Errors
    ///
    /// If it is no page of this boot.
    pub fn in_rust(page: &Path) -> Result<Self, LiveError> {
        match LiveModel::open(page) {
            Ok(model) => Ok(Self::Rust(model)),
            Err(Error::Live(error)) => Err(error),
            Err(other) => panic!("{}: {other}", page.display()),
        }
    }

    /// Opens a page with a build of `live_reader.c`.
    ///
    /// # Errors
    ///
    /// If it is no page of this boot.
    pub fn in_c(program: impl AsRef<OsStr>, page: &Path) -> Result<Self, LiveError> {
        let mut command = Command::new(program);
        command
            .arg(page)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child = command.spawn().expect("the reader starts");
        let output = BufReader::new(child.stdout.take().expect("it was piped"));
        let mut reader = Self::C(child, output);
        reader.next_answer()?;
        Ok(reader)
    }

    /// Converts a counter value to a time on `clock`.
    ///
    /// # Errors
    ///
    /// If the value is refused.
    pub fn time(&mut self, clock: Clock, ticks: Ticks) -> Result<Time, LiveError> {
        match self {
            Self::Rust(model) => model.time(clock, ticks).map(|time| Time {
                value: time.value,
                bound_ns: time.bound_ns,
                extrapolated: time.extrapolated,
            }),
            Self::C(child, _) => {
                let question = format!("{} {ticks}\n", id_of(clock));
                let input = child.stdin.as_mut().expect("it was piped");
                input
                    .write_all(question.as_bytes())
                    .expect("the reader is alive");
                let numbers = self.next_answer()?;
                Ok(Time {
                    value: Nanos(numbers[1] as i64),
                    bound_ns: numbers[2] as u64,
                    extrapolated: numbers[3] != 0,
                })
            }
        }
    }

    fn next_answer(&mut self) -> Result<Vec<i128>, LiveError> {
        let mut line = String::new();
        if let Self::C(_, output) = self {
            output.read_line(&mut line).expect("its output is text");
        }
        let numbers: Vec<i128> = line.split_whitespace().flat_map(str::parse).collect();
        let errno = *numbers.first().expect("the reader is alive");
        if errno == 0 {
            return Ok(numbers);
        }
        let known = ERRNOS
            .iter()
            .find(|(own, _)| i128::from(own.raw_os_error()) == errno);
        Err(known.unwrap_or_else(|| panic!("errno {errno}")).1)
    }
}

/// Builds a C program of the repository against `clockcorr.h`, with every warning an error.
pub fn compile(scratch: &Scratch, source: &str, flags: &str) -> PathBuf {
    let program = scratch.path(&source.replace(['/', '.'], "_"));
    let warnings = "-O2 -Wall -Wextra -Wconversion -Wshadow -pedantic -Werror";
    let mut gcc = scratch.program("gcc");
    gcc.args(warnings.split(' ')).args(flags.split_whitespace());
    gcc.arg("-I").arg(repository().join("clockcorr/include"));
    Ran::of(gcc.arg(repository().join(source)).arg("-o").arg(&program)).exits(0);
    program
}
