//! Analyses an [`Input`], into a model to convert by or into a report.

use super::model::Model;
use crate::{
    base::{
        Note, Result,
        error::{At, RequestError},
    },
    conversion::Claim,
    diagnosis::report::Report,
    evidence::{Analyzer, BootLogs, Evidence, fit::Detail},
    recording::{
        damage::Damage,
        input::Kind,
        open::{Content, Input, Stream},
    },
};

impl Input {
    /// Fits every clock of the input, to convert by.
    ///
    /// # Errors
    /// If the input cannot be read, or its samples contradict a limit that the options state. A damaged
    /// recording is no error: see [`Model::damage`].
    pub fn model(self) -> Result<Model> {
        let evidence = self.evidence(Detail::Pieces)?;
        self.warn_of(evidence.damage.as_ref());
        let (name, notes) = (|| self.name().to_owned(), &self.options.notes);
        if evidence.start.host.time_namespace.is_some() {
            notes.send(Note::TimeNamespace { name: name() });
        }
        if evidence.claim() != Claim::Bound {
            let has_estimates = evidence.claim() == Claim::Estimate;
            notes.send(Note::NoBrackets {
                name: name(),
                has_estimates,
            });
        }
        Ok(Model { evidence })
    }

    /// Checks the input's clocks, as `clockcorr report` does. Unlike a [`Model`], this takes a bounded
    /// amount of memory however long a recording is.
    ///
    /// # Errors
    /// As for [`Self::model`].
    pub fn report(self) -> Result<Report> {
        Ok(Report::new(&self.evidence(Detail::Summary)?))
    }

    pub(crate) fn evidence(&self, detail: Detail) -> Result<Evidence> {
        let table = &self.options.table;
        if let Content::Single(stream) = &self.content
            && stream.kind == Kind::Log
            && !table.describes_a_table()
        {
            return self.evidence_of_log(stream);
        }
        let analyzer = Analyzer::new(detail).with_max_wander(table.max_wander_ppm);
        let evidence = analyzer.run(|sink| self.read(sink))?;
        evidence.unless_refuted().at(|| self.place())
    }

    fn evidence_of_log(&self, stream: &Stream) -> Result<Evidence> {
        let (name, mut log) = (stream.name.clone(), BootLogs::default());
        let boots = log
            .read(stream.bytes(), self.options.boot)
            .at(|| self.place())?;
        match self.options.boot {
            Some(boot) if !(1..=boots).contains(&boot) => {
                return Err(RequestError::NoSuchBoot { name, boot, boots }.into());
            }
            None if boots > 1 => self.options.notes.send(Note::LastBootOfLog { name, boots }),
            _ => {}
        }
        Ok(Evidence::of_log(log))
    }

    /// A report states the damage of its input. Any other result has no place for that, and gets a note.
    pub(crate) fn warn_of(&self, damage: Option<&Damage>) {
        if let Some(damage) = damage {
            let (name, damage) = (self.name().to_owned(), damage.to_string());
            self.options.notes.send(Note::Incomplete { name, damage });
        }
    }
}
