//! Reads traces, which are other tools' files of timestamped events, and copies them with their
//! timestamps converted to another clock. A *stamp* is a timestamp as the trace writes it.
//!
//! A [`Trace`] is read at least twice. [`Trace::open`] checks the whole file and finds the range of
//! its stamps. [`Trace::decide`] infers their clock from that range. Only then does a [`Timing`]
//! convert them, for [`Trace::rewrite`] or for [`merge`].

mod archive;
mod background;
mod chord;
mod chrome;
mod counts;
mod format;
mod group;
pub mod infer;
mod lines;
mod mark;
pub mod matching;
pub mod merge;
mod options;
pub mod parallel;
mod parts;
pub mod pcap;
pub mod perf;
pub mod perfetto;
mod recognise;
mod remainder;
pub mod selection;
#[cfg(feature = "internals")]
mod short_reads;
pub mod source;
pub mod stamp;
mod stamp_route;
mod stray;
mod survey;
pub mod timing;
pub mod wall_clock;
mod wall_pair;

use std::io::{self, Write};

use self::{
    format::{Format, Remainder},
    group::Decision,
    options::Given,
    parts::Parts,
    source::Source,
    survey::Survey,
    timing::{StampTraits, Target, Timing},
};
pub use self::{
    lines::{colour::uncoloured, dates::zone_named},
    options::{Locator, Options},
};
use crate::{
    base::{
        Clock, Interval, Nanos, Result, Span,
        arithmetic::saturate,
        error::{At, Place, TraceError},
        units,
    },
    conversion::Accuracy,
    evidence::{BootLogs, Evidence, network::Origin},
};

/// A trace whose format is known, and which has been read to its end without an error.
pub struct Trace {
    source: Source,
    format: Box<dyn Format>,
    survey: Survey,
    stated_offset: Option<Span>,
    /// The boot that is read, counted from one, if the trace is a kernel log of several boots.
    pub boot: Option<usize>,
}

impl Trace {
    /// Recognises the format, and makes the first pass over the file.
    pub fn open(source: &Source, options: &Options) -> Result<Self> {
        Self::read(source, options).at(|| Place::Input(source.name().to_owned()))
    }

