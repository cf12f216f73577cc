//! Refuses the times of a shared clock that two recordings might understand differently.
//!
//! If one recording saw the clock jump, it jumped for both. The other recording may not have seen
//! it, and would then confuse two occasions of one time, or extrapolate across the jump.

use super::{Axis, Converter};
use crate::base::{Clock, Error, Timestamp};

#[derive(Clone, Debug)]
pub struct SharedJumps {
    clock: Clock,
    /// The first and last nanosecond of each range to refuse, ascending and disjoint.
    refused: Vec<(i128, i128)>,
}

impl SharedJumps {
    /// Collects the jumps from each recording's converter for the clock. If a recording lies wholly
    /// on one side of a jump, all times on the other side are refused too.
    pub fn of(both: [&Converter; 2]) -> Self {
        let covered = both.map(|own| own.span(Axis::Time));
        let mut jumps: Vec<(i128, i128)> = both.into_iter().flat_map(Converter::jumps).collect();
        for (first, last) in &mut jumps {
            if covered.iter().any(|(start, _)| start >= first) {
                *first = i128::MIN;
            }
            if covered.iter().any(|(_, end)| end <= last) {
                *last = i128::MAX;
            }
        }
        jumps.sort_unstable();
        let mut refused: Vec<(i128, i128)> = Vec::new();
        for (first, last) in jumps {
            match refused.last_mut() {
                Some((_, end)) if first <= *end => *end = last.max(*end),
                _ => refused.push((first, last)),
            }
        }
        Self {
            clock: both[0].clock(),
            refused,
        }
    }

    /// Refuses `value` if its `time` on the shared clock is within `reach` nanoseconds of a refused
    /// range.
    pub(super) fn check(
        &self,
        value: Timestamp,
        time: Timestamp,
        reach: i128,
    ) -> Result<(), Error> {
        let next = (self.refused).partition_point(|&(_, last)| last < time.0 - reach);
        match self.refused.get(next) {
            Some(&(first, _)) if first <= time.0 + reach => Err(Error::Ambiguous {
                value: value.0,
                cause: format!(
                    "one of the recordings saw {} jump, and the other may have this time on the \
                     wrong side of that",
                    self.clock
                ),
                at_break: false,
            }),
            _ => Ok(()),
        }
    }
}
