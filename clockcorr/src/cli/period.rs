//! The values of `--since` and `--until`.

use jiff::{Timestamp, civil, tz::TimeZone};

use super::values;
use crate::base::{
    Clock, Nanos, Period,
    arithmetic::saturate,
    period::{Moment, wall_time},
};

#[derive(clap::Args)]
pub struct PeriodArguments {
    /// Leave out what came before this time: 03:12, "2027-01-31 03:12", RFC 3339, seconds since
    /// 1970, or "10m ago"
    #[arg(long, value_name = "TIME", value_parser = moment, allow_hyphen_values = true)]
    since: Option<Moment>,
    /// Leave out what came after this time
    #[arg(long, value_name = "TIME", value_parser = moment, allow_hyphen_values = true)]
    until: Option<Moment>,
}

impl PeriodArguments {
    pub fn period(&self) -> Period {
        Period {
            since: self.since,
            until: self.until,
        }
    }
}

pub fn moment(text: &str) -> Result<Moment, String> {
    /// No number of fewer digits is meant as seconds since 1970.
    const EPOCH_DIGITS: usize = 9;
    let text = text.trim();
    if let Some(length) = text.strip_suffix("ago").or(text.strip_prefix('-')) {
        let then = Timestamp::now().checked_sub(values::duration(length)?);
        return Ok(Moment::Exact(wall_time(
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
        return Ok(Moment::Exact(wall_time(time)));
    }
    let (local, zone) = match text.strip_suffix(" UTC") {
        Some(local) => (local, TimeZone::UTC),
        None => (text, TimeZone::system()),
    };
    if let Ok(date) = local.parse::<civil::DateTime>() {
        let time = zone.to_ambiguous_timestamp(date).unambiguous();
        let twice = "the local time changed then, so add the offset from UTC, such as +01:00";
        return Ok(Moment::Exact(wall_time(time.map_err(|_| twice)?)));
    }
    let padding = if text.find(':') == Some(1) { "0" } else { "" };
    match format!("{padding}{text}").parse() {
        Ok(time) if text.contains(':') => Ok(Moment::OfDay(time)),
        _ => Err("not a time such as 03:12, \"2027-01-31 03:12\" or \"10m ago\"".to_owned()),
    }
}
