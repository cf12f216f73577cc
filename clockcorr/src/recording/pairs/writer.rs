//! Writes samples as a pairs table in CSV.

use std::io::{self, Write};

use crate::{base::Span, recording::observation::Sample};

/// Writes a table that [`super::read`] accepts.
pub struct TableWriter<W> {
    sink: W,
    has_header: bool,
}

impl<W: Write> TableWriter<W> {
    pub fn new(sink: W) -> Self {
        Self {
            sink,
            has_header: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        !self.has_header
    }

    /// Writes one row for each sample. A table cannot state its clock's resolution, so
    /// `resolution - 1 ns` is added to `after_ns`.
    pub fn write(
        &mut self,
        samples: &[Sample],
        has_brackets: bool,
        resolution: Span,
    ) -> io::Result<()> {
        if !std::mem::replace(&mut self.has_header, true) {
            writeln!(
                self.sink,
                "counter,{},cpu",
                if has_brackets {
                    "before_ns,after_ns"
                } else {
                    "time_ns"
                }
            )?;
        }
        for &Sample {
            cpu,
            counter,
            before,
            after,
            ..
        } in samples
        {
            if has_brackets {
                writeln!(
                    self.sink,
                    "{counter},{before},{},{cpu}",
                    after.plus(resolution - Span::NANOSECOND)
                )?;
            } else {
                writeln!(self.sink, "{counter},{},{cpu}", before.midpoint(after))?;
            }
        }
        Ok(())
    }
}
