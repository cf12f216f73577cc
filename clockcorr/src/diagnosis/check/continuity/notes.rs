//! The `continuity` check's notes on events that are no fault, but affect timestamps: suspends,
//! pauses, steps, slews, gaps and CPU hotplug. The largest event of each kind gets a note.

use super::{jumps::is_beyond_steering, largest, of_kind, unnamed_author};
use crate::{
    base::{Clock, units},
    diagnosis::{
        check::{Advice, Outcome, WATCH_FOR_STEPS, rate},
        report::{Code, Explanation, Incident, IncidentKind, ReferenceKind, ReferenceOffset},
    },
    evidence::{Evidence, Oscillator},
    recording::observation::Role,
};

/// The likely cause of an event, and the next step.
type CauseAndStep = (String, String);

fn advise(cause: &str, next_step: &str) -> CauseAndStep {
    (cause.to_owned(), next_step.to_owned())
}

pub fn explained(
    evidence: &Evidence,
    incidents: &[Incident],
    references: &[ReferenceOffset],
    outcome: &mut Outcome,
) {
    let mut inform =
        |code, found: Option<(&Incident, String)>, read: &dyn Fn(&Incident) -> CauseAndStep| {
            if let Some((event, evidence)) = found {
                let (cause, next_step) = read(event);
                let advice = Advice {
                    evidence,
                    cause: &cause,
                    next_step: &next_step,
                };
                outcome.inform(code, advice);
                outcome.tie_to(event);
            }
        };
    let of = |kind| of_kind(incidents, kind);
    let (slept, tried): (Vec<_>, Vec<_>) =
        of(IncidentKind::Suspend).partition(|suspend| suspend.size_ns.is_some());
    inform(Code::Suspend, largest(slept.into_iter()), &of_suspend);
    inform(Code::Suspend, largest(tried.into_iter()), &of_suspend);
    let of_standstill = |stop: &Incident| of_vm_stop(stop, references);
    inform(
        Code::VmPause,
        largest(of(IncidentKind::VmPause)),
        &of_standstill,
    );
    inform(
        Code::VmRestore,
        largest(of(IncidentKind::VmRestore)),
        &of_standstill,
    );

    let steps = of(IncidentKind::Step).filter(|step| step.clock.is_some_and(Clock::can_be_stepped));
    let (servers, local): (Vec<_>, Vec<_>) =
        steps.partition(|step| step.clock.is_some_and(Clock::is_server));
    let of_step = |step: &Incident| of_step(evidence, step);
    inform(Code::Step, largest(local.into_iter()), &of_step);
    inform(Code::ServerStep, largest(servers.into_iter()), &of_step);

    let is_slew =
        |incident: &&Incident| incident.is_large_slew() && !is_beyond_steering(evidence, incident);
    let slew = largest(incidents.iter().filter(is_slew));
    inform(Code::Slew, slew, &|slew| of_slew(evidence, slew));

    let gaps = of(IncidentKind::Gap).filter(|gap| gap.explanation == Explanation::Unknown);
    let gap = largest(gaps).filter(|_| evidence.start.has_kernel_state());
    inform(Code::Gap, gap, &|_| {
        advise(
            "Unknown. The machine or this process was paused, or the counter jumped and took every \
             clock with it.",
            &how_to_tell_a_pause(evidence),
        )
    });
    let hotplug = largest(of(IncidentKind::CpuOffline).chain(of(IncidentKind::CpuOnline)));
    inform(Code::CpuHotplug, hotplug, &|_| {
        advise(
            "CPU hotplug. A CPU's perf events die with it; clockcorr opens its own again.",
            "Restart any other per-CPU profiler that was running.",
        )
    });
}

fn of_suspend(suspend: &Incident) -> CauseAndStep {
    match suspend.size_ns {
        Some(_) => advise(
            "The machine slept. MONOTONIC and BPF times stand still meanwhile; BOOTTIME and REALTIME go on.",
            "Use bpf_ktime_get_boot_ns or BOOTTIME for times that must count the sleep.",
        ),
        None => advise(
            "The kernel began to suspend, which holds up every program. No clock shows that it slept.",
            "See the kernel log for that time.",
        ),
    }
}

fn of_vm_stop(stop: &Incident, references: &[ReferenceOffset]) -> CauseAndStep {
    let cause = if stop.kind == IncidentKind::VmRestore {
        "The kernel logged a fork of the virtual machine. No clock in a guest need count the time \
         for which its snapshot was stored."
    } else {
        "A clock outside the guest went on while all those inside stood still. A step of the \
         host's own clock would look the same."
    };
    let next_step = match references
        .iter()
        .find(|reference| reference.kind != ReferenceKind::Ptp)
    {
        Some(best) if best.agrees => {
            let within = units::ns(best.greatest_distance());
            format!("Nothing for now: the wall clock is within {within} of {best}.")
        }
        Some(_) => "Have a time daemon or the hypervisor's agent step the wall clock afterwards."
            .to_owned(),
        None => "To see whether the wall clock is right now, record with --ntp HOST.".to_owned(),
    };
    (cause.to_owned(), next_step)
}

fn of_step(evidence: &Evidence, step: &Incident) -> CauseAndStep {
    const SEE_LOG: &str = "If nobody meant to, see the time daemon's log.";
    let is_live = evidence.start.has_kernel_state();
    match (step.clock, &step.author) {
        (Some(Clock::Server(_)), _) if step.explanation == Explanation::LeapSecond => advise(
            "A leap second: it was one second, and the server had announced it.",
            "Times in that second are refused.",
        ),
        _ if step.explanation == Explanation::LeapSecond => advise(
            "A leap second: it was one second, at midnight UTC.",
            "Use TAI or MONOTONIC for times across it.",
        ),
        (Some(Clock::Tai), _) if is_live => {
            advise("A program set the kernel's TAI offset.", SEE_LOG)
        }
        (Some(Clock::Server(_)), _) => advise(
            "Unknown. The server's clock was corrected, or this machine's counter stood still or \
             jumped with all its clocks, as when a guest is paused.",
            "See the server's log. Times at the step are refused.",
        ),
        (_, Some(author)) => advise(
            &format!("It was {author} that set the clock."),
            WATCH_FOR_STEPS,
        ),
        (Some(Clock::Ptp(_)), _) => {
            advise("A program set the clock, or its driver reset it.", SEE_LOG)
        }
        _ if is_live => advise(&unnamed_author(evidence), WATCH_FOR_STEPS),
        _ => advise("A program set the clock.", SEE_LOG),
    }
}

fn of_slew(evidence: &Evidence, slew: &Incident) -> CauseAndStep {
    const USE_RAW: &str = "For durations that must not be steered, use MONOTONIC_RAW.";
    let is_steered = slew.clock == Some(Clock::Monotonic) && evidence.state.steering.is_active();
    let may_be_a_daemon = (slew.author.as_ref()).is_none_or(|author| author.role != Role::Tool);
    if slew.explanation == Explanation::Timekeeping && may_be_a_daemon {
        advise(
            "A time daemon steered the clock to keep it on time.",
            USE_RAW,
        )
    } else if is_steered || slew.author.is_some() {
        advise("A program steered the clock through adjtimex.", USE_RAW)
    } else {
        advise(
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
