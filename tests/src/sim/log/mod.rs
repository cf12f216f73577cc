//! Simulates a pairs table (rows of a counter value and a clock's time) from a seed. The true time
//! of each row is known, so tests can check every bound.

mod wander;

use std::{fmt::Write, ops::Range};

use clockcorr::{Model, Nanos, TableOptions, Ticks};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use self::wander::Course;
pub use self::wander::{Wander, normal};

const FIRST_COUNTER: f64 = 1e12;
const FIRST_TIME: i64 = 1_000_000_000_000;

/// How the clock is read. Times are in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub enum Stamps {
    /// The clock is read before and after the counter, each time from `reach / 4` to `reach` away.
    Brackets {
        /// The longest delay of a read that is not interrupted.
        reach: f64,
        /// The share of reads that are interrupted.
        interrupted: f64,
    },
    /// The clock is read once, with independent Gaussian noise of this standard deviation.
    Noisy(f64),
    /// The clock is read once, after the counter.
    Late {
        /// The usual delay.
        mean: f64,
        /// How much of one row's delay the next has too, from 0 to 1.
        correlation: f64,
        /// The share of rows that wait up to 30 times as long.
        stalled: f64,
        /// Whether the table declares its times to be arrival times.
        as_arrivals: bool,
    },
}

/// An end of a bracket.
#[derive(Clone, Copy, Debug)]
pub enum End {
    /// Its earlier time.
    Before,
    /// Its later time.
    After,
}

/// Something that goes wrong.
#[derive(Clone, Copy, Debug)]
pub enum Upset {
    /// The clock is stepped by this many nanoseconds.
    Step(f64),
    /// The counter moves by what it counts in this many nanoseconds.
    CounterJump(f64),
    /// The next read of the counter is off by what it counts in this many nanoseconds.
    BadRead(f64),
}

/// The parameters of a table. The default is a healthy clock, read a thousand times in a second.
#[derive(Clone, Debug)]
pub struct Log {
    /// The seed of all noise.
    pub seed: u64,
    /// The number of rows, including those in `holes`.
    pub rows: usize,
    /// The time between rows, in nanoseconds.
    pub period: f64,
    /// A row is late by up to this share of the period.
    pub jitter: f64,
    /// The counter's frequency.
    pub hz: f64,
    /// The number of CPUs, which take turns to write rows.
    pub cpus: u16,
    /// The rows of each turn.
    pub turn: usize,
    /// A skewed CPU: its number, its counter's first lead in nanoseconds, and how fast that grows.
    pub odd_cpu: Option<(u16, f64, f64)>,
    /// The causes of a changing rate, whose effects add up.
    pub wander: Vec<Wander>,
    /// How the clock is read.
    pub stamps: Stamps,
    /// The end of each bracket at which the counter is read, if it is not read in between.
    pub read_at: Option<End>,
    /// The counter moves by this many ticks at a time.
    pub counter_step: u64,
    /// The clock moves by this many nanoseconds at a time.
    pub clock_step: i64,
    /// Rows that are missing.
    pub holes: Vec<Range<usize>>,
    /// The faults, each with its true time in nanoseconds.
    pub upsets: Vec<(f64, Upset)>,
}

impl Default for Log {
    fn default() -> Self {
        Self {
            seed: 1,
            rows: 1000,
            period: 1e6,
            jitter: 0.05,
            hz: 2.5e9,
            cpus: 1,
            turn: 1,
            odd_cpu: None,
            wander: Vec::new(),
            stamps: Stamps::Brackets {
                reach: 80.0,
                interrupted: 0.0,
            },
            read_at: None,
            counter_step: 1,
            clock_step: 1,
            holes: Vec::new(),
            upsets: Vec::new(),
        }
    }
}

/// One row, and the true time at which its counter was read.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "they are the table's columns")]
pub struct Row {
    pub t: f64,
    pub cpu: u16,
    pub counter: Ticks,
    pub before: Nanos,
    pub after: Nanos,
    pub is_bad: bool,
}

/// The rows that a [`Log`] generates, and their truth.
#[derive(Clone, Debug)]
pub struct Logged {
    /// The parameters.
    pub log: Log,
    /// The rows, in the order in which they were taken.
    pub rows: Vec<Row>,
    courses: Vec<Course>,
}

impl Log {
    /// Returns the table's length in nanoseconds: `rows * period`.
    pub fn duration(&self) -> f64 {
        self.rows as f64 * self.period
    }

