//! Catches a timestamp that was given with the wrong clock or unit, before it is converted.
//!
//! A value is judged by its distance from the range of its clock that the input (a recording, a
//! table or a log) covers. If another unit or clock brings it much nearer, that one is suggested.

use std::ops::RangeInclusive;

use super::ranking;
use crate::{
    base::{
        Clock, Span, Ticks, TimeUnit, Timestamp, arithmetic::nearest_congruent, time::SECOND,
        timestamp::ParsedValue,
    },
    evidence::Evidence,
};

/// A value more than ten years from the input is never plausible. No clock holds its rate for so
/// long, and a wall time in the wrong unit is farther away than this.
pub const FARTHEST_NS: f64 = 10.0 * 365.25 * 86_400.0 * SECOND as f64;
/// Another unit fits if it brings the value this many times nearer.
const MUCH_NEARER: f64 = 4.0;
/// Another clock fits only if it puts the value within 30 days of the input.
const NEAR_NS: f64 = 30.0 * 86_400.0 * SECOND as f64;
/// A value that is not far away is taken for a wall time only if that is within an hour of the
/// input.
const SAME_HOUR_NS: f64 = 3600.0 * SECOND as f64;
/// The ratio between neighbouring units.
const UNIT_FACTOR: f64 = 1000.0;

/// The range of one clock that an input covers, in nanoseconds or ticks.
#[derive(Clone, Copy, Debug)]
pub struct Covered {
    pub clock: Clock,
    pub first: i128,
    pub last: i128,
    /// Nanoseconds per tick for the counter, and 1 for any other clock.
    pub ns_per_step: f64,
}

/// Why a value is unlikely to be in the clock and unit that it was read in.
#[derive(Clone, Copy, Debug)]
pub struct Implausible {
    /// How far the value lies after the input, or before it if negative.
    pub distance_ns: f64,
    /// A clock and unit in which the value would be near the input. The counter has no unit.
    pub fits: Option<(Clock, Option<TimeUnit>)>,
}

impl Covered {
    /// Returns the range of each clock that the evidence has samples or log lines for.
    pub fn by_models(evidence: &Evidence) -> Vec<Self> {
        let mut all: Vec<Self> = Vec::new();
        for model in &evidence.models {
            let ns_per_tick = model.longest().line.ns_per_tick();
            for segment in &model.segments {
                for counter in segment.ends() {
                    Self::include(&mut all, model.clock, segment.line.time(counter), 1.0);
                    Self::include(&mut all, Clock::Counter, counter.0.into(), ns_per_tick);
                }
            }
        }
        for (clock, span) in evidence.boot_logs.spans().filter(|_| evidence.is_log()) {
            let first = if clock.can_be_stepped() {
                span.min.0
            } else {
                0
            };
            for value in [first, span.max.0] {
                Self::include(&mut all, clock, value.into(), 1.0);
            }
        }
        // Any value of a counter that wraps can be near.
        if let Some(modulus) = evidence.start.counter_modulus() {
            for value in [0, modulus.into()] {
                Self::include(&mut all, Clock::Counter, value, 1.0);
            }
        }
        all
    }

    /// Like [`Self::by_models`], but each range starts at the boot.
    pub fn since_boot(evidence: &Evidence) -> Vec<Self> {
        let mut all = Self::by_models(evidence);
        let uptime = all
            .iter()
            .filter(|covered| covered.clock.is_uptime())
            .map(|covered| covered.last)
            .max();
        for covered in &mut all {
            covered.first = if covered.clock.can_be_stepped() {
                covered.first - uptime.unwrap_or(0)
            } else {
                0
            };
        }
        all
    }

    pub fn find(all: &[Self], clock: Clock) -> Option<Self> {
        all.iter().copied().find(|covered| covered.clock == clock)
    }

    /// Extends the range of `clock` in `all` to include `value`, adding the clock if it is new.
    pub fn include(all: &mut Vec<Self>, clock: Clock, value: i128, ns_per_step: f64) {
        match all.iter_mut().find(|known| known.clock == clock) {
            Some(known) => {
                (known.first, known.last) = (known.first.min(value), known.last.max(value));
            }
            None => all.push(Self {
                clock,
                first: value,
                last: value,
                ns_per_step,
            }),
        }
    }

    /// Returns how far `value` lies after the range, or before it if negative.
    pub fn distance_ns(&self, value: i128) -> f64 {
        self.range_distance_ns(value, value)
    }

    /// Returns how far all of `first..=last` lies after the range, or before it if negative.
    pub fn range_distance_ns(&self, first: i128, last: i128) -> f64 {
        ranking::distance((self.first, self.last), (first, last)) as f64 * self.ns_per_step
    }

    /// Returns the unit that brings the typed number nearest to the range, and that distance in ns.
    fn nearest(&self, typed: ParsedValue) -> (Option<TimeUnit>, f64) {
        let read_in_ns = typed.unit.map_or(1, TimeUnit::ns);
        ranking::interpretations(self.clock, typed.value.0, read_in_ns)
            .map(|taken| (taken.unit, self.distance_ns(taken.value).abs()))
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .unwrap_or((None, f64::MAX))
    }
}

