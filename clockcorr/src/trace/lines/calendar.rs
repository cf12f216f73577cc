//! A stamp that may be a number, a date or a time of day.

use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp, ToSpan, civil, tz::TimeZone};

use super::{quoted_line, run_of};
use crate::{
    base::{Interval, Nanos, Span, arithmetic::saturate},
    trace::stamp::{Number, Reading, Stamp},
};

/// A trace may begin this long before the recording.
const LEAD: Span = Span::from_secs(60);
const DATE_BYTES: usize = "2027-01-31".len();

/// The trace can be read once [`Options::day`](crate::trace::Options::day) is given.
#[derive(Debug, thiserror::Error)]
#[error("it has a time of day with no date")]
pub struct NeedsDay;

/// Times without a zone are taken to be in this machine's.
#[derive(Clone)]
pub struct Calendar {
    zone: TimeZone,
    day: Option<Interval<Nanos>>,
    /// The latest time of day that was read. The next is the one nearest to it.
    latest: Option<Timestamp>,
}

fn is_date(text: &[u8]) -> bool {
    matches!(text, [b'1' | b'2', _, _, _, b'-', _, _, b'-', ..])
}

fn is_time_of_day(text: &[u8]) -> bool {
    matches!(text, [b'0'..=b'2', b'0'..=b'9', b':', _, _, b':', ..])
}

/// The length of the stamp that `text` may begin with.
pub fn stamp_length(text: &[u8]) -> usize {
    let word = |text: &[u8]| {
        run_of(text, |byte| {
            byte.is_ascii_alphanumeric() || b".:+-".contains(byte)
        })
    };
    let mut length = word(text);
    if length == DATE_BYTES
        && is_date(text)
        && text.get(length) == Some(&b' ')
        && is_time_of_day(&text[length + 1..])
    {
        length += 1 + word(&text[length + 1..]);
    }
    // Python's logging puts a comma before the milliseconds.
    let has_fraction = text[..length].contains(&b'.');
    if (is_date(text) || is_time_of_day(text))
        && !has_fraction
        && matches!(text[length..], [b',', b'0'..=b'9', ..])
    {
        length += 1 + word(&text[length + 1..]);
    }
    text[..length]
        .iter()
        .rposition(|&byte| byte != b':')
        .map_or(0, |last| last + 1)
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
        if !is_date(text) && !is_time_of_day(text) {
            return Ok(Number::parse(text).map(Stamp::bare));
        }
        let no_time = || format!("{} is no valid time", quoted_line(text));
        let written = str::from_utf8(text).with_context(no_time)?;
        let time = if is_time_of_day(text) {
            self.on_its_day(written.parse().with_context(no_time)?)?
        } else if let Ok(time) = written.parse() {
            time
        } else {
            ensure!(text.len() > DATE_BYTES, no_time());
            let local = self
                .zone
                .to_ambiguous_timestamp(written.parse().with_context(no_time)?);
            local.unambiguous().context("the local time changed then")?
        };
        let fraction = text
            .rsplitn(2, |byte| b".,".contains(byte))
            .next()
            .filter(|fraction| fraction.len() < text.len());
        let decimals = run_of(fraction.unwrap_or_default(), u8::is_ascii_digit);
        let number = Number::from_billionths(time.as_nanosecond(), decimals.try_into()?);
        Ok(Some(Stamp {
            reading: Some(Reading::WALL_SECONDS),
            ..Stamp::bare(number)
        }))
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
        let day = self.day.ok_or(NeedsDay)?;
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
