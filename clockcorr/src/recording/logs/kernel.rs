//! Parses lines of the kernel's log, as /dev/kmsg, dmesg, syslog and `journalctl` give them, and picks
//! out the messages about clocks.

use super::{LogEvent, microseconds};
use crate::{
    base::{Nanos, Span},
    recording::observation::LogLine,
};

/// Only kernel log lines with one of these in them are kept.
const TOPICS: [&str; 14] = [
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

/// Before Linux 4.1, the clocksource watchdog began with this when it declared a clocksource unstable.
pub const OLD_VERDICT: &str = "Clocksource ";

/// What syslog and the journal put before a message of the kernel's.
pub const SENDER: &str = " kernel: ";
/// Lines from different CPUs are never out of order by this much, so a larger step back can mean a new
/// boot.
const OUT_OF_ORDER: Span = Span::from_secs(10);

/// Returns the part of a message that may be recorded, if the message concerns clocks. Whatever could
/// identify the machine is left out.
pub fn about_clocks(text: &str) -> Option<&str> {
    if text.starts_with(OLD_VERDICT) && text.contains(" unstable (delta = ") {
        return Some(text);
    }
    // The command line may mention a clocksource, along with UUIDs and addresses.
    let is_wanted = !text.contains(['=', '/']) && TOPICS.iter().any(|topic| text.contains(topic));
    // That line begins with the RTC's address on its bus.
    is_wanted.then(|| &text[text.find(LogLine::SET_FROM_RTC).unwrap_or(0)..])
}

/// One parsed line of the kernel's log.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct KernelLine<'a> {
    /// The kernel's timestamp, or `None` if the line has a date in its place.
    pub logged: Option<Nanos>,
    /// The message. It is empty if the line shows that a program wrote it.
    pub text: &'a str,
    /// Whether the line names the kernel as its sender, as lines of syslog do.
    has_sender: bool,
}

/// Finds a timestamp such as `[ 5.123456]`, and returns it with the text before and after it. `dmesg
/// -d` adds a second time inside the brackets.
fn around_seconds(line: &str) -> Option<(&str, Nanos, &str)> {
    line.match_indices('[').find_map(|(open, _)| {
        let (inside, after) = line[open + 1..].split_once(']')?;
        let (whole, fraction) = inside.split_whitespace().next()?.split_once('.')?;
        let is_kernels = fraction.len() == 6 && whole.len() < "1000000000".len();
        let logged = microseconds(&format!("{whole}{fraction}")).filter(|_| is_kernels)?;
        Some((&line[..open], logged, after))
    })
}

/// The length of the `[Sat Jan  2 09:16:57 2027]` or `2027-01-02T09:16:57,123456+00:00` that dmesg can
/// begin a line with. Older versions write the zone with no colon.
pub fn date_length(line: &[u8]) -> Option<usize> {
    let fits = |pattern: &&str| {
        let fits = |(&byte, kind): (&u8, u8)| match kind {
            b'?' => true,
            b'0' => byte.is_ascii_digit(),
            b'+' => matches!(byte, b'+' | b'-'),
            _ => kind == byte,
        };
        line.len() >= pattern.len()
            && line.iter().zip(pattern.bytes()).all(fits)
            && line.get(pattern.len()).is_none_or(|&next| next == b' ')
    };
    let patterns = [
        "[??? ??? ?? ??:??:?? ????]",
        "0000-00-00T00:00:00,000000+00:00",
        "0000-00-00T00:00:00,000000+0000",
    ];
    patterns.into_iter().find(fits).map(str::len)
}

impl<'a> KernelLine<'a> {
    /// Parses a record of /dev/kmsg: `priority,sequence,microseconds,flags;text`. Priorities from 8 up
    /// come from programs.
    pub fn record(record: &'a str) -> Option<Self> {
        let (prefix, text) = record.lines().next()?.split_once(';')?;
        let [priority, sequence, logged, _flags] =
            *prefix.split(',').collect::<Vec<_>>().first_chunk()?;
        sequence.parse::<u64>().ok()?;
        Some(Self {
            logged: Some(microseconds(logged)?),
            text: if priority.parse::<u16>().ok()? < 8 {
                text
            } else {
                ""
            },
            has_sender: false,
        })
    }

