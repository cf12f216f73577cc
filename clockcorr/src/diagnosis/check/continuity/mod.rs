//! Did anything jump that a suspend or a requested step does not explain?

use super::{Advice, Outcome, Root};
use crate::{
    base::{Clock, Span, time::MICROSECOND, units},
    diagnosis::report::{Explanation, Incident, IncidentKind, Severity},
    evidence::{Evidence, LogMeaning, fit::Change},
};

/// A hypervisor that refreshes its guest's clock can move it by a few microseconds.
const SMALLEST_FAILING_JUMP: Span = Span(10 * MICROSECOND);

pub fn check(evidence: &Evidence, incidents: &[Incident], counter_is_sound: bool) -> Outcome {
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
        .map(|sampled| sampled.fitted.omitted_breaks)
        .sum();
    if omitted > 0 {
        outcome.detail(format!(
            "{} not listed",
            units::plural(omitted, "further break")
        ));
    }
    jumps(evidence, incidents, &mut outcome);
    clocksource(
        evidence,
        of_kind(incidents, IncidentKind::Clocksource),
        counter_is_sound,
        &mut outcome,
    );

    explained(evidence, incidents, &mut outcome);
    outcome
}

fn jumps(evidence: &Evidence, incidents: &[Incident], outcome: &mut Outcome) {
    let is_table = !evidence.start.has_kernel_state();
    let unsettable_steps = of_kind(incidents, IncidentKind::Step).filter(|incident| {
        incident
            .clock
            .is_some_and(|c| !c.can_be_stepped() && c != Clock::Perf)
    });
    if let Some((jump, told)) =
        largest(of_kind(incidents, IncidentKind::CounterJump).chain(unsettable_steps))
    {
        let is_small = jump
            .size_ns
            .is_some_and(|ns| ns.abs() < SMALLEST_FAILING_JUMP);
        let severity = if is_small || evidence.start.estimated_brackets {
            Severity::Warn
        } else {
            Severity::Fail
        };
        let wrap = wrap_advice(evidence).filter(|_| is_table);
        let (cause, next_step) = if let Some(advice) = &wrap {
            ("The counter wrapped.", advice.as_str())
        } else if jump.kind == IncidentKind::Step {
            (
                "A clock that nothing may set has jumped: its clocksource misbehaved.",
                "See the kernel log, and try another clocksource.",
            )
        } else if is_table {
            (
                "The counter was reset or stopped, or it wrapped.",
                "If it wraps, give its width with --counter-bits, or the value with \
 --counter-wrap.",
            )
        } else {
            (
                "A migration, a restore or firmware moved the counter, or it stopped in an idle \
                 state.",
                "Convert counter values segment by segment; ask the host's operator what happened \
                 then.",
            )
        };
        outcome.find(
            severity,
            Root::Disorder,
            jump.summary.clone(),
            Advice {
                evidence: told,
                cause,
                next_step,
            },
        );
    }
}

/// If every jump takes the counter back by one round number, the option that undoes them.
fn wrap_advice(evidence: &Evidence) -> Option<String> {
    const SIGNIFICANT_DIGITS: f64 = 3.0;
    let main = evidence.main()?;
    let segments = &main.fitted.models.first()?.segments;
    let highest = segments.iter().map(|segment| segment.counter_end).max()?;
    let longest = evidence.longest(main.clock)?;
    let unsure_ns =
        4.0 * longest.bound_ns + longest.rate_bound_ppb() * main.fitted.period.as_secs_f64();
    let unsure = unsure_ns / longest.line.ns_per_tick();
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
        .filter(|&ticks| ticks > 100.0 * unsure)?;
    let place = 10f64.powf(first.log10().ceil() - SIGNIFICANT_DIGITS);
    let fits = |wrap: f64| {
        wrap > highest.0 as f64 && lost.clone().all(|ticks| (ticks - wrap).abs() <= unsure)
    };
    let (bits, decimal) = (first.log2().round(), (first / place).round() * place);
    let option = if fits(bits.exp2()) {
        format!("--counter-bits {bits}")
    } else {
        fits(decimal).then(|| format!("--counter-wrap {decimal:.0}"))?
    };
    Some(format!("Give {option}."))
}

