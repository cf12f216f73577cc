//! `clockcorr report`

use std::path::PathBuf;

use anyhow::Result;

use super::{Exit, input::Input, output};
use crate::{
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
    #[command(flatten)]
    input: Input,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let report = Report::new(&arguments.input.analyze()?);
    output::text(arguments.output.as_deref(), &[&arguments.input.path], &render(&report, arguments.format))?;
    Ok(Exit::of(&report))
}
