//! `clockcorr convert`

use std::{
    io::{
        Read, Write, {self},
    },
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};

use super::{
    Exit,
    input::{
        TableArguments, {self},
    },
    output, perf, tell,
    values::TextOrJson,
};
use crate::{
    base::{Clock, Timestamp, timestamp, units},
    conversion::{Route, Routed},
    recording::input::{Kind, is_hash_comment},
    trace::column::{BYTE_ORDER_MARK, Column},
};

/// A log line with a stack trace in it is shorter.
const MAX_LINE_BYTES: usize = 1 << 20;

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
    column: Option<String>,
    /// What separates the columns; a space means any white space [default: detected]
    #[arg(long, value_name = "CHAR", requires = "column", value_parser = delimiter)]
    delimiter: Option<u8>,
    /// For a perf.data file: a recording of the same boot, to reach the other clocks
    #[arg(long, value_name = "FILE")]
    recording: Option<PathBuf>,
    /// Use the recording even if it does not match the perf.data file
    #[arg(long, requires = "recording")]
    force: bool,
    #[command(flatten)]
    table: TableArguments,
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"\\t" | b"tab" => Ok(b'\t'),
        [byte] => Ok(*byte),
        _ => Err("a delimiter is one ASCII character, or tab"),
    }
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    ensure!(!arguments.rfc3339 || arguments.to == Clock::Realtime, "--rfc3339 needs --to realtime");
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
    let mut column =
        arguments.column.as_deref().map(|column| Column::new(column, arguments.delimiter)).transpose()?;
    let mut printer =
        Printer { arguments, route: route(arguments)?, text: Vec::new(), extrapolated: 0, widest_ns: 0 };

    let result = output::write(None, &[], |sink| {
        if !arguments.values.is_empty() {
            let converted = arguments.values.iter().try_for_each(|value| printer.line(value.as_bytes()));
            sink.write_all(&printer.text)?;
            return converted;
        }
        each_line(&mut printer, sink, |printer, line| match &mut column {
            Some(column) => printer.in_column(line, column),
            None => printer.line_of_stream(line),
        })?;
        column.as_ref().map_or(Ok(()), Column::finish)
    });
    if printer.extrapolated > 0 && arguments.format == TextOrJson::Text {
        let (count, bound) =
            (units::plural(printer.extrapolated, "value"), units::span(printer.widest_ns as f64));
        tell(format_args!(
            "note: extrapolated {count} beyond the recording, to within {bound} if the clocks held steady"
        ));
    }
    result.map(|()| Exit::Done)
}

fn route(arguments: &Arguments) -> Result<Route> {
    let &Arguments { from, to, cpu, force, .. } = arguments;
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
    if [from, to].iter().any(|&clock| data.meaning_of(clock) != clock) {
        tell(format_args!("note: perf's times in this file are on {}", data.meaning_of(Clock::Perf)));
    }
    Ok(data.route(from, to)?)
}

/// Passes each line of standard input, with its end, to `convert`. What has been read is answered
/// before more is waited for.
fn each_line<'a>(
    printer: &mut Printer<'a>,
    sink: &mut dyn Write,
    mut convert: impl FnMut(&mut Printer<'a>, &[u8]) -> Result<()>,
) -> Result<()> {
    const READ_BYTES: usize = 1 << 16;
    let (mut stdin, mut buffer) = (io::stdin().lock(), vec![0; MAX_LINE_BYTES + READ_BYTES]);
    let (mut held, mut number) = (0, 0u64);
    loop {
        let read = stdin.read(&mut buffer[held..held + READ_BYTES]).context("cannot read standard input")?;
        let (filled, mut start) = (&buffer[..held + read], 0);
        let ends = memchr::memchr_iter(b'\n', &filled[held..]).map(|at| held + at + 1);
        let converted = ends.chain((read == 0 && held > 0).then_some(held)).try_for_each(|end| {
            number += 1;
            convert(printer, &filled[std::mem::replace(&mut start, end)..end])
        });
        sink.write_all(&printer.text).and_then(|()| sink.flush())?;
        printer.text.clear();
        converted.with_context(|| format!("line {number}"))?;
        if read == 0 {
            return Ok(());
        }
        buffer.copy_within(start..held + read, 0);
        held = held + read - start;
        ensure!(held <= MAX_LINE_BYTES, "line {}: longer than {MAX_LINE_BYTES} bytes", number + 1);
    }
}

struct Printer<'a> {
    arguments: &'a Arguments,
    route: Route,
    text: Vec<u8>,
    extrapolated: u64,
    widest_ns: u64,
}

impl Printer<'_> {
    #[inline]
    fn convert(&mut self, value: &[u8]) -> Result<Routed> {
        let answer = self.route.convert(Timestamp::parse_bytes(value, self.arguments.from)?)?;
        if answer.extrapolated {
            self.extrapolated += 1;
            self.widest_ns = self.widest_ns.max(answer.bound_ns.unwrap_or(0));
        }
        Ok(answer)
    }

    #[inline]
    fn number(&mut self, value: i128) -> Result<()> {
        match u64::try_from(value) {
            _ if self.arguments.seconds => self.text.extend(timestamp::seconds(value).bytes()),
            _ if self.arguments.rfc3339 => {
                self.text.extend(timestamp::date(value).context("the date is out of range")?.bytes());
            }
            Ok(value) => self.text.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
            Err(_) => write!(self.text, "{value}")?,
        }
        Ok(())
    }

    #[inline]
    fn line(&mut self, value: &[u8]) -> Result<()> {
        let answer = self.convert(value)?;
        if self.arguments.format == TextOrJson::Json {
            let input = serde_json::json!(String::from_utf8_lossy(value.trim_ascii()));
            write!(self.text, r#"{{"input":{input},"output":""#)?;
            self.number(answer.value.0)?;
            write!(
                self.text,
                r#"","bound_ns":{},"extrapolated":{}}}"#,
                serde_json::json!(answer.bound_ns),
                answer.extrapolated
            )?;
        } else {
            self.number(answer.value.0)?;
        }
        self.text.push(b'\n');
        Ok(())
    }

    #[inline]
    fn line_of_stream(&mut self, line: &[u8]) -> Result<()> {
        let value = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii();
        if value.is_empty() || is_hash_comment(value) { Ok(()) } else { self.line(value) }
    }

    fn in_column(&mut self, line: &[u8], column: &mut Column) -> Result<()> {
        let Some(cell) = column.find(line)? else {
            self.text.extend(line);
            return Ok(());
        };
        let answer = self.convert(&line[cell.clone()])?;
        self.text.extend(&line[..cell.start]);
        self.number(answer.value.0)?;
        self.text.extend(&line[cell.end..]);
        Ok(())
    }
}