    fn read(source: &Source, options: &Options) -> Result<Self> {
        let mut format = recognise::recognise(source, options, None)?;
        let mut boot = None;
        if format.is_kernel_log()
            && let boots @ 2.. = BootLogs::default().read(source.reader()?, None)?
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
        let is_for_dates =
            options.format.is_some() || options.zone.is_some() || options.year.is_some();
        if is_for_dates && !format.reads_dates() {
            let format = format.info().name;
            return Err(TraceError::NoDatesToRead { format }.into());
        }
        let mut survey = Survey::of(format.as_ref(), source)?;
        for group in &mut survey.groups {
            group.offset = options.offset.unwrap_or(Span::ZERO);
        }
        Ok(Self {
            source: source.clone(),
            survey,
            format,
            stated_offset: options.offset,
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

    pub fn remainder(&self) -> &Remainder {
        &self.survey.remainder
    }

    pub fn is_rank(&self) -> bool {
        self.format.as_rank().is_some()
    }

    /// The name of its host, if it is a rank that gives one.
    pub fn host(&self) -> Option<&str> {
        self.format.as_rank()?.0.host.as_deref()
    }

    /// See [`Format::chord`].
    pub fn chord(&self) -> Option<Interval<Nanos>> {
        self.format.chord()
    }

    /// How far its times can be from the wall clock of this recording, for lying on a chord of it.
    pub fn chord_error(&self, evidence: &Evidence) -> Accuracy {
        (self.chord()).map_or(Accuracy::EXACT, |span| {
            chord::error(evidence, Clock::Realtime, span)
        })
    }

    /// How far its times can be from those of `other`, if both lie on chords of one clock.
    pub fn chord_distance(&self, other: &Self) -> Accuracy {
        let both = self
            .chord()
            .zip(other.chord())
            .filter(|_| !std::ptr::eq(self, other));
        both.map_or(Accuracy::EXACT, |(own, other)| chord::distance(own, other))
    }

    pub fn has_packets_in_order_of_capture(&self) -> bool {
        self.format
            .as_capture()
            .is_some_and(pcap::Capture::has_one_interface)
    }

    pub fn assumptions(&self) -> Vec<String> {
        let mut all = self.format.assumptions();
        all.extend(self.stated_offset.map(|own| {
            format!(
                "its offset= of {} was taken to be exact",
                units::signed(&units::ns(own))
            )
        }));
        all
    }

    pub fn other_times(&self) -> &[String] {
        self.format.other_times()
    }

    pub fn extensions(&self) -> &'static [&'static str] {
        self.format.extensions()
    }

    /// The wall times of a trace for which a year or a day was supplied.
    pub fn supplied_span(&self) -> Option<Interval<Nanos>> {
        let group = &self.survey.groups[0];
        let [first, last] =
            [group.least, group.greatest].map(|number| Nanos(saturate(number.billionths())));
        (self.format.lacks_year_or_day()).then(|| Interval::between(first, last))
    }

    /// Whether the format is binary, so that a copy should not go to a terminal.
    pub fn is_binary(&self) -> bool {
        self.format.info().is_binary()
    }

    /// Whether its stamps are dates or times of day in text.
    pub fn has_dates(&self) -> bool {
        self.format.reads_dates()
    }

    pub fn can_hold_dates(&self) -> bool {
        self.format.can_hold_dates()
    }

    /// Returns the source and the chosen boot if the trace is a kernel log, unless the user says
    /// that it is on a clock other than the kernel log's own (as a retimed copy is).
    pub fn as_kernel_log(&self, given: Given) -> Option<(Source, Option<usize>)> {
        let has_own_times = given.clock.is_none_or(|clock| clock == Clock::Perf);
        (self.format.is_kernel_log() && has_own_times).then(|| (self.source.clone(), self.boot))
    }

    /// Copies the trace to `sink`, with each stamp converted by `timing`.
    pub fn rewrite(&self, timing: &mut Timing, sink: &mut dyn Write) -> Result<()> {
        let parts = Parts::of(self.format.as_ref(), &self.source)?;
        let written = match parts.filter(|_| self.survey.is_in_parts) {
            Some(parts) => self.rewrite_parts(&parts, timing, sink),
            None => background::write(sink, |sink| self.format.rewrite(&self.source, timing, sink)),
        };
        written.at(|| Place::Input(self.name().to_owned()))
    }

    /// Rewrites the parts on several threads, and writes the results in order.
    fn rewrite_parts(
        &self,
        parts: &Parts,
        timing: &mut Timing,
        sink: &mut dyn Write,
    ) -> Result<()> {
        let template = timing.clone();
        parts.map_in_parallel(
            |part, copy| {
                let mut own = template.clone();
                self.format
                    .rewrite(part, &mut own, copy)
                    .map(|()| own.tally)
            },
            |result, copy| match result {
                Ok(tally) => {
                    timing.tally.add(tally);
                    Ok(sink.write_all(copy)?)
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

/// What the other traces of a job mean for the conversion of one.
#[derive(Clone, Copy)]
pub struct TraceContext {
    /// Its index among them.
    pub index: usize,
    /// The span of the chord by which its times stray from its machine's clock, if they do. See [`Format::chord`].
    pub chord: Option<Interval<Nanos>>,
    /// Any further error of its times.
    pub error: Accuracy,
}

// These are here so that `timing`, which every format imports, imports no format in turn.
impl Timing {
    /// Prepares to convert the stamps of `trace`, which comes from the machine `origin`.
    pub fn new(
        trace: &Trace,
        decisions: &[Decision],
        context: TraceContext,
        origin: Origin,
        target: Target,
    ) -> Result<Self> {
        let traits = StampTraits {
            error: Accuracy::new(trace.format.claim(), 0).plus(context.error),
            offset: trace.survey.groups[0].offset,
            index: context.index,
            chord: context.chord,
            unit: trace.format.info().unit,
            is_binary: trace.is_binary(),
            is_kernel_log: trace.format.is_kernel_log(),
        };
        Self::for_stamps(traits, decisions, origin, target)
    }

    /// Returns `MACHINE:TRACE` if there are several machines and its own has a name, and otherwise the trace's name.
    pub fn label_of(&self, trace: &Trace) -> String {
        match &self.machine {
            Some(machine) if ![trace.name(), ""].contains(&&machine.name[..]) => {
                format!("{}:{}", machine.name, trace.name())
            }
            _ => trace.name().to_owned(),
        }
    }
}
