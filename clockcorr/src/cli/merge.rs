//! `clockcorr merge`

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};

use super::{
    Exit,
    input::SameClockArgument,
    output,
    traces::{
        self, SharedArguments,
        machines::{self, Destination},
        named,
        remedy::Syntax,
    },
};
use crate::{
    api::traces::{Merge, MergeFormat},
    recording::{input::Kind, open::kind_of_file},
};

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
    shared: SharedArguments,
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
    if format == MergeFormat::Perfetto && !arguments.rfc3339 {
        output::refuse_terminal(path)?;
    }
    let (mut recordings, mut traces) = (arguments.recordings.clone(), Vec::new());
    for argument in &arguments.traces {
        let trace = named::parse(argument)?;
        // The shell makes several arguments of `-r *.mcap`.
        if kind_of_file(&trace.path) == Some(Kind::Recording) {
            recordings.push(trace.path);
        } else {
            traces.push(trace);
        }
    }
    let (mut options, bar) = arguments.shared.options(&traces);
    options.machines = machines::group(&recordings)?;
    ensure!(
        !traces.is_empty(),
        "only recordings were given, and no trace"
    );
    let Destination { machine, clock } = arguments.to.clone().unwrap_or_default();
    (options.to_machine, options.to, options.dates) = (machine, clock, arguments.rfc3339);
    options.same_clock.clone_from(&arguments.same.same_clock);

    let merge = Merge::prepare(&traces, format, &options).inspect_err(|_| bar.finish_and_clear());
    let merge = merge.map_err(|error| Syntax::Suffix.advise(&traces, error))?;
    traces::write(path, (&traces, &options), &bar, |sink| merge.write(sink))
}
