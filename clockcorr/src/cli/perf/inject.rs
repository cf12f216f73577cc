//! `clockcorr perf inject`

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::{
    base::units,
    cli::{
        Exit,
        input::{self, Input, TableArguments},
        output, tell,
    },
    trace::perf::{self, HardwareTrace, fit},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The perf.data file, in file or pipe form; - for standard input
    #[arg(short, long, value_name = "PERF_DATA")]
    input: PathBuf,
    /// Where to write the copy; - for standard output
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
    output::refuse_terminal(Some(&arguments.output))?;
    let (data, file) = Input::open(&arguments.input)?.perf_data()?;
    let clock = data.clock()?;
    let model = super::matching_model(
        &arguments.recording,
        &arguments.table.options(),
        &data,
        arguments.cpu,
        arguments.force,
    )?;
    let converter = model
        .evidence
        .converter(clock, arguments.cpu)
        .with_context(|| format!("the file's samples are on the {clock} clock"))?;

    let fitted = data.span.and_then(|span| fit::one_line(&converter, span));
    let (triple, accuracy) = if let Some((span, (triple, error))) = data.span.zip(fitted) {
        let caveat = if fit::is_recorded(&converter, span) {
            ""
        } else {
            ", if the clock held steady beyond the recording"
        };
        let length = units::ns(span.width());
        (
            triple,
            format!("Over the file's {length}, this one line converts {error}{caveat}."),
        )
    } else {
        let objection = match data.span {
            Some(_) => {
                format!(
                    "{clock} or the counter jumps within the file's span, and perf takes only one \
                     line"
                )
            }
            None => "the file has no timestamps to match it by".to_owned(),
        };
        super::object(&[objection], arguments.force)?;
        let longest = converter
            .pieces()
            .max_by_key(|piece| piece.during.width())
            .context("the model is empty")?;
        (
            longest.triple().0,
            "This is the recording's longest segment; its error over the file's span is unknown."
                .to_owned(),
        )
    };

    output::write(
        Some(&arguments.output),
        &[&arguments.input, &arguments.recording],
        |mut sink| Ok(perf::inject(&file, &data, triple, &mut sink)?),
    )?;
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
        triple.mult, triple.shift, triple.offset_ns
    );
    if input::is_standard_stream(&arguments.output) {
        tell(format_args!("{summary} {accuracy}"));
    } else {
        output::print(&format!("{summary}\n{accuracy}\n"))?;
    }
    Ok(Exit::Done)
}
