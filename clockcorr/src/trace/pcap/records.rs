//! Reads the records of a capture, each of which states its length, and the numbers in them.

use std::io::{ErrorKind, Read};

use crate::{
    base::{Result, error::FormatError},
    trace::format::MAX_EVENT_BYTES,
};

/// The size of a read: large enough to make system calls rare, and small enough to stay in the CPU's cache.
const READ_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    /// Finds the order in which `bytes` begin with `magic`.
    pub fn of(bytes: &[u8], magic: u32) -> Option<Self> {
        let fits = |order: &Self| order.u32_at(bytes, 0).is_ok_and(|found| found == magic);
        [Self::Little, Self::Big].into_iter().find(fits)
    }

    /// Turns little-endian bytes into this order, or back.
    #[inline]
    pub fn turn<const N: usize>(self, mut bytes: [u8; N]) -> [u8; N] {
        if self == Self::Big {
            bytes.reverse();
        }
        bytes
    }

    #[inline]
    fn at<const N: usize>(self, bytes: &[u8], at: usize) -> Result<[u8; N], FormatError> {
        match bytes.get(at..).and_then(<[u8]>::first_chunk) {
            Some(&found) => Ok(self.turn(found)),
            None => Err(FormatError::ShortBlock),
        }
    }

    #[inline]
    pub fn u16_at(self, bytes: &[u8], at: usize) -> Result<u16, FormatError> {
        self.at(bytes, at).map(u16::from_le_bytes)
    }

    #[inline]
    pub fn u32_at(self, bytes: &[u8], at: usize) -> Result<u32, FormatError> {
        self.at(bytes, at).map(u32::from_le_bytes)
    }

    pub fn u64_at(self, bytes: &[u8], at: usize) -> Result<u64, FormatError> {
        self.at(bytes, at).map(u64::from_le_bytes)
    }

    /// Writes two 32-bit numbers at offset `at`, which both formats use for a time.
    #[inline]
    pub fn put_pair(self, bytes: &mut [u8], at: usize, pair: [u32; 2]) {
        bytes[at..at + 4].copy_from_slice(&self.turn(pair[0].to_le_bytes()));
        bytes[at + 4..at + 8].copy_from_slice(&self.turn(pair[1].to_le_bytes()));
    }
}

/// A buffer from which whole records are taken.
pub struct Records<R> {
    source: R,
    /// The bytes from `start` to `end` have been read and not yet taken.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// The offset in the file of the next record.
    pub offset: u64,
}

impl<R: Read> Records<R> {
    pub fn new(source: R) -> Self {
        Self {
            source,
            buffer: Vec::new(),
            start: 0,
            end: 0,
            offset: 0,
        }
    }

    /// Returns the first `count` bytes of the next record, or `None` at the end of the file.
    #[inline]
    pub fn peek(&mut self, count: usize) -> Result<Option<&[u8]>> {
        if self.end - self.start < count && !self.fill(count)? {
            return Ok(None);
        }
        Ok(Some(&self.buffer[self.start..self.start + count]))
    }

    /// Takes the next record, which is `count` bytes long. It may be changed in place.
    #[inline]
    pub fn take(&mut self, count: usize) -> Result<&mut [u8]> {
        if self.peek(count)?.is_none() {
            return Err(FormatError::CaptureCutOff.into());
        }
        self.start += count;
        self.offset += count as u64;
        Ok(&mut self.buffer[self.start - count..self.start])
    }

    /// Reads until there are `count` bytes. Returns false if the file has ended and none is left.
    #[cold]
    fn fill(&mut self, count: usize) -> Result<bool> {
        if count > MAX_EVENT_BYTES {
            let (length, limit) = (count as u64, MAX_EVENT_BYTES);
            return Err(FormatError::PacketTooLong { length, limit }.into());
        }
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        if self.buffer.len() < count + READ_BYTES {
            self.buffer.resize(count + READ_BYTES, 0);
        }
        while self.end < count {
            match self
                .source
                .read(&mut self.buffer[self.end..count + READ_BYTES])
            {
                Ok(0) if self.end == 0 => return Ok(false),
                Ok(0) => return Err(FormatError::CaptureCutOff.into()),
                Ok(read) => self.end += read,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(true)
    }
}
