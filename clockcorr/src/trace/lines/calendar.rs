//! Parses a timestamp in a log, which may be a number, a date and time, or a time of day alone.
//!
//! A time of day gets its date from the recording for the first line, and from the line before for
//! each later one.

use std::fmt::Display;

use jiff::{
    SignedDuration, Timestamp, civil,
    tz::{AmbiguousTimestamp, TimeZone},
};

use super::{
    lossy_text, run_of,
    written::{self, Form, Suffix, Zone},
};
use crate::{
    base::{
        Error, Interval, Nanos, Result, Span, TimeScale, arithmetic::saturate, error::TraceError,
        period::occurrences,
    },
    trace::stamp::{Number, Stamp},
};

/// A trace may begin this long before the recording.
const LEAD: Span = Span::from_secs(60);

/// The parser for the timestamps of one log. Times without a zone are in this machine's zone.
#[derive(Clone)]
pub struct Calendar {
    zone: TimeZone,
    /// The range of wall times in which the first time of day is looked for.
    day: Option<Interval<Nanos>>,
    /// The moment of the previous time of day. The next gets the date that puts it nearest to this.
    latest: Option<Timestamp>,
}

fn invalid_time(text: &[u8], cause: Option<&dyn Display>) -> Error {
    let (text, cause) = (lossy_text(text), cause.map(ToString::to_string));
    TraceError::InvalidTime { text, cause }.into()
}

#[expect(clippy::needless_pass_by_value, reason = "it is passed to `map_err`")]
fn out_of_range(error: jiff::Error) -> Error {
    let cause = error.to_string();
    TraceError::DateOutOfRange { cause }.into()
}

/// Applies the AM or PM of `suffix`, if it has one.
fn in_24_hours(time: civil::Time, suffix: &Suffix) -> Result<civil::Time> {
    let Some(is_afternoon) = suffix.is_afternoon else {
        return Ok(time);
    };
    let hour = time.hour() % 12 + 12 * i8::from(is_afternoon);
    time.with().hour(hour).build().map_err(out_of_range)
}

/// Returns the earlier and the later meaning of a local time. They differ only at a change of
/// offset, as in the hour that occurs twice when summer time ends.
fn both_moments(local: AmbiguousTimestamp) -> Result<[Timestamp; 2]> {
    let earlier = local.earlier().map_err(out_of_range)?;
    Ok([earlier, local.later().map_err(out_of_range)?])
}

impl Calendar {
    pub fn new(day: Option<Interval<Nanos>>) -> Self {
        Self {
            zone: TimeZone::system(),
            day,
            latest: None,
        }
    }

    /// Parses a timestamp. Returns `None` if it is no number, and does not begin like a date or a
    /// time of day.
    pub fn read(&mut self, stamp: &[u8]) -> Result<Option<Stamp>> {
        let form = Form::of(stamp);
        if let Form::Number(_) = form {
            return Ok(Number::parse(stamp).map(Stamp::bare));
        }
        let invalid = |error: jiff::Error| invalid_time(stamp, Some(&error));
        let (text, suffix) = written::without_suffix(stamp);
        let digits = str::from_utf8(text).map_err(|error| invalid_time(stamp, Some(&error)))?;
        let time = if form == Form::TimeOfDay {
            let time = in_24_hours(digits.parse().map_err(invalid)?, &suffix)?;
            let moment = self.on_its_day(time)?;
            if !self.is_local(moment, suffix.zone) {
                return Err(TraceError::OtherTimeZone.into());
            }
            moment
        } else if let Ok(time) = digits.parse() {
            time
        } else {
            if !written::has_time(text) {
                return Err(invalid_time(stamp, None));
            }
            let date: civil::DateTime = digits.parse().map_err(invalid)?;
            let time = in_24_hours(date.time(), &suffix)?;
            self.moment_of(date.date().to_datetime(time), suffix.zone)?
        };
        let fraction = text
            .rsplitn(2, |byte| b".,".contains(byte))
            .next()
            .filter(|fraction| fraction.len() < text.len());
        let decimals = run_of(fraction.unwrap_or_default(), u8::is_ascii_digit);
        let decimals = decimals.try_into().unwrap_or(i8::MAX);
        let number = Number::from_billionths(time.as_nanosecond(), decimals);
        Ok(Some(Stamp {
            reading: Some(TimeScale::WALL_SECONDS),
            ..Stamp::bare(number)
        }))
    }

    /// Whether `zone` is absent, or is this machine's zone at `moment`.
    fn is_local(&self, moment: Timestamp, zone: Option<Zone>) -> bool {
        match zone {
            None => true,
            Some(Zone::Fixed(offset)) => self.zone.to_offset(moment) == offset,
            Some(Zone::Named(name)) => self.zone.to_offset_info(moment).abbreviation() == name,
        }
    }

    fn moment_of(&self, date: civil::DateTime, zone: Option<Zone>) -> Result<Timestamp> {
        let local = self.zone.to_ambiguous_timestamp(date);
        match zone {
            None => local.unambiguous().map_err(|error| {
                let cause = error.to_string();
                TraceError::AmbiguousLocalTime { cause }.into()
            }),
            Some(Zone::Fixed(offset)) => offset.to_timestamp(date).map_err(out_of_range),
            // A name does not settle an offset: CST is that of Chicago, Havana and Shanghai.
            Some(Zone::Named(_)) => both_moments(local)?
                .into_iter()
                .find(|&moment| self.is_local(moment, zone))
                .ok_or_else(|| TraceError::OtherTimeZone.into()),
        }
    }

    /// Gives a time of day the date that puts it nearest to the previous timestamp.
    fn on_its_day(&mut self, time: civil::Time) -> Result<Timestamp> {
        let near = match self.latest {
            Some(latest) => latest,
            None => self.first_on_its_day(time)?,
        };
        // Fast path: nearly every timestamp is within minutes of the one before.
        let step = self.zone.to_datetime(near).time().duration_until(time);
        let guess = near.checked_add(step).map_err(out_of_range)?;
        let moment = if step.abs() < SignedDuration::from_mins(10)
            && self.zone.to_datetime(guess).time() == time
        {
            guess
        } else {
            let all = occurrences(time, near, &self.zone).into_iter();
            all.min_by_key(|moment| moment.duration_since(near).abs())
                .unwrap_or(guess)
        };
        self.latest = Some(moment);
        Ok(moment)
    }

    /// Returns a moment near the log's first time of day: its only occurrence in `self.day`, or the
    /// middle of `self.day` if it has none there.
    fn first_on_its_day(&self, time: civil::Time) -> Result<Timestamp> {
        let day = self.day.ok_or(TraceError::NeedsDay)?;
        let middle = Timestamp::from_nanosecond(day.middle().0.into()).map_err(out_of_range)?;
        let wall = |moment: &Timestamp| Nanos(saturate(moment.as_nanosecond()));
        let mut inside = occurrences(time, middle, &self.zone);
        inside.retain(|moment| day.widen(LEAD).contains(wall(moment)));
        match inside[..] {
            [] => Ok(middle),
            [only] => Ok(only),
            _ => Err(TraceError::AmbiguousDay {
                time: time.to_string(),
            }
            .into()),
        }
    }
}
