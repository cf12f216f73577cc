//! The report's history: the suspends, restores, steps and clocksource changes that the kernel's
//! log and the journal show before a recording, or throughout a saved log.

use serde::Serialize;

use super::IncidentKind;
use crate::{
    base::{
        Clock, Nanos, Span,
        limits::{HARDEST_STEERING, SMALLEST_LOGGED_STEP},
        time::SECOND,
        units,
    },
    conversion::{
        Claim,
        past::{AnchorSource, Past},
    },
    evidence::{END_OF_BOOT, Evidence, LogEntry, LogMeaning},
};

/// Past this many events, the earliest are left out.
const MOST_EVENTS: usize = 1024;

/// An event that the kernel's log or the journal shows.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
pub struct PastEvent {
    /// What happened.
    pub kind: IncidentKind,
    /// When it was logged, on the clock of the kernel's log; for a step, the first time that shows it.
    /// Null if that is not known.
    pub log_time_ns: Option<Nanos>,
    /// The likely wall time then, to the second and in RFC 3339. It has no bound.
    pub wall_time: Option<String>,
    /// The event in words.
    pub summary: String,
    /// Whether it is the choice of a clocksource that every boot makes.
    #[serde(skip)]
    pub is_routine: bool,
}

/// The log entries from before the recording, or all the entries of a saved log.
pub fn log_of(evidence: &Evidence) -> Vec<LogEntry> {
    if evidence.is_log() {
        return evidence.boot_logs.decoded();
    }
    let earlier = evidence
        .log
        .iter()
        .filter(|entry| entry.during.max < evidence.during.min);
    earlier.cloned().collect()
}

pub fn all(evidence: &Evidence) -> Vec<PastEvent> {
    let Some(past) = &evidence.past else {
        return Vec::new();
    };
    let (log, is_timed) = (log_of(evidence), evidence.boot_logs.logged.is_some());
    let mut events = Vec::new();
    for (index, entry) in log.iter().enumerate() {
        let (kind, summary) = match entry.meaning {
            LogMeaning::Switched | LogMeaning::Distrusted(_) => {
                (IncidentKind::Clocksource, entry.plain.clone())
            }
            LogMeaning::Restored => (IncidentKind::VmRestore, entry.plain.clone()),
            LogMeaning::SuspendEntry => (IncidentKind::Suspend, suspend(past, &log[index..])),
            _ => continue,
        };
        let logged = Some(entry.logged).filter(|_| is_timed);
        events.push(PastEvent {
            kind,
            log_time_ns: logged,
            wall_time: logged.and_then(|at| date(past, Clock::Perf, at)),
            summary,
            is_routine: entry.meaning == LogMeaning::Switched && entry.logged < END_OF_BOOT,
        });
    }
    events.extend(steps(past, evidence));
    events.sort_by_key(|event| event.log_time_ns.unwrap_or(Nanos::MAX));
    events.split_off(events.len().saturating_sub(MOST_EVENTS))
}

/// Converts a time between two clocks by the logs. Returns `None` if the time could lie on either
/// side of a step or a suspend.
fn convert(past: &Past, [from, to]: [Clock; 2], at: Nanos) -> Option<(Nanos, Claim)> {
    let placed = past
        .relates(from, to)
        .then(|| past.place(from, to, at))?
        .ok()?;
    placed
        .uncertain_jump
        .is_none()
        .then_some((placed.value, placed.claim))
}

fn date(past: &Past, clock: Clock, at: Nanos) -> Option<String> {
    let (wall, _) = convert(past, [clock, Clock::Realtime], at)?;
    Some(
        jiff::Timestamp::from_second(wall.0.div_euclid(SECOND))
            .ok()?
            .to_string(),
    )
}

/// Describes the suspend whose start is `log[0]`.
fn suspend(past: &Past, log: &[LogEntry]) -> String {
    let is_of_a_suspend = |entry: &&LogEntry| {
        matches!(
            entry.meaning,
            LogMeaning::SuspendEntry | LogMeaning::SuspendExit
        )
    };
    let next = log[1..].iter().find(is_of_a_suspend);
    let Some(exit) = next.filter(|entry| entry.meaning == LogMeaning::SuspendExit) else {
        return "the kernel began to suspend, and the log does not have it resume".to_owned();
    };
    let wall = |entry: &LogEntry| convert(past, [Clock::Perf, Clock::Realtime], entry.logged);
    match (wall(&log[0]), wall(exit)) {
        (Some((start, Claim::Bound)), Some((end, Claim::Bound))) => {
            format!(
                "the machine suspended, or tried to, for about {}",
                units::ns(end.since(start))
            )
        }
        _ => "the machine suspended, or tried to".to_owned(),
    }
}

/// The steps of the wall clock, seen as changes of its offset from another clock. BOOTTIME is
/// preferred, since neither a suspend nor steering changes that offset.
fn steps(past: &Past, evidence: &Evidence) -> Vec<PastEvent> {
    let has_monotonic = !evidence.is_log() || evidence.boot_logs.entries > 0;
    let clocks = [Clock::Boottime, Clock::Monotonic, Clock::Perf].into_iter();
    let mut clocks = clocks.filter(|&clock| has_monotonic || clock == Clock::Perf);
    let Some((clock, history)) =
        clocks.find_map(|clock| Some((clock, past.history(clock, Clock::Realtime)?)))
    else {
        return Vec::new();
    };
    let mut events = Vec::new();
    for [old, new] in history.steps() {
        let size: Span = new.likely - old.likely;
        if old.source == AnchorSource::Recording || size.abs() < SMALLEST_LOGGED_STEP {
            continue;
        }
        let [since, until] =
            [old.during.max, new.during.min].map(|at| units::ns(at.since(Nanos(0))));
        let between = new.during.min.since(old.during.max).as_f64();
        let is_by_journal = clock != Clock::Perf && old.source != AnchorSource::Inferred;
        let how = if is_by_journal || size.abs().as_f64() > HARDEST_STEERING * between {
            "stepped"
        } else {
            "stepped or slewed"
        };
        let when = if since == until {
            format!("at {since}")
        } else {
            format!("between {since} and {until}")
        };
        let logged = convert(past, [clock, Clock::Perf], new.during.min);
        events.push(PastEvent {
            kind: IncidentKind::Step,
            log_time_ns: logged.map(|(at, _)| at),
            wall_time: date(past, clock, new.during.min.plus(Span::NANOSECOND)),
            summary: format!(
                "the wall clock was {how} by about {} in all, {when} on {clock}",
                units::signed(&units::ns(size))
            ),
            is_routine: false,
        });
    }
    events
}
