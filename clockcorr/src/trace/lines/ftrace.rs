//! The text of tracefs's `trace` and `trace_pipe`, and of `trace-cmd report`.
//!
//! A line is `TASK-PID (TGID) [CPU] FLAGS TIME: EVENT`, where TGID and flags depend on options
//! (`trace_print_context` in `kernel/trace/trace_output.c`).

#![expect(
    clippy::inline_always,
    reason = "copying a result through memory takes longer than computing it"
)]

use std::ops::Range;

use super::{Dialect, Role, after_spaces, run_of};
use crate::{
    base::{Clock, Result, TimeUnit, decimal},
    trace::{
        archive::Archive,
        format::{Event, Format, FormatInfo},
        perfetto::remote::{self, FtraceLine},
        source::Source,
        stamp::{Number, Stamp},
        timing::Timing,
    },
};

/// A task's name is padded to this width, and is itself shorter.
const NAME_WIDTH: usize = 16;

#[derive(Clone)]
pub struct Ftrace;

/// The fields of a line up to its time. Positions are byte offsets in the line.
struct Head {
    /// Where the hyphen before the PID is.
    name_end: usize,
    /// The offset just after the `]` of the CPU.
    cpu_end: usize,
    cpu: Number,
    /// Where the time is.
    place: Range<usize>,
    time: Number,
}

#[inline(always)]
fn event(place: Range<usize>, time: Number, cpu: Number) -> Role {
    let stamp = Stamp {
        cpu: cpu.digits.try_into().ok(),
        ..Stamp::bare(time)
    };
    Role::Event(place, stamp)
}

/// Finds the hyphen between the task's name and its PID, in the text before `[CPU]`.
#[inline(always)]
fn name_end(before: &[u8]) -> Option<usize> {
    let mut rest = before.strip_suffix(b" ")?.trim_ascii_end();
    if rest.ends_with(b")") {
        rest = rest[..memchr::memrchr(b'(', rest)?].trim_ascii_end();
    }
    let digits = rest
        .iter()
        .rev()
        .take_while(|byte| byte.is_ascii_digit())
        .count();
    let hyphen = rest.len().checked_sub(digits + 1)?;
    (digits > 0 && rest[hyphen] == b'-').then_some(hyphen)
}

/// Parses a number at `at` that is followed by a colon.
#[inline(always)]
fn time_at(line: &[u8], at: usize) -> Option<(Range<usize>, Number)> {
    let (number, length) = Number::leading(&line[at..])?;
    (line.get(at + length) == Some(&b':')).then_some((at..at + length, number))
}

/// Parses the head of a line, assuming that the `[` of the CPU is at `open`.
#[inline(always)]
fn head_at(line: &[u8], open: usize) -> Option<Head> {
    let (cpu, digits) = Number::leading(&line[open + 1..])?;
    let cpu_end = open + digits + 2;
    if line.get(cpu_end - 1) != Some(&b']') {
        return None;
    }
    let name_end = name_end(&line[..open])?;
    let next = after_spaces(line, cpu_end);
    let (place, time) = if let Some(found) = time_at(line, next) {
        found
    } else {
        let flags = run_of(&line[next..], |&byte| byte != b' ');
        time_at(line, after_spaces(line, next + flags))?
    };
    Some(Head {
        name_end,
        cpu_end,
        cpu,
        place,
        time,
    })
}

#[inline(always)]
fn head(line: &[u8]) -> Option<Head> {
    let open = memchr::memchr(b'[', line)?;
    match head_at(line, open) {
        Some(head) if head.place.end > NAME_WIDTH => Some(head),
        _ => head_after_odd_name(line),
    }
}

/// Tries every `[` in the line. A task can give itself a name with a bracket in it, or a name that
/// looks like a whole head.
#[cold]
fn head_after_odd_name(line: &[u8]) -> Option<Head> {
    let mut heads = memchr::memchr_iter(b'[', line).filter_map(|open| head_at(line, open));
    let first = heads.next()?;
    if first.place.end <= NAME_WIDTH {
        return heads
            .find(|head| head.name_end == NAME_WIDTH)
            .or(Some(first));
    }
    Some(first)
}

/// Parses `TIME |  CPU) ...`, which the function graph tracer prints with `funcgraph-abstime`.
fn graph_head(line: &[u8]) -> Option<Role> {
    let at = after_spaces(line, 0);
    let (number, length) = Number::leading(&line[at..])?;
    let rest = line[at + length..].strip_prefix(b" |")?.trim_ascii_start();
    let (cpu, digits) = Number::leading(rest)?;
    rest[digits..]
        .starts_with(b")")
        .then(|| event(at..at + length, number, cpu))
}

fn numbers_in(line: &[u8]) -> impl Iterator<Item = u64> {
    line.split(|byte| !byte.is_ascii_digit())
        .filter_map(decimal::short_integer)
}

