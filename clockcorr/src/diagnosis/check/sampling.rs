//! The `sampling` check: are the samples many and precise enough to trust the error bounds?
//!
//! A sample's *bracket* is the pair of clock readings around its counter read. The narrower it is,
//! the more precise the sample.

use super::{Advice, COARSEST, Outcome};
use crate::{
    base::{Span, units},
    diagnosis::report::{Code, Severity, models::rate_limits},
    evidence::{Evidence, Sampled, fit::LimitSource},
    recording::damage::{Damage, DamageKind},
};

/// With fewer samples than this, a single bad read weighs too much in the fit.
const FEWEST_SAMPLES: u64 = 16;
/// The share of samples that may fit no line. Jumps and bad reads cost only a few.
const MOST_REJECTED: f64 = 0.1;

pub fn check(evidence: &Evidence) -> Outcome {
    let fitted = evidence.main().map(|main| &main.fitted);
    let (samples, rejected) = fitted.map_or((0, 0), |fitted| (fitted.samples, fitted.rejected));
    let is_steered_hard = evidence.state.steering.is_hard();
    let erratic = fitted
        .filter(|_| !is_steered_hard)
        .map_or(0, |fitted| fitted.erratic);
    let unfit = rejected + erratic;
    let width = |percent| {
        fitted
            .and_then(|fitted| fitted.widths.percentile(percent))
            .unwrap_or(0)
    };
    let losses = evidence.state.losses;
    let median = units::span(width(50) as f64);
    let kind = if evidence.start.estimated_brackets {
        "inferred"
    } else {
        "median"
    };
    let mut outcome = Outcome::pass(format!(
        "{} lost, {} rejected, {kind} bracket {median}",
        losses.samples(),
        rejected
    ));
    let [narrow, wide] = [1, 99].map(|percent| units::span(width(percent) as f64));
    outcome.detail(format!(
        "98% of the brackets are between {narrow} and {wide} wide"
    ));
    list_losses(evidence, &mut outcome);
    list_sparse_periods(evidence, &mut outcome);
    list_rate_limits(evidence, &mut outcome);

    let mut warn = |code, summary: String, cause: &str, next_step: &str| {
        let evidence = format!("The bounds are unreliable, because {summary}.");
        outcome.find(
            Severity::Warn,
            code,
            summary,
            Advice {
                evidence,
                cause,
                next_step,
            },
        );
    };
    let is_table = !evidence.start.has_kernel_state();
    let more = if is_table {
        "Supply more rows."
    } else {
        "Record for longer, or at a higher rate."
    };
    let silent = evidence.start.cpus.without(&evidence.sampled_cpus);
    if samples < FEWEST_SAMPLES {
        warn(
            Code::FewSamples,
            format!("the input has only {}", units::plural(samples, "sample")),
            "A few samples cannot show how a clock's rate varies.",
            more,
        );
    } else if unfit as f64 > MOST_REJECTED * samples as f64 {
        let summary = format!(
            "{} of {} samples fit no line",
            units::count(unfit.min(samples)),
            units::count(samples)
        );
        warn(
            Code::UnfitSamples,
            summary,
            "Unknown. The counter or the clock is erratic or stuck, or the brackets do not contain the \
             reads.",
            "Look at the raw samples with `clockcorr export --format csv`.",
        );
    } else if !silent.0.is_empty() {
        warn(
            Code::SilentCpus,
            format!("there are no samples from {}", silent.named()),
            "Unknown. A CPU that is outside this process's cpuset, or held by a real-time task, \
             runs no thread of it.",
            "Leave them out with -C.",
        );
    } else if width(50) as f64 > COARSEST.as_f64() && !is_table {
        warn(
            Code::WideBrackets,
            format!("the median bracket is {median} wide"),
            "Reading the clock is very slow here.",
            "Check the clocksource.",
        );
    }
    if let Some(damage) = &evidence.damage {
        incomplete(damage, &mut outcome);
    }
    outcome
}

