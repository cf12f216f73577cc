//! The steps of a [`Route`] that lead from one machine's clocks to another's.
//!
//! A [`Handover`] goes through a clock that both machines have measured, such as an NTP server's.
//! [`Alternatives`] chooses among several such clocks.

use super::{Accuracy, Route, Routed, SharedJumps};
use crate::base::{Error, Span, Timestamp, arithmetic::round_up, units};

/// Two routes that meet at a shared clock: `there` leads to it, and `onward` leads on from it.
#[derive(Clone, Debug)]
pub struct Handover {
    pub there: Route,
    /// The shared clock's times to refuse. `None` if both routes know that clock from one
    /// recording.
    pub jumps: Option<SharedJumps>,
    /// The most that the clock at which `there` ends can be from the one at which `onward` begins.
    /// Zero if they are known to be one clock.
    pub apart: Span,
    pub onward: Route,
    /// The nanoseconds in one unit of the result. This is 1 unless `onward` ends at a counter.
    pub ns_per_step: f64,
}

impl Handover {
    /// Converts by `there` to an interval on the shared clock, and then converts its middle and
    /// both ends by `onward`. So the bound includes both routes' errors and `apart`, even where the
    /// clocks run at different rates or a jump is near.
    pub(super) fn convert(&self, value: Timestamp) -> Result<Routed, Error> {
        let middle = self.there.convert(value)?;
        let reach = middle.accuracy().ns();
        let reach = reach.map(|ns| i128::from(ns) + i128::from(self.apart.0));
        if let Some(jumps) = &self.jumps {
            jumps.check(value, middle.value, reach.unwrap_or(0))?;
        }
        let mut result = self.onward.convert(middle.value)?;
        result.extrapolated |= middle.extrapolated;
        result.interpolated |= middle.interpolated;
        result.placement = result.placement.max(middle.placement);
        // If `there` gives only an estimate, so does the whole.
        result.set_accuracy(
            result
                .accuracy()
                .plus(Accuracy::new(middle.accuracy().claim, 0)),
        );
        let Some(reach) = reach else {
            return Ok(result);
        };
        for end in [middle.value.0 - reach, middle.value.0 + reach] {
            let end = self.onward.convert(Timestamp(end))?;
            let apart_ns = apart_ns(end, result, self.ns_per_step);
            result.set_accuracy(result.accuracy().or(end.accuracy().widened(apart_ns)));
        }
        Ok(result)
    }
}

/// Routes between the same two clocks, each with the name of what it goes through.
#[derive(Clone, Debug)]
pub struct Alternatives {
    pub routes: Vec<(String, Route)>,
    /// The nanoseconds in one unit of the result.
    pub ns_per_step: f64,
}

impl Alternatives {
    /// Converts by every route, and returns the result with the narrowest bound, or else the
    /// narrowest estimate. It fails if another result contradicts that one.
    pub(super) fn convert(&self, value: Timestamp) -> Result<Routed, Error> {
        let (mut answers, mut refusal) = (Vec::new(), None);
        for (name, route) in &self.routes {
            match route.convert(value) {
                Ok(routed) => answers.push((name, routed)),
                Err(error) => refusal = refusal.or(Some(error)),
            }
        }
        let reach = |routed: &Routed| routed.accuracy().ns().unwrap_or(u64::MAX);
        answers.sort_by_key(|(_, routed)| {
            (routed.extrapolated, routed.accuracy().claim, reach(routed))
        });
        let Some(&(best_name, best)) = answers.first() else {
            return Err(refusal.expect("there is a route"));
        };
        for &(name, other) in &answers[1..] {
            let apart_ns = apart_ns(best, other, self.ns_per_step);
            let is_weaker = other.extrapolated && !best.extrapolated;
            if !is_weaker && apart_ns > reach(&best).saturating_add(reach(&other)) {
                return Err(Error::Ambiguous {
                    value: value.0,
                    cause: format!(
                        "through {best_name} and through {name} the results are {} apart, so one \
                         of those is not the same in both recordings",
                        units::span(apart_ns as f64)
                    ),
                    at_break: false,
                });
            }
        }
        Ok(best)
    }
}

fn apart_ns(one: Routed, other: Routed, ns_per_step: f64) -> u64 {
    round_up((one.value.0 - other.value.0).abs() as f64 * ns_per_step)
}
