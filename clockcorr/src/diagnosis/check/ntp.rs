//! Does MONOTONIC against RAW match what `adjtimex` says, and is the correction sane?

use super::{Advice, Outcome, Root};
use crate::{
    base::{stats::median, units},
    diagnosis::report::Severity,
    evidence::{Evidence, SteeringWindow},
    recording::observation::Timex,
};

/// The multipliers of MONOTONIC and RAW are rounded, and the former is dithered: 0.3 ppm at worst.
const TOLERANCE_PPB: f64 = 1000.0;
/// `freq` is clamped to 500 ppm (`MAXFREQ`), and daemons stop a hair short of it.
const SATURATED_PPB: f64 = 499_000.0;
/// `freq` at its limit with an `adjtime` slew on top. No oscillator needs more.
const SANE_PPB: f64 = 1_000_000.0;
const STA_UNSYNC: i32 = 0x40;

pub fn check(evidence: &Evidence) -> Outcome {
    let windows = evidence.state.steering.windows();
    let (Some(last), Some(typical_ppb)) = (
        windows.last(),
        median(windows.iter().map(|window| window.measured_ppb)),
    ) else {
        return Outcome::unavailable("adjtimex was not read for long enough");
    };
    let most = |count: usize| 2 * count > windows.len();
    let correction = units::signed(&units::rate(typical_ppb));

    let mut outcome = Outcome::pass(if evidence.state.steering.is_active() {
        format!("MONOTONIC is steered {correction}, as adjtimex says")
    } else {
        "MONOTONIC is not being steered, and follows RAW".to_owned()
    });
    let synchronised = if last.timex.status & STA_UNSYNC == 0 {
        "synchronised"
    } else {
        "not synchronised"
    };
    outcome.detail(format!(
        "adjtimex: {}, {synchronised}; MONOTONIC ran {correction} against RAW",
        settings(last.timex)
    ));

    let hard: Vec<_> = windows
        .iter()
        .filter(|window| window.measured_ppb.abs() - window.measurement_bound_ppb > SANE_PPB)
        .collect();
    let pinned = windows
        .iter()
        .filter(|window| window.timex.freq_ppb().abs() >= SATURATED_PPB)
        .count();
    let mismatches: Vec<_> = windows.iter().filter(|window| !is_as_set(window)).collect();

    // The first window may carry a slew that was off the books before the run began.
    if mismatches.len() >= 2 && most(mismatches.len()) {
        let window = mismatches[mismatches.len() - 1];
        let [measured, expected] = [window.measured_ppb, window.timex.steady_ppb()]
            .map(|ppb| units::signed(&units::rate(ppb)));
        outcome.find(
            Severity::Fail,
            Root::Own,
            format!("MONOTONIC runs {measured}; adjtimex says {expected}"),
            Advice {
                evidence: format!(
                    "MONOTONIC runs {measured} against RAW, but {} should give {expected}.",
                    settings(window.timex)
                ),
                cause: "The kernel is not applying the correction that it reports.",
                next_step: "Stop the time daemon and record again. If it persists, report it to \
                            the timekeeping maintainers.",
            },
        );
    } else if let Some(window) = hard
        .iter()
        .max_by(|a, b| a.measured_ppb.abs().total_cmp(&b.measured_ppb.abs()))
    {
        let severity = if most(hard.len()) {
            Severity::Fail
        } else {
            Severity::Warn
        };
        let size = units::signed(&units::rate(window.measured_ppb));
        outcome.find(
            severity,
            Root::Saturation,
            format!("steered {size}: {}", settings(window.timex)),
            Advice {
                evidence: format!(
                    "MONOTONIC runs {size} against RAW, with {}.",
                    settings(window.timex)
                ),
                cause: "A time daemon asked for this rate. RAW is not steered, so the counter is \
                        not what changed it.",
                next_step: "Find the daemon, and whether two are competing or one is slewing away \
                            a large offset.",
            },
        );
    } else if most(pinned) {
        outcome.find(
            Severity::Fail,
            Root::Saturation,
            format!("saturated: {}", settings(last.timex)),
            Advice {
                evidence: format!(
                    "NTP's correction is saturated at the kernel's limit: {}.",
                    settings(last.timex)
                ),
                cause: "The clocksource's declared frequency is probably off by more than 500 \
                        ppm, so time keeps drifting.",
                next_step: "Measure it with --ptp or against the daemon's offsets, then correct \
                            the firmware or device tree.",
            },
        );
    } else if most(mismatches.len()) {
        return Outcome::unavailable("too short a run to tell a passing slew from a fault");
    }
    outcome
}

fn settings(timex: Timex) -> String {
    format!(
        "tick {}, freq {}",
        timex.tick,
        units::signed(&units::rate(timex.freq_ppb()))
    )
}

/// Whether MONOTONIC's rate was one that the settings allow.
fn is_as_set(window: &SteeringWindow) -> bool {
    let slack = window.measurement_bound_ppb + TOLERANCE_PPB;
    let (least, greatest) = window.expected_ppb;
    (least - slack..=greatest + slack).contains(&window.measured_ppb)
}
