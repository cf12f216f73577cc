//! Recognises an input by its content, and reads it.

use std::io::Read;

use super::{damage::Damage, mcap, observation::Observation, pairs::TableOptions};
use crate::recording::ReadError;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Kind {
    Recording,
    PerfData,
    Bundle,
    /// Anything else may be a pairs table.
    Table,
}

/// What `source` holds, and the bytes that were read to tell.
pub fn recognise(source: &mut impl Read) -> Result<(Kind, Vec<u8>), ReadError> {
    let mut start = Vec::new();
    source.take(64).read_to_end(&mut start)?;
    let kind = match start.as_slice() {
        // The profile follows the magic, so either can vouch for a damaged recording.
        start
            if start.starts_with(mcap::MAGIC)
                || start.get(17..31) == Some(b"\x0b\0\0\0clockcorr/") =>
        {
            Kind::Recording
        }
        start if start.starts_with(b"PERFILE2") || start.starts_with(b"2ELIFREP") => Kind::PerfData,
        start if start.starts_with(b"PK\x03\x04") => Kind::Bundle,
        _ => Kind::Table,
    };
    Ok((kind, start))
}

/// Passes the observations of a recording or a table to `sink`. Returns what is wrong with the
/// file.
pub fn read(
    mut source: impl Read,
    options: &TableOptions,
    sink: impl FnMut(Observation),
) -> Result<Option<Damage>, ReadError> {
    let (kind, start) = recognise(&mut source)?;
    let source = start.chain(source);
    match kind {
        Kind::Recording if options.describes_a_table() => Err(ReadError::TableOptionsOnRecording),
        Kind::Recording => mcap::read(source, sink),
        Kind::Table => super::pairs::read(source, options, sink).map(|()| None),
        Kind::PerfData => Err(ReadError::PerfData),
        Kind::Bundle => Err(ReadError::Zip),
    }
}
