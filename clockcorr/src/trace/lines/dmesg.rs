//! The kernel's log, as `dmesg` and a console print it: `[    5.123456] MESSAGE`. The output of
//! `journalctl -o short-monotonic` has the same layout, and is read here too. So are the records of
//! `/dev/kmsg`: `PRIORITY,NUMBER,MICROSECONDS,FLAGS;MESSAGE`.

use super::{Dialect, Role, after_spaces, run_of};
use crate::{
    base::{
        Clock, Interval, Nanos, Result, Span, TimeScale, TimeUnit, arithmetic::saturate,
        escape::quoted, timestamp,
    },
    evidence::Evidence,
    recording::logs::{LogEvent, kernel},
    trace::{
        format::{BootMatch, Format, FormatInfo},
        source::Source,
        stamp::{Number, Stamp},
    },
};

/// The clock and unit of the kernel's own lines.
const LOG_SECONDS: TimeScale = TimeScale {
    clock: Clock::Perf,
    unit: TimeUnit::Seconds,
};

#[derive(Clone)]
pub struct Dmesg {
    /// The log is from `journalctl`, which prints a host name after the time.
    is_journal: bool,
    /// The log is a copy of `/dev/kmsg`.
    has_records: bool,
    /// The journal has not started yet, so programs too write to the kernel's log.
    is_booting: bool,
    /// In a log of several boots, the boot whose lines count as events.
    only_boot: Option<usize>,
    /// The number of the current boot, counted from one, and the reader that detects the next boot.
    boot: (usize, kernel::Reader),
}

/// Finds the `[` before the time. It begins the line, or follows the level that `dmesg -r` or `-x`
/// prints, or syslog's prefix.
fn opening(line: &[u8]) -> Option<usize> {
    let open = memchr::memchr(b'[', line)?;
    let prefix = &line[..open];
    let is_raw =
        matches!(prefix, [b'<', digits @ .., b'>'] if digits.iter().all(u8::is_ascii_digit));
    let is_decoded = prefix.ends_with(b": ")
        && run_of(prefix, |byte| {
            byte.is_ascii_lowercase() || b"01234567 :".contains(byte)
        }) == open
        && prefix.get(6) == Some(&b':');
    (open == 0 || is_raw || is_decoded || is_syslogs(prefix)).then_some(open)
}

/// Whether a prefix is like `Jan  2 09:16:57 host kernel: `, as in `kern.log`. A line that begins
/// with a numeric date is left to the dialects that read dates.
fn is_syslogs(prefix: &[u8]) -> bool {
    prefix.ends_with(kernel::SENDER.as_bytes()) && prefix[0].is_ascii_alphabetic()
}

fn event(line: &[u8]) -> Option<Role> {
    let at = after_spaces(line, opening(line)? + 1);
    let length = run_of(&line[at..], |byte| b"0123456789.-".contains(byte));
    let number = Number::parse(&line[at..at + length])?;
    // `dmesg -d` adds the time since the line before.
    let is_closed = matches!(line[at + length..], [b']', ..] | [b' ', b'<', ..]);
    is_closed.then_some(Role::Event(at..at + length, Stamp::bare(number)))
}

/// Reads a record of `/dev/kmsg`.
fn record(line: &[u8]) -> Option<Role> {
    let mut at = 0;
    let mut number = || {
        let (number, length) = Number::leading(&line[at..])?;
        let place = at..at + length;
        at += length + 1;
        (line.get(place.end) == Some(&b',') && number.decimals == 0).then_some((place, number))
    };
    number()?;
    number()?;
    let (place, time) = number()?;
    let has_flags = matches!(line[place.end + 1..], [b'-' | b'c' | b'+', b';' | b',', ..]);
    (has_flags && line.contains(&b';')).then_some(Role::Event(place, Stamp::bare(time)))
}

/// Returns the two words after the bracket that closes at `end`. In a journal they are the host and
/// the sender.
fn words_after(line: &[u8], end: usize) -> [&[u8]; 2] {
    let mut words = line[end..].split(|&byte| byte == b' ').skip(1);
    [(); 2].map(|()| words.next().unwrap_or_default())
}

impl Dmesg {
    pub fn recognise(line: &[u8], only_boot: Option<usize>) -> Option<Self> {
        let log = |is_journal, has_records| Self {
            is_journal,
            has_records,
            is_booting: false,
            only_boot,
            boot: (1, kernel::Reader::default()),
        };
        if record(line).is_some() {
            return Some(log(false, true));
        }
        let Role::Event(place, stamp) = event(line)? else {
            return None;
        };
        let [host, sender] = words_after(line, place.end);
        let is_journal = !host.ends_with(b":") && (sender == b"kernel:" || sender.ends_with(b"]:"));
        // The kernel pads the seconds to five places.
        let is_padded = place.end - opening(line)? > "    0.000000".len();
        // Other programs, such as ping, put seconds since 1970 in brackets.
        let is_dated = place.start == 1 && place.len() >= "1000000000.000000".len() && !is_journal;
        (stamp.number.decimals == 6 && is_padded && !is_dated).then(|| log(is_journal, false))
    }
}

