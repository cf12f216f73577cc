//! The trace format of JSON lines: one object on each line, with its timestamp under a fixed key.
//!
//! Each object may follow the name of its container.

use std::ops::Range;

use serde::de::IgnoredAny;

use super::{
    Dialect, Role,
    colour::uncoloured,
    containers::{self, after_name},
    dated::{has_bare_date, opens_with_date},
    dates::{Dates, Spot, any_date_at},
    lossy_text,
    members::{self, Members, unquoted},
    message,
    recognise::Sample,
    times::Times,
};
use crate::{
    base::{Result, TimeUnit, error::TraceError, escape::quoted, time::EARLIEST_DATE},
    trace::{
        format::{Event, FormatInfo},
        mark::Mark,
        options::Options,
        stamp::Number,
    },
};

const JOURNAL_KEY: &str = "__REALTIME_TIMESTAMP";
/// The usual keys of a time, in any case. The first rank that an object has a key of decides, and the user must
/// choose if it has several of that rank.
const USUAL_KEYS: [&str; 3] = [
    "__REALTIME_TIMESTAMP @timestamp @t",
    "ts t time timestamp time_ns timestamp_ns ts_ns nsecs tsc ticks counter t.$date",
    "datetime date asctime created eventTime event_time timeMillis timeUnixNano _time time_local \
     time_iso8601 record.time.timestamp start_time startTime",
];
/// The keys that programs use for other clocks as readily as for the wall clock.
const ANY_CLOCK_KEYS: &str =
    "ts t time_ns timestamp_ns ts_ns nsecs tsc ticks counter start_time startTime";

#[derive(Clone)]
pub struct JsonLines {
    /// The key, or else why none could be chosen.
    key: Result<String, String>,
    times: Times,
    /// The other keys whose values look like times on the same clock.
    other_times: Vec<String>,
    /// The user named the key, so any line without it is just text.
    is_given: bool,
    /// Finds the object in a line.
    object_in: Finder,
}

/// Returns the end of a line, from where its object would begin.
pub type Finder = fn(&[u8]) -> &[u8];

pub fn whole_line(line: &[u8]) -> &[u8] {
    line
}

/// Whether a text is an object with a key that is likely to hold its time.
pub fn has_time(text: &[u8]) -> bool {
    is_object(text) && !likely_keys(text, &Options::default()).is_empty()
}

pub fn is_usual_key(key: &[u8]) -> bool {
    let mut usual = USUAL_KEYS[..2].iter().flat_map(|rank| rank.split(' '));
    usual.any(|own| own.as_bytes().eq_ignore_ascii_case(key))
}

fn is_object(line: &[u8]) -> bool {
    Members::of(line, 0).peek() == Some(b'{')
}

#[inline]
fn place_of(key: &str, line: &[u8]) -> Option<Range<usize>> {
    members::find(line, 0, key.as_bytes()).map(|value| unquoted(line, value))
}

/// Returns the keys of an object that are the likeliest to hold its time.
fn likely_keys(line: &[u8], options: &Options) -> Vec<String> {
    let is_date = |value: &[u8]| Dates::first_in(value, options) == Some(0);
    let is_time = |key: &String| {
        let value = place_of(key, line).map(|place| &line[place]);
        value.is_some_and(|value| Number::parse(value).is_some() || is_date(value))
    };
    let own: Vec<String> = (Members::of(line, 0).map(|(key, _)| lossy_text(key))).collect();
    let ranks = USUAL_KEYS.iter().map(|rank| {
        let as_written = |usual: &str| {
            let written = own.iter().find(|own| own.eq_ignore_ascii_case(usual));
            written.map_or(usual, String::as_str).to_owned()
        };
        rank.split_whitespace()
            .map(as_written)
            .filter(is_time)
            .collect()
    });
    // Failing those, any key with a date in it will do, or one that is named for a time and has many digits.
    let has_date = |key: &&String| {
        let Some(place) = place_of(key, line) else {
            return false;
        };
        let name = key.to_ascii_lowercase();
        let is_named = ["time", "date", "_at", "epoch"]
            .iter()
            .any(|part| name.contains(part));
        let is_long = Number::parse(&line[place.clone()])
            .is_some_and(|number| number.billionths() >= EARLIEST_DATE.0.into());
        (is_named && is_long) || any_date_at((line, place.start))
    };
    let with_dates = own.iter().filter(has_date).cloned().collect();
    let mut ranks = ranks.chain([with_dates]);
    ranks
        .find(|keys: &Vec<String>| !keys.is_empty())
        .unwrap_or_default()
}

impl JsonLines {
    /// Reads the times under a key that the user named.
    pub fn with_key(key: String, sample: &Sample, options: &Options) -> Self {
        let has_key = |line: &&[u8]| place_of(&key, line).is_some();
        let is_plain = sample.lines.iter().any(has_key);
        let object_in = if is_plain { whole_line } else { after_name };
        Self::new(key, object_in, sample, options)
    }

