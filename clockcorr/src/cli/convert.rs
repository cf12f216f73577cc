//! `clockcorr convert`

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    slice,
};

use anyhow::{Context, Result, ensure};

use super::{
    Exit,
    glance::glance,
    input::{self, Input, TableArguments},
    machines::{self, SameClockArgument},
    output, past, perf,
    recordings::{self, BootArgument},
    tell,
    values::TextOrJson,
};
use crate::{
    base::{
        Clock, Error, TimeUnit,
        timestamp::{Typed, ValueReader},
        units,
    },
    conversion::{Placement, Route, Routed, Widest},
    evidence::network::{Machine, Network},
    recording::{delimited::Delimiter, folder::Wanted, input::Kind},
    render::converted::{self, Notation},
    values::{
        plausible::{Covered, Implausible, Plausibility, TopByte},
        text::{self, Column},
    },
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A recording, a folder of them, a bundle, a pairs table, a perf.data file, or a saved kernel log
    /// or journal [default: sample this machine for a moment, and read its logs]
    #[arg(allow_negative_numbers = true)]
    input: Option<PathBuf>,
    /// The clock of the values
    #[arg(long, value_name = "CLOCK", value_parser = Clock::named)]
    from: Clock,
    /// The clock to convert them to
    #[arg(long, value_name = "CLOCK", value_parser = Clock::named)]
    to: Clock,
    /// Decimal, 0x hexadecimal, seconds.fraction or RFC 3339 [default: lines of standard input]
    #[arg(value_name = "VALUE", allow_negative_numbers = true)]
    values: Vec<String>,
    /// The unit of the values [default: ns, and s for those with a fraction]
    #[arg(long, value_enum)]
    unit: Option<TimeUnit>,
    /// The CPU that the values are from, where the CPUs' counters are out of step
    #[arg(long, value_name = "N")]
    cpu: Option<u16>,
    /// With json, each line also has the bound or estimate, and whether it is extrapolated
    #[arg(long, value_enum, default_value_t)]
    format: TextOrJson,
    /// Print seconds.fraction, not nanoseconds
    #[arg(long)]
    seconds: bool,
    /// Print realtime or a server's time as a date and time in UTC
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
    /// Give the time on another machine: its recording, made against the same NTP server
    #[arg(long, value_name = "INPUT", conflicts_with = "recording")]
    onto: Option<PathBuf>,
    #[command(flatten)]
    same: SameClockArgument,
    /// Convert implausible values too, and those that may be on either side of a step; use a recording
    /// or a conversion record that does not fit
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    boot: BootArgument,
    #[command(flatten)]
    table: TableArguments,
}

impl Arguments {
    fn reader(&self) -> ValueReader {
        ValueReader {
            clock: self.from,
            unit: self.unit,
        }
    }

    /// What stands in the place of INPUT is the first value, if it is one and no file has that name.
    fn settle_input(&mut self) -> Result<()> {
        let reader = self.reader();
        let is_value = |path: &mut PathBuf| {
            !path.exists() && path.to_str().is_some_and(|text| reader.read(text).is_ok())
        };
        if let Some(value) = self.input.take_if(is_value) {
            ensure!(
                self.column.is_none(),
                "--column copies standard input, and takes no values"
            );
            self.values.insert(0, value.to_string_lossy().into_owned());
        }
        Ok(())
    }

    /// Each value on the command line, for the choice among the files of a folder.
    fn wanted(&self) -> Vec<Vec<Wanted>> {
        let values = self.values.iter();
        let typed = values.filter_map(|text| self.reader().read(text).ok());
        let alone = |Typed { value, .. }| {
            vec![Wanted {
                clock: self.from,
                first: value.0,
                last: value.0,
            }]
        };
        typed.map(alone).collect()
    }
}

fn delimiter(text: &str) -> Result<Delimiter, &'static str> {
    match text.as_bytes() {
        b"\\t" | b"tab" => Ok(Delimiter::Byte(b'\t')),
        b" " => Ok(Delimiter::Blanks),
        [byte] => Ok(Delimiter::Byte(*byte)),
        _ => Err("a delimiter is one ASCII character, or tab"),
    }
}

