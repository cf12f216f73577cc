//! The `ntp` check: is the system clock steered as `adjtimex` says, and by a plausible amount?
//!
//! Steering is measured as the rate of MONOTONIC against `MONOTONIC_RAW` (RAW), in short *windows*.
//! A *standing correction* is steering that lasts, unlike a slew that ends once an offset is gone.

use super::{
    Advice, Outcome, WATCH_FOR_STEPS, pace,
    rate::{self, CounterRate, Kind},
};
use crate::{
    base::{Clock, Nanos, Span, stats::median, time::TAI_MINUS_UTC, units},
    diagnosis::report::{Code, ReferenceOffset, Severity},
    evidence::{Correction, Evidence, Oscillator, SteeringWindow, is_chronys_top_rate},
    recording::observation::{Role, Timex},
};

/// How far the measured steering may be from the settings. Rounding the multipliers of MONOTONIC
/// and RAW, and dithering MONOTONIC's, comes to 0.3 ppm at worst.
const TOLERANCE_PPB: f64 = 1000.0;
/// `freq` is clamped to 500 ppm (`MAXFREQ`), and daemons stop a hair short of it.
const SATURATED_PPB: f64 = 499_000.0;
/// Steering above this is reported. It is twice the limit of `freq`, or a millisecond per second.
pub const FAST_SLEW_PPB: f64 = 1_000_000.0;

pub fn check(
    evidence: &Evidence,
    counter: &CounterRate,
    references: &[ReferenceOffset],
) -> Outcome {
    let is_caught_up =
        |reference: &ReferenceOffset| !reference.agrees && reference.is_being_caught_up(evidence);
    let is_catching_up = references.iter().any(is_caught_up);
    let mut outcome = steering(evidence, counter, is_catching_up);
    if outcome.findings.is_empty() && !is_catching_up {
        fast_slew(evidence, &mut outcome);
    }
    if evidence.state.tai_offset_s() == Some(0) {
        outcome.inform(
            Code::TaiUnset,
            Advice {
                evidence: format!(
                    "The kernel's TAI offset is unset, so CLOCK_TAI is {} behind TAI.",
                    units::ns(TAI_MINUS_UTC)
                ),
                cause: "No daemon has set it. That matters only to programs that use CLOCK_TAI.",
                next_step: "If any does, give the time daemon a list of leap seconds.",
            },
        );
    }
    outcome
}

fn signed_rate(ppb: f64) -> String {
    units::signed(&units::rate(ppb))
}

/// Notes steering above [`FAST_SLEW_PPB`]. It is no fault, but distorts durations measured
/// meanwhile.
fn fast_slew(evidence: &Evidence, outcome: &mut Outcome) {
    let windows = evidence.state.steering.windows();
    let is_fast = |window: &&SteeringWindow| {
        window.measured_ppb.abs() - window.measurement_bound_ppb > FAST_SLEW_PPB
    };
    let by_size = |a: &&SteeringWindow, b: &&SteeringWindow| {
        a.measured_ppb.abs().total_cmp(&b.measured_ppb.abs())
    };
    let Some(fastest) = windows.iter().filter(is_fast).max_by(by_size) else {
        return;
    };
    // A long recording keeps only some of its windows, so each stands for an equal share of it.
    let share = windows.iter().filter(is_fast).count() as f64 / windows.len() as f64;
    let length = evidence.during.width();
    let author = (evidence.authors).adjusted_by(Clock::Realtime, fastest.during.middle());
    let author = author.map(|(_, author)| author.to_string());
    let cause = match author {
        _ if !evidence.state.steering.is_active() => {
            "Unknown. adjtimex does not show it.".to_owned()
        }
        _ if evidence.state.timekeeping.0.iter().any(|held| held.value) => format!(
            "That is how {} works off an offset.",
            author.as_deref().unwrap_or("a time daemon")
        ),
        _ => format!(
            "It was steered by {}.",
            author.as_deref().unwrap_or("a program")
        ),
    };
    let how_long = if share < 1.0 {
        let seconds = (share * length.as_secs_f64()).max(1.0);
        format!("about {seconds:.0} s of the run's {}", units::ns(length))
    } else {
        "the whole run".to_owned()
    };
    let advice = Advice {
        evidence: format!(
            "For {how_long}, the clock ran up to {}, which distorts every duration measured by it.",
            pace(fastest.measured_ppb)
        ),
        cause: &cause,
        next_step: WATCH_FOR_STEPS,
    };
    outcome.inform(Code::FastSlew, advice);
}

