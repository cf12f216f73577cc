//! The INPUT that most commands take.

use std::{
    fs::File,
    io::{self, Read, Seek},
    os::fd::AsFd,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};

use super::{
    recordings::{Chosen, Recordings},
    values,
};
use crate::{
    api::model::Model,
    base::{Clock, TimeUnit, error::ReadError, units},
    conversion::Claim,
    evidence::{Analyzer, Evidence, Testimony, fit::Detail},
    recording::{
        bundle,
        damage::{self, Damage, DamageKind},
        file::temporary,
        input::{self, Kind},
        mcap::Writer,
        observation::Observation,
        pairs::TableOptions,
    },
    trace::perf::{self, PerfData},
};

#[derive(clap::Args)]
pub struct InputArguments {
    /// A recording, a folder of them, a bundle or a pairs table; - for standard input
    #[arg(value_name = "INPUT")]
    pub path: PathBuf,
    #[command(flatten)]
    pub table: TableArguments,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Pairs tables")]
pub struct TableArguments {
    /// The clock of the table's times [default: monotonic]
    #[arg(long, value_parser = Clock::named)]
    pub clock: Option<Clock>,
    /// The width at which the table's counter wraps
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(8..=64))]
    counter_bits: Option<u8>,
    /// The value at which the table's counter wraps to zero, where that is no power of two
    #[arg(long, value_name = "N", conflicts_with = "counter_bits", value_parser = values::wrap)]
    counter_wrap: Option<u64>,
    /// The counter's declared frequency, to measure drift from
    #[arg(long, value_name = "HZ", value_parser = values::frequency)]
    counter_hz: Option<f64>,
    /// The heading of the counter's column [default: counter]
    #[arg(long, value_name = "NAME", value_parser = values::heading)]
    counter_column: Option<String>,
    /// The heading of the column of times [default: time_ns]
    #[arg(long, value_name = "NAME", value_parser = values::heading)]
    #[expect(clippy::doc_markdown, reason = "this is the help text")]
    time_column: Option<String>,
    /// The unit of the table's times [default: the one that ends --time-column, else ns]
    #[arg(long, value_enum, value_name = "UNIT")]
    time_unit: Option<TimeUnit>,
    /// The most that a clock's rate varies from one sample to the next, in ppm, for a clock whose
    /// limit the kernel does not state [default: what the samples show]
    #[arg(long, value_name = "PPM", value_parser = values::ppm, help_heading = None)]
    max_wander: Option<f64>,
}

impl TableArguments {
    pub fn options(&self) -> TableOptions {
        TableOptions {
            clock: self.clock,
            counter_bits: self.counter_bits,
            counter_hz: self.counter_hz,
            counter_wrap: self.counter_wrap,
            counter_column: self.counter_column.clone(),
            time_column: self.time_column.clone(),
            time_unit: self.time_unit,
            max_wander_ppm: self.max_wander,
        }
    }
}

pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

/// An open input. A bundle counts as the recording in it.
pub struct Input {
    name: String,
    pub kind: Kind,
    content: Content,
    /// Of a saved log, counted from one. `None` for the last.
    boot: Option<usize>,
}

enum Content {
    Single(Stream),
    Several(Chosen),
}

/// A file or a pipe whose kind is known.
struct Stream {
    path: Option<PathBuf>,
    /// What has been read of `file` so far.
    start: Vec<u8>,
    file: File,
    is_being_written: bool,
}

impl Stream {
    /// As a file at its start. A pipe is copied to a temporary one.
    fn seekable(mut self) -> Result<File> {
        if self.file.stream_position().ok() != Some(self.start.len() as u64) {
            let mut copy = temporary()?;
            io::copy(&mut self.start.chain(&self.file), &mut copy).context("cannot copy it")?;
            self.file = copy;
        }
        self.file.rewind()?;
        Ok(self.file)
    }

    fn read(
        &self,
        options: &TableOptions,
        sink: impl FnMut(Observation),
    ) -> Result<Option<Damage>, ReadError> {
        let damage = input::read(self.start.chain(&self.file), options, sink)?;
        if self.is_being_written {
            return Ok(damage.map(Damage::while_being_written));
        }
        Ok(damage)
    }
}

