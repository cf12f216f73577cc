//! The command line: one file per command.

mod advice;
mod convert;
mod diff;
mod export;
mod gate;
mod help;
mod identify;
mod input;
mod list;
mod merge;
mod notes;
mod output;
mod perf;
mod period;
mod record;
mod report;
mod retime;
mod sampling;
mod traces;
mod userpage;
mod values;
mod watch;

use std::{io::Write, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::base::escape::printable;
pub use crate::capture::sys::memory::Allocator;

/// Measures the CPU's counter against Linux's clocks, checks the kernel's conversions, and names
/// faults
#[derive(Parser)]
#[command(name = "clockcorr", version, max_term_width = 100)]
#[command(
    after_help = "Exit status: 0 done and no check failed, 1 a check failed, 2 could not do the \
                  job."
)]
struct Cli {
    /// Print diagnostics, the probe's among them, to standard error
    #[arg(short, long, global = true)]
    verbose: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Sample this machine, write a recording and print its report
    Record(record::Arguments),
    /// Print the report of a recording or a pairs table
    Report(report::Arguments),
    /// Show the verdicts of many recordings, bundles or JSON reports, and what they have in common
    List(list::Arguments),
    /// Convert timestamps from one clock to another
    Convert(convert::Arguments),
    /// Write a trace again, on another clock
    Retime(retime::Arguments),
    /// Put the events of several traces on one timeline, each with its bound
    Merge(merge::Arguments),
    /// Say which clock and unit a number could be in
    Identify(identify::Arguments),
    /// Show what changed between two recordings
    Diff(diff::Arguments),
    /// Write an input's samples or model in another format
    Export(export::Arguments),
    /// Inspect or repair the time conversion in a perf.data file
    #[command(subcommand)]
    Perf(perf::PerfCommand),
    /// Decode this kernel's perf userpage, and try self-monitoring through it
    Userpage(userpage::Arguments),
    /// Sample at a low rate for as long as it takes a fault to show
    Watch(watch::Arguments),
}

/// How a command ends when it could do its job.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum Exit {
    Done = 0,
    CheckFailed = 1,
}

/// A line on standard error. A closed one is no reason to stop.
fn tell(message: impl std::fmt::Display) {
    let _ = writeln!(
        std::io::stderr(),
        "clockcorr: {}",
        printable(&message.to_string())
    );
}

struct Logger;

impl log::Log for Logger {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target().starts_with("clockcorr")
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata()) {
            let origin = if record.target().starts_with("clockcorr_ebpf") {
                "probe: "
            } else {
                ""
            };
            record
                .args()
                .to_string()
                .lines()
                .for_each(|line| tell(format_args!("{origin}{line}")));
        }
    }

    fn flush(&self) {}
}

/// The definition of the command line. Its manual pages and completions are made from it too.
#[must_use]
pub fn definition() -> clap::Command {
    help::complete(Cli::command())
}

/// Runs the command in the process's arguments.
#[must_use]
pub fn main() -> ExitCode {
    let cli =
        Cli::from_arg_matches(&definition().get_matches()).unwrap_or_else(|error| error.exit());
    crate::capture::sys::signals::survive_file_size_limit();
    if cli.verbose && log::set_logger(&Logger).is_ok() {
        log::set_max_level(log::LevelFilter::Debug);
    }
    let result = match cli.command {
        Command::Record(arguments) => record::run(arguments),
        Command::Report(arguments) => report::run(&arguments),
        Command::List(arguments) => list::run(&arguments),
        Command::Convert(arguments) => convert::run(arguments),
        Command::Retime(arguments) => retime::run(&arguments),
        Command::Merge(arguments) => merge::run(&arguments),
        Command::Identify(arguments) => identify::run(&arguments),
        Command::Diff(arguments) => diff::run(&arguments),
        Command::Export(arguments) => export::run(&arguments),
        Command::Perf(command) => perf::run(&command),
        Command::Watch(arguments) => watch::run(arguments),
        Command::Userpage(arguments) => userpage::run(&arguments),
    };
    match result {
        Ok(exit) => ExitCode::from(exit as u8),
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            tell(format_args!("error: {}", advice::explain(&error)));
            ExitCode::from(2)
        }
    }
}
