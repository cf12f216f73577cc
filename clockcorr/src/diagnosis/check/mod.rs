//! Runs every check on the evidence, and merges findings that have one root cause.
//!
//! Each check is a module whose `check` function returns an [`Outcome`]. An *incident* is an event
//! such as a step or a suspend, which `timeline` lists for the checks. A *table* is a user's own
//! list of counter and clock readings, without the kernel's state. docs/checks.md gives each
//! check's method and blind spots.

mod bpf_clock;
mod continuity;
mod counter_glitch;
mod cpu_sync;
mod kernel_conversion;
mod ntp;
mod rate;
mod read_cost;
mod sampling;
mod timeline;
mod userpage;
mod wall_clock;

#[cfg(feature = "cli")]
pub use self::{rate::WARN_PPB, userpage::why_no_time};
use super::report::{
    Check, Code, Comparison, CpuOffset, Finding, Incident, ReferenceOffset, Severity, Status,
    references,
};
use crate::{
    base::{Span, time::MICROSECOND, units},
    diagnosis::report::CheckId,
    evidence::{Evidence, fit::Break},
};

/// The worst time resolution at which a check may pass, since a coarser one hides most faults. It
/// is ten times the time to read the slowest clocksource under emulation.
const COARSEST: Span = Span(200 * MICROSECOND);

const WATCH_FOR_STEPS: &str = "To see whether something keeps setting the clock, and what, leave \
                               `sudo clockcorr watch` running for some minutes.";

pub struct Diagnosis {
    pub checks: Vec<Check>,
    pub findings: Vec<Finding>,
    pub incidents: Vec<Incident>,
    pub cpus: Vec<CpuOffset>,
    pub comparisons: Vec<Comparison>,
    pub references: Vec<ReferenceOffset>,
}

/// The class of cause that a finding belongs to, for merging a symptom into its cause.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
enum CauseClass {
    // `one_per_cause` sorts by this order, so each cause must come before its symptoms.
    Glitch,
    Skew,
    BpfClock,
    Calibration,
    /// A wrong frequency that shows only against the userpage or pvclock.
    PageRate,
    /// A large standing correction or a growing offset, which a wrong frequency brings about.
    Drift,
    /// Inconsistent readings, which any fault of the counter or the BPF clock causes.
    Inconsistency,
    /// Neither the cause nor the symptom of another finding.
    Independent,
}

impl CauseClass {
    fn of(code: Code) -> Self {
        match code {
            Code::CounterBackwards => Self::Glitch,
            Code::CpuSkew => Self::Skew,
            Code::BpfClockShifted | Code::BpfClockWrong => Self::BpfClock,
            Code::WrongFrequency => Self::Calibration,
            Code::UserpageRate | Code::PvclockRate => Self::PageRate,
            Code::NeededCorrection | Code::WallClockDrifted => Self::Drift,
            Code::VdsoMismatch
            | Code::BpfClockBackwards
            | Code::BadRead
            | Code::UnexplainedJump
            | Code::WatchdogVerdict
            | Code::TscUnstable
            | Code::UnfitSamples => Self::Inconsistency,
            _ => Self::Independent,
        }
    }

    fn explains(self, other: Self) -> bool {
        matches!(
            (self, other),
            (
                Self::Glitch | Self::Skew | Self::BpfClock,
                Self::Inconsistency
            ) | (
                Self::Calibration | Self::PageRate,
                Self::PageRate | Self::Drift
            )
        )
    }
}

/// What one check concludes.
struct Outcome {
    status: Status,
    summary: String,
    details: Vec<String>,
    findings: Vec<Finding>,
}

/// The texts of a finding: what was measured, the likely cause, and what to do.
struct Advice<'a> {
    evidence: String,
    cause: &'a str,
    next_step: &'a str,
}

impl Outcome {
    fn pass(summary: impl Into<String>) -> Self {
        Self {
            status: Status::Pass,
            summary: summary.into(),
            details: Vec::new(),
            findings: Vec::new(),
        }
    }

    fn unavailable(reason: impl Into<String>) -> Self {
        Self {
            status: Status::Unavailable,
            ..Self::pass(reason)
        }
    }

    fn detail(&mut self, detail: impl Into<String>) {
        self.details.push(detail.into());
    }

    /// Adds a finding, and raises the check's status to match. `summary` must stand alone as a
    /// headline. The first of the gravest findings gives the check its summary. A finding of
    /// severity `Info` leaves the status alone, and has its evidence as its summary.
    fn find(&mut self, severity: Severity, code: Code, summary: impl Into<String>, advice: Advice) {
        let (status, summary) = match severity {
            Severity::Info => (Status::Unavailable, advice.evidence.clone()),
            Severity::Warn => (Status::Warn, summary.into()),
            Severity::Fail => (Status::Fail, summary.into()),
        };
        if status > self.status {
            (self.status, self.summary) = (status, summary.clone());
        }
        self.findings.push(Finding {
            code,
            severity,
            checks: Vec::new(),
            summary,
            evidence: advice.evidence,
            cause: advice.cause.into(),
            next_step: advice.next_step.into(),
            event: None,
        });
    }

    /// Adds a finding that is no fault.
    fn inform(&mut self, code: Code, advice: Advice) {
        self.find(Severity::Info, code, "", advice);
    }

    /// Records which event the latest finding is about.
    fn tie_to(&mut self, event: &Incident) {
        if let Some(finding) = self.findings.last_mut() {
            finding.event = Some(event.clone());
        }
    }

    /// Turns a pass into "unavailable", when the evidence could not have shown a fault.
    fn withdraw(&mut self, reason: String) {
        if self.status == Status::Pass {
            (self.status, self.summary) = (Status::Unavailable, reason);
        }
    }

