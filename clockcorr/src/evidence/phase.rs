//! Puts one CPU's samples on an even grid of time as a phase series, for the Allan deviation and
//! MTIE. The *phase* is the clock's time minus the counter's time at a fixed rate.
//!
//! Each *level* holds the series at ten times the step of the one before. A level that has grown
//! too long drops its points, but goes on summing the statistics of its shortest averaging times
//! (taus).

use crate::{
    base::{Nanos, Span, arithmetic::round},
    recording::observation::Sample,
};

/// The most grid points that a level keeps.
const MAX_SLOTS: i64 = 20_000;
const DECIMATION: i64 = 10;
/// The taus that each level sums as the points pass, in steps of that level.
pub const SHORT_TAUS: [usize; 3] = [1, 2, 5];
const LONGEST_LAG: usize = 5;
/// The number of latest points that a level keeps, enough for a second difference at the longest
/// tau.
const RECENT: usize = 16;

/// The phase at a grid point, in nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Point {
    /// The number of the grid point.
    pub slot: i64,
    /// The number of jumps so far. Phases on the two sides of a jump cannot be compared.
    pub stretch: u32,
    pub ns: f64,
}

/// The series at one step.
#[derive(Clone, Debug)]
pub struct Level {
    /// The whole series, unless it has outgrown [`MAX_SLOTS`].
    pub points: Option<Vec<Point>>,
    recent: [Option<Point>; RECENT],
    /// For each of [`SHORT_TAUS`], the sum of the squared second differences and their number.
    pub squares: [(f64, usize); SHORT_TAUS.len()],
    /// For each lag from one, the least and the greatest change of phase.
    pub changes: [(f64, f64); LONGEST_LAG],
}

impl Level {
    fn new() -> Self {
        Self {
            points: Some(Vec::new()),
            recent: [None; RECENT],
            squares: Default::default(),
            changes: [(f64::INFINITY, f64::NEG_INFINITY); LONGEST_LAG],
        }
    }

    fn push(&mut self, point: Point) {
        self.points.take_if(|_| point.slot >= MAX_SLOTS);
        if let Some(points) = &mut self.points {
            points.push(point);
        }
        let place = usize::try_from(point.slot).unwrap_or(0);
        let back = |lag: usize| {
            let earlier = self.recent[place.checked_sub(lag)? % RECENT]?;
            let is_that = usize::try_from(point.slot - earlier.slot) == Ok(lag);
            (is_that && earlier.stretch == point.stretch).then_some(earlier.ns)
        };
        for (lag, (least, greatest)) in (1..).zip(&mut self.changes) {
            if let Some(earlier) = back(lag) {
                *least = least.min(point.ns - earlier);
                *greatest = greatest.max(point.ns - earlier);
            }
        }
        for (lag, (sum, terms)) in SHORT_TAUS.into_iter().zip(&mut self.squares) {
            if let Some((middle, first)) = back(lag).zip(back(2 * lag)) {
                *sum += (point.ns - 2.0 * middle + first).powi(2);
                *terms += 1;
            }
        }
        self.recent[place % RECENT] = Some(point);
    }
}

/// The sample nearest to a grid point so far.
#[derive(Clone, Copy, Debug)]
struct Candidate {
    slot: i64,
    /// The time from the sample to the grid point.
    offset_ns: i64,
    sample: Sample,
}

#[derive(Clone, Debug)]
pub struct Phase {
    pub step_ns: i64,
    /// The levels, the finest first. The last one always has its whole series.
    pub levels: Vec<Level>,
    origin: Option<Nanos>,
    candidate: Option<Candidate>,
    /// The ns per tick that phase is measured against. No statistic depends on it.
    base_rate: Option<f64>,
    /// The last sample that gave a point, and its own phase.
    last: Option<(Sample, f64)>,
    local_rate: Option<f64>,
    stretch: u32,
}

impl Phase {
    pub fn new(period: Span, is_paced: bool) -> Self {
        let period_ns = period.0.max(1) as f64;
        // Round the step to a power of ten for a recorder, whose timing jitters anyway. Keep four
        // digits for a table.
        let unit = 10f64.powf(period_ns.log10().ceil() - if is_paced { 0.0 } else { 4.0 });
        let step_ns = round((period_ns / unit).round().max(1.0) * unit).max(1);
        Self {
            step_ns,
            levels: vec![Level::new()],
            origin: None,
            candidate: None,
            base_rate: None,
            last: None,
            local_rate: None,
            stretch: 0,
        }
    }

    /// Takes a sample. `rate` is the clock's present nanoseconds per tick.
    #[inline]
    pub fn push(&mut self, sample: &Sample, rate: Option<f64>) {
        let elapsed_ns = sample.at.since(*self.origin.get_or_insert(sample.at)).0;
        let slot = elapsed_ns.saturating_add(self.step_ns / 2) / self.step_ns;
        let new = Candidate {
            slot,
            offset_ns: (slot * self.step_ns).saturating_sub(elapsed_ns),
            sample: *sample,
        };
        match self.candidate {
            Some(old) if old.slot > slot => return,
            Some(old) if old.slot == slot && old.offset_ns.abs() <= new.offset_ns.abs() => return,
            Some(old) if old.slot < slot => {
                self.base_rate = self.base_rate.or(rate);
                self.local_rate = self.local_rate.or(rate);
                self.place(old);
                self.local_rate = rate;
            }
            _ => {}
        }
        self.candidate = Some(new);
    }

    /// How much the phase of a clock with this rate gains in a step.
    pub fn slope_at(&self, ns_per_tick: f64) -> Option<f64> {
        Some(self.step_ns as f64 * (1.0 - self.base_rate? / ns_per_tick))
    }

    /// Ends the continuous part of the series, because the clock jumps or the samples end.
    pub fn end_stretch(&mut self) {
        if let Some(candidate) = self.candidate.take() {
            self.place(candidate);
        }
        (self.last, self.local_rate) = (None, None);
        self.stretch += 1;
    }

    /// Carries a sample's phase to its grid point, along the clock's rate at the time.
    fn place(&mut self, candidate: Candidate) {
        let Some((base_rate, local_rate)) = self.base_rate.zip(self.local_rate) else {
            return;
        };
        let new = candidate.sample;
        let own_ns = self.last.map_or(0.0, |(old, old_ns)| {
            old_ns + new.middle_since(&old) - new.counter.ticks_since(old.counter) * base_rate
        });
        self.last = Some((new, own_ns));
        let mut point = Point {
            slot: candidate.slot,
            stretch: self.stretch,
            ns: own_ns + candidate.offset_ns as f64 * (1.0 - base_rate / local_rate),
        };
        if !point.ns.is_finite() || point.slot < 0 {
            return;
        }
        self.make_room(point.slot);
        for level in &mut self.levels {
            level.push(point);
            if point.slot % DECIMATION != 0 {
                break;
            }
            point.slot /= DECIMATION;
        }
    }

    /// Adds coarser levels until the last can hold this slot of the first.
    fn make_room(&mut self, slot: i64) {
        let mut slot = self.levels[1..]
            .iter()
            .fold(slot, |slot, _| slot / DECIMATION);
        while slot >= MAX_SLOTS {
            let mut coarser = Level::new();
            let finer = self.levels.last_mut().and_then(|level| level.points.take());
            for mut point in finer.into_iter().flatten() {
                if point.slot % DECIMATION == 0 {
                    point.slot /= DECIMATION;
                    coarser.push(point);
                }
            }
            self.levels.push(coarser);
            slot /= DECIMATION;
        }
    }
}
