//! The `read_cost` check: is `clock_gettime` fast, and if not, which clocksource would be?

use super::{Advice, Outcome, Soundness};
use crate::{
    base::{Span, units},
    diagnosis::report::{Code, Severity},
    evidence::{Distrust, Evidence, LogEntry, Oscillator},
};

/// A system call that takes no longer than this gives no warning. The vDSO takes 15 to 50 ns.
const SLOWEST_HARMLESS: Span = Span(100);
/// The clocksources that the vDSO can read, the best first.
const FAST_CLOCKSOURCES: [&str; 4] = [
    "tsc",
    "arch_sys_counter",
    "hyperv_clocksource_tsc_page",
    "kvm-clock",
];
const SWITCH: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";

pub fn check(evidence: &Evidence, soundness: Soundness) -> Outcome {
    let state = &evidence.state;
    let (Some(clocksource), Some(cost)) = (state.clocksource.last(), state.read_cost.typical())
    else {
        return Outcome::unavailable("the clocksource could not be read");
    };
    // The vDSO reads no timer that lies outside the CPU.
    let is_a_timer = Oscillator::of(clocksource) == Oscillator::Independent;
    let enters_kernel = (state.read_cost.enters_kernel).or(is_a_timer.then_some(true));
    let route = match enters_kernel {
        Some(true) => ", and is a system call",
        Some(false) => ", without a system call",
        None => "",
    };
    let cost_ns = units::count(cost.0.unsigned_abs());
    let measured = format!("a read takes {cost_ns} ns{route}");
    let mut outcome = Outcome::pass(measured.clone());

    let (summary, found) = if state.resolution() >= Span::MILLISECOND {
        (
            format!("the clock moves only at timer interrupts, on clocksource {clocksource}"),
            format!(
                "On clocksource {clocksource} the clock moves in steps of 1 to 10 ms, and falls \
                 behind whenever a timer interrupt is lost."
            ),
        )
    } else if enters_kernel == Some(true) && cost > SLOWEST_HARMLESS {
        (
            format!("reading the clock is slow: {cost_ns} ns on clocksource {clocksource}"),
            format!(
                "On clocksource {clocksource}, {measured}. A fast clocksource needs no system \
                 call, and usually takes under 50 ns."
            ),
        )
    } else {
        return outcome;
    };
    let (cause, mut next_step) = cause_and_remedy(evidence, clocksource, soundness);
    if soundness == Soundness::Faulty {
        next_step = format!(
            "Stay on {clocksource} for now, because the counter is faulty. {}",
            platform_advice(evidence)
        );
    }
    let advice = Advice {
        evidence: found,
        cause: &cause,
        next_step: &next_step,
    };
    outcome.find(Severity::Warn, Code::SlowClockRead, summary, advice);
    outcome
}

/// Returns why the kernel is on this clocksource, and how to get a faster one.
fn cause_and_remedy(
    evidence: &Evidence,
    clocksource: &str,
    soundness: Soundness,
) -> (String, String) {
    let host = &evidence.start.host;
    let forces_it = |option: &&String| {
        ["tsc=unstable", "notsc"].contains(&option.as_str())
            || option.strip_prefix("clocksource=") == Some(clocksource)
    };
    if let Some(option) = host.boot_options.iter().find(forces_it) {
        return (
            format!("The boot option {option} chose it."),
            "Remove that option from the kernel's command line, and reboot.".to_owned(),
        );
    }
    let verdict = (evidence.log.iter()).rfind(|entry| entry.distrust().is_some());
    let is_usable = |name: &&str| {
        let is_offered = host.clocksources.iter().any(|offered| offered == name);
        is_offered && *name != clocksource && (*name != "tsc" || verdict.is_none())
    };
    let cause = match verdict {
        Some(verdict) => format!("The kernel fell back to it after {}.", verdict.plain),
        None if FAST_CLOCKSOURCES.contains(&clocksource) => format!(
            "The kernel keeps the vDSO from reading {clocksource} here, as it does where the host \
             does not call the counter stable, or where the CPU has a timer erratum."
        ),
        None if evidence.state.clocksource.0.len() > 1 => {
            "The clocksource was changed during the run.".to_owned()
        }
        None => "Unknown. A program chose it, or the kernel found no better one.".to_owned(),
    };
    let remedy = match FAST_CLOCKSOURCES.into_iter().find(is_usable) {
        Some(fast) => format!(
            "The kernel also offers {fast}. Write that name to {SWITCH}, or boot with \
             clocksource={fast}."
        ),
        None => without_a_fast_one(evidence, verdict, soundness),
    };
    (cause, remedy)
}

/// The advice when only the host or the firmware can provide a better counter.
fn platform_advice(evidence: &Evidence) -> &'static str {
    if evidence.is_guest() {
        "Ask the host's operator for a stable, invariant counter, or for a paravirtual clock such \
         as kvm-clock."
    } else {
        "Look for a firmware update."
    }
}

fn without_a_fast_one(
    evidence: &Evidence,
    verdict: Option<&LogEntry>,
    soundness: Soundness,
) -> String {
    let platform_advice = platform_advice(evidence);
    match verdict.and_then(LogEntry::distrust) {
        Some(Distrust::Watchdog(_)) => {
            format!("A reboot brings the TSC back. If it is dropped again: {platform_advice}")
        }
        Some(Distrust::Policy) if soundness == Soundness::Sound => format!(
            "{platform_advice} In this run the TSC was in step and free of jumps. If a long \
             `clockcorr watch` agrees, the boot option tsc=reliable overrules the kernel."
        ),
        _ => platform_advice.to_owned(),
    }
}
