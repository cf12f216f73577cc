//! One event of a Chrome JSON trace: where its times and its ids are in its text.
//!
//! This runs for every event in every pass, so it allocates nothing. The other values are skipped
//! without being decoded, since profilers write names that are not UTF-8.

use std::{fmt, ops::Range};

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::object::{Object, range_in};
use crate::{
    base::{Result, error::FormatError},
    trace::stamp::Number,
};

/// A key of an event.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Key {
    Phase,
    Time,
    Duration,
    Process,
    Thread,
    /// The id of a flow, an asynchronous slice or a profile.
    Id,
    /// The id of a flow that is bound to this slice.
    BoundId,
    /// An object that holds an id, under `local` or `global`.
    ScopedId,
    Other,
}

struct KeyVisitor;

impl Visitor<'_> for KeyVisitor {
    type Value = Key;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a key")
    }

    #[inline]
    fn visit_bytes<E>(self, key: &[u8]) -> Result<Key, E> {
        Ok(match key {
            b"ph" => Key::Phase,
            b"ts" => Key::Time,
            b"dur" => Key::Duration,
            b"pid" => Key::Process,
            b"tid" => Key::Thread,
            b"id" => Key::Id,
            b"bind_id" => Key::BoundId,
            b"id2" => Key::ScopedId,
            _ => Key::Other,
        })
    }
}

impl<'de> Deserialize<'de> for Key {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(KeyVisitor)
    }
}

/// The values of an event, by their [`Key`]. A null counts as absent.
#[derive(Default)]
pub struct Values<'a> {
    by_key: [Option<&'a RawValue>; Key::Other as usize],
    has_any_key: bool,
}

struct ValuesVisitor;

impl<'de> Visitor<'de> for ValuesVisitor {
    type Value = Values<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    #[inline]
    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Values<'de>, A::Error> {
        let mut values = Values::default();
        while let Some(key) = map.next_key::<Key>()? {
            values.has_any_key = true;
            match values.by_key.get_mut(key as usize) {
                Some(value) => *value = map.next_value()?,
                None => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(values)
    }
}

impl<'de> Deserialize<'de> for Values<'de> {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ValuesVisitor)
    }
}

/// The text of an event, and the values that were found in it.
pub struct JsonEvent<'a> {
    pub text: &'a [u8],
    pub values: Values<'a>,
}

/// Parses a time or a duration.
#[inline]
pub fn number_in(text: &[u8]) -> Result<Number> {
    Number::parse(text)
        .ok_or_else(|| FormatError::NotATime(String::from_utf8_lossy(text).into_owned()).into())
}

impl<'a> JsonEvent<'a> {
    /// Returns the byte range of a value. The range of a string excludes its quotes.
    #[inline]
    pub fn range_of(&self, key: Key) -> Option<Range<usize>> {
        range_in(self.text, (*self.values.by_key.get(key as usize)?)?)
    }

    #[inline]
    pub fn get(&self, key: Key) -> Option<&'a [u8]> {
        Some(&self.text[self.range_of(key)?])
    }

    /// Returns the range of any value by its path, such as `args.name`. It parses the event again.
    pub fn find(&self, path: &str) -> Option<Range<usize>> {
        Object::parse(self.text).ok()?.find(path)
    }

    /// Returns the id of the event's process. Perfetto takes a missing one for 0.
    #[inline]
    pub fn process(&self) -> &'a [u8] {
        self.get(Key::Process).unwrap_or(b"0")
    }

    /// Whether this is `{}`, with which some writers end their list.
    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.values.has_any_key
    }

    /// Whether this only names or orders a process or a thread.
    #[inline]
    pub fn is_metadata(&self) -> bool {
        self.get(Key::Phase) == Some(b"M")
    }

    /// Returns the event's time as it is written, with its range. Metadata has none.
    #[inline]
    pub fn start(&self) -> Result<Option<(Range<usize>, Number)>> {
        if self.is_metadata() {
            return Ok(None);
        }
        self.number(Key::Time)
    }

    /// Returns the duration of a slice that has ended, with its range. Some writers give any other
    /// slice a duration of -1.
    #[inline]
    pub fn duration(&self) -> Result<Option<(Range<usize>, Number)>> {
        let duration = self.number(Key::Duration)?;
        Ok(duration.filter(|(_, duration)| duration.digits >= 0))
    }

    #[inline]
    fn number(&self, key: Key) -> Result<Option<(Range<usize>, Number)>> {
        let Some(range) = self.range_of(key) else {
            return Ok(None);
        };
        Ok(Some((range.clone(), number_in(&self.text[range])?)))
    }
}
