//! The `userpage` check: does the conversion in the perf userpage (`perf_event_mmap_page`) predict
//! real perf timestamps on every CPU, and does its rate agree with `MONOTONIC_RAW`?

use super::{Advice, Outcome, rate};
use crate::{
    base::{Clock, Nanos, Span, Ticks, arithmetic::saturate, cpus::CpuList, units},
    diagnosis::report::{Code, Comparison, Publisher, ReportedTriple, Severity},
    evidence::{Evidence, Oscillator},
    recording::observation::Host,
};

/// The share of predictions that may miss. A suspend or a recalibration can fall between reading
/// the page and taking a timestamp, but not one time in ten.
const TOLERATED_MISSES: f64 = 0.1;
/// How far the page's rate may be from the clocksource's. They round one frequency with different
/// shifts, which differs by at most 240 ppb.
const ROUNDING_PPB: f64 = 300.0;

/// Compares the userpage with the fitted perf clock, in the middle of the longest segment.
pub fn comparison(evidence: &Evidence) -> Option<Comparison> {
    let reading = evidence
        .pages
        .published_at(evidence.longest(Clock::Perf)?.during.middle())?;
    let (page, segment) = (
        reading.page,
        evidence.model_on(Clock::Perf, reading.cpu)?.longest(),
    );
    let counter: Ticks = segment.middle();
    Some(Comparison {
        source: Publisher::Userpage,
        clock: Clock::Perf,
        published: ReportedTriple {
            mult: page.time_mult,
            shift: page.time_shift.into(),
            offset_ns: page.time_zero.to_string(),
        },
        fitted: segment.triple().0.into(),
        difference_ns: Span(saturate(
            segment.line.time(counter) - i128::from(page.perf_time(counter)?.0),
        )),
        difference_ppb: segment.drift_ppb(page.hz()?),
    })
}

/// Why a kernel sets no time bits in its userpage (`arch_perf_update_userpage`).
pub fn why_no_time(host: &Host, tsc_distrusted: bool) -> String {
    let paravirtual = host
        .clocksources
        .iter()
        .find(|name| Oscillator::of(name) == Oscillator::Paravirtual);
    let has_tsc = host.clocksources.iter().any(|name| name.starts_with("tsc"));
    match paravirtual {
        _ if host.architecture == "aarch64" => {
            "cause unknown; a timer erratum or no Arm PMU driver would do it".to_owned()
        }
        Some(name) => format!("sched_clock is paravirtual ({name})"),
        None if host.hypervisor == "VMware" && has_tsc => {
            "sched_clock is paravirtual (VMware)".to_owned()
        }
        None if tsc_distrusted => "the kernel has marked the TSC unstable".to_owned(),
        None if !has_tsc && !host.clocksources.is_empty() => {
            "the kernel does not offer the TSC, as when it holds it unstable".to_owned()
        }
        None => "cause unknown; sched_clock is not the TSC, or not held stable".to_owned(),
    }
}

pub fn check(evidence: &Evidence, comparison: Option<&Comparison>) -> Outcome {
    let pages = &evidence.pages;
    let compared: u64 = pages.cpus.values().map(|cpu| cpu.tally.compared).sum();
    if compared == 0 {
        return unavailable(evidence);
    }
    let mut outcome = Outcome::pass(match comparison {
        Some(comparison) => format!("predicts perf timestamps ({})", comparison.difference()),
        None => "predicts perf timestamps".to_owned(),
    });
    outcome.detail(format!(
        "{} compared on {}",
        units::plural(compared, "perf timestamp"),
        cpus(evidence, |_| true).named()
    ));
    predictions(evidence, &mut outcome);
    rate_against_raw(evidence, &mut outcome);
    self_monitoring(evidence, &mut outcome);
    if let Some(perf) = evidence.sampled(Clock::Perf) {
        outcome.require_resolution(perf.fitted.widths.percentile(50).unwrap_or(0) as f64);
    }
    if let Some(at) = pages.withdrawn {
        let at = units::ns(evidence.elapsed(at));
        outcome.find(
            Severity::Warn,
            Code::UserpageWithdrawn,
            format!("the userpage was withdrawn {at} into the run"),
            Advice {
                evidence: format!(
                    "The userpage stopped publishing a conversion {at} into the run."
                ),
                cause: "The kernel stopped trusting the counter for sched_clock. A page mapped \
                        earlier keeps its old numbers.",
                next_step: "See the kernel log for the reason. Programs must test the capability \
                            bits at every read.",
            },
        );
    } else if pages.changed {
        outcome.detail(
            "the page's numbers changed during the run; each timestamp was compared with the page \
             of its time",
        );
    }
    outcome
}

/// The compared CPUs whose share of missed predictions satisfies `wanted`.
fn cpus(evidence: &Evidence, wanted: impl Fn(f64) -> bool) -> CpuList {
    let compared = evidence
        .pages
        .cpus
        .iter()
        .map(|(&cpu, pages)| (cpu, pages.tally))
        .filter(|(_, tally)| tally.compared > 0);
    // One miss is forgiven, however few predictions were compared.
    compared
        .filter(|(_, tally)| wanted((tally.missed as f64 - 1.0) / tally.compared as f64))
        .map(|(cpu, _)| cpu)
        .collect()
}

