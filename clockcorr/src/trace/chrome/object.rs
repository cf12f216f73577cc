//! A JSON object whose values are left as text, so that one can be replaced and the rest kept.

use std::{collections::BTreeMap, ops::Range};

use serde_json::value::RawValue;

/// A place, and what is to stand there.
pub type Edit = (Range<usize>, Vec<u8>);

/// Appends `text` with other bytes in some places.
pub fn splice(text: &[u8], mut edits: Vec<Edit>, copy: &mut Vec<u8>) {
    edits.sort_by_key(|(place, _)| place.start);
    let mut copied = 0;
    for (place, bytes) in edits {
        copy.extend(&text[copied..place.start]);
        copy.extend(bytes);
        copied = place.end;
    }
    copy.extend(&text[copied..]);
}

pub struct Object<'a> {
    /// What places are counted from.
    text: &'a [u8],
    members: BTreeMap<String, &'a RawValue>,
}

impl<'a> Object<'a> {
    pub fn parse(text: &'a [u8]) -> serde_json::Result<Self> {
        Ok(Self {
            text,
            members: serde_json::from_slice(text)?,
        })
    }

    pub fn keys(&self) -> Vec<&str> {
        self.members.keys().map(String::as_str).collect()
    }

    /// Where a value is. That of a string is inside its quotes.
    pub fn place(&self, key: &str) -> Option<Range<usize>> {
        let value = self.members.get(key)?.get().as_bytes();
        let start = self.text.element_offset(value.first()?)?;
        let quote = usize::from(value[0] == b'"');
        Some(start + quote..start + value.len() - quote)
    }

    pub fn get(&self, key: &str) -> Option<&'a [u8]> {
        Some(&self.text[self.place(key)?])
    }

    /// The same as [`Self::place`], where a point in the key may lead into an inner object.
    pub fn find(&self, key: &str) -> Option<Range<usize>> {
        self.place(key).or_else(|| {
            let (outer, inner) = key.split_once('.')?;
            let members = serde_json::from_str(self.members.get(outer)?.get()).ok()?;
            Self {
                text: self.text,
                members,
            }
            .find(inner)
        })
    }
}
