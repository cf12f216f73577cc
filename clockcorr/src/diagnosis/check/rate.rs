//! Does the declared frequency agree with an independent oscillator?

use super::{Advice, Outcome, Root};
use crate::{
    base::{Clock, units},
    conversion::Segment,
    diagnosis::report::Severity,
    evidence::{Evidence, Oscillator},
};

/// Ordinary crystals are specified to 100 ppm each, so two healthy ones can be this far apart.
const WARN_PPB: f64 = 200_000.0;
/// The most that the kernel lets NTP correct through `freq`.
const FAIL_PPB: f64 = 500_000.0;

/// How grave a certain difference between two oscillators is.
pub fn severity(ppb: f64) -> Option<Severity> {
    if ppb > FAIL_PPB {
        Some(Severity::Fail)
    } else {
        (ppb > WARN_PPB).then_some(Severity::Warn)
    }
}

/// The counter measured against each clock that does not run on it.
fn references(evidence: &Evidence) -> Vec<(String, &Segment)> {
    if !evidence.start.has_kernel_state() {
        return evidence
            .models
            .first()
            .map(|model| (model.clock.to_string(), model.longest()))
            .into_iter()
            .collect();
    }
    let devices = evidence
        .start
        .devices
        .iter()
        .filter_map(|device| Some((device.clock.to_string(), evidence.longest(device.clock)?)));
    let independent = evidence
        .state
        .clocksource
        .0
        .iter()
        .filter(|held| Oscillator::of(&held.value) == Oscillator::Independent);
    let segments = evidence
        .model(Clock::MonotonicRaw)
        .map_or(&[][..], |model| &model.segments);
    let overlaps = independent.flat_map(|held| {
        segments
            .iter()
            .filter_map(move |s| Some((s.during.intersect(held.seen)?.width(), held, s)))
    });
    let clocksource = overlaps
        .max_by_key(|(overlap, ..)| *overlap)
        .map(|(_, held, segment)| (held.value.clone(), segment));
    devices.chain(clocksource).collect()
}

pub fn check(evidence: &Evidence) -> Outcome {
    let mut outcome = compare(evidence);
    for device in &evidence.start.devices {
        let clock = device.clock;
        let caveat = if device.paravirtual {
            "; it relays the host's clock, which is independent only if NTP steers it"
        } else {
            ""
        };
        outcome.detail(format!("{clock} was read with {}{caveat}", device.method));
        if let Some(failure) = evidence.errors.iter().find(|error| error.clock == clock) {
            let at = units::ns(evidence.elapsed(failure.at));
            outcome.find(
                Severity::Warn,
                Root::Own,
                format!("{clock} stopped answering at {at}"),
                Advice {
                    evidence: format!(
                        "{clock} stopped answering {at} into the run: {}.",
                        failure.error
                    ),
                    cause: "The device was removed or reset, or its driver unloaded. Its samples \
                            until then are kept.",
                    next_step: "See the kernel log for the device, and record again.",
                },
            );
        } else if let Some(fitted) = evidence
            .sampled(clock)
            .map(|sampled| &sampled.fitted)
            .filter(|fit| fit.models.is_empty() && fit.samples > 1)
        {
            outcome.find(
                Severity::Warn,
                Root::Own,
                format!("{clock} is stuck, and no use as a reference"),
                Advice {
                    evidence: format!(
                        "{clock} did not advance over {}.",
                        units::plural(fitted.samples, "reading")
                    ),
                    cause: "The device's clock is not running. Some run only while their \
                            interface is up.",
                    next_step: "Bring the interface up, or choose another device.",
                },
            );
        }
    }
    outcome
}

fn compare(evidence: &Evidence) -> Outcome {
    let references = references(evidence);
    if references.is_empty() {
        return Outcome::unavailable(
            match evidence
                .state
                .clocksource
                .last()
                .map(|name| (name, Oscillator::of(name)))
            {
                Some((name, Oscillator::Counter | Oscillator::Paravirtual)) => {
                    format!("circular: all clocks run on {name}; try --ptp")
                }
                _ => "no independent oscillator was measured; try --ptp".to_owned(),
            },
        );
    }
    let Some(declared) = &evidence.declared else {
        return Outcome::unavailable("no frequency is declared for the counter");
    };
    let error_ppb = |segment: &Segment| (segment.line.hz() / declared.hz - 1.0) * 1e9;
    let certain_ppb = |segment: &Segment| error_ppb(segment).abs() - segment.rate_bound_ppb();
    let describe = |(name, segment): &(String, &Segment)| {
        let size = if error_ppb(segment).abs() < 1e7 {
            units::rate(error_ppb(segment))
        } else {
            format!("{:.0} ppm", error_ppb(segment) / 1e3)
        };
        format!(
            "{} from its declared rate against {name}",
            units::signed(&size)
        )
    };
    let conclusive = references
        .iter()
        .filter(|(_, s)| s.rate_bound_ppb() < WARN_PPB || certain_ppb(s) > WARN_PPB);
    // If any reference agrees with the counter, the fault is more likely in the one that does not.
    let Some(closest) = conclusive.min_by(|a, b| certain_ppb(a.1).total_cmp(&certain_ppb(b.1)))
    else {
        return Outcome::unavailable("too short a run to judge the rate");
    };
    let summary = format!("counter is {}", describe(closest));
    let mut outcome = Outcome::pass(summary.clone());
    outcome.detail(format!(
        "{} is declared by {}",
        units::megahertz(declared.hz),
        declared.source
    ));
    outcome.details.extend(
        references
            .iter()
            .map(|reference| format!("the counter is {}", describe(reference))),
    );
    if let Some(severity) = severity(certain_ppb(closest.1)) {
        let (name, segment) = closest;
        outcome.find(
            severity,
            Root::Calibration,
            summary,
            Advice {
                evidence: format!(
                    "The counter is {}: {} measured, {} declared by {}.",
                    describe(closest),
                    units::megahertz(segment.line.hz()),
                    units::megahertz(declared.hz),
                    declared.source,
                ),
                cause: &format!(
                    "Most likely wrong calibration or firmware. One comparison cannot prove that \
                     {name} is not the wrong one."
                ),
                next_step: "Confirm against NTP or a second reference; then correct the firmware, \
                            device tree or tsc_early_khz=.",
            },
        );
    } else if let Some(odd) = references
        .iter()
        .find(|(_, segment)| severity(certain_ppb(segment)).is_some())
    {
        outcome.find(
            Severity::Warn,
            Root::Own,
            format!("{} disagrees with the counter and {}", odd.0, closest.0),
            Advice {
                evidence: format!(
                    "The counter is {}, but agrees with {}.",
                    describe(odd),
                    closest.0
                ),
                cause: &format!(
                    "Two oscillators agree, so {} is the likely one to be wrong, or is being \
                     steered.",
                    odd.0
                ),
                next_step: "Check that device's driver, and any daemon that adjusts it.",
            },
        );
    }
    outcome
}
