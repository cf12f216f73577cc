//! `clockcorr convert`

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Result, ensure};

use super::{
    Exit,
    input::{BootArgument, SameClockArgument, TableArguments},
    output, tell,
    values::TextOrJson,
};
use crate::{
    api::convert::{Conversion, ConvertOptions, Counted},
    base::{
        self, Clock, TimeUnit,
        timestamp::{ParsedValue, ValueReader},
        units,
    },
    recording::{delimited::Delimiter, file::is_standard_stream},
    render::converted::{self, Notation},
    values::text::{self, Column},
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
                self.column.is_none(),
                "--column copies standard input, and takes no values"
            );
            self.values.insert(0, value.to_string_lossy().into_owned());
        }
        Ok(())
    }

    /// Refuses the options that do not go together.
    fn check(&self) -> Result<()> {
        ensure!(
            !self.rfc3339 || self.to.has_dates(),
            "--rfc3339 needs --to realtime, or a server"
        );
        ensure!(
            !self.seconds || self.to != Clock::Counter,
            "the counter is in ticks, so --seconds does not apply"
        );
        let mut inputs = self.input.iter().chain(&self.recording).chain(&self.onto);
        ensure!(
            !inputs.any(|path| is_standard_stream(path)) || !self.values.is_empty(),
            "standard input cannot hold both a model and the values"
        );
        Ok(())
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
    arguments.check()?;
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
    let written = output::write(None, &[], |sink| {
        write_results(&arguments, &mut conversion, sink)
    });
    let counts = conversion.counts;
    if counts.restored > 0 {
        tell(format_args!(
            "note: restored the top byte of {}, which had the counter's lower 56 bits as Intel PT \
             gives them",
            units::plural(counts.restored, "value")
        ));
    }
    if arguments.format == TextOrJson::Text {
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
    written.map(|()| Exit::Done)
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

/// Converts the values among the arguments, or else the list or the column on standard input.
fn write_results(
    arguments: &Arguments,
    conversion: &mut Conversion,
    sink: &mut dyn Write,
) -> base::Result<()> {
    let (reader, notation) = (conversion.reader, arguments.notation());
    if let Some(column) = arguments.column.clone() {
        let cell = |value, cell: &mut _| {
            converted::value(conversion.convert_value(value)?.value, notation, cell)
        };
        return text::rewrite_column(
            io::stdin().lock(),
            sink,
            column,
            arguments.delimiter,
            reader,
            cell,
        );
    }
    let mut append_line = |value: ParsedValue, input: &[u8], line: &mut Vec<u8>| {
        let routed = conversion.convert_value(value)?;
        match arguments.format {
            TextOrJson::Text => converted::value(routed.value, notation, line)?,
            TextOrJson::Json => converted::json(input, routed, notation, line)?,
        }
        line.push(b'\n');
        Ok(())
    };
    if arguments.values.is_empty() {
        return text::convert_list(io::stdin().lock(), sink, reader, append_line);
    }
    for text in &arguments.values {
        let mut line = Vec::new();
        append_line(reader.read(text)?, text.as_bytes(), &mut line)?;
        sink.write_all(&line)?;
    }
    Ok(())
}
