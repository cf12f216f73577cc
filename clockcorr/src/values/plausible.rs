//! Whether a value can be meant as it was read, judged by how far it is from what was recorded.

use super::ranking;
use crate::{
    base::{
        Clock, Span, Ticks, TimeUnit, Timestamp, arithmetic::nearest_congruent, time::SECOND,
        timestamp::Typed,
    },
    evidence::Evidence,
};

/// No clock holds steady for this long, and a unit's factor puts a wall time farther away.
pub const FARTHEST_NS: f64 = 10.0 * 365.25 * 86_400.0 * SECOND as f64;
/// Another unit fits if it brings the value this many times nearer.
const MUCH_NEARER: f64 = 4.0;
/// Another clock fits if the value is this near to its readings.
const NEAR_NS: f64 = 30.0 * 86_400.0 * SECOND as f64;
const SAME_HOUR_NS: f64 = 3600.0 * SECOND as f64;
const UNIT_FACTOR: f64 = 1000.0;

/// The values of one clock that an input covers.
#[derive(Clone, Copy, Debug)]
pub struct Covered {
    pub clock: Clock,
    pub first: i128,
    pub last: i128,
    /// One for any clock but the counter.
    pub ns_per_step: f64,
}

/// A value that is hardly meant.
#[derive(Clone, Copy, Debug)]
pub struct Implausible {
    /// After the input if positive.
    pub distance_ns: f64,
    /// The clock and unit in which it would be near.
    pub fits: Option<(Clock, Option<TimeUnit>)>,
}

impl Covered {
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
        for (clock, span) in evidence.testimony.spans().filter(|_| evidence.is_log()) {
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

    /// The same, from the boot on: all that a look at this machine can stand for.
    pub fn since_boot(evidence: &Evidence) -> Vec<Self> {
        let mut all = Self::by_models(evidence);
        let is_uptime =
            |covered: &&Self| matches!(covered.clock, Clock::Monotonic | Clock::Boottime);
        let uptime = all
            .iter()
            .filter(is_uptime)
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

    /// After what is covered, or before it if negative.
    pub fn distance_ns(&self, value: i128) -> f64 {
        self.range_distance_ns(value, value)
    }

    pub fn range_distance_ns(&self, first: i128, last: i128) -> f64 {
        ranking::distance((self.first, self.last), (first, last)) as f64 * self.ns_per_step
    }

    /// The unit in which the number that was typed comes nearest to this clock, and how near.
    fn nearest(&self, typed: Typed) -> (Option<TimeUnit>, f64) {
        let read_in_ns = typed.unit.map_or(1, TimeUnit::ns);
        ranking::interpretations(self.clock, typed.value.0, read_in_ns)
            .map(|taken| (taken.unit, self.distance_ns(taken.value).abs()))
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .unwrap_or((None, f64::MAX))
    }
}

/// Completes the counter's values that have only 56 bits, as those in Intel PT's TSC packets do.
/// At 3 GHz the counter passes that after 278 days.
#[derive(Clone, Copy, Debug)]
pub struct TopByte(Covered);

impl TopByte {
    const LOW_56_BITS: u64 = (1 << 56) - 1;

    /// `None` unless the values are a counter's that has passed 56 bits.
    pub fn of(clock: Clock, all: &[Covered]) -> Option<Self> {
        let counter = Covered::find(all, Clock::Counter)?;
        (clock == Clock::Counter && counter.last > Self::LOW_56_BITS.into())
            .then_some(Self(counter))
    }

    /// The whole value, if that is within a day of the input and this one is not.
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
    /// `None` if the input covers no values of the clock.
    pub fn new(clock: Clock, all: Vec<Covered>, is_unit_stated: bool) -> Option<Self> {
        Some(Self {
            own: Covered::find(&all, clock)?,
            all,
            is_unit_stated,
        })
    }

    #[inline]
    pub fn doubt(&self, typed: Typed) -> Option<Implausible> {
        if (self.own.first..=self.own.last).contains(&typed.value.0) {
            return None;
        }
        self.judge_outside(typed)
    }

    fn judge_outside(&self, typed: Typed) -> Option<Implausible> {
        let distance_ns = self.own.distance_ns(typed.value.0);
        let is_far = distance_ns.abs() > FARTHEST_NS;
        if !is_far && (self.is_unit_stated || distance_ns.abs() < Span::SECOND.as_f64()) {
            return None;
        }
        let (unit, nearest_ns) = self.own.nearest(typed);
        // Any number is near an input that begins at zero, in a unit that is fine enough.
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

    /// A wall time in a coarse unit is a small number, and next to none that is not one comes near.
    fn as_wall_time(&self, typed: Typed) -> Option<(Clock, Option<TimeUnit>)> {
        let wall = Covered::find(&self.all, Clock::Realtime)?;
        let (unit, distance_ns) = wall.nearest(typed);
        let is_date = wall.first as f64 > FARTHEST_NS && self.own.clock != Clock::Counter;
        (is_date && unit != typed.unit && distance_ns < SAME_HOUR_NS).then_some((wall.clock, unit))
    }

    fn other_clock(&self, typed: Typed) -> Option<(Clock, Option<TimeUnit>)> {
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
