//! Sums up many recordings and saved reports for `clockcorr list`: a row for each, and then groups
//! of the files that share a finding, a kernel, a CPU, a hypervisor or a label.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    text::{table, wrapped},
    words,
};
use crate::{
    base::{Nanos, Span, timestamp, units},
    diagnosis::report::{Code, Finding, Report, Severity, Verdict, name_of},
    evidence::Evidence,
    recording::observation::Host,
};

/// A group's line names this many of its files.
const FILES_NAMED: usize = 3;

/// One file's row. This is also the JSON output.
#[derive(Serialize)]
pub struct Listed {
    file: String,
    /// The number of its boot among the recordings of a folder, counted from 1.
    boot: Option<usize>,
    /// The wall time of the start, in RFC 3339.
    start: Option<String>,
    end: Option<String>,
    duration_ns: Span,
    verdict: Verdict,
    summary: String,
    /// The codes of its findings, the gravest first.
    findings: Vec<String>,
    kernel: String,
    cpu: String,
    hypervisor: String,
    labels: BTreeMap<String, String>,
    #[serde(skip)]
    wall_times: [Option<Nanos>; 2],
}

/// What a list takes from a JSON report of any version.
#[derive(Deserialize)]
pub struct SavedReport {
    verdict: Verdict,
    capture: SavedCapture,
    host: Host,
    findings: Vec<SavedFinding>,
    #[serde(default)]
    labels: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct SavedCapture {
    started: Option<String>,
    duration_ns: Span,
}

/// A finding of a saved report. An older report has no `code` and no `summary`.
#[derive(Deserialize)]
struct SavedFinding {
    code: Option<String>,
    summary: Option<String>,
    severity: Severity,
    checks: Vec<String>,
    evidence: String,
}

impl Listed {
    pub fn of_recording(file: String, boot: Option<usize>, evidence: &Evidence) -> Self {
        let report = Report::brief(evidence);
        let finding = |own: &Finding| SavedFinding {
            code: Some(name_of(own.code)),
            summary: Some(own.summary.clone()),
            severity: own.severity,
            checks: Vec::new(),
            evidence: String::new(),
        };
        let saved = SavedReport {
            verdict: report.verdict,
            capture: SavedCapture {
                started: None,
                duration_ns: report.capture.duration_ns,
            },
            findings: report.findings.iter().map(finding).collect(),
            host: report.host,
            labels: report.labels,
        };
        let during = evidence.during;
        let wall_times = [during.min, during.max].map(|at| evidence.wall_time(at));
        Self::new(file, boot, saved, wall_times)
    }

    pub fn of_report(file: String, report: SavedReport) -> Self {
        let started = report.capture.started.as_deref();
        let started = started.and_then(|date| date.parse::<jiff::Timestamp>().ok());
        let start = started.and_then(|start| Some(Nanos(start.as_nanosecond().try_into().ok()?)));
        let end = start.map(|start| start.plus(report.capture.duration_ns));
        Self::new(file, None, report, [start, end])
    }

    fn new(
        file: String,
        boot: Option<usize>,
        report: SavedReport,
        wall_times: [Option<Nanos>; 2],
    ) -> Self {
        let [start, end] = wall_times.map(|wall| timestamp::date(wall?.0.into()));
        let faults = (report.findings.iter()).filter(|own| own.severity > Severity::Info);
        let summaries = faults.map(|own| own.summary.as_deref().unwrap_or(&own.evidence));
        let mut findings = Vec::new();
        for own in &report.findings {
            let by_check = || format!("({} in {})", name_of(own.severity), own.checks.join(", "));
            let code = own.code.clone().unwrap_or_else(by_check);
            if !findings.contains(&code) {
                findings.push(code);
            }
        }
        Self {
            file,
            boot,
            start,
            end,
            duration_ns: report.capture.duration_ns,
            verdict: report.verdict,
            summary: words::gist_of(&summaries.collect::<Vec<_>>()),
            findings,
            kernel: report.host.kernel,
            cpu: report.host.cpu_model,
            hypervisor: report.host.hypervisor,
            labels: report.labels,
            wall_times,
        }
    }
}

/// The files that have one value in common.
#[derive(Serialize)]
pub struct Group<'a> {
    /// `finding`, `kernel`, `cpu`, `hypervisor` or `label`.
    by: &'static str,
    value: String,
    /// How many of the files have a verdict other than `pass`.
    faulty: usize,
    files: Vec<&'a str>,
}

