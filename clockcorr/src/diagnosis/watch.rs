//! Judges an endless stream of observations in constant memory, and says what is new. It touches
//! neither the machine nor the disk, so a week can be simulated.

use std::collections::{BTreeMap, VecDeque};

use serde::Serialize;

use super::report::{Finding, Incident, IncidentKind, Report, Severity, Status, Verdict, name_of};
use crate::{
    base::{Clock, Interval, Nanos, Span},
    diagnosis::report::{CheckId, Code, Totals},
    evidence::{Analyzer, fit::Detail},
    recording::{
        observation::{Observation, Start},
        overlap::Carried,
    },
};

/// An incident is told once it has this many samples after it, and a second: by then its size is
/// known.
const SAMPLES_TO_SETTLE: i64 = 10;
/// A window is first judged when each CPU could have given this many samples.
const SAMPLES_TO_JUDGE: i64 = 20;
/// A window stays open this long after a fault, to hold what followed.
const AFTERMATH: Span = Span::from_secs(10);
/// Judging copies every CPU's fit, so it is done less often where there are many.
const JUDGING_PER_CPU: Span = Span::from_millis(40);
const REMEMBERED_EVENTS: usize = 1024;

/// How a [`Watcher`] divides its time.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// The length of one recording.
    pub window: Span,
    /// The least time between two judgements.
    pub judging: Span,
    /// The most samples that one window repeats of the one before.
    pub overlap_samples: usize,
}

/// Something worth a line in the log.
#[derive(Clone, Debug)]
pub struct Notice {
    /// The wall time that it is about.
    pub wall: Option<Nanos>,
    /// One line.
    pub text: String,
    /// Whether the recording should be kept for it.
    pub is_evidence: bool,
    pub(crate) subject: Subject,
}

/// What a line of the log is about, with its exact figures.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "snake_case", tag = "type")]
pub enum Subject {
    /// The first judgement.
    Watching {
        verdict: Verdict,
    },
    Event(Incident),
    /// A check has changed its status.
    Check {
        check: CheckId,
        status: Status,
        finding: Option<Finding>,
    },
    /// A program was first seen to move a clock. The message says who it is.
    Author,
    /// A recording is kept.
    Evidence {
        path: String,
    },
    /// The watch goes on despite it.
    Error,
}

/// The state of a watch.
pub struct Watcher {
    pace: Pace,
    start: Start,
    analyzer: Analyzer,
    carried: Carried,
    now: Nanos,
    opened: Nanos,
    judged: Nanos,
    next_judgement: Nanos,
    last_fault: Option<Nanos>,
    told: VecDeque<(IncidentKind, Option<Clock>, Interval<Nanos>)>,
    /// Each check's status, and the gravest of its findings that is more than a note.
    statuses: BTreeMap<CheckId, (Status, Option<Code>)>,
    pub(crate) totals: Totals,
    /// The latest judgement.
    pub(crate) report: Option<Report>,
}

impl Watcher {
    /// One that has seen nothing yet.
    #[must_use]
    pub fn new(pace: Pace) -> Self {
        Self {
            pace,
            start: Start::default(),
            analyzer: Analyzer::new(Detail::Summary),
            carried: Carried::new(pace.overlap_samples),
            now: Nanos::default(),
            opened: Nanos::default(),
            judged: Nanos::default(),
            next_judgement: Nanos::default(),
            last_fault: None,
            told: VecDeque::new(),
            statuses: BTreeMap::new(),
            totals: Totals::default(),
            report: None,
        }
    }

    /// Takes the next observation.
    pub fn push(&mut self, observation: &Observation) {
        match observation {
            Observation::Start(start) => {
                (self.start, self.now, self.judged) = ((**start).clone(), start.at, start.at);
                self.begin_window(start.at);
            }
            Observation::Poll(poll) => {
                (self.now, self.totals.lost) = (poll.at, poll.losses.samples());
            }
            Observation::Samples(batch) if self.start.is_main(batch.clock, batch.source) => {
                self.totals.samples += batch.samples.len() as u64;
            }
            _ => {}
        }
        self.analyzer.push(observation);
        self.carried.push(observation);
    }

    fn begin_window(&mut self, first_sample: Nanos) {
        self.opened = self.now;
        self.next_judgement =
            first_sample.plus((self.start.period_ns * SAMPLES_TO_JUDGE).max(Span::SECOND));
    }

