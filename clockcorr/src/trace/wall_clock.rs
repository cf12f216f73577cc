//! Tells from a trace alone, with no recording, whether its timestamps (stamps) are on the wall clock.
//!
//! Such traces need no model of any clock to be merged, and may be of any age and any machine.

use std::time::SystemTime;

use super::{
    Trace,
    group::{Decision, Group},
    options::Given,
};
use crate::base::{
    Clock, Nanos, Result, Span, TimeScale, TimeUnit,
    arithmetic::saturate,
    error::InferenceError,
    time::{EARLIEST_DATE, TAI_MINUS_UTC},
};

/// A number can be a date up to 2096.
const DATES: std::ops::Range<Span> = Span(EARLIEST_DATE.0)..Span::from_secs(4_000_000_000);
/// A capture is usually closed within this long of its last packet.
const LAST_WRITE: Span = Span::from_secs(10);
/// A time since a boot rarely reads as a date of the last year by chance.
const RECENT: Span = Span::from_secs(366 * 86_400);
/// A file's own time can be this much earlier than its events, if it came from a machine in another zone.
const EARLY: Span = Span::from_secs(86_400);

/// Returns the wall time at which a file was last written, or else now.
pub fn last_written(modified: Option<SystemTime>) -> Nanos {
    let since_1970 = |time: SystemTime| {
        let since = time.duration_since(SystemTime::UNIX_EPOCH).ok()?;
        Some(Span(since.as_nanos().try_into().ok()?))
    };
    // Some archives and build tools set every file's time to 1970 or 1980.
    let written = modified
        .and_then(since_1970)
        .filter(|span| DATES.contains(span));
    Nanos(
        written
            .or_else(|| since_1970(SystemTime::now()))
            .map_or(0, |span| span.0),
    )
}

impl Trace {
    /// Returns the unit in which a group's stamps are dates, if there is one.
    fn unit_of_dates(&self, group: &Group, given: Given) -> Option<TimeUnit> {
        let fixed = given.unit.or(self.format.info().unit);
        let mut units = TimeUnit::ALL
            .into_iter()
            .filter(|&unit| fixed.is_none_or(|own| own == unit));
        units.find(|&unit| DATES.contains(&Span(saturate(group.range(unit).1))))
    }

    /// Returns a group's reading and the reason for it, if it is on the wall clock. Fails if its numbers could as
    /// well be dates as times since a boot.
    pub(super) fn wall_reading(
        &self,
        group: &Group,
        given: Given,
    ) -> Result<Option<(TimeScale, &'static str)>> {
        let info = self.format.info();
        let as_dates = self.unit_of_dates(group, given);
        let known = match (group.reading, given.clock, info.usual) {
            (Some(stated), ..) => {
                let is_wall = stated.clock == Clock::Realtime
                    && given.clock.is_none_or(|own| own == stated.clock);
                return Ok(is_wall.then_some((stated, "as the file says")));
            }
            (_, Some(clock), _) => Some((clock, "as given")),
            (_, _, usual) => usual,
        };
        let in_unit = |unit| TimeScale {
            clock: Clock::Realtime,
            unit,
        };
        if let Some((clock, reason)) = known {
            let unit = as_dates.or(given.unit).or(info.unit);
            return Ok(unit
                .filter(|_| clock == Clock::Realtime)
                .map(|unit| (in_unit(unit), reason)));
        }
        // The only clock of ftrace's that has dates is TAI.
        let Some(unit) = as_dates.filter(|_| !info.clocks.contains(&Clock::TraceLocal)) else {
            return Ok(None);
        };
        // No machine has been up for 31 years, so there is a doubt only if the numbers could be in a finer unit.
        let is_only_unit = given.unit.or(info.unit).is_some()
            || unit == TimeUnit::Nanoseconds
            || (unit == TimeUnit::Seconds && group.decimals > 0);
        let last = Nanos(saturate(group.range(unit).1));
        let is_recent =
            (-EARLY..RECENT).contains(&last_written(self.source.modified()).since(last));
        if is_only_unit || is_recent || self.format.numbers_are_dates() {
            if Span(saturate(group.range(unit).0)) < Span(DATES.start.0 / 100)
                && group.least.digits > 0
            {
                return Err(InferenceError::NotAllDates { unit }.into());
            }
            return Ok(Some((in_unit(unit), "since its numbers are dates")));
        }
        Err(InferenceError::MayBeDates { unit, last }.into())
    }

    /// Returns the decisions for a trace that is all on the wall clock, and `None` for any other.
    pub fn decide_without_recording(&self, given: Given) -> Result<Option<Vec<Decision>>> {
        let mut decisions = Vec::new();
        for group in &self.survey.groups {
            let Some((reading, reason)) = self.wall_reading(group, given)? else {
                return Ok(None);
            };
            decisions.push(Decision {
                group: *group,
                readings: vec![reading],
                reason: reason.to_owned(),
            });
        }
        self.ensure_one_wall_clock(given)?;
        Ok(Some(decisions))
    }

    /// Returns a decision that leaves the stamps as they are, if they are all on one clock and in a known unit. The
    /// clock that it names is only a stand-in.
    pub fn decide_as_written(&self, given: Given) -> Option<Decision> {
        let [group] = self.survey.groups[..] else {
            return None;
        };
        let stated = group.reading.map(|reading| reading.unit);
        let unit = stated.or(given.unit).or(self.format.info().unit)?;
        // Whole numbers in place of seconds are ticks or jiffies.
        let are_ticks = (given.unit.is_none() && unit == TimeUnit::Seconds && group.decimals == 0)
            || group.reading.is_some_and(|own| own.clock == Clock::Counter);
        (!are_ticks).then(|| Decision {
            group,
            readings: vec![TimeScale {
                clock: Clock::Monotonic,
                unit,
            }],
            reason: String::new(),
        })
    }

    /// Fails if some of a capture's packets are 37 s ahead of the others. A network card's clock is usually on
    /// TAI, and may stamp only what it receives.
    pub(super) fn ensure_one_wall_clock(&self, given: Given) -> Result<()> {
        let (Some(unit), None) = (self.unit_if_capture(), given.clock) else {
            return Ok(());
        };
        let back = Span(saturate(self.survey.farthest_back.value(unit)));
        if (back - TAI_MINUS_UTC).abs() < Span::SECOND {
            return Err(InferenceError::PartlyTai.into());
        }
        Ok(())
    }

    /// Fails if a capture's last packet is about 37 s ahead of the time of its file, as it is on TAI.
    pub fn ensure_not_ahead_of_file(&self) -> Result<()> {
        let Some(unit) = self.unit_if_capture() else {
            return Ok(());
        };
        let last = Nanos(saturate(self.survey.groups[0].range(unit).1));
        let ahead = last.since(last_written(self.source.modified()));
        if (TAI_MINUS_UTC - LAST_WRITE..TAI_MINUS_UTC + Span::SECOND).contains(&ahead) {
            let after = "its file was last written";
            return Err(InferenceError::LooksLikeTai { after }.into());
        }
        Ok(())
    }

    /// Returns the unit of a capture, or of tcpdump's text.
    pub(super) fn unit_if_capture(&self) -> Option<TimeUnit> {
        self.format
            .info()
            .unit
            .filter(|_| self.format.has_packets())
    }
}
