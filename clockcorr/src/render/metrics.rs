//! Writes the state of `clockcorr watch` in Prometheus's text format. The client crate is not used,
//! since it writes only `OpenMetrics`, whose counters the textfile collector and promtool do not
//! understand.

use std::fmt::Write;

use super::words;
use crate::{
    base::{Clock, Span, TickSpan},
    diagnosis::report::{
        IncidentKind, ReferenceOffset, Report, ReportedSegment, Status, Totals, name_of,
    },
};

#[derive(Default)]
struct Exposition(String);

impl Exposition {
    /// Writes a metric, unless it has no finite value. Each of `values` comes with its labels. A
    /// name that ends in `_total` makes it a counter.
    fn family(&mut self, name: &str, help: &str, values: impl IntoIterator<Item = (String, f64)>) {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        for (index, (labels, value)) in values
            .into_iter()
            .filter(|(_, value)| value.is_finite())
            .enumerate()
        {
            if index == 0 {
                let _ = writeln!(
                    self.0,
                    "# HELP clockcorr_{name} {help}\n# TYPE clockcorr_{name} {kind}"
                );
            }
            let _ = writeln!(self.0, "clockcorr_{name}{labels} {value}");
        }
    }

    fn single(&mut self, name: &str, help: &str, value: Option<f64>) {
        self.family(name, help, value.map(|value| (String::new(), value)));
    }
}

fn labels(pairs: &[(&str, &str)]) -> String {
    let label = |(name, value): &(&str, &str)| {
        format!(
            "{name}=\"{}\"",
            words::clipped(value)
                .replace('\\', r"\\")
                .replace('"', "\\\"")
        )
    };
    format!(
        "{{{}}}",
        pairs.iter().map(label).collect::<Vec<_>>().join(",")
    )
}

/// Writes all the metrics. `report` is `None` until enough has been recorded to judge.
pub fn render(
    report: Option<&Report>,
    totals: &Totals,
    is_recording: bool,
    unix_seconds: i64,
) -> String {
    let mut text = Exposition::default();
    text.single(
        "last_update_timestamp_seconds",
        "When these values were computed.",
        Some(unix_seconds as f64),
    );
    text.single(
        "recording_ok",
        "Whether the evidence is reaching the disk.",
        Some(is_recording.into()),
    );
    text.single(
        "samples_total",
        "Samples of the main clock.",
        Some(totals.samples as f64),
    );
    text.single(
        "lost_samples_total",
        "Samples that the probe could not deliver.",
        Some(totals.lost as f64),
    );
    let count = |kind| {
        (
            labels(&[("kind", &name_of(kind))]),
            totals.events.get(&kind).map_or(0.0, |&count| count as f64),
        )
    };
    text.family(
        "events_total",
        "Events, leaving out the slews of a time daemon.",
        IncidentKind::ALL.map(count),
    );
    steps(totals, &mut text);
    let Some(report) = report else { return text.0 };
    daemon(report, &mut text);
    servers(report, &mut text);
    wall_clock(report, &mut text);

    let (backend, clocksource) = (
        name_of(report.capture.backend),
        report.clocksource.as_deref().unwrap_or_default(),
    );
    let info = labels(&[
        ("version", &report.capture.recorder),
        ("backend", &backend),
        ("clocksource", clocksource),
    ]);
    text.family("info", "How this machine is being watched.", [(info, 1.0)]);
    let statuses = report.checks.iter().flat_map(|check| {
        [
            Status::Pass,
            Status::Warn,
            Status::Fail,
            Status::Unavailable,
        ]
        .map(|status| {
            (
                labels(&[("check", &name_of(check.id)), ("status", &name_of(status))]),
                (check.status == status).into(),
            )
        })
    });
    text.family(
        "check_status",
        "1 for the status that a check has in the current recording.",
        statuses,
    );

    models(report, &mut text);
    text.0
}

