//! `clockcorr report`

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::{
    Exit,
    gate::Gate,
    input::{BootArgument, TableArguments},
    output,
    period::PeriodArguments,
};
use crate::{diagnosis::report::Report, recorder::files, recording::open::Input, render::Format};

#[derive(clap::Args)]
pub struct Arguments {
    /// The format of the report [default: by the extension of --output, else text]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write the report here, not to standard output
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
    let input = Input::open_with(&arguments.inputs, &options)?;
    let mut inputs: Vec<&Path> = arguments.inputs.iter().map(PathBuf::as_path).collect();
    let report = if let Some(bundle) = &arguments.bundle {
        files::protect(bundle, &inputs)?;
        inputs.push(bundle);
        let (report, recording) = input.report_and_recording()?;
        write_bundle(bundle, &recording, &report)?;
        report
    } else {
        input.report()?
    };
    let implied = arguments.output.as_deref().and_then(format_of_name);
    let format = arguments.format.or(implied).unwrap_or_default();
    output::text(arguments.output.as_deref(), &inputs, &report.render(format))?;
    Ok(arguments.gate.judge(&report))
}

pub fn format_of_name(path: &Path) -> Option<Format> {
    let extension = path.extension()?;
    let mut formats = Format::ALL.into_iter();
    formats.find(|format| extension.eq_ignore_ascii_case(format.extension()))
}

pub fn write_bundle(path: &Path, recording: &File, report: &Report) -> Result<()> {
    Ok(files::replace(path, |file| {
        report.write_bundle(recording, file)
    })?)
}
