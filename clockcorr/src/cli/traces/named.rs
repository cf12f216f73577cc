//! A trace as the command line names it: `FILE@MACHINE:CLOCK,unit=us,column=2`.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use anyhow::{Context, Result, anyhow, bail};
use clap::ValueEnum;
use jiff::SignedDuration;
use regex::bytes::Regex;

use crate::{
    api::traces::TraceFile,
    base::{Clock, TimeUnit, escape::quoted},
    trace::Locator,
    values::text::Column,
};

const SETTINGS: [&str; 8] = [
    "unit", "key", "column", "pattern", "format", "tz", "year", "offset",
];

#[derive(clap::Args)]
#[command(next_help_heading = "Logs")]
pub struct LogArguments {
    /// The key of the time in JSON lines; a.b is b inside a
    #[arg(long, group = "locator")]
    key: Option<String>,
    /// The column of the time: a number from 1, or a heading
    #[arg(long, group = "locator")]
    column: Option<Column>,
    /// A regular expression whose first group is the time
    #[arg(long, group = "locator", value_name = "REGEX")]
    pattern: Option<Regex>,
    /// The unit of the times [default: the one that puts them inside the recording]
    #[arg(long, value_enum)]
    pub unit: Option<TimeUnit>,
}

impl LogArguments {
    pub fn locator(&self) -> Option<Locator> {
        let key = self.key.clone().map(Locator::Key);
        let column = self.column.clone().map(Locator::Column);
        key.or(column)
            .or(self.pattern.clone().map(Locator::Pattern))
    }
}

/// Reads one such argument. A file's own name may have an `@` in it, and so may a pattern.
pub fn parse(argument: &OsStr) -> Result<TraceFile> {
    let bytes = argument.as_bytes();
    let path_to = |end: usize| Path::new(OsStr::from_bytes(&bytes[..end]));
    let is_there = |end: &usize| path_to(*end).exists() || path_to(*end) == Path::new("-");
    let mut ends = memchr::memchr_iter(b'@', bytes).chain([bytes.len()]);
    let end = ends
        .rfind(is_there)
        .or(memchr::memrchr(b'@', bytes))
        .unwrap_or(bytes.len());
    let mut named = TraceFile::new(path_to(end));
    if end < bytes.len() {
        let settings = String::from_utf8_lossy(&bytes[end + 1..]);
        set(&mut named, &settings).with_context(|| quoted(&argument.to_string_lossy()))?;
    }
    Ok(named)
}

fn set(named: &mut TraceFile, mut settings: &str) -> Result<()> {
    while !settings.is_empty() {
        // A pattern may have commas in it, so it comes last.
        if let Some(pattern) = settings.strip_prefix("pattern=") {
            named.locator = Some(Locator::Pattern(pattern.parse()?));
            break;
        }
        // A format may have commas in it too, so it ends only where another setting begins.
        let begins_setting = |rest: &str| {
            rest.split_once('=')
                .is_some_and(|(name, _)| SETTINGS.contains(&name))
        };
        let is_end = |&comma: &usize| {
            !settings.starts_with("format=") || begins_setting(&settings[comma + 1..])
        };
        let end = memchr::memchr_iter(b',', settings.as_bytes()).find(is_end);
        let (setting, rest) = end.map_or((settings, ""), |comma| {
            (&settings[..comma], &settings[comma + 1..])
        });
        settings = rest;
        match setting.split_once('=') {
            Some(("key", key)) => named.locator = Some(Locator::Key(key.to_owned())),
            Some(("column", column)) => {
                named.locator = Some(Locator::Column(
                    column.parse().map_err(|error| anyhow!("{error}"))?,
                ));
            }
            Some(("unit", unit)) => {
                let unit = TimeUnit::from_str(unit, true).ok();
                named.unit = Some(unit.context("a unit is s, ms, us or ns")?);
            }
            Some(("format", format)) => named.time_format = Some(format.to_owned()),
            Some(("tz", zone)) => named.zone = Some(zone.to_owned()),
            Some(("year", year)) => {
                let year = year.parse().ok().filter(|year| (1970..2262).contains(year));
                named.year = Some(year.context("a year has four digits, and is from 1970 on")?);
            }
            Some(("offset", offset)) => {
                let ns = offset
                    .parse()
                    .ok()
                    .and_then(|offset: SignedDuration| offset.as_nanos().try_into().ok());
                named.offset_ns = Some(
                    ns.context("an offset is a duration with its unit, such as -37s or 1.5ms")?,
                );
            }
            Some((name, _)) => bail!("{} is none of {}", quoted(name), SETTINGS.join(", ")),
            None => {
                let (machine, clock) = setting.split_once(':').unzip();
                named.machine = machine.map(str::to_owned);
                let clock = Some(clock.unwrap_or(setting)).filter(|clock| !clock.is_empty());
                named.clock = clock.map(Clock::named).transpose()?;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_follow_the_longest_name_that_is_a_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("getty@tty1.log");
        std::fs::write(&path, "").unwrap();
        let parse =
            |suffix: &str| super::parse(format!("{}{suffix}", path.display()).as_ref()).unwrap();
        assert_eq!((parse("").path, parse("").clock), (path.clone(), None));

        let named = parse("@a:x86-tsc,unit=us,pattern=@(\\d{1,9})");
        assert_eq!((named.path, named.machine.as_deref()), (path, Some("a")));
        assert_eq!(
            (named.clock, named.unit),
            (Some(Clock::Counter), Some(TimeUnit::Microseconds))
        );
        assert!(
            matches!(named.locator, Some(Locator::Pattern(pattern)) if pattern.as_str() == "@(\\d{1,9})")
        );
    }
}