fn models(report: &Report, text: &mut Exposition) {
    let mut by_clock = |name: &str, help: &str, value: fn(&ReportedSegment) -> Option<f64>| {
        let latest = words::sampled_models(report).filter_map(|model| {
            Some((
                labels(&[("clock", &model.clock.to_string())]),
                value(model.segments.last()?)?,
            ))
        });
        text.family(name, help, latest);
    };
    by_clock(
        "frequency_hertz",
        "Counter ticks per second of the clock.",
        |segment| Some(segment.hz),
    );
    by_clock(
        "drift_ratio",
        "How much faster the clock runs than the counter at its declared frequency.",
        |segment| Some(segment.drift_ppb? / 1e9),
    );
    by_clock(
        "bound_seconds",
        "The bound of the clock's model.",
        |segment| Some(segment.accuracy.bound_ns()? as f64 / 1e9),
    );
    by_clock(
        "estimate_seconds",
        "The likely error of the clock's model, where it has no bound.",
        |segment| Some(segment.accuracy.estimate_ns()? as f64 / 1e9),
    );
    let proven = report
        .cpus
        .iter()
        .map(|cpu| cpu.ticks().miss(TickSpan::ZERO).abs())
        .max();
    text.single(
        "cpu_skew_ticks",
        "The largest offset between CPUs that is proven; 0 if all may be in step.",
        proven.map(TickSpan::as_f64),
    );
}

fn steps(totals: &Totals, text: &mut Exposition) {
    let mut steps = totals.steps.clone();
    // A counter that first appears with a value shows no increase.
    steps.entry(Clock::Realtime).or_default();
    let of_clock = |clock: &Clock| labels(&[("clock", &clock.to_string())]);
    text.family(
        "stepped_seconds_total",
        "How far the clock has been stepped, forwards and backwards alike.",
        steps
            .iter()
            .map(|(clock, steps)| (of_clock(clock), steps.distance.as_secs_f64())),
    );
    text.family(
        "last_step_seconds",
        "The size of the clock's latest step.",
        steps
            .iter()
            .map(|(clock, steps)| (of_clock(clock), steps.latest.as_secs_f64())),
    );
}

fn daemon(report: &Report, text: &mut Exposition) {
    let Some(daemon) = &report.daemon else { return };
    text.single(
        "daemon_synchronised",
        "Whether a time daemon says that it follows some source.",
        Some(daemon.synchronised.into()),
    );
    text.single(
        "daemon_correction_ratio",
        "How much faster than MONOTONIC_RAW the kernel has been told to run MONOTONIC.",
        Some(daemon.correction_ppb / 1e9),
    );
    text.single(
        "daemon_offset_seconds",
        "What the kernel has yet to slew away.",
        Some(daemon.pending_offset_ns.as_secs_f64()),
    );
    text.single(
        "tai_offset_seconds",
        "The kernel's TAI minus REALTIME; 0 if it is unset.",
        daemon.tai_offset_s.map(|seconds| seconds as f64),
    );
}

fn wall_clock(report: &Report, text: &mut Exposition) {
    let offset = |own: &ReferenceOffset| {
        (
            labels(&[("clock", &own.clock.to_string())]),
            own.offset().middle().as_secs_f64(),
        )
    };
    text.family(
        "wall_clock_offset_seconds",
        "How far the wall clock is ahead of the reference, with TAI and local time allowed for.",
        report.references.iter().map(offset),
    );
    text.single(
        "read_cost_seconds",
        "What one clock_gettime takes.",
        report.read_cost_ns.map(Span::as_secs_f64),
    );
}

fn servers(report: &Report, text: &mut Exposition) {
    let (mut least, mut most, mut ages) = (Vec::new(), Vec::new(), Vec::new());
    for server in &report.servers {
        if let Some(offset) = server.wall_offset {
            let clock = labels(&[("clock", &server.clock.to_string())]);
            least.push((clock.clone(), offset.min_ns.0 as f64 / 1e9));
            most.push((clock.clone(), offset.max_ns.0 as f64 / 1e9));
            ages.push((
                clock,
                (report.capture.duration_ns - offset.at_ns).as_secs_f64(),
            ));
        }
    }
    text.family(
        "wall_offset_min_seconds",
        "The least that the wall clock can be ahead of the NTP server.",
        least,
    );
    text.family(
        "wall_offset_max_seconds",
        "The most that the wall clock can be ahead of the NTP server.",
        most,
    );
    text.family(
        "wall_offset_age_seconds",
        "How long ago the wall clock's offset from the NTP server was measured.",
        ages,
    );
}
