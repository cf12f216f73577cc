//! Finds the suspends that BOOTTIME did not count, because they were very short or were aborted.
//! They show in the kernel's log, or as a jump of the counter against the system clock.

use super::Timeline;
use crate::{
    base::{Clock, Interval, Nanos, Span, units},
    diagnosis::report::IncidentKind,
    evidence::{
        Evidence, LogMeaning, Oscillator,
        fit::{Break, Change},
    },
};

/// The kernel may time a sleep by the RTC's whole seconds, so BOOTTIME can miss one this short.
const LONGEST_UNCOUNTED_SLEEP: Span = Span::from_secs(2);

/// The suspends in the kernel's log that end after the recording starts, each from entry to exit.
pub fn logged_suspends(evidence: &Evidence) -> Vec<Interval<Nanos>> {
    let (mut suspends, mut entered) = (Vec::new(), None);
    for entry in &evidence.log {
        match entry.meaning {
            LogMeaning::SuspendEntry => entered = Some(entry.during.min),
            LogMeaning::SuspendExit => {
                suspends.extend(
                    entered
                        .take()
                        .map(|at| Interval::between(at, entry.during.max)),
                );
            }
            _ => {}
        }
    }
    suspends.retain(|suspend| suspend.max > evidence.during.min);
    suspends
}

impl Timeline<'_> {
    pub(super) fn meets_logged_suspend(&self, during: Interval<Nanos>) -> bool {
        let mut logged = self.logged_suspends.iter();
        logged.any(|logged| logged.overlaps(during))
    }

    /// Whether the counter gained `ns` on the main clock in a sleep that BOOTTIME did not count.
    pub(super) fn is_short_suspend(&self, during: Interval<Nanos>, ns: f64) -> bool {
        if self.meets_logged_suspend(during) {
            return true;
        }
        // A clock that runs on the counter falls behind it only while timekeeping is suspended. In
        // s2idle the perf clock keeps running, whereas a real jump would show in its fit too.
        let clocksource = self.evidence.state.clocksource.throughout(during);
        let runs_on_counter =
            clocksource.is_some_and(|name| Oscillator::of(name) == Oscillator::Counter);
        let is_same_jump = |other: &Break| {
            matches!(other.change, Change::Jump { ns: size, .. } if size.abs() > ns / 2.0)
                && other.during.overlaps(during)
        };
        let perf = self.evidence.sampled(Clock::Perf);
        runs_on_counter
            && (0.0..LONGEST_UNCOUNTED_SLEEP.as_f64()).contains(&ns)
            && perf.is_some_and(|perf| !perf.fitted.breaks.iter().any(is_same_jump))
    }

    pub(super) fn short_suspend(&mut self, during: Interval<Nanos>, asleep: Option<Span>) {
        let summary = match asleep {
            Some(asleep) => format!(
                "suspended for {}, which BOOTTIME did not count",
                units::ns(asleep)
            ),
            None => "the log has a suspend that was given up, or too short to count".to_owned(),
        };
        self.add(IncidentKind::Suspend, during, summary).size_ns = asleep;
    }

    pub(super) fn other_logged_suspends(&mut self) {
        for logged in self.logged_suspends.clone() {
            if self.overlapping(&[IncidentKind::Suspend], logged).is_none() {
                self.short_suspend(logged, None);
            }
        }
    }
}
