//! `clockcorr perf`

mod inject;
mod show;

use std::path::Path;

use anyhow::{Result, ensure};

use super::{Exit, input::Input, tell};
use crate::{
    api::model::Model,
    recording::pairs::TableOptions,
    trace::perf::{PerfData, fit},
};

#[derive(clap::Subcommand)]
pub enum PerfCommand {
    /// Decode what a perf.data file says about its clocks
    Show(show::Arguments),
    /// Copy a perf.data file, with a measured TIME_CONV record
    #[expect(clippy::doc_markdown, reason = "this is help text")]
    Inject(inject::Arguments),
}

pub fn run(command: &PerfCommand) -> Result<Exit> {
    match command {
        PerfCommand::Show(arguments) => show::run(arguments),
        PerfCommand::Inject(arguments) => inject::run(arguments),
    }
}

/// Refuses what `objections` are about, unless `force` makes them warnings.
fn object(objections: &[String], force: bool) -> Result<()> {
    ensure!(
        force || objections.is_empty(),
        "the recording does not suit this perf.data file: {}; --force uses it anyway",
        objections.join("; ")
    );
    for objection in objections {
        tell(format_args!("warning: {objection}"));
    }
    Ok(())
}

/// The model of a recording that must be of the same machine and time as `data`.
pub fn matching_model(
    path: &Path,
    options: &TableOptions,
    data: &PerfData,
    cpu: Option<u16>,
    force: bool,
) -> Result<Model> {
    let model = Input::open(path)?.model(options)?;
    object(&fit::mismatches(data, &model.evidence, cpu), force)?;
    Ok(model)
}
