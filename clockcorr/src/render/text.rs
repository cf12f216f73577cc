//! Writes the report as text for one terminal screen, leaving out more and more details until it
//! fits. It also has the wrapping and the tables that other commands print with.

use textwrap::Options;

use super::{summary, words};
use crate::{
    base::escape::printable,
    diagnosis::report::{
        Check, CheckId, Code, Finding, Incident, Report, Severity, Status, name_of,
    },
};

const COLUMNS: usize = 80;
/// A 24-line terminal, less the prompt.
const ROWS: usize = 23;
const EVENTS_LISTED: usize = 4;
const HISTORY_LISTED: usize = 20;

const BOUND_EXPLAINED: &str = "Bound: the worst error here.";
const ESTIMATE_EXPLAINED: &str = "Estimate: the likely error, which is no bound.";
const REST_EXPLAINED: &str = "1 us for: about how long after the recording it stays under 1 us. \
                              `clockcorr help report` explains the other terms.";

/// What may be left out to make room. Faults and warnings never are, nor their causes and next steps.
#[derive(Clone, Copy, Eq, PartialEq)]
enum Cut {
    BlankLines,
    /// The summaries of the checks that passed.
    PassSummaries,
    CheckSummaries,
    Conversions,
    /// How to read the table, and how to attach the report.
    Help,
    HowToAttach,
    /// The table of the clocks' rates and bounds.
    Clocks,
    /// The events that no finding describes.
    Events,
    /// The causes and next steps of the notes on what happened before the run.
    PastDetails,
    /// The causes and next steps of all notes.
    NoteDetails,
    Notes,
    /// The names of the checks. The headline counts them.
    Checks,
    /// The sentences on what can be relied on.
    Summary,
}

pub fn render(report: &Report) -> String {
    if report.is_of_a_log() {
        return of_a_log(report);
    }
    on_one_screen(report, &[])
}

/// Writes the report without the hint on how to make a bundle, for someone who is making one.
#[cfg(feature = "cli")]
pub fn render_beside_bundle(report: &Report) -> String {
    on_one_screen(report, &[Cut::HowToAttach])
}

fn on_one_screen(report: &Report, unwanted: &[Cut]) -> String {
    use Cut::{
        BlankLines, CheckSummaries, Clocks, Conversions, Events, Help, NoteDetails, Notes,
        PassSummaries, PastDetails,
    };
    let further = [
        Conversions,
        Help,
        CheckSummaries,
        Clocks,
        Events,
        NoteDetails,
        Notes,
        Cut::Checks,
        Cut::Summary,
    ];
    let tight = [PassSummaries, BlankLines];
    let mut attempts = vec![
        vec![],
        vec![BlankLines],
        vec![PassSummaries],
        tight.to_vec(),
        vec![PassSummaries, BlankLines, PastDetails],
    ];
    for count in 1..=further.len() {
        attempts.push([&tight, &further[..count]].concat());
    }
    let mut shown = Vec::new();
    for cuts in attempts {
        shown = lines(report, &[&cuts, unwanted].concat());
        if shown.len() <= ROWS {
            break;
        }
    }
    shown.into_iter().map(|line| line + "\n").collect()
}

/// Writes the report on a saved log. Its history is the main content, and may run past one screen.
fn of_a_log(report: &Report) -> String {
    let left_out = report.history.len().saturating_sub(HISTORY_LISTED);
    let mut history = Vec::new();
    if left_out > 0 {
        history.push(format!(
            "... {left_out} earlier events; --format json lists them"
        ));
    }
    for event in &report.history[left_out..] {
        let line = format!("{} {}", words::when_logged(event), event.summary);
        history.extend(wrapped("", 4, line.trim_start()));
    }
    let source = [words::run(report), words::machine(report)];
    let source = source.join(", ending on ");
    let checked = report
        .checks
        .iter()
        .filter(|own| own.id == CheckId::Continuity);
    let mut sections = vec![
        headline(report),
        findings(report, &[]),
        [
            wrapped("", 2, source.trim_end_matches(", ending on ")),
            history,
        ]
        .concat(),
        checked.flat_map(with_summary).collect(),
        wrapped("", 0, &summary::sentences(report).join(" ")),
    ];
    sections.retain(|section| !section.is_empty());
    sections
        .join(&String::new())
        .into_iter()
        .map(|line| line + "\n")
        .collect()
}

fn headline(report: &Report) -> Vec<String> {
    wrapped(
        "",
        2,
        &format!("{}: {}", report.headline(), words::gist(report)),
    )
}

/// Wraps `text` into lines. The first begins with `prefix`, and the others with `indent` spaces.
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

/// Writes a column of names, with each value wrapped beside its name.
#[cfg(feature = "cli")]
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

