//! How hard a clock may have been steered between two samples, by what the other evidence says.

use super::fit::{Fitted, HARDEST_STEERING};
use crate::base::{Clock, Interval, Nanos};

/// What a crystal's rate can do in a hole, as a share of it.
const WANDER: f64 = 2e-6;
/// A kernel's PLL and `adjtime` can each add 500 ppm.
const DAEMON: f64 = 1e-3;

pub struct UnseenSteering<'a> {
    pub clock: Clock,
    /// The fit of RAW, which is never steered.
    pub raw: Option<&'a Fitted>,
    /// By what share of its rate the polls saw MONOTONIC steered.
    pub polled: f64,
}

impl UnseenSteering<'_> {
    /// The share of the clock's rate.
    pub fn during(&self, during: Interval<Nanos>, is_expected: bool) -> f64 {
        let is_steerable = self.clock != Clock::MonotonicRaw && !self.clock.is_scheduler_clock();
        match self.raw {
            Some(raw) if self.clock == Clock::Monotonic && runs_on(raw, during) => HARDEST_STEERING,
            // RAW may have no sample beyond one at either end.
            Some(raw) if self.clock == Clock::Monotonic && !jumps_during(raw, during) => {
                self.polled.max(if is_expected { WANDER } else { 0.0 })
            }
            _ if !is_expected => 0.0,
            None if is_steerable => DAEMON,
            _ => WANDER,
        }
    }
}

/// Whether the clock was sampled on both sides of a time, and did not jump.
fn runs_on(fitted: &Fitted, during: Interval<Nanos>) -> bool {
    let is_sampled = fitted.models.iter().any(|model| {
        let ends = model.segments.first().zip(model.segments.last());
        ends.is_some_and(|(first, last)| {
            first.during.min <= during.min && during.max <= last.during.max
        })
    });
    is_sampled && !jumps_during(fitted, during)
}

/// Jumps that were too many to list may be anywhere.
fn jumps_during(fitted: &Fitted, during: Interval<Nanos>) -> bool {
    let jumps = || fitted.breaks.iter().filter(|found| found.is_jump());
    (fitted.omitted_breaks > 0 && jumps().count() == fitted.breaks.len())
        || jumps().any(|jump| jump.during.overlaps(during))
}
