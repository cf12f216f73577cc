//! Tells a failure to write the output from a fault in the input that was being copied.

use std::io::{self, ErrorKind, Write};

use crate::base::Result;

/// A sink that remembers its own failure, which a trace's reader would report as a fault in its input.
pub struct Watched<'a> {
    sink: &'a mut dyn Write,
    failure: Option<io::Error>,
}

impl<'a> Watched<'a> {
    /// Has `fill` write to the `sink`. The outer error is the sink's, and the inner one is any other.
    pub fn fill(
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

    // A sink that takes no more bytes fails only here, and not in `write`.
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.sink.write_all(bytes).map_err(|error| self.keep(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush().map_err(|error| self.keep(error))
    }
}