    fn new<'a>(key: String, object_in: Finder, sample: &Sample<'a>, options: &Options) -> Self {
        let spot = |line: &'a [u8]| {
            let object = object_in(line);
            Some((&object[place_of(&key, object)?], 0))
        };
        let spots: Vec<Spot> = sample.lines.iter().copied().filter_map(spot).collect();
        let times = Times::decide(&spots, sample.all_lines().filter_map(spot), options);
        let mut other_times = Vec::new();
        for line in sample.lines.iter().copied().map(object_in) {
            let read = |place: Range<usize>| {
                Some(
                    times
                        .clone()
                        .read_whole(&line[place])
                        .ok()??
                        .number
                        .billionths(),
                )
            };
            let Some(own) = place_of(&key, line).and_then(read) else {
                continue;
            };
            for (other, value) in Members::of(line, 0).filter(|(other, _)| *other != key.as_bytes())
            {
                let other = lossy_text(other);
                if !other_times.contains(&other)
                    && read(unquoted(line, value)).is_some_and(|time| (time - own).abs() < own / 10)
                {
                    other_times.push(other);
                }
            }
        }
        Self {
            key: Ok(key),
            times,
            other_times,
            is_given: options.locator.is_some() || options.format.is_some(),
            object_in,
        }
    }

    /// Returns `None` if no line has a JSON object.
    pub fn recognise(object_in: Finder, sample: &Sample, options: &Options) -> Option<Self> {
        let is_valid = |line: &&[u8]| is_object(line) && ensure_json(line).is_ok();
        let objects = sample.lines.iter().copied().map(object_in);
        let mut objects = objects.filter(is_valid).peekable();
        let first = *objects.peek()?;
        let mut likely = objects.map(|line| likely_keys(line, options));
        let problem = match &likely.find(|keys| !keys.is_empty()).unwrap_or_default()[..] {
            [key] => return Some(Self::new(key.clone(), object_in, sample, options)),
            [] => {
                let keys: Vec<String> =
                    Members::of(first, 0).map(|own| lossy_text(own.0)).collect();
                format!("no usual key for a time, only {}", quoted(&keys.join(", ")))
            }
            several => {
                let keys = several.iter().map(|key| quoted(key)).collect::<Vec<_>>();
                format!("several keys that may be the time, {}", keys.join(" and "))
            }
        };
        Some(Self {
            key: Err(problem),
            times: Times::Numbers,
            other_times: Vec::new(),
            is_given: false,
            object_in,
        })
    }
}

fn ensure_json(line: &[u8]) -> Result<()> {
    let parsed = serde_json::from_str::<IgnoredAny>(&String::from_utf8_lossy(&uncoloured(line)));
    let cause = |error: serde_json::Error| error.to_string();
    Ok(parsed
        .map(drop)
        .map_err(|error| TraceError::NotJsonObject {
            cause: cause(error),
        })?)
}

impl Dialect for JsonLines {
    const IS_LOG: bool = true;
    const QUOTES_DATES: bool = true;

    fn info(&self) -> FormatInfo {
        if self.key.as_deref() == Ok(JOURNAL_KEY) {
            return FormatInfo::of_wall_clock("a journal in JSON", TimeUnit::Microseconds);
        }
        FormatInfo::of_log("JSON lines")
    }

    fn dates(&self) -> Option<&Dates> {
        self.times.dates()
    }

    fn is_stateful(&self) -> bool {
        self.times.is_stateful()
    }

    fn numbers_are_dates(&self) -> bool {
        (self.key.as_ref()).is_ok_and(|key| ANY_CLOCK_KEYS.split(' ').all(|own| own != key))
    }

    fn other_times(&self) -> &[String] {
        &self.other_times
    }

    #[inline]
    fn role(&mut self, whole: &[u8]) -> Result<Role> {
        let line = (self.object_in)(whole);
        if !is_object(line) {
            if let Ok(key) = &self.key
                && !self.is_given
                && (opens_with_date(whole) || containers::has_own_time(whole))
            {
                return Err(TraceError::MissingKey { key: key.clone() }.into());
            }
            return Ok(Role::Unknown);
        }
        let key = (self.key.as_ref()).map_err(|problem| TraceError::UnclearKey(problem.clone()))?;
        let Some(place) = place_of(key, line).filter(|place| &line[place.clone()] != b"null")
        else {
            // An object with no time stays with the event above, and so does other output that begins with a brace.
            if line.starts_with(b"{\"") {
                ensure_json(line)?;
            }
            if self.is_given || !has_time(line) {
                return Ok(Role::Unknown);
            }
            return Err(TraceError::MissingKey { key: key.clone() }.into());
        };
        if !line.trim_ascii_end().ends_with(b"}") {
            ensure_json(line)?;
        }
        let is_date = |(_, value): (_, Range<usize>)| {
            value.len() <= "\"2027-01-02\"".len() && has_bare_date(&line[value])
        };
        if self.dates().is_some_and(|dates| !dates.has_day()) && Members::of(line, 0).any(is_date) {
            return Err(TraceError::DateLeftOut.into());
        }
        let value = &line[place.clone()];
        let stamp = self.times.read_whole(value)?;
        let stamp = stamp.ok_or_else(|| TraceError::ValueNotTime {
            text: lossy_text(value),
        })?;
        let name = whole.len() - line.len();
        Ok(Role::Event(name + place.start..name + place.end, stamp))
    }

    fn mark(&self, event: &Event, unit: TimeUnit) -> Mark {
        let key = self.key.as_deref().unwrap_or_default();
        let object = (self.object_in)(event.text);
        message::mark_of_object(object, event, key, unit, self.times.clone())
    }
}
