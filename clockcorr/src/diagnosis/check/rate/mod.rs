//! The `rate` check: does the counter run at the frequency that the kernel or the user declares?
//!
//! Only an independent oscillator can tell. `references` measures the counter against each one, and
//! `votes` decides between them. `devices` and `servers` report faults of the references
//! themselves.

mod devices;
mod references;
mod servers;
mod votes;

pub use self::{references::Kind, votes::CounterRate};
use self::{references::Reference, votes::Votes};
use super::{Advice, Outcome};
use crate::{
    base::units,
    diagnosis::report::{Code, Severity},
    evidence::{Evidence, Oscillator},
    recording::observation::Declared,
};

/// A rate error above this warns. Ordinary crystals are specified to 100 ppm each, so two healthy
/// ones can be this far apart.
pub const WARN_PPB: f64 = 200_000.0;
/// A rate error above this fails. NTP can correct 500 ppm through `freq`, and daemons stop just
/// short.
const FAIL_PPB: f64 = 498_000.0;

/// How grave a proven rate difference between two oscillators is; `None` if it is healthy.
pub fn severity(ppb: f64) -> Option<Severity> {
    if ppb > FAIL_PPB {
        Some(Severity::Fail)
    } else {
        (ppb > WARN_PPB).then_some(Severity::Warn)
    }
}

/// Also returns the conclusion about the counter, which other checks build on.
pub fn check(evidence: &Evidence) -> (Outcome, CounterRate) {
    let (mut outcome, counter) = match &evidence.declared {
        Some(declared) => compare(evidence, &Votes::of(evidence, declared)),
        None => (
            Outcome::unavailable("no frequency is declared for the counter"),
            CounterRate::Unknown,
        ),
    };
    devices::describe(evidence, &mut outcome);
    servers::describe(evidence, &mut outcome);
    (outcome, counter)
}

fn compare(evidence: &Evidence, votes: &Votes) -> (Outcome, CounterRate) {
    let counter = votes.counter();
    let mut outcome = match &counter {
        CounterRate::Right(best) | CounterRate::Wrong(best) => {
            Outcome::pass(format!("counter is {}", votes.describe(best)))
        }
        CounterRate::Unknown => Outcome::unavailable(why_unknown(evidence, votes)),
    };
    if !votes.references.is_empty() {
        let Declared { hz, source } = votes.declared;
        outcome.detail(format!("{} is declared by {source}", units::megahertz(*hz)));
    }
    for reference in &votes.references {
        let (said, within) = (votes.describe(reference), units::rate(reference.bound_ppb));
        outcome.detail(format!("the counter is {said}, to within {within}"));
    }
    match &counter {
        CounterRate::Wrong(best) => wrong_counter(evidence, votes, best, &mut outcome),
        CounterRate::Right(best) => {
            // The `ntp` check reports a daemon that is outvoted.
            for odd in votes.dissenting().filter(|odd| odd.kind != Kind::Daemon) {
                outvoted(votes, odd, best, &mut outcome);
            }
        }
        CounterRate::Unknown => {}
    }
    (outcome, counter)
}

fn why_unknown(evidence: &Evidence, votes: &Votes) -> String {
    let of_kind = |kind| {
        votes
            .references
            .iter()
            .find(|reference| reference.kind == kind)
    };
    let clocksource = evidence.state.clocksource.last();
    let runs_on_counter = |name: &&String| {
        matches!(
            Oscillator::of(name),
            Oscillator::Counter | Oscillator::Paravirtual
        )
    };
    let is_reading_rtc = evidence.start.rtc.is_some() && evidence.rtc.given_up.is_none();
    let reason = if let Some(timer) = of_kind(Kind::Calibrator) {
        format!(
            "cannot compare with {}, which calibrated the counter",
            timer.name
        )
    } else if of_kind(Kind::Chosen).is_some() {
        return "too short a run to judge the rate".to_owned();
    } else if let Some(server) = evidence.start.servers.first() {
        return format!("{} gave too few steady times for a rate", server.clock);
    } else if let Some(name) = clocksource.filter(runs_on_counter) {
        format!("no clock to compare {name} with")
    } else {
        "no independent oscillator was measured".to_owned()
    };
    match unsampled_ptp_clock(evidence) {
        _ if evidence.rtc.is_unsteady() => format!("{reason}; rtc kept no steady rate"),
        _ if is_reading_rtc => format!("{reason}; rtc needs a longer run"),
        Some(name) => format!("{reason}; try --ptp /dev/{name}"),
        None if evidence.start.has_kernel_state() => format!("{reason}; try --ntp"),
        None => reason,
    }
}

