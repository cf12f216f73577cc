//! The `continuity` check's findings about jumps that nothing explains, and about a wall clock that
//! keeps being stepped. A *table* is a user's own list of readings, without the kernel's state.

use super::{fights::how_to_stop, largest, of_kind, unnamed_author};
use crate::{
    base::{Clock, Span, limits::HARDEST_STEERING, time::MICROSECOND, units},
    diagnosis::{
        check::{Advice, Outcome},
        report::{Code, Incident, IncidentKind, Severity},
    },
    evidence::{Evidence, fit::Change},
    recording::observation::Role,
};

/// A smaller jump only warns: a hypervisor can move its guest's clock by a few microseconds.
const SMALLEST_FAILING_JUMP: Span = Span(10 * MICROSECOND);
/// This many steps within [`REPEATING_WITHIN`] warn. A boot or a resume can bring two: a rough one,
/// and the daemon's.
const STEPS_THAT_REPEAT: usize = 3;
const REPEATING_WITHIN: Span = Span::from_secs(600);

/// Reports the largest jump of the counter or of a clock that cannot be set, or else the largest
/// change of rate that steering cannot explain.
pub fn unexplained(evidence: &Evidence, incidents: &[Incident], outcome: &mut Outcome) {
    let unsettable_steps = of_kind(incidents, IncidentKind::Step).filter(|incident| {
        incident
            .clock
            .is_some_and(|c| !c.can_be_stepped() && c != Clock::Perf)
    });
    let jumps = of_kind(incidents, IncidentKind::CounterJump).chain(unsettable_steps);
    let changes = (incidents.iter()).filter(|incident| is_beyond_steering(evidence, incident));
    let Some((jump, sentence)) = largest(jumps).or_else(|| largest(changes)) else {
        return;
    };
    let is_small = jump
        .size_ns
        .is_some_and(|ns| ns.abs() < SMALLEST_FAILING_JUMP);
    let severity = if is_small || evidence.start.estimated_brackets {
        Severity::Warn
    } else {
        Severity::Fail
    };
    let wrap = wrap_advice(evidence).filter(|_| !evidence.start.has_kernel_state());
    let (cause, next_step) = match &wrap {
        Some(advice) => ("The counter wrapped.", advice.as_str()),
        None => cause_of(evidence, jump),
    };
    let advice = Advice {
        evidence: sentence,
        cause,
        next_step,
    };
    outcome.find(
        severity,
        Code::UnexplainedJump,
        jump.summary.clone(),
        advice,
    );
    outcome.tie_to(jump);
}

/// Whether a table's clock changed its rate by more than from the slowest steering to the fastest.
pub fn is_beyond_steering(evidence: &Evidence, incident: &Incident) -> bool {
    let most = (1.0 + HARDEST_STEERING) / (1.0 - HARDEST_STEERING);
    let is_beyond = |ppb: f64| !(most.recip()..most).contains(&(1.0 + ppb / 1e9));
    incident.kind == IncidentKind::Slew
        && incident.size_ppb.is_some_and(is_beyond)
        && !evidence.start.has_kernel_state()
}

/// Returns the likely cause of a jump, and the next step.
fn cause_of(evidence: &Evidence, jump: &Incident) -> (&'static str, &'static str) {
    let host = &evidence.start.host;
    let fell_behind = jump
        .size_ns
        .is_some_and(|ns| ns < Span::ZERO && -ns <= jump.during().width());
    if !evidence.start.has_kernel_state() {
        if jump.kind == IncidentKind::Slew {
            (
                "No clock can be steered that hard, so the counter changed its frequency.",
                "Time by a counter that does not follow the CPU's speed or its power states.",
            )
        } else if jump.kind == IncidentKind::Step {
            (
                "Unknown. Nothing may set this clock, so the times may be on another.",
                "If they are wall times, give --clock realtime.",
            )
        } else {
            (
                "Unknown. A counter that is reset, stopped or wraps looks like this, and in a table so \
                 does a small step of the clock.",
                "If it wraps, give its width with --counter-bits, or the value with --counter-wrap.",
            )
        }
    } else if jump.kind == IncidentKind::Step {
        (
            "Nothing may set that clock, so the jump came from its clocksource.",
            "See the kernel log for that time.",
        )
    } else if !host.hypervisor.is_empty() {
        (
            "Unknown. This is a guest, and its host can move the counter, as at a migration or a \
             restore.",
            "Convert counter values segment by segment; ask the host's operator what happened then.",
        )
    } else if fell_behind && host.has_flag("tsc") && !host.has_flag("nonstop_tsc") {
        (
            "The counter stood still, and this CPU lacks nonstop_tsc: its TSC stops in deep idle \
             states.",
            "Do not time anything by the raw counter here, or limit the idle states.",
        )
    } else {
        (
            "Unknown. Nothing in the recording accounts for it.",
            "Convert counter values segment by segment, and report it with this recording.",
        )
    }
}

