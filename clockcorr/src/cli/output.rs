//! Where a command writes its result: a file, or standard output.

use std::{
    io::{self, BufWriter, ErrorKind, IsTerminal, Write},
    path::Path,
};

use anyhow::{Context, Result, ensure};

use super::input::is_standard_stream;
use crate::live::files::{io_error, protect, replace};

/// Whoever reads the result has seen enough, as `head` has. Any other closed pipe is a failure.
#[derive(Debug, thiserror::Error)]
#[error("the result's reader has gone")]
struct ReaderGone;

/// Has `fill` write to `path`, or else to standard output.
pub fn write(
    path: Option<&Path>,
    inputs: &[&Path],
    fill: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    write_all(path, inputs, fill).map_err(|error| match io_error(&error) {
        Some(cause) if cause.kind() == ErrorKind::BrokenPipe => ReaderGone.into(),
        _ => error,
    })
}

fn write_all(
    path: Option<&Path>,
    inputs: &[&Path],
    fill: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    if let Some(path) = path.filter(|path| !is_standard_stream(path)) {
        protect(path, inputs)?;
        return replace(path, |file| fill(file));
    }
    let mut stdout = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let filled = fill(&mut stdout);
    let flushed = stdout.flush().context("cannot write to standard output");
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