impl Dialect for Dmesg {
    const IS_KERNEL_LOG: bool = true;

    /// From systemd 256 on, a kernel line has the MONOTONIC time at which the journal received it.
    fn alternative_clock(&self) -> Option<Clock> {
        self.is_journal.then_some(Clock::Monotonic)
    }

    fn info(&self) -> FormatInfo {
        if self.is_journal {
            return FormatInfo {
                usual: Some((Clock::Monotonic, "as the journal is")),
                unit: Some(TimeUnit::Seconds),
                ..FormatInfo::of_log("a journal")
            };
        }
        FormatInfo {
            name: "a kernel log",
            usual: Some((Clock::Perf, "as the kernel's log is")),
            clocks: &[Clock::Realtime, Clock::Counter],
            unit: Some(if self.has_records {
                TimeUnit::Microseconds
            } else {
                TimeUnit::Seconds
            }),
        }
    }

    fn role(&mut self, line: &[u8]) -> Result<Role> {
        if let Some(wanted) = self.only_boot {
            let (boot, reader) = &mut self.boot;
            let text = String::from_utf8_lossy(line.trim_ascii());
            reader.push(&text, &mut |told| {
                *boot += usize::from(matches!(told, LogEvent::Boot(_)));
            });
            if *boot != wanted {
                return Ok(Role::Other);
            }
        }
        let role = if self.has_records {
            record(line)
        } else {
            event(line)
        };
        Ok(match role {
            Some(Role::Event(place, mut stamp)) if self.is_journal => {
                // Ten digits of seconds mean a copy that was retimed to the wall clock.
                let is_since_boot = place.len() < "1000000000.000000".len();
                let [_, sender] = words_after(line, place.end);
                self.is_booting |= stamp.number.digits == 0;
                self.is_booting &= !sender.starts_with(b"systemd-journald[");
                // The journal knows the pid of whatever did not come through the kernel's log.
                if is_since_boot && (self.is_booting || !sender.ends_with(b"]:")) {
                    stamp.reading = Some(LOG_SECONDS);
                }
                Role::Event(place, stamp)
            }
            Some(role) => role,
            None if line[0].is_ascii_whitespace() && !line.trim_ascii_start().starts_with(b"[") => {
                Role::Continuation
            }
            None => Role::Unknown,
        })
    }

    /// Compares the kernel's lines about clocks, which a recording keeps, with the same lines in
    /// this log. No two boots log them at the same times.
    fn boot_match(format: &dyn Format, source: &Source, evidence: &Evidence) -> Result<BootMatch> {
        let recorded = &evidence.log_lines;
        // For each recorded line, the time of the nearest line in this log with the same text.
        let mut found: Vec<Option<Nanos>> = vec![None; recorded.len()];
        let mut span: Option<Interval<Nanos>> = None;
        if format.alternative_clock().is_some() {
            return Ok(BootMatch::Unknown);
        }
        let unit = format.info().unit.unwrap_or(TimeUnit::Seconds);
        format.events(source, &mut |event| {
            let time = Nanos(saturate(event.stamp.number.value(unit)));
            span = Some(Interval::between(span.map_or(time, |span| span.min), time));
            for (line, found) in recorded.iter().zip(&mut found) {
                let is_nearer = found
                    .is_none_or(|old| time.since(line.logged).abs() < old.since(line.logged).abs());
                if is_nearer
                    && event
                        .text
                        .trim_ascii_end()
                        .ends_with(line.text.trim().as_bytes())
                {
                    *found = Some(time);
                }
            }
            Ok(())
        })?;
        let mut boot_match = BootMatch::Unknown;
        for (line, found) in recorded.iter().zip(found) {
            let Some(time) = found else { continue };
            let is_same = time.since(line.logged).abs() < Span::MICROSECOND;
            if !is_same && span.is_some_and(|span| span.contains(line.logged)) {
                let [theirs, ours] =
                    [time, line.logged].map(|time| timestamp::seconds(time.0.into()));
                let text = quoted(&line.text);
                return Ok(BootMatch::OtherBoot(format!(
                    "it has {text} at {theirs}, and the recording at {ours}"
                )));
            }
            // The first lines of every boot are at zero.
            if is_same && time.since(Nanos(0)) > Span::MILLISECOND {
                boot_match = BootMatch::SameBoot;
            }
        }
        Ok(boot_match)
    }
}
