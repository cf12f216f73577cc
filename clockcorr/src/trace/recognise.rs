//! Recognises the format of a trace from its first bytes. A new format is added here, or in
//! `lines::recognise` if it is lines of text.

use std::io::Read;

use super::{
    chrome::Chrome,
    format::Format,
    lines::{self, systrace::Systrace},
    options::Options,
    pcap,
    perf::PerfFormat,
    perfetto::Protobuf,
    source::Source,
};
use crate::{
    base::{Result, error::TraceError},
    recording::{
        delimited,
        input::{self, Kind},
    },
};

/// The first event must begin within this many bytes. That leaves room for the header that
/// `perf script --header -I` prints on a large machine.
const HEAD_BYTES: u64 = 1 << 20;

/// Returns the format of `source`. For a kernel log, `only_boot` selects one boot, counted from
/// one.
pub fn recognise(
    source: &Source,
    options: &Options,
    only_boot: Option<usize>,
) -> Result<Box<dyn Format>> {
    let mut head = Vec::new();
    // A read error after the first byte is left to the first pass, which can say where it is.
    let read = source.reader()?.take(HEAD_BYTES).read_to_end(&mut head);
    if head.is_empty() {
        read?;
        return Err(TraceError::Empty.into());
    }
    if let Some(format) = binary(source, &head)? {
        if options.locator.is_some() {
            let format = format.info().name;
            return Err(TraceError::LocatorOnBinary { format }.into());
        }
        return Ok(format);
    }
    let mut text = Vec::new();
    delimited::decoded(&head[..])?.read_to_end(&mut text)?;
    if options.locator.is_none() && Chrome::begins(&text) {
        return Ok(Box::new(Chrome::open(source, options.clock)?));
    }
    if options.locator.is_none() && Systrace::begins(&text) {
        return Ok(Box::new(Systrace::open(source)?));
    }
    // The head may end inside a line.
    if head.len() as u64 == HEAD_BYTES {
        text.truncate(memchr::memrchr(b'\n', &text).unwrap_or(text.len()));
    }
    lines::recognise::format_of(&text, options, only_boot)
}

/// Recognises the binary formats, and refuses binary files that are known not to be readable
/// traces.
fn binary(source: &Source, head: &[u8]) -> Result<Option<Box<dyn Format>>> {
    const TRACE_CMD_MAGIC: &[u8] = b"\x17\x08\x44tracing";
    const CTF_MAGIC: &[u8] = b"\xc1\x1f\xfc\xc1";
    match input::recognise(&mut &head[..])?.0 {
        Kind::PerfData => return Ok(Some(Box::new(PerfFormat::open(source)?))),
        Kind::Recording => return Err(TraceError::IsRecording.into()),
        Kind::Bundle if memchr::memmem::find(head, b".mcap").is_some() => {
            return Err(TraceError::IsBundle.into());
        }
        Kind::Bundle => return Err(TraceError::IsZip.into()),
        Kind::Log | Kind::Table => {}
    }
    if head.starts_with(TRACE_CMD_MAGIC) {
        return Err(TraceError::IsTraceDat.into());
    }
    if head.starts_with(CTF_MAGIC) {
        return Err(TraceError::IsCtf.into());
    }
    if let Some(format) = pcap::recognise(head)? {
        return Ok(Some(format));
    }
    if Protobuf::begins(head) {
        return Ok(Some(Box::new(Protobuf::open(source)?)));
    }
    Ok(None)
}
