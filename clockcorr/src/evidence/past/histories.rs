//! Builds an [`OffsetHistory`] for each pair of clocks that a boot's logs relate.
//!
//! Each describes the *lead* of its second clock over its first (second minus first) by *anchors*,
//! at which the lead is known, and *breaks*, at which it may have jumped. The kernel's log is on
//! the perf clock.

use super::{
    BootLogs, END_OF_BOOT, Recorded,
    breaks::{boot_anchor, breaks, marked_stable, rtc_anchor},
    receipts,
};
use crate::{
    base::{Clock, Interval, Nanos, Span, time::EARLIEST_DATE},
    conversion::{
        Claim,
        past::{
            Anchor, AnchorSource, AnchorSupport, BreakKind, LoggedBreak, OffsetHistory,
            OffsetMotion, Past, UncertainJump,
        },
    },
    evidence::{LogEntry, kernel_log},
};

/// BOOTTIME begins with no lead over MONOTONIC.
const NO_SLEEP_YET: Anchor = Anchor {
    during: Interval {
        min: Nanos(0),
        max: Nanos(0),
    },
    lead: Interval {
        min: Span::ZERO,
        max: Span::ZERO,
    },
    likely: Span::ZERO,
    source: AnchorSource::Log,
};

impl BootLogs {
    /// What the kernel's lines mean, in order.
    pub fn decoded(&self) -> Vec<LogEntry> {
        kernel_log::decode_saved(self.lines())
    }

    /// REALTIME's lead over the log's clock, by the dates in the log itself.
    fn dates(&self, log: &[LogEntry]) -> Vec<Anchor> {
        let rtc = rtc_anchor(log);
        let is_after_rtc = |own: &Anchor| rtc.is_none_or(|rtc| rtc.during.min < own.during.min);
        let all = rtc.into_iter().chain(self.audits().filter(is_after_rtc));
        let all: Vec<Anchor> = all
            .filter(|own| own.during.min.plus(own.likely) > EARLIEST_DATE)
            .collect();
        // An audit record has the date at which its system call began, so a slow call gives a lead
        // below both of its neighbours.
        let is_stale = |index: usize| {
            let beside = [index.wrapping_sub(1), index + 1].map(|other| all.get(other));
            beside
                .iter()
                .all(|other| other.is_some_and(|other| all[index].lead.max < other.lead.min))
        };
        (0..all.len())
            .filter(|&index| !is_stale(index))
            .map(|index| all[index])
            .collect()
    }

    /// Relates the boot's clocks by the logs, and by the ends of a recording if there is one.
    pub fn past(&self, recorded: Option<&Recorded>) -> Past {
        use Clock::{Boottime, Monotonic, Perf, Realtime};
        let log = self.logged.map_or(Vec::new(), |_| self.decoded());
        let (breaks, dates) = (breaks(&log, self.lost_from), self.dates(&log));
        let history = |ends, motion, anchors: Vec<Anchor>, breaks: Vec<LoggedBreak>| {
            let anchors = match recorded {
                Some(recorded) => recorded.among(anchors, ends),
                None => anchors,
            };
            OffsetHistory::new(motion, anchors, breaks)
        };

        let mut leads = receipts::anchors(self, &breaks);
        let has_receipts = !leads.is_empty();
        let stable = self.lines().find_map(|line| marked_stable(&line.text));
        leads.extend(boot_anchor(&log, stable));
        let to_monotonic = history(
            [Perf, Monotonic],
            OffsetMotion::Steered,
            leads,
            breaks.clone(),
        );

        let via = to_monotonic.as_ref();
        let stops = breaks
            .iter()
            .filter(|own| own.kind != BreakKind::Clocksource);
        let stops = carried_breaks(stops, via);
        let (restores, sleeps): (Vec<LoggedBreak>, Vec<LoggedBreak>) =
            (stops.iter().cloned()).partition(|own| own.kind == BreakKind::Restore);

        let mut offsets = carried(&dates, via);
        // The journal is both finer and more regular than the dates in the log.
        let first_entry = self.offsets.iter().map(|own| own.during.min).min();
        let last_entry = self.offsets.iter().map(|own| own.during.max).max();
        let journaled = first_entry
            .zip(last_entry)
            .map(|(first, last)| Interval::between(first, last));
        offsets.retain(|own| !journaled.is_some_and(|all| all.overlaps(own.during)));
        offsets.extend(self.confirmed_offsets());

        // A suspend is missing from the log if it came before the first line, or if the kernel is
        // too old to log any.
        let first_line = self
            .logged
            .filter(|_| !sleeps.is_empty())
            .map_or(Nanos::MAX, |all| all.min);
        let asleep = recorded.and_then(Recorded::asleep_before);
        let unlogged = |until| {
            let length = asleep.filter(|_| first_line > END_OF_BOOT)?;
            Some((
                Interval::between(Nanos::MIN, until),
                UncertainJump::Asleep(length),
            ))
        };
        let unlogged_on_monotonic = unlogged(across(via, first_line).unwrap_or(Nanos::MAX));

        let (boot, sleeps) = asleep
            .map(|_| (vec![NO_SLEEP_YET], sleeps))
            .unwrap_or_default();
        let awake = history([Monotonic, Boottime], OffsetMotion::Stepped, boot, sleeps);
        let awake = awake.map(|own| own.with_uncertain_jumps(&[unlogged_on_monotonic]));
        // A suspend moves BOOTTIME and REALTIME alike, so only a step changes the lead between
        // these two.
        let set = history(
            [Boottime, Realtime],
            OffsetMotion::Stepped,
            carried(&offsets, awake.as_ref()),
            carried_breaks(restores.iter(), awake.as_ref()),
        );
        let set = set.filter(|_| asleep.is_some());
        let step = set.as_ref().and_then(step_before_recording);

        let wall = history([Monotonic, Realtime], OffsetMotion::Stepped, offsets, stops);
        let wall = wall.map(|own| own.with_uncertain_jumps(&[unlogged_on_monotonic, step]));
        let direct = history([Perf, Realtime], OffsetMotion::Both, dates, breaks.clone());
        let direct = direct.filter(|_| !has_receipts);
        let direct = direct.map(|own| own.with_uncertain_jumps(&[unlogged(first_line), step]));

        let histories = [
            ([Perf, Monotonic], to_monotonic),
            ([Perf, Realtime], direct),
            ([Monotonic, Realtime], wall),
            ([Monotonic, Boottime], awake),
            ([Boottime, Realtime], set),
        ];
        Past {
            histories: histories
                .into_iter()
                .filter_map(|(ends, own)| Some((ends, own?)))
                .collect(),
            breaks,
        }
    }
}

