//! The bytes of a trace, in a form that can be read many times and from several threads.
//!
//! A pipe is copied to a temporary file as it is read, and gzip is decompressed on each pass.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write},
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::SystemTime,
};

use flate2::read::MultiGzDecoder;

use crate::{
    base::Result,
    recording::file::{GZIP_MAGIC, temporary},
};

const READ_BYTES: usize = 1 << 16;

/// A callback that receives the number of bytes just read.
pub type Progress = Arc<dyn Fn(u64) + Send + Sync>;

/// A trace's file or pipe, or a part of it. Clones share the file.
#[derive(Clone)]
pub struct Source {
    shared: Arc<Shared>,
    /// The byte range to read. It is the whole file, unless this is a [`Self::part`].
    range: Range<u64>,
}

struct Shared {
    name: String,
    path: Option<PathBuf>,
    modified: Option<SystemTime>,
    /// The trace's file, or a temporary copy of what has been read from the pipe.
    file: File,
    extent: Mutex<Extent>,
    progress: Progress,
}

struct Extent {
    /// The readable length of `file`. A file that is still growing is read only as far as it
    /// reached when it was opened.
    length: u64,
    /// The pipe, until its end has been read.
    unread: Option<File>,
}

impl Source {
    pub fn new(
        name: String,
        path: Option<PathBuf>,
        mut file: File,
        progress: Progress,
    ) -> Result<Self> {
        let metadata = file.metadata()?;
        // The files of tracefs and procfs claim to be empty.
        let is_plain = metadata.is_file() && metadata.len() > 0 && file.stream_position()? == 0;
        let (file, extent) = if is_plain {
            (
                file,
                Extent {
                    length: metadata.len(),
                    unread: None,
                },
            )
        } else {
            (
                temporary()?,
                Extent {
                    length: 0,
                    unread: Some(file),
                },
            )
        };
        let shared = Arc::new(Shared {
            name,
            path,
            modified: metadata.modified().ok().filter(|_| is_plain),
            file,
            extent: Mutex::new(extent),
            progress,
        });
        Ok(Self {
            shared,
            range: 0..u64::MAX,
        })
    }

    pub fn name(&self) -> &str {
        &self.shared.name
    }

    pub fn path(&self) -> Option<&Path> {
        self.shared.path.as_deref()
    }

    /// Returns when the file was last written, or for gzip when its original was, if that is known.
    pub fn modified(&self) -> Option<SystemTime> {
        let decoder = flate2::read::GzDecoder::new(self.stored());
        let original = decoder
            .header()
            .and_then(flate2::GzHeader::mtime_as_datetime);
        original.or(self.shared.modified)
    }

    /// Returns the length in bytes, or `None` for gzip and for a pipe that has not ended.
    pub fn plain_length(&self) -> io::Result<Option<u64>> {
        if self.is_gzip()? {
            return Ok(None);
        }
        let extent = self
            .shared
            .extent
            .lock()
            .map_err(|_| io::ErrorKind::Other)?;
        Ok(extent.unread.is_none().then_some(extent.length))
    }

    /// Reads `count` bytes at offset `at`. They must lie within [`Self::plain_length`].
    pub fn peek(&self, at: u64, count: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; count];
        self.shared.file.read_exact_at(&mut bytes, at)?;
        Ok(bytes)
    }

    /// Returns a source that reads only `range`, which must lie within [`Self::plain_length`].
    pub fn part(&self, range: Range<u64>) -> Self {
        Self {
            shared: Arc::clone(&self.shared),
            range,
        }
    }

    /// Returns a reader from the start, which does not decompress. It can seek in what
    /// [`Self::seekable`] returns.
    pub fn stored(&self) -> impl Read + Seek + '_ {
        Stored {
            shared: &self.shared,
            position: self.range.start,
            end: self.range.end,
        }
    }

    fn is_gzip(&self) -> io::Result<bool> {
        let mut start = Vec::new();
        self.stored().take(2).read_to_end(&mut start)?;
        Ok(start == GZIP_MAGIC)
    }

    /// Returns a reader from the start, which decompresses gzip.
    pub fn reader(&self) -> io::Result<impl BufRead + '_> {
        let reader: Box<dyn Read> = if self.is_gzip()? {
            Box::new(MultiGzDecoder::new(self.stored()))
        } else {
            Box::new(self.stored())
        };
        Ok(BufReader::with_capacity(READ_BYTES, reader))
    }

    /// Returns a source of all the bytes, decompressed, whose length is known.
    pub fn seekable(&self) -> Result<Self> {
        if self.is_gzip()? {
            let mut copy = temporary()?;
            io::copy(&mut self.reader()?, &mut copy)?;
            copy.rewind()?;
            let Shared { name, path, .. } = &*self.shared;
            return Self::new(name.clone(), path.clone(), copy, Arc::new(|_| {}));
        }
        if self.plain_length()?.is_none() {
            io::copy(&mut self.stored(), &mut io::sink())?;
        }
        Ok(self.clone())
    }
}

/// One pass over the bytes, without decompressing them.
struct Stored<'a> {
    shared: &'a Shared,
    position: u64,
    end: u64,
}

impl Seek for Stored<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(by) => self.position.checked_add_signed(by),
            SeekFrom::End(by) => {
                let extent = self.shared.extent.lock();
                let length = extent.map_err(|_| io::ErrorKind::Other)?.length;
                length.min(self.end).checked_add_signed(by)
            }
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

impl Read for Stored<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let Shared {
            file,
            extent,
            progress,
            ..
        } = self.shared;
        #[cfg(feature = "internals")]
        let bytes = super::short_reads::limit(bytes, self.position);
        let mut extent = extent.lock().map_err(|_| io::ErrorKind::Other)?;
        let left = extent.length.min(self.end).saturating_sub(self.position);
        let count = match &mut extent.unread {
            Some(pipe) if left == 0 && !bytes.is_empty() => {
                let count = pipe.read(bytes)?;
                (&*file).write_all(&bytes[..count])?;
                extent.length += count as u64;
                if count == 0 {
                    extent.unread = None;
                }
                count
            }
            _ => {
                drop(extent);
                let wanted = bytes.len().min(left.try_into().unwrap_or(usize::MAX));
                file.read_exact_at(&mut bytes[..wanted], self.position)?;
                wanted
            }
        };
        self.position += count as u64;
        progress(count as u64);
        Ok(count)
    }
}
