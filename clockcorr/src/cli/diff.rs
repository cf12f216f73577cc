//! `clockcorr diff`

use std::path::PathBuf;

use anyhow::Result;

use super::{
    Exit,
    input::{Input, TableArguments},
    output,
    values::TextOrJson,
};
use crate::{
    base::units,
    diagnosis::diff::{Diff, Difference},
    render::{
        text::wrapped,
        {self},
    },
};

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
    let evidence = |path| Input::open(path)?.analyze(&arguments.table.options());
    let diff = Diff::of(&evidence(&arguments.before)?, &evidence(&arguments.after)?);
    output::print(&match arguments.format {
        TextOrJson::Text => text(&diff),
        TextOrJson::Json => render::json(&diff),
    })?;
    Ok(Exit::Done)
}

fn text(diff: &Diff) -> String {
    let heading = |change: &Difference| {
        wrapped(
            "  ",
            4,
            &change.size.as_ref().map_or(change.what.clone(), |size| format!("{}: {size}", change.what)),
        )
    };
    let in_full = |change: &Difference| {
        [
            heading(change),
            wrapped("    before: ", 12, &change.before),
            wrapped("    after:  ", 12, &change.after),
        ]
        .concat()
    };
    let mut lines = vec![match diff.differences.len() {
        0 => "No differences beyond the uncertainties.".to_owned(),
        count => format!("{}:", units::plural(count as u64, "difference")),
    }];
    lines.extend(diff.differences.iter().flat_map(in_full));
    lines.extend((!diff.agreements.is_empty()).then(|| "The same, within the uncertainties:".to_owned()));
    lines.extend(diff.agreements.iter().flat_map(heading));
    lines.extend((!diff.not_compared.is_empty()).then(|| "Checked in only one:".to_owned()));
    lines.extend(diff.not_compared.iter().flat_map(in_full));
    lines.join("\n") + "\n"
}
