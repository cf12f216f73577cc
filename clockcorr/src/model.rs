//! The library's front door: a fitted recording.

use std::{fs::File, io::Read, path::Path};

use crate::{
    base::{Clock, Error, Nanos, Ticks, cpus::CpuList},
    conversion::Converter,
    diagnosis::report::Report,
    evidence::{Analyzer, Evidence},
    recording::{
        input::{self},
        pairs,
        pairs::TableOptions,
    },
};

/// Every clock of a recording or a pairs table, as a function of the counter.
#[derive(Clone, Debug)]
pub struct Model {
    pub(crate) evidence: Evidence,
}

impl Model {
    /// Fits the recording or pairs table in a file.
    ///
    /// # Errors
    /// If it cannot be read, or is neither. A damaged recording is no error: see [`Self::damage`].
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::read(File::open(path)?, &TableOptions::default())
    }

    /// Fits a recording or a pairs table from any source.
    ///
    /// ```
    /// use clockcorr::{Clock, Model, Nanos, TableOptions, Ticks};
    ///
    /// let table = "counter,time_ns\n1000,500\n3000,1500\n5000,2500\n";
    /// let mut options = TableOptions::default();
    /// options.clock = Some(Clock::Tai);
    /// let model = Model::read(table.as_bytes(), &options)?;
    /// assert_eq!(model.converter(Clock::Tai, None)?.counter(Nanos(2000))?.value, Ticks(4000));
    /// # Ok::<(), clockcorr::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`Self::load`].
    pub fn read(source: impl Read, options: &TableOptions) -> Result<Self, Error> {
        input::analyze(source, options).map(|evidence| Self { evidence })
    }

    /// Fits readings of your own: a time, a counter value read after it, and a time after that.
    ///
    /// # Errors
    /// If there are fewer than two, a bracket is reversed, or counter and clock never advance together.
    pub fn fit(
        readings: impl IntoIterator<Item = (Nanos, Ticks, Nanos)>,
        options: &TableOptions,
    ) -> Result<Self, Error> {
        let mut analyzer = Analyzer::default();
        pairs::from_readings(readings, options, |observation| analyzer.push(&observation))?;
        Ok(Self { evidence: analyzer.finish(None) })
    }

    /// The clocks that have a model.
    #[must_use]
    pub fn clocks(&self) -> Vec<Clock> {
        self.evidence.models.chunk_by(|a, b| a.clock == b.clock).map(|models| models[0].clock).collect()
    }

    /// What is wrong with the file, if only a part of it could be read.
    #[must_use]
    pub fn damage(&self) -> Option<&str> {
        self.evidence.damage.as_deref()
    }

    /// The report, as `clockcorr report --format json` gives it.
    #[must_use]
    pub fn report_json(&self) -> String {
        serde_json::json!(Report::new(&self.evidence)).to_string()
    }

    /// Converts between `clock` and the counter of `cpu`. Where all CPUs are in step, `None` will do.
    ///
    /// # Errors
    /// If the clock has no model, or the CPUs differ and `cpu` is not one that was sampled.
    pub fn converter(&self, clock: Clock, cpu: Option<u16>) -> Result<Converter, Error> {
        let evidence = &self.evidence;
        let Some(first) = evidence.model(clock) else {
            let names: Vec<String> = self.clocks().iter().map(Clock::to_string).collect();
            let others = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            return Err(Error::Input(format!("there is no model of {clock}; the input has {others}")));
        };
        let mut cpus: CpuList = evidence
            .models
            .iter()
            .filter(|model| model.clock == clock)
            .filter_map(|model| model.cpu)
            .collect();
        // A device is read on one CPU, so its model says nothing of a counter that is out of step.
        let is_device = evidence.start.reads_device(clock);
        if is_device && evidence.skews.any_proven() {
            cpus = evidence.start.cpus.iter().take(1).collect();
        }
        let model = match cpu {
            _ if cpus.0.is_empty() => Some(first),
            Some(cpu) if cpus.0.contains(&cpu) => evidence.model_on(clock, cpu),
            _ => None,
        };
        let model = model.ok_or_else(|| {
            Error::Input(format!(
                "the CPUs' counters are out of step: say which CPU the values are from (--cpu); {clock} has a model for {}",
                cpus.named()
            ))
        })?;
        Ok(Converter::new(model, evidence.start.counter_mask(), evidence.start.at))
    }

    /// The CPU whose models stand for all where it does not matter which.
    pub(crate) fn first_cpu(&self) -> Option<u16> {
        self.evidence.models.iter().find_map(|model| model.cpu).or(self.evidence.start.cpus.iter().next())
    }
}
