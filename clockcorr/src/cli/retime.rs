//! `clockcorr retime`

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{
    Exit, output,
    traces::{
        self, SharedArguments,
        named::{self, LogArguments},
        remedy::Syntax,
    },
};
use crate::{
    api::traces::{MachineInput, Retime},
    base::Clock,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// ftrace, trace-cmd, perf script, dmesg, strace or tcpdump text, a capture, a Chrome or
    /// Perfetto trace, a systrace page or a log; - for standard input. @ after its name adds settings, as for merge
    trace: PathBuf,
    /// A recording, a folder of them, a bundle or a pairs table, which may be repeated; or a saved kernel
    /// log or journal [default: sample this machine for a moment, and read its logs]
    #[arg(short, long = "recording", value_name = "INPUT")]
    recordings: Vec<PathBuf>,
    /// The clock to put the trace on
    #[arg(long, value_name = "CLOCK", value_parser = Clock::named, required_unless_present_any = ["rfc3339", "onto"])]
    to: Option<Clock>,
    /// Put it on the clock of this trace: a capture of the same packets, or another rank of the same PyTorch job
    #[arg(long, value_name = "TRACE", conflicts_with_all = ["to", "recordings"])]
    #[expect(clippy::doc_markdown, reason = "it is the help text")]
    onto: Option<PathBuf>,
    /// The clock that it is on [default: what it says, or the one that puts it inside the recording]
    #[arg(long, value_name = "CLOCK", value_parser = Clock::named)]
    from: Option<Clock>,
    /// Write here, not to standard output; packed if the name ends in .gz
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write times to the nanosecond, not with the digits that they had
    #[arg(long)]
    ns: bool,
    /// Write times as dates in UTC; --to is then realtime, or a server
    #[arg(long)]
    rfc3339: bool,
    #[command(flatten)]
    shared: SharedArguments,
    #[command(flatten)]
    log: LogArguments,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let mut trace = named::parse(arguments.trace.as_os_str())?;
    ensure!(
        (trace.clock.zip(arguments.from)).is_none_or(|(one, other)| one == other),
        "--from and the trace's @CLOCK name different clocks"
    );
    trace.machine = None;
    trace.clock = trace.clock.or(arguments.from);
    trace.unit = trace.unit.or(arguments.log.unit);
    trace.locator = trace.locator.or(arguments.log.locator());
    let onto = arguments
        .onto
        .as_ref()
        .map(|path| named::parse(path.as_os_str()));
    let traces: Vec<_> = [trace].into_iter().chain(onto.transpose()?).collect();
    let (mut options, bar) = arguments.shared.options(&traces);
    options.machines = vec![MachineInput {
        name: String::new(),
        paths: arguments.recordings.clone(),
    }];
    (options.to, options.dates, options.nanoseconds) =
        (arguments.to, arguments.rfc3339, arguments.ns);

    let retime = match traces.get(1) {
        Some(onto) => Retime::prepare_onto(traces[0].clone(), onto.clone(), &options),
        None => Retime::prepare(traces[0].clone(), &options),
    };
    let retime = retime.inspect_err(|_| bar.finish_and_clear());
    let retime = retime.map_err(|error| Syntax::Options.advise(&traces, error))?;
    let path = arguments.output.as_deref();
    // A copy may be named as its original is, whatever that holds.
    if path.and_then(output::extension) != output::extension(&traces[0].path) {
        let (kind, extensions) = retime.kind();
        output::refuse_other_extension(path, kind, extensions)?;
    }
    if retime.is_binary() {
        output::refuse_terminal(path)?;
    }
    traces::write(path, (&traces, &options), &bar, |sink| {
        Ok(vec![retime.write(sink)?])
    })
}
