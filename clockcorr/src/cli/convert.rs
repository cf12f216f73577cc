//! `clockcorr convert`

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Result, ensure};

use super::{
    Exit,
    input::{self, TableArguments},
    output, perf, tell,
    values::TextOrJson,
};
use crate::{
    base::{Clock, Error, Timestamp, units},
    conversion::{Route, Routed},
    recording::{delimited::Delimiter, input::Kind},
    render::converted::{self, Notation},
    trace::text::{self, Column},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A recording, a bundle, a pairs table or a perf.data file
    input: PathBuf,
    /// The clock of the values
    #[arg(long, value_name = "CLOCK")]
    from: Clock,
    /// The clock to convert them to
    #[arg(long, value_name = "CLOCK")]
    to: Clock,
    /// Decimal, 0x hexadecimal, seconds.fraction or RFC 3339 [default: lines of standard input]
    #[arg(value_name = "VALUE", allow_negative_numbers = true)]
    values: Vec<String>,
    /// The CPU that the values are from, where the CPUs' counters are out of step
    #[arg(long, value_name = "N")]
    cpu: Option<u16>,
    /// With json, each line also has the bound and whether it is extrapolated
    #[arg(long, value_enum, default_value_t)]
    format: TextOrJson,
    /// Print seconds.fraction, not nanoseconds
    #[arg(long)]
    seconds: bool,
    /// Print realtime as a date and time in UTC
    #[arg(long, conflicts_with = "seconds")]
    rfc3339: bool,
    /// Copy standard input, converting only this column: a number from 1, or a heading
    #[arg(long, conflicts_with_all = ["values", "format"])]
    column: Option<Column>,
    /// What separates the columns; a space means any white space [default: detected]
    #[arg(long, value_name = "CHAR", requires = "column", value_parser = delimiter)]
    delimiter: Option<Delimiter>,
    /// For a perf.data file: a recording of the same boot, to reach the other clocks
    #[arg(long, value_name = "FILE")]
    recording: Option<PathBuf>,
    /// Use the recording even if it does not match the perf.data file
    #[arg(long, requires = "recording")]
    force: bool,
    #[command(flatten)]
    table: TableArguments,
}

fn delimiter(text: &str) -> Result<Delimiter, &'static str> {
    match text.as_bytes() {
        b"\\t" | b"tab" => Ok(Delimiter::Byte(b'\t')),
        b" " => Ok(Delimiter::Blanks),
        [byte] => Ok(Delimiter::Byte(*byte)),
        _ => Err("a delimiter is one ASCII character, or tab"),
    }
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    ensure!(
        !arguments.rfc3339 || arguments.to == Clock::Realtime,
        "--rfc3339 needs --to realtime"
    );
    ensure!(
        !arguments.seconds || arguments.to != Clock::Counter,
        "the counter is in ticks, so --seconds does not apply"
    );
    let takes_stdin = std::iter::once(&arguments.input)
        .chain(&arguments.recording)
        .any(|path| input::is_standard_stream(path));
    ensure!(
        !takes_stdin || !arguments.values.is_empty(),
        "standard input cannot hold both a model and the values"
    );
    let mut job = Job {
        arguments,
        route: route(arguments)?,
        extrapolated: 0,
        widest_bound_ns: 0,
    };
    let result = output::write(None, &[], |sink| job.run(sink));
    if job.extrapolated > 0 && arguments.format == TextOrJson::Text {
        let count = units::plural(job.extrapolated, "value");
        let bound = units::span(job.widest_bound_ns as f64);
        tell(format_args!(
            "note: extrapolated {count} beyond the recording, to within {bound} if the clocks \
             held steady"
        ));
    }
    result.map(|()| Exit::Done)
}

fn route(arguments: &Arguments) -> Result<Route> {
    let &Arguments {
        from,
        to,
        cpu,
        force,
        ..
    } = arguments;
    let options = arguments.table.options();
    let source = input::Input::open(&arguments.input)?;
    if source.kind != Kind::PerfData {
        ensure!(
            arguments.recording.is_none(),
            "--recording goes with a perf.data file; this input has its own model"
        );
        return Ok(source.model(&options)?.route(from, to, cpu)?);
    }
    let (data, _) = source.perf_data()?;
    if let Some(path) = &arguments.recording {
        let model = perf::matching_model(path, &options, &data, cpu, force)?;
        return Ok(data.route_with(&model.evidence, from, to, cpu)?);
    }
    if [from, to]
        .iter()
        .any(|&clock| data.meaning_of(clock) != clock)
    {
        tell(format_args!(
            "note: perf's times in this file are on {}",
            data.meaning_of(Clock::Perf)
        ));
    }
    Ok(data.route(from, to)?)
}

/// One run of the command, and what it has extrapolated so far.
struct Job<'a> {
    arguments: &'a Arguments,
    route: Route,
    extrapolated: u64,
    widest_bound_ns: u64,
}

impl Job<'_> {
    fn run(&mut self, sink: &mut dyn Write) -> Result<()> {
        let Arguments {
            from,
            values,
            column,
            delimiter,
            ..
        } = self.arguments;
        for text in values {
            let mut line = Vec::new();
            self.line(Timestamp::parse(text, *from)?, text.as_bytes(), &mut line)?;
            sink.write_all(&line)?;
        }
        if let Some(column) = column {
            let cell = |value, cell: &mut _| {
                converted::value(self.convert(value)?.value, self.notation(), cell)
            };
            text::rewrite_column(
                io::stdin().lock(),
                sink,
                column.clone(),
                *delimiter,
                *from,
                cell,
            )?;
        } else if values.is_empty() {
            text::convert_list(io::stdin().lock(), sink, *from, |value, text, line| {
                self.line(value, text, line)
            })?;
        }
        Ok(())
    }

    #[inline(always)]
    #[expect(
        clippy::inline_always,
        reason = "copying the result through memory takes longer than computing it"
    )]
    fn convert(&mut self, value: Timestamp) -> Result<Routed, Error> {
        let routed = self.route.convert(value)?;
        if routed.extrapolated {
            self.extrapolated += 1;
            self.widest_bound_ns = self.widest_bound_ns.max(routed.bound_ns.unwrap_or(0));
        }
        Ok(routed)
    }

    #[inline]
    fn line(&mut self, value: Timestamp, input: &[u8], line: &mut Vec<u8>) -> Result<(), Error> {
        let routed = self.convert(value)?;
        match self.arguments.format {
            TextOrJson::Text => converted::value(routed.value, self.notation(), line)?,
            TextOrJson::Json => converted::json(input, routed, self.notation(), line)?,
        }
        line.push(b'\n');
        Ok(())
    }

    fn notation(&self) -> Notation {
        if self.arguments.seconds {
            Notation::Seconds
        } else if self.arguments.rfc3339 {
            Notation::Date
        } else {
            Notation::Integer
        }
    }
}