/// What a file holds, if it can be read.
pub fn kind_of(path: &Path) -> Option<Kind> {
    Some(input::recognise(&mut File::open(path).ok()?).ok()?.0)
}

/// Whether it is a folder, and none that perf wrote.
pub fn is_folder_of_recordings(path: &Path) -> bool {
    path.is_dir() && crate::recording::file::perf_head_in(path).is_none()
}

impl Input {
    /// Of a folder with several boots, the latest.
    pub fn open(path: &Path) -> Result<Self> {
        if is_folder_of_recordings(path) {
            return Ok(Recordings::open(&[path.to_owned()], None)?.latest());
        }
        let head = crate::recording::file::perf_head_in(path);
        let (name, file) = if is_standard_stream(path) {
            (
                "standard input".to_owned(),
                io::stdin().as_fd().try_clone_to_owned().map(File::from),
            )
        } else {
            (
                path.display().to_string(),
                File::open(head.as_deref().unwrap_or(path)),
            )
        };
        let file = file.with_context(|| format!("cannot open {name}"))?;
        let source = Self::of(name, Some(head.unwrap_or(path.to_owned())), file)?;
        if source.kind != Kind::Bundle {
            return Ok(source);
        }
        let (name, mut recording) = (source.name.clone(), temporary()?);
        bundle::extract(source.seekable()?, &mut recording).with_context(|| name.clone())?;
        recording.rewind()?;
        Self::of(name, None, recording)
    }

    fn of(name: String, path: Option<PathBuf>, mut file: File) -> Result<Self> {
        let (kind, start) =
            input::recognise(&mut file).with_context(|| format!("cannot read {name}"))?;
        let stream = Stream {
            path,
            start,
            is_being_written: kind == Kind::Recording && damage::is_being_written(&file),
            file,
        };
        Ok(Self {
            name,
            kind,
            content: Content::Single(stream),
            boot: None,
        })
    }

    pub fn several(name: String, chosen: Chosen) -> Self {
        Self {
            name,
            kind: Kind::Recording,
            content: Content::Several(chosen),
            boot: None,
        }
    }

    /// `None` unless it is a saved log.
    pub fn boot_of_log(paths: &[PathBuf], boot: Option<usize>) -> Result<Option<Self>> {
        let [only] = paths else { return Ok(None) };
        let is_log = only.is_file() && kind_of(only) == Some(Kind::Log);
        is_log
            .then(|| {
                Ok(Self {
                    boot,
                    ..Self::open(only)?
                })
            })
            .transpose()
    }

    fn log(&self, stream: &Stream) -> Result<Evidence> {
        let (name, mut testimony) = (&self.name, Testimony::default());
        let boots = testimony.read(stream.start.chain(&stream.file), self.boot);
        let boots = boots.with_context(|| name.clone())?;
        match self.boot {
            Some(boot) if !(1..=boots).contains(&boot) => {
                bail!(
                    "{name} has no boot {boot}: it is of {}",
                    units::plural(boots as u64, "boot")
                )
            }
            None if boots > 1 => super::tell(format_args!(
                "note: {name} is of {boots} boots, and this is the last; --boot 1 is the first"
            )),
            _ => {}
        }
        Ok(Evidence::of_log(testimony))
    }

    /// The input as one file, at its start.
    pub fn seekable(self) -> Result<File> {
        match self.content {
            Content::Single(stream) => stream.seekable().context(self.name),
            Content::Several(_) => bail!("{} is a folder of recordings", self.name),
        }
    }

    fn read(
        &self,
        options: &TableOptions,
        sink: impl FnMut(Observation),
    ) -> Result<Option<Damage>> {
        // A table names no servers, so an unknown word is a slip.
        if let Some(clock) = options.clock {
            clock.to_string().parse::<Clock>()?;
        }
        match &self.content {
            Content::Single(stream) => stream
                .read(options, sink)
                .with_context(|| self.name.clone()),
            Content::Several(_) if options.describes_a_table() => {
                Err(ReadError::TableOptionsOnRecording).with_context(|| self.name.clone())
            }
            Content::Several(chosen) => chosen.read(sink),
        }
    }

