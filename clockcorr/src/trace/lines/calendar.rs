//! A stamp that may be a number, a date or a time of day.

use jiff::{SignedDuration, Timestamp, ToSpan, civil, tz::TimeZone};

use super::{
    quoted_line, run_of,
    written::{self, Form, Suffix, Zone},
};
use crate::{
    base::{
        Interval, Nanos, Result, Span, TimeScale,
        arithmetic::saturate,
        error::untyped::{Context, bail, ensure},
    },
    trace::stamp::{Number, Stamp},
};

/// A trace may begin this long before the recording.
const LEAD: Span = Span::from_secs(60);

const OTHER_ZONE: &str = "its time zone is not this machine's: set TZ to the one it was written in";

/// Times without a zone are taken to be in this machine's.
#[derive(Clone)]
pub struct Calendar {
    zone: TimeZone,
    day: Option<Interval<Nanos>>,
    /// The latest time of day that was read. The next is the one nearest to it.
    latest: Option<Timestamp>,
}

fn in_24_hours(time: civil::Time, suffix: &Suffix) -> Result<civil::Time> {
    let Some(is_afternoon) = suffix.is_afternoon else {
        return Ok(time);
    };
    let hour = time.hour() % 12 + 12 * i8::from(is_afternoon);
    Ok(time.with().hour(hour).build()?)
}

impl Calendar {
    pub fn new(day: Option<Interval<Nanos>>) -> Self {
        Self {
            zone: TimeZone::system(),
            day,
            latest: None,
        }
    }

    /// `None` if the text is not meant as a time.
    pub fn read(&mut self, text: &[u8]) -> Result<Option<Stamp>> {
        let form = Form::of(text);
        if let Form::Number(_) = form {
            return Ok(Number::parse(text).map(Stamp::bare));
        }
        let no_time = || format!("{} is no valid time", quoted_line(text));
        let (text, suffix) = written::without_suffix(text);
        let digits = str::from_utf8(text).with_context(no_time)?;
        let time = if form == Form::TimeOfDay {
            let time = in_24_hours(digits.parse().with_context(no_time)?, &suffix)?;
            let moment = self.on_its_day(time)?;
            ensure!(self.is_local(moment, suffix.zone), OTHER_ZONE);
            moment
        } else if let Ok(time) = digits.parse() {
            time
        } else {
            ensure!(written::has_time(text), no_time());
            let date: civil::DateTime = digits.parse().with_context(no_time)?;
            let time = in_24_hours(date.time(), &suffix)?;
            self.moment_of(date.date().to_datetime(time), suffix.zone)?
        };
        let fraction = text
            .rsplitn(2, |byte| b".,".contains(byte))
            .next()
            .filter(|fraction| fraction.len() < text.len());
        let decimals = run_of(fraction.unwrap_or_default(), u8::is_ascii_digit);
        let number = Number::from_billionths(time.as_nanosecond(), decimals.try_into()?);
        Ok(Some(Stamp {
            reading: Some(TimeScale::WALL_SECONDS),
            ..Stamp::bare(number)
        }))
    }

    /// Whether a zone, if there is one, is this machine's at that moment.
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
            None => local.unambiguous().context("the local time changed then"),
            Some(Zone::Fixed(offset)) => Ok(offset.to_timestamp(date)?),
            // A name does not settle an offset: CST is that of Chicago, Havana and Shanghai.
            Some(Zone::Named(_)) => [local.earlier()?, local.later()?]
                .into_iter()
                .find(|&moment| self.is_local(moment, zone))
                .context(OTHER_ZONE),
        }
    }

    /// Every moment with this time of day, from the day before `near` to the day after.
    fn occurrences(&self, time: civil::Time, near: Timestamp) -> Result<Vec<Timestamp>> {
        let mut all = Vec::new();
        for days in [-1, 0, 1] {
            let date = self
                .zone
                .to_datetime(near)
                .date()
                .checked_add(days.days())?;
            // An hour occurs twice when summer time ends.
            let moment = self.zone.to_ambiguous_timestamp(date.to_datetime(time));
            all.extend([moment.earlier()?, moment.later()?]);
        }
        all.dedup();
        Ok(all)
    }

    fn on_its_day(&mut self, time: civil::Time) -> Result<Timestamp> {
        let near = match self.latest {
            Some(latest) => latest,
            None => self.first_on_its_day(time)?,
        };
        // Nearly every stamp is a moment from the one before.
        let step = self.zone.to_datetime(near).time().duration_until(time);
        let guess = near.checked_add(step)?;
        let moment = if step.abs() < SignedDuration::from_mins(10)
            && self.zone.to_datetime(guess).time() == time
        {
            guess
        } else {
            let all = self.occurrences(time, near)?.into_iter();
            all.min_by_key(|moment| moment.duration_since(near).abs())
                .unwrap_or(guess)
        };
        self.latest = Some(moment);
        Ok(moment)
    }

    fn first_on_its_day(&self, time: civil::Time) -> Result<Timestamp> {
        let day = self.day.ok_or(crate::base::error::TraceError::NeedsDay)?;
        let middle = Timestamp::from_nanosecond(day.middle().0.into())?;
        let wall = |moment: &Timestamp| Nanos(saturate(moment.as_nanosecond()));
        let mut inside = self.occurrences(time, middle)?;
        inside.retain(|moment| day.widen(LEAD).contains(wall(moment)));
        match inside[..] {
            [] => Ok(middle),
            [only] => Ok(only),
            _ => bail!(
                "it was {time} more than once in the recording, so the trace must have dates: give \
                 tcpdump -tt, or strace -ttt"
            ),
        }
    }
}
