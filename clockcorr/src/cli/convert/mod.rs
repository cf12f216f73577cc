//! `clockcorr convert`

mod results;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use self::results::Results;
use super::{
    Exit,
    input::{BootArgument, SameClockArgument, TableArguments},
    output, tell, values,
};
use crate::{
    api::convert::{Conversion, ConvertOptions, Counted, Counts},
    base::{Clock, TimeUnit, timestamp::ValueReader, units},
    recording::{
        delimited::Delimiter,
        file::{NamedFile, is_standard_stream},
    },
    render::converted::Notation,
    values::text::Column,
};

#[derive(Clone, Copy, Eq, PartialEq, clap::ValueEnum)]
enum Format {
    /// A line for each value
    Text,
    /// An object for each value, with its bound or estimate, and whether it is extrapolated
    Json,
    /// An int64 array for numpy, with a row for each value: its time, and its bound or -1
    Npy,
}

impl Format {
    /// What messages call a file in this format, and the extensions that it may have.
    fn description(self) -> (&'static str, &'static [&'static str]) {
        match self {
            Self::Text => ("text", &["txt", "csv", "tsv", "md"]),
            Self::Json => ("JSON lines", &["jsonl", "json", "ndjson"]),
            Self::Npy => ("an array", &["npy"]),
        }
    }
}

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
    /// Read the values from this file, not from standard input: text, or a .npy array of 64-bit integers
    #[arg(short = 'i', long, value_name = "FILE", conflicts_with = "values")]
    values_file: Option<PathBuf>,
    /// Write here, not to standard output; packed if the name ends in .gz
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The unit of the values [default: ns, and s for those with a fraction]
    #[arg(long, value_enum)]
    unit: Option<TimeUnit>,
    /// The CPU that the values are from, where the CPUs' counters are out of step
    #[arg(long, value_name = "N")]
    cpu: Option<u16>,
    /// The format of the results [default: by the extension of --output, else text]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Print seconds.fraction, not nanoseconds
    #[arg(long)]
    seconds: bool,
    /// Print realtime or a server's time as a date and time in UTC
    #[arg(long, conflicts_with = "seconds")]
    rfc3339: bool,
    /// Copy a table, converting only this column: a number from 1, or a heading
    #[arg(long, conflicts_with = "values")]
    column: Option<Column>,
    /// Add a last column with this heading: each bound in nanoseconds, or nothing where there is none
    #[arg(long, value_name = "HEADING", requires = "column", value_parser = values::heading)]
    bound_column: Option<String>,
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
    /// What stands in the place of INPUT is the first value, if it is one and no file has that name.
    fn settle_input(&mut self) -> Result<()> {
        let reader = ValueReader {
            clock: self.from,
            unit: self.unit,
        };
        let is_value = |path: &mut PathBuf| {
            !path.exists() && path.to_str().is_some_and(|text| reader.read(text).is_ok())
        };
        if let Some(value) = self.input.take_if(is_value) {
            ensure!(
                self.column.is_none() && self.values_file.is_none(),
                "--column and -i read the values from a file, and take no others"
            );
            self.values.insert(0, value.to_string_lossy().into_owned());
        }
        Ok(())
    }

    /// Refuses the options that do not go together.
    fn check(&self, format: Format) -> Result<()> {
        ensure!(
            !self.rfc3339 || self.to.has_dates(),
            "--rfc3339 needs --to realtime, or a server"
        );
        ensure!(
            !self.seconds || self.to != Clock::Counter,
            "the counter is in ticks, so --seconds does not apply"
        );
        ensure!(
            self.inputs()
                .iter()
                .filter(|path| is_standard_stream(path))
                .count()
                <= 1,
            "standard input can hold only one thing: a model, or the values"
        );
        ensure!(
            format != Format::Json || self.column.is_none(),
            "--column copies a table, so its output cannot be JSON"
        );
        ensure!(
            format != Format::Npy || !(self.seconds || self.rfc3339 || self.bound_column.is_some()),
            "an array holds integers and their bounds, so --seconds, --rfc3339 and --bound-column do \
             not apply"
        );
        Ok(())
    }

    /// The file that holds the values, unless the arguments do.
    fn values_path(&self) -> Option<&Path> {
        let path = self.values_file.as_deref().unwrap_or(Path::new("-"));
        self.values.is_empty().then_some(path)
    }

    /// Every file that is read.
    fn inputs(&self) -> Vec<&Path> {
        let models = self.input.iter().chain(&self.recording).chain(&self.onto);
        models
            .map(PathBuf::as_path)
            .chain(self.values_path())
            .collect()
    }

    fn format(&self) -> Format {
        let extension = self.output.as_deref().and_then(output::extension);
        let is_implied = |format: &Format| {
            (extension.as_deref()).is_some_and(|found| format.description().1.contains(&found))
        };
        let implied = [Format::Json, Format::Npy].into_iter().find(is_implied);
        self.format.or(implied).unwrap_or(Format::Text)
    }

    fn notation(&self) -> Notation {
        if self.seconds {
            Notation::Seconds
        } else if self.rfc3339 {
            Notation::Date
        } else {
            Notation::Integer
        }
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
    let (format, path, inputs) = (
        arguments.format(),
        arguments.output.as_deref(),
        arguments.inputs(),
    );
    arguments.check(format)?;
    let (what, own) = format.description();
    output::check(path, &inputs, what, own)?;
    if format == Format::Npy {
        output::refuse_terminal(path)?;
    }
    let file = arguments.values_path().map(NamedFile::open).transpose()?;
    let options = ConvertOptions {
        input: arguments.input.clone(),
        perf_recording: arguments.recording.clone(),
        onto: arguments.onto.clone(),
        same_clock: arguments.same.same_clock.clone(),
        reading: arguments.table.options(arguments.boot.boot),
        unit: arguments.unit,
        cpu: arguments.cpu,
        force: arguments.force,
        expected: arguments.values.clone(),
    };
    let mut conversion = Conversion::prepare(arguments.from, arguments.to, &options)?;
    let mut results = Results {
        arguments: &arguments,
        format,
        conversion: &mut conversion,
    };
    let written = output::write(path, &inputs, |sink| {
        results.write(file.map(|named| named.file), sink)
    });
    tell_counts(conversion.counts, &arguments);
    written.map(|()| Exit::Done)
}

/// Tells what the results do not show by themselves.
fn tell_counts(counts: Counts, arguments: &Arguments) {
    if counts.restored > 0 {
        tell(format_args!(
            "note: restored the top byte of {}, which had the counter's lower 56 bits as Intel PT \
             gives them",
            units::plural(counts.restored, "value")
        ));
    }
    if arguments.format() != Format::Json {
        let place = match arguments.input {
            Some(_) => "beyond the recording",
            None => "from a moment's samples of this machine",
        };
        caution(counts.extrapolated, "extrapolated", place, "held steady");
        caution(
            counts.placed_by_logs,
            "placed",
            "by the logs",
            "did nothing that those miss",
        );
        caution(
            counts.interpolated,
            "interpolated",
            "where no line holds",
            "bent as they did nearby",
        );
    }
}

/// Says how many results rest on an assumption, and how far they can be wrong.
fn caution(Counted { count, widest }: Counted, verb: &str, place: &str, assumption: &str) {
    if count > 0 {
        let count = units::plural(count, "value");
        tell(format_args!(
            "note: {verb} {count} {place}, {widest}, if the clocks {assumption}"
        ));
    }
}
