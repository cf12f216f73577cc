//! `clockcorr report`

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::{
    Exit,
    gate::Gate,
    input::{Input, TableArguments},
    output,
    period::Period,
    recordings::{self, BootArgument, Recordings},
};
use crate::{
    diagnosis::report::Report,
    recorder::files,
    recording::bundle,
    render::{Format, render},
};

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
    period: Period,
    #[command(flatten)]
    boot: BootArgument,
    #[command(flatten)]
    table: TableArguments,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let (source, options) = (open(arguments)?, arguments.table.options());
    let mut inputs: Vec<&Path> = arguments.inputs.iter().map(PathBuf::as_path).collect();
    let report = if let Some(bundle) = &arguments.bundle {
        files::protect(bundle, &inputs)?;
        let (evidence, recording) = source.with_recording(&options)?;
        let report = Report::new(&evidence);
        write_bundle(bundle, &recording, &report)?;
        inputs.push(bundle);
        report
    } else {
        Report::new(&source.analyze(&options)?)
    };
    let implied = arguments.output.as_deref().and_then(format_of_name);
    let format = arguments.format.or(implied).unwrap_or_default();
    output::text(
        arguments.output.as_deref(),
        &inputs,
        &render(&report, format),
    )?;
    Ok(arguments.gate.judge(&report))
}

pub fn format_of_name(path: &Path) -> Option<Format> {
    let extension = path.extension()?;
    let mut formats = Format::ALL.into_iter();
    formats.find(|format| extension.eq_ignore_ascii_case(format.extension()))
}

fn open(arguments: &Arguments) -> Result<Input> {
    let Arguments {
        inputs,
        period,
        boot,
        ..
    } = arguments;
    if period.is_given() {
        Recordings::open(inputs, boot.boot)?.during(period)
    } else if recordings::is_single(inputs) && boot.boot.is_none() {
        Input::open(&inputs[0])
    } else if let Some(log) = Input::boot_of_log(inputs, boot.boot)? {
        Ok(log)
    } else {
        Ok(Recordings::open(inputs, boot.boot)?.latest())
    }
}

pub fn write_bundle(path: &Path, recording: &File, report: &Report) -> Result<()> {
    let reports = Format::ALL.map(|format| {
        (
            format!("report.{}", format.extension()),
            render(report, format),
        )
    });
    Ok(files::replace(path, |file| {
        Ok(bundle::write(recording, &reports, file)?)
    })?)
}
