//! Where a command writes its result: a file, or standard output.

use std::{
    fs::File,
    io::{self, BufWriter, ErrorKind, IsTerminal, Write},
    os::fd::AsFd,
    path::Path,
};

use anyhow::ensure;
use flate2::{Compression, write::GzEncoder};

use crate::{
    api::watched::Watched,
    base::{
        Result,
        error::{At, Place},
    },
    recorder::{files::replace, protect::protect},
    recording::file::is_standard_stream,
};

/// Whoever reads the result has seen enough, as `head` has. Any other closed pipe is a failure.
#[derive(Debug, thiserror::Error)]
#[error("the result's reader has gone")]
struct ReaderGone;

/// Has `fill` write to `path`, or else to standard output, unless that would overwrite one of the `inputs`. A
/// file whose name ends in `.gz` is gzipped.
pub fn write(
    path: Option<&Path>,
    inputs: &[&Path],
    fill: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> anyhow::Result<()> {
    write_all(path, inputs, fill).map_err(|error| match error.io() {
        Some(cause) if cause.kind() == ErrorKind::BrokenPipe => ReaderGone.into(),
        _ => error.into(),
    })
}

fn write_all(
    path: Option<&Path>,
    inputs: &[&Path],
    fill: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    if let Some(path) = path.filter(|path| !is_standard_stream(path)) {
        protect(path, inputs)?;
        return replace(path, |file| {
            if !is_gzip_name(path) {
                return Watched::fill(file, fill)?;
            }
            let mut packer = GzEncoder::new(file, Compression::fast());
            Watched::fill(&mut packer, fill)??;
            packer.finish()?;
            Ok(())
        });
    }
    if !inputs.is_empty() {
        protect(Path::new("-"), inputs)?;
    }
    let no_stdout = || Place::cannot("write to", "standard output");
    // Rust's own handle would search every write for the end of a line.
    let stdout = io::stdout().as_fd().try_clone_to_owned().at(no_stdout)?;
    let mut stdout = BufWriter::with_capacity(1 << 16, File::from(stdout));
    let filled = Watched::fill(&mut stdout, fill).at(no_stdout)?;
    let flushed = stdout.flush().at(no_stdout);
    filled.and(flushed)
}

/// Refuses an output before any work is done for it, if [`write()`] or [`refuse_other_extension`] would.
pub fn check(
    path: Option<&Path>,
    inputs: &[&Path],
    what: &str,
    own: &[&str],
) -> anyhow::Result<()> {
    protect(path.unwrap_or(Path::new("-")), inputs)?;
    refuse_other_extension(path, what, own)
}

pub fn is_gzip_name(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

/// Returns the extension of `path` in lower case. In `x.json.gz` it is `json`.
pub fn extension(path: &Path) -> Option<String> {
    let last = |path: &Path| Some(path.extension()?.to_str()?.to_ascii_lowercase());
    match last(path)?.as_str() {
        "gz" => last(Path::new(path.file_stem()?)),
        other => Some(other.to_owned()),
    }
}

/// Fails if the output's extension promises a well-known format, and is none of the `own` extensions of
/// what will be written. `what` names that, as in "a pcap file".
pub fn refuse_other_extension(path: Option<&Path>, what: &str, own: &[&str]) -> anyhow::Result<()> {
    const WELL_KNOWN: &str = "7z bz2 cap csv htm html json jsonl lz4 mcap md ndjson npy npz parquet \
        pcap pcapng pdf perfetto perfetto-trace pftrace png svg tar tgz tsv xlsx xml xz zip zst";
    let Some(found) = path.and_then(extension) else {
        return Ok(());
    };
    ensure!(
        own.contains(&found.as_str()) || WELL_KNOWN.split(' ').all(|known| known != found),
        "the output is {what}, so its name cannot end in .{found}; use .{}",
        own.join(" or .")
    );
    Ok(())
}

/// Fails if binary output would go to a terminal.
pub fn refuse_terminal(path: Option<&Path>) -> anyhow::Result<()> {
    let is_terminal = path.is_none_or(is_standard_stream) && io::stdout().is_terminal();
    ensure!(
        !is_terminal,
        "this output is binary, and standard output is a terminal; give -o a file"
    );
    Ok(())
}

/// Writes `text`. A reader that has gone away is no error, so the exit status still tells the
/// verdict.
pub fn text(path: Option<&Path>, inputs: &[&Path], text: &str) -> anyhow::Result<()> {
    let written = write(path, inputs, |sink| Ok(sink.write_all(text.as_bytes())?));
    written.or_else(|error| {
        if is_closed_pipe(&error) {
            Ok(())
        } else {
            Err(error)
        }
    })
}

pub fn print(text: &str) -> anyhow::Result<()> {
    self::text(None, &[], text)
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.is::<ReaderGone>()
}
