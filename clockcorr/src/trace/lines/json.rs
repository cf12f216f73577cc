//! The trace format of JSON lines: one object on each line, with its timestamp under a fixed key.

use super::{Dialect, Role, calendar::Calendar, lossy_text};
use crate::{
    base::{Result, error::TraceError, escape::quoted},
    trace::{chrome::Object, format::FormatInfo},
};

/// If the first object has exactly one of these keys, the user need not name the key.
const USUAL_KEYS: [&str; 12] = [
    "ts",
    "t",
    "time",
    "timestamp",
    "@timestamp",
    "time_ns",
    "timestamp_ns",
    "ts_ns",
    "nsecs",
    "tsc",
    "ticks",
    "counter",
];

#[derive(Clone)]
pub struct JsonLines {
    key: String,
    calendar: Calendar,
}

impl JsonLines {
    pub fn new(key: String, calendar: Calendar) -> Self {
        Self { key, calendar }
    }

    /// Returns `None` if the line is no JSON object, and fails if its key for the time is unclear.
    pub fn recognise(line: &[u8], calendar: &Calendar) -> Result<Option<Self>> {
        let Ok(object) = Object::parse(line) else {
            return Ok(None);
        };
        let usual: Vec<&str> = USUAL_KEYS
            .into_iter()
            .filter(|key| object.get(key).is_some())
            .collect();
        let problem = match usual[..] {
            [key] => return Ok(Some(Self::new(key.to_owned(), calendar.clone()))),
            [] => format!(
                "no usual key for a time, only {}",
                quoted(&object.keys().join(", "))
            ),
            _ => format!("several keys that may be the time, {}", usual.join(" and ")),
        };
        Err(TraceError::UnclearKey(problem).into())
    }
}

impl Dialect for JsonLines {
    const IS_STRICT: bool = false;
    const QUOTES_DATES: bool = true;

    fn info(&self) -> FormatInfo {
        FormatInfo::of_log("JSON lines")
    }

    fn role(&mut self, line: &[u8]) -> Result<Role> {
        if !line.trim_ascii_start().starts_with(b"{") {
            return Ok(Role::Unknown);
        }
        let object = Object::parse(line).map_err(|error| TraceError::NotJsonObject {
            cause: error.to_string(),
        })?;
        let place = object
            .find(&self.key)
            .ok_or_else(|| TraceError::MissingKey {
                key: self.key.clone(),
            })?;
        let value = &line[place.clone()];
        let stamp = self.calendar.read(value)?;
        let stamp = stamp.ok_or_else(|| TraceError::ValueNotTime {
            text: lossy_text(value),
        })?;
        Ok(Role::Event(place, stamp))
    }
}
