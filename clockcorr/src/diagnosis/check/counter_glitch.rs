//! The `counter_glitch` check: does a single read of the counter ever jump or run backwards?
//!
//! It uses the *scans*, which read the counter in a tight loop on each CPU, and the samples that
//! the fit rejected as outliers.

use super::{Advice, Outcome};
use crate::{
    base::{Nanos, Ticks, units},
    diagnosis::report::{Code, Severity},
    evidence::Evidence,
};

const REPORT_IT: &str = "Report it with this recording, and in a guest tell the host's operator.";
/// The most examples that the details list.
const LISTED: usize = 8;

/// With `cpus_are_skewed`, outliers give no finding: the kernel holds the clock still on a CPU
/// whose counter is behind the last timekeeping update, which only looks like a bad read.
pub fn check(evidence: &Evidence, cpus_are_skewed: bool) -> Outcome {
    let reads = evidence
        .scans
        .values()
        .fold(0u64, |sum, scan| sum.saturating_add(scan.reads));
    let samples = evidence.main().map_or(0, |main| main.fitted.samples);
    let mut outcome = if reads > 0 {
        Outcome::pass(format!(
            "none in {} back-to-back reads",
            units::count(reads)
        ))
    } else if evidence.models.is_empty() || !super::has_neighbours(evidence) {
        Outcome::unavailable("too few readings to judge")
    } else {
        Outcome::pass(format!(
            "none in {}; no tight-loop scan",
            units::plural(samples, "sample")
        ))
    };

    let glitchy = || {
        evidence
            .scans
            .values()
            .filter(|scan| scan.backward_steps > 0)
    };
    let examples =
        || glitchy().flat_map(|scan| scan.examples.iter().map(|readings| (scan.cpu, readings)));
    for (cpu, readings) in examples().take(LISTED) {
        outcome.detail(format!("CPU {cpu} read {}", hex(readings)));
    }
    let steps = examples().flat_map(|(cpu, readings)| {
        readings
            .array_windows()
            .map(move |[a, b]| (a.since(*b), cpu, [*a, *b]))
    });
    let scan_failed = if let Some((step, cpu, pair)) = steps.max() {
        let count = glitchy().fold(0u64, |sum, scan| sum.saturating_add(scan.backward_steps));
        let summary = format!(
            "{}, up to {step} ticks",
            units::plural(count, "backward step")
        );
        let (cause, next_step) = if pair.into_iter().any(is_at_rollover) {
            (
                "One of the two ends in a run of equal bits: the counter's bits do not all change \
                 at once, so a read at a rollover is wrong.",
                "Look for a counter erratum of this CPU and its kernel workaround, and attach this \
                 recording.",
            )
        } else {
            ("Unknown. The readings show no pattern.", REPORT_IT)
        };
        outcome.find(
            Severity::Fail,
            Code::CounterBackwards,
            format!("the counter made {summary}"),
            Advice {
                evidence: format!(
                    "In {} reads: {summary}. CPU {cpu} read {} in a row.",
                    units::count(reads),
                    hex(&pair)
                ),
                cause,
                next_step,
            },
        );
        true
    } else {
        false
    };

    report_outliers(evidence, scan_failed || cpus_are_skewed, &mut outcome);
    outcome
}

/// Whether the low bits are all zeros or all ones. The known errata leave at least ten such bits.
/// By chance, one read in 128 has eight.
fn is_at_rollover(reading: Ticks) -> bool {
    const ALIKE_BITS: u32 = 8;
    reading.0.trailing_zeros().max(reading.0.trailing_ones()) >= ALIKE_BITS
}

/// Whether `at` is within a sampling period of a change of clocksource. The kernel loses the time
/// between reading the old one and the new (`change_clocksource` in kernel/time/timekeeping.c),
/// which can make one sample an outlier.
fn is_at_a_switch(evidence: &Evidence, at: Nanos) -> bool {
    let mut switches = evidence.state.clocksource.changes();
    switches.any(|(during, ..)| during.widen(evidence.start.period_ns).contains(at))
}

/// Reports the samples far from the fitted line. If they `have_known_cause`, they are only listed.
fn report_outliers(evidence: &Evidence, have_known_cause: bool, outcome: &mut Outcome) {
    let outliers = evidence
        .main()
        .map_or(&[][..], |main| &main.fitted.outliers);
    for outlier in outliers.iter().take(LISTED) {
        let (at, miss) = (
            units::ns(evidence.elapsed(outlier.at)),
            units::signed(&units::span(-outlier.miss_ns)),
        );
        let occasion = if is_at_a_switch(evidence, outlier.at) {
            " as the clocksource changed"
        } else {
            ""
        };
        outcome.detail(format!(
            "at {at} CPU {} read {:#x}, {miss} off the line{occasion}; it was left out of the fit",
            outlier.cpu, outlier.counter.0
        ));
    }
    let glitches = evidence.main().map_or(0, |main| main.fitted.glitches);
    if glitches > LISTED as u64 {
        outcome.detail(format!("{} such reads in all", units::count(glitches)));
    }
    let worst = outliers
        .iter()
        .filter(|outlier| !is_at_a_switch(evidence, outlier.at))
        .max_by(|a, b| a.miss_ns.abs().total_cmp(&b.miss_ns.abs()));
    if let Some(outlier) = worst.filter(|_| !have_known_cause) {
        let miss = units::span(outlier.miss_ns.abs());
        // With one clock reading per sample, a late timestamp cannot be told from a bad read.
        let (severity, cause) = if evidence.start.estimated_brackets {
            (
                Severity::Info,
                "One read was wrong, or the program was interrupted between reading counter and \
                 clock.",
            )
        } else if outlier.miss_ns.abs()
            <= evidence.state.steering.range() * evidence.start.period_ns.as_f64()
        {
            (
                Severity::Info,
                "The clock was steered hard enough to move that far and back between samples.",
            )
        } else {
            (
                Severity::Fail,
                "One read of the counter or of the clocksource was wrong. Preemption would only \
                 widen the bracket.",
            )
        };
        outcome.find(
            severity,
            Code::BadRead,
            format!("a lone read of the counter was {miss} off"),
            Advice {
                evidence: format!(
                    "CPU {} read {:#x}, {miss} off the line that its neighbours follow.",
                    outlier.cpu, outlier.counter.0
                ),
                cause,
                next_step: if severity == Severity::Fail && evidence.start.has_kernel_state() {
                    REPORT_IT
                } else {
                    "Look at that sample and its neighbours."
                },
            },
        );
    }
}

fn hex(readings: &[Ticks]) -> String {
    readings
        .iter()
        .map(|reading| format!("{:#x}", reading.0))
        .collect::<Vec<_>>()
        .join(" ")
}
