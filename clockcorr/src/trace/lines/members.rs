//! Finds the members of a JSON object in its text, without parsing their values.
//!
//! A log's time is usually among the first members of its line, so the rest of the line need not be read.

use std::ops::Range;

use super::colour::colour_length;

/// The members of an object, each as its key and the byte range of its value. A string's range has its quotes.
/// They end early where the text is no JSON.
pub struct Members<'a> {
    text: &'a [u8],
    /// The offset of the `{` or `,` before the next member, or of blanks before that.
    at: usize,
}

impl<'a> Members<'a> {
    /// The members of the object that begins at offset `at` of `text`.
    #[inline]
    pub fn of(text: &'a [u8], at: usize) -> Self {
        Self { text, at }
    }

    /// Passes over blanks and colour codes, and returns the next byte.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            let byte = *self.text.get(self.at)?;
            self.at += match byte {
                b'!'.. => return Some(byte),
                b' ' | b'\t' => 1,
                _ => colour_length(&self.text[self.at..])?,
            };
        }
    }

    /// Passes over the string whose opening quote is next.
    #[inline]
    fn skip_string(&mut self) -> Option<()> {
        loop {
            self.at += 1;
            match self.text.get(self.at)? {
                b'"' => break,
                b'\\' => self.at += 1,
                _ => {}
            }
        }
        self.at += 1;
        Some(())
    }

    #[inline]
    fn value(&mut self) -> Option<Range<usize>> {
        self.peek()?;
        let (start, mut depth) = (self.at, 0usize);
        loop {
            match *self.text.get(self.at)? {
                b'"' => {
                    self.skip_string()?;
                    if depth == 0 {
                        break;
                    }
                    continue;
                }
                b'{' | b'[' => depth += 1,
                b'}' | b']' if depth > 0 => depth -= 1,
                b',' | b'}' | ..=b' ' if depth == 0 => break,
                _ => {}
            }
            self.at += 1;
        }
        (self.at > start).then_some(start..self.at)
    }

    #[inline]
    fn member(&mut self) -> Option<(&'a [u8], Range<usize>)> {
        self.peek().filter(|byte| matches!(byte, b'{' | b','))?;
        self.at += 1;
        self.peek().filter(|&byte| byte == b'"')?;
        let start = self.at + 1;
        self.skip_string()?;
        let key = &self.text[start..self.at - 1];
        self.peek().filter(|&byte| byte == b':')?;
        self.at += 1;
        Some((key, self.value()?))
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = (&'a [u8], Range<usize>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let member = self.member();
        if member.is_none() {
            self.at = self.text.len();
        }
        member
    }
}

/// Returns the range of a value without its quotes, if it is a string.
#[inline]
pub fn unquoted(text: &[u8], value: Range<usize>) -> Range<usize> {
    let quote = usize::from(text[value.start] == b'"');
    value.start + quote..value.end - quote
}

/// Finds the value of `key` in the object that begins at offset `at`. The key may be a path into nested objects,
/// as in `meta.time`, unless a member has that whole name.
#[inline]
pub fn find(text: &[u8], at: usize, key: &[u8]) -> Option<Range<usize>> {
    let member = |wanted: &[u8]| Members::of(text, at).find(|(own, _)| *own == wanted);
    if let Some((_, value)) = member(key) {
        return Some(value);
    }
    let point = memchr::memchr(b'.', key)?;
    find(text, member(&key[..point])?.1.start, &key[point + 1..])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    proptest! {
        #[test]
        fn a_value_is_found_where_a_parser_finds_it(text in r#"[a-c"\\{}\[\],: ]{0,12}"#, is_spaced: bool) {
            let object = json!({"a": text, "b": [{"ts": text}, 1.5], "c": {"ts": 7, "z": text}, "ts": text});
            let line = if is_spaced { format!("{object:#}").replace('\n', "") } else { object.to_string() };
            for (key, pointer) in [("ts", "/ts"), ("b", "/b"), ("c.ts", "/c/ts"), ("c.z", "/c/z")] {
                let found = &line[find(line.as_bytes(), 0, key.as_bytes()).unwrap()];
                prop_assert_eq!(&serde_json::from_str::<Value>(found).unwrap(), object.pointer(pointer).unwrap());
            }
        }

        #[test]
        fn any_text_is_scanned_to_an_end(text in r#"\{"a[a"\\{}\[\],: ]{0,12}"#) {
            for (_, value) in Members::of(text.as_bytes(), 0) {
                prop_assert!(text.get(unquoted(text.as_bytes(), value)).is_some());
            }
        }
    }
}