/// The name of a PTP clock that the machine has, and that was not sampled.
pub fn unsampled_ptp_clock(evidence: &Evidence) -> Option<&String> {
    let start = &evidence.start;
    let is_sampled = |name: &str| {
        start
            .devices
            .iter()
            .any(|device| device.clock.to_string() == name)
    };
    start
        .host
        .ptp_clocks
        .iter()
        .flatten()
        .find(|name| !is_sampled(name))
}

fn wrong_counter(evidence: &Evidence, votes: &Votes, best: &Reference, outcome: &mut Outcome) {
    let Some(severity) = votes.severity(best) else {
        return;
    };
    let (origin, remedy) = origin(evidence, votes.declared);
    let others: Vec<&str> = (votes.dissenting_with(best))
        .filter(|other| other.name != best.name)
        .map(|other| other.name.as_str())
        .collect();
    let support = if !others.is_empty() {
        format!("It is also wrong against {}.", others.join(" and "))
    } else if best.kind == Kind::Daemon {
        "The daemon is synchronised and corrects it steadily, so the counter is wrong unless the \
         daemon's source is."
            .to_owned()
    } else {
        format!(
            "One comparison cannot prove that {} is not the wrong one.",
            best.name
        )
    };
    let confirm = match unsampled_ptp_clock(evidence) {
        Some(name) if others.is_empty() => format!("Confirm it with --ptp /dev/{name}. "),
        _ => String::new(),
    };
    let per_day = units::ns_per_day(best.error_ppb(votes.declared.hz)).abs();
    let advice = Advice {
        evidence: format!(
            "The counter is {} ({} a day): {} measured, {} declared by {}.",
            votes.describe(best),
            units::span(per_day),
            units::megahertz(best.hz),
            units::megahertz(votes.declared.hz),
            votes.declared.source,
        ),
        cause: &format!("{origin} {support}"),
        next_step: &format!("{confirm}{remedy}"),
    };
    let summary = outcome.summary.clone();
    outcome.find(severity, Code::WrongFrequency, summary, advice);
}

/// Where the declared frequency came from, and how to correct it there.
fn origin(evidence: &Evidence, declared: &Declared) -> (String, &'static str) {
    /// The relative difference within which two frequencies are the same: `tsc_khz` is in whole
    /// kHz.
    const SAME: f64 = 2e-6;
    let host = &evidence.start.host;
    let is_declared = |hz: f64| (hz / declared.hz - 1.0).abs() < SAME;
    let option = host.boot_option("tsc_early_khz");
    if let Some(khz) = option.filter(|khz| khz.parse().is_ok_and(|khz: f64| is_declared(khz * 1e3)))
    {
        return (
            format!(
                "The boot option tsc_early_khz={khz} set that frequency, in place of a calibration."
            ),
            "Remove or correct the option.",
        );
    }
    let stated = host
        .declared
        .as_ref()
        .filter(|stated| is_declared(stated.hz));
    let is_relayed = evidence
        .state
        .pvclock
        .last()
        .is_some_and(|pvclock| is_declared(pvclock.hz()));
    if !evidence.start.has_kernel_state() {
        (
            "The counter does not run at the frequency that --counter-hz states.".to_owned(),
            "Check it against the device's data sheet.",
        )
    } else if is_relayed || (stated.is_some() && !host.hypervisor.is_empty()) {
        (
            "The hypervisor states that frequency.".to_owned(),
            "Report it to the host's operator.",
        )
    } else if let Some(stated) = stated {
        (
            format!("The kernel took that frequency from {}.", stated.source),
            "Check the firmware's clock settings, and report it to the vendor.",
        )
    } else if references::is_calibrated_by_kernel(evidence) {
        (
            "That frequency is the kernel's own calibration at boot.".to_owned(),
            "See whether another boot calibrates it differently, and report both.",
        )
    } else {
        (
            "The recording does not show where that frequency came from.".to_owned(),
            "See the kernel's boot messages about the counter.",
        )
    }
}

/// Reports the reference `odd`, which disagrees with the counter while `best` agrees.
fn outvoted(votes: &Votes, odd: &Reference, best: &Reference, outcome: &mut Outcome) {
    // The RTC is read without being asked for, and only the next boot depends on it.
    let severity = if odd.kind == Kind::Rtc {
        Severity::Info
    } else {
        Severity::Warn
    };
    outcome.find(
        severity,
        Code::ReferenceRate,
        format!("{} disagrees with the counter and {}", odd.name, best.name),
        Advice {
            evidence: format!(
                "The counter is {}, but agrees with {}.",
                votes.describe(odd),
                best.name
            ),
            cause: &format!(
                "Two oscillators agree, so {} is the likely one to be wrong, or is being steered.",
                odd.name
            ),
            next_step: "Check that clock's driver or server, and any daemon that adjusts it.",
        },
    );
}
