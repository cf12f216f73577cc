//! The report on one terminal screen.

use textwrap::Options;

use super::words;
use crate::{
    base::escape::printable,
    diagnosis::report::{Check, Report, Severity, Status, name_of},
};

const COLUMNS: usize = 80;
/// A 24-line terminal, less the prompt.
const ROWS: usize = 23;
const EVENTS_LISTED: usize = 4;

/// What may be left out to make room. Faults, warnings and remarks never are.
#[derive(Clone, Copy, Eq, PartialEq)]
enum Cut {
    BlankLines,
    CheckSummaries,
    Conversions,
    Notes,
}

pub fn render(report: &Report) -> String {
    use Cut::{BlankLines, CheckSummaries, Conversions, Notes};
    let attempts: [&[Cut]; 6] = [
        &[],
        &[BlankLines],
        &[CheckSummaries],
        &[CheckSummaries, BlankLines],
        &[CheckSummaries, BlankLines, Conversions],
        &[CheckSummaries, BlankLines, Notes],
    ];
    let fitting = attempts
        .into_iter()
        .map(|cuts| lines(report, cuts))
        .find(|lines| lines.len() <= ROWS);
    let lines =
        fitting.unwrap_or_else(|| lines(report, &[CheckSummaries, BlankLines, Conversions, Notes]));
    lines.into_iter().map(|line| line + "\n").collect()
}

/// Text with a hanging indent.
pub fn wrapped(prefix: &str, indent: usize, text: &str) -> Vec<String> {
    let (text, indent) = (printable(text), " ".repeat(indent));
    let options = Options::new(COLUMNS)
        .initial_indent(prefix)
        .subsequent_indent(&indent)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(&text, options)
        .into_iter()
        .map(String::from)
        .collect()
}

/// Names, and beside them values that wrap.
pub fn labelled(rows: &[(&str, String)]) -> String {
    let width = rows
        .iter()
        .map(|(name, _)| name.len() + 2)
        .max()
        .unwrap_or(0);
    rows.iter()
        .flat_map(|(name, value)| wrapped(&format!("{name:<width$}"), width, value))
        .map(|line| line + "\n")
        .collect()
}

/// Columns as wide as their cells; the first `left` of them are flush left.
pub fn table<const N: usize>(
    headings: [&str; N],
    rows: &[[String; N]],
    left: usize,
) -> Vec<String> {
    let rows: Vec<[String; N]> = std::iter::once(headings.map(str::to_owned))
        .chain(rows.iter().cloned())
        .collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    let gap = if widths.iter().sum::<usize>() + 2 * (N - 1) <= COLUMNS {
        "  "
    } else {
        " "
    };
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).enumerate();
        let cells = cells.map(|(column, (cell, width))| {
            if column < left {
                format!("{cell:<width$}")
            } else {
                format!("{cell:>width$}")
            }
        });
        printable(cells.collect::<Vec<_>>().join(gap).trim_end())
    };
    rows.iter().map(line).collect()
}

fn lines(report: &Report, cuts: &[Cut]) -> Vec<String> {
    let mut head = wrapped(
        "",
        2,
        &format!("{}: {}", report.headline(), words::gist(report)),
    );
    // The CPU's name comes last, and is the first thing to go.
    head.extend(
        wrapped("", 0, &words::machine(report))
            .into_iter()
            .next()
            .filter(|line| !line.is_empty()),
    );
    head.extend(wrapped("", 2, &words::run(report)));
    head.extend(
        report
            .capture
            .fallback
            .iter()
            .flat_map(|reason| wrapped("", 2, reason)),
    );

    let rows: Vec<_> = words::sampled_models(report)
        .map(|model| words::clock_row(model, model.longest()))
        .collect();
    let mut clocks = if rows.is_empty() {
        Vec::new()
    } else {
        table(words::clock_headings(report), &rows, 1)
    };
    clocks.extend(
        words::clock_caveat(report)
            .iter()
            .flat_map(|caveat| wrapped("", 2, caveat)),
    );

    for offset in words::wall_offsets(report) {
        clocks.extend(wrapped("", 2, &offset));
    }

    let rows = words::conversion_rows(report);
    let conversions = if rows.is_empty() || cuts.contains(&Cut::Conversions) {
        Vec::new()
    } else {
        table(words::CONVERSION_HEADINGS, &rows, 2)
    };

    let mut findings = findings(report, cuts);
    // A remark is not worth the blank line that would set it apart.
    if report.findings.iter().all(|finding| finding.is_remark) {
        head.append(&mut findings);
    }
    let sections = [
        head,
        findings,
        events(report),
        clocks,
        conversions,
        checks(report, cuts),
    ];
    let sections: Vec<Vec<String>> = sections
        .into_iter()
        .filter(|section| !section.is_empty())
        .collect();
    if cuts.contains(&Cut::BlankLines) {
        sections.concat()
    } else {
        sections.join(&String::new())
    }
}

fn findings(report: &Report, cuts: &[Cut]) -> Vec<String> {
    let mut lines = Vec::new();
    for finding in &report.findings {
        let is_cut = finding.severity == Severity::Info && cuts.contains(&Cut::Notes);
        let label = format!("{}: ", words::severity(finding.severity));
        if finding.is_remark || !is_cut {
            lines.extend(wrapped(&label, 2, &finding.evidence));
        }
        if !finding.is_remark && !is_cut {
            lines.extend(wrapped("  Cause: ", 4, &finding.cause));
            lines.extend(wrapped("  Next: ", 4, &finding.next_step));
        }
    }
    lines
}

fn events(report: &Report) -> Vec<String> {
    let listed = if report.events.len() > EVENTS_LISTED {
        EVENTS_LISTED - 1
    } else {
        EVENTS_LISTED
    };
    let describe = |event| wrapped(&format!("At {}: ", words::when(event)), 2, &event.summary);
    let mut lines: Vec<String> = report
        .events
        .iter()
        .take(listed)
        .flat_map(describe)
        .collect();
    if report.events.len() > listed {
        lines.push(format!(
            "... and {} more events; --format json lists them",
            report.events.len() - listed
        ));
    }
    lines
}

fn prefix(status: Status) -> String {
    format!("{:<5}", words::status(status))
}

pub fn each_check(report: &Report) -> Vec<String> {
    let line = |check: &Check| {
        wrapped(
            &format!("{}{:<18}", prefix(check.status), name_of(check.id)),
            23,
            &check.summary,
        )
    };
    report.checks.iter().flat_map(line).collect()
}

fn checks(report: &Report, cuts: &[Cut]) -> Vec<String> {
    if !cuts.contains(&Cut::CheckSummaries) {
        return each_check(report);
    }
    let by_status = [
        Status::Fail,
        Status::Warn,
        Status::Pass,
        Status::Unavailable,
    ]
    .map(|status| {
        let ids = report.checks_with(status);
        if ids.is_empty() {
            Vec::new()
        } else {
            wrapped(&prefix(status), 5, &words::check_names(&ids, " "))
        }
    });
    by_status.concat()
}