/// The codes of a file's findings, without the minor notes. Most machines have those, so they would
/// head the list as if they were the common cause.
fn notable_findings(listed: &Listed) -> Vec<String> {
    let is_minor = |name: &str| serde_json::from_value(name.into()).is_ok_and(Code::is_minor);
    let codes = listed.findings.iter().filter(|name| !is_minor(name));
    codes.cloned().collect()
}

/// Groups the files by each property in turn. For each property, the largest group comes first.
pub fn groups(files: &[Listed]) -> Vec<Group<'_>> {
    type Values = fn(&Listed) -> Vec<String>;
    let kinds: [(&str, Values); 5] = [
        ("finding", notable_findings),
        ("kernel", |own| vec![own.kernel.clone()]),
        ("cpu", |own| vec![own.cpu.clone()]),
        ("hypervisor", |own| vec![own.hypervisor.clone()]),
        ("label", |own| words::labels(&own.labels)),
    ];
    let mut groups = Vec::new();
    for (by, values_of) in kinds {
        let mut members: BTreeMap<String, Vec<&Listed>> = BTreeMap::new();
        for file in files {
            for value in values_of(file) {
                members.entry(value).or_default().push(file);
            }
        }
        let first = groups.len();
        for (value, members) in members {
            groups.push(Group {
                by,
                value,
                faulty: (members.iter().filter(|own| own.verdict != Verdict::Pass)).count(),
                files: members.iter().map(|own| own.file.as_str()).collect(),
            });
        }
        groups[first..].sort_by_key(|group| std::cmp::Reverse(group.files.len()));
    }
    groups
}

pub fn groups_text(groups: &[Group]) -> String {
    let mut lines = Vec::new();
    for alike in groups.chunk_by(|a, b| a.by == b.by) {
        lines.push(format!("By {}:", alike[0].by.replace("cpu", "CPU")));
        for group in alike {
            let count = group.files.len();
            let value = Some(group.value.as_str()).filter(|value| !value.is_empty());
            let more = if count > FILES_NAMED { ", ..." } else { "" };
            let line = format!(
                "{} in {}, {} not passing: {}{more}",
                words::clipped(value.unwrap_or("none")),
                units::plural(count as u64, "file"),
                group.faulty,
                group.files[..count.min(FILES_NAMED)].join(", "),
            );
            lines.extend(wrapped("  ", 4, &line));
        }
    }
    lines.into_iter().map(|line| line + "\n").collect()
}

/// Writes the table of files. The groups follow it, unless there is one file or the files are one
/// machine's folder of recordings.
pub fn text(files: &[Listed]) -> String {
    let row = |listed: &Listed| {
        let [start, end] = listed
            .wall_times
            .map(|wall| wall.map_or("unknown".to_owned(), timestamp::local_date));
        let verdict = match listed.verdict {
            Verdict::Pass => name_of(listed.verdict),
            _ => format!(
                "{}: {}",
                name_of(listed.verdict),
                words::clipped(&listed.summary)
            ),
        };
        [
            listed.file.clone(),
            listed.boot.map_or("-".to_owned(), |boot| boot.to_string()),
            start,
            end,
            units::ns(listed.duration_ns),
            verdict,
        ]
    };
    let rows: Vec<_> = files.iter().map(row).collect();
    let lines = table(
        ["file", "boot", "from", "to", "length", "verdict"],
        &rows,
        6,
    );
    let text: String = lines.into_iter().map(|line| line + "\n").collect();
    let machines: BTreeSet<_> = (files.iter())
        .map(|own| (&own.kernel, &own.cpu, &own.hypervisor, &own.labels))
        .collect();
    let is_one_folder = machines.len() == 1 && files.iter().all(|own| own.boot.is_some());
    if is_one_folder || files.len() < 2 {
        return text;
    }
    format!("{text}\n{}", groups_text(&groups(files)))
}
