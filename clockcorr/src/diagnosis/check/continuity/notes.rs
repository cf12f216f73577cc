//! Events that are no fault, and still affect timestamps.

use super::{largest, of_kind};
use crate::{
    base::Clock,
    diagnosis::{
        check::{Advice, Outcome, rate},
        report::{Explanation, Incident, IncidentKind},
    },
    evidence::{Evidence, Oscillator},
};

pub fn explained(evidence: &Evidence, incidents: &[Incident], outcome: &mut Outcome) {
    let mut inform = |found: Option<(&Incident, String)>, cause: &str, next_step: &str| {
        if let Some((event, evidence)) = found {
            outcome.inform(Advice {
                evidence,
                cause,
                next_step,
            });
            outcome.tie_to(event);
        }
    };
    let of = |kind| of_kind(incidents, kind);
    inform(
        largest(of(IncidentKind::Suspend).filter(|suspend| suspend.size_ns.is_some())),
        "The machine slept. MONOTONIC and BPF times stand still meanwhile; BOOTTIME and REALTIME go on.",
        "Use bpf_ktime_get_boot_ns or BOOTTIME for times that must count the sleep.",
    );
    inform(
        largest(of(IncidentKind::Suspend).filter(|suspend| suspend.size_ns.is_none())),
        "The kernel began to suspend, which holds up every program. No clock shows that it slept.",
        "See the kernel log for that time.",
    );

    let is_servers = |step: &&Incident| step.clock.is_some_and(Clock::is_server);
    let steps = of(IncidentKind::Step).filter(|step| !is_servers(step));
    let step = largest(steps.filter(|step| step.clock.is_some_and(Clock::can_be_stepped)));
    let (cause, next_step) = step
        .as_ref()
        .map(|(step, _)| of_step(evidence, step))
        .unwrap_or_default();
    inform(step, cause, next_step);

    let step = largest(of(IncidentKind::Step).filter(is_servers));
    let (cause, next_step) = step
        .as_ref()
        .map(|(step, _)| of_step(evidence, step))
        .unwrap_or_default();
    inform(step, cause, next_step);

    let slew = largest(incidents.iter().filter(|incident| incident.is_large_slew()));
    let (cause, next_step) = slew
        .as_ref()
        .map(|(slew, _)| of_slew(evidence, slew))
        .unwrap_or_default();
    inform(slew, cause, next_step);

    if evidence.start.has_kernel_state() {
        inform(
            largest(of(IncidentKind::Gap).filter(|gap| gap.explanation == Explanation::Unknown)),
            "Unknown. The machine or this process was paused, or the counter jumped and took every \
             clock with it.",
            &how_to_tell_a_pause(evidence),
        );
    }
    inform(
        largest(of(IncidentKind::CpuOffline).chain(of(IncidentKind::CpuOnline))),
        "CPU hotplug. A CPU's perf events die with it; clockcorr opens its own again.",
        "Restart any other per-CPU profiler that was running.",
    );
}

fn of_step(evidence: &Evidence, step: &Incident) -> (&'static str, &'static str) {
    const SEE_LOG: &str = "If nobody meant to, see the time daemon's log.";
    match step.clock {
        Some(Clock::Server(_)) if step.explanation == Explanation::LeapSecond => (
            "A leap second: it was one second, and the server had announced it.",
            "Times in that second are refused.",
        ),
        _ if step.explanation == Explanation::LeapSecond => (
            "A leap second: it was one second, at midnight UTC.",
            "Use TAI or MONOTONIC for times across it.",
        ),
        Some(Clock::Tai) if evidence.start.has_kernel_state() => {
            ("A program set the kernel's TAI offset.", SEE_LOG)
        }
        Some(Clock::Ptp(_)) => ("A program set the clock, or its driver reset it.", SEE_LOG),
        Some(Clock::Server(_)) => (
            "Unknown. The server's clock was corrected, or this machine's counter stood still or \
             jumped with all its clocks, as when a guest is paused.",
            "See the server's log. Times at the step are refused.",
        ),
        _ => ("A program set the clock.", SEE_LOG),
    }
}

fn of_slew(evidence: &Evidence, slew: &Incident) -> (&'static str, &'static str) {
    const USE_RAW: &str = "For durations that must not be steered, use MONOTONIC_RAW.";
    if slew.explanation == Explanation::Timekeeping {
        (
            "A time daemon steered the clock to keep it on time.",
            USE_RAW,
        )
    } else if slew.clock == Some(Clock::Monotonic) && evidence.state.steering.is_active() {
        ("A program steered the clock through adjtimex.", USE_RAW)
    } else {
        (
            "Unknown. The clock was steered, or it or the counter changed its rate.",
            "Convert segment by segment; one rate does not hold throughout.",
        )
    }
}

fn how_to_tell_a_pause(evidence: &Evidence) -> String {
    let mut timers = evidence.start.host.clocksources.iter();
    let timer = timers.find(|name| Oscillator::of(name) == Oscillator::Independent);
    match (rate::unsampled_ptp_clock(evidence), timer) {
        (Some(name), _) => format!("To tell these apart, record with --ptp /dev/{name}."),
        (None, Some(name)) => format!("To tell these apart, record on clocksource {name}."),
        (None, None) => {
            "Compare that time with the logs of another machine, or of the host.".to_owned()
        }
    }
}
