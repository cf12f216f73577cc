//! Finds where the values of a JSON object are in its text, so that some can be replaced and every
//! other byte kept.

use std::{borrow::Cow, fmt, ops::Range};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

/// Returns the byte range of `value`, which is a part of `text`. The range of a string excludes its
/// quotes.
#[inline]
pub fn range_in(text: &[u8], value: &RawValue) -> Option<Range<usize>> {
    let value = value.get().as_bytes();
    let start = text.element_offset(value.first()?)?;
    let quote = usize::from(value[0] == b'"');
    Some(start + quote..start + value.len() - quote)
}

/// A key, which is borrowed from the text unless it has an escape.
#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// The keys and values of an object, in the order of its text.
struct Members<'a>(Vec<(Key<'a>, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        /// Most objects have no more members than this, and so need only one allocation.
        const USUAL_MEMBERS: usize = 12;
        deserializer.deserialize_map(Self(Vec::with_capacity(USUAL_MEMBERS)))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

/// A JSON object whose values are left as text. If a key occurs twice, the last one counts.
pub struct Object<'a> {
    /// The text that ranges refer to. For a nested object, this is the outermost object's text.
    text: &'a [u8],
    members: Members<'a>,
}

impl<'a> Object<'a> {
    pub fn parse(text: &'a [u8]) -> serde_json::Result<Self> {
        Ok(Self {
            text,
            members: serde_json::from_slice(text)?,
        })
    }

    fn value(&self, key: &str) -> Option<&'a RawValue> {
        let member = self.members.0.iter().rfind(|(own, _)| own.0 == key);
        Some(member?.1)
    }

    /// Returns the byte range of the value of `key`. The range of a string excludes its quotes.
    pub fn range_of(&self, key: &str) -> Option<Range<usize>> {
        range_in(self.text, self.value(key)?)
    }

    pub fn get(&self, key: &str) -> Option<&'a [u8]> {
        Some(&self.text[self.range_of(key)?])
    }

    /// Like [`Self::range_of`], but `key` may also be a path into nested objects, as `args.name`.
    pub fn find(&self, key: &str) -> Option<Range<usize>> {
        self.range_of(key).or_else(|| {
            let (outer, inner) = key.split_once('.')?;
            let members = serde_json::from_str(self.value(outer)?.get()).ok()?;
            Self {
                text: self.text,
                members,
            }
            .find(inner)
        })
    }
}
