//! The `bpf_clock` check: is `bpf_ktime_get_ns` monotonic, and equal to the recorder's
//! `CLOCK_MONOTONIC`? The *probe* is the eBPF program that takes samples.

use super::{Advice, Outcome};
use crate::{
    base::{Span, units},
    diagnosis::report::{Code, Severity},
    evidence::{Evidence, fit::StreamOffset},
    recording::observation::{Backend, BpfClock, TimeNamespace},
};

const TOLERANCE: Span = BpfClock::TOLERANCE;
/// A constant offset this large is taken for a time namespace. No kernel bug is known to cause one.
const SMALLEST_NAMESPACE_SHIFT: Span = Span::MILLISECOND;
/// BOOTTIME minus MONOTONIC shows a suspend if it is above this, which exceeds its measuring error.
const SHORTEST_SLEEP: Span = Span::MILLISECOND;
const MOUNT_PROC: &str = "Record with /proc mounted, or outside the container.";

pub fn check(evidence: &Evidence) -> Outcome {
    let mut outcome = if evidence.start.backend != Backend::Ebpf {
        Outcome::unavailable("the eBPF backend was not used")
    } else if evidence.state.bpf.readings == 0 && probe_offset(evidence).is_none() {
        Outcome::unavailable("the BPF clock was never read beside this process's")
    } else if let Some(shift) = unexplained_shift(evidence) {
        unseen_namespace(shift)
    } else {
        compare(evidence)
    };
    if let Some(namespace) = evidence.start.host.time_namespace {
        time_namespace(namespace, &mut outcome);
    }
    let asleep = evidence
        .state
        .boottime
        .at(evidence.during.min)
        .filter(|offset| offset.min > SHORTEST_SLEEP && evidence.start.host.knows_boottime());
    if let Some(asleep) = asleep {
        outcome.inform(Code::TimeAsleep, Advice {
            evidence: format!(
                "BOOTTIME is {} ahead of MONOTONIC.",
                units::ns(asleep.middle())
            ),
            cause: "The machine has been suspended for that long, and bpf_ktime_get_ns does not \
                    count it.",
            next_step: "Use bpf_ktime_get_boot_ns for times that are to be turned into wall time.",
        });
    }
    outcome
}

fn time_namespace(namespace: TimeNamespace, outcome: &mut Outcome) {
    let [monotonic, boottime] =
        [namespace.monotonic_ns, namespace.boottime_ns].map(|ns| units::signed(&units::ns(ns)));
    let advice = match namespace.measured_within_ns {
        None => Advice {
            evidence: format!(
                "This process's MONOTONIC is {monotonic} from BPF's, and its BOOTTIME {boottime}."
            ),
            cause: "It runs in a time namespace, which BPF and perf timestamps ignore. The models \
                    are of the clocks outside it.",
            next_step: "Add the offsets in /proc/PID/timens_offsets to BPF times before comparing \
                        them with that process's.",
        },
        Some(within) => Advice {
            evidence: format!(
                "This process's MONOTONIC is {monotonic} from BPF's, measured to {}.",
                units::ns(within)
            ),
            cause: "A time namespace does that, and /proc, which would confirm it, is hidden. The \
                    models go by BPF's clock, and BOOTTIME has none.",
            next_step: MOUNT_PROC,
        },
    };
    let summary = format!("a time namespace shifts MONOTONIC by {monotonic}");
    outcome.find(Severity::Warn, Code::TimeNamespace, summary, advice);
}

/// The recorder's MONOTONIC minus BPF's, if that is constant and may be a time namespace that the
/// recorder missed because it could not read /proc.
fn unexplained_shift(evidence: &Evidence) -> Option<Span> {
    let (host, bpf) = (&evidence.start.host, &evidence.state.bpf);
    let [first, last] = bpf.ends?.map(|(process, bpf)| process.since(bpf));
    let is_steady = (last - first).abs() < SMALLEST_NAMESPACE_SHIFT;
    let lacks_proc = host.cpu_model.is_empty() && host.time_namespace.is_none();
    (lacks_proc && is_steady && last.abs() > SMALLEST_NAMESPACE_SHIFT).then_some(last)
}

