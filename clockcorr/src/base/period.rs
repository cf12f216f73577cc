//! `--since` and `--until`

use anyhow::{Result, ensure};
use jiff::{Timestamp, ToSpan, civil, tz::TimeZone};

use super::values;
use crate::base::{Clock, Interval, Nanos, arithmetic::saturate, timestamp::local_date};

#[derive(clap::Args)]
pub struct Period {
    /// Leave out what came before this time: 03:12, "2027-01-31 03:12", RFC 3339, seconds since
    /// 1970, or "10m ago"
    #[arg(long, value_name = "TIME", value_parser = moment, allow_hyphen_values = true)]
    since: Option<Moment>,
    /// Leave out what came after this time
    #[arg(long, value_name = "TIME", value_parser = moment, allow_hyphen_values = true)]
    until: Option<Moment>,
}

#[derive(Clone, Copy)]
enum Moment {
    Exact(Nanos),
    /// Which day it is on depends on the input.
    OfDay(civil::Time),
}

fn nanos(time: Timestamp) -> Nanos {
    Nanos(saturate(time.as_nanosecond()))
}

fn moment(text: &str) -> Result<Moment, String> {
    /// No number of fewer digits is meant as seconds since 1970.
    const EPOCH_DIGITS: usize = 9;
    let text = text.trim();
    if let Some(length) = text.strip_suffix("ago").or(text.strip_prefix('-')) {
        let then = Timestamp::now().checked_sub(values::duration(length)?);
        return Ok(Moment::Exact(nanos(
            then.map_err(|error| error.to_string())?,
        )));
    }
    let seconds = text.strip_prefix('@').unwrap_or(text);
    let whole = seconds.split('.').next().unwrap_or_default();
    if whole.bytes().all(|byte| byte.is_ascii_digit())
        && (whole.len() >= EPOCH_DIGITS || seconds != text)
    {
        let point = if whole == seconds { ".0" } else { "" };
        let value = crate::base::Timestamp::parse(&format!("{seconds}{point}"), Clock::Realtime);
        return Ok(Moment::Exact(Nanos(saturate(
            value.map_err(|error| error.to_string())?.0,
        ))));
    }
    if let Ok(time) = text.parse() {
        return Ok(Moment::Exact(nanos(time)));
    }
    let (local, zone) = match text.strip_suffix(" UTC") {
        Some(local) => (local, TimeZone::UTC),
        None => (text, TimeZone::system()),
    };
    if let Ok(date) = local.parse::<civil::DateTime>() {
        let time = zone.to_ambiguous_timestamp(date).unambiguous();
        let twice = "the local time changed then, so add the offset from UTC, such as +01:00";
        return Ok(Moment::Exact(nanos(time.map_err(|_| twice)?)));
    }
    let padding = if text.find(':') == Some(1) { "0" } else { "" };
    match format!("{padding}{text}").parse() {
        Ok(time) if text.contains(':') => Ok(Moment::OfDay(time)),
        _ => Err("not a time such as 03:12, \"2027-01-31 03:12\" or \"10m ago\"".to_owned()),
    }
}

/// The time of day on the day of `near`, and on the days before and after.
fn occurrences(time: civil::Time, near: Nanos) -> Result<Vec<Nanos>> {
    let zone = TimeZone::system();
    let day = zone
        .to_datetime(Timestamp::from_nanosecond(near.0.into())?)
        .date();
    let mut all = Vec::new();
    for days in [-1, 0, 1] {
        all.push(nanos(
            zone.to_timestamp(day.checked_add(days.days())?.to_datetime(time))?,
        ));
    }
    Ok(all)
}

/// The last time that it was this time of day, by the input's end.
fn latest(time: civil::Time, input: Interval<Nanos>) -> Result<Nanos> {
    let all = occurrences(time, input.max)?;
    Ok(all
        .into_iter()
        .rfind(|&at| at <= input.max)
        .unwrap_or(input.max))
}

fn next_after(time: civil::Time, earliest: Nanos) -> Result<Nanos> {
    let all = occurrences(time, earliest)?;
    Ok(all
        .into_iter()
        .find(|&at| at >= earliest)
        .unwrap_or(earliest))
}

impl Period {
    pub fn is_given(&self) -> bool {
        self.since.is_some() || self.until.is_some()
    }

    /// As wall times. `input` gives those that the input covers, and is called only if need be.
    pub fn resolve(&self, input: impl Fn() -> Result<Interval<Nanos>>) -> Result<Interval<Nanos>> {
        let since = match self.since {
            None => None,
            Some(Moment::Exact(at)) => Some(at),
            Some(Moment::OfDay(time)) => Some(latest(time, input()?)?),
        };
        let until = match (self.until, since) {
            (None, _) => Nanos::MAX,
            (Some(Moment::Exact(at)), _) => at,
            (Some(Moment::OfDay(time)), Some(since)) => next_after(time, since)?,
            (Some(Moment::OfDay(time)), None) => {
                let input = input()?;
                latest(time, input)?.max(next_after(time, input.min)?)
            }
        };
        let since = since.unwrap_or(Nanos::MIN);
        ensure!(
            since <= until,
            "--since, {}, is after --until, {}",
            local_date(since),
            local_date(until)
        );
        Ok(Interval {
            min: since,
            max: until,
        })
    }
}
