//! The way from the stamps of one reading to the target clock.

use std::collections::BTreeMap;

use anyhow::Result;

use super::stamp::{Reading, Stamp};
use crate::{
    base::{Clock, Timestamp, arithmetic::round_up},
    conversion::{Route, RouteError, Routed},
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
pub struct Way {
    pub reading: Reading,
    pub routes: Routes,
    /// One, for any clock but the counter.
    ns_per_step: f64,
}

impl Way {
    pub fn new(reading: Reading, origin: Origin, to: Clock) -> Result<Self, RouteError> {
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
        Ok(Self {
            reading,
            routes,
            ns_per_step: evidence.ns_per_step(reading.clock),
        })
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
            Routes::One(route) => route.convert(value)?,
            Routes::ByCpu(routes, error) => {
                let route = stamp.cpu.or(default_cpu).and_then(|cpu| routes.get(&cpu));
                route.ok_or_else(|| error.clone())?.convert(value)?
            }
        };
        let mut step = stamp
            .number
            .step(self.reading.unit)
            .max(stamp.coarseness.into());
        if self.reading.clock == Clock::Counter {
            step = round_up(step as f64 * self.ns_per_step);
        }
        routed.set_accuracy(routed.accuracy().widened(step));
        Ok(routed)
    }
}
