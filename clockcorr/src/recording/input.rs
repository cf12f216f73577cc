//! Recognises an input by its content, and reads it.

use std::io::Read;

use super::{damage::Damage, logs, mcap, observation::Observation, pairs::TableOptions};
use crate::base::error::ReadError;

/// A text is told by so many bytes at its start.
const TEXT_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Kind {
    Recording,
    PerfData,
    Bundle,
    /// A saved kernel log, or what `journalctl -o json` prints.
    Log,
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
        _ => {
            source.take(TEXT_BYTES).read_to_end(&mut start)?;
            if logs::begins(&start) {
                Kind::Log
            } else {
                Kind::Table
            }
        }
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
        Kind::Log if !options.describes_a_table() => Err(ReadError::Log),
        Kind::Log | Kind::Table => super::pairs::read(source, options, sink).map(|()| None),
        Kind::PerfData => Err(ReadError::PerfData),
        Kind::Bundle => Err(ReadError::Zip),
    }
}
