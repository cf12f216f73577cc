//! Other tools' files: what they say about time, and copies of them with other times.
//!
//! A [`Trace`] is read at least twice. The first pass checks all of it and finds the range of its
//! stamps, from which its clock is inferred. Only then is anything converted or written.

mod chrome;
mod format;
mod group;
pub mod infer;
mod lines;
pub mod merge;
mod options;
mod parts;
mod pcap;
pub mod perf;
pub mod perfetto;
mod recognise;
pub mod source;
pub mod stamp;
mod stamp_route;
mod stray;
mod survey;
pub mod timing;

use std::io::{self, Write};

pub use self::options::{Locator, Options};
use self::{
    format::{Format, Remainder},
    group::Decision,
    options::Given,
    parts::{PART_BYTES, Parts},
    source::Source,
    survey::Survey,
    timing::{StampTraits, Target, Timing},
};
use crate::{
    base::{
        Clock, Error, Result,
        error::{At, Place, TraceError},
    },
    evidence::{Testimony, network::Origin},
};

/// A trace that has been read once, and found whole.
pub struct Trace {
    source: Source,
    format: Box<dyn Format>,
    survey: Survey,
    /// Of a kernel log of several boots, the one that is read.
    pub boot: Option<usize>,
}

impl Trace {
    pub fn open(source: &Source, options: &Options) -> Result<Self> {
        Self::read(source, options).at(|| Place::Input(source.name().to_owned()))
    }

    fn read(source: &Source, options: &Options) -> Result<Self> {
        let mut format = recognise::recognise(source, options, None)?;
        let mut boot = None;
        if format.is_kernel_log()
            && let boots @ 2.. = Testimony::default().read(source.reader()?, None)?
        {
            let chosen = options.boot.unwrap_or(boots);
            if !(1..=boots).contains(&chosen) {
                return Err(TraceError::NoSuchBoot {
                    boot: chosen,
                    boots,
                }
                .into());
            }
            boot = Some(chosen);
            format = recognise::recognise(source, options, boot)?;
        }
        Ok(Self {
            source: source.clone(),
            survey: Survey::of(format.as_ref(), source)?,
            format,
            boot,
        })
    }

    pub fn name(&self) -> &str {
        self.source.name()
    }

    pub fn format_name(&self) -> &'static str {
        self.format.info().name
    }

    pub fn events(&self) -> u64 {
        self.survey.events
    }

    pub fn remainder(&self) -> Remainder {
        self.survey.remainder
    }

    /// Whether a copy of it is not for a terminal.
    pub fn is_binary(&self) -> bool {
        self.format.info().is_binary()
    }

    pub fn can_hold_dates(&self) -> bool {
        self.format.can_hold_dates()
    }

    /// Its bytes and its boot, if it is a kernel log with that log's own times.
    pub fn as_kernel_log(&self, given: Given) -> Option<(Source, Option<usize>)> {
        let has_own_times = given.clock.is_none_or(|clock| clock == Clock::Perf);
        (self.format.is_kernel_log() && has_own_times).then(|| (self.source.clone(), self.boot))
    }

    /// Writes it again, with other times.
    pub fn rewrite(&self, timing: &mut Timing, sink: &mut dyn Write) -> Result<()> {
        let written = Parts::of(self.format.as_ref(), &self.source).and_then(|parts| match parts {
            Some(parts) => self.rewrite_parts(&parts, timing, sink),
            None => self.format.rewrite(&self.source, timing, sink),
        });
        written.at(|| Place::Input(self.name().to_owned()))
    }

    fn rewrite_parts(
        &self,
        parts: &Parts,
        timing: &mut Timing,
        sink: &mut dyn Write,
    ) -> Result<()> {
        let unused = timing.clone();
        parts.map_in_parallel(
            |part| {
                let mut own = unused.clone();
                let mut copy = Vec::with_capacity((2 * PART_BYTES).try_into().unwrap_or(0));
                self.format.rewrite(part, &mut own, &mut copy)?;
                Ok::<_, Error>((copy, own.tally))
            },
            |result| match result {
                Ok((copy, tally)) => {
                    timing.tally.add(tally);
                    Ok(sink.write_all(&copy)?)
                }
                // Only a pass from the start can say in which line the fault is.
                Err(error) => self
                    .format
                    .rewrite(&self.source, timing, &mut io::sink())
                    .and(Err(error)),
            },
        )
    }
}

// These are here so that `timing`, which every format imports, imports no format in turn.
impl Timing {
    pub fn new(
        trace: &Trace,
        decisions: &[Decision],
        origin: Origin,
        target: Target,
    ) -> Result<Self> {
        let traits = StampTraits {
            claim: trace.format.claim(),
            unit: trace.format.info().unit,
            is_binary: trace.is_binary(),
            is_kernel_log: trace.format.is_kernel_log(),
        };
        Self::for_stamps(traits, decisions, origin, target)
    }

    /// The trace's name, after its machine's if there are several.
    pub fn label_of(&self, trace: &Trace) -> String {
        match &self.machine {
            Some(machine) => format!("{}:{}", machine.name, trace.name()),
            None => trace.name().to_owned(),
        }
    }
}
