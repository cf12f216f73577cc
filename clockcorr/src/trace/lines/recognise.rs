//! Recognises which tool's text a trace is. Each dialect (the syntax of one tool's lines) is tried
//! on each line in turn, and the first line that one of them accepts as an event decides.

use std::num::NonZeroUsize;

use super::{
    Dialect, Role, Text,
    calendar::Calendar,
    column::InColumn,
    dated_dmesg::DatedDmesg,
    dmesg::Dmesg,
    ftrace::Ftrace,
    json::JsonLines,
    log::{Beginning, LeadingStamp, PatternLog},
    perf_script::PerfScript,
    wall::WallText,
};
use crate::{
    base::{Result, error::TraceError},
    recording::delimited::BYTE_ORDER_MARK,
    trace::{
        format::Format,
        options::{Locator, Options},
    },
    values::text::Column,
};

/// Returns the format of a text that begins with `head`, in UTF-8. For a kernel log, `only_boot`
/// selects one boot.
pub fn format_of(
    head: &[u8],
    options: &Options,
    only_boot: Option<usize>,
) -> Result<Box<dyn Format>> {
    let calendar = Calendar::new(options.day);
    match options.locator.clone() {
        Some(Locator::Key(key)) => return Ok(Box::new(Text(JsonLines::new(key, calendar)))),
        Some(Locator::Column(column)) => return Ok(Box::new(InColumn(column))),
        Some(Locator::Pattern(pattern)) => {
            return Ok(Box::new(Text(PatternLog::new(pattern, calendar))));
        }
        None => {}
    }
    let head = head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(head);
    let mut above = Vec::new();
    for line in head.split(|byte| b"\r\n".contains(byte)) {
        if line.contains(&0) {
            return Err(TraceError::UnknownBinary.into());
        }
        if line.trim_ascii().is_empty() {
            continue;
        }
        if !line.starts_with(b"#")
            && let Some(format) = by_line(line, &above, &calendar, only_boot)?
        {
            return Ok(format);
        }
        above.push(line);
    }
    if above
        .first()
        .is_some_and(|line| line.starts_with(b"# tracer: "))
        && above.iter().all(|line| line.starts_with(b"#"))
    {
        return Ok(Box::new(Text(Ftrace)));
    }
    Err(TraceError::Unrecognised.into())
}

/// Tries each dialect on `line`, the most specific first. `above` holds the earlier lines.
fn by_line(
    line: &[u8],
    above: &[&[u8]],
    calendar: &Calendar,
    only_boot: Option<usize>,
) -> Result<Option<Box<dyn Format>>> {
    // A JSON object may hold another tool's line.
    if let Some(dialect) = JsonLines::recognise(line, calendar)? {
        return Ok(Some(Box::new(Text(dialect))));
    }
    if let Some(dialect) = Dmesg::recognise(line, only_boot) {
        return Ok(Some(Box::new(Text(dialect))));
    }
    if let Some(dialect) = DatedDmesg::recognise(line, calendar) {
        return Ok(Some(Box::new(Text(dialect))));
    }
    if let Some(dialect) = WallText::recognise(line, calendar) {
        return Ok(Some(Box::new(Text(dialect))));
    }
    if let Role::Event(..) = Ftrace.role(line)? {
        return Ok(Some(Box::new(Text(Ftrace))));
    }
    if let Some(dialect) = PerfScript::recognise(line, above) {
        return Ok(Some(Box::new(Text(dialect))));
    }
    Ok(match LeadingStamp::recognise(line, calendar)? {
        Some(Beginning::Log(dialect)) => Some(Box::new(Text(dialect))),
        Some(Beginning::Table) => Some(Box::new(InColumn(Column::Number(NonZeroUsize::MIN)))),
        None => None,
    })
}
