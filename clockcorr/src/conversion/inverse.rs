//! [`Line::counter`] for many times, with multiplications in place of its 128-bit division.
//!
//! From a first time on, `counter = start + floor((remainder + elapsed * 2^shift) / mult)`. A product with the
//! reciprocal of `mult` gives that quotient or one less, and what is left over tells which. So the result equals
//! that of [`Line::counter`] to the last bit.

use super::Line;
use crate::base::Ticks;

/// A number below one: `numerator / mult`, and the same rounded down to 64 binary places.
#[derive(Clone, Copy)]
struct Fraction {
    numerator: u64,
    binary: u64,
}

impl Fraction {
    fn new(numerator: i128, mult: i128) -> Option<Self> {
        let numerator = u64::try_from(numerator.rem_euclid(mult)).ok()?;
        let binary = u64::try_from((u128::from(numerator) << 64) / mult.unsigned_abs()).ok()?;
        Some(Self { numerator, binary })
    }
}

#[derive(Clone, Copy)]
pub struct InverseLine {
    first_ns: u64,
    mult: u64,
    /// The counter at the first time, in whole ticks and a fraction. It includes half a tick for rounding.
    start: (u64, Fraction),
    ticks_per_ns: (u64, Fraction),
}

impl InverseLine {
    /// Serves the times from `first_ns` on. Returns `None` if that time has no counter value.
    pub fn new(line: &Line, first_ns: u64) -> Option<Self> {
        let (mult, one) = (i128::from(line.mult), 1_i128 << line.shift);
        let scaled = (i128::from(first_ns) - i128::from(line.ns_ref.0)).checked_mul(one)?;
        Some(Self {
            first_ns,
            mult: line.mult.unsigned_abs(),
            start: (
                line.counter(first_ns.into())?.try_into().ok()?,
                Fraction::new(scaled.checked_add(mult / 2)?, mult)?,
            ),
            ticks_per_ns: ((one / mult).try_into().ok()?, Fraction::new(one, mult)?),
        })
    }

    /// The counter value nearest to a time. It wraps if that value exceeds 64 bits.
    #[inline]
    pub fn counter(&self, time_ns: u64) -> Ticks {
        let ((start, start_part), (whole, part)) = (self.start, self.ticks_per_ns);
        let elapsed = time_ns.wrapping_sub(self.first_ns);
        let sum = u128::from(start_part.binary) + u128::from(elapsed) * u128::from(part.binary);
        let quotient = (sum >> 64) as u64;
        // What is left over is below `2 * mult`, so its lower 64 bits are all of it.
        let left_over = (start_part.numerator)
            .wrapping_add(elapsed.wrapping_mul(part.numerator))
            .wrapping_sub(quotient.wrapping_mul(self.mult));
        let ticks = elapsed.wrapping_mul(whole).wrapping_add(quotient);
        Ticks(
            start
                .wrapping_add(ticks)
                .wrapping_add(u64::from(left_over >= self.mult)),
        )
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::Nanos;

    proptest! {
        #[test]
        fn every_time_gets_the_lines_own_counter(
            (ns, offset) in (1 << 41..1_i64 << 62, -1 << 40..1_i64 << 40),
            (elapsed, bits) in (any::<u64>(), 5..64u32),
            hz in prop_oneof![1e3..1e10, Just(2e9), Just(25e6)],
        ) {
            let line = Line::new(Ticks(1 << 62), Nanos(ns), 1e9 / hz).unwrap();
            let first = (ns + offset).cast_unsigned();
            let time = first + (elapsed >> bits);
            let counter = InverseLine::new(&line, first).unwrap().counter(time);
            prop_assert_eq!(Some(counter.0.into()), line.counter(time.into()));
        }
    }
}
