//! What a watch adds up over all its recordings.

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
    /// Forwards and backwards alike.
    pub distance: Span,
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
