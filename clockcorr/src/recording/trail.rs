//! Builds a boot's [`Trail`] from its observations, in one pass and in bounded memory.
//!
//! A trail tells clones of one virtual machine apart. It holds the forks, which are the restores from a
//! snapshot that the kernel logged, and straight segments that follow other clocks against MONOTONIC.

use std::collections::BTreeMap;

use super::{
    damage::{Damage, DamageKind},
    observation::{Batch, LogLine, Observation, Poll, SampleSource, Server},
};
use crate::base::{
    Clock, Interval, Nanos, Span,
    trail::{Quantity, Trail, TrailSegment},
};

/// The most forks, and the most finished segments, that a trail holds.
const MOST_KEPT: usize = 256;
/// How far a reading may be from the line of its segment. Readings that are more uncertain than this
/// are not used.
const TOLERANCE: Span = Span(20_000);
/// The log's clock differs by less than this between CPUs.
const LOG_SKEW: Span = Span::SECOND;

#[derive(Clone, Debug, Default)]
pub struct TrailFinder {
    log: LogCoverage,
    /// The CPU whose counter is followed.
    cpu: u16,
    /// Whether the clocksource is jiffies. MONOTONIC then moves in steps of milliseconds, and fits no
    /// line.
    is_coarse: bool,
    open: BTreeMap<Quantity, OpenSegment>,
    finished: Vec<TrailSegment>,
}

impl TrailFinder {
    pub fn push(&mut self, observation: &Observation) {
        self.log.push(observation);
        match observation {
            Observation::Start(start) => self.cpu = start.cpus.iter().next().unwrap_or(0),
            Observation::Poll(poll) => self.poll(poll),
            Observation::Samples(batch) => self.samples(batch),
            Observation::Pause { .. } => {
                for open in std::mem::take(&mut self.open).into_values() {
                    self.keep(&open);
                }
            }
            _ => {}
        }
    }

    fn poll(&mut self, poll: &Poll) {
        self.is_coarse = poll.clocksource.ends_with("jiffies");
        for (clock, offset) in [
            (Clock::Realtime, poll.offsets.realtime),
            (Clock::Boottime, poll.offsets.boottime),
            (Clock::MonotonicRaw, poll.offsets.raw),
        ] {
            if offset.width() <= TOLERANCE && !self.is_coarse {
                self.reading(Quantity::Offset(clock), poll.at, offset.middle().0.into());
            }
        }
    }

    /// Adds the batch's last good sample of the followed CPU, since one in each batch is enough.
    fn samples(&mut self, batch: &Batch) {
        let has_counter = batch.source != SampleSource::ProbeClockOnly;
        if batch.clock != Clock::Monotonic || !has_counter || self.is_coarse {
            return;
        }
        let (cpu, by_probe) = (self.cpu, batch.source == SampleSource::Probe);
        let mut samples = batch.samples.iter();
        if let Some(sample) = samples.rfind(|own| own.cpu == cpu && own.width() <= TOLERANCE) {
            let at = sample.before.midpoint(sample.after);
            self.reading(
                Quantity::Counter { cpu, by_probe },
                at,
                sample.counter.0.into(),
            );
        }
    }

    /// Adds a reading to its quantity's open segment, or starts a new segment if it does not fit.
    fn reading(&mut self, quantity: Quantity, at: Nanos, value: i128) {
        if (self.open.get_mut(&quantity)).is_some_and(|open| open.extend(at, value)) {
            return;
        }
        if let Some(old) = self
            .open
            .insert(quantity, OpenSegment::new(quantity, at, value))
        {
            self.keep(&old);
        }
    }

    /// Stores a finished segment. A full list drops its middle one, and so keeps the oldest and the
    /// newest.
    fn keep(&mut self, open: &OpenSegment) {
        if let Some(segment) = open.segment() {
            if self.finished.len() == MOST_KEPT {
                self.finished.remove(MOST_KEPT / 2);
            }
            self.finished.push(segment);
        }
    }

    /// `damage` says what is wrong with the file that the observations came from.
    pub fn finish(mut self, damage: Option<&Damage>) -> Trail {
        let may_lack_lines = damage.is_some_and(|damage| damage.kind == DamageKind::Corrupt);
        self.finished
            .extend(self.open.values().filter_map(OpenSegment::segment));
        Trail {
            logged: self.log.covered().filter(|_| !may_lack_lines),
            forks: self.log.forks,
            segments: self.finished,
        }
    }
}

/// A segment that is still growing: readings that are all within the tolerance of some line through the
/// first of them.
#[derive(Clone, Copy, Debug)]
struct OpenSegment {
    quantity: Quantity,
    during: Interval<Nanos>,
    longest_gap: Span,
    first: i128,
    /// The least and the greatest slope of such a line.
    slopes: [f64; 2],
}

