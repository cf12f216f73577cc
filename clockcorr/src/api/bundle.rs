//! Renders a report, and packs it with its recording into a bundle: the zip file to attach to a bug report.

use std::{
    fs::File,
    io::{self, BufWriter, Seek, Write},
};

use crate::{
    base::{Result, error::At},
    diagnosis::report::Report,
    evidence::{Evidence, fit::Detail},
    recording::{
        bundle,
        damage::{Damage, DamageKind},
        file::temporary,
        input::Kind,
        mcap::Writer,
        observation::Observation,
        open::{Content, Input},
    },
    render::{Format, render},
};

impl Report {
    /// The report as the command prints it.
    #[must_use]
    pub fn render(&self, format: Format) -> String {
        render(self, format)
    }

    /// Writes a bundle of this report, in every format, and the `recording` that it is of.
    pub(crate) fn write_bundle(&self, recording: &File, sink: impl Write + Seek) -> Result<()> {
        let named = |format: Format| {
            (
                format!("report.{}", format.extension()),
                self.render(format),
            )
        };
        Ok(bundle::write(recording, &Format::ALL.map(named), sink)?)
    }
}

impl Input {
    /// Writes a zip file of the input, as a recording, and of its report in every format. Returns that report.
    ///
    /// ```
    /// use clockcorr::{Input, ReportFormat};
    /// # let folder = tempfile::tempdir()?;
    /// # let [recording, bundle] = ["a.csv", "report.zip"].map(|name| folder.path().join(name));
    /// # std::fs::write(&recording, "counter,before_ns,after_ns\n1000,495,505\n3000,1495,1505\n5000,2495,2505\n")?;
    ///
    /// let report = Input::open(recording)?.bundle(std::fs::File::create(&bundle)?)?;
    /// let again = Input::open(bundle)?.report()?;
    /// assert_eq!(report.render(ReportFormat::Text), again.render(ReportFormat::Text));
    /// # Ok::<(), clockcorr::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`Self::report`], and if the input is a saved log or `sink` fails.
    pub fn bundle(self, sink: impl Write + Seek) -> Result<Report> {
        let (report, recording) = self.report_and_recording()?;
        report.write_bundle(&recording, sink)?;
        Ok(report)
    }

    /// The input as one recording, and the report of that recording.
    pub(crate) fn report_and_recording(self) -> Result<(Report, File)> {
        let (place, mut table) = (self.place(), self.options.table.clone());
        let mut recording = match self.content {
            // A finished recording is packed byte for byte.
            Content::Single(stream)
                if stream.kind == Kind::Recording && !stream.is_being_written =>
            {
                stream.into_file()?
            }
            _ => {
                table = table.for_a_recording();
                self.copy_as_recording()?
            }
        };
        recording.rewind()?;
        let report =
            Report::new(&Evidence::read(&recording, &table, Detail::Summary).at(|| place)?);
        Ok((report, recording))
    }

    fn copy_as_recording(&self) -> Result<File> {
        let file = temporary()?;
        let mut writer = Writer::new(BufWriter::new(&file))?;
        let mut missing_end = None;
        let damage = self.try_read_each(|observation| {
            match &observation {
                Observation::Poll(poll) => missing_end = Some(poll.at),
                Observation::End { .. } => missing_end = None,
                _ => {}
            }
            writer.write(&observation)
        })?;
        // A copy of the intact part must not pass for a whole recording.
        if let Some(damage) = damage.filter(|damage| damage.kind != DamageKind::InProgress) {
            writer.write(&Observation::Damage(damage))?;
        }
        if let Some(at) = missing_end {
            writer.write(&Observation::End { at })?;
        }
        writer.finish()?;
        Ok(file)
    }

    /// Passes each observation to `sink`, until that fails. Returns the damage of the input, if it has any.
    pub(crate) fn try_read_each(
        &self,
        mut sink: impl FnMut(Observation) -> io::Result<()>,
    ) -> Result<Option<Damage>> {
        let mut written = Ok(());
        let damage = self.read(|observation| {
            if written.is_ok() {
                written = sink(observation);
            }
        })?;
        self.warn_of(damage.as_ref());
        written?;
        Ok(damage)
    }
}
