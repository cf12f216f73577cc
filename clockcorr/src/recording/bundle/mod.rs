//! Bundles: zip files that hold a recording and its reports, since bug trackers accept zip files as
//! attachments.

use std::io::{self, Read, Seek, Write};

use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

use crate::base::{ReadError, Result};

const RECORDING: &str = "recording.mcap";
/// The most that the recording may unpack to, as a multiple of the zip file's size. A recording is
/// compressed already, so a file that expands more is not one.
const MAX_EXPANSION: u64 = 64;

fn unreadable(error: impl std::error::Error + Send + Sync + 'static) -> ReadError {
    ReadError::DamagedZip(Box::new(error))
}

/// Writes a bundle to `sink`. Each of `reports` is a file's name and its contents.
pub fn write(
    mut recording: impl Read + Seek,
    reports: &[(String, String)],
    sink: impl Write + Seek,
) -> io::Result<()> {
    let mut zip = ZipWriter::new(sink);
    let options = SimpleFileOptions::default().unix_permissions(0o644);
    for (name, text) in reports {
        zip.start_file(name, options)?;
        zip.write_all(text.as_bytes())?;
    }
    let is_large = recording.seek(io::SeekFrom::End(0))? >= u32::MAX.into();
    recording.rewind()?;
    zip.start_file(
        RECORDING,
        options
            .compression_method(CompressionMethod::Stored)
            .large_file(is_large),
    )?;
    io::copy(&mut recording, &mut zip)?;
    zip.finish()?.flush()
}

/// The indexes of the recordings in a zip file.
fn recordings_in(zip: &ZipArchive<impl Read + Seek>) -> Vec<usize> {
    // macOS adds a "._" file of attributes beside each real one.
    let is_recording = |name: &str| {
        name.rsplit('/')
            .next()
            .is_some_and(|name| !name.starts_with("._") && name.rsplit('.').next() == Some("mcap"))
    };
    (0..zip.len())
        .filter(|&index| {
            zip.name_for_index(index)
                .is_some_and(|name| name.is_ok_and(|name| is_recording(&name)))
        })
        .collect()
}

/// Whether `source` is a zip file with a recording in it.
#[cfg(feature = "cli")]
pub fn holds_a_recording(source: impl Read + Seek) -> bool {
    ZipArchive::new(io::BufReader::new(source)).is_ok_and(|zip| !recordings_in(&zip).is_empty())
}

/// Copies a bundle's recording to `sink`. It may have any path in the zip file, provided that it is the
/// only `.mcap` file.
pub fn extract(source: impl Read + Seek, sink: &mut impl Write) -> Result<()> {
    let mut source = io::BufReader::new(source);
    let limit = source
        .seek(io::SeekFrom::End(0))?
        .saturating_mul(MAX_EXPANSION);
    let mut zip = ZipArchive::new(source).map_err(unreadable)?;
    let indexes = recordings_in(&zip);
    let [index] = indexes[..] else {
        return Err(ReadError::NotOneRecording(indexes.len()).into());
    };
    let copied = io::copy(
        &mut zip.by_index(index).map_err(unreadable)?.take(limit),
        sink,
    )
    .map_err(unreadable)?;
    if copied == limit {
        return Err(ReadError::ZipExpansion(MAX_EXPANSION).into());
    }
    Ok(())
}
