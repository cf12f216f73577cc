//! The logic of `clockcorr watch`: runs the checks again and again on an endless stream of
//! observations, and reports only what is new.
//!
//! The stream is cut into *windows*, each analysed as one recording, so memory stays constant. Each
//! window repeats the end of the one before. Nothing here touches the machine or the disk, so tests
//! can simulate a week.

use std::collections::{BTreeMap, VecDeque};

use serde::Serialize;

use super::report::{Finding, Incident, IncidentKind, Report, Severity, Status, Verdict, name_of};
use crate::{
    base::{Clock, Interval, Nanos, Span},
    diagnosis::report::{CheckId, Code, Totals},
    evidence::{Analyzer, fit::Detail},
    recording::{
        observation::{Observation, Start},
        overlap::CarriedOver,
    },
};

/// An incident is reported once this many sampling periods, and at least a second, have followed
/// it. By then its size is known.
const SAMPLES_TO_SETTLE: i64 = 10;
/// A window is first judged when each CPU could have given this many samples.
const SAMPLES_TO_JUDGE: i64 = 20;
/// A window stays open this long after a fault, to hold what followed.
const AFTERMATH: Span = Span::from_secs(10);
/// The least time between judgements, per CPU, since judging copies every CPU's fit.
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

/// One line for the watch's log.
#[derive(Clone, Debug)]
pub struct Notice {
    /// The wall time that it is about.
    pub wall: Option<Nanos>,
    /// The message.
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
    /// A program was seen to move a clock for the first time.
    Author,
    /// A recording was kept as evidence, at this path.
    Evidence {
        path: String,
    },
    /// An error occurred, and the watch goes on.
    Error,
}

/// The state of a watch.
pub struct Watcher {
    pace: Pace,
    start: Start,
    analyzer: Analyzer,
    /// The observations that the next window repeats.
    carried: CarriedOver,
    now: Nanos,
    /// When the current window began.
    opened: Nanos,
    /// When the checks' statuses were last updated.
    judged: Nanos,
    next_judgement: Nanos,
    last_fault: Option<Nanos>,
    /// The latest incidents that were reported, so that none is reported twice.
    reported: VecDeque<(IncidentKind, Option<Clock>, Interval<Nanos>)>,
    /// Each check's status, and the code of its gravest warning or failure.
    statuses: BTreeMap<CheckId, (Status, Option<Code>)>,
    pub(crate) totals: Totals,
    /// The latest judgement.
    pub(crate) report: Option<Report>,
}

impl Watcher {
    /// Creates a watcher that has seen no observations.
    #[must_use]
    pub fn new(pace: Pace) -> Self {
        Self {
            pace,
            start: Start::default(),
            analyzer: Analyzer::new(Detail::Summary),
            carried: CarriedOver::new(pace.overlap_samples),
            now: Nanos::default(),
            opened: Nanos::default(),
            judged: Nanos::default(),
            next_judgement: Nanos::default(),
            last_fault: None,
            reported: VecDeque::new(),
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

    /// Runs the checks and returns what is new, or `None` if it is too early. With `is_last`, they
    /// run at once, and recent incidents are reported too.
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
        // A suspend looks like a jump until its cause is observed. So while an incident is recent,
        // changes of status are held back too, for at most `AFTERMATH`.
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
        let is_reported = self.reported.iter().any(|&(kind, clock, when)| {
            kind == incident.kind && clock == incident.clock && when.overlaps(during)
        });
        if !is_reported {
            self.reported
                .push_front((incident.kind, incident.clock, during));
            self.reported.truncate(REMEMBERED_EVENTS);
        }
        !is_reported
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
                    check.id, check.status, check.summary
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

    /// Whether the window should end. A recent fault prolongs it, to at most twice its length.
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