    /// Generates the rows.
    pub fn take(self) -> Logged {
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        let course = |&wander: &Wander| Course::new(wander, self.duration(), &mut random);
        let mut logged = Logged {
            courses: self.wander.iter().map(course).collect(),
            rows: Vec::new(),
            log: self,
        };
        let (log, mut delay, mut last_t) = (logged.log.clone(), 0.0, -1.0);
        for index in
            (0..log.rows).filter(|index| !log.holes.iter().any(|hole| hole.contains(index)))
        {
            let t = (index as f64 + log.jitter * random.random::<f64>()) * log.period;
            let cpu = (index / log.turn % usize::from(log.cpus)) as u16;
            let (early, late) = log.stamps.errors(&mut delay, &mut random);
            let (early, late) = match log.read_at {
                Some(End::Before) => (0.0, late - early),
                Some(End::After) => (early - late, 0.0),
                None => (early, late),
            };
            let bad_ns = log.upsets.iter().find_map(|&(at, upset)| match upset {
                Upset::BadRead(ns) if last_t < at && at <= t => Some(ns),
                _ => None,
            });
            let counter = logged.counter(t, cpu).0;
            let counter =
                counter.saturating_add_signed((bad_ns.unwrap_or(0.0) * log.hz / 1e9) as i64);
            let read = |error: f64| {
                let time = FIRST_TIME + (logged.elapsed(t) + error).floor() as i64;
                Nanos(time - time.rem_euclid(log.clock_step))
            };
            let row = Row {
                t,
                cpu,
                counter: Ticks(counter - counter % log.counter_step),
                before: read(early),
                after: read(late),
                is_bad: bad_ns.is_some(),
            };
            logged.rows.push(row);
            last_t = t;
        }
        logged
    }
}

impl Stamps {
    /// What is added to the true time in a row's two columns. `delay` is carried from row to row.
    fn errors(self, delay: &mut f64, random: &mut ChaCha8Rng) -> (f64, f64) {
        let error = match self {
            Self::Brackets { reach, interrupted } => {
                let [early, late] = [(); 2].map(|()| {
                    let held_up = f64::from(random.random_bool(interrupted));
                    reach
                        * (random.random_range(0.25..1.0)
                            + held_up * random.random_range(2.0..600.0))
                });
                return (-early, late);
            }
            Self::Noisy(deviation) => deviation * normal(random),
            Self::Late {
                mean,
                correlation,
                stalled,
                ..
            } => {
                *delay = correlation * *delay + (1.0 - correlation.powi(2)).sqrt() * normal(random);
                let stall = f64::from(random.random_bool(stalled)) * random.random_range(0.0..30.0);
                mean * (1.25 * delay.abs() + stall)
            }
        };
        (error, error)
    }
}

impl Logged {
    /// What the clock has gained by wandering.
    pub fn gain(&self, t: f64) -> f64 {
        self.courses.iter().map(|course| course.gain(t)).sum()
    }

    fn moved(&self, t: f64, size: fn(Upset) -> Option<f64>) -> f64 {
        let past = self.log.upsets.iter().filter(|(at, _)| *at <= t);
        past.filter_map(|&(_, upset)| size(upset)).sum()
    }

    fn elapsed(&self, t: f64) -> f64 {
        let step = |upset| match upset {
            Upset::Step(ns) => Some(ns),
            _ => None,
        };
        t + self.gain(t) + self.moved(t, step)
    }

    /// The clock at a true time.
    pub fn time(&self, t: f64) -> Nanos {
        Nanos(FIRST_TIME + self.elapsed(t).floor() as i64)
    }

    /// A CPU's counter at a true time, before it is cut down to its step.
    pub fn counter(&self, t: f64, cpu: u16) -> Ticks {
        let jump = |upset| match upset {
            Upset::CounterJump(ns) => Some(ns),
            _ => None,
        };
        let odd = self.log.odd_cpu.filter(|odd| odd.0 == cpu);
        let skew = odd.map_or(0.0, |(_, ns, gain)| ns + gain * t);
        Ticks((FIRST_COUNTER + (t + skew + self.moved(t, jump)) * self.log.hz / 1e9) as u64)
    }

    /// Whether the table has brackets. A coarse clock may leave every one of them empty.
    pub fn has_brackets(&self) -> bool {
        self.rows.iter().any(|row| row.before != row.after)
    }

    /// The pairs table.
    pub fn table(&self) -> String {
        let columns = match self.log.stamps {
            Stamps::Brackets { .. } => "before_ns,after_ns",
            Stamps::Late {
                as_arrivals: true, ..
            } => "after_ns",
            _ => "time_ns",
        };
        let mut table = format!("counter,cpu,{columns}\n");
        for row in &self.rows {
            let _ = write!(table, "{},{},{}", row.counter, row.cpu, row.before);
            if columns.contains(',') {
                let _ = write!(table, ",{}", row.after);
            }
            table.push('\n');
        }
        table
    }

    /// The model of the table.
    #[track_caller]
    pub fn model(&self) -> Model {
        let model = Model::read(self.table().as_bytes(), &TableOptions::default());
        model.unwrap_or_else(|error| panic!("{error}: {:?}", self.log))
    }
}
