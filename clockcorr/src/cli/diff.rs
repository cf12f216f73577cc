//! `clockcorr diff`

use std::path::PathBuf;

use anyhow::Result;

use super::{Exit, input::TableArguments, output, values::TextOrJson};
use crate::{diagnosis::diff::Diff, evidence::fit::Detail, render};

#[derive(clap::Args)]
pub struct Arguments {
    /// A recording, a bundle or a pairs table
    before: PathBuf,
    /// Another
    after: PathBuf,
    /// The format of the output
    #[arg(long, value_enum, default_value_t)]
    format: TextOrJson,
    #[command(flatten)]
    table: TableArguments,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let evidence = |path| arguments.table.open(path)?.evidence(Detail::Summary);
    let diff = Diff::of(&evidence(&arguments.before)?, &evidence(&arguments.after)?);
    output::print(&match arguments.format {
        TextOrJson::Text => render::diff::text(&diff),
        TextOrJson::Json => render::json(&diff),
    })?;
    Ok(Exit::Done)
}
