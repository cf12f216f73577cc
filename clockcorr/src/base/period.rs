//! A range of wall times that a user asks for. Either end may be a time of day, whose date is then taken
//! from the input.

use jiff::{Timestamp, ToSpan, civil, tz::TimeZone};

use super::{Interval, Nanos, Result, arithmetic::saturate, error::RequestError};

/// One end of a [`Period`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Moment {
    Exact(Nanos),
    /// In this machine's time zone.
    #[cfg_attr(
        not(feature = "cli"),
        expect(dead_code, reason = "only the command reads one")
    )]
    OfDay(civil::Time),
}

/// The wall times to read of an input. The default is all of them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Period {
    pub(crate) since: Option<Moment>,
    pub(crate) until: Option<Moment>,
}

impl Period {
    /// The period between two times on REALTIME. An end that is `None` is left open.
    #[must_use]
    pub fn new(since: Option<Nanos>, until: Option<Nanos>) -> Self {
        let [since, until] = [since, until].map(|end| end.map(Moment::Exact));
        Self { since, until }
    }

    pub(crate) fn is_limited(&self) -> bool {
        self.since.is_some() || self.until.is_some()
    }

    /// Gives each time of day its date. The start is its last occurrence by the end of the input, and the
    /// end is its first occurrence after the start. `input` gives the wall times that the input covers, and
    /// is called only for a time of day.
    pub(crate) fn resolve(
        &self,
        input: impl Fn() -> Result<Interval<Nanos>>,
    ) -> Result<Interval<Nanos>> {
        let since = match self.since {
            None => None,
            Some(Moment::Exact(at)) => Some(at),
            Some(Moment::OfDay(time)) => Some(last_by(time, input()?.max)),
        };
        let until = match (self.until, since) {
            (None, _) => Nanos::MAX,
            (Some(Moment::Exact(at)), _) => at,
            (Some(Moment::OfDay(time)), Some(since)) => first_from(time, since),
            (Some(Moment::OfDay(time)), None) => {
                let input = input()?;
                last_by(time, input.max).max(first_from(time, input.min))
            }
        };
        let since = since.unwrap_or(Nanos::MIN);
        if since > until {
            return Err(RequestError::ReversedPeriod { since, until }.into());
        }
        Ok(Interval::between(since, until))
    }
}

/// Every moment that has this time of day in the `zone`, from the day before `near` to the day after, in
/// order. A time in the hour that is repeated when summer time ends occurs twice on that day.
pub(crate) fn occurrences(time: civil::Time, near: Timestamp, zone: &TimeZone) -> Vec<Timestamp> {
    let day = zone.to_datetime(near).date();
    let dates = [-1, 0, 1].map(|days| day.checked_add(days.days()));
    let mut all = Vec::new();
    // Only a date beyond the year 9999 can fail here.
    for date in dates.into_iter().flatten() {
        let local = zone.to_ambiguous_timestamp(date.to_datetime(time));
        all.extend([local.earlier(), local.later()].into_iter().flatten());
    }
    all.dedup();
    all
}

pub(crate) fn wall_time(moment: Timestamp) -> Nanos {
    Nanos(saturate(moment.as_nanosecond()))
}

fn local_occurrences(time: civil::Time, near: Nanos) -> impl DoubleEndedIterator<Item = Nanos> {
    let near = Timestamp::from_nanosecond(near.0.into()).expect("64 bits end in the year 2262");
    occurrences(time, near, &TimeZone::system())
        .into_iter()
        .map(wall_time)
}

fn last_by(time: civil::Time, latest: Nanos) -> Nanos {
    local_occurrences(time, latest)
        .rfind(|&at| at <= latest)
        .unwrap_or(latest)
}

fn first_from(time: civil::Time, earliest: Nanos) -> Nanos {
    local_occurrences(time, earliest)
        .find(|&at| at >= earliest)
        .unwrap_or(earliest)
}
