//! `clockcorr identify`

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::{Exit, input::TableArguments, output, values::TextOrJson};
use crate::{
    api::this_machine,
    base::{
        time::SECOND,
        timestamp::{self, Written},
    },
    diagnosis::identify,
    render::{self, identify::Identified},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A timestamp of unknown origin: decimal, 0x hexadecimal, or with a fraction
    #[arg(allow_negative_numbers = true)]
    value: String,
    /// Judge by this recording, not by this machine
    #[arg(long, value_name = "FILE")]
    recording: Option<PathBuf>,
    /// The format of the output
    #[arg(long, value_enum, default_value_t)]
    format: TextOrJson,
    #[command(flatten)]
    table: TableArguments,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let billionths = match timestamp::parse(&arguments.value)? {
        Written::Integer(value) => value * i128::from(SECOND),
        Written::Seconds(billionths) => billionths,
        Written::Date(_) => {
            bail!("a date is a realtime value; `clockcorr convert --from realtime` converts it")
        }
    };
    let evidence = match &arguments.recording {
        Some(path) => arguments.table.open(path)?.model()?.evidence,
        None => this_machine::sample(&arguments.table.options(None))?,
    };
    let identified = Identified::new(
        arguments.value.trim(),
        identify::candidates(&evidence, billionths),
    );
    output::print(&match arguments.format {
        TextOrJson::Text => render::identify::text(&identified, arguments.recording.is_none()),
        TextOrJson::Json => render::json(&identified),
    })?;
    Ok(Exit::Done)
}