pub fn run(mut arguments: Arguments) -> Result<Exit> {
    arguments.settle_input()?;
    let arguments = &arguments;
    ensure!(
        !arguments.rfc3339 || arguments.to.has_dates(),
        "--rfc3339 needs --to realtime, or a server"
    );
    ensure!(
        !arguments.seconds || arguments.to != Clock::Counter,
        "the counter is in ticks, so --seconds does not apply"
    );
    ensure!(
        arguments.unit.is_none() || arguments.from != Clock::Counter,
        "the counter is in ticks, so --unit does not apply"
    );
    let takes_stdin = arguments
        .input
        .iter()
        .chain(&arguments.recording)
        .chain(&arguments.onto)
        .any(|path| input::is_standard_stream(path));
    ensure!(
        !takes_stdin || !arguments.values.is_empty(),
        "standard input cannot hold both a model and the values"
    );
    ensure!(
        arguments.same.same_clock.is_empty() || arguments.onto.is_some(),
        "--same-clock goes with --onto"
    );
    let (route, covered) = match &arguments.onto {
        Some(onto) => route_onto(arguments, onto)?,
        None => route(arguments)?,
    };
    let top_byte = TopByte::of(arguments.from, &covered).filter(|_| arguments.input.is_some());
    let plausibility = Plausibility::new(arguments.from, covered, arguments.unit.is_some());
    let mut job = Job {
        arguments,
        route: route.strict(!arguments.force),
        plausibility: plausibility.filter(|_| !arguments.force),
        top_byte: top_byte.filter(|_| !arguments.force),
        restored: 0,
        extrapolated: Tally::default(),
        interpolated: Tally::default(),
        logged: Tally::default(),
    };
    let result = output::write(None, &[], |sink| job.run(sink));
    if job.restored > 0 {
        tell(format_args!(
            "note: restored the top byte of {}, which had the counter's lower 56 bits as Intel PT \
             gives them",
            units::plural(job.restored, "value")
        ));
    }
    if arguments.format == TextOrJson::Text {
        let place = match arguments.input {
            Some(_) => "beyond the recording",
            None => "from a moment's samples of this machine",
        };
        job.extrapolated.tell("extrapolated", place, "held steady");
        job.logged
            .tell("placed", "by the logs", "did nothing that those miss");
        job.interpolated.tell(
            "interpolated",
            "where no line holds",
            "bent as they did nearby",
        );
    }
    result.map(|()| Exit::Done)
}

