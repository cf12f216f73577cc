//! The kernel's log, as `dmesg` and a console print it: `[    5.123456] MESSAGE`.

use anyhow::Result;

use super::{Dialect, Role, after_spaces, run_of};
use crate::{
    base::{
        Clock, Interval, Nanos, Span, TimeUnit, arithmetic::saturate, escape::quoted, timestamp,
    },
    evidence::Evidence,
    trace::{
        format::{Format, Habits, Kinship},
        source::Source,
        stamp::{Number, Stamp},
    },
};

#[derive(Clone)]
pub struct Dmesg {
    /// `journalctl -o short-monotonic` looks the same, but has a host's name after the time.
    is_journal: bool,
}

/// Where the bracket opens, after the level that `dmesg -r` or `-x` puts first.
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
    (open == 0 || is_raw || is_decoded).then_some(open)
}

fn event(line: &[u8]) -> Option<Role> {
    let at = after_spaces(line, opening(line)? + 1);
    let length = run_of(&line[at..], |byte| b"0123456789.-".contains(byte));
    let number = Number::parse(&line[at..at + length])?;
    // `dmesg -d` adds the time since the line before.
    let is_closed = matches!(line[at + length..], [b']', ..] | [b' ', b'<', ..]);
    is_closed.then_some(Role::Event(at..at + length, Stamp::bare(number)))
}

impl Dmesg {
    pub fn recognise(line: &[u8]) -> Option<Self> {
        let Role::Event(place, stamp) = event(line)? else {
            return None;
        };
        let mut words = line[place.end..].split(|&byte| byte == b' ').skip(1);
        let (host, sender) = (
            words.next().unwrap_or_default(),
            words.next().unwrap_or_default(),
        );
        let is_journal = !host.ends_with(b":") && (sender == b"kernel:" || sender.ends_with(b"]:"));
        // The kernel pads the seconds to five places.
        let is_padded = place.end - opening(line)? > "    0.000000".len();
        (stamp.number.decimals == 6 && is_padded).then_some(Self { is_journal })
    }
}

impl Dialect for Dmesg {
    fn habits(&self) -> Habits {
        if self.is_journal {
            return Habits {
                unit: Some(TimeUnit::Seconds),
                ..Habits::of_log("a journal")
            };
        }
        Habits {
            name: "a kernel log",
            usual: Some((Clock::Perf, "as the kernel's log is")),
            clocks: &[Clock::Realtime, Clock::Counter],
            unit: Some(TimeUnit::Seconds),
        }
    }

    fn role(&mut self, line: &[u8]) -> Result<Role> {
        Ok(match event(line) {
            Some(role) => role,
            None if line[0].is_ascii_whitespace() && !line.trim_ascii_start().starts_with(b"[") => {
                Role::Continuation
            }
            None => Role::Unknown,
        })
    }

    /// A recording keeps the kernel's lines about clocks. No two boots log them at the same times.
    fn kinship(format: &dyn Format, source: &Source, evidence: &Evidence) -> Result<Kinship> {
        let recorded = &evidence.log_lines;
        // For each of those, the time in this log that is nearest to its own.
        let mut found: Vec<Option<Nanos>> = vec![None; recorded.len()];
        let mut span: Option<Interval<Nanos>> = None;
        if format.habits().usual.is_none() {
            return Ok(Kinship::Unknown);
        }
        format.events(source, &mut |event| {
            let time = Nanos(saturate(event.stamp.number.billionths()));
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
        let mut kinship = Kinship::Unknown;
        for (line, found) in recorded.iter().zip(found) {
            let Some(time) = found else { continue };
            let is_same = time.since(line.logged).abs() < Span::MICROSECOND;
            if !is_same && span.is_some_and(|span| span.contains(line.logged)) {
                let [theirs, ours] =
                    [time, line.logged].map(|time| timestamp::seconds(time.0.into()));
                let text = quoted(&line.text);
                return Ok(Kinship::OtherBoot(format!(
                    "it has {text} at {theirs}, and the recording at {ours}"
                )));
            }
            // The first lines of every boot are at zero.
            if is_same && time.since(Nanos(0)) > Span::MILLISECOND {
                kinship = Kinship::SameBoot;
            }
        }
        Ok(kinship)
    }
}
