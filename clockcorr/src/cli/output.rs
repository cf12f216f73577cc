//! Where a command writes its result: a file, or standard output.

use std::{
    io::{self, BufWriter, ErrorKind, IsTerminal, Write},
    path::Path,
};

use anyhow::{Context, Result, ensure};

use super::input::is_standard_stream;
use crate::recorder::files::{protect, replace};

const NO_STDOUT: &str = "cannot write to standard output";

/// Whoever reads the result has seen enough, as `head` has. Any other closed pipe is a failure.
#[derive(Debug, thiserror::Error)]
#[error("the result's reader has gone")]
struct ReaderGone;

/// Keeps a sink's own failure, which the writer would pass on as one of its input.
struct Watched<'a> {
    sink: &'a mut dyn Write,
    failure: Option<io::Error>,
}

impl<'a> Watched<'a> {
    /// The outer error is the sink's.
    fn fill(
        sink: &'a mut dyn Write,
        fill: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> io::Result<Result<()>> {
        let mut watched = Self {
            sink,
            failure: None,
        };
        let filled = fill(&mut watched);
        watched.failure.map_or(Ok(filled), Err)
    }

    fn keep(&mut self, error: io::Error) -> io::Error {
        let kind = error.kind();
        if kind != ErrorKind::Interrupted {
            self.failure = Some(error);
        }
        kind.into()
    }
}

impl Write for Watched<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink.write(bytes).map_err(|error| self.keep(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush().map_err(|error| self.keep(error))
    }
}

/// Has `fill` write to `path`, or else to standard output.
pub fn write(
    path: Option<&Path>,
    inputs: &[&Path],
    fill: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    write_all(path, inputs, fill).map_err(|error| {
        match error
            .downcast_ref::<crate::base::Error>()
            .and_then(|own| own.io())
        {
            Some(cause) if cause.kind() == ErrorKind::BrokenPipe => ReaderGone.into(),
            _ => error,
        }
    })
}

fn write_all(
    path: Option<&Path>,
    inputs: &[&Path],
    fill: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    if let Some(path) = path.filter(|path| !is_standard_stream(path)) {
        protect(path, inputs)?;
        return Ok(replace(path, |file| Ok(Watched::fill(file, fill)??))?);
    }
    let mut stdout = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let filled = Watched::fill(&mut stdout, fill).context(NO_STDOUT)?;
    let flushed = stdout.flush().context(NO_STDOUT);
    filled.and(flushed)
}

/// For binary output.
pub fn refuse_terminal(path: Option<&Path>) -> Result<()> {
    let is_terminal = path.is_none_or(is_standard_stream) && io::stdout().is_terminal();
    ensure!(
        !is_terminal,
        "this output is binary, and standard output is a terminal; give -o a file"
    );
    Ok(())
}

/// Writes `text`. A reader that has gone away is no error, so the exit status still tells the
/// verdict.
pub fn text(path: Option<&Path>, inputs: &[&Path], text: &str) -> Result<()> {
    let written = write(path, inputs, |sink| Ok(sink.write_all(text.as_bytes())?));
    written.or_else(|error| {
        if is_closed_pipe(&error) {
            Ok(())
        } else {
            Err(error)
        }
    })
}

pub fn print(text: &str) -> Result<()> {
    self::text(None, &[], text)
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.is::<ReaderGone>()
}
