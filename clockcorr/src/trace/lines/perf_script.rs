//! What `perf script` prints: `COMM PID [CPU] TIME: EVENT`, and under it perhaps a call chain.

use std::ops::Range;

use super::{Dialect, Role, cpu_in, recognise::Sample, run_of};
use crate::{
    base::{Clock, Result, TimeUnit},
    trace::{
        archive::Archive,
        format::{ANY_CLOCK, Format, FormatInfo},
        source::Source,
        stamp::{Number, Stamp},
        timing::Timing,
    },
};

#[derive(Clone)]
pub struct PerfScript {
    /// The clock that the header names.
    stated: Option<Clock>,
}

/// The time of an event's line, and its byte range in the line.
struct Head {
    place: Range<usize>,
    stamp: Stamp,
    /// A PID or a CPU comes before the time, so the time cannot be part of the task's name.
    is_sure: bool,
}

/// Whether a word is a PID or PID/TID, such as `123`, `123/456` or `-1`.
fn is_task(word: &[u8]) -> bool {
    word.last().is_some_and(u8::is_ascii_digit)
        && word.iter().all(|byte| b"0123456789/-".contains(byte))
}

/// Parses the word that ends at `colon` as the time.
fn head_before(line: &[u8], colon: usize) -> Option<Head> {
    let start = line[..colon]
        .iter()
        .rposition(|&byte| byte == b' ')
        .map_or(0, |space| space + 1);
    let (number, length) = Number::leading(&line[start..colon])?;
    // A retimed copy may have ticks.
    let is_time = matches!(number.decimals, 6 | 9) || (number.decimals == 0 && length >= 9);
    if start + length != colon || !is_time {
        return None;
    }
    // The option `misc` puts a word between the CPU and the time.
    let mut before = line[..start]
        .rsplit(|&byte| byte == b' ')
        .filter(|word| !word.is_empty());
    let (previous, earlier) = (before.next(), before.next());
    let cpu = previous.and_then(cpu_in).or(earlier.and_then(cpu_in));
    Some(Head {
        place: start..colon,
        stamp: Stamp {
            cpu,
            ..Stamp::bare(number)
        },
        is_sure: cpu.is_some() || previous.is_some_and(is_task),
    })
}

fn head(line: &[u8]) -> Option<Head> {
    let mut heads = memchr::memchr_iter(b':', line).filter_map(|colon| head_before(line, colon));
    let first = heads.next()?;
    if first.is_sure || first.stamp.number.digits == 0 {
        return Some(first);
    }
    // A task's name, of at most 16 bytes, can itself look like a time. Then prefer a later time.
    let is_in_name = |head: &Head| head.place.end <= "0123456789abcdef".len();
    if is_in_name(&first) && !line[..first.place.start].trim_ascii().is_empty() {
        return heads.find(|head| head.is_sure).or(Some(first));
    }
    Some(first)
}

impl PerfScript {
    /// Accepts a line that has a time, with a PID or a CPU before it or an event's name after it.
    /// `header` holds the comments at the top of the file.
    pub fn recognise(line: &[u8], sample: &Sample, header: &[&[u8]]) -> Option<Self> {
        let head = head(line).filter(|head| !is_made_up(head.stamp.number))?;
        let has_name = !line[..head.place.start].trim_ascii().is_empty();
        let names_event = line[head.place.end + 1..]
            .split(|&byte| byte == b' ')
            .any(|word| word.ends_with(b":"));
        (head.is_sure || (has_name && names_event)).then(|| Self {
            stated: first_sample(sample).and_then(|first| stated_clock(header, first)),
        })
    }
}

/// Returns the time of the first sample. Other records, as `--show-task-events` prints them, can be earlier.
fn first_sample(sample: &Sample) -> Option<Number> {
    let is_sample = |line: &&[u8]| memchr::memmem::find(line, b"PERF_RECORD_").is_none();
    let heads = sample.all_lines().filter(is_sample).filter_map(head);
    heads
        .map(|head| head.stamp.number)
        .find(|&time| !is_made_up(time))
}

