//! Writes the report as one HTML file that needs no network and runs no script.

mod chart;
mod figures;
mod style;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{
    summary,
    tables::{self, TextTable},
    words::{self, clipped},
};
use crate::diagnosis::report::{Report, name_of};

/// The most rows of a table. With clipped cells and bounded plots, this keeps any report under 1
/// MB.
const MAX_ROWS: usize = 64;
const CONTENT_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// Writes a table, or nothing if it has no rows. The CSS class `figures` keeps its cells from
/// wrapping.
fn table(class: &str, table: &TextTable) -> Markup {
    let is_status = |column| table.status_column == Some(column);
    html! {
        @if !table.rows.is_empty() {
            div.scroll {
                table class=(class) {
                    tr { @for heading in &table.headings { th { (heading) } } }
                    @for row in table.rows.iter().take(MAX_ROWS) {
                        tr {
                            @for (column, cell) in row.iter().enumerate() {
                                td class=[is_status(column).then_some(cell)] { (clipped(cell)) }
                            }
                        }
                    }
                }
            }
            @if table.rows.len() > MAX_ROWS {
                p.note { (words::more(table.rows.len() - MAX_ROWS)) }
            }
        }
    }
}

fn section(title: &str, class: &str, contents: &TextTable) -> Markup {
    html! { @if !contents.rows.is_empty() { h2 { (title) } (table(class, contents)) } }
}

fn folded(title: &str, contents: &TextTable) -> Markup {
    html! {
        @if !contents.rows.is_empty() { details { summary { (title) } (table("", contents)) } }
    }
}

pub fn render(report: &Report) -> String {
    let matrix = tables::matrix(report);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(CONTENT_POLICY);
                title { "clockcorr: " (report.headline()) }
                style { (PreEscaped(style::STYLE)) }
            }
            body {
                h1 {
                    "clockcorr: " span class=(name_of(report.verdict)) { (report.headline()) }
                    ": " (clipped(&words::gist(report)))
                }
                p { @for sentence in summary::sentences(report) { (clipped(&sentence)) " " } }
                div.note { (clipped(&words::machine(report))) }
                div.note { (clipped(&words::run(report))) }
                @for finding in report.findings.iter().take(MAX_ROWS) {
                    div class={ "finding " (name_of(finding.severity)) } {
                        p {
                            b { (words::severity(finding.severity)) ": " }
                            (clipped(&finding.evidence))
                        }
                        p { b { "Cause: " } (clipped(&finding.cause)) }
                        p { b { "Next: " } (clipped(&finding.next_step)) }
                    }
                }
                (section("Checks", "", &tables::checks(report)))
                (section("Who moved a clock", "", &tables::authors(report)))
                @if !report.models.is_empty() {
                    (section("Clocks", "figures", &tables::clocks(report)))
                    p.note { (words::clock_caveat(report).unwrap_or_default()) }
                    (folded("What the terms mean", &tables::terms()))
                    div.charts {
                        (figures::wall_clock(report))
                        (figures::drift(report))
                        @for plot in &report.plots.clocks { (figures::residuals(report, plot)) }
                        (figures::page_error(report))
                        (figures::cpus(report))
                        (figures::widths(report))
                        (figures::allan(report))
                    }
                }
                (section("Events", "", &tables::events(report)))
                (section("History, by the logs", "", &tables::history(report)))
                (section("Offsets and rates between clocks, at the end", "", &matrix))
                (section("Conversions", "figures", &tables::conversions(report)))
                (section("Machine and recording", "", &tables::facts(report)))
                (folded("Evidence for each check", &tables::details(report)))
                (folded("Exact offsets between clocks", &tables::offsets(report)))
                (folded("CPU offsets", &tables::cpus(report)))
                (folded("Allan deviation and MTIE", &tables::stability(report)))
                (folded("Clocksource of each stretch", &tables::clocksources(report)))
                @if !report.kernel_log_lines.is_empty() {
                    details {
                        summary { "Kernel log" }
                        div.scroll { pre { (tables::log_lines(report).join("\n")) } }
                        (table("", &tables::kernel_log(report)))
                    }
                }
            }
        }
    };
    page.into_string() + "\n"
}
