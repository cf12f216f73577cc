//! Writes the report as Markdown for a bug tracker: the findings first, and the details folded.

use super::{summary, tables, words};
use crate::diagnosis::report::{Report, name_of};

/// The size at which no more items are added. Mailing lists and trackers take 16 KB, and the rest
/// of that is for the lines that close each section.
const BUDGET_BYTES: usize = 14_000;

/// Clips the text, and escapes whatever a Markdown or HTML parser would take for markup.
fn escaped(text: &str) -> String {
    let characters: Vec<char> = words::clipped(text).chars().collect();
    let is_in_word = |index: usize| {
        let is_letter = |index: usize| {
            characters
                .get(index)
                .is_some_and(char::is_ascii_alphanumeric)
        };
        is_letter(index.wrapping_sub(1)) && is_letter(index + 1)
    };
    let mut safe = String::new();
    for (index, &character) in characters.iter().enumerate() {
        match character {
            '<' => safe.push_str("&lt;"),
            '>' => safe.push_str("&gt;"),
            '&' => safe.push_str("&amp;"),
            '_' if is_in_word(index) => safe.push('_'),
            ':' if characters.get(index + 1) != Some(&'/') => safe.push(':'),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '!' | '$' | '@' | ':' => {
                safe.extend(['\\', character]);
            }
            _ => safe.push(character),
        }
    }
    safe
}

#[derive(Default)]
struct Page(String);

impl Page {
    /// Adds as many of `items` as fit in `share` bytes and in the budget, and counts the rest.
    fn items(&mut self, share: usize, items: impl IntoIterator<Item = String>) {
        let (limit, mut items) = (
            BUDGET_BYTES.min(self.0.len() + share),
            items.into_iter().peekable(),
        );
        while let Some(item) = items.next_if(|item| self.0.len() + item.len() < limit) {
            self.0.extend([&item, "\n"]);
        }
        if let left @ 1.. = items.count() {
            self.0.extend(["\n", &words::more(left), "\n"]);
        }
        self.0.push('\n');
    }

    fn table(&mut self, share: usize, table: &tables::TextTable) {
        let row = |cells: &Vec<String>| {
            format!(
                "| {} |",
                cells
                    .iter()
                    .map(|cell| escaped(cell))
                    .collect::<Vec<_>>()
                    .join(" | ")
            )
        };
        if !table.rows.is_empty() {
            let head = format!(
                "{}\n|{}",
                row(&table.headings),
                "---|".repeat(table.headings.len())
            );
            self.items(share, [head].into_iter().chain(table.rows.iter().map(row)));
        }
    }

    /// Adds as many of the last `lines` as fit. They form an indented code block, which no text
    /// inside it can end.
    fn verbatim(&mut self, share: usize, lines: &[String]) {
        const INDENT: &str = "    ";
        let mut room = share.min(BUDGET_BYTES.saturating_sub(self.0.len()));
        let fits = |line: &&String| {
            let left = room.checked_sub(INDENT.len() + line.len() + 1);
            room = left.unwrap_or(0);
            left.is_some()
        };
        let omitted = lines.len() - lines.iter().rev().take_while(fits).count();
        for line in &lines[omitted..] {
            self.0.extend([INDENT, line, "\n"]);
        }
        if omitted > 0 {
            self.0.extend(["\n", &words::more(omitted), "\n"]);
        }
        self.0.push('\n');
    }

    /// Adds a collapsed section, unless `fill` leaves it empty.
    fn folded(&mut self, title: &str, fill: impl FnOnce(&mut Self)) {
        let before = self.0.len();
        self.0
            .extend(["<details><summary>", title, "</summary>\n\n"]);
        let opened = self.0.len();
        fill(self);
        if self.0[opened..].trim().is_empty() {
            self.0.truncate(before);
        } else {
            self.0.push_str("</details>\n\n");
        }
    }
}

pub fn render(report: &Report) -> String {
    let mut page = Page(format!(
        "## clockcorr: {}: {}\n\n",
        report.headline(),
        escaped(&words::gist(report))
    ));
    let sentences = summary::sentences(report);
    let sentences: Vec<String> = sentences.iter().map(|own| escaped(own)).collect();
    page.items(1200, [sentences.join(" ")]);
    let findings = report.findings.iter().map(|finding| {
        let [evidence, cause, next_step] =
            [&finding.evidence, &finding.cause, &finding.next_step].map(|text| escaped(text));
        let severity = words::severity(finding.severity);
        let checks = words::check_names(&finding.checks, ", ");
        let code = name_of(finding.code);
        format!(
            "- **{severity}** `{code}` ({checks}): {evidence}\n  - Cause: {cause}\n  - Next: {next_step}"
        )
    });
    if !report.findings.is_empty() {
        page.items(4500, findings);
    }
    page.table(800, &tables::authors(report));
    page.table(2500, &tables::facts(report));
    page.table(1500, &tables::clocks(report));
    if let Some(caveat) = words::clock_caveat(report) {
        page.items(500, [escaped(&caveat)]);
    }
    page.table(2000, &tables::checks(report));

    page.folded("Terms", |page| page.table(1200, &tables::terms()));
    page.folded("Events", |page| page.table(2000, &tables::events(report)));
    page.folded("History, by the logs", |page| {
        page.table(2000, &tables::history(report));
    });
    page.folded("Clocksource of each stretch", |page| {
        page.table(400, &tables::clocksources(report));
    });
    page.folded("Kernel log", |page| {
        page.verbatim(4000, &tables::log_lines(report));
        page.table(1200, &tables::kernel_log(report));
    });
    page.folded("Conversions", |page| {
        page.table(1000, &tables::conversions(report));
    });
    page.folded("Evidence for each check", |page| {
        page.table(2500, &tables::details(report));
    });
    page.folded("CPU offsets", |page| page.table(600, &tables::cpus(report)));
    page.folded("Offsets between clocks", |page| {
        page.table(800, &tables::offsets(report));
    });
    page.folded("Stability", |page| {
        page.table(2000, &tables::stability(report));
    });
    page.0.trim_end().to_owned() + "\n"
}