    /// What is new, if it is time to look. `is_last` looks now, and holds nothing back.
    pub fn judge(&mut self, is_last: bool) -> Option<Vec<Notice>> {
        if self.now < self.next_judgement && !is_last {
            return None;
        }
        let cpus = i64::try_from(self.start.cpus.0.len()).unwrap_or(0);
        self.next_judgement = self.now.plus(self.pace.judging.max(JUDGING_PER_CPU * cpus));
        let evidence = self.analyzer.clone().finish(None);
        let report = Report::brief(&evidence);

        let settled = self
            .now
            .plus(-(self.start.period_ns * SAMPLES_TO_SETTLE).max(Span::SECOND));

        let (mut notices, mut is_settling) = (Vec::new(), false);
        for incident in report
            .events
            .iter()
            .filter(|incident| incident.is_notable())
        {
            let [min, max] =
                [incident.earliest_ns, incident.latest_ns].map(|ns| evidence.start.at.plus(ns));
            // Each window repeats the kernel's old lines, and places them a little differently.
            if incident.is_before_the_run() && self.report.is_some() {
                continue;
            }
            if max > settled && !is_last {
                is_settling = true;
            } else if self.is_new(incident, Interval { min, max }) {
                self.totals.count(incident);
                notices.push(Notice {
                    wall: evidence.wall_time(max),
                    text: format!("{}: {}", name_of(incident.kind), incident.summary),
                    is_evidence: true,
                    subject: Subject::Event(incident.clone()),
                });
            }
        }
        // Until its cause shows, a suspend looks like a jump. So the checks wait too, but not for
        // ever.
        if !is_settling || self.now.since(self.judged) > AFTERMATH {
            self.judged = self.now;
            notices.extend(self.changed_checks(&report, evidence.wall_time(self.now)));
            self.report = Some(report);
        }
        if notices.iter().any(|notice| notice.is_evidence) {
            self.last_fault = Some(self.now);
        }
        Some(notices)
    }

    fn is_new(&mut self, incident: &Incident, during: Interval<Nanos>) -> bool {
        let is_told = self.told.iter().any(|told| {
            (told.0, told.1) == (incident.kind, incident.clock) && told.2.overlaps(during)
        });
        if !is_told {
            self.told
                .push_front((incident.kind, incident.clock, during));
            self.told.truncate(REMEMBERED_EVENTS);
        }
        !is_told
    }

    fn changed_checks(&mut self, report: &Report, wall: Option<Nanos>) -> Vec<Notice> {
        let mut notices = Vec::new();
        if self.statuses.is_empty() {
            notices.push(Notice {
                wall,
                text: format!("watching: {}", report.headline()),
                is_evidence: false,
                subject: Subject::Watching {
                    verdict: report.verdict,
                },
            });
        }
        for check in &report.checks {
            self.totals.has_failed |= check.status == Status::Fail;
            let finding = report.findings.iter().find(|finding| {
                finding.severity > Severity::Info && finding.checks.contains(&check.id)
            });
            let code = finding.map(|finding| finding.code);
            let (old, old_code) = (self.statuses.insert(check.id, (check.status, code)))
                .unwrap_or((Status::Pass, None));
            if (old, old_code) != (check.status, code) && old.max(check.status) > Status::Pass {
                let is_evidence = check.status >= old;
                let finding = finding.filter(|_| is_evidence);
                let advice = finding.map_or(String::new(), |finding| {
                    format!(". Cause: {} Next: {}", finding.cause, finding.next_step)
                });
                let text = format!(
                    "check {} {}: {}{advice}",
                    name_of(check.id),
                    name_of(check.status),
                    check.summary
                );
                notices.push(Notice {
                    wall,
                    text,
                    is_evidence,
                    subject: Subject::Check {
                        check: check.id,
                        status: check.status,
                        finding: finding.cloned(),
                    },
                });
            }
        }
        notices
    }

    /// Whether the window has run its time. A fault prolongs it, up to twice that.
    #[must_use]
    pub fn is_due(&self) -> bool {
        let is_eventful = self
            .last_fault
            .is_some_and(|fault| self.now.since(fault) < AFTERMATH);
        self.now.since(self.opened) >= self.pace.window * if is_eventful { 2 } else { 1 }
    }

    /// Begins a new window. Returns the observation that ends the old one, and those that open the
    /// new.
    pub fn turn(&mut self) -> (Observation, Vec<Observation>) {
        let opening = self.carried.opening();
        self.analyzer = Analyzer::new(Detail::Summary);
        self.analyzer.extend(&opening);
        self.begin_window(if let Some(Observation::Start(start)) = opening.first() {
            start.at
        } else {
            self.now
        });
        (Observation::End { at: self.now }, opening)
    }
}
