//! `clockcorr report`

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::{
    Exit,
    input::{Input, Source},
    output,
};
use crate::{
    formats::bundle,
    render::{Format, render},
    report::Report,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The format of the report
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write the report here, not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also write a zip file of the recording and the report in every format
    #[arg(long, value_name = "FILE.zip")]
    bundle: Option<PathBuf>,
    #[command(flatten)]
    input: Input,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let (path, options) = (arguments.input.path.as_path(), arguments.input.table.options());
    let (source, mut inputs) = (Source::open(path)?, vec![path]);
    let report = if let Some(bundle) = &arguments.bundle {
        output::protect(bundle, &inputs)?;
        let (evidence, recording) = source.with_recording(&options)?;
        let report = Report::new(&evidence);
        write_bundle(bundle, &recording, &report)?;
        inputs.push(bundle);
        report
    } else {
        Report::new(&source.analyze(&options)?)
    };
    output::text(arguments.output.as_deref(), &inputs, &render(&report, arguments.format))?;
    Ok(Exit::of(&report))
}

fn write_bundle(path: &Path, recording: &File, report: &Report) -> Result<()> {
    let formats = [
        ("report.txt", Format::Text),
        ("report.md", Format::Markdown),
        ("report.json", Format::Json),
        ("report.html", Format::Html),
    ];
    let reports = formats.map(|(name, format)| (name, render(report, format)));
    output::replace(path, |file| Ok(bundle::write(recording, &reports, file)?))
}
