//! `clockcorr report`

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};

use super::{
    Exit,
    gate::Gate,
    input::{BootArgument, TableArguments},
    output,
    period::PeriodArguments,
};
use crate::{diagnosis::report::Report, recorder::files, recording::open::Input, render::Format};

/// The extensions of the formats. With `--format`, any of them may name any format.
const EXTENSIONS: [&str; 5] = ["txt", "md", "json", "html", "htm"];

#[derive(clap::Args)]
pub struct Arguments {
    /// The format of the report [default: by the extension of --output, else text]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write the report here, not to standard output; packed if the name ends in .gz
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also write a zip file of the recording and the report in every format
    #[arg(long, value_name = "FILE.zip")]
    bundle: Option<PathBuf>,
    #[command(flatten)]
    gate: Gate,
    /// A recording, a bundle, a pairs table, or a saved kernel log or journal; - for standard input.
    /// A folder that `watch` wrote, or several recordings of one boot, count as one
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    period: PeriodArguments,
    #[command(flatten)]
    boot: BootArgument,
    #[command(flatten)]
    table: TableArguments,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let mut options = arguments.table.options(arguments.boot.boot);
    options.period = arguments.period.period();
    let path = arguments.output.as_deref();
    let mut inputs: Vec<&Path> = arguments.inputs.iter().map(PathBuf::as_path).collect();
    output::check(path, &inputs, "a report", &EXTENSIONS)?;
    let input = Input::open_with(&arguments.inputs, &options)?;
    let report = if let Some(bundle) = &arguments.bundle {
        check_bundle_name(bundle, &inputs)?;
        inputs.push(bundle);
        let (report, recording) = input.report_and_recording()?;
        write_bundle(bundle, &recording, &report)?;
        report
    } else {
        input.report()?
    };
    let implied = path.and_then(format_of_name);
    let format = arguments.format.or(implied).unwrap_or_default();
    output::text(path, &inputs, &report.render(format))?;
    Ok(arguments.gate.judge(&report))
}

pub fn format_of_name(path: &Path) -> Option<Format> {
    match output::extension(path)?.as_str() {
        "htm" => Some(Format::Html),
        "markdown" => Some(Format::Markdown),
        found => (Format::ALL.into_iter()).find(|format| format.extension() == found),
    }
}

/// Refuses a bundle's name before any work is done for it.
pub fn check_bundle_name(path: &Path, inputs: &[&Path]) -> Result<()> {
    output::check(Some(path), inputs, "a zip file", &["zip"])?;
    ensure!(
        !output::is_gzip_name(path),
        "a bundle is a zip file, so its name cannot end in .gz; use .zip"
    );
    Ok(())
}

pub fn write_bundle(path: &Path, recording: &File, report: &Report) -> Result<()> {
    Ok(files::replace(path, |file| {
        report.write_bundle(recording, file)
    })?)
}
