//! Decodes a stream of bytes, and splits it into numbered lines that end in LF, CRLF or CR.

use std::io::{self, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::base::error::ReadError;

const READ_BYTES: usize = 1 << 16;

#[derive(Debug)]
pub enum LineError {
    Io(io::Error),
    TooLong { line: u64 },
}

/// One line. UTF-16 has been turned into UTF-8, and any other bytes are as they came, so the text may
/// be invalid UTF-8.
#[derive(Clone, Copy, Debug)]
pub struct TextLine<'a> {
    /// The line's number, counted from one.
    pub number: u64,
    pub text: &'a [u8],
    /// The line's ending: LF, CRLF or CR. The last line may have none.
    pub ending: &'a [u8],
}

/// Reads lines of a limited length. A caller can tell when the next line would have to be waited for.
pub struct Lines<'a> {
    source: Box<dyn Read + 'a>,
    max_line_bytes: usize,
    /// The bytes from `start` to `end` have been read and not yet returned.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// The number of bytes after `start` that are known to hold no line ending.
    searched: usize,
    is_exhausted: bool,
    number: u64,
}

/// Whether the bytes begin as two Latin characters do in UTF-16, where every other byte is zero.
pub fn looks_like_utf16(bytes: &[u8]) -> bool {
    match *bytes {
        [first, 0, second, 0, ..] | [0, first, 0, second, ..] => [first, second]
            .iter()
            .all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace()),
        _ => false,
    }
}

/// Turns UTF-16 with a byte order mark into UTF-8, and passes on any other bytes as they are.
/// UTF-16 without the mark is refused, with an error that holds [`ReadError::Utf16WithoutMark`].
pub fn decoded<'a>(mut source: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut start = Vec::new();
    source.by_ref().take(2).read_to_end(&mut start)?;
    if start.contains(&0) {
        source.by_ref().take(2).read_to_end(&mut start)?;
    }
    if looks_like_utf16(&start) {
        return Err(io::Error::new(
            io::ErrorKind::InvalidData,
            ReadError::Utf16WithoutMark,
        ));
    }
    let is_whole_line = matches!(start[..], [_, b'\n']);
    let source = Cursor::new(start).chain(source);
    // The decoder would wait for a third byte, while the writer may be waiting for an answer.
    if is_whole_line {
        return Ok(Box::new(source));
    }
    Ok(Box::new(
        DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .build(source),
    ))
}

impl<'a> Lines<'a> {
    pub fn new(source: impl Read + 'a, max_line_bytes: usize) -> io::Result<Self> {
        Ok(Self {
            source: decoded(source)?,
            max_line_bytes,
            buffer: Vec::new(),
            start: 0,
            end: 0,
            searched: 0,
            is_exhausted: false,
            number: 0,
        })
    }

    /// The next line, read if need be.
    #[inline(always)]
    #[expect(clippy::inline_always, reason = "a call takes longer than the work")]
    pub fn next(&mut self) -> Result<Option<TextLine<'_>>, LineError> {
        loop {
            if let Some(lengths) = self.find_line() {
                return Ok(Some(self.take(lengths)));
            }
            if !self.read_more()? {
                return Ok(None);
            }
        }
    }

    /// The next line, if it has been read already.
    #[inline]
    #[cfg(feature = "traces")]
    pub fn next_buffered(&mut self) -> Option<TextLine<'_>> {
        let lengths = self.find_line()?;
        Some(self.take(lengths))
    }

    /// Waits for input, once no line is left in the buffer. Returns false if no more can come.
    pub fn read_more(&mut self) -> Result<bool, LineError> {
        if self.searched > self.max_line_bytes {
            return Err(LineError::TooLong {
                line: self.number + 1,
            });
        }
        if self.is_exhausted {
            return Ok(false);
        }
        self.buffer.copy_within(self.start..self.end, 0);
        self.end -= self.start;
        self.start = 0;
        let room = self.end + READ_BYTES;
        if self.buffer.len() < room {
            self.buffer.resize(room, 0);
        }
        match self.source.read(&mut self.buffer[self.end..room]) {
            Ok(0) => self.is_exhausted = true,
            Ok(count) => self.end += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(LineError::Io(error)),
        }
        Ok(true)
    }

    /// The lengths of the next line and of its ending.
    #[inline(always)]
    #[expect(clippy::inline_always, reason = "a call takes longer than the work")]
    fn find_line(&mut self) -> Option<(usize, usize)> {
        let unread = &self.buffer[self.start..self.end];
        let rest = &unread[self.searched..];
        self.searched += memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
        let ending = match unread[self.searched..] {
            _ if self.searched > self.max_line_bytes => return None,
            [b'\r', b'\n', ..] => 2,
            // After a CR at the very end, an LF may be still to come.
            [] | [b'\r'] if !self.is_exhausted => return None,
            [] if unread.is_empty() => return None,
            [] => 0,
            _ => 1,
        };
        Some((self.searched, ending))
    }

    #[inline]
    fn take(&mut self, (length, ending): (usize, usize)) -> TextLine<'_> {
        let line = &self.buffer[self.start..][..length + ending];
        self.start += line.len();
        self.searched = 0;
        self.number += 1;
        TextLine {
            number: self.number,
            text: &line[..length],
            ending: &line[length..],
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn lines_of(source: impl Read) -> Vec<(Vec<u8>, Vec<u8>)> {
        let mut lines = Lines::new(source, 100).unwrap();
        let mut all = Vec::new();
        while let Some(line) = lines.next().unwrap() {
            all.push((line.text.to_vec(), line.ending.to_vec()));
        }
        all
    }

    #[test]
    fn utf16_is_read_by_its_mark_and_refused_without_one() {
        assert_eq!(lines_of(&b"\xff\xfe1\x002\0"[..])[0].0, b"12");
        assert_eq!(lines_of(&b"caf\xe9"[..])[0].0, b"caf\xe9");
        for unmarked in [b"1\x002\0", b"\x001\x002"] {
            let error = decoded(&unmarked[..]).err().unwrap();
            assert!(error.to_string().contains("save it as UTF-8"));
        }
    }

    proptest! {
        #[test]
        fn no_byte_is_lost_and_it_makes_no_difference_where_a_read_ends(
            text in "[ab\r\n]{0,12}",
            cut in 0..13usize,
        ) {
            let bytes = text.as_bytes();
            let whole = lines_of(bytes);
            let joined: Vec<u8> = whole
                .iter()
                .flat_map(|(text, ending)| [&text[..], ending].concat())
                .collect();
            prop_assert_eq!(joined, bytes);
            let (first, second) = bytes.split_at(cut.min(bytes.len()));
            prop_assert_eq!(lines_of(first.chain(second)), whole);
        }
    }
}
