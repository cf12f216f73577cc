//! The phrases and table cells that the report's formats share. The caller must escape them.

use std::collections::BTreeMap;

use crate::{
    base::{
        Clock, Nanos, Span,
        cpus::CpuList,
        escape::printable,
        units::{self, signed},
    },
    conversion::Accuracy,
    diagnosis::report::{
        CheckId, ModelSource, PastEvent, Publisher, Report, ReportedModel, ReportedSegment,
        ReportedServer, ReportedTriple, Severity, Status, name_of,
    },
    recording::observation::{Backend, CounterReader},
};

/// Makes untrusted text printable, and cuts it off after 400 bytes.
pub fn clipped(text: &str) -> String {
    const LONGEST_BYTES: usize = 400;
    let text = printable(&text[..text.ceil_char_boundary(2 * LONGEST_BYTES)]);
    if text.len() <= LONGEST_BYTES {
        text
    } else {
        format!("{}...", &text[..text.floor_char_boundary(LONGEST_BYTES)])
    }
}

/// The line that replaces the rows that a table has no room for.
pub fn more(rows: usize) -> String {
    format!("... and {rows} more; the JSON report has them all.")
}

/// The phrase after the verdict in a headline, which names the problems.
pub fn gist(report: &Report) -> String {
    let faults = (report.findings.iter()).filter(|finding| finding.severity > Severity::Info);
    let faults: Vec<&str> = faults.map(|fault| &*fault.summary).collect();
    if faults.is_empty() && report.is_of_a_log() {
        return "no fault found, but a log shows only a few kinds".to_owned();
    }
    gist_of(&faults)
}

/// Joins the first two summaries of warnings and failures, and counts the rest.
pub fn gist_of(faults: &[&str]) -> String {
    match faults {
        [] => "no fault found".to_owned(),
        [only] => (*only).to_owned(),
        [first, second] => format!("{first}; {second}"),
        [first, second, rest @ ..] => format!("{first}; {second}; and {} more", rest.len()),
    }
}

/// Writes each label as `KEY=VALUE`.
pub fn labels(labels: &BTreeMap<String, String>) -> Vec<String> {
    let pairs = labels.iter();
    pairs.map(|(key, value)| format!("{key}={value}")).collect()
}

pub fn check_names(ids: &[CheckId], separator: &str) -> String {
    ids.iter().map(name_of).collect::<Vec<_>>().join(separator)
}

/// Describes the machine in one line. It is empty for a table of samples, which names no machine.
pub fn machine(report: &Report) -> String {
    let host = &report.host;
    let labelled = |before: &str, value: &str, after: &str| {
        (!value.is_empty()).then(|| format!("{before}{value}{after}"))
    };
    let parts = [
        labelled("Linux ", &host.kernel, &format!(" {}", host.architecture)),
        labelled("", &host.hypervisor, " guest"),
        labelled(
            "clocksource ",
            report.clocksource.as_deref().unwrap_or_default(),
            "",
        ),
        labelled("", &host.cpu_model, ""),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// Says how the counter was read.
pub fn method(report: &Report) -> &'static str {
    match (report.capture.backend, report.capture.counter_reader) {
        (_, CounterReader::Table) if report.capture.bounds_estimated => {
            "from a table without brackets"
        }
        (_, CounterReader::Table) => "from a table",
        (_, CounterReader::ProbeBtf) => "read by the eBPF probe",
        (_, CounterReader::ProbeMeasuredBase) => "read by the eBPF probe, base measured",
        (Backend::Ebpf, _) => "read in userspace; eBPF checks its clock",
        _ => "read in userspace, without eBPF",
    }
}

/// Describes the recording, or the saved log, in one line.
pub fn run(report: &Report) -> String {
    if report.is_of_a_log() {
        return match report.log_size {
            [lines, 0] => format!("A kernel log of {}", units::plural(lines, "line")),
            [lines, entries] => {
                format!(
                    "A journal of {}, {} of them the kernel's",
                    units::plural(entries, "entry"),
                    units::count(lines)
                )
            }
        };
    }
    let capture = &report.capture;
    let cpus = capture.cpus.parse::<CpuList>().unwrap_or_default();
    let on = if cpus.0.is_empty() {
        String::new()
    } else {
        format!(" on {}", cpus.named())
    };
    format!(
        "{} in {}{on}, {}",
        units::plural(capture.samples, "sample"),
        units::ns(capture.duration_ns),
        method(report)
    )
}

pub fn status(status: Status) -> &'static str {
    match status {
        Status::Pass => "pass",
        Status::Warn => "WARN",
        Status::Fail => "FAIL",
        Status::Unavailable => "n/a",
    }
}

pub fn severity(severity: Severity) -> &'static str {
    match severity {
        Severity::Info => "Note",
        Severity::Warn => "Warning",
        Severity::Fail => "Fault",
    }
}

/// Seconds to the microsecond, as the kernel's log has them.
pub fn log_time(time: Nanos) -> String {
    format!("{:.6}", (time.0 / 1000) as f64 / 1e6)
}

/// "[8.031337] about 2027-01-02T09:16:57Z", or as much of that as is known.
pub fn when_logged(event: &PastEvent) -> String {
    let logged = event.log_time_ns.map(|at| format!("[{}]", log_time(at)));
    let wall = event.wall_time.as_ref().map(|date| format!("about {date}"));
    logged.into_iter().chain(wall).collect::<Vec<_>>().join(" ")
}

