//! Opens a perf.data file, and matches it with a recording that was made while perf ran.

use std::{fs::File, path::Path};

use crate::{
    base::{
        Note, Notes, Result,
        error::{At, RequestError},
    },
    evidence::Evidence,
    recording::open::{Input, InputOptions},
    trace::perf::{self, PerfData, fit},
};

impl Input {
    /// What the file says of its clocks, and the file.
    pub(crate) fn perf_data(self) -> Result<(PerfData, File)> {
        let (place, stream) = (self.place(), self.into_stream()?);
        let (path, file) = (stream.path.clone(), stream.into_file()?);
        let data = perf::read(&file, path.as_deref(), &mut |_| Ok(())).at(|| place)?;
        Ok((data, file))
    }
}

/// The recording that goes with a perf.data file.
#[derive(Clone, Copy)]
pub struct Companion<'a> {
    pub path: &'a Path,
    pub options: &'a InputOptions,
    /// The CPU whose model is used, where the CPUs' counters are out of step.
    pub cpu: Option<u16>,
    /// Whether it is used even if it is of another machine or time.
    pub force: bool,
}

impl Companion<'_> {
    /// Fits the recording, and checks that it is of the same machine and time as `data`.
    pub fn evidence_for(&self, data: &PerfData) -> Result<Evidence> {
        let options = InputOptions {
            boot: None,
            ..self.options.clone()
        };
        let evidence = Input::open_with(&[self.path], &options)?.model()?.evidence;
        object(
            fit::mismatches(data, &evidence, self.cpu),
            self.force,
            &options.notes,
        )?;
        Ok(evidence)
    }
}

/// Fails if there are `objections` to a recording, unless `force` turns them into warnings.
pub fn object(objections: Vec<String>, force: bool, notes: &Notes) -> Result<()> {
    if !force && !objections.is_empty() {
        return Err(RequestError::UnsuitedRecording { objections }.into());
    }
    for objection in objections {
        notes.send(Note::UnsuitedRecording(objection));
    }
    Ok(())
}
