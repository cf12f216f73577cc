//! A [`Line`] in the form that is quickest to apply to many values.
//!
//! With the binary point at bit 64, the result is the high word of a product and nothing has to be
//! shifted. The result equals that of [`Line::time`] to the last bit.

use super::Line;
use crate::base::{Nanos, Ticks, arithmetic::round};

/// A number of nanoseconds: `whole + fraction / 2^64`.
#[derive(Clone, Copy, Debug)]
struct Fixed {
    whole: u64,
    fraction: u64,
}

impl Fixed {
    /// `scaled / 2^shift`. The whole part wraps.
    #[expect(
        clippy::cast_possible_truncation,
        reason = "each word takes its own bits"
    )]
    fn new(scaled: i128, shift: u32) -> Self {
        let bits = (scaled << (64 - shift)).cast_unsigned();
        Self {
            whole: (bits >> 64) as u64,
            fraction: bits as u64,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct BulkLine {
    first: Ticks,
    /// How many ticks past `first` it covers.
    length: u64,
    /// The time at `first`, plus half a nanosecond for rounding.
    start: Fixed,
    per_tick: Fixed,
}

impl BulkLine {
    /// Covers the counter values from `first` to `last` whose times are sure to fit 64 bits. `None`
    /// if there are none, or the counter is faster than 8 GHz.
    pub fn new(line: &Line, first: Ticks, last: Ticks) -> Option<Self> {
        let room_ns = (i64::MAX - line.ns_ref.0.saturating_abs()) / 2;
        let reach = round(room_ns as f64 / line.ns_per_tick()).min(i64::MAX / 2);
        let first = first.max(line.counter_ref.plus(-reach));
        let last = last.min(line.counter_ref.plus(reach));
        if line.shift > 64 {
            return None;
        }
        let product = first.since(line.counter_ref) * i128::from(line.mult);
        let mut start = Fixed::new(product + (1 << (line.shift - 1)), line.shift);
        start.whole = start.whole.wrapping_add_signed(line.ns_ref.0);
        Some(Self {
            first,
            length: last.0.checked_sub(first.0)?,
            start,
            per_tick: Fixed::new(line.mult.into(), line.shift),
        })
    }

    #[inline]
    pub fn covers(&self, counter: Ticks) -> bool {
        counter.0.wrapping_sub(self.first.0) <= self.length
    }

    /// The time of a value that it covers.
    #[cfg(feature = "traces")]
    #[inline]
    pub fn time(&self, counter: Ticks) -> Nanos {
        let ticks = counter.0.wrapping_sub(self.first.0);
        self.time_after(ticks, ticks.wrapping_mul(self.per_tick.whole))
    }

    /// The time so many `ticks` after the first value. `whole_ns` is their product with `per_tick.whole`.
    #[inline]
    fn time_after(&self, ticks: u64, whole_ns: u64) -> Nanos {
        let start = u128::from(self.start.whole) << 64 | u128::from(self.start.fraction);
        let sum = start.wrapping_add(u128::from(ticks) * u128::from(self.per_tick.fraction));
        Nanos(((sum >> 64) as u64).wrapping_add(whole_ns).cast_signed())
    }

    /// Appends the time of each value, or nothing if it does not cover them all. Returns whether it
    /// did.
    pub fn append(&self, counters: &[Ticks], times: &mut Vec<Nanos>) -> bool {
        // A counter of over 1 GHz gets a loop with one multiplication less.
        match self.per_tick.whole {
            0 => self.append_with(counters, times, |_| 0),
            whole => self.append_with(counters, times, |ticks| ticks.wrapping_mul(whole)),
        }
    }

    #[inline]
    fn append_with(
        self,
        counters: &[Ticks],
        times: &mut Vec<Nanos>,
        whole_ns: impl Fn(u64) -> u64,
    ) -> bool {
        let (before, mut farthest) = (times.len(), 0);
        times.extend(counters.iter().map(|counter| {
            let ticks = counter.0.wrapping_sub(self.first.0);
            farthest = ticks.max(farthest);
            self.time_after(ticks, whole_ns(ticks))
        }));
        let covers_all = farthest <= self.length;
        if !covers_all {
            times.truncate(before);
        }
        covers_all
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn every_value_that_it_covers_gets_the_lines_own_time(
            (reference, ns) in any::<(u64, i64)>(),
            (step, bits) in (any::<i64>(), 0..64u32),
            decades in 0.0..9.9f64,
        ) {
            let line = Line::new(Ticks(reference), Nanos(ns), 1e9 / 10f64.powf(decades)).unwrap();
            let bulk = BulkLine::new(&line, Ticks(0), Ticks(u64::MAX)).unwrap();
            prop_assert!(bulk.covers(line.counter_ref));
            let (counter, mut times) = (line.counter_ref.plus(step >> bits), Vec::new());
            prop_assert_eq!(bulk.append(&[counter], &mut times), bulk.covers(counter));
            let times: Vec<i128> = times.iter().map(|time| time.0.into()).collect();
            let expected = bulk.covers(counter).then(|| line.time(counter));
            prop_assert_eq!(times, expected.as_slice());
        }
    }
}
