//! Turns the dates of one log into moments, supplying what the log leaves out: its zone, its year or its day.
//!
//! The first line gets its year or day from the recording or the file's age, and each later line from the
//! line before it.

use jiff::{
    SignedDuration, Timestamp, ToSpan, civil,
    tz::{AmbiguousOffset, TimeZone},
};

use super::suffix::Zone;
use crate::{
    base::{
        Error, Interval, Nanos, Result, Span,
        error::TraceError,
        period::{occurrences, wall_time},
    },
    trace::options::Options,
};

/// A trace may begin this long before the recording.
const LEAD: Span = Span::from_secs(60);
/// A time of day is on the day of the line before, unless it would go back by more than the first of these, or
/// is no more than the second before that line, across midnight.
const BACK_IN_A_DAY: SignedDuration = SignedDuration::from_hours(3);
const BACK_OVER_MIDNIGHT: SignedDuration = SignedDuration::from_mins(10);
/// A date with no year is taken to go on by up to so many days into the next year.
const DAYS_APART: i32 = 122;
/// A line can be written this many days late, which may be in the next year. Up to the second figure, a step back within a
/// year is taken for one, and one over its end could as well be a pause of nearly a year.
const DAYS_LATE: [i32; 2] = [2, 31];
/// Dates come on the same weekdays again after so many years.
const YEARS_OF_A_CYCLE: i16 = 28;
/// Lines are never out of order by this much, so a larger step back in the repeated hour is its repetition.
pub const OUT_OF_ORDER: SignedDuration = SignedDuration::from_mins(15);

/// As much of a date as a log gives.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Day {
    Whole(civil::Date),
    InYear {
        month: i8,
        day: i8,
        weekday: Option<civil::Weekday>,
    },
    Missing,
}

#[derive(Clone)]
pub struct Calendar {
    /// The zone of the times that name none.
    pub zone: TimeZone,
    /// The year of the first line, if the user gave it.
    pub year: Option<i16>,
    /// The range of wall times in which the first line is looked for.
    pub near: Option<Interval<Nanos>>,
    /// What gave that range, in words for the summary.
    pub near_source: &'static str,
    /// The moment of the previous line.
    latest: Option<Timestamp>,
    /// How many more of the lines so far went forward than back. It is negative if the newest come first.
    trend: i64,
    /// A local time that occurred twice. It was taken for the first, and no later line has yet shown that to
    /// be right.
    doubted: Option<civil::DateTime>,
    /// The time of the previous line, if it occurred twice.
    repeated: Option<civil::DateTime>,
}

#[expect(clippy::needless_pass_by_value, reason = "it is passed to `map_err`")]
fn out_of_range(error: jiff::Error) -> Error {
    let cause = error.to_string();
    TraceError::DateOutOfRange { cause }.into()
}

fn moment_of(wall: Nanos) -> Result<Timestamp> {
    Timestamp::from_nanosecond(wall.0.into()).map_err(out_of_range)
}

impl Calendar {
    pub fn new(options: &Options) -> Self {
        Self {
            zone: options.zone.clone().unwrap_or_else(TimeZone::system),
            year: options.year,
            near: options.day,
            near_source: options.day_source,
            latest: None,
            trend: 0,
            doubted: None,
            repeated: None,
        }
    }

    /// Returns the moment of the log's next line.
    pub fn next(&mut self, day: Day, time: civil::Time, zone: Option<&Zone>) -> Result<Timestamp> {
        let own_zone = match zone {
            Some(Zone::Fixed(offset) | Zone::Named(_, Some(offset))) => offset.to_time_zone(),
            Some(Zone::Place(place)) => place.clone(),
            _ => self.zone.clone(),
        };
        let date = match day {
            Day::Whole(date) => Some(date),
            Day::InYear {
                month,
                day,
                weekday,
            } => Some(self.in_its_year(month, day, weekday, &own_zone)?),
            Day::Missing => None,
        };
        let moment = match date {
            Some(date) => self.on_date(date.to_datetime(time), &own_zone, zone)?,
            None => self.on_its_day(time, &own_zone)?,
        };
        if let Some(&Zone::Named(name, None)) = zone
            && own_zone.to_offset_info(moment).abbreviation() != name
        {
            return Err(TraceError::UnclearZone { name }.into());
        }
        self.trend += self.latest.map_or(0, |latest| moment.cmp(&latest) as i64);
        self.latest = Some(moment);
        Ok(moment)
    }

    pub fn is_newest_first(&self) -> bool {
        self.trend < 0
    }

    /// Fails if the log has lines in an hour that occurred twice, and does not show in which of the two.
    pub fn ensure_no_doubt(&self) -> Result<()> {
        self.doubted.map_or(Ok(()), |time| {
            let time = time.to_string();
            Err(TraceError::RepeatedLocalTime { time }.into())
        })
    }

