//! Bytes in any usual encoding to numbered lines.

use std::io::{BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::recording::ReadError;

/// A row of a thousand columns is shorter.
pub const MAX_LINE_BYTES: usize = 1 << 16;

pub struct Lines<'a> {
    source: BufReader<Box<dyn Read + 'a>>,
    bytes: Vec<u8>,
    after_carriage_return: bool,
    /// That of the line last returned.
    pub number: u64,
}

impl<'a> Lines<'a> {
    pub fn new(mut source: impl Read + 'a) -> Result<Self, ReadError> {
        let mut start = Vec::new();
        source.by_ref().take(4).read_to_end(&mut start)?;
        // UTF-16 without a byte order mark shows itself by the zero half of each ASCII character.
        let missing_mark: &[u8] = match start[..] {
            [1..=255, 0, 1..=255, 0] => b"\xff\xfe",
            [0, 1..=255, 0, 1..=255] => b"\xfe\xff",
            _ => b"",
        };
        let marked = Cursor::new([missing_mark, &start].concat()).chain(source);
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(marked);
        Ok(Self {
            source: BufReader::new(Box::new(decoded)),
            bytes: Vec::new(),
            after_carriage_return: false,
            number: 0,
        })
    }

    /// The next line, whether it ends in LF, CRLF or CR. Bytes that are not UTF-8 are Latin-1.
    pub fn next(&mut self) -> Result<Option<String>, ReadError> {
        self.bytes.clear();
        loop {
            let available = self.source.fill_buf()?;
            if std::mem::take(&mut self.after_carriage_return) && available.first() == Some(&b'\n') {
                self.source.consume(1);
                continue;
            }
            if available.is_empty() && self.bytes.is_empty() {
                return Ok(None);
            }
            let end = available.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            let (length, at_end) = (end.unwrap_or(available.len()), available.is_empty());
            self.bytes.extend(&available[..length]);
            self.after_carriage_return = available.get(length) == Some(&b'\r');
            self.source.consume(length + usize::from(end.is_some()));
            if self.bytes.len() > MAX_LINE_BYTES {
                let cause = format!(
                    "longer than {MAX_LINE_BYTES} bytes, so this is not a recording or a pairs table"
                );
                return Err(ReadError::Line { line: self.number + 1, cause });
            }
            if end.is_some() || at_end {
                self.number += 1;
                let latin1 = |_| self.bytes.iter().copied().map(char::from).collect();
                return Ok(Some(str::from_utf8(&self.bytes).map_or_else(latin1, str::to_owned)));
            }
        }
    }
}
