//! Finds what a log's dates leave out in the rest of its text: a whole date, or a *witness*. That is a number of seconds
//! since 1970 that its lines have beside their dates, and that keeps step with them.
//!
//! The witness gives the year or the day. It does not give the zone, since the number could as well be a deadline that is
//! always an hour later. So if the two differ by hours, the user is asked.

use jiff::{Timestamp, civil, fmt::strtime::BrokenDownTime, tz::Offset};

use super::{Dates, Format, Spot, offset_text, word_starts};
use crate::base::{
    Interval, Nanos, Span, decimal,
    error::TraceError,
    period::wall_time,
    time::{EARLIEST_DATE, SECOND},
};

/// Any two zones differ by a multiple of the first of these, and by no more than the second, in seconds.
const ZONE_STEP: i64 = 15 * 60;
const ZONES_APART: i64 = 26 * 3600;

/// Returns the first number in `line` that is its time in some zone, to a second. It is in seconds.
fn number_in(line: &[u8], time: &BrokenDownTime) -> Option<i64> {
    let in_hour = i64::from(time.minute()?) * 60 + i64::from(time.second()?);
    let words = line.split(|byte| !byte.is_ascii_alphanumeric());
    let mut numbers = words
        .filter(|word| matches!(word.len(), 10 | 13 | 16 | 19))
        .filter(|word| word.iter().all(u8::is_ascii_digit))
        .filter_map(|word| i64::try_from(decimal::leading_integer(&word[..10])?.0).ok());
    numbers.find(|seconds| {
        (EARLIEST_DATE.0 / SECOND..i64::from(u32::MAX)).contains(seconds)
            && (seconds - in_hour + 1).rem_euclid(ZONE_STEP) <= 2
    })
}

/// Returns the dates in `line` that have a year, a day and a time.
fn whole_dates(line: &[u8]) -> impl Iterator<Item = civil::DateTime> {
    word_starts(line).filter_map(|at| {
        Format::all_at(line, at).find_map(|own| own.parse(line, at)?.0.to_datetime().ok())
    })
}

impl Dates {
    /// If the times have no year, takes the one that puts the first within half a year of the last whole date in
    /// `banner`. journalctl and glog write such a line above their events.
    pub fn take_year_from(&mut self, banner: &[u8]) {
        self.take_year_of(whole_dates(banner).last());
    }

    /// Likewise for a whole date that repeats the minute of its own line, as `HAProxy` writes to syslog.
    pub(super) fn take_year_from_lines<'a>(&mut self, mut spots: impl Iterator<Item = Spot<'a>>) {
        let repeated = |(line, at): Spot| {
            let own = self.format.parse(line, at)?.0;
            let own = [own.month()?, own.day()?, own.hour()?, own.minute()?];
            // Looking for dates takes long, so the line must first have the minute twice.
            let minute = format!(":{:02}:", own[3]);
            memchr::memmem::find_iter(line, &minute).nth(1)?;
            whole_dates(line)
                .find(|date| [date.month(), date.day(), date.hour(), date.minute()] == own)
        };
        if !self.has_year() && self.has_day() {
            self.take_year_of(spots.find_map(repeated));
        }
    }

    fn take_year_of(&mut self, date: Option<civil::DateTime>) {
        const HALF_A_YEAR: Span = Span::from_secs(182 * 86_400);
        if let Some(moment) = date.and_then(|date| Offset::UTC.to_timestamp(date).ok())
            && self.has_day()
        {
            let wall = wall_time(moment);
            self.calendar.near = Some(Interval::between(wall, wall.plus(HALF_A_YEAR)));
            self.calendar.near_source = "a whole date in it";
        }
    }

    /// Consults the witness, if most of the log's first `spots` have one.
    pub(super) fn consult_witness<'a>(&mut self, spots: &[Spot<'a>], is_zone_given: bool) {
        let witness_of = |&(line, at): &Spot<'a>| {
            Some((
                (line, at),
                number_in(line, &self.format.parse(line, at)?.0)?,
            ))
        };
        let found: Vec<(Spot, i64)> = spots.iter().filter_map(witness_of).collect();
        let Some(&((line, at), number)) = found.first().filter(|_| 2 * found.len() > spots.len())
        else {
            return;
        };
        let mut by_witness = self.clone();
        by_witness.calendar.near = Some(Interval::exactly(Nanos(number * SECOND)));
        by_witness.calendar.near_source = "the seconds since 1970 in its lines";
        let Some(moment) = by_witness.moment_at(line, at) else {
            return;
        };
        let ahead = moment.as_second() - number;
        if ahead.abs() > ZONES_APART {
            return;
        }
        *self = by_witness;
        if ahead.abs() > 1 && !is_zone_given && !self.has_own_zone() {
            let taken = self.calendar.zone.to_offset(moment).seconds();
            self.contradiction = Some((number, i64::from(taken) + ahead));
        }
    }

    /// Fails if the witness contradicts the zone that was taken.
    pub(super) fn ensure_not_contradicted(&self) -> Result<(), TraceError> {
        self.contradiction.map_or(Ok(()), |(number, east)| {
            let offset = offset_text((east + ZONE_STEP / 2).div_euclid(ZONE_STEP) * ZONE_STEP);
            Err(TraceError::OtherZone { number, offset })
        })
    }

    /// Reads one time as if it were the log's first.
    pub(super) fn moment_at(&self, line: &[u8], at: usize) -> Option<Timestamp> {
        let (_, stamp) = self.clone().read(line, at).ok()??;
        Timestamp::from_nanosecond(stamp.number.billionths()).ok()
    }
}