    /// For commands whose output has no place to say so.
    fn warn_of(&self, damage: Option<&Damage>) {
        if let Some(damage) = damage {
            super::tell(format_args!(
                "warning: {} is incomplete: {damage}",
                self.name
            ));
        }
    }

    /// Passes each observation to `sink`, until that fails. Returns what is wrong with the input.
    pub fn observations(
        self,
        options: &TableOptions,
        mut sink: impl FnMut(Observation) -> io::Result<()>,
    ) -> Result<Option<Damage>> {
        let mut written = Ok(());
        let damage = self.read(options, |observation| {
            if written.is_ok() {
                written = sink(observation);
            }
        })?;
        self.warn_of(damage.as_ref());
        written?;
        Ok(damage)
    }

    fn evidence(&self, options: &TableOptions, detail: Detail) -> Result<Evidence> {
        if let Content::Single(stream) = &self.content
            && self.kind == Kind::Log
            && !options.describes_a_table()
        {
            return self.log(stream);
        }
        let analyzer = Analyzer::new(detail).with_max_wander(options.max_wander_ppm);
        let evidence = analyzer.run(|sink| self.read(options, sink))?;
        evidence.unless_refuted().with_context(|| self.name.clone())
    }

    pub fn analyze(self, options: &TableOptions) -> Result<Evidence> {
        self.evidence(options, Detail::Summary)
    }

    pub fn model(self, options: &TableOptions) -> Result<Model> {
        let model = Model {
            evidence: self.evidence(options, Detail::Pieces)?,
        };
        self.warn_of(model.evidence.damage.as_ref());
        if model.evidence.start.host.time_namespace.is_some() {
            super::tell(format_args!(
                "note: {} was recorded in a time namespace, and its clocks are those outside it",
                self.name
            ));
        }
        match model.evidence.claim() {
            Claim::Bound => {}
            Claim::Estimate => super::tell(format_args!(
                "note: {} has no brackets, so its times are estimates and have no bound",
                self.name
            )),
            Claim::Nothing => super::tell(format_args!(
                "note: {} has no brackets and too few rows for estimates, so no bound is known",
                self.name
            )),
        }
        Ok(model)
    }

    pub fn perf_data(self) -> Result<(PerfData, File)> {
        let name = self.name.clone();
        let path = match &self.content {
            Content::Single(stream) => stream.path.clone(),
            Content::Several(_) => None,
        };
        let file = self.seekable()?;
        let data = perf::read(&file, path.as_deref(), &mut |_| Ok(()));
        Ok((data.context(name)?, file))
    }

    /// The evidence, and the input as a recording: byte for byte if it is a finished one.
    pub fn with_recording(self, options: &TableOptions) -> Result<(Evidence, File)> {
        let name = self.name.clone();
        let is_finished =
            matches!(&self.content, Content::Single(stream) if !stream.is_being_written);
        let (mut file, options) = if self.kind == Kind::Recording && is_finished {
            (self.seekable()?, options.clone())
        } else {
            let file = temporary()?;
            let mut writer = Writer::new(io::BufWriter::new(&file))?;
            let mut missing_end = None;
            let damage = self.observations(options, |observation| {
                match &observation {
                    Observation::Poll(poll) => missing_end = Some(poll.at),
                    Observation::End { .. } => missing_end = None,
                    _ => {}
                }
                writer.write(&observation)
            })?;
            // A copy of what is intact must not pass for a whole recording.
            if let Some(damage) = damage.filter(|damage| damage.kind != DamageKind::InProgress) {
                writer.write(&Observation::Damage(damage))?;
            }
            if let Some(at) = missing_end {
                writer.write(&Observation::End { at })?;
            }
            writer.finish()?;
            (file, options.for_a_recording())
        };
        file.rewind()?;
        let evidence = Evidence::read(&file, &options, Detail::Summary).context(name)?;
        file.rewind()?;
        Ok((evidence, file))
    }
}
