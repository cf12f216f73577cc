//! The samples that one clock's model is fitted to, as a pairs table.

use std::io::{self, Write};

use crate::{
    base::Clock,
    evidence::{Analyzer, fit::Detail},
    recording::{
        observation::{Batch, Observation, SampleSource, Start},
        pairs::TableWriter,
    },
};

pub struct SampleExport<W> {
    clock: Clock,
    table: TableWriter<W>,
    start: Start,
    /// It sees no samples. It follows the clocksource, for the resolution.
    analyzer: Analyzer,
}

impl<W: Write> SampleExport<W> {
    pub fn new(clock: Clock, sink: W) -> Self {
        Self {
            clock,
            table: TableWriter::new(sink),
            start: Start::default(),
            analyzer: Analyzer::new(Detail::Summary),
        }
    }

    pub fn push(&mut self, observation: &Observation) -> io::Result<()> {
        match observation {
            Observation::Samples(batch) if self.is_wanted(batch) => {
                let resolution = self.analyzer.resolution(self.clock).clock;
                return self.table.write(
                    &batch.samples,
                    !self.start.estimated_brackets,
                    resolution,
                );
            }
            Observation::Samples(_) => return Ok(()),
            Observation::Start(start) => self.start = (**start).clone(),
            _ => {}
        }
        self.analyzer.push(observation);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    fn is_wanted(&self, batch: &Batch) -> bool {
        let is_fitted = match self.clock {
            Clock::Monotonic => self.start.is_main(self.clock, batch.source),
            _ => batch.source == SampleSource::User,
        };
        batch.clock == self.clock && is_fitted
    }
}
