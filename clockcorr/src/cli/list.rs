//! `clockcorr list`

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{Exit, notes, output, values::TextOrJson};
use crate::{
    api,
    base::{Note, units},
    render::{self, list},
};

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
    let is_alone = arguments.paths.len() == 1;
    for path in &arguments.paths {
        match api::list::under(path, is_alone, &notes::printed()) {
            Ok(found) => listed.extend(found),
            Err(error) if is_alone => return Err(error.into()),
            Err(error) => failures.push(Note::LeftOut(error)),
        }
    }
    failures.iter().for_each(notes::print);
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
