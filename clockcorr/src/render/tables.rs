//! Builds the tables that the Markdown and HTML reports share. The caller must escape the cells.

use super::{summary, words};
use crate::{
    base::{
        Span,
        units::{self, signed},
    },
    diagnosis::report::{Offset, Report, name_of},
};

pub struct TextTable {
    pub headings: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// The column that holds the names of statuses, which HTML colours.
    pub status_column: Option<usize>,
}

fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> TextTable {
    TextTable {
        headings: headings.map(str::to_owned).into(),
        rows: rows.into_iter().map(Vec::from).collect(),
        status_column: None,
    }
}

pub fn facts(report: &Report) -> TextTable {
    let capture = &report.capture;
    let recording = [
        ("recording", words::run(report)),
        ("labels", words::labels(&report.labels).join(", ")),
        ("time daemon", words::daemon(report).unwrap_or_default()),
        ("why not eBPF", capture.fallback.clone().unwrap_or_default()),
        ("started", capture.started.clone().unwrap_or_default()),
        ("clockcorr", capture.recorder.clone()),
    ];
    let facts = report
        .facts()
        .into_iter()
        .chain(report.further_facts())
        .chain(
            words::wall_offsets(report)
                .into_iter()
                .map(|offset| ("NTP server", offset)),
        )
        .chain(recording)
        .filter(|(_, value)| !value.is_empty());
    table(
        ["fact", "value"],
        facts.map(|(name, value)| [name.to_owned(), value]),
    )
}

pub fn clocks(report: &Report) -> TextTable {
    table(words::clock_headings(report), words::clock_rows(report))
}

pub fn checks(report: &Report) -> TextTable {
    let rows = report.checks.iter().map(|check| {
        [
            name_of(check.id),
            name_of(check.status),
            check.summary.clone(),
        ]
    });
    TextTable {
        status_column: Some(1),
        ..table(["check", "status", "summary"], rows)
    }
}

pub fn details(report: &Report) -> TextTable {
    const PER_CHECK: usize = 8;
    let rows = report.checks.iter().flat_map(|check| {
        check
            .details
            .iter()
            .take(PER_CHECK)
            .map(|detail| [name_of(check.id), detail.clone()])
    });
    table(["check", "evidence"], rows)
}

pub fn events(report: &Report) -> TextTable {
    table(
        ["when", "wall time", "log time", "kind", "what happened"],
        report.events.iter().map(|event| {
            [
                event.when(),
                event.wall_time.clone().unwrap_or_default(),
                event.log_time_ns.map(words::log_time).unwrap_or_default(),
                name_of(event.kind),
                event.summary.clone(),
            ]
        }),
    )
}

pub fn history(report: &Report) -> TextTable {
    let rows = report.history.iter().map(|event| {
        [
            event.log_time_ns.map(words::log_time).unwrap_or_default(),
            event.wall_time.clone().unwrap_or_default(),
            name_of(event.kind),
            event.summary.clone(),
        ]
    });
    table(
        ["log time", "likely wall time", "kind", "what happened"],
        rows,
    )
}

pub fn authors(report: &Report) -> TextTable {
    let rows = report.authors.iter().map(|author| {
        let clocks: Vec<String> = author.clocks.iter().map(ToString::to_string).collect();
        let [first, last] = [author.first_ns, author.last_ns].map(Span::as_secs_f64);
        [
            author.description.clone(),
            clocks.join(", "),
            units::count(author.steps),
            units::count(author.adjustments),
            format!("{first:.2} to {last:.2} s"),
        ]
    });
    table(["program", "moved", "steps", "adjustments", "when"], rows)
}

pub fn clocksources(report: &Report) -> TextTable {
    let rows = report.clocksource_stretches.iter().map(|stretch| {
        let [start, end] =
            [stretch.start_ns, stretch.end_ns].map(|ns| format!("{:.2} s", ns.as_secs_f64()));
        [stretch.clocksource.clone(), start, end]
    });
    table(["clocksource", "from", "to"], rows)
}

