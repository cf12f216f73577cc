//! Finds the breaks and the anchors in the kernel's log. Times are on the log's own clock.
//!
//! A clock's *lead* over another is the difference between them. An *anchor* is a time at which a
//! lead is known, and a *break*, such as a suspend, is one at which it may have changed by any
//! amount.

use crate::{
    base::{Interval, Nanos, Span, timestamp},
    conversion::past::{Anchor, AnchorSource, BreakKind, LoggedBreak},
    evidence::{LogEntry, LogMeaning},
};

/// Until this time a kernel is still choosing its clocksource, and loses nothing by changing it.
pub const END_OF_BOOT: Nanos = Nanos(Span::from_secs(10).0);

/// The first time after a line. A break excludes the times of the lines that report it.
fn after(line: Nanos) -> Nanos {
    line.plus(Span::NANOSECOND)
}

fn before(line: Nanos) -> Nanos {
    line.plus(-Span::NANOSECOND)
}

fn named(kind: BreakKind, during: Interval<Nanos>, line: Nanos) -> LoggedBreak {
    let what = match kind {
        BreakKind::Suspend => "the suspend",
        BreakKind::Restore => "the restore from a snapshot (a virtual machine fork)",
        BreakKind::Clocksource => "the change of clocksource",
        BreakKind::Several => "the flood of lines about clocks",
    };
    let at = timestamp::seconds(line.0.into());
    let at = at.strip_suffix("000").unwrap_or(&at);
    LoggedBreak {
        during,
        kind,
        name: format!("{what} at {at} s of the kernel's log").into(),
    }
}

/// The breaks, in order. Lines were dropped from `lost_from` on, so all later time is one break.
pub fn breaks(log: &[LogEntry], lost_from: Option<Nanos>) -> Vec<LoggedBreak> {
    let (mut breaks, mut has_verdict) = (Vec::new(), false);
    let mut entered: Option<Nanos> = None;
    let suspend = |entry: Nanos, exit: Nanos| {
        named(
            BreakKind::Suspend,
            Interval::between(after(entry), before(exit)),
            entry,
        )
    };
    let mut previous = Nanos(0);
    for entry in log {
        let at = entry.logged;
        let moment = |kind| named(kind, Interval::exactly(before(at)), at);
        match entry.meaning {
            // If a line is missing, the suspend may have lasted up to the next, or since the last.
            LogMeaning::SuspendEntry => {
                breaks.extend(entered.replace(at).map(|unended| suspend(unended, at)));
            }
            LogMeaning::SuspendExit => breaks.push(suspend(entered.take().unwrap_or(previous), at)),
            LogMeaning::Restored => breaks.push(moment(BreakKind::Restore)),
            LogMeaning::Switched if has_verdict || at > END_OF_BOOT => {
                breaks.push(moment(BreakKind::Clocksource));
            }
            LogMeaning::Distrusted(distrust) => has_verdict |= distrust.is_by_watchdog(),
            _ => {}
        }
        previous = at;
    }
    breaks.extend(entered.map(|unended| suspend(unended, Nanos::MAX)));
    let lost = |from| {
        named(
            BreakKind::Several,
            Interval::between(from, Nanos::MAX),
            from,
        )
    };
    breaks.extend(lost_from.map(lost));
    breaks.sort_by_key(|own| own.during.min);
    breaks
}

/// MONOTONIC's lead over the log's clock, early in the boot. `stable` comes from [`marked_stable`].
pub fn boot_anchor(log: &[LogEntry], stable: Option<(Nanos, Span)>) -> Option<Anchor> {
    let (at, likely, reach) = if let Some((at, lead)) = stable {
        (at, lead, Span::MILLISECOND)
    } else {
        // Both clocks start from zero before the first clocksource is chosen, so the time of that
        // choice limits their difference.
        let first = log.iter().find(|own| own.meaning == LogMeaning::Switched);
        let at = first.map(|own| own.logged).filter(|&at| at < END_OF_BOOT)?;
        (at, Span::ZERO, at.since(Nanos(0)))
    };
    Some(Anchor {
        during: Interval::exactly(at),
        lead: Interval::exactly(likely).widen(reach),
        likely,
        source: AnchorSource::Log,
    })
}

/// Parses `sched_clock: Marking stable (A, B)->(C, D)`, which says that MONOTONIC was A when the
/// log's clock was A + B (`__set_sched_clock_stable`). Returns the log's time and MONOTONIC's lead.
pub fn marked_stable(text: &str) -> Option<(Nanos, Span)> {
    let (numbers, _) = text
        .strip_prefix("sched_clock: Marking stable (")?
        .split_once(')')?;
    let (monotonic, offset) = numbers.split_once(", ")?;
    let (monotonic, offset) = (Nanos(monotonic.parse().ok()?), Span(offset.parse().ok()?));
    Some((monotonic.plus(offset), -offset))
}

/// REALTIME's lead over the log's clock, when the kernel set it from the RTC. An RTC has whole seconds,
/// and the kernel reads it twice in a boot, with and without adding half a second.
pub fn rtc_anchor(log: &[LogEntry]) -> Option<Anchor> {
    log.iter().find_map(|entry| {
        let LogMeaning::SetFromRtc(time) = entry.meaning else {
            return None;
        };
        let likely = time.since(entry.logged);
        Some(Anchor {
            during: Interval::exactly(entry.logged),
            lead: Interval::exactly(likely - Span::from_millis(500)).widen(Span::SECOND),
            likely,
            source: AnchorSource::Log,
        })
    })
}
