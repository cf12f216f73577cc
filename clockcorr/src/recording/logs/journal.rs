//! Reads one entry of systemd's journal, as `journalctl -o json` prints it.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{LogEvent, microseconds};
use crate::{
    base::{Nanos, error::LineFault},
    recording::delimited,
};

/// The fields that are used. They stay raw JSON, because a repeated or binary field is an array and not
/// a string.
#[derive(Deserialize)]
struct JournalFields<'a> {
    #[serde(borrow, rename = "__MONOTONIC_TIMESTAMP")]
    monotonic: Option<&'a RawValue>,
    #[serde(borrow, rename = "__REALTIME_TIMESTAMP")]
    realtime: Option<&'a RawValue>,
    #[serde(borrow, rename = "_BOOT_ID")]
    boot: Option<&'a RawValue>,
    #[serde(borrow, rename = "_TRANSPORT")]
    transport: Option<&'a RawValue>,
    /// For a line of the kernel's log, this is the kernel's own timestamp, which is on the scheduler
    /// clock despite the field's name.
    #[serde(borrow, rename = "_SOURCE_MONOTONIC_TIMESTAMP")]
    logged: Option<&'a RawValue>,
    #[serde(borrow, rename = "SYSLOG_FACILITY")]
    facility: Option<&'a RawValue>,
    #[serde(borrow, rename = "MESSAGE")]
    message: Option<&'a RawValue>,
}

/// Whether the text holds a journal entry in JSON, or a part of one.
pub fn is_json(text: &str) -> bool {
    text.contains("\"__REALTIME_TIMESTAMP\"")
}

fn word(field: Option<&RawValue>) -> Option<&str> {
    Some(field?.get().trim_matches('"'))
}

fn time(field: Option<&RawValue>) -> Option<Nanos> {
    microseconds(word(field)?)
}

/// Passes the events of the entry in `line` to `sink`.
pub fn read_entry(line: &str, sink: &mut impl FnMut(LogEvent)) -> Result<(), LineFault> {
    // Such as "-- No entries --", or the end of a block in a bug report.
    if line.starts_with("-- ") || delimited::comment(line.as_bytes()).is_some() {
        return Ok(());
    }
    // `-o json-seq` puts a record separator first.
    let entry: JournalFields = serde_json::from_str(line.trim_start_matches('\x1e'))
        .map_err(|_| LineFault::NotAJournalEntry)?;
    let (monotonic, realtime) =
        (time(entry.monotonic).zip(time(entry.realtime))).ok_or(LineFault::NoJournalTimes)?;
    sink(LogEvent::Boot(Some(word(entry.boot).unwrap_or_default())));
    let logged =
        time(entry.logged).filter(|_| word(entry.transport).is_none_or(|own| own == "kernel"));
    if logged.is_some() {
        let is_kernels_own = word(entry.facility).is_none_or(|facility| facility == "0");
        let message = entry.message.filter(|_| is_kernels_own);
        let text: Option<String> = message.and_then(|own| serde_json::from_str(own.get()).ok());
        sink(LogEvent::Kernel {
            logged,
            text: text.as_deref().unwrap_or_default(),
        });
    }
    sink(LogEvent::Entry {
        monotonic,
        realtime,
        logged,
    });
    Ok(())
}