/// Judges the steering. `is_catching_up` says that a reference clock shows an offset which the
/// steering is removing.
fn steering(evidence: &Evidence, counter: &CounterRate, is_catching_up: bool) -> Outcome {
    let steering = &evidence.state.steering;
    let windows = steering.windows();
    let (Some(last), Some(typical_ppb)) = (
        windows.last(),
        median(windows.iter().map(|window| window.measured_ppb)),
    ) else {
        return Outcome::unavailable("adjtimex was not read for long enough");
    };
    let typical = signed_rate(typical_ppb);
    // chrony tells the kernel of no offset above 16 s, so only a reference clock can tell its slew
    // from a bad setting.
    let is_explained = |standing: &Correction| is_catching_up && is_chronys_top_rate(standing.ppb);
    let standing = steering
        .standing_correction()
        .filter(|correction| !is_explained(correction));
    let is_temporary = standing.is_none_or(|standing| standing.certain_ppb() <= rate::WARN_PPB);
    let mut outcome = Outcome::pass(if is_temporary && typical_ppb.abs() > rate::WARN_PPB {
        format!("steered {typical}, as for an offset being worked off")
    } else if steering.is_active() {
        format!("MONOTONIC is steered {typical}, as adjtimex says")
    } else {
        "MONOTONIC is not being steered, and follows RAW".to_owned()
    });
    outcome.detail(format!(
        "adjtimex at the end: {}, {}; MONOTONIC last ran {} against RAW",
        settings(last.timex),
        sync_state(last.timex),
        signed_rate(last.measured_ppb)
    ));
    let pending = windows.iter().map(|window| window.timex.pending_offset());
    if let Some(offset) = pending
        .max_by_key(|offset| offset.abs())
        .filter(|&ns| ns != Span::ZERO)
    {
        let offset = units::signed(&units::ns(offset));
        outcome.detail(format!(
            "the kernel had an offset of up to {offset} to work off"
        ));
    }

    let mismatches: Vec<_> = windows.iter().filter(|window| !is_as_set(window)).collect();
    let is_mostly_off = 2 * mismatches.len() > windows.len();
    match mismatches[..] {
        // The first window may hold the end of a slew that `adjtimex` no longer reports.
        [_] if is_mostly_off => {
            return Outcome::unavailable("too short a run to tell a passing slew from a fault");
        }
        [.., window] if is_mostly_off => not_as_set(window, &mut outcome),
        _ => {
            if let Some(standing) = standing {
                large_correction(evidence, standing, counter, &mut outcome);
            }
        }
    }
    let resolution_ppb = median(windows.iter().map(|window| window.resolution_ppb));
    if let Some(ppb) = resolution_ppb.filter(|&ppb| ppb > rate::WARN_PPB) {
        outcome.too_coarse(&units::rate(ppb));
    }
    outcome
}

fn not_as_set(window: &SteeringWindow, outcome: &mut Outcome) {
    let [measured, expected] = [window.measured_ppb, window.timex.steady_ppb()].map(signed_rate);
    outcome.find(
        Severity::Fail,
        Code::SteeringNotApplied,
        format!("MONOTONIC runs {measured}; adjtimex says {expected}"),
        Advice {
            evidence: format!(
                "MONOTONIC runs {measured} against RAW, but {} should give {expected}.",
                settings(window.timex)
            ),
            cause: "The kernel is not applying the correction that it reports, or something \
                    changes it back and forth between two polls.",
            next_step: "Stop any time daemon and record again. If it persists, report it to the \
                        timekeeping maintainers.",
        },
    );
}

