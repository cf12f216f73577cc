//! The kernel's log, as far as it concerns clocks.

use std::{
    fs::File,
    io::{ErrorKind, Read},
    os::unix::fs::OpenOptionsExt,
};

use crate::{
    base::{Nanos, time::MICROSECOND},
    recording::observation::LogLine,
};

/// Only kernel log lines with one of these in them are recorded.
const LOG_TOPICS: [&str; 14] = [
    "clocksource",
    "tsc:",
    "TSC",
    "arch_timer:",
    "sched_clock:",
    "kvm-clock: using sched",
    "hpet0:",
    LogLine::SUSPEND_ENTRY,
    LogLine::SUSPEND_EXIT,
    LogLine::RESTORED,
    LogLine::SET_FROM_RTC,
    "PM: hibernation: hibernation entry",
    "PM: hibernation: hibernation exit",
    "Timekeeping suspended for",
];

/// The kernel's messages about its clocks, if this process may read them.
pub struct KernelLog(Option<File>);

impl KernelLog {
    pub fn open() -> Self {
        Self(
            File::options()
                .read(true)
                .custom_flags(libc::O_NONBLOCK)
                .open("/dev/kmsg")
                .ok(),
        )
    }

    /// The lines logged since the last call.
    pub fn read(&mut self) -> Vec<LogLine> {
        // Enough for any log buffer, and an end to it if something floods the log.
        const MOST_RECORDS: usize = 100_000;
        let (mut lines, mut record) = (Vec::new(), [0; 8192]);
        let Some(log) = &mut self.0 else { return lines };
        for _ in 0..MOST_RECORDS {
            match log.read(&mut record) {
                Ok(length @ 1..) => {
                    lines.extend(log_line(&String::from_utf8_lossy(&record[..length])));
                }
                // Records were overwritten before they were read.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
                _ => break,
            }
        }
        lines
    }
}

/// A record is `priority,sequence,microseconds,flags;text`. Priorities from 8 up come from
/// userspace.
fn log_line(record: &str) -> Option<LogLine> {
    let (prefix, text) = record.lines().next()?.split_once(';')?;
    let mut numbers = prefix.split(',').map(|number| number.parse::<i64>().ok());
    let (priority, microseconds) = (numbers.next()??, numbers.nth(1)??);
    // The command line may mention a clocksource, along with UUIDs and addresses.
    let is_wanted = LOG_TOPICS.iter().any(|topic| text.contains(topic))
        && !text.contains('=')
        && !text.contains('/');
    // That line begins with the RTC's address on its bus.
    let text = &text[text.find(LogLine::SET_FROM_RTC).unwrap_or(0)..];
    (priority < 8 && is_wanted).then(|| LogLine {
        logged: Nanos(microseconds.saturating_mul(MICROSECOND)),
        text: text.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_kernels_own_clock_lines_are_taken_from_the_log() {
        let taken =
            log_line("6,90,283080,-;clocksource: Switched to clocksource tsc\n SUBSYSTEM=x\n")
                .unwrap();
        assert_eq!(
            (taken.logged, taken.text.as_str()),
            (
                Nanos(283_080_000),
                "clocksource: Switched to clocksource tsc"
            )
        );
        assert_eq!(
            log_line("6,1,0,-;Command line: root=UUID=1234 clocksource=hpet"),
            None
        );
        assert_eq!(log_line("14,99,5,-;clocksource: written by a user"), None);
    }
}
