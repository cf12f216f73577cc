//! `clockcorr export`

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{Exit, input::TableArguments, output, tell};
use crate::{api::export, base::Clock, recording::input::Kind};

#[derive(Clone, Copy, Eq, PartialEq, clap::ValueEnum)]
enum ExportFormat {
    /// A table of the samples of one clock, chosen by --clock
    Csv,
    /// A Perfetto trace of clock snapshots and residuals
    Perfetto,
    /// A C header that converts the counter to each clock, or to the one chosen by --clock
    C,
}

impl ExportFormat {
    /// What messages call a file in this format, and the extensions that it may have.
    fn description(self) -> (&'static str, &'static [&'static str]) {
        match self {
            Self::Csv => ("a CSV file", &["csv"]),
            Self::Perfetto => (
                "a Perfetto trace",
                &["pftrace", "perfetto", "perfetto-trace"],
            ),
            Self::C => ("a C header", &["h"]),
        }
    }
}

#[derive(clap::Args)]
pub struct Arguments {
    /// What to write
    #[arg(long, value_enum)]
    format: ExportFormat,
    /// Write here, not to standard output; packed if the name ends in .gz
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The CPU whose model to export, where the CPUs' counters are out of step
    #[arg(long, value_name = "N")]
    cpu: Option<u16>,
    /// A recording, a folder of them, a bundle or a pairs table; - for standard input
    input: PathBuf,
    #[command(flatten)]
    table: TableArguments,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let &Arguments { format, cpu, .. } = arguments;
    let mut input = arguments.table.open(&arguments.input)?;
    // --clock usually says which clock a table's times are on. A recording knows its clocks, and there the
    // option chooses the one to export.
    let clock = arguments.table.clock;
    if input.kind() != Kind::Table {
        input.options.table.clock = None;
    }
    ensure!(
        format != ExportFormat::Csv || cpu.is_none(),
        "a table has all CPUs' samples, so --cpu does not apply"
    );
    let (path, (what, own)) = (arguments.output.as_deref(), format.description());
    output::check(path, &[&arguments.input], what, own)?;
    if format == ExportFormat::Perfetto {
        output::refuse_terminal(path)?;
    }
    output::write(path, &[&arguments.input], |sink| match format {
        ExportFormat::Csv => export::table(&input, clock.unwrap_or(Clock::Monotonic), sink),
        ExportFormat::C => export::header(&input.model()?.evidence, clock, cpu, sink),
        ExportFormat::Perfetto => {
            let widest = export::snapshots(&input.model()?.evidence, cpu, sink)?;
            tell(
                "note: Perfetto takes a tick for a nanosecond, so put a trace that has \
                 counter stamps through `clockcorr retime` first",
            );
            tell(format_args!(
                "by these snapshots, any two clocks but the counter convert {widest}"
            ));
            Ok(())
        }
    })?;
    Ok(Exit::Done)
}
