//! A [`Model`]: the clocks of an input, fitted to its counter.

use std::{io::Read, path::Path};

use crate::{
    base::{Clock, Nanos, Result, Ticks},
    conversion::{Converter, Route},
    diagnosis::report::Report,
    evidence::{Analyzer, Evidence, fit::Detail},
    recording::{open::Input, pairs, pairs::TableOptions},
};

/// Every clock of a recording or a pairs table, as a function of the counter.
#[derive(Clone, Debug)]
pub struct Model {
    pub(crate) evidence: Evidence,
}

impl Model {
    /// Fits any [`Input`], with the default options.
    ///
    /// # Errors
    /// If it cannot be read. A damaged recording is no error: see [`Self::damage`].
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Input::open(path)?.model()
    }

    /// Fits a recording, a pairs table or a saved log from any reader.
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
    pub fn read(source: impl Read, options: &TableOptions) -> Result<Self> {
        options.check()?;
        let evidence = Evidence::read(source, options, Detail::Pieces)?;
        Ok(Self { evidence })
    }

    /// Fits readings of your own: a time, a counter value read after it, and a time after that.
    ///
    /// # Errors
    /// If there are fewer than two, a bracket is reversed, or counter and clock never advance
    /// together.
    pub fn fit(
        readings: impl IntoIterator<Item = (Nanos, Ticks, Nanos)>,
        options: &TableOptions,
    ) -> Result<Self> {
        options.check()?;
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

    /// Checks the clocks, as `clockcorr report` does.
    #[must_use]
    pub fn report(&self) -> Report {
        Report::new(&self.evidence)
    }

    /// The report, as `clockcorr report --format json` gives it, but on one line.
    #[must_use]
    pub fn report_json(&self) -> String {
        serde_json::json!(self.report()).to_string()
    }

    /// Converts between `clock` and the counter of `cpu`. Where all CPUs are in step, `None` will
    /// do.
    ///
    /// # Errors
    /// If the clock has no model, or the CPUs differ and `cpu` is not one that was sampled.
    pub fn converter(&self, clock: Clock, cpu: Option<u16>) -> Result<Converter> {
        Ok(self.evidence.converter(clock, cpu)?)
    }

    /// Converts from any clock to any other, the counter included. `cpu` is as for
    /// [`Self::converter`].
    ///
    /// ```
    /// use clockcorr::{Clock, Error, Model, RouteError, TableOptions, Timestamp};
    ///
    /// let table = "counter,before_ns,after_ns\n1000,495,505\n3000,1495,1505\n5000,2495,2505\n";
    /// let model = Model::read(table.as_bytes(), &TableOptions::default())?;
    /// let (from, to) = ("tsc".parse()?, "mono".parse()?);
    /// let routed = model.route(from, to, None)?.convert(Timestamp::parse("0xfa0", from)?)?;
    /// assert_eq!(routed.value, Timestamp(2000));
    /// assert!(matches!(model.route(from, Clock::Tai, None), Err(Error::Route(RouteError::NoModel { .. }))));
    /// # Ok::<(), clockcorr::Error>(())
    /// ```
    ///
    /// # Errors
    /// If either clock has no model, or the CPUs differ and `cpu` is not one that was sampled.
    pub fn route(&self, from: Clock, to: Clock, cpu: Option<u16>) -> Result<Route> {
        Ok(self.evidence.route(from, to, cpu)?)
    }
}
