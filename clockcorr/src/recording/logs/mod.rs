//! Reads saved logs, the kernel's or systemd's journal, as a stream of events that relate the machine's
//! clocks. The kernel stamps its log with the scheduler clock, which is called perf here.

mod journal;
pub mod kernel;

use std::io::Read;

use super::{
    delimited::{self, LineError, Lines},
    pairs,
};
use crate::base::{
    Nanos,
    error::{LineFault, ReadError},
    time::MICROSECOND,
};

/// The longest line that is read. A journal entry can hold a core dump, but `journalctl` prints that
/// only with `--all`.
const MAX_LINE_BYTES: usize = 16 << 20;

/// One event that a log records.
#[derive(Clone, Copy, Debug)]
pub enum LogEvent<'a> {
    /// The events that follow are of this boot. A journal gives the boot's id, and a kernel log gives
    /// none.
    Boot(Option<&'a str>),
    /// A line of the kernel's log, with its time on the perf clock unless that was left out.
    Kernel {
        logged: Option<Nanos>,
        /// The message. It is empty if a program, and not the kernel, wrote the line.
        text: &'a str,
    },
    /// The moment at which the journal took an entry in.
    Entry {
        monotonic: Nanos,
        realtime: Nanos,
        /// The entry's own time, if it is a line of the kernel's log.
        logged: Option<Nanos>,
    },
}

/// Reads a whole number of microseconds.
fn microseconds(digits: &str) -> Option<Nanos> {
    let count = i64::try_from(digits.parse::<u64>().ok()?).ok()?;
    count.checked_mul(MICROSECOND).map(Nanos)
}

/// Whether a text that begins with `start` is a log. Boot messages that are followed by a table's
/// header count as a table.
pub fn begins(start: &[u8]) -> bool {
    let mut text = Vec::new();
    if delimited::decoded(start)
        .and_then(|mut own| own.read_to_end(&mut text))
        .is_err()
    {
        return false;
    }
    let text = String::from_utf8_lossy(delimited::trimmed(&text));
    if journal::is_json(&text) {
        return true;
    }
    let lines = text.split(['\n', '\r']).map(str::trim);
    let (kernels, others): (Vec<_>, Vec<_>) =
        lines.partition(|line| kernel::KernelLine::parse(line).is_some());
    !kernels.is_empty() && !pairs::has_header(&others)
}

/// Reads a saved kernel log, or what `journalctl -o json` prints.
pub fn read(source: impl Read, mut sink: impl FnMut(LogEvent)) -> Result<(), ReadError> {
    let mut lines = Lines::new(source, MAX_LINE_BYTES)?;
    let (mut kernel, mut is_journal) = (kernel::Reader::default(), false);
    loop {
        let line = match lines.next() {
            Ok(Some(line)) => line,
            Ok(None) => return Ok(()),
            Err(LineError::Io(error)) => return Err(error.into()),
            Err(LineError::TooLong { line }) => {
                let cause = LineFault::TooLong {
                    most_bytes: MAX_LINE_BYTES,
                };
                return Err(ReadError::Line { line, cause });
            }
        };
        let text = String::from_utf8_lossy(delimited::trimmed(line.text));
        if text.is_empty() {
            continue;
        }
        is_journal = is_journal || journal::is_json(&text);
        if !is_journal {
            kernel.push(&text, &mut sink);
        } else if let Err(cause) = journal::read_entry(&text, &mut sink)
            // A last line that was cut off is ignored.
            && (!line.ending.is_empty() || line.number == 1)
        {
            return Err(ReadError::Line {
                line: line.number,
                cause,
            });
        }
    }
}