/// The route, and the values that the input covers.
fn route(arguments: &Arguments) -> Result<(Route, Vec<Covered>)> {
    let &Arguments {
        from,
        to,
        cpu,
        force,
        ..
    } = arguments;
    let options = arguments.table.options();
    let Some(path) = &arguments.input else {
        ensure!(
            arguments.recording.is_none(),
            "--recording goes with a perf.data file; a recording alone is the INPUT"
        );
        let mut model = glance(&options, arguments.boot.boot)?;
        past::consult(&mut model.evidence, Vec::new());
        return Ok((
            model.route(from, to, cpu)?,
            Covered::since_boot(&model.evidence),
        ));
    };
    let source = recordings::open_for(
        slice::from_ref(path),
        arguments.boot.boot,
        &arguments.wanted(),
    )?;
    if source.kind != Kind::PerfData {
        ensure!(
            arguments.recording.is_none(),
            "--recording goes with a perf.data file; this input has its own model"
        );
        let mut model = source.model(&options)?;
        past::consult(&mut model.evidence, Vec::new());
        return Ok((
            model.route(from, to, cpu)?,
            Covered::by_models(&model.evidence),
        ));
    }
    let (mut data, _) = source.perf_data()?;
    if let Some(path) = &arguments.recording {
        let model = perf::matching_model(path, &options, &data, cpu, force)?;
        let route = data.route_with(&model.evidence, from, to, cpu)?;
        return Ok((route, Covered::by_models(&model.evidence)));
    }
    if force && let Some(fault) = data.force_time_conv() {
        tell(format_args!("warning: the TIME_CONV record {fault}"));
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
    Ok((data.route(from, to)?, data.covered()))
}

/// The same, to a clock of another machine.
fn route_onto(arguments: &Arguments, onto: &Path) -> Result<(Route, Vec<Covered>)> {
    let path = arguments.input.as_ref();
    let path = path.context("--onto needs an INPUT too: the recording of the values' machine")?;
    let source = recordings::open_for(
        slice::from_ref(path),
        arguments.boot.boot,
        &arguments.wanted(),
    )?;
    let source = machines::evidence(source, &arguments.table)?;
    let destination = machines::evidence(Input::open(onto)?, &arguments.table)?;
    let names = [path.as_path(), onto].map(|path| path.display().to_string());
    let both = names.iter().zip([&source, &destination]);
    let both = both.map(|(name, evidence)| Machine { name, evidence });
    let network = Network::new(
        both.collect(),
        1,
        arguments.same.assurances(arguments.force),
    )?;
    let route = network
        .origin(0)
        .route(arguments.from, arguments.to, arguments.cpu)?;
    Ok((route, Covered::by_models(&source)))
}

/// The results that have some mark.
#[derive(Clone, Copy, Default)]
struct Tally {
    count: u64,
    widest: Widest,
}

impl Tally {
    #[inline]
    fn add(&mut self, routed: Routed) {
        self.count += 1;
        self.widest.add(routed.accuracy());
    }

    fn tell(self, verb: &str, place: &str, assumption: &str) {
        if self.count > 0 {
            let (count, widest) = (units::plural(self.count, "value"), self.widest);
            tell(format_args!(
                "note: {verb} {count} {place}, {widest}, if the clocks {assumption}"
            ));
        }
    }
}

#[cold]
fn refusal(typed: Typed, from: Clock, doubt: Implausible) -> Error {
    let side = if doubt.distance_ns < 0.0 {
        "before"
    } else {
        "after"
    };
    let distance = units::span(doubt.distance_ns.abs());
    let reading = typed
        .unit
        .map_or(String::new(), |unit| format!(" in {}", unit.plural()));
    let remedy = match doubt.fits {
        Some((clock, Some(unit))) if clock == from => {
            format!(
                "; it fits as {}: give --unit {}, or",
                unit.plural(),
                unit.symbol()
            )
        }
        Some((clock, Some(unit))) => format!(
            "; it fits {clock} in {}: give --from {clock} --unit {}, or",
            unit.plural(),
            unit.symbol()
        ),
        Some((clock, None)) => format!("; it fits the {clock}: give --from {clock}, or"),
        None => "; give".to_owned(),
    };
    Error::Input(format!(
        "as {from}{reading}, this value is {distance} {side} the input's{remedy} --force to \
         convert it as it is"
    ))
}

/// One run of the command.
struct Job<'a> {
    arguments: &'a Arguments,
    route: Route,
    plausibility: Option<Plausibility>,
    top_byte: Option<TopByte>,
    /// The values that lacked it.
    restored: u64,
    extrapolated: Tally,
    interpolated: Tally,
    logged: Tally,
}

impl Job<'_> {
    fn run(&mut self, sink: &mut dyn Write) -> Result<()> {
        let Arguments {
            values,
            column,
            delimiter,
            ..
        } = self.arguments;
        let reader = self.arguments.reader();
        for text in values {
            let mut line = Vec::new();
            self.line(reader.read(text)?, text.as_bytes(), &mut line)?;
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
                reader,
                cell,
            )?;
        } else if values.is_empty() {
            text::convert_list(io::stdin().lock(), sink, reader, |value, text, line| {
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
    fn convert(&mut self, mut typed: Typed) -> Result<Routed, Error> {
        if let Some(whole) = self.top_byte.and_then(|byte| byte.restore(typed.value)) {
            typed.value = whole;
            self.restored += 1;
        }
        let routed = self.route.convert(typed.value);
        let doubt = self
            .plausibility
            .as_ref()
            .and_then(|judge| judge.doubt(typed));
        if let Some(doubt) = doubt.filter(|doubt| routed.is_ok() || doubt.fits.is_some()) {
            return Err(refusal(typed, self.arguments.from, doubt));
        }
        let routed = routed?;
        if routed.placement != Placement::Samples {
            self.logged.add(routed);
        } else if routed.extrapolated {
            self.extrapolated.add(routed);
        } else if routed.interpolated {
            self.interpolated.add(routed);
        }
        Ok(routed)
    }

    #[inline]
    fn line(&mut self, value: Typed, input: &[u8], line: &mut Vec<u8>) -> Result<(), Error> {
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
