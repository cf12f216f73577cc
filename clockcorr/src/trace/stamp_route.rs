//! Converts a trace's timestamps (stamps) from one clock and unit to the target clock.
//!
//! To a plain [`Route`] this adds the choice of CPU, the resolution of the stamp, and an answer for
//! a stamp that lies at a jump of the clock.

use std::{collections::BTreeMap, sync::Arc};

use super::stamp::{Number, Stamp};
use crate::{
    base::{
        Clock, Error, Result, Span, TimeScale, Timestamp, arithmetic::round_up, error::RouteError,
    },
    conversion::{Accuracy, Alignment, Claim, Crossing, Route, Routed, Shortcuts},
    evidence::network::Origin,
};

#[derive(Clone)]
pub enum Routes {
    /// The stamps are already on the target clock.
    None,
    /// One route holds on every CPU.
    One(Route),
    /// The stamps are those of the capture that this alignment rests on.
    ByPlace(Arc<Alignment>),
    /// The CPUs' counters are out of step. The error is for a stamp whose CPU is unknown or has no
    /// route.
    ByCpu(BTreeMap<u16, Route>, RouteError),
}

/// The conversion of stamps from one clock and unit to the target clock.
#[derive(Clone)]
pub struct StampRoute {
    /// The clock and unit of the stamps.
    pub reading: TimeScale,
    pub routes: Routes,
    /// These give the results of [`Routes::One`] for most values, in much less time.
    shortcuts: Arc<Shortcuts>,
    /// Nanoseconds per tick if the stamps are on the counter, and otherwise 1.
    ns_per_step: f64,
    /// Converts a stamp that could be on either side of a jump.
    crossing: Arc<Crossing>,
    /// The error that every stamp has before it is converted, besides its resolution.
    own_error: Accuracy,
    /// What the user adds to each stamp, in nanoseconds.
    pub offset_ns: i128,
}

impl StampRoute {
    pub fn new(
        reading: TimeScale,
        origin: Origin,
        to: Clock,
        own_error: Accuracy,
        offset: Span,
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
            shortcuts: Arc::default(),
            ns_per_step,
            crossing: Arc::new(crossing),
            own_error,
            offset_ns: offset.0.into(),
        })
    }

    /// Prepares to convert the values from `first` to `last` quickly, which are those of the trace with this `index`.
    pub fn with_shortcuts(mut self, (first, last): (i128, i128), index: usize) -> Self {
        if let Routes::One(route) = &self.routes {
            match route
                .as_alignment()
                .filter(|own| own.capture == Some(index))
            {
                Some(alignment) => self.routes = Routes::ByPlace(Arc::clone(alignment)),
                None => self.shortcuts = Arc::new(Shortcuts::of(route, &(first..=last))),
            }
        }
        self
    }

    /// Whether sorted stamps from `first` on are still sorted after conversion, to within their
    /// error bounds.
    pub fn keeps_order_from(&self, first: Number) -> bool {
        match &self.routes {
            Routes::None => true,
            Routes::One(route) => {
                !route.may_go_back_after(Timestamp(first.value(self.reading.unit) + self.offset_ns))
            }
            Routes::ByPlace(alignment) => !alignment.has_step,
            Routes::ByCpu(..) => false,
        }
    }

    /// Converts a value. One at a jump is not refused, but gets an error that covers both sides.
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

    /// Converts a stamp, and adds its resolution to the error. `default_cpu` is for a stamp that
    /// names no CPU.
    #[inline(always)]
    #[expect(
        clippy::inline_always,
        reason = "copying the result through memory takes longer than computing it"
    )]
    pub fn convert(&self, stamp: &Stamp, default_cpu: Option<u16>) -> Result<Routed> {
        let value = Timestamp(stamp.number.value(self.reading.unit) + self.offset_ns);
        let mut routed = match &self.routes {
            Routes::None => Routed::exact(value),
            Routes::One(route) => match self.shortcuts.convert(value) {
                Some((time, Some(ns))) => {
                    Routed::new(Timestamp(time.into()), Accuracy::new(Claim::Bound, ns))
                }
                _ => self.along(route, value)?,
            },
            Routes::ByPlace(alignment) => alignment.convert(value, Some(stamp.place)),
            Routes::ByCpu(routes, error) => {
                let route = stamp.cpu.or(default_cpu).and_then(|cpu| routes.get(&cpu));
                self.along(route.ok_or_else(|| error.clone())?, value)?
            }
        };
        let mut step = stamp.number.step(self.reading.unit).max(stamp.coarseness);
        if self.reading.clock == Clock::Counter {
            step = round_up(step as f64 * self.ns_per_step);
        }
        let claim = if stamp.is_estimate {
            Claim::Estimate
        } else {
            Claim::Bound
        };
        let own_error = self.own_error.plus(Accuracy::new(claim, step));
        routed.set_accuracy(routed.accuracy().plus(own_error));
        Ok(routed)
    }
}
