//! The `kernel_conversion` check: does the fitted model agree with the counter-to-time conversions
//! that the kernel publishes in the vDSO's data page, and the hypervisor in pvclock?

use super::{Advice, Outcome, rate};
use crate::{
    base::{Clock, Nanos, Span, arithmetic::saturate, units},
    conversion::{Segment, Triple},
    diagnosis::report::{Code, Comparison, Publisher, Severity},
    evidence::{Evidence, Oscillator},
    recording::observation::{Vdso, VdsoClock},
};

/// The share of vDSO snapshots that may lie outside the fit's bound. A daemon may change
/// MONOTONIC's rate and change it back between two samples, whereas a wrong conversion misses most
/// of the time.
const TOLERATED_MISSES: f64 = 0.25;
/// The kernel derives `tsc_khz` from pvclock by truncation, and rounds again for the clocksource.
/// That comes to 1.3 ppm at 1 GHz.
const PVCLOCK_ROUNDING_PPB: f64 = 2000.0;

/// The segment that a snapshot falls in, and the fitted time minus the vDSO's. The CPU that took
/// the snapshot is not known, so of per-CPU models the closest counts.
fn against_fit<'a>(
    evidence: &'a Evidence,
    clock: Clock,
    (at, vdso): &(Nanos, Vdso),
) -> Option<(&'a Segment, Span)> {
    let published = conversion(vdso, clock).time(vdso.counter)?;
    let segments = evidence
        .models
        .iter()
        .filter(|model| model.clock == clock)
        .filter_map(|model| model.during(*at));
    let differences = segments.filter(|segment| segment.covers(vdso.counter));
    let differences = differences.map(|segment| {
        (
            segment,
            Span(saturate(
                segment.line.time(vdso.counter) - i128::from(published.0),
            )),
        )
    });
    differences.min_by_key(|(_, difference)| difference.abs())
}

fn conversion(vdso: &Vdso, clock: Clock) -> &VdsoClock {
    if clock == Clock::Monotonic {
        &vdso.monotonic
    } else {
        &vdso.raw
    }
}

/// Compares the fit of MONOTONIC with the vDSO. If MONOTONIC is steered, its multiplier changes at
/// every timer tick, so `MONOTONIC_RAW` is compared instead.
pub fn comparison(evidence: &Evidence) -> Option<Comparison> {
    let snapshots = evidence.state.vdso.items();
    let is_steered = snapshots
        .iter()
        .any(|(_, vdso)| vdso.monotonic.mult != vdso.raw.mult);
    let clock = if is_steered {
        Clock::MonotonicRaw
    } else {
        Clock::Monotonic
    };
    let middle = evidence.longest(clock)?.during.middle();
    let compared = snapshots
        .iter()
        .filter_map(|snapshot| Some((snapshot, against_fit(evidence, clock, snapshot)?)));
    let ((_, vdso), (segment, difference_ns)) =
        compared.min_by_key(|((at, _), _)| at.since(middle).abs())?;
    let published = conversion(vdso, clock);
    let unanchored = Triple {
        mult: published.mult,
        shift: published.shift,
        offset_ns: 0,
    };
    let offset_ns = i128::from(published.time(vdso.counter)?.0) - unanchored.time(vdso.counter);
    Some(Comparison {
        source: Publisher::Vdso,
        clock,
        published: Triple {
            offset_ns,
            ..unanchored
        }
        .into(),
        fitted: segment.triple().0.into(),
        difference_ns,
        difference_ppb: segment.drift_ppb(published.hz()),
    })
}

pub fn check(evidence: &Evidence, comparison: Option<&Comparison>) -> Outcome {
    let mut outcome = match (comparison, evidence.state.clocksource.last()) {
        (Some(comparison), _) => Outcome::pass(format!(
            "fit matches the vDSO ({})",
            comparison.difference()
        )),
        (None, Some(name)) if Oscillator::of(name) != Oscillator::Counter => {
            Outcome::unavailable(format!("the vDSO converts {name}, not the counter"))
        }
        (None, _) if evidence.state.vdso.items().is_empty() => {
            Outcome::unavailable("no vDSO data reproduced clock_gettime")
        }
        (None, _) => Outcome::unavailable("no reading of the vDSO fell inside the fit"),
    };
    for clock in [Clock::Monotonic, Clock::MonotonicRaw] {
        vdso(evidence, clock, &mut outcome);
    }
    if let Some(segment) = comparison.and_then(|comparison| evidence.longest(comparison.clock)) {
        outcome.require_resolution(segment.bound_ns);
    }
    // Both conversions come from one vDSO page, so one finding is enough.
    outcome.findings.truncate(1);
    pvclock(evidence, comparison.is_none(), &mut outcome);
    outcome
}

