//! The library's front door: a fitted recording.

use std::{fs::File, io::Read, path::Path};

use crate::{
    base::{
        Clock, Error, Nanos, Ticks,
        error::{ReadError, RouteError},
    },
    conversion::{Converter, Route},
    diagnosis::report::Report,
    evidence::{Analyzer, Evidence, fit::Detail},
    recording::{
        damage,
        pairs::{self, TableOptions},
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
        let file = File::open(path)?;
        let is_being_written = damage::is_being_written(&file);
        let mut model = Self::read(file, &TableOptions::default())?;
        if is_being_written {
            model.evidence.note_being_written();
        }
        Ok(model)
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
        Ok(Self::try_read(source, options)?)
    }

    /// [`Self::read`], with an error that tells each cause apart.
    ///
    /// ```
    /// use clockcorr::{Model, ReadError, TableOptions};
    ///
    /// let short = Model::try_read(&b"counter,time_ns\n1000,500\n"[..], &TableOptions::default());
    /// assert!(matches!(short, Err(ReadError::TooFewRows { rows: 1, .. })));
    /// ```
    ///
    /// # Errors
    /// As for [`Self::load`].
    pub fn try_read(source: impl Read, options: &TableOptions) -> Result<Self, ReadError> {
        Evidence::read(source, options, Detail::Pieces).map(|evidence| Self { evidence })
    }

    /// Fits readings of your own: a time, a counter value read after it, and a time after that.
    ///
    /// # Errors
    /// If there are fewer than two, a bracket is reversed, or counter and clock never advance
    /// together.
    pub fn fit(
        readings: impl IntoIterator<Item = (Nanos, Ticks, Nanos)>,
        options: &TableOptions,
    ) -> Result<Self, Error> {
        let mut analyzer = Analyzer::default().with_max_wander(options.max_wander_ppm);
        pairs::from_readings(readings, options, |observation| analyzer.push(&observation))?;
        Ok(Self {
            evidence: analyzer.finish(None).unless_refuted()?,
        })
    }

    /// The clocks that have a model.
    #[must_use]
    pub fn clocks(&self) -> Vec<Clock> {
        self.evidence.modelled_clocks()
    }

    /// What is wrong with the file, if only a part of it could be read.
    #[must_use]
    pub fn damage(&self) -> Option<&str> {
        Some(&self.evidence.damage.as_ref()?.text)
    }

    /// The report, as `clockcorr report --format json` gives it.
    #[must_use]
    pub fn report_json(&self) -> String {
        serde_json::json!(Report::new(&self.evidence)).to_string()
    }

    /// Converts between `clock` and the counter of `cpu`. Where all CPUs are in step, `None` will
    /// do.
    ///
    /// # Errors
    /// If the clock has no model, or the CPUs differ and `cpu` is not one that was sampled.
    pub fn converter(&self, clock: Clock, cpu: Option<u16>) -> Result<Converter, Error> {
        Ok(self.evidence.converter(clock, cpu)?)
    }

    /// Converts from any clock to any other, the counter included. `cpu` is as for
    /// [`Self::converter`].
    ///
    /// ```
    /// use clockcorr::{Clock, Model, RouteError, TableOptions, Timestamp};
    ///
    /// let table = "counter,before_ns,after_ns\n1000,495,505\n3000,1495,1505\n5000,2495,2505\n";
    /// let model = Model::read(table.as_bytes(), &TableOptions::default())?;
    /// let (from, to) = ("tsc".parse()?, "mono".parse()?);
    /// let routed = model.route(from, to, None)?.convert(Timestamp::parse("0xfa0", from)?)?;
    /// assert_eq!(routed.value, Timestamp(2000));
    /// assert!(matches!(model.route(from, Clock::Tai, None), Err(RouteError::NoModel { .. })));
    /// # Ok::<(), clockcorr::Error>(())
    /// ```
    ///
    /// # Errors
    /// If either clock has no model, or the CPUs differ and `cpu` is not one that was sampled.
    pub fn route(&self, from: Clock, to: Clock, cpu: Option<u16>) -> Result<Route, RouteError> {
        self.evidence.route(from, to, cpu)
    }
}
