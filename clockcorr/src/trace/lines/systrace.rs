//! The HTML page that Android's systrace writes: a viewer of several megabytes, and then ftrace's text in a
//! `<script class="trace-data">` element.

use std::{
    io::{self, BufRead, Read, Write},
    ops::Range,
};

use memchr::memmem;

use super::{Text, ftrace::Ftrace};
use crate::{
    base::{
        Result,
        error::{At, Place, TraceError},
    },
    trace::{
        archive::Archive,
        format::{Format, FormatInfo, Remainder, Visit},
        source::Source,
        timing::Timing,
    },
};

/// The viewer's longer lines are read in pieces of this size.
const PIECE_BYTES: u64 = 1 << 16;
const SECTION: Place = Place::Part("its ftrace text");

pub struct Systrace {
    /// The page, unpacked if it was gzipped.
    page: Source,
    /// The byte range of ftrace's text in it.
    text: Range<u64>,
}

impl Systrace {
    pub fn begins(head: &[u8]) -> bool {
        let start = head.trim_ascii_start();
        let begins = |tag: &&[u8]| {
            start
                .get(..tag.len())
                .is_some_and(|own| own.eq_ignore_ascii_case(tag))
        };
        [&b"<!DOCTYPE html"[..], b"<html"].iter().any(begins)
    }

    pub fn open(source: &Source) -> Result<Self> {
        let page = source.seekable()?;
        let mut reader = page.reader()?;
        let (mut sections, mut start) = (Vec::new(), None);
        let (mut line, mut at, mut is_in_data) = (Vec::new(), 0, false);
        loop {
            line.clear();
            let length = reader
                .by_ref()
                .take(PIECE_BYTES)
                .read_until(b'\n', &mut line)? as u64;
            if length == 0 {
                break;
            }
            if line.trim_ascii_start().starts_with(b"</script>") {
                sections.extend(start.take().map(|start| start..at));
                is_in_data = false;
            } else if start.is_none() {
                is_in_data |= memmem::find(&line, b"<script class=\"trace-data\"").is_some();
                start = (is_in_data && line.starts_with(b"# tracer: ")).then_some(at);
            }
            at += length;
        }
        drop(reader);
        match (&sections[..], start) {
            ([text], None) => Ok(Self {
                text: text.clone(),
                page,
            }),
            _ => Err(TraceError::IsHtml.into()),
        }
    }

    fn text(&self) -> Source {
        self.page.part(self.text.clone())
    }
}

impl Format for Systrace {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "a systrace page",
            ..Text(Ftrace).info()
        }
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["html", "htm"]
    }

    fn assumptions(&self) -> Vec<String> {
        vec!["only the ftrace text in it was read".to_owned()]
    }

    fn events(&self, _source: &Source, visit: Visit) -> Result<Remainder> {
        Text(Ftrace).events(&self.text(), visit).at(|| SECTION)
    }

    fn rewrite(&self, _source: &Source, timing: &mut Timing, sink: &mut dyn Write) -> Result<()> {
        io::copy(&mut self.page.part(0..self.text.start).reader()?, sink)?;
        (Text(Ftrace).rewrite(&self.text(), timing, sink)).at(|| SECTION)?;
        io::copy(&mut self.page.part(self.text.end..u64::MAX).reader()?, sink)?;
        Ok(())
    }

    fn import(&self, _source: &Source, timing: &mut Timing, archive: &mut Archive) -> Result<bool> {
        Text(Ftrace).import(&self.text(), timing, archive)
    }
}
