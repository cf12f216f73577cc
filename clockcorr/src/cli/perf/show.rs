//! `clockcorr perf show`

use std::path::PathBuf;

use anyhow::Result;

use crate::{
    cli::{Exit, notes, output, values::TextOrJson},
    recording::open::Input,
    render::{self, perf::PerfSummary},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The perf.data file, in file or pipe form; - for standard input
    #[arg(value_name = "PERF_DATA")]
    input: PathBuf,
    /// The format of the output
    #[arg(long, value_enum, default_value_t)]
    format: TextOrJson,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let (data, _) = Input::open_with(&[&arguments.input], &notes::printed())?.perf_data()?;
    let shown = PerfSummary::of(&data);
    let text = match arguments.format {
        TextOrJson::Text => render::perf::text(&shown),
        TextOrJson::Json => render::json(&shown),
    };
    output::text(None, &[&arguments.input], &text)?;
    Ok(Exit::Done)
}