/// Restores the top byte of counter values that have only 56 bits, as in Intel PT's TSC packets. At
/// 3 GHz the counter passes 2^56 after 278 days.
#[derive(Clone, Copy, Debug)]
pub struct TopByte(Covered);

impl TopByte {
    const LOW_56_BITS: u64 = (1 << 56) - 1;

    /// Returns `None` unless `clock` is the counter, and the input has values of more than 56 bits.
    pub fn of(clock: Clock, all: &[Covered]) -> Option<Self> {
        let counter = Covered::find(all, Clock::Counter)?;
        (clock == Clock::Counter && counter.last > Self::LOW_56_BITS.into())
            .then_some(Self(counter))
    }

    /// Returns the 64-bit value, if that is within a day of the input and `value` itself is not.
    #[inline]
    pub fn restore(self, value: Timestamp) -> Option<Timestamp> {
        let is_near = |value| self.0.distance_ns(value).abs() < Span::from_secs(86_400).as_f64();
        let short = u64::try_from(value.0)
            .ok()
            .filter(|&short| short <= Self::LOW_56_BITS)?;
        let last = Ticks(self.0.last.try_into().ok()?);
        let whole = nearest_congruent(Ticks(short), last, Self::LOW_56_BITS);
        (is_near(whole) && !is_near(value.0)).then_some(Timestamp(whole))
    }
}

/// Judges the values of one clock.
#[derive(Clone, Debug)]
pub struct Plausibility {
    own: Covered,
    all: Vec<Covered>,
    /// The user has said what unit the values are in.
    is_unit_stated: bool,
}

impl Plausibility {
    /// Returns `None` if the input covers no values of the clock.
    pub fn new(clock: Clock, all: Vec<Covered>, is_unit_stated: bool) -> Option<Self> {
        Some(Self {
            own: Covered::find(&all, clock)?,
            all,
            is_unit_stated,
        })
    }

    /// The values that the input covers, which are all plausible.
    #[inline]
    pub fn covered(&self) -> RangeInclusive<i128> {
        self.own.first..=self.own.last
    }

    /// Returns why a value is implausible, or `None` if it is plausible.
    #[inline]
    pub fn check(&self, typed: ParsedValue) -> Option<Implausible> {
        if self.covered().contains(&typed.value.0) {
            return None;
        }
        self.judge_outside(typed)
    }

    fn judge_outside(&self, typed: ParsedValue) -> Option<Implausible> {
        let distance_ns = self.own.distance_ns(typed.value.0);
        let is_far = distance_ns.abs() > FARTHEST_NS;
        if !is_far && (self.is_unit_stated || distance_ns.abs() < Span::SECOND.as_f64()) {
            return None;
        }
        let (unit, nearest_ns) = self.own.nearest(typed);
        // In a fine enough unit, any number is near a range that begins at zero. So a finer unit
        // is suggested only if the range begins well after zero, and the value is 100 times its end.
        let (first, last) = (self.own.first as f64, self.own.last as f64);
        let is_finer_unit_credible = first > last / UNIT_FACTOR
            && distance_ns > last * UNIT_FACTOR / 10.0
            && MUCH_NEARER * nearest_ns < last;
        let other_unit_fits = typed.unit.is_some()
            && MUCH_NEARER * nearest_ns < distance_ns.abs()
            && nearest_ns < FARTHEST_NS
            && (distance_ns < 0.0 || is_finer_unit_credible);
        let fits = if other_unit_fits {
            Some((self.own.clock, unit))
        } else if is_far {
            self.other_clock(typed)
        } else {
            Some(self.as_wall_time(typed)?)
        };
        Some(Implausible { distance_ns, fits })
    }

    /// Returns REALTIME and a unit, if the number in another unit is a wall time within an hour of
    /// the input. Seconds since 1970 look like a small uptime in nanoseconds, but rarely match by
    /// chance.
    fn as_wall_time(&self, typed: ParsedValue) -> Option<(Clock, Option<TimeUnit>)> {
        let wall = Covered::find(&self.all, Clock::Realtime)?;
        let (unit, distance_ns) = wall.nearest(typed);
        let is_date = wall.first as f64 > FARTHEST_NS && self.own.clock != Clock::Counter;
        (is_date && unit != typed.unit && distance_ns < SAME_HOUR_NS).then_some((wall.clock, unit))
    }

    /// Returns the clock and unit that bring a far value nearest to the input, if any brings it
    /// near.
    fn other_clock(&self, typed: ParsedValue) -> Option<(Clock, Option<TimeUnit>)> {
        let mut near = Vec::new();
        for covered in &self.all {
            let (unit, distance_ns) = covered.nearest(typed);
            let since_zero_ns = covered.last.abs() as f64 * covered.ns_per_step;
            if distance_ns < NEAR_NS.min(since_zero_ns / MUCH_NEARER) {
                near.push(((covered.clock, unit), Span::rounded(distance_ns)));
            }
        }
        ranking::rank(&mut near, Span::from_secs(60), |&(_, distance)| distance);
        near.first().map(|&(fit, _)| fit)
    }
}
