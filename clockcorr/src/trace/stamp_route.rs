//! The way from the stamps of one reading to the target clock.

use std::{collections::BTreeMap, sync::Arc};

use super::stamp::{Number, Stamp};
use crate::{
    base::{Clock, Error, Result, TimeScale, Timestamp, arithmetic::round_up, error::RouteError},
    conversion::{Accuracy, Claim, Crossing, Route, Routed},
    evidence::network::Origin,
};

#[derive(Clone)]
pub enum Routes {
    /// The stamps are on the target already.
    None,
    One(Route),
    ByCpu(BTreeMap<u16, Route>, RouteError),
}

/// From one reading to the target.
#[derive(Clone)]
pub struct StampRoute {
    pub reading: TimeScale,
    pub routes: Routes,
    /// One, for any clock but the counter.
    ns_per_step: f64,
    crossing: Arc<Crossing>,
    /// The most that the stamps themselves can claim.
    claim: Claim,
}

impl StampRoute {
    pub fn new(
        reading: TimeScale,
        origin: Origin,
        to: Clock,
        claim: Claim,
    ) -> Result<Self, RouteError> {
        let evidence = origin.evidence();
        let routes = match origin.route(reading.clock, to, None) {
            _ if reading.clock == to && origin.is_destination() => Routes::None,
            Ok(route) => Routes::One(route),
            Err(error @ RouteError::CpusOutOfStep { .. }) => {
                let route = |cpu| Some((cpu, origin.route(reading.clock, to, Some(cpu)).ok()?));
                Routes::ByCpu(
                    evidence.sampled_cpus.iter().filter_map(route).collect(),
                    error,
                )
            }
            Err(error) => return Err(error),
        };
        let ns_per_step = evidence.ns_per_step(reading.clock);
        let jumps = evidence.jump_times();
        let to_monotonic = || {
            evidence
                .route(reading.clock, Clock::Monotonic, evidence.first_cpu())
                .ok()
        };
        let crossing = Crossing {
            ns_per_step: [ns_per_step, origin.destination().ns_per_step(to)],
            to_monotonic: (origin.is_destination() && jumps.has_any())
                .then(to_monotonic)
                .flatten(),
            jumps,
        };
        Ok(Self {
            reading,
            routes,
            ns_per_step,
            crossing: Arc::new(crossing),
            claim,
        })
    }

    /// Whether stamps that are in order from this one on stay so, but for the bounds.
    pub fn keeps_order_from(&self, first: Number) -> bool {
        match &self.routes {
            Routes::None => true,
            Routes::One(route) => {
                !route.may_go_back_after(Timestamp(first.value(self.reading.unit)))
            }
            Routes::ByCpu(..) => false,
        }
    }

    #[inline(always)]
    #[expect(
        clippy::inline_always,
        reason = "copying the result through memory takes longer than computing it"
    )]
    fn along(&self, route: &Route, value: Timestamp) -> Result<Routed, Error> {
        match route.convert(value) {
            Err(error @ Error::Ambiguous { at_break: true, .. }) => {
                self.crossing.convert(route, value).ok_or(error)
            }
            other => other,
        }
    }

    #[inline(always)]
    #[expect(
        clippy::inline_always,
        reason = "copying the result through memory takes longer than computing it"
    )]
    pub fn convert(&self, stamp: &Stamp, default_cpu: Option<u16>) -> Result<Routed> {
        let value = Timestamp(stamp.number.value(self.reading.unit));
        let mut routed = match &self.routes {
            Routes::None => Routed::exact(value),
            Routes::One(route) => self.along(route, value)?,
            Routes::ByCpu(routes, error) => {
                let route = stamp.cpu.or(default_cpu).and_then(|cpu| routes.get(&cpu));
                self.along(route.ok_or_else(|| error.clone())?, value)?
            }
        };
        let mut step = stamp
            .number
            .step(self.reading.unit)
            .max(stamp.coarseness.into());
        if self.reading.clock == Clock::Counter {
            step = round_up(step as f64 * self.ns_per_step);
        }
        routed.set_accuracy(routed.accuracy().plus(Accuracy::new(self.claim, step)));
        Ok(routed)
    }
}
