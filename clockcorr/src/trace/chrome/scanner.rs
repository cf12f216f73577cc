//! Splits a trace in Chrome's JSON format into pieces while reading it, so that only one event at a
//! time has to fit in memory.
//!
//! The trace is a list of events, or an object with such a list under `traceEvents`. The bare list
//! may lack its closing bracket, as when the program that wrote it was killed.

use std::io::{self, Read};

use serde::{Deserialize, de::IgnoredAny};

use super::event::JsonEvent;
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
    Event(&'a JsonEvent<'a>),
    /// The value of another key of the outer object.
    Value {
        key: &'a str,
    },
    /// Brackets, commas, colons, white space, or a key of the outer object.
    Punctuation,
}

struct Scanner<'a, R> {
    source: Box<dyn Read + 'a>,
    receiver: R,
    buffer: Vec<u8>,
    /// How many bytes of the buffer have been read from the file.
    filled: usize,
    /// How many of those are given to the parser. It sees no number that may go on in the next
    /// read, since it would take `12` for the whole of it and `12.` for an error.
    settled: usize,
    /// How many bytes of the buffer have been passed to the receiver.
    used: usize,
    /// The offset in the file at which the buffer begins.
    offset: u64,
}

/// Passes each piece and its text to `receiver`. Any error gets the offset of the piece.
pub fn scan(source: impl Read, receiver: impl FnMut(Piece, &[u8]) -> Result<()>) -> Result<()> {
    let source = delimited::decoded(source)?;
    let mut scanner = Scanner {
        source,
        receiver,
        buffer: Vec::new(),
        filled: 0,
        settled: 0,
        used: 0,
        offset: 0,
    };
    scanner
        .file()
        .at(|| Place::Byte(scanner.offset + scanner.used as u64))
}

/// Parses the JSON value that `text` begins with, and also returns its length in bytes. Returns
/// `None` if the value goes on beyond `text`.
#[inline]
fn leading_value<'a, T: Deserialize<'a>>(text: &'a [u8]) -> Result<Option<(T, usize)>> {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter();
    match values.next() {
        Some(Ok(value)) => Ok(Some((value, values.byte_offset()))),
        Some(Err(error)) if !error.is_eof() => {
            let cause = error.to_string();
            if error.is_data() {
                return Err(FormatError::EventNotObject { cause }.into());
            }
            Err(FormatError::BadJsonValue { cause }.into())
        }
        _ => Ok(None),
    }
}

impl<R: FnMut(Piece, &[u8]) -> Result<()>> Scanner<'_, R> {
    /// Reads on, and returns `false` at the end of the file. The part of a value that is in the
    /// buffer at least doubles, so that parsing a long value takes linear time.
    fn read_more(&mut self) -> Result<bool> {
        self.buffer.copy_within(self.used..self.filled, 0);
        let kept = self.filled - self.used;
        self.offset += std::mem::take(&mut self.used) as u64;
        self.filled = kept;
        if kept > MAX_EVENT_BYTES {
            let limit = MAX_EVENT_BYTES;
            return Err(FormatError::ValueTooLong { limit }.into());
        }
        let room = self.buffer.len().max(2 * kept + READ_BYTES);
        self.buffer.resize(room, 0);
        while self.filled <= 2 * kept {
            match self.source.read(&mut self.buffer[self.filled..]) {
                Ok(0) => break,
                Ok(count) => self.filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        let ends_number = |byte: &u8| !b"0123456789.eE+-".contains(byte);
        let last = self.buffer[..self.filled].iter().rposition(ends_number);
        self.settled = last.map_or(0, |last| last + 1);
        Ok(self.filled > kept)
    }

    #[inline]
    fn pass(&mut self, piece: Piece, length: usize) -> Result<()> {
        if length > 0 {
            (self.receiver)(piece, &self.buffer[self.used..][..length])?;
            self.used += length;
        }
        Ok(())
    }

    /// Passes on any white space, and returns the byte after it.
    fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            let rest = &self.buffer[self.used..self.filled];
            self.pass(
                Piece::Punctuation,
                rest.len() - rest.trim_ascii_start().len(),
            )?;
            if self.used < self.filled {
                return Ok(Some(self.buffer[self.used]));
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

    /// Reads more of a value of which the buffer has only the start.
    fn read_rest_of_value(&mut self) -> Result<()> {
        if !self.read_more()? {
            return Err(FormatError::CutOffInValue.into());
        }
        Ok(())
    }

    /// Reads until the next JSON value is whole in the buffer, and returns its length in bytes.
    fn value_length(&mut self) -> Result<usize> {
        self.peek()?;
        loop {
            match leading_value(&self.buffer[self.used..self.settled])? {
                Some((IgnoredAny, length)) => return Ok(length),
                None => self.read_rest_of_value()?,
            }
        }
    }

    /// Passes on the event that begins at the next byte.
    #[inline]
    fn event(&mut self) -> Result<()> {
        loop {
            let rest = &self.buffer[self.used..self.settled];
            if let Some((values, length)) = leading_value(rest)? {
                let text = &rest[..length];
                (self.receiver)(Piece::Event(&JsonEvent { text, values }), text)?;
                self.used += length;
                return Ok(());
            }
            self.read_rest_of_value()?;
        }
    }

    fn file(&mut self) -> Result<()> {
        while self.filled < BYTE_ORDER_MARK.len() && self.read_more()? {}
        if self.buffer[..self.filled].starts_with(BYTE_ORDER_MARK) {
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
                self.event()?;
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