/// Notes what is no fault, and still affects timestamps.
fn explained(evidence: &Evidence, incidents: &[Incident], outcome: &mut Outcome) {
    let is_table = !evidence.start.has_kernel_state();
    let mut inform =
        |incidents: &mut dyn Iterator<Item = &Incident>, cause: &str, next_step: &str| {
            if let Some((_, evidence)) = largest(incidents) {
                outcome.inform(Advice {
                    evidence,
                    cause,
                    next_step,
                });
            }
        };
    inform(
        &mut of_kind(incidents, IncidentKind::Suspend),
        "The machine slept. MONOTONIC, BPF and perf times stand still meanwhile; BOOTTIME and \
         REALTIME go on.",
        "Use bpf_ktime_get_boot_ns or BOOTTIME for times that must count the sleep.",
    );
    inform(
        &mut of_kind(incidents, IncidentKind::Step)
            .filter(|incident| incident.clock.is_some_and(Clock::can_be_stepped)),
        "A program set the clock, or a leap second passed.",
        "If nobody meant to, see the time daemon's log.",
    );
    inform(
        &mut of_kind(incidents, IncidentKind::Slew).filter(|incident| incident.is_notable()),
        if is_table {
            "The clock was steered, or the counter changed its rate."
        } else {
            "A time daemon or adjtimex steered the clock."
        },
        "For durations that must not be steered, use MONOTONIC_RAW.",
    );
    inform(
        &mut of_kind(incidents, IncidentKind::Gap)
            .filter(|incident| incident.explanation == Explanation::Unknown && !is_table),
        "Unknown. The machine or this process was paused, or the counter jumped and took every \
         clock with it.",
        "To tell these apart, record with --ptp or on another clocksource.",
    );
    inform(
        &mut of_kind(incidents, IncidentKind::CpuOffline)
            .chain(of_kind(incidents, IncidentKind::CpuOnline)),
        "CPU hotplug. A CPU's perf events die with it; clockcorr opens its own again.",
        "Restart any other per-CPU profiler that was running.",
    );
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
    let when = if largest.latest_ns < Span::ZERO {
        format!("{} before the run", units::ns(-largest.latest_ns))
    } else {
        format!("At {}", units::ns(largest.latest_ns))
    };
    let others = if incidents.len() > 1 {
        format!(" (one of {} such events)", incidents.len())
    } else {
        String::new()
    };
    Some((largest, format!("{when}: {}{others}.", largest.summary)))
}

fn clocksource<'a>(
    evidence: &Evidence,
    incidents: impl Iterator<Item = &'a Incident>,
    counter_is_sound: bool,
    outcome: &mut Outcome,
) {
    let Some((incident, told)) =
        largest(incidents.filter(|incident| incident.explanation != Explanation::EveryBoot))
    else {
        return;
    };
    let current = evidence
        .state
        .clocksource
        .last()
        .map_or("another clocksource", String::as_str);
    if !evidence
        .log
        .iter()
        .any(|entry| entry.meaning == LogMeaning::Distrusted)
    {
        return outcome.find(
            Severity::Warn,
            Root::Own,
            incident.summary.clone(),
            Advice {
                evidence: told,
                cause: "Something wrote to current_clocksource, or the kernel switched for a \
                        reason that was not logged or not readable.",
                next_step: "If nobody meant to, see the kernel log. Reading the time may now be \
                            much slower.",
            },
        );
    }
    let jumps = evidence.main().is_some_and(|main| {
        main.fitted
            .breaks
            .iter()
            .any(crate::evidence::fit::Break::is_jump)
    });
    let (cause, next_step) = if counter_is_sound && !jumps {
        (
            "In this run the counter was in step and free of jumps, so the fault is passing, or \
             lay with the watchdog's own clock.",
            "Run `clockcorr watch` to catch it happening before you boot with tsc=reliable.",
        )
    } else {
        (
            "This run does not show the counter to be sound now.",
            "Leave the kernel on the clocksource that it chose.",
        )
    };
    let summary = format!("the kernel gave up on the counter; now on {current}");
    outcome.find(
        Severity::Warn,
        Root::Disorder,
        summary,
        Advice {
            evidence: told,
            cause,
            next_step,
        },
    );
}
