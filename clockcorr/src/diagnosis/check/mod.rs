//! Evidence to judgement: one file per check. docs/checks.md gives each method and its blind spots.

mod bpf_clock;
mod continuity;
mod counter_glitch;
mod cpu_sync;
mod kernel_conversion;
mod ntp;
mod rate;
mod sampling;
mod timeline;
mod userpage;

pub use self::userpage::why_no_time;
use super::report::{Check, Comparison, CpuOffset, Finding, Incident, Severity, Status};
use crate::{
    base::{Span, time::MICROSECOND, units},
    diagnosis::report::CheckId,
    evidence::Evidence,
};

/// Ten times the slowest clocksource under emulation. A coarser reading hides most faults.
const COARSEST: Span = Span(200 * MICROSECOND);

pub struct Diagnosis {
    pub checks: Vec<Check>,
    pub findings: Vec<Finding>,
    pub incidents: Vec<Incident>,
    pub cpus: Vec<CpuOffset>,
    pub comparisons: Vec<Comparison>,
}

/// What a finding comes down to.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
enum Root {
    // Causes come before what they explain.
    Glitch,
    Skew,
    BpfClock,
    Calibration,
    /// The same, but seen in the userpage alone.
    PageRate,
    /// A large standing correction, which a wrong frequency brings about.
    Saturation,
    /// Readings that do not add up, as any fault of the counter or the BPF clock makes them.
    Disorder,
    /// Stands by itself.
    Own,
}

impl Root {
    fn explains(self, other: Self) -> bool {
        matches!(
            (self, other),
            (Self::Glitch | Self::Skew | Self::BpfClock, Self::Disorder)
                | (
                    Self::Calibration | Self::PageRate,
                    Self::PageRate | Self::Saturation
                )
        )
    }
}

/// What one check concludes.
struct Outcome {
    status: Status,
    summary: String,
    details: Vec<String>,
    findings: Vec<(Root, Finding)>,
}

/// The three parts of a finding.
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

    /// Adds a finding. The first of the gravest ones supplies the check's summary.
    fn find(&mut self, severity: Severity, root: Root, summary: impl Into<String>, advice: Advice) {
        let status = match severity {
            Severity::Info => Status::Unavailable,
            Severity::Warn => Status::Warn,
            Severity::Fail => Status::Fail,
        };
        if status > self.status {
            (self.status, self.summary) = (status, summary.into());
        }
        let Advice {
            evidence,
            cause,
            next_step,
        } = advice;
        let finding = Finding {
            severity,
            checks: Vec::new(),
            evidence,
            cause: cause.into(),
            next_step: next_step.into(),
            is_remark: false,
            event: None,
        };
        self.findings.push((root, finding));
    }

    /// Adds a finding that is no fault.
    fn inform(&mut self, advice: Advice) {
        self.find(Severity::Info, Root::Own, "", advice);
    }

    /// Adds a finding that is no fault, and that its evidence alone tells well enough.
    fn remark(&mut self, advice: Advice) {
        self.inform(advice);
        if let Some((_, finding)) = self.findings.last_mut() {
            finding.is_remark = true;
        }
    }

    /// Ties the latest finding to the event that it tells of.
    fn tie_to(&mut self, event: &Incident) {
        if let Some((_, finding)) = self.findings.last_mut() {
            finding.event = Some(event.clone());
        }
    }

    /// Withdraws a pass that could hardly have been anything else.
    fn withdraw(&mut self, reason: String) {
        if self.status == Status::Pass {
            (self.status, self.summary) = (Status::Unavailable, reason);
        }
    }

    /// The same, because only a fault larger than `resolution` could have shown.
    fn too_coarse(&mut self, resolution: &str) {
        self.withdraw(format!(
            "too coarse to tell: the readings resolve only {resolution}"
        ));
    }

    /// The same, if a time is known no better than [`COARSEST`].
    fn resolves(&mut self, ns: f64) {
        if ns > COARSEST.as_f64() {
            self.too_coarse(&units::span(ns));
        }
    }
}

/// Whether there are enough samples for one to be judged by two on either side.
fn has_neighbours(evidence: &Evidence) -> bool {
    evidence.main().is_some_and(|main| main.fitted.samples >= 5)
}

pub fn diagnose(evidence: &Evidence) -> Diagnosis {
    let incidents = timeline::incidents(evidence);
    let cpus = CpuOffset::all(&evidence.skews);
    let page_comparison = userpage::comparison(evidence);
    let vdso_comparison = kernel_conversion::comparison(evidence);

    let sync = cpu_sync::check(evidence, &cpus);
    let glitch = counter_glitch::check(evidence, sync.status == Status::Fail);
    let counter_is_sound = sync.status == Status::Pass && glitch.status == Status::Pass;
    let (rate, counter) = rate::check(evidence);
    let needs_host = |outcome| {
        if evidence.start.has_kernel_state() {
            outcome
        } else {
            Outcome::unavailable("a table holds no kernel state")
        }
    };
    let outcomes = [
        (
            CheckId::Userpage,
            needs_host(userpage::check(evidence, page_comparison.as_ref())),
        ),
        (
            CheckId::KernelConversion,
            needs_host(kernel_conversion::check(evidence, vdso_comparison.as_ref())),
        ),
        (CheckId::BpfClock, needs_host(bpf_clock::check(evidence))),
        (CheckId::CpuSync, sync),
        (CheckId::CounterGlitch, glitch),
        (CheckId::Rate, rate),
        (CheckId::Ntp, needs_host(ntp::check(evidence, &counter))),
        (
            CheckId::Continuity,
            continuity::check(evidence, &incidents, counter_is_sound),
        ),
        (CheckId::Sampling, sampling::check(evidence)),
    ];

    let mut checks = Vec::new();
    let mut findings = Vec::new();
    for (
        id,
        Outcome {
            status,
            summary,
            details,
            findings: found,
        },
    ) in outcomes
    {
        checks.push(Check {
            id,
            status,
            summary,
            details,
        });
        findings.extend(found.into_iter().map(|(root, finding)| {
            (
                root,
                Finding {
                    checks: vec![id],
                    ..finding
                },
            )
        }));
    }
    let comparisons = page_comparison.into_iter().chain(vdso_comparison).collect();
    Diagnosis {
        findings: one_per_cause(findings),
        checks,
        incidents,
        cpus,
        comparisons,
    }
}

/// Folds each symptom into the finding that explains it.
fn one_per_cause(mut findings: Vec<(Root, Finding)>) -> Vec<Finding> {
    findings.sort_by_key(|(root, _)| *root);
    let mut causes: Vec<(Root, Finding)> = Vec::new();
    for (root, finding) in findings {
        if let Some((_, cause)) = causes.iter_mut().find(|(known, _)| known.explains(root)) {
            cause.severity = cause.severity.max(finding.severity);
            cause.checks.extend(finding.checks);
            cause.checks.sort();
            cause.checks.dedup();
        } else {
            causes.push((root, finding));
        }
    }
    // The gravest come first. Among equals, those of events follow the rest in the events' order.
    causes.sort_by_key(|(_, finding)| {
        let time = finding.event.as_ref().map(|event| event.latest_ns);
        (std::cmp::Reverse(finding.severity), time)
    });
    causes.into_iter().map(|(_, finding)| finding).collect()
}