/// The kernel's lines about clocks, as `dmesg` prints them.
pub fn log_lines(report: &Report) -> Vec<String> {
    let lines = report.kernel_log_lines.iter();
    lines
        .map(|line| {
            format!(
                "[{:>12}] {}",
                words::log_time(line.logged),
                words::clipped(&line.text)
            )
        })
        .collect()
}

pub fn conversions(report: &Report) -> TextTable {
    table(words::CONVERSION_HEADINGS, words::conversion_rows(report))
}

/// Each CPU's counter offset. The CPUs that are out of step come first.
pub fn cpus(report: &Report) -> TextTable {
    let mut cpus: Vec<_> = report.cpus.iter().collect();
    cpus.sort_by_key(|cpu| !cpu.is_skewed());
    let rows = cpus.into_iter().map(|cpu| {
        let verdict = if cpu.growing {
            "changing"
        } else if cpu.is_skewed() {
            "no"
        } else {
            "yes"
        };
        [
            cpu.cpu.to_string(),
            format!("{}..{}", cpu.offset_ticks_min.0, cpu.offset_ticks_max.0),
            verdict.to_owned(),
        ]
    });
    table(["CPU", "ticks ahead of the first", "in step"], rows)
}

pub fn offsets(report: &Report) -> TextTable {
    let first = report
        .offsets
        .first()
        .map(|offset| offset.clock.to_string())
        .unwrap_or_default();
    let rows = report.offsets.iter().skip(1).map(|offset| {
        [
            offset.clock.to_string(),
            format!("{:+}, {}", offset.offset_ns.0, offset.accuracy),
            signed(&units::rate(offset.rate_ppb)),
        ]
    });
    table(
        ["clock", &format!("ns ahead of {first}"), "faster by"],
        rows,
    )
}

/// The offset and the rate of each clock against each other clock.
pub fn matrix(report: &Report) -> TextTable {
    /// Clocks that are farther apart count from different origins, such as the boot and 1970.
    const FARTHEST: Span = Span::from_secs(730 * 86_400);
    let names = report.offsets.iter().map(|offset| offset.clock.to_string());
    let row = |own: &Offset| {
        let cell = |other: &Offset| {
            let (ns, ppb) = own.against(other);
            if own.clock == other.clock {
                String::new()
            } else if ns.abs() > FARTHEST {
                format!(
                    "other\u{a0}origin, {}",
                    signed(&units::rate(ppb)).replace(' ', "\u{a0}")
                )
            } else {
                [units::ns(ns), units::rate(ppb)]
                    .map(|size| signed(&size).replace(' ', "\u{a0}"))
                    .join(", ")
            }
        };
        [own.clock.to_string()]
            .into_iter()
            .chain(report.offsets.iter().map(cell))
            .collect()
    };
    TextTable {
        headings: ["row minus column".to_owned()]
            .into_iter()
            .chain(names)
            .collect(),
        rows: report
            .offsets
            .iter()
            .filter(|_| report.offsets.len() > 1)
            .map(row)
            .collect(),
        status_column: None,
    }
}

pub fn kernel_log(report: &Report) -> TextTable {
    table(
        ["in plain units, latest first"],
        report.kernel_log.iter().rev().map(|line| [line.clone()]),
    )
}

pub fn stability(report: &Report) -> TextTable {
    let rows = report.stability.iter().map(|point| {
        let used = if point.decimation > 1 {
            format!("decimated: 1 in {}", point.decimation)
        } else {
            "all".to_owned()
        };
        [
            point.clock.to_string(),
            units::span(point.tau_s * 1e9),
            format!("{:.1e}", point.oadev),
            units::span(point.mtie_ns),
            used,
        ]
    });
    table(["clock", "tau", "Allan deviation", "MTIE", "samples"], rows)
}

pub fn terms() -> TextTable {
    let rows = summary::TERMS.map(|(term, meaning)| [term.to_owned(), meaning.to_owned()]);
    table(["term", "meaning"], rows)
}
