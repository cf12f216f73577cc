//! The `continuity` check: did anything jump that a suspend or a requested step does not explain?
//!
//! It turns the *incidents* that `timeline` found, such as steps, suspends and changes of
//! clocksource, into findings.

mod clocksource;
mod fights;
mod jumps;
mod logged;
mod notes;

pub use self::logged::check_log;
use super::{Outcome, Soundness};
use crate::{
    base::{Clock, Span, units},
    diagnosis::report::{Incident, IncidentKind, ReferenceOffset},
    evidence::Evidence,
    recording::observation::Hooks,
};

pub fn check(
    evidence: &Evidence,
    incidents: &[Incident],
    references: &[ReferenceOffset],
    soundness: Soundness,
) -> Outcome {
    if evidence.models.is_empty() {
        return Outcome::unavailable("no model to judge");
    }
    let mut outcome = Outcome::pass(match incidents.len() {
        0 => "no jump, step or suspend".to_owned(),
        count => format!(
            "{}, no unexplained jump",
            units::plural(count as u64, "event")
        ),
    });
    let omitted: u64 = evidence
        .clocks
        .iter()
        .filter(|sampled| sampled.clock != Clock::TraceLocal)
        .map(|sampled| sampled.fitted.omitted_breaks)
        .sum();
    if omitted > 0 {
        outcome.detail(format!(
            "{} not listed",
            units::plural(omitted, "further break")
        ));
    }
    jumps::unexplained(evidence, incidents, &mut outcome);
    if !fights::find(evidence, incidents, &mut outcome) {
        jumps::repeated_steps(evidence, incidents, &mut outcome);
    }
    clocksource::switches(evidence, incidents, soundness, &mut outcome);
    notes::explained(evidence, incidents, references, &mut outcome);
    if !super::has_neighbours(evidence) {
        outcome.withdraw("too few samples to show a jump".to_owned());
    }
    outcome
}

/// Says why the program that stepped the clock is not known.
fn unnamed_author(evidence: &Evidence) -> String {
    match &evidence.start.hooks {
        Some(Hooks::KernelFunctions) => {
            "Unknown. The hooks saw no call that set the clock.".to_owned()
        }
        Some(Hooks::SystemCalls) => {
            "No system call of a 64-bit program set the clock, so a driver \
                                     in the kernel or a 32-bit program did."
                .to_owned()
        }
        Some(Hooks::None { reason }) => {
            format!("A program set the clock. Its name was not watched for: {reason}.")
        }
        None => "A program set the clock. The recording does not show which.".to_owned(),
    }
}

fn of_kind(incidents: &[Incident], kind: IncidentKind) -> impl Iterator<Item = &Incident> {
    incidents
        .iter()
        .filter(move |incident| incident.kind == kind)
}

/// The largest of some events, and a sentence about it that counts the rest.
fn largest<'a>(incidents: impl Iterator<Item = &'a Incident>) -> Option<(&'a Incident, String)> {
    let incidents: Vec<&Incident> = incidents.collect();
    let size = |incident: &Incident| {
        incident
            .size_ns
            .map_or(incident.size_ppb.unwrap_or(0.0), Span::as_f64)
            .abs()
    };
    let largest = *incidents
        .iter()
        .rev()
        .max_by(|a, b| size(a).total_cmp(&size(b)))?;
    let when = largest.when();
    let others = if incidents.len() > 1 {
        format!(" (one of {} such events)", incidents.len())
    } else {
        String::new()
    };
    Some((largest, format!("{when}: {}{others}.", largest.summary)))
}