impl Dialect for Ftrace {
    fn is_stateful(&self) -> bool {
        false
    }

    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "ftrace text",
            usual: None,
            clocks: &[
                Clock::TraceLocal,
                Clock::Monotonic,
                Clock::Boottime,
                Clock::MonotonicRaw,
                Clock::Perf,
                Clock::Tai,
                Clock::Realtime,
                Clock::Counter,
            ],
            unit: Some(TimeUnit::Seconds),
        }
    }

    #[inline(always)]
    fn role(&mut self, line: &[u8]) -> Result<Role> {
        const REMARKS: [&str; 4] = ["#", "CPU ", "cpus=", "version = "];
        if line[0] != b'#'
            && let Some(head) = head(line)
        {
            return Ok(event(head.place, head.time, head.cpu));
        }
        let text = line.trim_ascii_start();
        Ok(if let Some(role) = graph_head(line) {
            role
        } else if text.starts_with(b"=>") {
            Role::Continuation
        } else if line.starts_with(b"CPU:") {
            // The kernel writes `CPU:0 [LOST 12 EVENTS]`, and trace-cmd `CPU:0 [12 EVENTS DROPPED]`.
            Role::Lost(numbers_in(line).nth(1))
        } else if line.starts_with(b"# entries-in-buffer/entries-written: ") {
            let mut numbers = numbers_in(line);
            let (kept, written) = (numbers.next(), numbers.next());
            Role::Lost(Some(written.unwrap_or(0).saturating_sub(kept.unwrap_or(0))))
        } else if REMARKS
            .iter()
            .any(|remark| line.starts_with(remark.as_bytes()))
        {
            Role::Remark
        } else {
            Role::Unknown
        })
    }

    fn import(
        format: &dyn Format,
        source: &Source,
        timing: &mut Timing,
        archive: &mut Archive,
    ) -> Result<()> {
        let machine = timing.further_machine().cloned();
        let number = machine.as_ref().map_or(0, |machine| machine.number);
        // Only one trace of a machine may give its context switches. Two would contradict each other,
        // if only by a nanosecond.
        let takes_scheduler = !archive.with_scheduler.contains(&number);
        let mut has_scheduler = false;
        let (extension, header) = match &machine {
            Some(machine) => ("pftrace", remote::introduction(machine)?),
            None => ("systrace", b"# tracer: nop\n".to_vec()),
        };
        archive.add_unless_empty(extension, &header, |member| {
            format.events(source, &mut |event| {
                let Some((head, body, is_scheduler)) = importable(&event) else {
                    return Ok(());
                };
                if is_scheduler && !takes_scheduler {
                    return Ok(());
                }
                has_scheduler |= is_scheduler;
                let time = timing.unsigned(&event.stamp)?;
                let Some(machine) = &machine else {
                    return Ok(member.write_all(&for_importer(head, time, body))?);
                };
                let line = FtraceLine {
                    time,
                    cpu: event.stamp.cpu.unwrap_or(0),
                    pid: pid_in(head).unwrap_or(0),
                    body: &String::from_utf8_lossy(body),
                };
                Ok(line.write(machine, member)?)
            })?;
            Ok(())
        })?;
        if has_scheduler {
            archive.with_scheduler.insert(number);
        }
        Ok(())
    }
}

/// Builds an event's line for Perfetto's systrace importer. `time` is in nanoseconds.
fn for_importer(head: &[u8], time: u64, body: &[u8]) -> Vec<u8> {
    // The importer takes the first digits of the time for flags, where there are none.
    let mut line = [head, b" .... "].concat();
    Number::nearest(time.into(), TimeUnit::Seconds, 9).write(&mut line);
    line.extend([b": ", body, b"\n"].concat());
    line
}

/// Parses the PID in `head`, which is a line up to and including `[CPU]`.
fn pid_in(head: &[u8]) -> Option<u32> {
    let hyphen = name_end(&head[..memchr::memrchr(b'[', head)?])?;
    Number::leading(&head[hyphen + 1..])?
        .0
        .digits
        .try_into()
        .ok()
}

/// Selects the events that Perfetto draws as scheduling, slices or counters. Returns the line up to
/// and including `[CPU]`, the text after the time, and whether it is a scheduler event.
fn importable<'a>(event: &Event<'a>) -> Option<(&'a [u8], &'a [u8], bool)> {
    // trace-cmd words some events differently, unless it is given -N.
    const SCHEDULER: [(&str, &str); 4] = [
        ("sched_switch:", "prev_comm="),
        ("sched_waking:", "comm="),
        ("cpu_idle:", "state="),
        ("cpu_frequency:", "state="),
    ];
    let first_line = event.text.split(|&byte| byte == b'\n').next()?;
    let head = head(first_line)?;
    let body = first_line[head.place.end + 1..].trim_ascii_start();
    let body = body
        .strip_prefix(b"print:")
        .map_or(body, <[u8]>::trim_ascii_start);
    let fields = |name: &str| Some(body.strip_prefix(name.as_bytes())?.trim_ascii_start());
    let is_scheduler = SCHEDULER.iter().any(|(name, start)| {
        fields(name).is_some_and(|fields| fields.starts_with(start.as_bytes()))
    });
    let is_slice = fields("tracing_mark_write:").is_some_and(|mark| {
        matches!(
            mark,
            b"E" | [b'B' | b'E' | b'C' | b'S' | b'F', b'|', b'0'..=b'9', ..]
        )
    });
    (is_scheduler || is_slice).then_some((&first_line[..head.cpu_end], body, is_scheduler))
}
