//! The `cpu_sync` check: are the counters of all CPUs in step?
//!
//! Threads on two CPUs exchange counter readings through shared memory, which gives an interval for
//! each CPU's offset from a reference CPU. A CPU is *skewed* if its offset is proven not to be
//! zero.

use super::{Advice, Outcome};
use crate::{
    base::{Interval, Span, TickSpan, cpus::CpuList, time::MICROSECOND, units},
    diagnosis::report::{Code, CpuOffset, Severity},
    evidence::Evidence,
};

/// The largest uncertainty at which the check may pass. A cache line crosses the largest machine in
/// under a microsecond, and an emulated one in a few, so more means that the threads never ran at
/// once.
const COARSEST: Span = Span(20 * MICROSECOND);

pub fn check(evidence: &Evidence, cpus: &[CpuOffset]) -> Outcome {
    let measured: CpuList = cpus.iter().map(|cpu| cpu.cpu).collect();
    let mut unreached = evidence
        .syncs
        .iter()
        .flat_map(|sync| sync.unreachable.iter())
        .collect::<CpuList>()
        .without(&measured);
    if !cpus.is_empty() {
        unreached.0.remove(&evidence.skews.reference);
    }
    let widest = cpus
        .iter()
        .map(|cpu| cpu.offset_ticks_max.max(-cpu.offset_ticks_min))
        .max();
    let mut outcome = match widest {
        Some(widest) if unreached.0.is_empty() => Outcome::pass(format!(
            "in step to within {} ticks ({})",
            widest.0,
            in_time(evidence, widest)
        )),
        Some(widest) => Outcome::unavailable(format!(
            "{} not reached; the rest are within {}",
            unreached.named(),
            in_time(evidence, widest)
        )),
        None if !unreached.0.is_empty() => {
            Outcome::unavailable(format!("could not run on {}", unreached.named()))
        }
        None if !evidence.start.has_kernel_state() => {
            Outcome::unavailable("a table has no counter-to-counter readings")
        }
        None => Outcome::unavailable("only one CPU was sampled"),
    };
    if let Some(widest) = widest
        && ns_of(evidence, widest).is_some_and(|ns| ns > COARSEST.as_f64())
    {
        outcome.too_coarse(&in_time(evidence, widest));
    }
    if !unreached.0.is_empty() {
        outcome.detail(format!(
            "no thread ran in time on {}, as outside the cpuset, beside a real-time task or on a \
             crowded host",
            unreached.named()
        ));
    }
    let spared = &evidence.start.host.spared_cpus;
    if !spared.0.is_empty() {
        outcome.detail(format!(
            "isolated CPUs {spared} were left alone; name them with -C to include them"
        ));
    }

    worst_skew(evidence, cpus, &mut outcome);
    let has_own_lines = evidence.models.iter().any(|model| model.cpu.is_some());
    if has_own_lines && !evidence.start.has_kernel_state() && !evidence.skews.any_proven() {
        outcome.find(
            Severity::Warn,
            Code::CpuSkew,
            "the CPUs' counters may be out of step",
            Advice {
                evidence: "The CPUs' rows do not lie on one line, so each CPU has a model."
                    .to_owned(),
                cause: "Their counters may be out of step, by less than their own rows can prove.",
                next_step: "Sample every CPU all the time, as `clockcorr record` does.",
            },
        );
    }
    outcome
}

