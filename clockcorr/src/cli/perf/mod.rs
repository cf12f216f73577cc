//! `clockcorr perf`

mod inject;
mod show;

use anyhow::Result;

use super::Exit;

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
