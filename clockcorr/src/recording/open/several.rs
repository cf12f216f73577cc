//! An input that is a folder or several recordings, and the choice of which of them to read.

use std::{
    io,
    path::{Path, PathBuf},
};

use tempfile::{NamedTempFile, TempPath};

use super::{InputOptions, Stream, kind_of_file};
use crate::{
    base::{
        Clock, Interval, Nanos, Note, Notes, Period, Result,
        error::{At, RequestError},
    },
    recording::{
        damage::Damage,
        excerpt::Excerpt,
        file::{NO_TEMPORARY_FILE, NamedFile},
        folder::{BootFiles, Catalog, WantedRange},
        input::Kind,
        observation::Observation,
    },
};

/// All the recordings of an input, by boot. Only their first observations have been read.
pub struct Recordings {
    name: String,
    pub catalog: Catalog,
    /// The recordings that were copied out of bundles and pipes.
    copies: Vec<TempPath>,
    notes: Notes,
}

/// The recordings that are to be read.
pub struct Chosen {
    pub name: String,
    files: BootFiles,
    /// The wall times to keep, if not all.
    during: Option<Interval<Nanos>>,
    _copies: Vec<TempPath>,
}

/// Copies the recording out of a bundle or a pipe. Returns `None` for a folder or any other file.
fn copy_of(path: &Path) -> Result<Option<TempPath>> {
    let kind = kind_of_file(path);
    if kind == Some(Kind::Log) {
        return Err(RequestError::LogAmongInputs(path.to_owned()).into());
    }
    if path.is_dir() || (path.is_file() && kind != Some(Kind::Bundle)) {
        return Ok(None);
    }
    let stream = Stream::new(NamedFile::open(path)?)?;
    if stream.kind != Kind::Recording {
        return Err(RequestError::NotARecording(path.to_owned()).into());
    }
    let mut copy = NamedTempFile::new().at(|| NO_TEMPORARY_FILE)?;
    io::copy(&mut stream.bytes(), &mut copy)?;
    Ok(Some(copy.into_temp_path()))
}

impl Recordings {
    pub fn open(paths: &[PathBuf], options: &InputOptions) -> Result<Self> {
        let (mut places, mut copies) = (Vec::new(), Vec::new());
        for path in paths {
            let copy = copy_of(path)?;
            places.push(copy.as_deref().unwrap_or(path).to_owned());
            copies.extend(copy);
        }
        let (mut catalog, notes) = (Catalog::of(&places)?, options.notes.clone());
        for error in catalog.skipped.drain(..) {
            notes.send(Note::LeftOut(error.into()));
        }
        if let Some(number) = options.boot {
            catalog.keep_boot(number)?;
        }
        let name = match paths {
            [only] => only.display().to_string(),
            _ => "the input".to_owned(),
        };
        Ok(Self {
            name,
            catalog,
            copies,
            notes,
        })
    }

    fn choose(self, files: BootFiles, during: Option<Interval<Nanos>>) -> Chosen {
        Chosen {
            name: self.name,
            files,
            during,
            _copies: self.copies,
        }
    }

    /// The files of one boot. If there are other boots, a note says which this is.
    fn take_boot(&self, index: usize) -> &BootFiles {
        let boots = self.catalog.boots.len();
        if boots > 1 {
            let (name, number) = (self.name.clone(), index + 1);
            self.notes.send(Note::OneBootOfRecordings {
                name,
                boots,
                number,
            });
        }
        &self.catalog.boots[index]
    }

    /// Chooses every file of the last boot.
    pub fn latest(self) -> Chosen {
        let files = self.take_boot(self.catalog.boots.len() - 1).clone();
        self.choose(files, None)
    }

    /// Chooses a period, in the last boot that has anything in it.
    pub fn during(self, period: &Period) -> Result<Chosen> {
        let during = period.resolve(|| self.wall_span())?;
        let wanted = WantedRange {
            clock: Clock::Realtime,
            first: during.min.0.into(),
            last: during.max.0.into(),
        };
        let mut index = self.catalog.boots.len() - 1;
        while index > 0 && !self.catalog.boots[index].may_hold(&[wanted])? {
            index -= 1;
        }
        let files = self.take_boot(index).during(wanted);
        Ok(self.choose(files, Some(during)))
    }

    /// The wall times from the first reading of the clocks to the last.
    pub fn wall_span(&self) -> Result<Interval<Nanos>> {
        let boots = &self.catalog.boots;
        match (boots[0].0[0].wall, boots[boots.len() - 1].last_wall_time()?) {
            (Some(first), Some(last)) => Ok(Interval::between(first, last)),
            _ => Err(RequestError::NoWallTimes {
                name: self.name.clone(),
            }
            .into()),
        }
    }
}

#[cfg(feature = "traces")]
impl Recordings {
    /// Chooses the files that the `wanted` values need.
    pub fn needed_for(self, wanted: &[Vec<WantedRange>]) -> Result<Chosen> {
        let files = self.catalog.boot_for(wanted)?.needed_for(wanted)?;
        Ok(self.choose(files, None))
    }

    /// Chooses every file of the boot that holds the `wanted` values.
    pub fn boot_of(self, wanted: &[Vec<WantedRange>]) -> Result<Chosen> {
        let files = self.catalog.boot_for(wanted)?.clone();
        Ok(self.choose(files, None))
    }
}

impl Chosen {
    pub fn read(&self, mut sink: impl FnMut(Observation)) -> Result<Option<Damage>> {
        let Some(during) = self.during else {
            return Ok(self.files.read(sink)?);
        };
        let mut excerpt = Excerpt::new(during);
        let damage = (self.files).read(|observation| excerpt.push(observation, &mut sink))?;
        if excerpt.is_empty() {
            let Interval {
                min: since,
                max: until,
            } = during;
            return Err(RequestError::NothingRecorded { since, until }.into());
        }
        Ok(damage.filter(|damage| excerpt.may_lack_something(damage)))
    }
}
