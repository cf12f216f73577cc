//! `clockcorr perf inject`

use std::path::PathBuf;

use anyhow::Result;

use crate::{
    api::{inject::Injection, perf::Companion},
    cli::{Exit, input::TableArguments, output, tell},
    recording::file::is_standard_stream,
    trace::perf::HardwareTrace,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The perf.data file, in file or pipe form; - for standard input
    #[arg(short, long, value_name = "PERF_DATA")]
    input: PathBuf,
    /// Where to write the copy, packed if the name ends in .gz; - for standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// A recording made while perf ran
    #[arg(long, value_name = "FILE")]
    recording: PathBuf,
    /// The CPU whose model to use, where the CPUs' counters are out of step
    #[arg(long, value_name = "N")]
    cpu: Option<u16>,
    /// Use the recording even if it does not match the file, or jumps within its span
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    table: TableArguments,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let inputs = [arguments.input.as_path(), &arguments.recording];
    output::check(
        Some(&arguments.output),
        &inputs,
        "a perf.data file",
        &["data"],
    )?;
    output::refuse_terminal(Some(&arguments.output))?;
    let recording = Companion {
        path: &arguments.recording,
        options: &arguments.table.options(None),
        cpu: arguments.cpu,
        force: arguments.force,
    };
    let injection = Injection::prepare(arguments.table.open(&arguments.input)?, recording)?;
    output::write(Some(&arguments.output), &inputs, |sink| {
        injection.write(sink)
    })?;

    let Injection {
        data,
        clock,
        line,
        accuracy,
        ..
    } = injection;
    if matches!(
        data.trace,
        Some(HardwareTrace::IntelPt | HardwareTrace::IntelBts)
    ) {
        tell(
            "warning: the Intel PT and BTS decoders keep their own copy of the conversion and \
             ignore this record",
        );
    }
    let verb = if data.time_conv.is_some() {
        "Replaced"
    } else {
        "Added"
    };
    let summary = format!(
        "{verb} TIME_CONV, counter to {clock}: mult {}, shift {}, zero {}.",
        line.mult, line.shift, line.offset_ns
    );
    if is_standard_stream(&arguments.output) {
        tell(format_args!("{summary} {accuracy}"));
    } else {
        output::text(None, &inputs, &format!("{summary}\n{accuracy}\n"))?;
    }
    Ok(Exit::Done)
}