/// If every jump takes the counter back by the same power of two or round decimal, the counter
/// wraps there. Returns the advice to give the option that says so.
fn wrap_advice(evidence: &Evidence) -> Option<String> {
    const SIGNIFICANT_DIGITS: f64 = 3.0;
    let main = evidence.main()?;
    let segments = &main.fitted.models.first()?.segments;
    let highest = segments.iter().map(|segment| segment.counter_end).max()?;
    let longest = evidence.longest(main.clock)?;
    let tolerance_ns =
        4.0 * longest.bound_ns + longest.rate_bound_ppb() * main.fitted.period.as_secs_f64();
    let tolerance_ticks = tolerance_ns / longest.line.ns_per_tick();
    let lost = main
        .fitted
        .breaks
        .iter()
        .filter_map(|found| match found.change {
            Change::Jump { ticks, .. } => Some(ticks),
            _ => None,
        });
    let first = lost
        .clone()
        .next()
        .filter(|&ticks| ticks > 100.0 * tolerance_ticks)?;
    let place = 10f64.powf(first.log10().ceil() - SIGNIFICANT_DIGITS);
    let fits = |wrap: f64| {
        wrap > highest.0 as f64
            && lost
                .clone()
                .all(|ticks| (ticks - wrap).abs() <= tolerance_ticks)
    };
    let (bits, decimal) = (first.log2().round(), (first / place).round() * place);
    let option = if fits(bits.exp2()) {
        format!("--counter-bits {bits}")
    } else {
        fits(decimal).then(|| format!("--counter-wrap {decimal:.0}"))?
    };
    Some(format!("Give {option}."))
}

pub fn repeated_steps(evidence: &Evidence, incidents: &[Incident], outcome: &mut Outcome) {
    let steps: Vec<&Incident> = of_kind(incidents, IncidentKind::Step)
        .filter(|step| step.clock == Some(Clock::Realtime))
        .collect();
    let spans = steps.array_windows::<STEPS_THAT_REPEAT>();
    let closest = spans
        .map(|[first, .., last]| last.latest_ns - first.latest_ns)
        .min();
    let Some(closest) = closest.filter(|&span| span < REPEATING_WITHIN) else {
        return;
    };
    let sizes = steps.iter().filter_map(|step| step.size_ns);
    let total = sizes.fold(Span::ZERO, |sum, size| sum + size);
    let every = units::span(closest.as_f64() / (STEPS_THAT_REPEAT - 1) as f64);
    let count = (steps.iter()).fold(0_u64, |sum, step| sum.saturating_add(step.count));
    let authors = || steps.iter().filter_map(|step| step.author.as_ref());
    let busiest =
        authors().max_by_key(|&author| authors().filter(|&other| other == author).count());
    let (who, cause, next_step) = match busiest {
        Some(author) if author.role == Role::Daemon => (
            author.to_string(),
            format!("It is {author} that sets it, because it keeps finding a large offset."),
            "See its log and its sources, and whether this machine keeps being paused.".to_owned(),
        ),
        Some(author) => (
            author.to_string(),
            format!("It is {author} that sets it."),
            format!(
                "{} A time daemon keeps the clock right without steps.",
                how_to_stop(author)
            ),
        ),
        None => (
            "something".to_owned(),
            unnamed_author(evidence),
            "Look for a second time daemon, a guest agent or a timed job.".to_owned(),
        ),
    };
    let advice = Advice {
        evidence: format!(
            "The wall clock was set {} times, as often as every {every}, by {} in all.",
            units::count(count),
            units::signed(&units::ns(total))
        ),
        cause: &cause,
        next_step: &next_step,
    };
    let summary = format!("{who} keeps setting the wall clock");
    outcome.find(Severity::Warn, Code::RepeatedSteps, summary, advice);
    if let Some((step, _)) = largest(steps.into_iter()) {
        outcome.tie_to(step);
    }
}
