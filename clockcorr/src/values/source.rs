//! Tells an array of timestamps from text by its first bytes, and undoes gzip.

use std::io::{Cursor, Read};

use flate2::read::MultiGzDecoder;

use super::array;
use crate::{
    base::{Result, error::ArrayError},
    recording::file::GZIP_MAGIC,
};

/// A file or a pipe of timestamps, with all of its bytes still to be read.
pub enum Source {
    Array(Box<dyn Read>),
    Text(Box<dyn Read>),
}

impl Source {
    pub fn recognise(file: impl Read + 'static) -> Result<Self> {
        let (mut start, mut bytes) = peek(file)?;
        if start == GZIP_MAGIC {
            (start, bytes) = peek(MultiGzDecoder::new(bytes))?;
        }
        match &start[..] {
            array::MAGIC => Ok(Self::Array(bytes)),
            array::ZIP_MAGIC => Err(ArrayError::Archive.into()),
            _ => Ok(Self::Text(bytes)),
        }
    }
}

/// Returns the first bytes, and a reader of all. It reads only while those may be a magic string, since a
/// program that has written one short line may be waiting for the answer.
fn peek(mut source: impl Read + 'static) -> Result<(Vec<u8>, Box<dyn Read>)> {
    let mut start = Vec::new();
    while [GZIP_MAGIC, array::ZIP_MAGIC, array::MAGIC]
        .iter()
        .any(|magic| magic.len() > start.len() && magic.starts_with(&start))
    {
        if source.by_ref().take(1).read_to_end(&mut start)? == 0 {
            break;
        }
    }
    Ok((start.clone(), Box::new(Cursor::new(start).chain(source))))
}
