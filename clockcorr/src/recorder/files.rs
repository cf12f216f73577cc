//! Creates files with the care that a program run as root owes.

use std::{
    env,
    fs::{self, File},
    io::{self, BufWriter, ErrorKind, Write},
    os::{
        fd::AsRawFd,
        unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, fchown},
    },
    path::{Path, PathBuf},
};

use rustix::fs::{AtFlags, CWD};
use tempfile::TempPath;

use crate::{
    base::{
        Error, Result,
        error::{
            FileError,
            untyped::{Context, bail, ensure},
        },
    },
    recording::input::{self, Kind},
};

/// The user and group that ran sudo, if this process is root because of it.
pub fn sudo_caller() -> Option<(u32, u32)> {
    let id = |name| env::var(name).ok()?.parse().ok();
    rustix::process::geteuid()
        .is_root()
        .then(|| id("SUDO_UID").zip(id("SUDO_GID")))?
}

/// Root follows only the links that root or its caller made: anyone else's may lead anywhere.
fn refuse_planted_links(folder: &Path, depth: u32) -> Result<()> {
    const MAX_DEPTH: u32 = 40;
    if !rustix::process::geteuid().is_root() || depth > MAX_DEPTH {
        return Ok(());
    }
    for path in folder.ancestors() {
        let Some(link) = fs::symlink_metadata(path)
            .ok()
            .filter(fs::Metadata::is_symlink)
        else {
            continue;
        };
        let is_trusted =
            link.uid() == 0 || sudo_caller().is_some_and(|(user, _)| user == link.uid());
        ensure!(
            is_trusted,
            "{} is a symbolic link of another user's, which root will not follow",
            path.display()
        );
        refuse_planted_links(&path.with_file_name(fs::read_link(path)?), depth + 1)?;
    }
    Ok(())
}

pub fn folder_of(path: &Path) -> Result<&Path> {
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    refuse_planted_links(folder, 0)?;
    Ok(folder)
}

fn hand_over(file: &File) {
    if let Some((user, group)) = sudo_caller() {
        // Some file systems have no owners; the file is still wanted.
        let _ = fchown(file, Some(user), Some(group));
    }
}

pub fn is_descriptor(path: &Path) -> bool {
    path == Path::new("/dev/stdout") || path.starts_with("/dev/fd")
}

/// Opens `path` if it is a stream such as `/dev/null`, which is written to and never replaced.
fn open_stream(path: &Path) -> Result<Option<File>> {
    if is_descriptor(path) {
        return Ok(Some(File::options().append(true).open(path)?));
    }
    let Ok(kind) = fs::symlink_metadata(path).map(|metadata| metadata.file_type()) else {
        return Ok(None);
    };
    ensure!(!kind.is_dir(), "it is a folder");
    ensure!(
        !kind.is_block_device() && !kind.is_socket(),
        "it is not a file"
    );
    let is_stream = kind.is_char_device() || kind.is_fifo();
    Ok(is_stream
        .then(|| {
            File::options()
                .write(true)
                .custom_flags(libc::O_NOFOLLOW)
                .open(path)
        })
        .transpose()?)
}

/// A new file that is written as it goes.
pub fn create(path: &Path) -> Result<File> {
    let create = || {
        folder_of(path)?;
        if let Some(stream) = open_stream(path)? {
            return Ok(stream);
        }
        // O_EXCL never follows a link.
        match File::create_new(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => bail!(FileError::Exists),
            created => Ok(created.inspect(hand_over)?),
        }
    };
    create().with_context(|| format!("cannot write {}", path.display()))
}

fn temporary_names() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".clockcorr-");
    builder
}

/// A new file under a hidden name, to be renamed into place.
pub fn create_temporary(folder: &Path) -> io::Result<(File, TempPath)> {
    let named = temporary_names().make_in(folder, |name| File::create_new(name))?;
    Ok(named.into_parts())
}