/// Reports a large standing correction, and whether the counter needs it or the daemon is wrong.
fn large_correction(
    evidence: &Evidence,
    standing: Correction,
    counter: &CounterRate,
    outcome: &mut Outcome,
) {
    const CHECK_DAEMON: &str = "See the daemon's offset, drift file and sources, and whether two daemons are running. \
         Without a daemon, `adjtimex -t 10000 -f 0` takes the correction back.";
    let Some(mut severity) = rate::severity(standing.certain_ppb()) else {
        return;
    };
    let is_unsynchronised = !standing.timex.is_synchronised();
    if is_unsynchronised && is_chronys_top_rate(standing.ppb) {
        severity = Severity::Warn;
    } else if severity == Severity::Warn {
        // Some daemons slew at a few hundred ppm, and show no sign of it.
        severity = Severity::Info;
    }
    let clocksource = evidence.state.clocksource.last();
    let other_timer = clocksource.filter(|name| Oscillator::of(name) == Oscillator::Independent);
    // A counter that runs fast is corrected downwards.
    let is_needed = |hz: f64| {
        let declared = evidence.declared.as_ref();
        declared.is_some_and(|declared| (hz > declared.hz) == (standing.ppb < 0.0))
    };
    let (code, mut cause, mut next_step) = match (counter, other_timer) {
        (CounterRate::Wrong(reference), _) if is_needed(reference.hz) => (
            Code::NeededCorrection,
            "The counter needs it.".to_owned(),
            "",
        ),
        (CounterRate::Right(reference), Some(timer)) if reference.kind == Kind::Daemon => (
            Code::StandingCorrection,
            format!("The daemon agrees with the counter, so {timer} is what needs it."),
            "Use another clocksource.",
        ),
        (CounterRate::Right(reference), None) => (
            Code::StandingCorrection,
            format!(
                "The counter agrees with {}, so it does not need that correction.",
                reference.name
            ),
            CHECK_DAEMON,
        ),
        _ => (
            Code::StandingCorrection,
            "Either the clocksource is off by that much, or the daemon that set it is wrong. \
             Nothing in the recording shows which."
                .to_owned(),
            CHECK_DAEMON,
        ),
    };
    let adjuster = (evidence.authors).adjusted_by(Clock::Realtime, Nanos::MAX);
    if let Some((_, tool)) = adjuster.filter(|(_, author)| author.role == Role::Tool)
        && next_step == CHECK_DAEMON
    {
        cause = format!("It was {tool} that set it.");
        next_step = "Unless the counter needs that, `adjtimex -t 10000 -f 0` takes it back.";
    } else if is_unsynchronised {
        cause.push_str(" chrony also looks like this while it slews away an offset of over 16 s.");
    }
    let is_saturated = standing.timex.freq_ppb().abs() >= SATURATED_PPB;
    let saturated = if is_saturated {
        ", which is saturated"
    } else {
        ""
    };
    let size = signed_rate(standing.ppb);
    let advice = Advice {
        evidence: format!(
            "The clock's frequency has a standing correction of {size}, with {}{saturated}; {}.",
            settings(standing.timex),
            sync_state(standing.timex)
        ),
        cause: &cause,
        next_step,
    };
    outcome.find(
        severity,
        code,
        format!("the clock's frequency has a standing correction of {size}"),
        advice,
    );
}

fn settings(timex: Timex) -> String {
    format!(
        "tick {}, freq {}",
        timex.tick,
        signed_rate(timex.freq_ppb())
    )
}

fn sync_state(timex: Timex) -> &'static str {
    if timex.is_synchronised() {
        "synchronised"
    } else {
        "not synchronised"
    }
}

/// Whether MONOTONIC's rate was one that the settings allow.
fn is_as_set(window: &SteeringWindow) -> bool {
    let slack = window.measurement_bound_ppb + TOLERANCE_PPB;
    let (least, greatest) = window.expected_ppb;
    (least - slack..=greatest + slack).contains(&window.measured_ppb)
}