fn unseen_namespace(shift: Span) -> Outcome {
    let shift = units::signed(&units::ns(shift));
    let mut outcome = Outcome::unavailable("");
    let advice = Advice {
        evidence: format!("This process's MONOTONIC is a steady {shift} from BPF's."),
        cause: "A time namespace does that, and /proc, which would confirm it, was hidden.",
        next_step: MOUNT_PROC,
    };
    let summary = format!("MONOTONIC is shifted by {shift}");
    outcome.find(Severity::Warn, Code::BpfClockShifted, summary, advice);
    outcome
}

/// The probe's clock minus the recorder's at one counter value, by the fits to their samples.
fn probe_offset(evidence: &Evidence) -> Option<StreamOffset> {
    evidence.main()?.fitted.probe_offset
}

fn compare(evidence: &Evidence) -> Outcome {
    const CAUSE: &str =
        "bpf_ktime_get_ns does not follow CLOCK_MONOTONIC: the kernel's fast timekeeper is broken.";
    const NEXT_STEP: &str = "Report it to the timekeeping maintainers with this recording, and \
                             distrust BPF timestamps here.";
    let bpf = &evidence.state.bpf;
    let fits = probe_offset(evidence);
    let within = fits.map_or(bpf.narrowest.as_f64(), |fits| {
        fits.ns.abs() + fits.uncertainty_ns
    });
    let mut outcome = Outcome::pass(format!(
        "monotonic, and within {} of CLOCK_MONOTONIC",
        units::span(within.ceil())
    ));
    outcome.detail(format!(
        "{} checked for order; {} of {} on-demand readings lay between two of this process's",
        units::plural(evidence.probe.ticks, "tick"),
        bpf.readings - bpf.misses,
        bpf.readings,
    ));

    let fits_differ = fits.filter(|fits| fits.ns.abs() > fits.uncertainty_ns + TOLERANCE.as_f64());
    if bpf.is_another_clock() {
        let miss = units::signed(&units::ns(bpf.worst_miss));
        let lengths = bpf.ends.map_or(String::new(), |[first, last]| {
            format!(
                " It measured {} as {}.",
                units::ns(last.0.since(first.0)),
                units::ns(last.1.since(first.1))
            )
        });
        let evidence = format!("The BPF clock is up to {miss} from CLOCK_MONOTONIC.{lengths}");
        let advice = Advice {
            evidence,
            cause: CAUSE,
            next_step: NEXT_STEP,
        };
        outcome.find(
            Severity::Fail,
            Code::BpfClockWrong,
            format!("the BPF clock is up to {miss} from CLOCK_MONOTONIC"),
            advice,
        );
    } else if let Some(fits) = fits_differ {
        let difference = units::signed(&units::span(fits.ns));
        let evidence =
            format!("At one counter value, the probe's clock is {difference} from this process's.");
        let advice = Advice {
            evidence,
            cause: CAUSE,
            next_step: NEXT_STEP,
        };
        outcome.find(
            Severity::Fail,
            Code::BpfClockWrong,
            format!("the BPF clock is {difference} from CLOCK_MONOTONIC"),
            advice,
        );
    }
    outcome.require_resolution(within);
    if evidence.probe.worst_backward > TOLERANCE.max(evidence.state.resolution()) {
        let step = units::ns(evidence.probe.worst_backward);
        outcome.find(
            Severity::Fail,
            Code::BpfClockBackwards,
            format!("the BPF clock ran backwards by {step}"),
            Advice {
                evidence: format!(
                    "The BPF clock ran backwards by {step} on one CPU; an unsigned difference \
                     wraps to 584 years."
                ),
                cause: "The clocksource returned a bad value, or the kernel's fast timekeeper is \
                        broken.",
                next_step: NEXT_STEP,
            },
        );
    }
    outcome
}
