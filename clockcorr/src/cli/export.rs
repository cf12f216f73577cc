//! `clockcorr export`

use std::{io::Write, path::PathBuf};

use anyhow::{Result, ensure};

use super::{
    Exit,
    input::{Input, InputArguments},
    output, tell,
};
use crate::{
    api::model::Model,
    base::Clock,
    conversion::Converter,
    diagnosis::report::Plots,
    recording::{input::Kind, pairs::TableOptions},
    render::{c_header, csv::SampleExport, perfetto},
};

#[derive(Clone, Copy, Eq, PartialEq, clap::ValueEnum)]
enum ExportFormat {
    /// A pairs table of the samples of one clock, chosen by --clock
    Csv,
    /// A Perfetto trace of clock snapshots and residuals
    Perfetto,
    /// A C header that converts the counter to each clock
    C,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// What to write
    #[arg(long, value_enum)]
    format: ExportFormat,
    /// Write here, not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The CPU whose model to export, where the CPUs' counters are out of step
    #[arg(long, value_name = "N")]
    cpu: Option<u16>,
    #[command(flatten)]
    input: InputArguments,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let (source, mut options) = (
        Input::open(&arguments.input.path)?,
        arguments.input.table.options(),
    );
    // Of a recording's clocks, --clock chooses one.
    let chosen = if source.kind == Kind::Table {
        options.clock
    } else {
        options.clock.take()
    };
    ensure!(
        arguments.format != ExportFormat::Csv || arguments.cpu.is_none(),
        "a table has all CPUs' samples, so --cpu does not apply"
    );
    if arguments.format == ExportFormat::Perfetto {
        output::refuse_terminal(arguments.output.as_deref())?;
    }
    let converters = |model: &Model| -> Result<Vec<Converter>> {
        let mut clocks = chosen
            .filter(|_| arguments.format == ExportFormat::C)
            .map_or_else(|| model.clocks(), |clock| vec![clock]);
        // Perfetto knows none of these, and their bounds would become those of all the clocks.
        if arguments.format == ExportFormat::Perfetto && clocks.len() > 1 {
            clocks.retain(|&clock| !clock.is_incidental() && !clock.is_server());
        }
        ensure!(
            !clocks.is_empty(),
            "no clock could be fitted, so there is no model to export"
        );
        Ok(clocks
            .into_iter()
            .map(|clock| model.evidence.converter(clock, arguments.cpu))
            .collect::<Result<_, _>>()?)
    };
    output::write(
        arguments.output.as_deref(),
        &[&arguments.input.path],
        |sink| match arguments.format {
            ExportFormat::Csv => csv(source, &options, chosen.unwrap_or(Clock::Monotonic), sink),
            ExportFormat::C => Ok(c_header::write(
                &converters(&source.model(&options)?)?,
                sink,
            )?),
            ExportFormat::Perfetto => {
                let model = source.model(&options)?;
                let (plots, started) = (Plots::of(&model.evidence, &[]), model.evidence.start.at);
                let widest = perfetto::write(&converters(&model)?, &plots.clocks, started, sink)?;
                tell(
                    "note: Perfetto takes a tick for a nanosecond, so put a trace that has \
                     counter stamps through `clockcorr retime` first",
                );
                tell(format_args!(
                    "by these snapshots, any two clocks but the counter convert {widest}"
                ));
                Ok(())
            }
        },
    )?;
    Ok(Exit::Done)
}

/// Streams the samples that `wanted`'s model is fitted to.
fn csv(source: Input, options: &TableOptions, wanted: Clock, sink: &mut dyn Write) -> Result<()> {
    let mut table = SampleExport::new(wanted, sink);
    source.observations(options, |observation| table.push(&observation))?;
    table.finish()?;
    ensure!(
        !table.is_empty(),
        "the input has no samples of {wanted}; boottime, realtime and tai are derived from \
         monotonic"
    );
    Ok(())
}