    pub fn parse(line: &'a str) -> Option<Self> {
        let stamped = around_seconds(line);
        let rest = stamped
            .map(|(.., after)| after)
            .or_else(|| line.get(date_length(line.as_bytes())?..));
        let sent = (rest.unwrap_or(line).split_once(SENDER))
            .filter(|(host, _)| rest.is_none() || !host.trim_start().contains(' '));
        if let Some(record) =
            Self::record(line).filter(|own| own.text.contains(' ') || own.text.is_empty())
        {
            return Some(record);
        }
        let text = sent.map(|(_, text)| text).or(rest)?;
        // The thread or CPU that logged it, as in `[    T1]`.
        let caller = text.strip_prefix('[').and_then(|own| own.split_once(']'));
        let text = caller.map_or(text, |(_, text)| text).trim_start();
        let before = stamped.map_or("", |(before, ..)| before);
        let level = before
            .strip_prefix('<')
            .and_then(|own| own.strip_suffix('>'));
        let is_programs = level
            .is_some_and(|level| level.parse().is_ok_and(|level: u16| level >= 8))
            || before.starts_with("user  :");
        Some(Self {
            logged: stamped.map(|(_, logged, _)| logged),
            text: if is_programs { "" } else { text },
            has_sender: sent.is_some() || before.contains(SENDER),
        })
    }
}

/// Reads a saved log line by line, and notices where a new boot begins.
#[derive(Clone, Default)]
pub struct Reader {
    latest: Option<Nanos>,
    /// Whether this boot's "Linux version" line has been seen.
    has_banner: bool,
    /// Whether the log names senders. Its lines that do not name the kernel are then skipped.
    has_senders: bool,
}

impl Reader {
    pub fn push(&mut self, line: &str, sink: &mut impl FnMut(LogEvent)) {
        let Some(line) = KernelLine::parse(line).filter(|own| own.has_sender || !self.has_senders)
        else {
            return;
        };
        self.has_senders |= line.has_sender;
        let is_banner = line.text.starts_with("Linux version ");
        let went_back = (self.latest.zip(line.logged))
            .is_some_and(|(old, new)| old.since(new) > OUT_OF_ORDER.max(new.since(Nanos(0))));
        // On arm64 a line comes before the banner, and an excerpt of the boot before has none.
        let is_late = self.latest.is_some_and(|latest| latest > Nanos(0));
        if went_back || (is_banner && (self.has_banner || is_late)) {
            sink(LogEvent::Boot(None));
            self.has_banner = false;
        }
        self.has_banner |= is_banner;
        self.latest = line.logged.or(self.latest);
        sink(LogEvent::Kernel {
            logged: line.logged,
            text: line.text,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_form_of_a_line_gives_its_time_and_its_message() {
        let message = "tsc: Detected 2000.000 MHz";
        for (prefix, has_time) in [
            ("[    5.123456] ", true),
            ("<6>[    5.123456] ", true),
            ("kern  :info  : [    5.123456] ", true),
            ("[    5.123456 <    0.000010>] ", true),
            ("[    5.123456][    T1] ", true),
            ("6,90,5123456,-;", true),
            ("Jan  2 09:16:57 host kernel: [    5.123456] ", true),
            ("[    5.123456] host kernel: ", true),
            ("Jan 02 09:16:57 host kernel: ", false),
            ("[Sat Jan  2 09:16:57 2027] ", false),
            ("2027-01-02T09:16:57,123456+00:00 ", false),
        ] {
            let text = format!("{prefix}{message}");
            let line = KernelLine::parse(&text).unwrap();
            let logged = has_time.then_some(Nanos(5_123_456_000));
            assert_eq!((line.logged, line.text), (logged, message), "{text}");
        }
    }

    #[test]
    fn only_the_kernels_own_clock_lines_are_kept() {
        let kept = |record| about_clocks(KernelLine::record(record).unwrap().text);
        assert_eq!(
            kept("6,90,283080,-;clocksource: Switched to clocksource tsc\n SUBSYSTEM=x\n"),
            Some("clocksource: Switched to clocksource tsc")
        );
        assert_eq!(
            kept("6,1,0,-;Command line: root=UUID=1234 clocksource=hpet"),
            None
        );
        assert_eq!(kept("14,99,5,-;clocksource: written by a user"), None);
    }
}
