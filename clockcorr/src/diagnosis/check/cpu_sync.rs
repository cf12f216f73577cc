//! Are the counters of all CPUs in step?

use super::{Advice, Outcome, Root};
use crate::{
    base::{Interval, TickSpan, cpus::CpuList, units},
    diagnosis::report::{CpuOffset, Severity},
    evidence::Evidence,
};

const NEXT_STEP: &str = "Update the firmware, or on a guest pin the vCPUs and report it to the \
                         host. Do not compare raw counter values across these CPUs.";

pub fn check(evidence: &Evidence, cpus: &[CpuOffset]) -> Outcome {
    let measured: CpuList = cpus.iter().map(|cpu| cpu.cpu).collect();
    let unreached = evidence
        .syncs
        .iter()
        .flat_map(|sync| sync.unreachable.iter())
        .collect::<CpuList>()
        .without(&measured);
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
        Some(widest) => Outcome::pass(format!(
            "in step to {}; {} not reached",
            in_time(evidence, widest),
            unreached.named()
        )),
        None if !unreached.0.is_empty() => {
            Outcome::unavailable(format!("could not run on {}", unreached.named()))
        }
        None if !evidence.start.has_kernel_state() => {
            Outcome::unavailable("a table has no counter-to-counter readings")
        }
        None => Outcome::unavailable("only one CPU was sampled"),
    };
    if !unreached.0.is_empty() {
        outcome.detail(format!(
            "no thread ran in time on CPUs {unreached}: outside the cpuset, or held by a \
             real-time task"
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
            Root::Skew,
            "no one line serves all CPUs",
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
    let company = match skewed.len() {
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
            "The counters run at different rates, or one was stopped or rewritten.",
        )
    } else {
        (
            "and steady",
            "Firmware or the hypervisor left that counter offset.",
        )
    };
    let evidence = format!(
        "{summary}: {}..{} ticks, {trend}.{company}",
        interval.min.0, interval.max.0
    );
    outcome.find(
        Severity::Fail,
        Root::Skew,
        summary,
        Advice {
            evidence,
            cause,
            next_step: NEXT_STEP,
        },
    );
}

fn in_time(evidence: &Evidence, ticks: TickSpan) -> String {
    match evidence.models.first() {
        Some(model) => units::span(ticks.as_f64() * model.longest().line.ns_per_tick()),
        None => format!("{} ticks", ticks.0),
    }
}