/// Lays out a table. The first `left` columns are aligned left, and the others right.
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
    let sentences = if cuts.contains(&Cut::Summary) {
        summary::private_names(report)
    } else {
        Some(summary::sentences(report).join(" ")).filter(|text| !text.is_empty())
    };
    let sentences = sentences.map_or(Vec::new(), |text| wrapped("", 0, &text));

    // The machine gets one line only. The CPU's name comes last, so that is what gets cut off.
    let mut run = Vec::new();
    run.extend(
        wrapped("", 0, &words::machine(report))
            .into_iter()
            .next()
            .filter(|line| !line.is_empty()),
    );
    run.extend(wrapped("", 2, &words::run(report)));
    if !report.labels.is_empty() {
        let labels = words::clipped(&words::labels(&report.labels).join(", "));
        run.extend(wrapped("Labels: ", 2, &labels));
    }
    run.extend(
        report
            .capture
            .fallback
            .iter()
            .flat_map(|reason| wrapped("", 2, reason)),
    );

    let rows: Vec<_> = words::clock_rows(report).collect();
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

    if cuts.contains(&Cut::Clocks) {
        clocks.clear();
    }

    let mut help = Vec::new();
    if !cuts.contains(&Cut::Help) {
        if !rows.is_empty() {
            let error = if words::has_only_estimates(report) {
                ESTIMATE_EXPLAINED
            } else {
                BOUND_EXPLAINED
            };
            clocks.extend(wrapped("", 0, &format!("{error} {REST_EXPLAINED}")));
        }
        if !cuts.contains(&Cut::HowToAttach) {
            help = wrapped("", 2, summary::HOW_TO_ATTACH);
        }
    }
    for offset in words::wall_offsets(report) {
        clocks.extend(wrapped("", 2, &offset));
    }

    let rows = words::conversion_rows(report);
    let conversions = if rows.is_empty() || cuts.contains(&Cut::Conversions) {
        Vec::new()
    } else {
        table(words::CONVERSION_HEADINGS, &rows, 2)
    };

    let sections = [
        headline(report),
        findings(report, cuts),
        sentences,
        events(report, cuts),
        [run, clocks].concat(),
        conversions,
        checks(report, cuts),
        help,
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

/// The faults and warnings, and then the notes. A note is left out if it is minor, or if a warning
/// describes the same event.
fn shown_findings<'a>(report: &'a Report, cuts: &[Cut]) -> Vec<&'a Finding> {
    let (faults, notes): (Vec<&Finding>, Vec<&Finding>) =
        (report.findings.iter()).partition(|finding| finding.severity > Severity::Info);
    let is_shown = |note: &&Finding| {
        let is_told = note.event.is_some() && faults.iter().any(|fault| fault.event == note.event);
        !note.code.is_minor() && !is_told && !cuts.contains(&Cut::Notes)
    };
    let notes: Vec<&Finding> = notes.into_iter().filter(is_shown).collect();
    [faults, notes].concat()
}

fn findings(report: &Report, cuts: &[Cut]) -> Vec<String> {
    let mut lines = Vec::new();
    for finding in shown_findings(report, cuts) {
        let label = format!("{}: ", words::severity(finding.severity));
        lines.extend(wrapped(&label, 2, &finding.evidence));
        // A note on a clock step keeps its advice, which says how to find out whether there are
        // more.
        let is_past = (finding.event.as_ref()).is_some_and(Incident::is_before_the_run);
        let is_cut = finding.severity == Severity::Info
            && finding.code != Code::Step
            && (cuts.contains(&Cut::NoteDetails) || is_past && cuts.contains(&Cut::PastDetails));
        if !is_cut {
            lines.extend(wrapped("  Cause: ", 4, &finding.cause));
            lines.extend(wrapped("  Next: ", 4, &finding.next_step));
        }
    }
    lines
}

/// The lines for the events that no shown finding describes.
fn events(report: &Report, cuts: &[Cut]) -> Vec<String> {
    if cuts.contains(&Cut::Events) {
        return Vec::new();
    }
    let findings = shown_findings(report, cuts);
    let is_told = |event| {
        findings
            .iter()
            .any(|finding| finding.event.as_ref() == Some(event))
    };
    let events: Vec<&Incident> = report
        .events
        .iter()
        .filter(|&event| !is_told(event))
        .collect();
    let listed = if events.len() > EVENTS_LISTED {
        EVENTS_LISTED - 1
    } else {
        EVENTS_LISTED
    };
    let mut lines = Vec::new();
    for event in events.iter().take(listed) {
        lines.extend(wrapped(&format!("{}: ", event.when()), 2, &event.summary));
    }
    if events.len() > listed {
        lines.push(format!(
            "... and {} more events; --format json lists them",
            events.len() - listed
        ));
    }
    lines
}

fn prefix(status: Status) -> String {
    format!("{:<5}", words::status(status))
}

fn with_summary(check: &Check) -> Vec<String> {
    let name = format!("{}{:<18}", prefix(check.status), name_of(check.id));
    wrapped(&name, 23, &check.summary)
}

pub fn each_check(report: &Report) -> Vec<String> {
    report.checks.iter().flat_map(with_summary).collect()
}

fn checks(report: &Report, cuts: &[Cut]) -> Vec<String> {
    if cuts.contains(&Cut::Checks) {
        return Vec::new();
    }
    let are_all_cut = cuts.contains(&Cut::CheckSummaries);
    if !are_all_cut && !cuts.contains(&Cut::PassSummaries) {
        return each_check(report);
    }
    let mut lines = Vec::new();
    for status in [
        Status::Fail,
        Status::Warn,
        Status::Pass,
        Status::Unavailable,
    ] {
        let ids = report.checks_with(status);
        if !are_all_cut && status != Status::Pass {
            let checks = report.checks.iter().filter(|check| check.status == status);
            lines.extend(checks.flat_map(with_summary));
        } else if !ids.is_empty() {
            lines.extend(wrapped(&prefix(status), 5, &words::check_names(&ids, " ")));
        }
    }
    lines
}