    fn on_date(
        &mut self,
        written: civil::DateTime,
        own_zone: &TimeZone,
        zone: Option<&Zone>,
    ) -> Result<Timestamp> {
        let local = own_zone.to_ambiguous_timestamp(written);
        let earlier = local.earlier().map_err(out_of_range)?;
        let is_later = match (local.offset(), zone) {
            (AmbiguousOffset::Unambiguous { .. }, _) => {
                // A log that goes back out of the repeated hour is in reverse, so its steps back showed nothing.
                if let Some(time) = self.repeated.take()
                    && self
                        .latest
                        .is_some_and(|latest| latest.duration_since(earlier) > OUT_OF_ORDER)
                {
                    self.doubted = Some(time);
                }
                self.ensure_no_doubt()?;
                false
            }
            (AmbiguousOffset::Gap { .. }, _) => {
                let time = written.to_string();
                return Err(TraceError::SkippedLocalTime { time }.into());
            }
            (_, Some(&Zone::Named(name, _))) => {
                own_zone.to_offset_info(earlier).abbreviation() != name
            }
            _ => {
                let is_behind = |latest: Timestamp| latest.duration_since(earlier) > OUT_OF_ORDER;
                let went_back = self.latest.is_some_and(is_behind);
                self.repeated = Some(written);
                self.doubted = (!went_back).then_some(written);
                went_back
            }
        };
        if is_later {
            return local.later().map_err(out_of_range);
        }
        Ok(earlier)
    }

    /// Gives a day its year. For the first line that is the last in which the day had come by the end of
    /// `self.near`, with a day to spare for other zones, and in which it was on its `weekday`.
    fn in_its_year(
        &self,
        month: i8,
        day: i8,
        weekday: Option<civil::Weekday>,
        zone: &TimeZone,
    ) -> Result<civil::Date> {
        let in_year = |year| civil::Date::new(year, month, day).ok();
        let found = match (self.latest, self.year) {
            (Some(latest), _) => {
                in_year(self.year_after(zone.to_datetime(latest).date(), month, day)?)
            }
            (None, Some(year)) => in_year(year),
            (None, None) => {
                let end = moment_of(self.near.ok_or(TraceError::NeedsDay)?.max)?;
                let last = zone.to_datetime(end).date().saturating_add(1.day());
                let years = (last.year() - YEARS_OF_A_CYCLE..=last.year()).rev();
                let is_on_weekday =
                    |date: civil::Date| weekday.is_none_or(|own| own == date.weekday());
                years
                    .filter_map(in_year)
                    .find(|&date| date <= last && is_on_weekday(date))
            }
        };
        Ok(found.ok_or(TraceError::NoSuchDay { month, day })?)
    }

    /// Returns the year of a line that follows one of the date `latest`.
    fn year_after(&self, latest: civil::Date, month: i8, day: i8) -> Result<i16> {
        let is_from = |days: i32, year| {
            let first = latest.saturating_add(days.days());
            (year, month, day) >= (first.year(), first.month(), first.day())
        };
        let (year, [late, doubtful]) = (latest.year(), DAYS_LATE);
        if self.is_newest_first() && !is_from(0, year) {
            return Ok(year);
        }
        if is_from(-late, year - 1) || (self.is_newest_first() && is_from(-DAYS_APART, year - 1)) {
            return Ok(year - 1);
        }
        let (found, is_unclear) = if is_from(-doubtful, year) {
            (year, is_from(-doubtful, year - 1))
        } else {
            (year + 1, is_from(DAYS_APART, year + 1))
        };
        if is_unclear && self.year.is_none() {
            return Err(TraceError::UnclearYear.into());
        }
        Ok(found)
    }

    /// Gives a time of day the date that puts it nearest to the previous line, and not long before it unless the
    /// log runs backwards.
    fn on_its_day(&self, time: civil::Time, zone: &TimeZone) -> Result<Timestamp> {
        let near = match self.latest {
            Some(latest) => latest,
            None => self.near_first(time, zone)?,
        };
        let mut all = occurrences(time, near, zone);
        let is_on_same_day =
            |moment: &Timestamp| zone.to_datetime(*moment).date() == zone.to_datetime(near).date();
        let most_back = |moment: &Timestamp| {
            if is_on_same_day(moment) {
                BACK_IN_A_DAY
            } else {
                BACK_OVER_MIDNIGHT
            }
        };
        all.retain(|moment| {
            self.latest.is_none()
                || self.is_newest_first()
                || near.duration_since(*moment) <= most_back(moment)
        });
        Ok(all
            .into_iter()
            .min_by_key(|moment| moment.duration_since(near).abs())
            .unwrap_or(near))
    }

    /// Returns the middle of `self.near`. Fails if the log's first time of day came twice in that.
    fn near_first(&self, time: civil::Time, zone: &TimeZone) -> Result<Timestamp> {
        let span = self.near.ok_or(TraceError::NeedsDay)?;
        let middle = moment_of(span.middle())?;
        let is_inside = |moment: &Timestamp| span.widen(LEAD).contains(wall_time(*moment));
        if occurrences(time, middle, zone)
            .into_iter()
            .filter(is_inside)
            .count()
            > 1
        {
            let time = time.to_string();
            return Err(TraceError::AmbiguousDay { time }.into());
        }
        Ok(middle)
    }
}
