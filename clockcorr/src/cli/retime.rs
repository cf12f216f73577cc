//! `clockcorr retime`

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{
    Exit,
    machines::SameClockArgument,
    output,
    traces::{BasisArguments, Destination, LogArguments, Machines, Named, Request, Syntax},
};
use crate::base::Clock;

#[derive(clap::Args)]
pub struct Arguments {
    /// ftrace, trace-cmd, perf script, dmesg, strace or tcpdump text, a capture, a Chrome or
    /// Perfetto trace, or a log; - for standard input
    trace: PathBuf,
    /// A recording, a folder of them, a bundle or a pairs table, which may be repeated; or a saved kernel
    /// log or journal [default: sample this machine for a moment, and read its logs]
    #[arg(short, long = "recording", value_name = "INPUT")]
    recordings: Vec<PathBuf>,
    /// The clock to put the trace on
    #[arg(long, value_name = "CLOCK", value_parser = Clock::named, required_unless_present = "rfc3339")]
    to: Option<Clock>,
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
    basis: BasisArguments,
    #[command(flatten)]
    log: LogArguments,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let mut named = Named::parse(arguments.trace.as_os_str())?;
    ensure!(
        named
            .given
            .clock
            .zip(arguments.from)
            .is_none_or(|(one, other)| one == other),
        "--from and the trace's @CLOCK name different clocks"
    );
    named.machine = None;
    named.given.clock = named.given.clock.or(arguments.from);
    named.given.unit = named.given.unit.or(arguments.log.unit);
    named.locator = named.locator.or(arguments.log.locator());
    let request = Request {
        traces: vec![named],
        machines: Machines::one(arguments.recordings.clone()),
        basis: &arguments.basis,
        to: Destination {
            machine: None,
            clock: arguments.to,
        },
        same: &SameClockArgument::default(),
        is_fine: arguments.ns,
        has_dates: arguments.rfc3339,
        syntax: Syntax::Options,
    };
    let prepared = request.prepare()?;
    let trace = &prepared.traces[0].0;
    ensure!(
        !arguments.rfc3339 || trace.can_hold_dates(),
        "{} is {}, which cannot hold dates; `clockcorr merge --rfc3339` lists its events with them",
        trace.name(),
        trace.format_name()
    );
    if trace.is_binary() {
        output::refuse_terminal(arguments.output.as_deref())?;
    }
    prepared.write(arguments.output.as_deref(), |traces, sink| {
        let (trace, timing) = &mut traces[0];
        Ok(trace.rewrite(timing, sink)?)
    })?;
    Ok(Exit::Done)
}
