//! Creates and replaces output files, safely even when the program runs as root.
//!
//! Root follows no symbolic link that another user could have planted, and a file that is made under
//! sudo belongs to the user who ran sudo. A *stream* (a pipe, a character device or `/dev/fd/N`) is
//! written to where it is, and never replaced.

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

use super::protect::refuse_bundle;
use crate::base::{
    Error, Result,
    error::{At, FileError, Place},
};

/// The user and group that ran sudo, if this process is root because of it.
pub fn sudo_caller() -> Option<(u32, u32)> {
    let id = |name| env::var(name).ok()?.parse().ok();
    rustix::process::geteuid()
        .is_root()
        .then(|| id("SUDO_UID").zip(id("SUDO_GID")))?
}

/// As root, refuses a path through a symbolic link that belongs neither to root nor to the user who ran
/// sudo. `depth` counts the links that have been followed so far.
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
        if !is_trusted {
            return Err(FileError::UntrustedLink(path.to_owned()).into());
        }
        refuse_planted_links(&path.with_file_name(fs::read_link(path)?), depth + 1)?;
    }
    Ok(())
}

/// The folder that holds `path`. It is an error if root would reach it by an untrusted link.
pub fn folder_of(path: &Path) -> Result<&Path> {
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    refuse_planted_links(folder, 0)?;
    Ok(folder)
}

fn give_to_sudo_caller(file: &File) {
    if let Some((user, group)) = sudo_caller() {
        // Some file systems have no owners; the file is still wanted.
        let _ = fchown(file, Some(user), Some(group));
    }
}

/// Whether `path` names a file descriptor that is already open.
pub fn is_descriptor(path: &Path) -> bool {
    path == Path::new("/dev/stdout") || path.starts_with("/dev/fd")
}

/// Opens `path` if it is a stream such as `/dev/null`. Returns `None` for a regular file, a
/// symbolic link, or a path that does not exist.
fn open_stream(path: &Path) -> Result<Option<File>> {
    if is_descriptor(path) {
        return Ok(Some(File::options().append(true).open(path)?));
    }
    let Ok(kind) = fs::symlink_metadata(path).map(|metadata| metadata.file_type()) else {
        return Ok(None);
    };
    if kind.is_dir() {
        return Err(FileError::IsFolder.into());
    }
    if kind.is_block_device() || kind.is_socket() {
        return Err(FileError::IsBlockDeviceOrSocket.into());
    }
    if !kind.is_char_device() && !kind.is_fifo() {
        return Ok(None);
    }
    let stream = File::options()
        .write(true)
        .custom_flags(libc::O_NOFOLLOW)
        .open(path)?;
    Ok(Some(stream))
}

/// Creates a file at `path`, or opens the stream that is there. An existing file is an error.
pub fn create(path: &Path) -> Result<File> {
    let create = || -> Result<File> {
        folder_of(path)?;
        if let Some(stream) = open_stream(path)? {
            return Ok(stream);
        }
        // O_EXCL never follows a link.
        match File::create_new(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(FileError::Exists.into()),
            created => Ok(created.inspect(give_to_sudo_caller)?),
        }
    };
    create().at(|| Place::writing(path))
}

fn temporary_names() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".clockcorr-");
    builder
}

/// Creates a file under a hidden name, to be renamed into place.
pub fn create_temporary(folder: &Path) -> io::Result<(File, TempPath)> {
    let named = temporary_names().make_in(folder, |name| File::create_new(name))?;
    Ok(named.into_parts())
}

pub fn is_same_file(one: &fs::Metadata, other: &fs::Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

/// A new file that is removed on drop, unless [`Self::keep`] has been called. An older file at the same
/// path stays untouched until that call.
pub struct Provisional {
    pub path: PathBuf,
    /// The name that the file has for now. This is `None` once the file is kept, and for a stream.
    current: Option<TempPath>,
    /// Whether there is an older file at `path`.
    pub replaces: bool,
}

impl Provisional {
    /// An existing file is an error, unless `may_replace` is set and the file is no bundle.
    pub fn create(path: &Path, may_replace: bool) -> Result<(Self, File)> {
        let created = create(path);
        let replaces = may_replace
            && created
                .as_ref()
                .is_err_and(|e| matches!(e.root(), Error::File(FileError::Exists)));
        let (file, current) = if replaces {
            refuse_bundle(path).at(|| Place::writing(path))?;
            let (file, name) = create_temporary(folder_of(path)?).at(|| Place::writing(path))?;
            give_to_sudo_caller(&file);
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
            .at(|| Place::writing(&self.path))
    }
}

/// Creates a folder and its parents, unless the folder exists.
pub fn create_folder(path: &Path) -> Result<()> {
    let create = || {
        refuse_planted_links(path, 0)?;
        if !path.is_dir() {
            fs::create_dir_all(path)?;
            give_to_sudo_caller(
                &File::options()
                    .read(true)
                    .custom_flags(libc::O_NOFOLLOW)
                    .open(path)?,
            );
        }
        Ok::<_, Error>(())
    };
    create().at(|| Place::cannot("write to", path.display()))
}

/// Has `fill` write a file that appears whole or not at all, in place of any that was there.
/// An error from `fill` is blamed on `path` only if it says that there is no room.
pub fn replace(path: &Path, fill: impl FnOnce(&mut BufWriter<&File>) -> Result<()>) -> Result<()> {
    let cannot_write = || Place::writing(path);
    let write = |file: &File| {
        let mut buffered = BufWriter::new(file);
        fill(&mut buffered).map_err(|error| {
            if error.io().is_some_and(is_out_of_room) {
                error.at(cannot_write())
            } else {
                error
            }
        })?;
        buffered.flush().at(cannot_write)
    };
    let folder = folder_of(path).at(cannot_write)?;
    if let Some(stream) = open_stream(path).at(cannot_write)? {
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
            .at(cannot_write)?;
        give_to_sudo_caller(&file);
        linked.into_temp_path()
    } else {
        let (temporary, name) = create_temporary(folder).at(cannot_write)?;
        write(&temporary)?;
        give_to_sudo_caller(&temporary);
        name
    };
    written
        .persist(path)
        .map_err(|failure| failure.error)
        .at(cannot_write)
}

fn is_out_of_room(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::StorageFull | ErrorKind::FileTooLarge | ErrorKind::QuotaExceeded
    )
}
