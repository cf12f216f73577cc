//! Splits a trace in Chrome's JSON format into pieces while reading it, so that only one event at a
//! time has to fit in memory.
//!
//! The trace is a list of events, or an object with such a list under `traceEvents`. The bare list
//! may lack its closing bracket, as when the program that wrote it was killed.

use std::io::Read;

use serde::de::IgnoredAny;

use crate::{
    base::{
        Result,
        error::{At, FormatError, Place},
    },
    recording::delimited::{self, BYTE_ORDER_MARK},
    trace::format::MAX_EVENT_BYTES,
};

const READ_BYTES: usize = 1 << 16;
/// The keys whose values are lists of objects with a `ts`.
const EVENT_LISTS: [&str; 2] = ["traceEvents", "samples"];

/// What a piece of the file is. The pieces, joined in order, are the whole file.
#[derive(Clone, Copy)]
pub enum Piece<'a> {
    Event,
    /// The value of another key of the outer object.
    Value {
        key: &'a str,
    },
    /// Brackets, commas, colons, white space, or a key of the outer object.
    Punctuation,
}

type Receiver<'a> = &'a mut dyn FnMut(Piece, &[u8]) -> Result<()>;

struct Scanner<'a> {
    source: Box<dyn Read + 'a>,
    receiver: Receiver<'a>,
    buffer: Vec<u8>,
    /// How many bytes of the buffer have been passed to the receiver.
    used: usize,
    /// The offset in the file at which the buffer begins.
    offset: u64,
}

/// Passes each piece and its text to `receiver`. Any error gets the offset of the piece.
pub fn scan<'a>(source: impl Read + 'a, receiver: Receiver<'a>) -> Result<()> {
    let source = delimited::decoded(source)?;
    let mut scanner = Scanner {
        source,
        receiver,
        buffer: Vec::new(),
        used: 0,
        offset: 0,
    };
    scanner
        .file()
        .at(|| Place::Byte(scanner.offset + scanner.used as u64))
}

impl Scanner<'_> {
    /// Reads on, and returns `false` at the end of the file. The buffer doubles while one value
    /// fills it, so that parsing a long value takes linear time.
    fn read_more(&mut self) -> Result<bool> {
        self.buffer.drain(..self.used);
        self.offset += std::mem::take(&mut self.used) as u64;
        if self.buffer.len() > MAX_EVENT_BYTES {
            return Err(FormatError::ValueTooLong {
                limit: MAX_EVENT_BYTES,
            }
            .into());
        }
        let wanted = self.buffer.len().max(READ_BYTES) as u64;
        Ok(self
            .source
            .by_ref()
            .take(wanted)
            .read_to_end(&mut self.buffer)?
            > 0)
    }

    fn pass(&mut self, piece: Piece, length: usize) -> Result<()> {
        (self.receiver)(piece, &self.buffer[self.used..][..length])?;
        self.used += length;
        Ok(())
    }

    /// Passes on any white space, and returns the byte after it.
    fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            let rest = &self.buffer[self.used..];
            self.pass(
                Piece::Punctuation,
                rest.len() - rest.trim_ascii_start().len(),
            )?;
            if let Some(&byte) = self.buffer.get(self.used) {
                return Ok(Some(byte));
            }
            if !self.read_more()? {
                return Ok(None);
            }
        }
    }

    /// Passes on `character` if it comes next, and returns whether it did.
    fn accept(&mut self, character: u8) -> Result<bool> {
        let is_next = self.peek()? == Some(character);
        self.pass(Piece::Punctuation, is_next.into())?;
        Ok(is_next)
    }

    fn expect(&mut self, character: u8) -> Result<()> {
        if self.peek()?.is_none() {
            return Err(FormatError::CutOff.into());
        }
        if !self.accept(character)? {
            return Err(FormatError::ExpectedCharacter(character.into()).into());
        }
        Ok(())
    }

    /// Reads until the next JSON value is whole in the buffer, and returns its length in bytes.
    fn value_length(&mut self) -> Result<usize> {
        self.peek()?;
        loop {
            let rest = &self.buffer[self.used..];
            let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
            let is_whole = match values.next() {
                Some(Err(error)) if !error.is_eof() => {
                    let cause = error.to_string();
                    return Err(FormatError::BadJsonValue { cause }.into());
                }
                Some(Ok(_)) => true,
                _ => false,
            };
            let length = values.byte_offset();
            // A number may go on in what has yet to be read.
            if is_whole && (length < rest.len() || rest.ends_with(b"}")) {
                return Ok(length);
            }
            if !self.read_more()? {
                return Err(FormatError::CutOffInValue.into());
            }
        }
    }

    fn file(&mut self) -> Result<()> {
        self.read_more()?;
        if self.buffer.starts_with(BYTE_ORDER_MARK) {
            self.pass(Piece::Punctuation, BYTE_ORDER_MARK.len())?;
        }
        if self.peek()? == Some(b'[') {
            self.events(true)?;
        } else {
            self.object()?;
        }
        if self.peek()?.is_some() {
            return Err(FormatError::TrailingText.into());
        }
        Ok(())
    }

    fn events(&mut self, may_be_unclosed: bool) -> Result<()> {
        self.expect(b'[')?;
        let mut follows_event = false;
        loop {
            if self.accept(b']')? || (may_be_unclosed && self.peek()?.is_none()) {
                return Ok(());
            }
            if follows_event {
                self.expect(b',')?;
            } else {
                let length = self.value_length()?;
                self.pass(Piece::Event, length)?;
            }
            follows_event = !follows_event;
        }
    }

    fn object(&mut self) -> Result<()> {
        self.expect(b'{')?;
        while !self.accept(b'}')? {
            let length = self.value_length()?;
            let key = serde_json::from_slice(&self.buffer[self.used..][..length]);
            let key: String = key.map_err(|_| FormatError::ExpectedKey)?;
            self.pass(Piece::Punctuation, length)?;
            self.expect(b':')?;
            if EVENT_LISTS.contains(&key.as_str()) && self.peek()? == Some(b'[') {
                self.events(false)?;
            } else {
                let length = self.value_length()?;
                self.pass(Piece::Value { key: &key }, length)?;
            }
            match self.peek()? {
                Some(b'}') => {}
                Some(_) => self.expect(b',')?,
                None => return Err(FormatError::CutOff.into()),
            }
        }
        Ok(())
    }
}
