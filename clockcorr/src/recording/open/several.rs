//! An INPUT that is a folder or several files, and the choice of what to read of it.

use std::{
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use tempfile::{NamedTempFile, TempPath};

use super::{
    advice,
    input::{self, Input},
    period::Period,
    tell,
};
use crate::{
    base::{Clock, Interval, Nanos, timestamp::local_date},
    recording::{
        damage::Damage,
        excerpt::Excerpt,
        folder::{BootFiles, Catalog, Wanted},
        input::Kind,
        observation::Observation,
    },
};

#[derive(clap::Args)]
pub struct BootArgument {
    /// Of a folder or a saved log with several boots, this one; they are numbered from 1, as in `list`
    #[arg(long, value_name = "N")]
    pub boot: Option<usize>,
}

pub struct Recordings {
    name: String,
    pub catalog: Catalog,
    /// The recordings that came out of bundles and pipes.
    copies: Vec<TempPath>,
}

/// The files to read, and the wall times to keep of them.
pub struct Chosen {
    files: BootFiles,
    during: Option<Interval<Nanos>>,
    _copies: Vec<TempPath>,
}

/// Whether one INPUT can be read as it comes.
pub fn is_single(paths: &[PathBuf]) -> bool {
    matches!(paths, [only] if !input::is_folder_of_recordings(only))
}

/// The input, with no more files than the values need. Each set of values is given in every
/// reading that it may have.
pub fn open_for(paths: &[PathBuf], boot: Option<usize>, sets: &[Vec<Wanted>]) -> Result<Input> {
    if is_single(paths) && boot.is_none() {
        return Input::open(&paths[0]);
    }
    if let Some(log) = Input::boot_of_log(paths, boot)? {
        return Ok(log);
    }
    Recordings::open(paths, boot)?.needed_for(sets)
}

/// A copy of the recording in a bundle or a pipe. `None` for a file that is one.
fn copy_of(path: &Path) -> Result<Option<TempPath>> {
    if path.is_file() && input::kind_of(path) == Some(Kind::Log) {
        bail!(
            "{} is a saved log, which must be the only INPUT and be read whole",
            path.display()
        );
    }
    if path.is_dir() || (path.is_file() && input::kind_of(path) != Some(Kind::Bundle)) {
        return Ok(None);
    }
    let source = Input::open(path)?;
    if source.kind != Kind::Recording {
        bail!("{} is no recording", path.display());
    }
    let mut copy =
        NamedTempFile::new().context("cannot make a temporary file; TMPDIR says where")?;
    io::copy(&mut source.seekable()?, &mut copy)?;
    Ok(Some(copy.into_temp_path()))
}

impl Recordings {
    pub fn open(paths: &[PathBuf], boot: Option<usize>) -> Result<Self> {
        let (mut places, mut copies) = (Vec::new(), Vec::new());
        for path in paths {
            let copy = copy_of(path)?;
            places.push(copy.as_deref().unwrap_or(path).to_owned());
            copies.extend(copy);
        }
        let mut catalog = Catalog::of(&places)?;
        for error in catalog.skipped.drain(..) {
            tell(format_args!(
                "warning: left out: {}",
                advice::explain(&error.into())
            ));
        }
        if let Some(number) = boot {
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
        })
    }

    fn into_input(self, files: BootFiles, during: Option<Interval<Nanos>>) -> Input {
        let chosen = Chosen {
            files,
            during,
            _copies: self.copies,
        };
        Input::several(self.name, chosen)
    }

    /// Says which it is, if there was a choice.
    fn take_boot(&self, index: usize) -> &BootFiles {
        let boots = self.catalog.boots.len();
        if boots > 1 {
            tell(format_args!(
                "note: {} is of {boots} boots, and this is boot {}; `clockcorr list` shows them all",
                self.name,
                index + 1
            ));
        }
        &self.catalog.boots[index]
    }

    pub fn latest(self) -> Input {
        let files = self.take_boot(self.catalog.boots.len() - 1).clone();
        self.into_input(files, None)
    }

    /// As for [`open_for`].
    pub fn needed_for(self, sets: &[Vec<Wanted>]) -> Result<Input> {
        let files = self.catalog.boot_for(sets)?.needed_for(sets)?;
        Ok(self.into_input(files, None))
    }

    /// Every file of the boot that holds the values.
    pub fn boot_of(self, sets: &[Vec<Wanted>]) -> Result<Input> {
        let files = self.catalog.boot_for(sets)?.clone();
        Ok(self.into_input(files, None))
    }

    /// From the wall time of the first poll to that of the last.
    pub fn wall_span(&self) -> Result<Interval<Nanos>> {
        let boots = &self.catalog.boots;
        let first = boots[0].0[0].wall;
        let last = boots[boots.len() - 1].last_wall_time()?;
        let (first, last) = first
            .zip(last)
            .with_context(|| format!("{} has no wall times", self.name))?;
        Ok(Interval::between(first, last))
    }

    /// Of the latest boot that has something in the period.
    pub fn during(self, period: &Period) -> Result<Input> {
        let during = period.resolve(|| self.wall_span())?;
        let wanted = Wanted {
            clock: Clock::Realtime,
            first: during.min.0.into(),
            last: during.max.0.into(),
        };
        let mut index = self.catalog.boots.len() - 1;
        while index > 0 && !self.catalog.boots[index].may_hold(&[wanted])? {
            index -= 1;
        }
        let files = self.take_boot(index).during(wanted);
        Ok(self.into_input(files, Some(during)))
    }
}

impl Chosen {
    pub fn read(&self, mut sink: impl FnMut(Observation)) -> Result<Option<Damage>> {
        let Some(during) = self.during else {
            return Ok(self.files.read(sink)?);
        };
        let mut excerpt = Excerpt::new(during);
        let damage = self
            .files
            .read(|observation| excerpt.push(observation, &mut sink))?;
        if excerpt.is_empty() {
            let [since, until] = [during.min, during.max].map(local_date);
            let period = match (during.min, during.max) {
                (Nanos::MIN, _) => format!("until {until}"),
                (_, Nanos::MAX) => format!("since {since}"),
                _ => format!("from {since} to {until}"),
            };
            bail!("nothing was recorded {period}; `clockcorr list` shows what was");
        }
        Ok(damage.filter(|damage| excerpt.may_lack_something(damage)))
    }
}
