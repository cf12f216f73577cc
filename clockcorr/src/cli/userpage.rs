//! `clockcorr userpage`

use std::time::Duration;

use anyhow::Result;

use super::{Exit, output, values::TextOrJson};
use crate::{
    capture::{UserpageReader, describe_host},
    diagnosis::userpage::DecodedPage,
    render,
};

/// The page is left to age, so that there is something to extrapolate.
const PAGE_AGE: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
pub struct Arguments {
    /// The format of the output
    #[arg(long, value_enum, default_value_t)]
    format: TextOrJson,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let reader = UserpageReader::open()?;
    let page = reader.read()?;
    let decoded = DecodedPage::new(page, &describe_host(), reader.self_check(PAGE_AGE));
    output::print(&match arguments.format {
        TextOrJson::Text => render::userpage::text(&decoded),
        TextOrJson::Json => render::json(&decoded),
    })?;
    let disagrees = decoded.self_monitoring.is_some_and(|check| !check.agrees);
    Ok(if disagrees {
        Exit::CheckFailed
    } else {
        Exit::Done
    })
}
