//! The running totals of `clockcorr watch` over all its recordings, for its metrics and exit
//! status.

use std::collections::BTreeMap;

use super::{Incident, IncidentKind};
use crate::base::{Clock, Span};

/// Counts since the watch began.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub samples: u64,
    pub lost: u64,
    pub events: BTreeMap<IncidentKind, u64>,
    pub steps: BTreeMap<Clock, Steps>,
    pub has_failed: bool,
}

/// The steps of one clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct Steps {
    /// The sum of the steps' absolute sizes.
    pub distance: Span,
    /// The signed size of the latest step.
    pub latest: Span,
}

impl Totals {
    pub fn count(&mut self, incident: &Incident) {
        *self.events.entry(incident.kind).or_default() += 1;
        if let (IncidentKind::Step, Some(clock), Some(size)) =
            (incident.kind, incident.clock, incident.size_ns)
        {
            let steps = self.steps.entry(clock).or_default();
            steps.distance = steps.distance + size.abs();
            steps.latest = size;
        }
    }
}
