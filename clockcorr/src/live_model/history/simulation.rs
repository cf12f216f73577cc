//! A simulated machine for the live model's tests. Its true clocks are known, and a program on it keeps
//! reading the counter to stamp events. Times are in nanoseconds.
#![expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "real-valued clocks are rounded to integers, as hardware does"
)]

use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{History, Snapshot};
use crate::{
    base::{Interval, LiveError, Nanos, Span, Ticks},
    conversion::Converted,
    live_model::page::{Page, Reason, SystemClock, reader},
    recording::observation::{Offsets, Sample},
};

pub const MS: f64 = 1e6;
pub const SECOND: f64 = 1e9;

/// A counter value, and what was true at it.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    /// The time since the simulation began, without suspends.
    pub at: f64,
    pub ticks: Ticks,
    pub truth: [Nanos; 5],
    /// What the value converted to as soon as it was read.
    pub at_once: [Result<Converted<Nanos>, LiveError>; 5],
}

pub struct Machine {
    pub page: Arc<Page>,
    history: History,
    pub random: ChaCha8Rng,
    pub stamps: Vec<Stamp>,
    pub stamp_period: f64,
    /// The time since the simulation began, without suspends.
    pub now: f64,
    due: f64,

    pub counter: f64,
    pub ticks_per_ns: f64,
    monotonic: f64,
    /// How much faster MONOTONIC runs than RAW.
    pub steering: f64,
    /// The other clocks minus MONOTONIC.
    pub realtime: i64,
    boottime: i64,
    pub tai_minus_realtime: i64,

    pub bracket_ns: f64,
    /// The share of snapshots after which the refresher is held up for too long.
    pub late_share: f64,
    pub is_refreshed: bool,
    pub was_set: bool,
    pub are_cpus_out_of_step: bool,
}

impl Machine {
    /// A machine whose counter has been running for about a day.
    pub fn new(seed: usize) -> Self {
        let page = Arc::new(Page::private().unwrap());
        Self {
            history: History::new(Arc::clone(&page)),
            page,
            random: ChaCha8Rng::seed_from_u64(seed as u64),
            stamps: Vec::new(),
            stamp_period: MS,
            now: 0.0,
            due: 0.0,
            counter: 2e14,
            ticks_per_ns: 2.445_413,
            monotonic: 0.0,
            steering: 0.0,
            realtime: 1_800_000_000_123_456_789,
            boottime: 0,
            tai_minus_realtime: 37_000_000_000,
            bracket_ns: 40.0,
            late_share: 0.0,
            is_refreshed: true,
            was_set: false,
            are_cpus_out_of_step: false,
        }
    }

    /// Runs until the live model can convert, and forgets the stamps so far.
    pub fn started(mut self) -> Self {
        self.run(30.0 * MS);
        self.stamps.clear();
        self
    }

    pub fn ticks(&self) -> Ticks {
        Ticks(self.counter as u64)
    }

    pub fn time(&self, clock: SystemClock, ticks: Ticks) -> Result<Converted<Nanos>, LiveError> {
        match reader::by_newest(&*self.page, clock, ticks) {
            Some(converted) => Ok(converted),
            None => reader::by_history(&*self.page, clock, ticks, || self.ticks()),
        }
    }

    pub fn run(&mut self, ns: f64) {
        let end = self.now + ns;
        while self.now < end {
            let next = self.now + self.stamp_period * self.random.random_range(0.0..2.0);
            if self.is_refreshed && self.due <= next.min(end) {
                self.pass((self.due - self.now).max(0.0));
                self.stamp();
                self.refresh();
            } else {
                self.pass(next.min(end) - self.now);
            }
            self.stamp();
        }
    }

    /// The counter goes on from `counter`, or runs through the sleep.
    pub fn suspend(&mut self, ns: f64, counter: Option<f64>) {
        self.counter = counter.unwrap_or(self.counter + ns * self.ticks_per_ns);
        self.boottime += ns as i64;
        self.realtime += ns as i64;
    }

    fn pass(&mut self, ns: f64) {
        self.now += ns;
        self.counter += ns * self.ticks_per_ns;
        self.monotonic += ns * (1.0 + self.steering);
    }

    fn truth(&self, clock: SystemClock) -> Nanos {
        let monotonic = self.monotonic as i64;
        Nanos(match clock {
            SystemClock::Realtime => monotonic + self.realtime,
            SystemClock::Monotonic => monotonic,
            SystemClock::Raw => self.now as i64,
            SystemClock::Boottime => monotonic + self.boottime,
            SystemClock::Tai => monotonic + self.realtime + self.tai_minus_realtime,
        })
    }

    fn stamp(&mut self) {
        let ticks = self.ticks();
        self.stamps.push(Stamp {
            at: self.now,
            ticks,
            truth: SystemClock::ALL.map(|clock| self.truth(clock)),
            at_once: SystemClock::ALL.map(|clock| self.time(clock, ticks)),
        });
    }

    /// How far the ends of a bracket are from its read. One end in a hundred is 30 times as far.
    fn sides(&mut self) -> [Span; 2] {
        [0, 1].map(|_| {
            let held_up = if self.random.random_bool(0.01) {
                30.0
            } else {
                1.0
            };
            Span::rounded(self.bracket_ns * held_up * self.random.random_range(0.2..0.8))
        })
    }

    fn sample(&mut self, clock: SystemClock) -> Sample {
        self.pass(4.0 * self.bracket_ns);
        let (time, [before, after]) = (self.truth(clock), self.sides());
        Sample {
            counter: self.ticks(),
            before: time.plus(-before),
            after: time.plus(after),
            ..Sample::default()
        }
    }

    fn refresh(&mut self) {
        let [below, above] = self.sides();
        let snapshot = Snapshot {
            began: self.ticks(),
            offsets: Offsets {
                boottime: Interval::between(
                    Span(self.boottime) - below,
                    Span(self.boottime) + above,
                ),
                realtime: Interval::exactly(Span(self.realtime)),
                tai: Interval::exactly(Span(self.realtime + self.tai_minus_realtime)),
                ..Offsets::default()
            },
            monotonic: self.sample(SystemClock::Monotonic),
            raw: self.sample(SystemClock::Raw),
            was_set: self.was_set,
            unusable: self.are_cpus_out_of_step.then_some(Reason::CpusOutOfStep),
        };
        let is_late = self.random.random_bool(self.late_share);
        self.pass(if is_late { 8.0 * MS } else { 20_000.0 });
        self.stamp();
        let ticks = self.ticks();
        if self.history.refresh(&snapshot, || ticks) {
            self.was_set = false;
        }
        self.due = self.now + self.history.pause().as_f64() + self.random.random_range(0.0..MS);
    }
}
