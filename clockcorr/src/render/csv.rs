//! Exports the samples that one clock's model is fitted to, as a CSV table of counter values and
//! times that clockcorr can read back.

use std::io::{self, Write};

use crate::{
    base::Clock,
    evidence::{Analyzer, ServerLog, fit::Detail},
    recording::{
        observation::{Batch, Observation, Sample, SampleSource, Start},
        pairs::TableWriter,
    },
};

pub struct SampleExport<W> {
    clock: Clock,
    table: TableWriter<W>,
    start: Start,
    /// An analyzer that is given everything but the samples. It supplies the clock's resolution and
    /// the margins of thinned parts.
    analyzer: Analyzer,
    server: Option<ServerLog>,
}

impl<W: Write> SampleExport<W> {
    pub fn new(clock: Clock, sink: W) -> Self {
        Self {
            clock,
            table: TableWriter::new(sink),
            start: Start::default(),
            analyzer: Analyzer::new(Detail::Summary),
            server: None,
        }
    }

    pub fn push(&mut self, observation: &Observation) -> io::Result<()> {
        match observation {
            Observation::Samples(batch) if self.is_wanted(batch) => {
                let resolution = self.analyzer.resolution(self.clock).clock;
                // Where samples were removed to save space, widen the rest by how far the clock
                // strayed. A table has no other place for that.
                let with_margin = |sample: &Sample| {
                    sample.widened(self.analyzer.thinning_margin(self.clock, sample.at))
                };
                return self.table.write(
                    &batch.samples.iter().map(with_margin).collect::<Vec<_>>(),
                    !self.start.estimated_brackets,
                    resolution,
                );
            }
            Observation::Exchange(exchange) if exchange.clock == self.clock => {
                let log = self
                    .server
                    .get_or_insert_with(|| ServerLog::new(self.clock, &self.start));
                let samples = log.push(exchange);
                return self.write_exchanges(&samples);
            }
            Observation::Samples(_) | Observation::Exchange(_) => return Ok(()),
            Observation::Start(start) => self.start = (**start).clone(),
            _ => {}
        }
        self.analyzer.push(observation);
        Ok(())
    }

    pub fn finish(&mut self) -> io::Result<()> {
        let held = self.server.as_mut().map(ServerLog::flush);
        self.write_exchanges(&held.unwrap_or_default())
    }

    fn write_exchanges(&mut self, samples: &[Sample]) -> io::Result<()> {
        if samples.is_empty() {
            return Ok(());
        }
        let resolution = self.analyzer.resolution(self.clock).clock;
        self.table.write(samples, true, resolution)
    }

    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    fn is_wanted(&self, batch: &Batch) -> bool {
        let is_fitted = match self.clock {
            Clock::Monotonic => self.start.is_main(self.clock, batch.source),
            _ => batch.source != SampleSource::ProbeClockOnly,
        };
        batch.clock == self.clock && is_fitted
    }
}
