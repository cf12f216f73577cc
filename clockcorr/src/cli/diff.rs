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
    /// The format of the output [default: by the extension of --output, else text]
    #[arg(long, value_enum)]
    format: Option<TextOrJson>,
    /// Write here, not to standard output; packed if the name ends in .gz
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    table: TableArguments,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let path = arguments.output.as_deref();
    let inputs = [arguments.before.as_path(), &arguments.after];
    let is_json_name = path.and_then(output::extension).as_deref() == Some("json");
    let is_json = (arguments.format).map_or(is_json_name, |format| format == TextOrJson::Json);
    let (what, own) = if is_json {
        ("JSON", "json")
    } else {
        ("text", "txt")
    };
    output::check(path, &inputs, what, &[own])?;
    let evidence = |path| arguments.table.open(path)?.evidence(Detail::Summary);
    let diff = Diff::of(&evidence(&arguments.before)?, &evidence(&arguments.after)?);
    let text = if is_json {
        render::json(&diff)
    } else {
        render::diff::text(&diff)
    };
    output::text(path, &inputs, &text)?;
    Ok(Exit::Done)
}