pub fn is_same_file(one: &fs::Metadata, other: &fs::Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

/// A file that is removed again unless it is kept. Only then does it replace one that was there.
pub struct Provisional {
    pub path: PathBuf,
    /// Where it is so far. `None` once it is kept, and for a stream.
    current: Option<TempPath>,
    pub replaces: bool,
}

impl Provisional {
    /// An existing file is an error, unless it `may_replace` that.
    pub fn create(path: &Path, may_replace: bool) -> Result<(Self, File)> {
        let created = create(path);
        let replaces = may_replace
            && created
                .as_ref()
                .is_err_and(|e| matches!(e.root(), Error::File(_)));
        let (file, current) = if replaces {
            let (file, name) = create_temporary(folder_of(path)?)
                .with_context(|| format!("cannot write {}", path.display()))?;
            hand_over(&file);
            (file, Some(name))
        } else {
            let file = created?;
            let is_own = !is_descriptor(path) && file.metadata()?.is_file();
            (
                file,
                is_own.then(|| TempPath::try_from_path(path)).transpose()?,
            )
        };
        let path = path.to_owned();
        Ok((
            Self {
                path,
                current,
                replaces,
            },
            file,
        ))
    }

    pub fn keep(&mut self) -> Result<()> {
        let kept = match self.current.take() {
            Some(current) if self.replaces => current.persist(&self.path),
            Some(current) => current.keep().map(drop),
            None => Ok(()),
        };
        kept.map_err(|failure| failure.error)
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}

pub fn create_folder(path: &Path) -> Result<()> {
    let create = || {
        refuse_planted_links(path, 0)?;
        if !path.is_dir() {
            fs::create_dir_all(path)?;
            hand_over(
                &File::options()
                    .read(true)
                    .custom_flags(libc::O_NOFOLLOW)
                    .open(path)?,
            );
        }
        Ok::<_, crate::base::Error>(())
    };
    create().with_context(|| format!("cannot write to {}", path.display()))
}

/// Refuses to replace an input, or a recording: those cannot be made again.
pub fn protect(path: &Path, inputs: &[&Path]) -> Result<()> {
    let Some(target) = fs::metadata(path).ok().filter(fs::Metadata::is_file) else {
        return Ok(());
    };
    let is_target =
        |input: &&Path| fs::metadata(input).is_ok_and(|input| is_same_file(&input, &target));
    ensure!(
        !inputs.iter().any(is_target),
        "cannot write {}: it is an input",
        path.display()
    );
    let kind = File::open(path)
        .ok()
        .and_then(|mut file| Some(input::recognise(&mut file).ok()?.0));
    ensure!(
        kind != Some(Kind::Recording),
        "cannot write {}: it is a recording; remove it first if it is not wanted",
        path.display()
    );
    Ok(())
}

/// Has `fill` write a file that appears whole or not at all, in place of any that was there.
pub fn replace(path: &Path, fill: impl FnOnce(&mut BufWriter<&File>) -> Result<()>) -> Result<()> {
    let cannot_write = || format!("cannot write {}", path.display());
    let write = |file: &File| {
        let mut buffered = BufWriter::new(file);
        fill(&mut buffered).map_err(|error| {
            if error.io().is_some_and(is_full) {
                error.context(cannot_write())
            } else {
                error
            }
        })?;
        buffered.flush().with_context(cannot_write)
    };
    let folder = folder_of(path).with_context(cannot_write)?;
    if let Some(stream) = open_stream(path).with_context(cannot_write)? {
        return write(&stream);
    }

    // A file without a name leaves nothing behind, however the process ends. Not every file system
    // has them.
    let unnamed = File::options()
        .write(true)
        .custom_flags(libc::O_TMPFILE)
        .open(folder)
        .ok();
    let unnamed = unnamed.map(|file| {
        (
            PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd())),
            file,
        )
    });
    let written = if let Some((link, file)) = unnamed.filter(|(link, _)| link.exists()) {
        write(&file)?;
        let link_as = |name: &Path| {
            Ok(rustix::fs::linkat(
                CWD,
                &link,
                CWD,
                name,
                AtFlags::SYMLINK_FOLLOW,
            )?)
        };
        let linked = temporary_names()
            .make_in(folder, link_as)
            .with_context(cannot_write)?;
        hand_over(&file);
        linked.into_temp_path()
    } else {
        let (temporary, name) = create_temporary(folder).with_context(cannot_write)?;
        write(&temporary)?;
        hand_over(&temporary);
        name
    };
    written
        .persist(path)
        .map_err(|failure| failure.error)
        .with_context(cannot_write)
}

fn is_full(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::StorageFull | ErrorKind::FileTooLarge | ErrorKind::QuotaExceeded
    )
}