/// Adds a finding about the most skewed CPU, if there is one.
fn worst_skew(evidence: &Evidence, cpus: &[CpuOffset], outcome: &mut Outcome) {
    let skewed: Vec<&CpuOffset> = cpus.iter().filter(|cpu| cpu.is_skewed()).collect();
    let Some(worst) = skewed.iter().max_by_key(|cpu| cpu.ticks().middle().abs()) else {
        return;
    };
    let reference = evidence.skews.reference;
    let alike: CpuList = skewed
        .iter()
        .filter(|cpu| cpu.ticks().overlaps(worst.ticks()))
        .map(|cpu| cpu.cpu)
        .collect();
    let (subject, against, interval) = if cpus.len() >= 2 && alike.0.len() == cpus.len() {
        // All the others agree with each other, so the reference is the odd one.
        let common = skewed.iter().fold(worst.ticks(), |common, cpu| {
            common.intersect(cpu.ticks()).unwrap_or(common)
        });
        (
            reference,
            "all the others".to_owned(),
            Interval::exactly(TickSpan::ZERO).minus(common),
        )
    } else if cpus.len() >= 2 && skewed.len() == 1 {
        (worst.cpu, "all the others".to_owned(), worst.ticks())
    } else {
        (worst.cpu, format!("CPU {reference}"), worst.ticks())
    };
    let direction = if interval.middle() < TickSpan::ZERO {
        "behind"
    } else {
        "ahead of"
    };
    let summary = format!(
        "CPU {subject} is {} {direction} {against}",
        in_time(evidence, interval.middle().abs())
    );
    let others = match skewed.len() {
        _ if cpus.len() == 1 => " With two CPUs, either may be the wrong one.".to_owned(),
        2.. if subject != reference => {
            format!(
                " Out of step: {}.",
                skewed
                    .iter()
                    .map(|cpu| cpu.cpu)
                    .collect::<CpuList>()
                    .named()
            )
        }
        _ => String::new(),
    };
    let (trend, cause) = if worst.growing {
        (
            "and changed during the run",
            "The counters run at different rates, or one was stopped or rewritten.".to_owned(),
        )
    } else {
        ("and steady", steady_cause(evidence, worst, &skewed))
    };
    let next_step = match &evidence.start {
        start if !start.has_kernel_state() => {
            "Convert each CPU's values by its own model, with --cpu."
        }
        start if start.host.hypervisor.is_empty() => {
            "Do not compare raw counter values across these CPUs. Report it with this recording."
        }
        _ => {
            "Do not compare raw counter values across these CPUs. Report it to the host's operator."
        }
    };
    let evidence = format!(
        "{summary}: {}..{} ticks, {trend}.{others}",
        interval.min.0, interval.max.0
    );
    outcome.find(
        Severity::Fail,
        Code::CpuSkew,
        format!("the counter on {summary}"),
        Advice {
            evidence,
            cause: &cause,
            next_step,
        },
    );
}

/// The likely cause of an offset that stayed constant.
fn steady_cause(evidence: &Evidence, worst: &CpuOffset, skewed: &[&CpuOffset]) -> String {
    let (host, reference) = (&evidence.start.host, evidence.skews.reference);
    let adjustments = host
        .tsc_adjust_of(worst.cpu)
        .zip(host.tsc_adjust_of(reference));
    if let Some((adjust, reference_adjust)) = adjustments
        && worst.ticks().contains(adjust - reference_adjust)
    {
        return format!(
            "The TSC was written to: TSC_ADJUST is {} on CPU {} and {} on CPU {reference}.",
            adjust.0, worst.cpu, reference_adjust.0
        );
    }
    let socket_of = |cpu: u16| {
        host.sockets
            .iter()
            .position(|socket| socket.cpus.0.contains(&cpu))
    };
    let is_remote = |cpu: &u16| socket_of(*cpu) != socket_of(reference);
    let remote = evidence.skews.by_cpu.keys().copied().filter(is_remote);
    if remote.eq(skewed.iter().map(|cpu| cpu.cpu)) {
        format!(
            "The sockets' counters are apart: those CPUs are just the ones not on CPU {reference}'s."
        )
    } else {
        "Unknown. They were apart from the first sample on.".to_owned()
    }
}

fn ns_of(evidence: &Evidence, ticks: TickSpan) -> Option<f64> {
    Some(ticks.as_f64() * evidence.models.first()?.longest().line.ns_per_tick())
}

fn in_time(evidence: &Evidence, ticks: TickSpan) -> String {
    ns_of(evidence, ticks).map_or(format!("{} ticks", ticks.0), units::span)
}
