//! Adds an incident, with its likely cause, for each period in which no CPU gave a sample.

use super::Timeline;
use crate::{
    base::{Interval, Nanos, Span, units},
    diagnosis::report::{Explanation, IncidentKind},
    evidence::Evidence,
    recording::{damage::DamageKind, observation::CounterReader},
};

impl Timeline<'_> {
    /// Adds the gap, unless a suspend, a counter jump or a step in a table already explains it.
    pub(super) fn gap(&mut self, gap: Interval<Nanos>) {
        use IncidentKind::{CounterJump, Suspend};
        let inside = gap.widen(-Span::NANOSECOND);
        let is_step = !self.evidence.start.has_kernel_state()
            && self.overlapping(&[IncidentKind::Step], inside).is_some();
        let is_suspending = self.meets_logged_suspend(inside);
        if is_step || is_suspending || self.overlapping(&[Suspend, CounterJump], inside).is_some() {
            return;
        }
        let (cause, explanation) = gap_cause(self.evidence, inside);
        let summary = format!("no samples for {}: {cause}", units::ns(gap.width()));
        let incident = self.add(IncidentKind::Gap, gap, summary);
        incident.size_ns = Some(gap.width());
        incident.explanation = explanation;
    }
}

fn gap_cause(evidence: &Evidence, gap: Interval<Nanos>) -> (&'static str, Explanation) {
    let state = &evidence.state;
    let meets = |stretches: &[Interval<Nanos>]| stretches.iter().any(|other| other.overlaps(gap));
    let online = state.online.at(gap.middle());
    let is_offline = online.is_some_and(|online| online.0.is_disjoint(&evidence.sampled_cpus.0));
    let is_corrupt =
        (evidence.damage.as_ref()).is_some_and(|damage| damage.kind == DamageKind::Corrupt);
    let cause = if meets(&state.overflows) {
        "the probe's ring buffer was full"
    } else if is_offline {
        "the sampled CPUs were offline"
    } else if is_corrupt {
        "they may be in the damaged part of the file"
    } else if meets(&state.stalls.found) || !evidence.start.has_kernel_state() {
        return ("cause unknown", Explanation::Unknown);
    } else if evidence.start.counter_reader == CounterReader::Userspace {
        "the sampling threads did not get to run"
    } else {
        "the probe gave none while this process ran on, as when it is throttled"
    };
    (cause, Explanation::Plain)
}