fn unavailable(evidence: &Evidence) -> Outcome {
    if let Some(failure) = evidence
        .errors
        .iter()
        .find(|error| error.clock == Clock::Perf)
    {
        return Outcome::unavailable(failure.error.clone());
    }
    if evidence.pages.readings.items().is_empty() || evidence.pages.published_at(Nanos(0)).is_some()
    {
        return Outcome::unavailable("no perf timestamp was recorded");
    }
    let distrusted = evidence.log.iter().any(|entry| entry.distrust().is_some());
    let mut outcome = Outcome::unavailable(format!(
        "none published: {}",
        why_no_time(&evidence.start.host, distrusted)
    ));
    if let Some(segment) = evidence
        .model(Clock::Perf)
        .and_then(|model| model.segments.last())
    {
        let (triple, bound_ns) = segment.triple();
        outcome.detail(format!(
            "measured values to use in its place: time_mult {}, time_shift {}, time_zero {} \
             (within {} during this run)",
            triple.mult,
            triple.shift,
            triple.offset_ns,
            units::span(bound_ns.ceil()),
        ));
    }
    outcome
}

fn predictions(evidence: &Evidence, outcome: &mut Outcome) {
    const LISTED: usize = 8;
    let wrong = cpus(evidence, |missed| missed > TOLERATED_MISSES);
    let errors = wrong
        .iter()
        .map(|cpu| (cpu, evidence.pages.cpus[&cpu].tally.worst_miss));
    let errors: Vec<String> = errors
        .map(|(cpu, ns)| format!("{} on CPU {cpu}", units::signed(&units::ns(ns))))
        .collect();
    let Some(first) = errors.first() else { return };
    outcome.find(
        Severity::Fail,
        Code::UserpageWrong,
        format!("the userpage mispredicts perf timestamps: {first}"),
        Advice {
            evidence: format!(
                "Predicted minus real perf time reaches {}{}.",
                errors[..errors.len().min(LISTED)].join(", "),
                if errors.len() > LISTED {
                    ", and more"
                } else {
                    ""
                },
            ),
            cause: "The userpage claims a valid conversion, but its numbers are wrong or stale.",
            next_step: "Report it to the perf maintainers with this recording. Until then, use \
                        the fitted perf model.",
        },
    );
    outcome.details.extend(errors);
}

fn rate_against_raw(evidence: &Evidence, outcome: &mut Outcome) {
    let Some(raw) = evidence.longest(Clock::MonotonicRaw) else {
        return;
    };
    let at = raw.during.middle();
    let Some(page_hz) = evidence
        .pages
        .published_at(at)
        .and_then(|reading| reading.page.hz())
    else {
        return;
    };
    let clocksource = evidence
        .state
        .clocksource
        .at(at)
        .map_or("unknown", String::as_str);
    let ppb = raw.drift_ppb(page_hz);
    let certain_ppb = ppb.abs() - raw.rate_bound_ppb();
    outcome.detail(format!(
        "MONOTONIC_RAW (on {clocksource}) runs {} against the page",
        units::signed(&units::rate(ppb))
    ));

    let one_oscillator = evidence
        .state
        .clocksource
        .0
        .iter()
        .all(|held| Oscillator::of(&held.value) == Oscillator::Counter);
    let severity = if one_oscillator {
        (certain_ppb > ROUNDING_PPB).then_some(Severity::Fail)
    } else {
        rate::severity(certain_ppb)
    };
    let Some(severity) = severity else { return };
    let summary = format!(
        "the userpage's rate is {} from MONOTONIC_RAW's",
        units::rate(ppb.abs())
    );
    outcome.find(
        severity,
        Code::UserpageRate,
        summary,
        Advice {
            evidence: format!(
                "The userpage takes the counter to run at {}; against MONOTONIC_RAW it runs at \
                 {}, {} apart.",
                units::megahertz(page_hz),
                units::megahertz(raw.line.hz()),
                units::rate(ppb.abs()),
            ),
            cause: "sched_clock and the clocksource go by different frequencies, so perf times \
                    drift from the system clocks.",
            next_step: "Check the kernel log for the counter's calibration, and report it with \
                        this recording.",
        },
    );
}

/// Compares `time_enabled`, as extrapolated from the page, with the value from `read()`.
fn self_monitoring(evidence: &Evidence, outcome: &mut Outcome) {
    let pages = &evidence.pages;
    if pages.self_checks == 0 {
        return;
    }
    let agreed = pages.self_checks - pages.self_check_misses;
    outcome.detail(format!(
        "extrapolated time_enabled agreed with read() {agreed} times of {}",
        pages.self_checks
    ));
    if pages.self_check_misses > agreed {
        let error = units::signed(&units::ns(pages.self_check_worst_miss));
        outcome.find(
            Severity::Fail,
            Code::UserpageTimeEnabled,
            format!("the userpage's extrapolated time_enabled is {error} off"),
            Advice {
                evidence: format!(
                    "time_enabled extrapolated from the userpage is up to {error} from what \
                     read() returns."
                ),
                cause: "The page's time_offset or time_enabled is wrong, so self-monitoring \
                        programs scale their counts wrongly.",
                next_step: "Report it to the perf maintainers with the output of `clockcorr \
                            userpage`.",
            },
        );
    }
}