pub fn daemon(report: &Report) -> Option<String> {
    let daemon = report.daemon.as_ref()?;
    Some(format!(
        "{}, correction {}, offset to work off {}",
        if daemon.synchronised {
            "synchronised"
        } else {
            "not synchronised"
        },
        signed(&units::rate(daemon.correction_ppb)),
        signed(&units::ns(daemon.pending_offset_ns))
    ))
}

/// For each server that gave a time, how far the wall clock is from it.
pub fn wall_offsets(report: &Report) -> Vec<String> {
    let sentence = |server: &ReportedServer| {
        let offset = server.wall_offset?;
        Some(format!(
            "The wall clock minus {} is {}, at {:.1} s",
            server.clock,
            units::range(Span(offset.min_ns.0), Span(offset.max_ns.0)),
            offset.at_ns.as_secs_f64()
        ))
    };
    report.servers.iter().filter_map(sentence).collect()
}

/// Whether no clock has a bound to show.
pub fn has_only_estimates(report: &Report) -> bool {
    sampled_models(report).all(|model| widest(model).bound_ns().is_none())
}

fn widest(model: &ReportedModel) -> Accuracy {
    model.widest.unwrap_or(model.longest().accuracy)
}

pub fn clock_headings(report: &Report) -> [&'static str; 6] {
    [
        "clock",
        if has_only_estimates(report) {
            "estimate"
        } else {
            "bound"
        },
        "drift",
        "per day",
        "1 us for",
        "counter in Hz",
    ]
}

/// The row for one of a model's segments, under [`clock_headings`].
pub fn clock_row(
    model: &ReportedModel,
    segment: &ReportedSegment,
    accuracy: Accuracy,
) -> [String; 6] {
    /// If a drift is more uncertain than this, it is shown only if its first digit is known.
    const VAGUE_PPB: f64 = 100_000.0;
    let uncertainty = segment.drift_uncertainty_ppb;
    let is_noise = |ppb: f64| uncertainty > VAGUE_PPB && uncertainty > ppb.abs() / 10.0;
    let is_shown = !segment.drift_ppb.is_some_and(is_noise);
    let or_dash = |quantity: Option<String>| match quantity {
        Some(quantity) if is_shown => signed(&quantity),
        _ => "-".to_owned(),
    };
    [
        model.cpu.map_or(model.clock.to_string(), |cpu| {
            format!("{}@{cpu}", model.clock)
        }),
        match (accuracy.bound_ns(), accuracy.estimate_ns()) {
            (Some(ns), _) => units::at_most(ns as f64),
            (None, Some(ns)) => format!("about {}", units::span(ns as f64)),
            (None, None) => "unknown".to_owned(),
        },
        or_dash(segment.drift_ppb.map(units::rate)),
        or_dash(segment.gain_per_day_ns.map(units::span)),
        if segment.good_to_1us_s > 0.0 {
            format!("~{}", units::span(segment.good_to_1us_s * 1e9))
        } else {
            "-".to_owned()
        },
        units::measured(segment.hz, segment.hz_uncertainty),
    ]
}

/// For each sampled clock, the widest bound that a conversion gets and the rate of its longest segment.
pub fn clock_rows(report: &Report) -> impl Iterator<Item = [String; 6]> {
    sampled_models(report).map(|model| clock_row(model, model.longest(), widest(model)))
}

/// One model for each clock that was itself sampled.
pub fn sampled_models(report: &Report) -> impl Iterator<Item = &ReportedModel> {
    report
        .first_models()
        .filter(|model| model.source != ModelSource::Derived)
}

/// What the clock table leaves out, if anything.
pub fn clock_caveat(report: &Report) -> Option<String> {
    let segments = sampled_models(report)
        .map(|model| model.segments.len())
        .max()
        .unwrap_or(0);
    let caveats = [
        (segments > 1).then(|| format!("the rate of the longest of up to {segments} segments")),
        report
            .models
            .iter()
            .any(|model| model.cpu.is_some())
            .then(|| "the first CPU's model (@), as each has its own".to_owned()),
    ];
    let caveats: Vec<String> = caveats.into_iter().flatten().collect();
    (!caveats.is_empty()).then(|| format!("Shown: {}.", caveats.join("; ")))
}

pub const CONVERSION_HEADINGS: [&str; 6] = [
    "conversion",
    "by",
    "mult",
    "shift",
    "offset_ns",
    "fit differs by",
];

/// Fitted and published conversions, under [`CONVERSION_HEADINGS`].
pub fn conversion_rows(report: &Report) -> Vec<[String; 6]> {
    let row = |clock: Clock, by: &str, triple: &ReportedTriple, difference: String| {
        [
            clock.to_string(),
            by.to_owned(),
            triple.mult.to_string(),
            triple.shift.to_string(),
            triple.offset_ns.clone(),
            difference,
        ]
    };
    let mut rows = Vec::new();
    // Where the kernel gives no perf conversion, the fitted one is what users came for.
    let wanted = report
        .models
        .iter()
        .find(|model| model.clock == Clock::Perf || model.source == ModelSource::Table);
    if let Some(model) = wanted.filter(|model| {
        report
            .comparisons
            .iter()
            .all(|comparison| comparison.clock != model.clock)
    }) {
        rows.push(row(
            model.clock,
            "fit",
            &model.longest().triple,
            String::new(),
        ));
    }
    for comparison in &report.comparisons {
        let by = match comparison.source {
            Publisher::Vdso => "vDSO",
            Publisher::Userpage => "page",
        };
        rows.push(row(
            comparison.clock,
            "fit",
            &comparison.fitted,
            String::new(),
        ));
        rows.push(row(
            comparison.clock,
            by,
            &comparison.published,
            comparison.difference(),
        ));
    }
    rows
}
