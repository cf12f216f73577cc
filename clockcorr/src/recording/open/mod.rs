//! Opens any input, and reads it as a stream of observations. `api/input.rs` analyses that stream.

mod several;
mod stream;

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use self::several::Chosen;
pub(crate) use self::{several::Recordings, stream::Stream};
#[cfg(feature = "traces")]
use super::folder::WantedRange;
use super::{
    damage::Damage,
    file::{NamedFile, perf_head_in},
    input::{self, Kind},
    observation::Observation,
    pairs::TableOptions,
};
use crate::base::{
    Clock, Error, Notes, Period, ReadError, Result,
    error::{At, FolderError, Place, RequestError},
};

/// How to read an [`Input`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct InputOptions {
    /// What a pairs table does not say of itself.
    pub table: TableOptions,
    /// Which boot to read of a folder or a saved log that has several, counted from 1. The default is the
    /// one that holds the times in question, or else the last.
    pub boot: Option<usize>,
    /// The part of the recordings to read.
    pub period: Period,
    /// Where warnings and notes go.
    pub notes: Notes,
}

/// A recording, a folder of recordings, a bundle, a pairs table, or a saved kernel log or journal. Its kind
/// is recognised from its content.
///
/// ```
/// use clockcorr::{Input, InputOptions, Notes, Verdict};
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("gpu.csv");
/// # let rows = (0..100).map(|ms| format!("{},{},{}\n", ms * 25_000, ms * 1_000_000, ms * 1_000_000 + 60));
/// # std::fs::write(&path, format!("counter,before_ns,after_ns\n{}", rows.collect::<String>()))?;
///
/// let mut options = InputOptions::default();
/// options.table.counter_hz = Some(25e6);
/// options.notes = Notes::to(|note| eprintln!("{note}"));
/// let report = Input::open_with(&[path], &options)?.report()?;
/// assert_eq!(report.verdict, Verdict::Pass);
/// # Ok::<(), clockcorr::Error>(())
/// ```
pub struct Input {
    pub(crate) content: Content,
    pub(crate) options: InputOptions,
}

pub(crate) enum Content {
    Single(Stream),
    Several(Chosen),
}

impl Input {
    /// Opens a file or a folder with the default options. The path `-` is standard input.
    ///
    /// # Errors
    /// If it cannot be read, or is a folder without recordings.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(&[path], &InputOptions::default())
    }

    /// Opens one input, or several recordings of one boot as if they were one.
    ///
    /// # Errors
    /// As for [`Self::open`], and if the options choose a boot or a period that the input lacks.
    pub fn open_with(paths: &[impl AsRef<Path>], options: &InputOptions) -> Result<Self> {
        Self::open_choosing(paths, options, |recordings| Ok(recordings.latest()))
    }

    /// Where there are several recordings, `choose` says which of them to read, unless a period does.
    pub(crate) fn open_choosing(
        paths: &[impl AsRef<Path>],
        options: &InputOptions,
        choose: impl FnOnce(Recordings) -> Result<Chosen>,
    ) -> Result<Self> {
        options.table.check()?;
        let paths: Vec<PathBuf> = paths.iter().map(|path| path.as_ref().to_owned()).collect();
        let content = match &paths[..] {
            [] => return Err(RequestError::NoInput.into()),
            _ if options.period.is_limited() => {
                let recordings = recordings_of(&paths, options, RequestError::PeriodOfOther)?;
                Content::Several(recordings.during(&options.period)?)
            }
            [only] if is_one_stream(only, options) => {
                Content::Single(Stream::new(NamedFile::open(only)?)?)
            }
            [_] => Content::Several(choose(recordings_of(
                &paths,
                options,
                RequestError::BootOfOther,
            )?)?),
            _ => Content::Several(choose(Recordings::open(&paths, options)?)?),
        };
        let options = options.clone();
        Ok(Self { content, options })
    }

    pub(crate) fn name(&self) -> &str {
        match &self.content {
            Content::Single(stream) => &stream.name,
            Content::Several(chosen) => &chosen.name,
        }
    }

    pub(crate) fn place(&self) -> Place {
        Place::Input(self.name().to_owned())
    }

    /// Passes each observation to `sink`. Returns what is wrong with the input, if only a part of it could
    /// be read.
    pub(crate) fn read(&self, sink: impl FnMut(Observation)) -> Result<Option<Damage>> {
        let table = &self.options.table;
        // Any word can be the name of a server, but a table has no servers.
        if let Some(clock) = table.clock {
            clock.to_string().parse::<Clock>()?;
        }
        match &self.content {
            Content::Single(stream) => {
                let damage = input::read(stream.bytes(), table, sink).at(|| self.place())?;
                Ok(if stream.is_being_written {
                    damage.map(Damage::while_being_written)
                } else {
                    damage
                })
            }
            Content::Several(_) if table.describes_a_table() => {
                Err(ReadError::TableOptionsOnRecording).at(|| self.place())
            }
            Content::Several(chosen) => chosen.read(sink),
        }
    }
}

#[cfg(feature = "traces")]
impl Input {
    /// Opens no more recordings than the `wanted` values need. Each element of that lists the clocks and
    /// ranges that one set of values may be on.
    pub(crate) fn open_for(
        paths: &[impl AsRef<Path>],
        options: &InputOptions,
        wanted: &[Vec<WantedRange>],
    ) -> Result<Self> {
        Self::open_choosing(paths, options, |recordings| recordings.needed_for(wanted))
    }

    pub(crate) fn kind(&self) -> Kind {
        match &self.content {
            Content::Single(stream) => stream.kind,
            Content::Several(_) => Kind::Recording,
        }
    }

    /// Drops the options that describe a table, unless this input is one. That is for a job of several
    /// inputs, which share their options.
    pub(crate) fn with_own_options(mut self) -> Self {
        if self.kind() != Kind::Table {
            self.options.table = self.options.table.for_a_recording();
        }
        self
    }

    /// The input as one file, unless it is several.
    pub(crate) fn into_stream(self) -> Result<Stream> {
        match self.content {
            Content::Single(stream) => Ok(stream),
            Content::Several(chosen) => Err(RequestError::NotOneFile { name: chosen.name }.into()),
        }
    }
}

/// Opens recordings, to choose a part of them. `refusal` gives the error for a file of another kind.
fn recordings_of(
    paths: &[PathBuf],
    options: &InputOptions,
    refusal: fn(PathBuf) -> RequestError,
) -> Result<Recordings> {
    Recordings::open(paths, options).map_err(|error| match error {
        Error::Folder(FolderError::NotARecording(path))
        | Error::Request(RequestError::NotARecording(path)) => refusal(path).into(),
        other => other,
    })
}

/// Whether an input can be read as it comes, with no choice to be made among recordings.
fn is_one_stream(path: &Path, options: &InputOptions) -> bool {
    let is_folder = path.is_dir() && perf_head_in(path).is_none();
    !is_folder && (options.boot.is_none() || kind_of_file(path) == Some(Kind::Log))
}

/// What a plain file holds. It is `None` for a pipe, whose bytes would be lost by looking.
pub(crate) fn kind_of_file(path: &Path) -> Option<Kind> {
    if !path.is_file() {
        return None;
    }
    Some(input::recognise(&mut File::open(path).ok()?).ok()?.0)
}