/// The step between the last anchor of a log and the recording, with the time that it lies in.
fn step_before_recording(
    history: &OffsetHistory,
) -> Option<(Interval<Nanos>, UncertainJump<'static>)> {
    let [old, new] = history
        .steps()
        .find(|[_, new]| new.source == AnchorSource::Recording)?;
    let since = Interval::between(old.during.max, Nanos::MAX);
    (old.source != AnchorSource::Recording)
        .then_some((since, UncertainJump::Step(new.likely - old.likely)))
}

/// Converts `time` to the second clock of `via`, unless it may be on either side of a break.
fn across(via: Option<&OffsetHistory>, time: Nanos) -> Option<Nanos> {
    let placed = via?.place(time).ok()?;
    placed.uncertain_jump.is_none().then_some(placed.value)
}

/// Converts anchors from the first clock of `via` to its second, and drops those that cannot be
/// placed.
fn carried(anchors: &[Anchor], via: Option<&OffsetHistory>) -> Vec<Anchor> {
    let carry = |anchor: &Anchor| {
        let ends = [anchor.during.min, anchor.during.max];
        let [first, last] = ends.map(|end| {
            let placed = via?
                .place(end)
                .ok()
                .filter(|own| own.support != AnchorSupport::BothSides)?;
            Some((placed, placed.range.minus(Interval::exactly(end))))
        });
        let ((first, first_lead), (last, last_lead)) = first.zip(last)?;
        let is_sure = first.claim.max(last.claim) == Claim::Bound;
        Some(Anchor {
            during: Interval::between(first.value, last.value),
            lead: anchor.lead.minus(first_lead.hull(last_lead)),
            likely: anchor.likely - first.value.since(ends[0]),
            source: if is_sure {
                anchor.source
            } else {
                AnchorSource::Inferred
            },
        })
    };
    anchors.iter().filter_map(carry).collect()
}

/// Converts sorted breaks from the first clock of `via` to its second. An end that cannot be placed
/// is extended to the nearest one that can, so that such breaks merge.
fn carried_breaks<'a>(
    breaks: impl Iterator<Item = &'a LoggedBreak>,
    via: Option<&OffsetHistory>,
) -> Vec<LoggedBreak> {
    let ends = |own: &'a LoggedBreak| {
        let outside = own.during.widen(Span::NANOSECOND);
        (own, across(via, outside.min), across(via, outside.max))
    };
    let ends: Vec<_> = breaks.map(ends).collect();
    let (mut carried, mut known) = (Vec::new(), Nanos(0));
    for &(own, start, _) in &ends {
        known = start.map_or(known, |at| at.plus(Span::NANOSECOND));
        carried.push(LoggedBreak {
            during: Interval::exactly(known),
            ..own.clone()
        });
    }
    known = Nanos::MAX;
    for (own, &(.., end)) in carried.iter_mut().zip(&ends).rev() {
        known = end.map_or(known, |at| at.plus(-Span::NANOSECOND));
        own.during = Interval::between(own.during.min, known);
    }
    carried
}
