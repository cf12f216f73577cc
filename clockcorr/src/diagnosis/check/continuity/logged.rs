//! The `continuity` check for a saved kernel log, which has no samples. It reports the clocksources
//! that the kernel distrusted, and the suspends and restores that make the log's dates wrong.

use super::{clocksource, largest, of_kind};
use crate::{
    base::{Nanos, Span, units},
    diagnosis::{
        check::{Advice, Outcome, Soundness},
        report::{Code, Explanation, Incident, IncidentKind, history},
    },
    evidence::{Evidence, LogEntry, LogMeaning},
};

const HOW_TO_DATE: &str = "To date the lines, run `clockcorr retime LOG -r LOG --rfc3339`. The output of \
                           `journalctl -o json`, given with -r, dates more of them and more closely.";

const HOW_TO_DATE_BY_JOURNAL: &str =
    "To date that boot's `dmesg`, run `clockcorr retime LOG -r JOURNAL --rfc3339`.";

/// The incident that a log entry shows, with its times since the boot. If the log has no
/// timestamps, the latest time is `i64::MAX`.
fn incident(entry: &LogEntry, is_timed: bool) -> Option<Incident> {
    let (kind, explanation) = match entry.meaning {
        LogMeaning::Distrusted(why) => (IncidentKind::Clocksource, Explanation::Distrust(why)),
        LogMeaning::SuspendEntry => (IncidentKind::Suspend, Explanation::Plain),
        LogMeaning::Restored => (IncidentKind::VmRestore, Explanation::Plain),
        _ => return None,
    };
    let at = entry.logged.since(Nanos(0));
    Some(Incident {
        explanation,
        ..Incident::new(
            kind,
            [at, if is_timed { at } else { Span(i64::MAX) }],
            entry.plain.clone(),
        )
    })
}

pub fn check_log(evidence: &Evidence) -> Outcome {
    let (log, boot_logs) = (history::log_of(evidence), &evidence.boot_logs);
    if evidence.log_lines.is_empty() {
        return Outcome::unavailable("the log has no line of the kernel's about clocks");
    }
    let incidents = log
        .iter()
        .filter_map(|entry| incident(entry, boot_logs.logged.is_some()));
    let incidents: Vec<Incident> = incidents.collect();
    let mut outcome = Outcome::pass("the log has no verdict of the watchdog");
    if let Some(first) = evidence.log_begins_late() {
        let first = units::ns(first.since(Nanos(0)));
        outcome.summary = format!("{}, but it begins {first} after boot", outcome.summary);
    }
    clocksource::switches(evidence, &incidents, Soundness::OnlyLogged, &mut outcome);
    let notes = [
        (
            IncidentKind::Suspend,
            Code::Suspend,
            "The log's clock need not count the time asleep",
        ),
        (
            IncidentKind::VmRestore,
            Code::VmRestore,
            "No clock in a guest need count the time in a snapshot",
        ),
    ];
    for (kind, code, cause) in notes {
        if let Some((_, evidence)) = largest(of_kind(&incidents, kind)) {
            let advice = Advice {
                evidence,
                cause: &format!("{cause}, so `dmesg -T` may give wrong dates."),
                next_step: if boot_logs.entries > 0 {
                    HOW_TO_DATE_BY_JOURNAL
                } else {
                    HOW_TO_DATE
                },
            };
            outcome.inform(code, advice);
        }
    }
    outcome
}
