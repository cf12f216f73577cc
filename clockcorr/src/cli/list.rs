//! `clockcorr list`

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{
    Exit, advice,
    input::{self, Input},
    output,
    recordings::Recordings,
    tell,
    values::TextOrJson,
};
use crate::{
    base::units,
    evidence::{Analyzer, fit::Detail},
    recording::{input::Kind, pairs::TableOptions},
    render::{
        self,
        list::{self, Listed},
    },
};

/// The JSON report of 8192 CPUs that are all out of step is a fraction of this.
const MAX_REPORT_BYTES: u64 = 256 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// Recordings, bundles and JSON reports, or folders of them such as `watch` writes
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Show only how the files group by finding, kernel, CPU, hypervisor and label
    #[arg(long)]
    groups: bool,
    /// The format of the output
    #[arg(long, value_enum, default_value_t)]
    format: TextOrJson,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let (mut listed, mut failures) = (Vec::new(), Vec::new());
    for path in &arguments.paths {
        let found = if path.is_dir() {
            in_folder(path, arguments.paths.len() == 1)
        } else {
            of_file(path, path.display().to_string()).map(|file| vec![file])
        };
        match found {
            Ok(found) => listed.extend(found),
            Err(error) if arguments.paths.len() == 1 => return Err(error),
            Err(error) => failures.push(error),
        }
    }
    failures.iter().for_each(leave_out);
    output::print(&match (arguments.format, arguments.groups) {
        (TextOrJson::Text, false) => list::text(&listed),
        (TextOrJson::Text, true) => list::groups_text(&list::groups(&listed)),
        (TextOrJson::Json, false) => render::json(&listed),
        (TextOrJson::Json, true) => render::json(&list::groups(&listed)),
    })?;
    ensure!(
        failures.is_empty(),
        "{} could not be read",
        units::plural(failures.len() as u64, "path")
    );
    Ok(Exit::Done)
}

fn leave_out(error: &anyhow::Error) {
    tell(format_args!(
        "warning: left out: {}",
        advice::explain(error)
    ));
}

/// Its recordings by boot, and then its bundles, reports and folders by name. If it `is_alone`, its
/// own files are shown without the folder.
fn in_folder(folder: &Path, is_alone: bool) -> Result<Vec<Listed>> {
    let shown = |path: &Path| match path.file_name() {
        Some(name) if is_alone => name.display().to_string(),
        _ => path.display().to_string(),
    };
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = entries.with_context(|| format!("cannot read {}", folder.display()))?;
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
    match Recordings::open(&[folder.to_owned()], None) {
        Ok(recordings) => {
            for (boot, files) in (1..).zip(&recordings.catalog.boots) {
                for part in &files.0 {
                    let mut analyzer = Analyzer::new(Detail::Summary);
                    match part.read(|observation| analyzer.push(&observation)) {
                        Ok(damage) => {
                            let evidence = analyzer.finish(damage);
                            let file = shown(&part.path);
                            listed.push(Listed::of_recording(file, Some(boot), &evidence));
                        }
                        // A watch that is running may have removed it meanwhile.
                        Err(error) => leave_out(&error.into()),
                    }
                }
            }
        }
        Err(error) if paths.is_empty() => return Err(error),
        Err(error) if has_recordings => leave_out(&error),
        Err(_) => {}
    }
    for path in paths {
        let found = if is_folder(&path) {
            in_folder(&path, false)
        } else {
            of_file(&path, shown(&path)).map(|file| vec![file])
        };
        match found {
            Ok(files) => listed.extend(files),
            Err(error) => leave_out(&error),
        }
    }
    ensure!(
        !listed.is_empty(),
        "{} holds no recording, bundle or report that can be read",
        folder.display()
    );
    Ok(listed)
}

/// A bundle's recording is judged afresh, so an old bundle gets today's findings.
fn of_file(path: &Path, name: String) -> Result<Listed> {
    if !path.is_file() || input::kind_of(path) != Some(Kind::Table) {
        let evidence = Input::open(path)?.analyze(&TableOptions::default())?;
        return Ok(Listed::of_recording(name, None, &evidence));
    }
    let read = || -> Result<_> {
        let file = File::open(path)?;
        ensure!(
            file.metadata()?.len() <= MAX_REPORT_BYTES,
            "it is larger than 256 MiB"
        );
        let mut text = String::new();
        let mut decoder = DecodeReaderBytesBuilder::new().strip_bom(true).build(file);
        decoder.read_to_string(&mut text)?;
        Ok(serde_json::from_str(&text)?)
    };
    let report = read()
        .with_context(|| format!("{} is no recording, bundle or JSON report", path.display()))?;
    Ok(Listed::of_report(name, report))
}
