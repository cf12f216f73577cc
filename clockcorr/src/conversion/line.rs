//! A straight line from ticks to nanoseconds, in exact integers.
//!
//! ```text
//! ns = ns_ref + (((counter - counter_ref) * mult + 2^(shift - 1)) >> shift)
//! ```
//!
//! `mult` is below 2^63 and the difference below 2^64, so 128 bits hold the product at any uptime.

use crate::base::{
    arithmetic::{power_of_two, round, saturate},
    time::{Nanos, Ticks},
};

/// Ticks to nanoseconds, rounded to the nearest.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Line {
    pub counter_ref: Ticks,
    pub ns_ref: Nanos,
    pub mult: i64,
    pub shift: u32,
}

/// `ns = offset_ns + ((counter * mult) >> shift)`, within the widths that perf's readers allow.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Triple {
    pub mult: u32,
    pub shift: u32,
    pub offset_ns: i128,
}

impl Line {
    /// Counters from a tick an hour to 1000 THz. Anything else is not a clock.
    const SLOPES: std::ops::Range<f64> = 1e-6..4e12;

    pub fn new(counter_ref: Ticks, ns_ref: Nanos, ns_per_tick: f64) -> Option<Self> {
        if !Self::SLOPES.contains(&ns_per_tick) {
            return None;
        }
        let shift = u32::try_from(61 - round(ns_per_tick.log2().floor())).ok()?;
        Some(Self {
            counter_ref,
            ns_ref,
            mult: round(ns_per_tick * f64::from(shift).exp2()),
            shift,
        })
    }

    #[inline]
    pub fn ns_per_tick(&self) -> f64 {
        self.mult as f64 / power_of_two(self.shift)
    }

    pub fn hz(&self) -> f64 {
        1e9 / self.ns_per_tick()
    }

    #[inline]
    pub fn time(&self, counter: Ticks) -> i128 {
        let product = counter.since(self.counter_ref) * i128::from(self.mult);
        i128::from(self.ns_ref.0) + ((product + (1 << (self.shift - 1))) >> self.shift)
    }

    /// How far the line is above a time at a counter value, before it is rounded.
    #[inline]
    pub fn above(&self, counter: Ticks, time: Nanos) -> f64 {
        let product = counter.since(self.counter_ref) * i128::from(self.mult);
        let whole = i128::from(self.ns_ref.0) - i128::from(time.0) + (product >> self.shift);
        // Sixteen binary places of the fraction are plenty.
        let fraction = saturate((product >> (self.shift - 16)) & 0xffff);
        saturate(whole) as f64 + fraction as f64 / 65_536.0
    }

    /// The counter value nearest to a time. It may be negative, or past 2^64.
    pub fn counter(&self, time: i128) -> Option<i128> {
        let scaled = time
            .checked_sub(self.ns_ref.0.into())?
            .checked_mul(1 << self.shift)?;
        let mult = i128::from(self.mult);
        Some(i128::from(self.counter_ref.0) + scaled.checked_add(mult / 2)?.div_euclid(mult))
    }

    /// How many of `other`'s nanoseconds pass in one of this line's.
    #[inline]
    pub fn speed_of(&self, other: &Self) -> f64 {
        other.ns_per_tick() / self.ns_per_tick()
    }

    /// This line minus another, at one counter value.
    pub fn minus(&self, other: &Self, counter: Ticks) -> f64 {
        saturate(self.time(counter) - other.time(counter)) as f64
    }

    /// The perf-compatible form that meets this line at `anchor`.
    pub fn triple(&self, anchor: Ticks) -> Triple {
        let slope = self.ns_per_tick();
        let fits = |shift: u32| {
            Some((
                u32::try_from(round(slope * f64::from(shift).exp2())).ok()?,
                shift,
            ))
        };
        let (mult, shift) = (0..=31).rev().find_map(fits).unwrap_or((u32::MAX, 0));
        let unanchored = Triple {
            mult,
            shift,
            offset_ns: 0,
        };
        Triple {
            offset_ns: self.time(anchor) - unanchored.time(anchor),
            ..unanchored
        }
    }
}

impl Triple {
    pub fn time(&self, counter: Ticks) -> i128 {
        self.offset_ns + ((i128::from(counter.0) * i128::from(self.mult)) >> self.shift)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_nanosecond_is_not_lost_after_years_of_uptime() {
        let line = Line::new(Ticks(u64::MAX - 10), Nanos(1 << 62), 0.25).unwrap();
        assert_eq!(line.time(Ticks(u64::MAX - 6)), (1 << 62) + 1);
        assert_eq!(line.time(Ticks(1)), 3);
    }

    proptest! {
        #[test]
        fn a_round_trip_loses_no_more_than_the_coarser_unit(
            reference: u64,
            ns: i64,
            counter: u64,
            hz in 1e3..1e10f64,
        ) {
            let line = Line::new(Ticks(reference), Nanos(ns), 1e9 / hz).unwrap();
            let back = line.counter(line.time(Ticks(counter))).unwrap();
            prop_assert!((back - i128::from(counter)).abs() as f64 <= (hz / 2e9).round());
        }

        #[test]
        fn the_triple_fits_perf_and_stays_close(
            anchor in 0..u64::MAX - (1 << 32),
            ns: i64,
            hz in 1e6..1e10,
        ) {
            let line = Line::new(Ticks(anchor), Nanos(ns), 1e9 / hz).unwrap();
            let triple = line.triple(Ticks(anchor));
            prop_assert!(triple.shift <= 31);
            prop_assert_eq!(triple.time(Ticks(anchor)), ns.into());
            let a_second_on = Ticks(anchor).plus(round(hz).min(1 << 32));
            prop_assert!((triple.time(a_second_on) - line.time(a_second_on)).abs() <= 2);
        }
    }
}
