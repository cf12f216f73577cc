//! `clockcorr list`

use std::path::PathBuf;

use anyhow::Result;

use super::{Exit, advice, output, recordings::Recordings, tell, values::TextOrJson};
use crate::{
    evidence::{Analyzer, fit::Detail},
    render::{self, list::Listed},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder of recordings, such as `watch` writes
    folder: PathBuf,
    /// The format of the output
    #[arg(long, value_enum, default_value_t)]
    format: TextOrJson,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let recordings = Recordings::open(std::slice::from_ref(&arguments.folder), None)?;
    let mut listed = Vec::new();
    for (boot, files) in (1..).zip(&recordings.catalog.boots) {
        for part in &files.0 {
            let mut analyzer = Analyzer::new(Detail::Summary);
            match part.read(|observation| analyzer.push(&observation)) {
                Ok(damage) => listed.push(Listed::new(part.name(), boot, &analyzer.finish(damage))),
                // A watch that is running may have removed it meanwhile.
                Err(error) => tell(format_args!(
                    "warning: left out: {}",
                    advice::explain(&error.into())
                )),
            }
        }
    }
    output::print(&match arguments.format {
        TextOrJson::Text => render::list::text(&listed),
        TextOrJson::Json => render::json(&listed),
    })?;
    Ok(Exit::Done)
}
