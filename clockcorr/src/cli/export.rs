//! `clockcorr export`

use std::{io::Write, path::PathBuf};

use anyhow::{Context, Result, bail};

use super::{
    Exit,
    input::{self, Input},
    output,
};
use crate::{
    Clock,
    analysis::Analyzer,
    event::{Event, Source, Start},
    formats::{self, pairs::TableWriter},
};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// A pairs table of one clock's samples
    Csv,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// What to write
    #[arg(long, value_enum)]
    format: Format,
    /// Write here, not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    input: Input,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let input = &arguments.input;
    output::write(arguments.output.as_deref(), &[&input.path], |sink| match arguments.format {
        Format::Csv => csv(input, sink),
    })?;
    Ok(Exit::Done)
}

/// Streams the samples of `--clock`, or of the main clock.
fn csv(input: &Input, sink: &mut dyn Write) -> Result<()> {
    let (kind, source) = formats::recognise(input::open(&input.path)?)?;
    let mut options = input.table.options();
    let wanted = options.clock.unwrap_or(Clock::Monotonic);
    if kind != formats::Kind::Table {
        options.clock = None;
    }
    // The analyzer sees no samples. It follows the clocksource, for the resolution.
    let (mut analyzer, mut start) = (Analyzer::default(), Start::default());
    let (mut table, mut written) = (TableWriter::new(sink), Ok(()));
    let damage = formats::read(source, &options, |event| match event {
        Event::Samples(batch) => {
            let is_model_source = if wanted == Clock::Monotonic {
                start.is_main(wanted, batch.source)
            } else {
                batch.source == Source::User
            };
            if batch.clock == wanted && is_model_source && written.is_ok() {
                written = table.write(
                    &batch.samples,
                    !start.estimated_brackets,
                    analyzer.resolution(wanted).clock_ns,
                );
            }
        }
        other => {
            analyzer.push(&other);
            if let Event::Start(new) = other {
                start = *new;
            }
        }
    });
    input::warn_of_damage(&input.path, damage.with_context(|| input.path.display().to_string())?.as_deref());
    written?;
    if table.is_empty() {
        bail!(
            "{} has no samples of {wanted}; boottime, realtime and tai are derived from monotonic",
            input.path.display()
        );
    }
    Ok(())
}