/// Whether perf made a time up: zero for the records of what was already running, and `2^64 - 2^32` ns and up
/// for the totals of `--off-cpu`.
fn is_made_up(time: Number) -> bool {
    const OFF_CPU_SECONDS: i128 = ((1 << 64) - (1 << 32)) / 1_000_000_000;
    time.digits == 0 || (time.decimals > 0 && time.billionths() / 1_000_000_000 >= OFF_CPU_SECONDS)
}

/// Returns the clock that the output of `--header` names. The header is believed only if its time of the
/// first sample is `first`, which is not so in a retimed copy.
fn stated_clock(header: &[&[u8]], first: Number) -> Option<Clock> {
    const MICROSECOND: i128 = 1000;
    let lines = || header.iter().filter_map(|line| str::from_utf8(line).ok());
    let stated_first = lines().find_map(|line| line.strip_prefix("# time of first sample : "))?;
    let stated_first = Number::parse(stated_first.trim().as_bytes())?;
    if (stated_first.billionths() - first.billionths()).abs() >= MICROSECOND {
        return None;
    }
    let event = lines().find(|line| line.starts_with("# event : "))?;
    if !event.contains("use_clockid = 1") {
        return Some(Clock::Perf);
    }
    // perf leaves out a field that is zero, and the id of REALTIME is zero.
    let id = event
        .split_once(", clockid = ")
        .map_or("0", |(_, rest)| rest);
    Clock::from_posix_id(
        id[..run_of(id.as_bytes(), u8::is_ascii_digit)]
            .parse()
            .ok()?,
    )
}

impl Dialect for PerfScript {
    fn is_stateful(&self) -> bool {
        false
    }

    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "perf script text",
            usual: self.stated.map(|clock| (clock, "as its header says")),
            clocks: if self.stated.is_some() {
                &[]
            } else {
                ANY_CLOCK
            },
            unit: Some(TimeUnit::Seconds),
        }
    }

    fn role(&mut self, line: &[u8]) -> Result<Role> {
        if line[0] == b'\t' {
            return Ok(Role::Continuation);
        }
        Ok(match head(line) {
            _ if line.starts_with(b"# ") => Role::Remark,
            Some(head) if is_made_up(head.stamp.number) => Role::Other,
            Some(head) => Role::Event(head.place, head.stamp),
            None => Role::Unknown,
        })
    }

    /// Adds the samples that have a call chain. Perfetto reads no others, and needs a fixed layout
    /// with six decimals.
    fn import(
        format: &dyn Format,
        source: &Source,
        timing: &mut Timing,
        archive: &mut Archive,
    ) -> Result<()> {
        // The format names no machine, so Perfetto would give the samples to the first one.
        if timing.further_machine().is_some() {
            return Ok(());
        }
        let mut sample = Vec::new();
        archive.add_unless_empty("perf.txt", b"", |member| {
            format.events(source, &mut |event| {
                let head = &event.text[..event.place.start];
                let mut frames = event
                    .text
                    .split(|&byte| byte == b'\n')
                    .skip(1)
                    .filter(|line| is_frame(line))
                    .peekable();
                if frames.peek().is_none() || !has_name_and_task(head) {
                    return Ok(());
                }
                // The importer reads only whole microseconds.
                timing.note_rounding(500);
                sample.clear();
                sample.extend(head.trim_ascii_start());
                Number::nearest(timing.unsigned(&event.stamp)?.into(), TimeUnit::Seconds, 6)
                    .write(&mut sample);
                sample.extend(b": 1 sample:\n");
                for frame in frames {
                    sample.extend([frame, b"\n"].concat());
                }
                sample.push(b'\n');
                Ok(member.write_all(&sample)?)
            })?;
            Ok(())
        })
    }
}

/// Whether a line is a frame of a call chain: a tab, then `ADDRESS SYMBOL (FILE)`.
fn is_frame(line: &[u8]) -> bool {
    let words = line.trim_ascii().split(|&byte| byte == b' ').count();
    line.starts_with(b"\t") && line.ends_with(b")") && line.contains(&b'(') && words >= 3
}

fn has_name_and_task(head: &[u8]) -> bool {
    let words = head
        .rsplit(|&byte| byte == b' ')
        .filter(|word| !word.is_empty());
    let mut words = words.skip_while(|word| cpu_in(word).is_some());
    words
        .next()
        .is_some_and(|task| is_task(task) && !task.contains(&b'-'))
        && words.next().is_some()
}
