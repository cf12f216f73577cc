//! One file or pipe that is being read, and whose kind has been recognised from its first bytes.

use std::{
    fs::File,
    io::{self, Read, Seek},
    path::PathBuf,
};

use flate2::read::MultiGzDecoder;

use crate::{
    base::{
        Result,
        error::{At, Place},
    },
    recording::{
        bundle, damage,
        file::{GZIP_MAGIC, NamedFile, temporary},
        input::{self, Kind},
    },
};

pub struct Stream {
    pub name: String,
    pub kind: Kind,
    /// `None` for standard input, and for what was unpacked.
    #[cfg_attr(
        not(feature = "traces"),
        expect(dead_code, reason = "only a perf.data file is opened again")
    )]
    pub path: Option<PathBuf>,
    /// Whether a recorder has the file open.
    pub is_being_written: bool,
    /// The bytes that were read of `file` to recognise it.
    start: Vec<u8>,
    file: File,
}

impl Stream {
    /// A gzipped file is opened as what it holds, and a bundle as the recording in it.
    pub fn new(file: NamedFile) -> Result<Self> {
        let mut stream = Self::recognise(file)?;
        let name = stream.name.clone();
        if stream.start.starts_with(GZIP_MAGIC) {
            let mut file = temporary()?;
            io::copy(&mut MultiGzDecoder::new(stream.bytes()), &mut file)
                .at(|| Place::cannot("unpack", &name))?;
            stream = Self::unpacked(&name, file)?;
        }
        if stream.kind == Kind::Bundle {
            let mut file = temporary()?;
            bundle::extract(stream.into_file()?, &mut file).at(|| Place::Input(name.clone()))?;
            stream = Self::unpacked(&name, file)?;
        }
        Ok(stream)
    }

    fn unpacked(name: &str, mut file: File) -> Result<Self> {
        file.rewind()?;
        let (name, path) = (name.to_owned(), None);
        Self::recognise(NamedFile { name, path, file })
    }

    fn recognise(
        NamedFile {
            name,
            path,
            mut file,
        }: NamedFile,
    ) -> Result<Self> {
        let (kind, start) = input::recognise(&mut file).at(|| Place::cannot("read", &name))?;
        Ok(Self {
            name,
            kind,
            path,
            is_being_written: kind == Kind::Recording && damage::is_being_written(&file),
            start,
            file,
        })
    }

    /// All of the bytes. They can be read only once.
    pub fn bytes(&self) -> impl Read {
        self.start.chain(&self.file)
    }

    /// A file of all the bytes, positioned at its start. A pipe is copied to a temporary file.
    pub fn into_file(mut self) -> Result<File> {
        if self.file.stream_position().ok() != Some(self.start.len() as u64) {
            let mut copy = temporary()?;
            io::copy(&mut self.bytes(), &mut copy).at(|| Place::cannot("copy", &self.name))?;
            self.file = copy;
        }
        self.file.rewind()?;
        Ok(self.file)
    }
}
