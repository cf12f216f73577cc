//! A conversion from the counter to a clock that another program states, as perf does in a
//! perf.data file. It is carried out as that program would, and has no bound.

use super::beyond_counter;
use crate::base::{Clock, Error, Nanos, Ticks, Timestamp, arithmetic::nearest_congruent};

/// `time = zero + ((counter * mult) >> shift)`
#[derive(Clone, Copy, Debug)]
pub struct StatedLine {
    pub clock: Clock,
    pub mult: u32,
    /// Below 64.
    pub shift: u16,
    pub zero: Nanos,
    /// For a counter that wraps: a recent value, and the mask of the valid bits.
    pub short: Option<(Ticks, u64)>,
}

impl StatedLine {
    /// The time at a counter value. It is `tsc_to_perf_time` (tools/perf/util/tsc.c), except that a
    /// result out of range is an error, and that a wrapping counter's value may be older than the
    /// recent one.
    pub fn time(&self, counter: Ticks) -> Result<Timestamp, Error> {
        let ticks = match self.short {
            Some((recent, mask)) => nearest_congruent(counter, recent, mask),
            None => counter.0.into(),
        };
        let time = i128::from(self.zero.0) + ((ticks * i128::from(self.mult)) >> self.shift);
        let cause = match time {
            ..0 => format!("it is before the zero of the {} clock", self.clock),
            _ if u64::try_from(time).is_err() => {
                format!("its {} time outgrows 64 bits", self.clock)
            }
            _ => return Ok(Timestamp(time)),
        };
        Err(Error::OutOfRange {
            value: counter.0.into(),
            cause,
        })
    }

    /// The counter at a time. It is `perf_time_to_tsc`, except that a result out of range is an
    /// error.
    pub fn counter(&self, Timestamp(time): Timestamp) -> Result<Ticks, Error> {
        let since_zero = time - i128::from(self.zero.0);
        let ticks = since_zero
            .checked_mul(1 << self.shift)
            .and_then(|scaled| scaled.checked_div_euclid(self.mult.into()));
        ticks
            .and_then(|ticks| ticks.try_into().ok())
            .map(Ticks)
            .ok_or_else(|| beyond_counter(time, since_zero))
    }
}
