//! Works out the `TIME_CONV` record that `perf inject` puts into a perf.data file. That record is one
//! straight line from the counter to the clock of the file's samples.

use std::{fs::File, io::Write};

use super::perf::{Companion, object};
use crate::{
    base::{
        Clock, Result,
        error::{At, Place, RequestError},
        units,
    },
    conversion::Triple,
    recording::open::Input,
    trace::perf::{self, PerfData},
};

pub struct Injection {
    pub data: PerfData,
    pub clock: Clock,
    pub line: Triple,
    /// A sentence on how far the line can be wrong over the file's time span.
    pub accuracy: String,
    file: File,
}

impl Injection {
    pub fn prepare(input: Input, recording: Companion) -> Result<Self> {
        let (data, file) = input.perf_data()?;
        let clock = data.clock()?;
        let converter = recording
            .evidence_for(&data)?
            .converter(clock, recording.cpu);
        let converter = converter
            .at(|| Place::Input(format!("the file's samples are on the {clock} clock")))?;

        let fitted = data.span.and_then(|span| perf::one_line(&converter, span));
        if let Some((span, (line, error))) = data.span.zip(fitted) {
            let caveat = if perf::is_recorded(&converter, span) {
                ""
            } else {
                ", if the clock held steady beyond the recording"
            };
            let length = units::ns(span.width());
            let accuracy =
                format!("Over the file's {length}, this one line converts {error}{caveat}.");
            return Ok(Self {
                data,
                clock,
                line,
                accuracy,
                file,
            });
        }
        let objection = match data.span {
            Some(_) => format!(
                "{clock} or the counter jumps within the file's span, and perf takes only one line"
            ),
            None => "the file has no timestamps to match it by".to_owned(),
        };
        object(vec![objection], recording.force, &recording.options.notes)?;
        let longest = converter.pieces().max_by_key(|piece| piece.during.width());
        Ok(Self {
            data,
            clock,
            line: longest.ok_or(RequestError::NoModel)?.triple().0,
            accuracy: "This is the recording's longest segment; its error over the file's span is unknown."
                .to_owned(),
            file,
        })
    }

    /// Copies the file, with the new record.
    pub fn write(&self, mut sink: &mut dyn Write) -> Result<()> {
        perf::inject(&self.file, &self.data, self.line, &mut sink)
    }
}
