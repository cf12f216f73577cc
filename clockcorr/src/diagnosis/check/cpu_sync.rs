//! Are the counters of all CPUs in step?

use std::collections::BTreeMap;

use super::{Advice, Outcome, Root};
use crate::{
    base::{Interval, TickSpan, Ticks, arithmetic::round, cpus::CpuList, units},
    diagnosis::report::{CpuOffset, Severity},
    evidence::Evidence,
    recording::observation::Backend,
};

const NEXT_STEP: &str = "Update the firmware, or on a guest pin the vCPUs and report it to the host. \
                         Do not compare raw counter values across these CPUs.";

/// Each CPU's offset from the first reference, combined over all measurements.
pub fn offsets(evidence: &Evidence) -> Vec<CpuOffset> {
    let Some(first) = evidence.syncs.iter().find(|sync| !sync.offsets.is_empty()) else {
        return from_table(evidence);
    };
    let mut cpus: BTreeMap<u16, (Interval<TickSpan>, bool)> = BTreeMap::new();
    for (cpu, measured) in
        evidence.syncs.iter().filter(|sync| sync.reference == first.reference).flat_map(|sync| &sync.offsets)
    {
        // Crossed ends mean that the offset moved while it was measured: it was at both.
        let measured = Interval::between(measured.min, measured.max);
        let (known, growing) = cpus.entry(*cpu).or_insert((measured, false));
        *growing |= !known.overlaps(measured);
        *known = known.intersect(measured).unwrap_or(measured);
    }
    cpus.into_iter().map(|(cpu, (ticks, growing))| offset(cpu, ticks, growing)).collect()
}

fn offset(cpu: u16, ticks: Interval<TickSpan>, growing: bool) -> CpuOffset {
    CpuOffset { cpu, offset_ticks_min: ticks.min, offset_ticks_max: ticks.max, growing }
}

/// A table has no counter-to-counter readings, but CPUs that need different lines are out of step.
fn from_table(evidence: &Evidence) -> Vec<CpuOffset> {
    let models = if evidence.start.backend == Backend::Import { evidence.models.as_slice() } else { &[] };
    let Some((first, others)) = models.split_first() else { return Vec::new() };
    let reference = first.longest();
    let against_first = |model: &crate::conversion::ClockModel| {
        let own = model.longest();
        let theirs = Ticks(reference.line.counter(own.line.time(own.middle()))?.try_into().ok()?);
        let bound = round(((own.bound_ns + reference.bound_at(theirs)) / own.line.ns_per_tick()).ceil());
        Some(offset(
            model.cpu?,
            Interval::exactly(TickSpan(own.middle().since(theirs).try_into().ok()?)).widen(TickSpan(bound)),
            false,
        ))
    };
    others.iter().filter_map(against_first).collect()
}

pub fn are_skewed(evidence: &Evidence) -> bool {
    offsets(evidence).iter().any(CpuOffset::is_skewed)
}

pub fn check(evidence: &Evidence, cpus: &[CpuOffset]) -> Outcome {
    let measured: CpuList = cpus.iter().map(|cpu| cpu.cpu).collect();
    let unreached = evidence
        .syncs
        .iter()
        .flat_map(|sync| sync.unreachable.iter())
        .collect::<CpuList>()
        .without(&measured);
    let in_time = |ticks: TickSpan| match evidence.models.first() {
        Some(model) => units::span(ticks.as_f64() * model.longest().line.ns_per_tick()),
        None => format!("{} ticks", ticks.0),
    };
    let widest = cpus.iter().map(|cpu| cpu.offset_ticks_max.max(-cpu.offset_ticks_min)).max();
    let mut outcome = match widest {
        Some(widest) if unreached.0.is_empty() => {
            Outcome::pass(format!("in step to within {} ticks ({})", widest.0, in_time(widest)))
        }
        Some(widest) => {
            Outcome::pass(format!("in step to {}; {} not reached", in_time(widest), unreached.named()))
        }
        None if !unreached.0.is_empty() => {
            Outcome::unavailable(format!("could not run on {}", unreached.named()))
        }
        None if evidence.start.backend == Backend::Import => {
            Outcome::unavailable("a table has no counter-to-counter readings")
        }
        None => Outcome::unavailable("only one CPU was sampled"),
    };
    if !unreached.0.is_empty() {
        outcome.detail(format!(
            "no thread ran in time on CPUs {unreached}: outside the cpuset, or held by a real-time task"
        ));
    }
    let spared = &evidence.start.host.spared_cpus;
    if !spared.0.is_empty() {
        outcome.detail(format!("isolated CPUs {spared} were left alone; name them with -C to include them"));
    }

    let skewed: Vec<&CpuOffset> = cpus.iter().filter(|cpu| cpu.is_skewed()).collect();
    let Some(worst) = skewed.iter().max_by_key(|cpu| cpu.ticks().middle().abs()) else {
        return outcome;
    };
    let reference = evidence.syncs.iter().find(|sync| !sync.offsets.is_empty()).map(|sync| sync.reference);
    let reference = reference.or(evidence.models.first().and_then(|model| model.cpu)).unwrap_or(0);
    let alike: CpuList =
        skewed.iter().filter(|cpu| cpu.ticks().overlaps(worst.ticks())).map(|cpu| cpu.cpu).collect();
    let (subject, against, interval) = if cpus.len() >= 2 && alike.0.len() == cpus.len() {
        // All the others agree with each other, so the reference is the odd one.
        let common =
            skewed.iter().fold(worst.ticks(), |common, cpu| common.intersect(cpu.ticks()).unwrap_or(common));
        (reference, "all the others".to_owned(), Interval::exactly(TickSpan::ZERO).minus(common))
    } else if cpus.len() >= 2 && skewed.len() == 1 {
        (worst.cpu, "all the others".to_owned(), worst.ticks())
    } else {
        (worst.cpu, format!("CPU {reference}"), worst.ticks())
    };
    let direction = if interval.middle() < TickSpan::ZERO { "behind" } else { "ahead of" };
    let summary = format!("CPU {subject} is {} {direction} {against}", in_time(interval.middle().abs()));
    let company = match skewed.len() {
        _ if cpus.len() == 1 => " With two CPUs, either may be the wrong one.".to_owned(),
        2.. if subject != reference => {
            format!(" Out of step: {}.", skewed.iter().map(|cpu| cpu.cpu).collect::<CpuList>().named())
        }
        _ => String::new(),
    };
    let (trend, cause) = if worst.growing {
        (
            "and changed during the run",
            "The counters run at different rates, or one was stopped or rewritten.",
        )
    } else {
        ("and steady", "Firmware or the hypervisor left that counter offset.")
    };
    let evidence = format!("{summary}: {}..{} ticks, {trend}.{company}", interval.min.0, interval.max.0);
    outcome.find(Severity::Fail, Root::Skew, summary, Advice { evidence, cause, next_step: NEXT_STEP });
    outcome
}