    /// Withdraws a pass because only a fault larger than `resolution` could have shown.
    fn too_coarse(&mut self, resolution: &str) {
        self.withdraw(format!(
            "too coarse to tell: the readings resolve only {resolution}"
        ));
    }

    /// Withdraws a pass if the readings' resolution, `ns`, is worse than [`COARSEST`].
    fn require_resolution(&mut self, ns: f64) {
        if ns > COARSEST.as_f64() {
            self.too_coarse(&units::span(ns));
        }
    }
}

/// Whether there are enough samples to compare one with two on either side of it.
fn has_neighbours(evidence: &Evidence) -> bool {
    evidence.main().is_some_and(|main| main.fitted.samples >= 5)
}

/// A rate error in words, such as "8.33% slow".
fn pace(ppb: f64) -> String {
    let direction = if ppb < 0.0 { "slow" } else { "fast" };
    format!("{} {direction}", units::rate(ppb.abs()))
}

/// Whether the CPUs' counters are in step and free of jumps, as a clocksource must be.
#[derive(Clone, Copy, Eq, PartialEq)]
enum Soundness {
    Sound,
    Unchecked,
    /// There are no samples, but only a log.
    OnlyLogged,
    Faulty,
}

impl Soundness {
    fn of(evidence: &Evidence, checks: [Status; 2]) -> Self {
        let mut breaks = evidence
            .main()
            .into_iter()
            .flat_map(|main| &main.fitted.breaks);
        if checks.contains(&Status::Fail) || breaks.any(Break::is_jump) {
            Self::Faulty
        } else if checks == [Status::Pass; 2] {
            Self::Sound
        } else {
            Self::Unchecked
        }
    }
}

pub fn diagnose(evidence: &Evidence) -> Diagnosis {
    let references = references::all(evidence);
    let (rate, counter) = rate::check(evidence);
    let mut incidents = timeline::incidents(evidence, &references, &counter);
    // A saved log's events go into the report's history instead.
    incidents.retain(|_| !evidence.is_log());
    let cpus = CpuOffset::all(&evidence.skews);
    let page_comparison = userpage::comparison(evidence);
    let vdso_comparison = kernel_conversion::comparison(evidence);

    let sync = cpu_sync::check(evidence, &cpus);
    let glitch = counter_glitch::check(evidence, sync.status == Status::Fail);
    let soundness = Soundness::of(evidence, [sync.status, glitch.status]);
    let unless_table = |outcome| {
        if evidence.start.has_kernel_state() {
            outcome
        } else {
            Outcome::unavailable("a table holds no kernel state")
        }
    };
    let mut outcomes = [
        (
            CheckId::Userpage,
            unless_table(userpage::check(evidence, page_comparison.as_ref())),
        ),
        (
            CheckId::KernelConversion,
            unless_table(kernel_conversion::check(evidence, vdso_comparison.as_ref())),
        ),
        (CheckId::BpfClock, unless_table(bpf_clock::check(evidence))),
        (CheckId::CpuSync, sync),
        (CheckId::CounterGlitch, glitch),
        (CheckId::Rate, rate),
        (
            CheckId::Ntp,
            unless_table(ntp::check(evidence, &counter, &references)),
        ),
        (
            CheckId::Continuity,
            continuity::check(evidence, &incidents, &references, soundness),
        ),
        (CheckId::Sampling, sampling::check(evidence)),
        (
            CheckId::WallClock,
            unless_table(wall_clock::check(
                evidence,
                &references,
                &incidents,
                &counter,
            )),
        ),
        (
            CheckId::ReadCost,
            unless_table(read_cost::check(evidence, soundness)),
        ),
    ];
    for (id, outcome) in outcomes.iter_mut().filter(|_| evidence.is_log()) {
        *outcome = match id {
            CheckId::Continuity => continuity::check_log(evidence),
            _ => Outcome::unavailable("a log holds no samples"),
        };
    }

    let mut checks = Vec::new();
    let mut findings = Vec::new();
    for (id, outcome) in outcomes {
        checks.push(Check {
            id,
            status: outcome.status,
            summary: outcome.summary,
            details: outcome.details,
        });
        findings.extend(outcome.findings.into_iter().map(|finding| Finding {
            checks: vec![id],
            ..finding
        }));
    }
    let comparisons = page_comparison.into_iter().chain(vdso_comparison).collect();
    Diagnosis {
        findings: one_per_cause(findings),
        checks,
        incidents,
        cpus,
        comparisons,
        references,
    }
}

/// Folds each symptom into the finding that explains it.
fn one_per_cause(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by_key(|finding| CauseClass::of(finding.code));
    let mut causes: Vec<Finding> = Vec::new();
    for finding in findings {
        let explains = |cause: &&mut Finding| {
            CauseClass::of(cause.code).explains(CauseClass::of(finding.code))
        };
        if let Some(cause) = causes.iter_mut().find(explains) {
            cause.severity = cause.severity.max(finding.severity);
            // How far the wall clock drifted is worth keeping in the merged finding.
            if finding.code == Code::WallClockDrifted {
                cause.evidence = format!("{} {}", cause.evidence, finding.evidence);
            }
            cause.checks.extend(finding.checks);
            cause.checks.sort();
            cause.checks.dedup();
        } else {
            causes.push(finding);
        }
    }
    // The gravest come first. Among equals, a fight between two programs leads, since no other
    // remedy lasts until it ends. Findings about events come last, in the order of the events.
    causes.sort_by_key(|finding| {
        let time = finding.event.as_ref().map(|event| event.latest_ns);
        (
            std::cmp::Reverse(finding.severity),
            finding.code != Code::ClockFight,
            time,
        )
    });
    causes
}
