//! Finds where the values of a JSON object are in its text, so that some can be replaced and every
//! other byte kept.

use std::{collections::BTreeMap, ops::Range};

use serde_json::value::RawValue;

/// A byte range of a text, and the bytes that replace it.
pub type Edit = (Range<usize>, Vec<u8>);

/// Appends `text` to `copy`, with the edits applied. Their ranges must not overlap.
pub fn splice(text: &[u8], mut edits: Vec<Edit>, copy: &mut Vec<u8>) {
    edits.sort_by_key(|(range, _)| range.start);
    let mut copied = 0;
    for (range, bytes) in edits {
        copy.extend(&text[copied..range.start]);
        copy.extend(bytes);
        copied = range.end;
    }
    copy.extend(&text[copied..]);
}

/// A JSON object whose values are left as text.
pub struct Object<'a> {
    /// The text that ranges refer to. For a nested object, this is the outermost object's text.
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

    /// Returns the byte range of the value of `key`. The range of a string excludes its quotes.
    pub fn range_of(&self, key: &str) -> Option<Range<usize>> {
        let value = self.members.get(key)?.get().as_bytes();
        let start = self.text.element_offset(value.first()?)?;
        let quote = usize::from(value[0] == b'"');
        Some(start + quote..start + value.len() - quote)
    }

    pub fn get(&self, key: &str) -> Option<&'a [u8]> {
        Some(&self.text[self.range_of(key)?])
    }

    /// Like [`Self::range_of`], but `key` may also be a path into nested objects, as `args.name`.
    pub fn find(&self, key: &str) -> Option<Range<usize>> {
        self.range_of(key).or_else(|| {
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
