//! The benchmark's baselines: other ways to measure the counter. They share only the instruction
//! that reads the counter with clockcorr.

use std::{
    process::Command,
    sync::atomic::{AtomicBool, AtomicU64, Ordering},
    thread,
    time::Duration,
};

use clockcorr::internals::read_counter;
use clockcorr_tests::{SECOND, run::Ran};
use rustix::{
    thread::{CpuSet, sched_setaffinity},
    time::{ClockId, clock_gettime},
};

use crate::median;

/// The argument that makes this program print quanta's calibration, which happens once per process.
pub const QUANTA: &str = "--quanta";

pub fn cpus() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

fn counter() -> i64 {
    read_counter().0.cast_signed()
}

fn monotonic() -> i64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec * SECOND + time.tv_nsec
}

fn pin(cpu: usize) {
    let mut set = CpuSet::new();
    set.set(cpu);
    sched_setaffinity(None, &set).expect("the CPU may be used");
}

pub fn two_reads_hz(apart: Duration) -> f64 {
    let first = (monotonic(), counter());
    thread::sleep(apart);
    let last = (monotonic(), counter());
    (last.1 - first.1) as f64 / (last.0 - first.0) as f64 * 1e9
}

pub fn print_quanta_hz() {
    const TICKS: u64 = 1 << 44;
    println!(
        "{}",
        TICKS as f64 / quanta::Clock::new().delta_as_nanos(0, TICKS) as f64 * 1e9
    );
}

pub fn quanta_hz() -> f64 {
    let own = std::env::current_exe().expect("a running program has a path");
    Ran::of(Command::new(own).arg(QUANTA))
        .exits(0)
        .trim()
        .parse()
        .expect("it prints a number")
}

/// Runs `work` while `background` runs on `threads` threads, each with its index and a flag to stop
/// at.
pub fn beside<T, U: Send>(
    threads: usize,
    background: impl Fn(usize, &AtomicBool) -> U + Sync,
    work: impl FnOnce() -> T,
) -> (T, Vec<U>) {
    /// Stops the threads even if `work` panics.
    struct Guard<'a>(&'a AtomicBool);
    impl Drop for Guard<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let (stop, background) = (&AtomicBool::new(false), &background);
    thread::scope(|scope| {
        let guard = Guard(stop);
        let handles: Vec<_> = (0..threads)
            .map(|index| scope.spawn(move || background(index, stop)))
            .collect();
        let result = work();
        drop(guard);
        (
            result,
            handles
                .into_iter()
                .map(|handle| handle.join().expect("it does not panic"))
                .collect(),
        )
    })
}

/// Keeps a CPU busy. Returns the share of the time that was taken from it.
pub fn busy_loop(cpu: usize, stop: &AtomicBool) -> f64 {
    /// A pause this long is an interruption: it is many turns of the loop, and less than any interrupt.
    const INTERRUPTION_TICKS: i64 = 500;
    pin(cpu);
    let first = counter();
    let (mut last, mut taken) = (first, 0);
    while !stop.load(Ordering::Relaxed) {
        let now = counter();
        let pause = now - std::mem::replace(&mut last, now);
        taken += if pause > INTERRUPTION_TICKS { pause } else { 0 };
    }
    taken as f64 / (last - first) as f64
}

/// MONOTONIC as a line through one point.
pub struct Reference {
    pub counter: i64,
    pub ns: i64,
    pub hz: f64,
}

/// The other way round from clockcorr: the clock between two counter reads, the narrowest of each
/// burst, and plain least squares.
pub fn reference(_: usize, stop: &AtomicBool) -> Reference {
    let mut points: Vec<(i64, i64)> = Vec::new();
    while !stop.load(Ordering::Relaxed) {
        let burst = (0..32).map(|_| (counter(), monotonic(), counter()));
        points.extend(
            burst
                .min_by_key(|(before, _, after)| after - before)
                .map(|(before, ns, after)| (before.midpoint(after), ns)),
        );
        thread::sleep(Duration::from_millis(5));
    }
    let (counter, origin) = points[points.len() / 2];
    let mean = |term: &dyn Fn(f64, f64) -> f64| {
        points
            .iter()
            .map(|point| term((point.0 - counter) as f64, (point.1 - origin) as f64))
            .sum::<f64>()
            / points.len() as f64
    };
    let (mean_x, mean_y) = (mean(&|x, _| x), mean(&|_, y| y));
    let slope = mean(&|x, y| (x - mean_x) * (y - mean_y)) / mean(&|x, _| (x - mean_x).powi(2));
    #[expect(clippy::cast_possible_truncation, reason = "a few nanoseconds")]
    Reference {
        counter,
        ns: origin + (mean_y - slope * mean_x).round() as i64,
        hz: 1e9 / slope,
    }
}

/// The width of the interval that two threads get by passing the counter through one cache line.
pub fn ping_pong_ticks() -> f64 {
    let attempt = |_| {
        // The low bit says whose turn it is.
        let ball = AtomicU64::new(0);
        let play = |side: u64| {
            pin(usize::from(side == 1));
            let least = (0..8192).map(|_| {
                let theirs = std::iter::repeat_with(|| ball.load(Ordering::Acquire))
                    .find(|value| value & 1 == side)
                    .unwrap_or(0);
                let ours = read_counter().0;
                ball.store(ours << 1 | (side ^ 1), Ordering::Release);
                ours.wrapping_sub(theirs >> 1).cast_signed()
            });
            least.min().unwrap_or(0)
        };
        let sides = thread::scope(|scope| {
            [0, 1]
                .map(|side| scope.spawn(move || play(side)))
                .map(|side| side.join().expect("it does not panic"))
        });
        (sides[0] + sides[1]) as f64
    };
    median((0..3).map(attempt))
}