fn incomplete(damage: &Damage, outcome: &mut Outcome) {
    const AGAIN: &str = "The report covers what is intact. If the rest matters, record again.";
    let (severity, cause, next_step) = match damage.kind {
        DamageKind::InProgress => (
            Severity::Info,
            "A recorder has it open.",
            "The report covers what has been written so far.",
        ),
        DamageKind::CutOff => (
            Severity::Warn,
            "Unknown. A copy of a file that is still being written looks like this, and so does \
             the file of a recorder that did not end in order.",
            AGAIN,
        ),
        DamageKind::Unwritten => (Severity::Warn, "The recorder could not write it.", AGAIN),
        DamageKind::Corrupt => (
            Severity::Warn,
            "A part of the file is not as it was written.",
            AGAIN,
        ),
    };
    let advice = Advice {
        evidence: format!("The recording is incomplete: {damage}."),
        cause,
        next_step,
    };
    outcome.find(
        severity,
        Code::IncompleteRecording,
        "the recording is incomplete",
        advice,
    );
}

fn list_losses(evidence: &Evidence, outcome: &mut Outcome) {
    let losses = evidence.state.losses;
    for (count, what) in [
        (
            evidence.missed(),
            "samples were due and never taken: throttling, a late timer or an offline CPU",
        ),
        (losses.ring_full, "samples found the ring buffer full"),
        (losses.read_failed, "ticks could not read the counter"),
        (
            losses.base_moved,
            "samples were dropped because the msr event lost ticks; the counter itself did not \
             jump",
        ),
        (
            losses.reopened,
            "times a silent CPU's events were opened again, after throttling, hotplug or suspend",
        ),
    ] {
        if count > 0 {
            outcome.detail(format!("{} {what}", units::count(count)));
        }
    }
}

/// Says, for each clock, where the limit on rate variation that its bounds assume comes from.
fn list_rate_limits(evidence: &Evidence, outcome: &mut Outcome) {
    for Sampled { clock, fitted, .. } in &evidence.clocks {
        let limits = rate_limits(fitted).into_iter().map(|limit| {
            let (share, rate) = (limit.share * 100.0, units::rate(limit.largest_ppb));
            let basis = match limit.source {
                LimitSource::Counter => "the counter, from which the kernel computes it",
                LimitSource::Calls => "the calls that steer it",
                LimitSource::Polls => "the polls of its steering",
                LimitSource::User => "--max-wander",
                LimitSource::Thinning => "the samples that were removed",
                LimitSource::Samples => "the samples nearby",
            };
            format!("{basis} for {share:.0}% of the time (in the worst gap {rate})")
        });
        let limits: Vec<String> = limits.collect();
        if !limits.is_empty() && !evidence.start.estimated_brackets {
            outcome.detail(format!(
                "the limit on {clock}'s rate comes from {}",
                limits.join(", and from ")
            ));
        }
    }
    let rests_on_samples =
        |sampled: &Sampled| sampled.fitted.limits.contains_key(&LimitSource::Samples);
    if evidence.clocks.iter().any(rests_on_samples) && !evidence.start.estimated_brackets {
        outcome.detail("if a clock's rate can change and change back between two samples, state how far with --max-wander".to_owned());
    }
}

/// Lists the periods with few or no samples because files were joined or thinned.
fn list_sparse_periods(evidence: &Evidence, outcome: &mut Outcome) {
    if !evidence.pauses.is_empty() {
        let lengths = evidence.pauses.iter().map(|pause| pause.width().as_f64());
        outcome.detail(format!(
            "nothing was recorded for {}, in {} between files",
            units::span(lengths.sum()),
            units::plural(evidence.pauses.len() as u64, "pause")
        ));
    }
    if evidence.thinned > Span::ZERO {
        outcome.detail(format!(
            "{} of the recording was thinned to save room, so the bounds there are wider",
            units::ns(evidence.thinned)
        ));
    }
}
