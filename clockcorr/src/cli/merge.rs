//! `clockcorr merge`

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};

use super::{
    Exit, input,
    machines::SameClockArgument,
    output,
    traces::{self, BasisArguments, Destination, Machines, Named, Request, Syntax},
};
use crate::{
    recording::input::Kind,
    render::timeline::{self, Style},
    trace::perfetto::Archive,
};

/// Each has a descriptor and a thread.
const MAX_TRACES: usize = 500;

#[derive(Clone, Copy, Eq, PartialEq, clap::ValueEnum)]
enum MergeFormat {
    /// A line for each event
    Text,
    /// An object on each line
    Json,
    /// One file for the Perfetto UI
    Perfetto,
}

#[derive(clap::Args)]
#[command(
    after_help = "After a trace's name, @ says what the file does not: its clock, its unit, and for a log \
    where its times are.\n\n  \
    trace.txt@local   app.csv@tsc,column=2   app.jsonl@mono,unit=us,key=at   'app.log@pattern=t=(\\d+)'\n\n\
    Machines that were recorded with the same --ntp NAME=HOST are merged by naming them:\n\n  \
    clockcorr merge -r a=a.mcap -r b=b.mcap a.pcap@a: b.txt@b:local"
)]
pub struct Arguments {
    /// Whatever `retime` takes, or a perf.data file or folder; - for standard input
    #[arg(value_name = "TRACE[@[MACHINE:]CLOCK]", required = true)]
    traces: Vec<OsString>,
    /// A recording, a folder of them, a bundle or a pairs table, which may be repeated; or a saved kernel
    /// log or journal [default: sample this machine for a moment, and read its logs]
    #[arg(short, long = "recording", value_name = "[MACHINE=]INPUT")]
    recordings: Vec<PathBuf>,
    /// The clock of the timeline [default: monotonic, of the first machine]
    #[arg(long, value_name = "[MACHINE:]CLOCK", value_parser = Destination::parse)]
    to: Option<Destination>,
    /// Write times as dates in UTC; --to is then realtime, or a server
    #[arg(long)]
    rfc3339: bool,
    /// The format of the timeline [default: by the extension of --output, else text]
    #[arg(long, value_enum)]
    format: Option<MergeFormat>,
    /// Write here, not to standard output; packed if the name ends in .gz
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    same: SameClockArgument,
    #[command(flatten)]
    basis: BasisArguments,
}

fn implied_format(path: &Path) -> Option<MergeFormat> {
    let path = if traces::is_gzip_name(path) {
        Path::new(path.file_stem()?)
    } else {
        path
    };
    match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
        "json" | "jsonl" | "ndjson" => Some(MergeFormat::Json),
        "zip" | "pftrace" | "perfetto" | "perfetto-trace" => Some(MergeFormat::Perfetto),
        _ => None,
    }
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let path = arguments.output.as_deref();
    let format = arguments
        .format
        .or(path.and_then(implied_format))
        .unwrap_or(MergeFormat::Text);
    if format == MergeFormat::Perfetto {
        ensure!(
            !arguments.rfc3339,
            "a file for Perfetto cannot hold dates; give --to realtime"
        );
        output::refuse_terminal(path)?;
    }
    ensure!(
        arguments.traces.len() <= MAX_TRACES,
        "at most {MAX_TRACES} traces can be merged at once"
    );
    let mut machines = Machines::parse(&arguments.recordings)?;
    let mut traces = Vec::new();
    for argument in &arguments.traces {
        let named = Named::parse(argument)?;
        // The shell makes several arguments of `-r *.mcap`.
        if named.path.is_file() && input::kind_of(&named.path) == Some(Kind::Recording) {
            machines.add_unnamed(named.path)?;
        } else {
            traces.push(named);
        }
    }
    ensure!(
        !traces.is_empty(),
        "only recordings were given, and no trace"
    );
    let request = Request {
        traces,
        machines,
        basis: &arguments.basis,
        to: arguments.to.clone().unwrap_or_default(),
        same: &arguments.same,
        is_fine: true,
        has_dates: arguments.rfc3339,
        syntax: Syntax::Suffix,
    };
    let mut prepared = request.prepare()?;
    for (_, timing) in &mut prepared.traces {
        timing.refuse_repeated_times(&prepared.destination.evidence)?;
    }
    prepared.write(path, |traces, sink| {
        Ok(match format {
            MergeFormat::Text => timeline::write(traces, Style::Text, sink),
            MergeFormat::Json => timeline::write(traces, Style::JsonLines, sink),
            MergeFormat::Perfetto => Archive::write(traces, sink),
        }?)
    })?;
    Ok(Exit::Done)
}
