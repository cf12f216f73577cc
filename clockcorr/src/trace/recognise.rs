//! Which kind of trace a file is, by its content.

use std::io::Read;

use regex::bytes::Regex;

use super::{
    chrome::Chrome, format::Format, lines, pcap, perf::PerfFormat, perfetto::Protobuf,
    source::Source,
};
use crate::{
    base::{
        Interval, Nanos, Result,
        error::untyped::{bail, ensure},
    },
    recording::{
        delimited,
        input::{self, Kind},
    },
    values::text::Column,
};

/// The first event must begin in so many bytes. `perf script --header -I` of a large machine fits.
const HEAD_BYTES: u64 = 1 << 20;

/// Where the stamps of a log are.
#[derive(Clone, Debug)]
pub enum Locator {
    /// Of JSON lines. Points lead into inner objects.
    Key(String),
    Column(Column),
    /// Its group named `time`, or else its first, or else all that it matches.
    Pattern(Regex),
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub locator: Option<Locator>,
    /// The wall times among which a time of day with no date is looked for.
    pub day: Option<Interval<Nanos>>,
    /// Of a kernel log of several boots, the one to read. `None` for the last.
    pub boot: Option<usize>,
}

pub fn recognise(
    source: &Source,
    options: &Options,
    only_boot: Option<usize>,
) -> Result<Box<dyn Format>> {
    let mut head = Vec::new();
    // What goes wrong further on is found again in the first pass, which knows the position.
    let read = source.reader()?.take(HEAD_BYTES).read_to_end(&mut head);
    if head.is_empty() {
        read?;
        bail!("it is empty");
    }
    if let Some(format) = binary(source, &head)? {
        let name = format.info().name;
        ensure!(
            options.locator.is_none(),
            "it is {name}, which has no key, column or pattern"
        );
        return Ok(format);
    }
    let mut text = Vec::new();
    delimited::decoded(&head[..])?.read_to_end(&mut text)?;
    if options.locator.is_none() && Chrome::begins(&text) {
        return Ok(Box::new(Chrome::open(source)?));
    }
    lines::recognise(&text, options, only_boot)
}

fn binary(source: &Source, head: &[u8]) -> Result<Option<Box<dyn Format>>> {
    const TRACE_CMD_MAGIC: &[u8] = b"\x17\x08\x44tracing";
    const CTF_MAGIC: &[u8] = b"\xc1\x1f\xfc\xc1";
    match input::recognise(&mut &head[..])?.0 {
        Kind::PerfData => return Ok(Some(Box::new(PerfFormat::open(source)?))),
        Kind::Recording => bail!("it is a recording, and no trace"),
        Kind::Bundle => bail!("it is a zip file: unpack it first"),
        Kind::Log | Kind::Table => {}
    }
    ensure!(
        !head.starts_with(TRACE_CMD_MAGIC),
        "it is a trace.dat file: use what `trace-cmd report -t` prints"
    );
    ensure!(
        !head.starts_with(CTF_MAGIC),
        "it is a CTF trace: use what `babeltrace2 --clock-seconds` prints"
    );
    if let Some(format) = pcap::recognise(source, head)? {
        return Ok(Some(format));
    }
    if Protobuf::begins(head) {
        return Ok(Some(Box::new(Protobuf)));
    }
    Ok(None)
}