fn vdso(evidence: &Evidence, clock: Clock, outcome: &mut Outcome) {
    let compared: Vec<_> = evidence
        .state
        .vdso
        .items()
        .iter()
        .filter_map(|snapshot| against_fit(evidence, clock, snapshot))
        .collect();
    let Some(worst) = compared
        .iter()
        .map(|(_, difference)| *difference)
        .max_by_key(|ns| ns.abs())
    else {
        return;
    };
    let misses = compared
        .iter()
        .filter(|(segment, difference)| difference.abs().as_f64() > segment.bound_ns)
        .count();
    let worst = units::signed(&units::ns(worst));
    outcome.detail(format!(
        "{clock}: {} of {} vDSO readings within the bound; the worst is {worst}",
        compared.len() - misses,
        compared.len()
    ));
    if misses > 1 && misses as f64 > TOLERATED_MISSES * compared.len() as f64 {
        outcome.find(
            Severity::Fail,
            Code::VdsoMismatch,
            format!("the {clock} fit is up to {worst} from the vDSO"),
            Advice {
                evidence: format!(
                    "The {clock} fit is up to {worst} from the vDSO's conversion, outside its \
                     bound at {misses} readings."
                ),
                cause: "The sampler and the vDSO do not see the same counter, or not the same \
                        clock.",
                next_step: "Record again with --backend user. If that passes, report both \
                            recordings to clockcorr.",
            },
        );
    }
}

/// Compares the rate of `MONOTONIC_RAW` with pvclock's. With `is_only_source`, the vDSO could not
/// be compared, and this decides the check.
fn pvclock(evidence: &Evidence, is_only_source: bool, outcome: &mut Outcome) {
    let Some(raw) = evidence.longest(Clock::MonotonicRaw) else {
        return;
    };
    let Some(hz) = evidence
        .state
        .pvclock
        .at(raw.during.middle())
        .map(|pvclock| pvclock.hz())
    else {
        return;
    };
    let ppb = raw.drift_ppb(hz);
    let (size, per_day) = (
        units::signed(&units::rate(ppb)),
        units::signed(&units::span(units::ns_per_day(ppb))),
    );
    if is_only_source {
        *outcome = Outcome::pass(format!("RAW runs {size} against pvclock"));
        if raw.rate_bound_ppb() > rate::WARN_PPB {
            outcome.too_coarse(&units::rate(raw.rate_bound_ppb()));
        }
    }
    let certain_ppb = ppb.abs() - raw.rate_bound_ppb();
    let reason = if certain_ppb <= PVCLOCK_ROUNDING_PPB {
        ", which rounding one frequency in two ways can give"
    } else {
        ""
    };
    outcome.detail(format!(
        "MONOTONIC_RAW runs {size} against pvclock ({per_day} a day){reason}"
    ));
    if let Some(perf) = evidence.longest(Clock::Perf) {
        outcome.detail(format!(
            "the perf clock runs {} against pvclock",
            units::signed(&units::rate(perf.drift_ppb(hz)))
        ));
    }
    if let Some(severity) = rate::severity(certain_ppb) {
        outcome.find(
            severity,
            Code::PvclockRate,
            format!("MONOTONIC_RAW runs {size} against pvclock, the hypervisor's clock"),
            Advice {
                evidence: format!(
                    "MONOTONIC_RAW runs {size} against the hypervisor's clock: {per_day} a day."
                ),
                cause: "The guest's clocksource and its host go by different frequencies. The \
                        recording does not show which is right.",
                next_step: "Ask the host's operator whether the guest was migrated, and what TSC \
                            frequency it is given.",
            },
        );
    }
}
