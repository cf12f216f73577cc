//! `clockcorr merge`

use std::{ffi::OsString, path::PathBuf};

use anyhow::{Result, anyhow, ensure};
use regex::bytes::Regex;

use super::{
    Exit,
    input::SameClockArgument,
    output, period,
    traces::{
        self, SharedArguments,
        machines::{self, Destination},
        named,
        remedy::Syntax,
    },
};
use crate::{
    api::traces::{EventFilter, Merge, MergeFormat},
    base::{Clock, TimeUnit, Timestamp, time::EARLIEST_DATE},
    recording::{input::Kind, open::kind_of_file},
    trace::stamp::Number,
};

#[derive(clap::Args)]
#[command(
    after_help = "After a trace's name, @ says what the file does not: its clock, its unit, an offset to add, and for a log \
    where its times are and how they are written.\n\n  \
    trace.txt@local   app.csv@tsc,column=2   app.jsonl@mono,unit=us,key=at   'app.log@pattern=t=(\\d+)'\n  \
    syslog@tz=Europe/Berlin,year=2025   'app.log@format=%d/%m/%Y %T'   nic.pcap@offset=-37s\n\n\
    Captures of the same packets, and the ranks of a PyTorch job, are lined up by their contents. Other traces follow \
    if they have the same machine's name:\n\n  \
    clockcorr merge client.pcap server.pcap@server: app.log@server:\n\n\
    Machines that were recorded with the same --ntp NAME=HOST are merged by naming them:\n\n  \
    clockcorr merge -r a=a.mcap -r b=b.mcap a.pcap@a: b.txt@b:local"
)]
pub struct Arguments {
    /// Whatever `retime` takes, or a perf.data file or folder; - for standard input
    #[arg(value_name = "TRACE[@[MACHINE:]CLOCK]", required = true)]
    traces: Vec<OsString>,
    /// A recording, a folder of them, a bundle or a pairs table, which may be repeated; or a saved kernel
    /// log or journal [default: none if all traces are on the wall clock; else sample this machine for a moment,
    /// and read its logs]
    #[arg(short, long = "recording", value_name = "[MACHINE=]INPUT")]
    recordings: Vec<PathBuf>,
    /// The clock of the timeline [default: monotonic, of the first machine; realtime for wall-clock traces with no -r]
    #[arg(long, value_name = "[MACHINE:]CLOCK", value_parser = Destination::parse)]
    to: Option<Destination>,
    /// Write times as dates in UTC; --to is then realtime, or a server
    #[arg(long)]
    rfc3339: bool,
    /// Leave out what came before this time: 03:12, "2027-01-31 03:12", RFC 3339, "10m ago", or a number as the
    /// timeline shows it
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    since: Option<String>,
    /// Leave out what came after this time
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    until: Option<String>,
    /// Keep only the events whose text matches this regular expression
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    grep: Option<Regex>,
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

/// What each format is called, and the extensions that stand for it.
const FORMATS: [(MergeFormat, &str, &[&str]); 5] = [
    (MergeFormat::Text, "text", &["txt", "log"]),
    (
        MergeFormat::Json,
        "JSON lines",
        &["jsonl", "json", "ndjson"],
    ),
    (
        MergeFormat::Perfetto,
        "a file for Perfetto",
        &["zip", "pftrace", "perfetto", "perfetto-trace"],
    ),
    (MergeFormat::Pcapng, "a pcapng file", &["pcapng"]),
    (MergeFormat::Pcap, "a pcap file", &["pcap", "cap"]),
];

impl Arguments {
    /// The format that is asked for, or else the one that the output's extension stands for.
    fn format(&self) -> Result<MergeFormat> {
        let path = self.output.as_deref();
        let extension = path.and_then(output::extension).unwrap_or_default();
        let chosen = FORMATS
            .iter()
            .find(|(format, _, extensions)| match self.format {
                Some(asked) => asked == *format,
                None => extensions.contains(&extension.as_str()),
            });
        let Some(&(format, name, extensions)) = chosen else {
            output::refuse_other_extension(
                path,
                "a timeline",
                &FORMATS.map(|(.., extensions)| extensions[0]),
            )?;
            return Ok(MergeFormat::Text);
        };
        output::refuse_other_extension(path, name, extensions)?;
        Ok(format)
    }

    fn filter(&self, clock: Option<Clock>) -> Result<EventFilter> {
        let mut filter = EventFilter {
            pattern: self.grep.clone(),
            ..EventFilter::default()
        };
        for (flag, text, on_timeline, on_wall_clock) in [
            (
                "--since",
                &self.since,
                &mut filter.since,
                &mut filter.period.since,
            ),
            (
                "--until",
                &self.until,
                &mut filter.until,
                &mut filter.period.until,
            ),
        ] {
            let Some(text) = text else { continue };
            let number = Number::parse(text.as_bytes()).filter(|number| number.digits >= 0);
            match number {
                Some(ticks) if clock == Some(Clock::Counter) => {
                    *on_timeline = Some(Timestamp(ticks.value(TimeUnit::Nanoseconds)));
                }
                // Seconds since 1970 have ten digits, and nanoseconds, as in JSON, have more.
                Some(seconds) if seconds.billionths() < EARLIEST_DATE.0.into() => {
                    *on_timeline = Some(Timestamp(seconds.billionths()));
                }
                Some(ns) if ns.decimals == 0 && ns.digits >= 10i128.pow(10) => {
                    *on_timeline = Some(Timestamp(ns.digits));
                }
                _ => {
                    *on_wall_clock =
                        Some(period::moment(text).map_err(|cause| anyhow!("{flag}: {cause}"))?);
                }
            }
        }
        Ok(filter)
    }
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let (path, format) = (arguments.output.as_deref(), arguments.format()?);
    if !matches!(format, MergeFormat::Text | MergeFormat::Json) && !arguments.rfc3339 {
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
    options.filter = arguments.filter(clock)?;
    options.same_clock.clone_from(&arguments.same.same_clock);

    let merge = Merge::prepare(&traces, format, &options).inspect_err(|_| bar.finish_and_clear());
    let merge = merge.map_err(|error| Syntax::Suffix.advise(&traces, error))?;
    traces::write(path, (&traces, &options), &bar, |sink| merge.write(sink))
}
