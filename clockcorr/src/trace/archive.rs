//! A zip file of traces, which Perfetto's UI opens as one trace. Each format adds its own files to
//! it, and `merge::perfetto` writes the whole.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, BufWriter, Seek, Write},
};

use zip::{ZipWriter, write::SimpleFileOptions};

use crate::{base::Result, recording::file::temporary};

/// The zip file while it is being written.
pub struct Archive {
    zip: ZipWriter<BufWriter<File>>,
    /// How many files have been added.
    pub members: u32,
    /// The numbers of the machines whose scheduler events are already in the archive.
    pub with_scheduler: BTreeSet<u32>,
    /// The process ids that the first machine's Chrome JSON traces have taken.
    pub json_processes: BTreeSet<Vec<u8>>,
    /// How many Chrome JSON traces have been given a range of ids of their own.
    pub json_ranges: u32,
}

/// A file of the archive, which is created only when something is written to it.
struct Member<'a> {
    zip: &'a mut ZipWriter<BufWriter<File>>,
    /// The file's name and first bytes, until the file is created.
    pending: Option<(String, &'a [u8])>,
}

impl Write for Member<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some((name, header)) = self.pending.take() {
            let options = SimpleFileOptions::default().compression_level(Some(1));
            self.zip.start_file(name, options.unix_permissions(0o644))?;
            self.zip.write_all(header)?;
        }
        self.zip.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Archive {
    pub fn new() -> Result<Self> {
        // Perfetto needs each file's size before its contents, so the writer must be able to seek.
        Ok(Self {
            zip: ZipWriter::new(BufWriter::new(temporary()?)),
            members: 0,
            with_scheduler: BTreeSet::new(),
            json_processes: BTreeSet::new(),
            json_ranges: 0,
        })
    }

    /// Adds a file that holds `header` and then what `fill` writes, unless `fill` writes nothing.
    pub fn add_unless_empty(
        &mut self,
        extension: &str,
        header: &[u8],
        fill: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        let pending = Some((format!("{:03}.{extension}", self.members + 1), header));
        let mut member = BufWriter::new(Member {
            zip: &mut self.zip,
            pending,
        });
        fill(&mut member)?;
        member.flush()?;
        self.members += u32::from(member.get_ref().pending.is_none());
        Ok(())
    }

    /// Completes the zip file, and copies it to `sink`.
    pub fn finish(self, sink: &mut dyn Write) -> Result<()> {
        let buffered = self.zip.finish().map_err(io::Error::from)?;
        let mut file = buffered.into_inner().map_err(io::Error::from)?;
        file.rewind()?;
        io::copy(&mut file, sink)?;
        Ok(())
    }
}
