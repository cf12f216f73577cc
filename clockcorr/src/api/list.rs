//! Finds the recordings, bundles (zip files of a recording) and JSON reports under a path, for
//! `clockcorr list`. A recording is analysed to get its verdict, and a report is only read.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::error::Category;

use crate::{
    base::{
        Note, Result,
        error::{At, Place, ReportFault, RequestError},
    },
    evidence::{Analyzer, fit::Detail},
    recording::{
        input::Kind,
        open::{Input, InputOptions, Recordings, kind_of_file},
    },
    render::list::{Listed, SavedReport},
};

/// The JSON report of 8192 CPUs that are all out of step is a fraction of this.
const MAX_REPORT_BYTES: u64 = 256 << 20;

/// Lists a file, or all that a folder holds. If the folder `is_alone`, which means that it is the only
/// argument, its own files are shown by their bare names. A file in it that cannot be read is left out, with a note.
pub fn under(path: &Path, is_alone: bool, options: &InputOptions) -> Result<Vec<Listed>> {
    if path.is_dir() {
        in_folder(path, is_alone, options)
    } else {
        Ok(vec![of_file(path, path.display().to_string(), options)?])
    }
}

/// The recordings come first, by boot, and then the bundles, reports and folders, by name.
fn in_folder(folder: &Path, is_alone: bool, options: &InputOptions) -> Result<Vec<Listed>> {
    let leave_out = |error| options.notes.send(Note::LeftOut(error));
    let shown = |path: &Path| match path.file_name() {
        Some(name) if is_alone => name.display().to_string(),
        _ => path.display().to_string(),
    };
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let entries = entries.at(|| Place::cannot("read", folder.display()))?;
    let mut paths: Vec<PathBuf> = entries.iter().map(fs::DirEntry::path).collect();
    paths.sort();
    let has_extension = |path: &Path, wanted: &str| {
        path.is_file() && (path.extension()).is_some_and(|own| own.eq_ignore_ascii_case(wanted))
    };
    let has_recordings = paths.iter().any(|path| has_extension(path, "mcap"));
    let is_folder = |path: &Path| path.is_dir() && !path.is_symlink();
    paths.retain(|path| {
        has_extension(path, "zip") || has_extension(path, "json") || is_folder(path)
    });

    let mut listed = Vec::new();
    match Recordings::open(&[folder.to_owned()], options) {
        Ok(recordings) => {
            for (boot, files) in (1..).zip(&recordings.catalog.boots) {
                for part in &files.0 {
                    let mut analyzer = Analyzer::new(Detail::Summary);
                    match part.read(|observation| analyzer.push(&observation)) {
                        Ok(damage) => {
                            let evidence = analyzer.finish(damage);
                            listed.push(Listed::of_recording(
                                shown(&part.path),
                                Some(boot),
                                &evidence,
                            ));
                        }
                        // A running `clockcorr watch` may have removed it meanwhile.
                        Err(error) => leave_out(error.into()),
                    }
                }
            }
        }
        // `paths` now holds what else there is to list. With that, a folder needs no recordings.
        Err(error) if paths.is_empty() => return Err(error),
        Err(error) if has_recordings => leave_out(error),
        Err(_) => {}
    }
    for path in paths {
        let found = if is_folder(&path) {
            in_folder(&path, false, options)
        } else {
            of_file(&path, shown(&path), options).map(|file| vec![file])
        };
        match found {
            Ok(files) => listed.extend(files),
            Err(error) => leave_out(error),
        }
    }
    if listed.is_empty() {
        return Err(RequestError::NothingToList(folder.to_owned()).into());
    }
    Ok(listed)
}

/// The recording in a bundle is judged afresh, so an old bundle gets today's findings.
fn of_file(path: &Path, name: String, options: &InputOptions) -> Result<Listed> {
    // `Kind::Table` is what any text of no known kind is taken for, a JSON report included.
    if kind_of_file(path) != Some(Kind::Table) {
        let evidence = Input::open_with(&[path], options)?.evidence(Detail::Summary)?;
        return Ok(Listed::of_recording(name, None, &evidence));
    }
    let report = read_report(path).map_err(|cause| RequestError::NotAReport {
        path: path.to_owned(),
        cause,
    })?;
    Ok(Listed::of_report(name, report))
}

fn read_report(path: &Path) -> Result<SavedReport, ReportFault> {
    let text = read_text(path)?;
    match text.trim_ascii_start() {
        [] => return Err(ReportFault::Empty),
        [b'{', ..] => {}
        _ => return Err(ReportFault::NotJson),
    }
    serde_json::from_slice(&text).map_err(|error| match error.classify() {
        Category::Eof => ReportFault::CutOff,
        Category::Data => ReportFault::OtherJson,
        Category::Syntax | Category::Io => ReportFault::Malformed { line: error.line() },
    })
}

fn read_text(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    if file.metadata()?.len() > MAX_REPORT_BYTES {
        return Err(io::Error::new(
            io::ErrorKind::FileTooLarge,
            "it is larger than 256 MiB",
        ));
    }
    let mut text = Vec::new();
    let mut decoder = DecodeReaderBytesBuilder::new().strip_bom(true).build(file);
    decoder.read_to_end(&mut text)?;
    Ok(text)
}
