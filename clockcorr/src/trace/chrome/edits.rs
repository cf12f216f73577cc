//! Replaces parts of a text, and keeps every other byte.

use std::ops::Range;

/// The pending changes to one text. Its memory is used again for the next text.
#[derive(Default)]
pub struct Edits {
    /// Each range of the text that is replaced, and the range of `bytes` that replaces it.
    ranges: Vec<(Range<usize>, Range<usize>)>,
    bytes: Vec<u8>,
}

impl Edits {
    /// Replaces `range` by what `write` appends. The ranges of one text must not overlap.
    #[inline]
    pub fn replace_with(&mut self, range: Range<usize>, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        write(&mut self.bytes);
        self.ranges.push((range, start..self.bytes.len()));
    }

    pub fn replace(&mut self, range: Range<usize>, new: impl AsRef<[u8]>) {
        self.replace_with(range, |bytes| bytes.extend_from_slice(new.as_ref()));
    }

    /// Appends `text` to `copy` with the changes made, and forgets them.
    #[inline]
    pub fn apply(&mut self, text: &[u8], copy: &mut Vec<u8>) {
        self.ranges.sort_by_key(|(old, _)| (old.start, old.end));
        let mut copied = 0;
        for (old, new) in &self.ranges {
            copy.extend_from_slice(&text[copied..old.start]);
            copy.extend_from_slice(&self.bytes[new.clone()]);
            copied = old.end;
        }
        copy.extend_from_slice(&text[copied..]);
        self.clear();
    }

    #[inline]
    pub fn clear(&mut self) {
        self.ranges.clear();
        self.bytes.clear();
    }
}
