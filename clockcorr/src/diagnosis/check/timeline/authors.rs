//! Names the program behind each step and slew, by matching it with the recorded calls that moved a
//! clock. An *author* is such a program, an *act* is its call, and a *poll* is the recorder's
//! periodic reading of the kernel's clock state.

use super::Timeline;
use crate::{
    base::{Clock, Interval, Nanos, Span},
    diagnosis::report::{Explanation, Incident, IncidentKind},
    evidence::{Act, Evidence},
    recording::observation::{Action, Author},
};

/// Up to this many calls between two polls are listed as separate steps. More are one event.
const MOST_STEPS_APART: usize = 8;
/// The kernel begins to slew an offset away at the next full second.
const SLEW_DELAY: Span = Span::from_millis(1100);

/// A call that stepped a clock.
#[derive(Clone, Copy)]
struct StepCall<'a> {
    act: &'a Act,
    author: &'a Author,
    size: Option<Span>,
}

/// The calls that stepped a clock, with their sizes. A call that sets the time gives only the new
/// time. The wall clock's old time comes from the last poll, or from the previous call if later.
fn step_calls(evidence: &Evidence) -> Vec<StepCall<'_>> {
    let mut calls = Vec::new();
    let mut after_last_call: Option<(Nanos, Span)> = None;
    for (act, author) in evidence.authors.acts().filter(|(act, _)| act.is_step()) {
        let mut history = evidence.state.realtime.0.iter();
        let polled = history.rfind(|held| held.seen.min <= act.during.min);
        let old_offset = match (polled, after_last_call) {
            _ if act.clock != Clock::Realtime => None,
            (Some(held), Some((at, offset))) if at > held.seen.max => Some(offset),
            _ => polled.map(|held| held.value.middle()),
        };
        let size = match act.action {
            Action::StepBy(size) => Some(size * act.count.cast_signed()),
            Action::SetTo(time) => old_offset.map(|old| time.since(act.during.middle()) - old),
            Action::Adjust => None,
        };
        if let Some((old, size)) = old_offset.zip(size) {
            after_last_call = Some((act.during.max, old + size));
        }
        calls.push(StepCall { act, author, size });
    }
    calls
}

impl Timeline<'_> {
    pub(super) fn name_authors(&mut self) {
        let evidence = self.evidence;
        let mut unmatched = step_calls(evidence);
        for mut incident in std::mem::take(&mut self.incidents) {
            let [min, max] =
                [incident.earliest_ns, incident.latest_ns].map(|ns| evidence.during.min.plus(ns));
            let during = Interval::between(min, max);
            let is_its_call = |call: &mut StepCall| {
                incident.kind == IncidentKind::Step
                    && incident.clock == Some(call.act.clock)
                    && call.act.during.overlaps(during)
            };
            let calls: Vec<StepCall> = unmatched.extract_if(.., is_its_call).collect();
            if (2..=MOST_STEPS_APART).contains(&calls.len()) {
                // The polls saw only their sum, which is next to nothing if one undid another.
                unmatched.extend(calls);
                continue;
            }
            if let Some(call) = calls.first() {
                self.credit_calls(&mut incident, call, &calls);
            } else if let Some(author) = adjuster(evidence, &incident, during) {
                credit(&mut incident, author);
            }
            self.incidents.push(incident);
        }
        self.add_steps(unmatched);
    }

    /// Attributes an observed step to the `calls` that made it, of which `first` is the first.
    fn credit_calls(&self, step: &mut Incident, first: &StepCall, calls: &[StepCall]) {
        if let [only] = calls
            && only.act.count == 1
        {
            step.earliest_ns = self.evidence.elapsed(only.act.during.min);
            step.latest_ns = self.evidence.elapsed(only.act.during.max);
        }
        // Among many calls, the one that moved the clock farthest gives the author.
        let by_size = |call: &&StepCall| call.size.map(Span::abs);
        credit(
            step,
            calls.iter().max_by_key(by_size).unwrap_or(first).author,
        );
        step.count = (calls.iter()).fold(0, |sum, call| sum.saturating_add(call.act.count));
        // A step that a program made is not a leap second.
        step.explanation = Explanation::Plain;
    }

    /// Adds a step for each call that matches no observed step of its own.
    fn add_steps(&mut self, calls: Vec<StepCall>) {
        for call in calls {
            let step = self.sized_step(call.act.clock, call.act.during, call.size);
            step.count = call.act.count;
            credit(step, call.author);
        }
    }
}

fn credit(incident: &mut Incident, author: &Author) {
    incident.summary = format!("{}, by {author}", incident.summary);
    incident.author = Some(author.clone());
}

/// The author of a slew, or of a change of the TAI offset.
fn adjuster<'a>(
    evidence: &'a Evidence,
    incident: &Incident,
    during: Interval<Nanos>,
) -> Option<&'a Author> {
    let clock = match (incident.kind, incident.clock?) {
        (IncidentKind::Slew, Clock::Monotonic) => Clock::Realtime,
        (IncidentKind::Slew, clock @ Clock::Ptp(_)) | (IncidentKind::Step, clock @ Clock::Tai) => {
            clock
        }
        _ => return None,
    };
    let (act, author) = evidence.authors.adjusted_by(clock, during.max)?;
    // While the kernel works off an offset that it was given, it changes the rate by itself.
    let lately = Interval::between(during.min.plus(-SLEW_DELAY * 2), during.min);
    let mut history = evidence.state.slewing.0.iter();
    let working_off = history.rfind(|held| held.value && held.seen.overlaps(lately));
    let Some(held) = working_off.filter(|_| clock == Clock::Realtime) else {
        return (act.during.max.plus(SLEW_DELAY) >= during.min).then_some(author);
    };
    // So any program that adjusted the clock since that slew began may be the cause.
    let since = Interval::between(held.seen.min.plus(-SLEW_DELAY), during.max);
    let is_contested = evidence.authors.acts().any(|(other_act, other)| {
        other_act.clock == clock
            && !other_act.is_step()
            && other_act.during.overlaps(since)
            && other != author
    });
    (!is_contested).then_some(author)
}