impl OpenSegment {
    fn new(quantity: Quantity, at: Nanos, first: i128) -> Self {
        Self {
            quantity,
            during: Interval::exactly(at),
            longest_gap: Span::ZERO,
            first,
            slopes: [f64::NEG_INFINITY, f64::INFINITY],
        }
    }

    /// [`TOLERANCE`] in the quantity's unit. A counter is known to a tick at best.
    fn tolerance(&self, slope: f64) -> f64 {
        match self.quantity {
            Quantity::Offset(_) => TOLERANCE.as_f64(),
            Quantity::Counter { .. } => TOLERANCE.as_f64() * slope.abs() + 1.0,
        }
    }

    /// Adds a reading if some line still fits all readings, and returns whether it did.
    fn extend(&mut self, at: Nanos, value: i128) -> bool {
        if at <= self.during.max {
            return false;
        }
        let length = at.since(self.during.min).as_f64();
        let slope = (value - self.first) as f64 / length;
        let slack = self.tolerance(slope) / length;
        let least = self.slopes[0].max(slope - slack);
        let greatest = self.slopes[1].min(slope + slack);
        if least > greatest {
            return false;
        }
        self.slopes = [least, greatest];
        self.longest_gap = self.longest_gap.max(at.since(self.during.max));
        self.during.max = at;
        true
    }

    /// The finished segment, or `None` if it is too short to contradict any other.
    fn segment(&self) -> Option<TrailSegment> {
        let slope = self.slopes[0].midpoint(self.slopes[1]);
        let is_long = self.during.width() > self.longest_gap * 2;
        is_long.then(|| TrailSegment {
            quantity: self.quantity,
            during: self.during,
            longest_gap: self.longest_gap,
            first: self.first,
            slope,
            // A reading is itself uncertain by half the tolerance.
            margin: 2.0 * self.tolerance(slope),
        })
    }
}

/// The forks in the kernel's log, and the part of the log of which every fork is known. All times are
/// on the log's clock, which is the perf clock.
#[derive(Clone, Debug, Default)]
struct LogCoverage {
    forks: Vec<Nanos>,
    /// The period from the oldest line to the newest. The kernel overwrites the oldest first.
    lines: Option<Interval<Nanos>>,
    /// The time of the first line that [`LogLine::is_routine`]. When `watch` runs out of room it drops
    /// the oldest routine lines, forks among them, so the forks are then complete only from here on.
    first_routine: Option<Nanos>,
    /// The number of log lines and clock errors. A file of `watch` repeats at most
    /// [`LogLine::MOST_REPEATED`] of them together.
    remarks: usize,
    /// The latest sample of the perf clock: now, as of the last poll, and as of the poll before. The
    /// log is read after each poll, so the lines up to the third of these have come.
    perf_times: [Option<Nanos>; 3],
    /// Whether later lines may be missing, so that the covered period can grow no more.
    has_ended: bool,
}

impl LogCoverage {
    fn push(&mut self, observation: &Observation) {
        match observation {
            Observation::KernelLog(line) => self.line(line),
            _ if self.has_ended => {}
            Observation::ClockError(_) | Observation::RtcGivenUp { .. } => self.remarks += 1,
            Observation::Samples(batch) if batch.clock == Clock::Perf => {
                let latest = batch.samples.last().map(|sample| sample.before);
                self.perf_times[0] = latest.or(self.perf_times[0]);
            }
            Observation::Poll(_) => self.perf_times.copy_within(..2, 1),
            Observation::Pause { .. } => self.has_ended = true,
            _ => {}
        }
    }

    fn line(&mut self, line: &LogLine) {
        if line.text.contains(LogLine::RESTORED) {
            if self.forks.len() < MOST_KEPT {
                self.forks.push(line.logged);
            } else {
                self.has_ended = true;
            }
        }
        if self.has_ended {
            return;
        }
        self.remarks += 1;
        let lines = self.lines.get_or_insert(Interval::exactly(line.logged));
        lines.max = lines.max.max(line.logged);
        if line.is_routine() {
            self.first_routine.get_or_insert(line.logged);
        }
    }

    fn covered(&self) -> Option<Interval<Nanos>> {
        let mut covered = self.lines?;
        // Each server's refusal takes room too.
        if self.remarks + Server::MOST >= LogLine::MOST_REPEATED {
            covered.min = self.first_routine?;
        }
        if let Some(read) = self.perf_times[2] {
            covered.max = covered.max.max(read.plus(-LOG_SKEW));
        }
        Some(covered)
    }
}
