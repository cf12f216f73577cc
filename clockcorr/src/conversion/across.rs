//! Converts a value that lies so near a jump of a clock that it may be on either side.
//!
//! A [`Route`] refuses such a value, but a trace needs a time for every event. So the nearest value
//! that does convert is found on each side, the nearer one is extrapolated, and the error is made
//! large enough to cover the other.

use super::{Accuracy, Claim, Placement, Route, Routed};
use crate::base::{
    Interval, Nanos, Timestamp,
    arithmetic::{round, round_up, saturate},
    limits::HARDEST_STEERING,
};

/// The search for a value that converts begins this far away, and doubles the distance until it
/// finds one. It then bisects `BITS` times.
const FIRST_DISTANCE_NS: f64 = 1e6;
const BITS: u32 = 6;

/// When the clocks of a recording jumped, on MONOTONIC. Each list is of one clock.
#[derive(Clone, Debug, Default)]
pub struct JumpTimes(pub Vec<Vec<Interval<Nanos>>>);

impl JumpTimes {
    pub fn has_any(&self) -> bool {
        self.0.iter().any(|own| !own.is_empty())
    }

    /// Whether some clock jumped `during` this time, and no clock jumped twice.
    fn has_one(&self, during: Interval<Nanos>) -> bool {
        let count =
            |own: &Vec<Interval<Nanos>>| own.iter().filter(|at| at.overlaps(during)).count();
        self.0.iter().map(count).max() == Some(1)
    }
}

/// What is needed to take a route across the jumps of its clocks.
#[derive(Clone, Debug)]
pub struct Crossing {
    /// The nanoseconds in one unit of the route's first clock, and of its last. This is 1 for any
    /// clock but the counter.
    pub ns_per_step: [f64; 2],
    /// The route from the first clock to MONOTONIC, on which the `jumps` are timed.
    pub to_monotonic: Option<Route>,
    pub jumps: JumpTimes,
}

impl Crossing {
    /// Converts `value` by the nearer side, with an error that also covers the other side. The
    /// error is a bound if just one jump lies between the sides, since the true result is then on
    /// one side's line or between the two.
    pub fn convert(&self, route: &Route, value: Timestamp) -> Option<Routed> {
        let [from_ns, to_ns] = self.ns_per_step;
        let sides = [-1, 1].map(|direction| self.nearest(route, value, direction));
        let carried = |(edge, routed): (Timestamp, Routed)| {
            routed.value.0 + i128::from(round((value.0 - edge.0) as f64 * from_ns / to_ns))
        };
        let found = || sides.into_iter().flatten();
        let mut result = carried(found().min_by_key(|(edge, _)| edge.0.abs_diff(value.0))?);
        let mut accuracy = Accuracy::UNKNOWN;
        if let [Some((start, before)), Some((end, after))] = sides {
            if before.value <= after.value {
                result = result.clamp(before.value.0, after.value.0);
            }
            let candidates = found().flat_map(|side| [carried(side), side.1.value.0]);
            let farthest = candidates.map(|own| own.abs_diff(result)).max()?;
            let by_steering = HARDEST_STEERING * (end.0 - start.0) as f64 * from_ns;
            let claim = if self.is_one_jump(start, end) {
                Claim::Bound
            } else {
                Claim::Estimate
            };
            accuracy = Accuracy::new(claim, round_up(farthest as f64 * to_ns + by_steering))
                .plus(before.accuracy().or(after.accuracy()));
        }
        Some(Routed {
            interpolated: true,
            placement: Placement::AtBreak,
            ..Routed::new(Timestamp(result), accuracy)
        })
    }

    fn is_one_jump(&self, start: Timestamp, end: Timestamp) -> bool {
        let moment = |value| {
            let routed = self.to_monotonic.as_ref()?.convert(value).ok()?;
            Some(Nanos(saturate(routed.value.0)))
        };
        let during = moment(start).zip(moment(end));
        during.is_some_and(|(start, end)| self.jumps.has_one(Interval::between(start, end)))
    }

    /// Roughly the nearest value that converts, in the `direction` -1 or 1, with its result.
    fn nearest(
        &self,
        route: &Route,
        value: Timestamp,
        direction: i128,
    ) -> Option<(Timestamp, Routed)> {
        let at = |distance: i128| {
            let edge = Timestamp(value.0 + direction * distance);
            let routed = route
                .convert(edge)
                .ok()
                .filter(|own| own.placement != Placement::AtBreak)?;
            Some((distance, (edge, routed)))
        };
        let first = i128::from(round(FIRST_DISTANCE_NS / self.ns_per_step[0]).max(1));
        let (mut far, mut found) = (0..i64::BITS).find_map(|doublings| at(first << doublings))?;
        let mut near = if far == first { 0 } else { far / 2 };
        for _ in 0..BITS {
            let middle = near.midpoint(far);
            match at(middle) {
                Some(nearer) => (far, found) = nearer,
                None => near = middle,
            }
        }
        Some(found)
    }
}
