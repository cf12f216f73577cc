//! Converts the times of the ftrace events in a Perfetto trace. They come in bundles, each from one
//! CPU (Perfetto's `protos/perfetto/trace/ftrace/ftrace_event_bundle.proto`).

use prost::encoding::encode_varint;

use super::{
    clocks::stamp_on,
    fields::{self, Field, put_nested, put_number},
    pass::Pass,
};
use crate::{
    base::{Clock, Result, error::FormatError},
    trace::{format::put_words, remainder::Losses, stamp::Stamp},
};

const CPU: u32 = 1;
const EVENT: u32 = 2;
/// The kernel's ring buffer overflowed before this bundle.
const LOST_EVENTS: u32 = 3;
const COMPACT_SCHED: u32 = 4;
/// The fields that name the bundle's clock, and give a reading of that clock and of BOOTTIME. The
/// copy leaves them out.
const CLOCK: [u32; 3] = [5, 6, 7];
/// The fields that hold the time up to which the ring buffer had been read.
const READ_UP_TO: [u32; 2] = [9, 10];
/// The field of an event that holds its time.
const TIMESTAMP: u32 = 1;

struct Bundle<'a, P> {
    clock: Clock,
    cpu: u64,
    /// The CPU as ftrace's text has it, which begins each description.
    label: String,
    pass: &'a mut P,
}

/// Gives each time of a bundle to `pass`, and if that makes a copy, appends it to `copy`. A bundle
/// that names no clock is on BOOTTIME, or on `retimed_to` if clockcorr has converted the trace before.
pub fn walk<P: Pass>(
    message: &[u8],
    retimed_to: Option<Clock>,
    pass: &mut P,
    losses: &mut Losses,
    copy: &mut Vec<u8>,
) -> Result<()> {
    let [cpu, lost, clock] =
        fields::numbers(message, [CPU, LOST_EVENTS, CLOCK[0]])?.map(Option::unwrap_or_default);
    if lost != 0 {
        losses.note(None);
    }
    let clock = match clock {
        0 => retimed_to.unwrap_or(Clock::Boottime),
        id => Clock::from_perfetto_ftrace_id(id).ok_or(FormatError::UnknownFtraceClock(id))?,
    };
    let mut bundle = Bundle {
        clock,
        cpu,
        label: format!("[{cpu:03}] "),
        pass,
    };
    fields::each(message, |field| match field.tag {
        EVENT => bundle.event(field.bytes, copy),
        COMPACT_SCHED => bundle.compact(field.bytes, copy),
        _ if P::COPIES => bundle.copy_other(field, copy),
        _ => Ok(()),
    })
}

fn describe(event: &[u8], text: &mut Vec<u8>) -> Result<()> {
    const PID: u32 = 2;
    const FLAGS: u32 = 5;
    const PRINT: u32 = 3;
    let (mut pid, mut kind, mut payload) = (0, 0, &[][..]);
    fields::each(event, |field| {
        match field.tag {
            PID => pid = field.number,
            TIMESTAMP | FLAGS => {}
            tag => (kind, payload) = (tag, field.bytes),
        }
        Ok(())
    })?;
    match kind {
        PRINT => {
            text.extend_from_slice(b"print: ");
            text.extend_from_slice(
                fields::contents(payload, 2)
                    .unwrap_or_default()
                    .trim_ascii_end(),
            );
        }
        4 => text.extend_from_slice(b"sched_switch"),
        11 => text.extend_from_slice(b"cpu_frequency"),
        13 => text.extend_from_slice(b"cpu_idle"),
        17 => text.extend_from_slice(b"sched_wakeup"),
        20 => text.extend_from_slice(b"sched_waking"),
        _ => put_words("ftrace event ", kind, text),
    }
    put_words(" pid=", pid, text);
    Ok(())
}

impl<P: Pass> Bundle<'_, P> {
    #[inline]
    fn stamp(&self, time: u64) -> Stamp {
        Stamp {
            cpu: self.cpu.try_into().ok(),
            ..stamp_on(Some(self.clock), time)
        }
    }

    /// Returns the new time of the event at `time`.
    #[inline]
    fn convert(
        &mut self,
        time: u64,
        describe: impl FnOnce(&mut Vec<u8>) -> Result<()>,
    ) -> Result<u64> {
        let stamp = self.stamp(time);
        self.pass.event(&stamp, |text| {
            text.extend_from_slice(self.label.as_bytes());
            describe(text)
        })
    }

    #[inline]
    fn event(&mut self, event: &[u8], copy: &mut Vec<u8>) -> Result<()> {
        let time = fields::number(event, TIMESTAMP)?;
        let time = time.map(|time| self.convert(time, |text| describe(event, text)));
        let time = time.transpose()?;
        if !P::COPIES {
            return Ok(());
        }
        put_nested(EVENT, copy, |copy| {
            if let Some(time) = time {
                put_number(TIMESTAMP, time, copy);
            }
            fields::put_those(event, |tag| tag != TIMESTAMP, copy)
        })
    }

    /// Walks a `CompactSched`, which holds `sched_switch` and `sched_waking` events as columns.
    /// Each time is stored as its difference from the time before.
    fn compact(&mut self, columns: &[u8], copy: &mut Vec<u8>) -> Result<()> {
        /// For each kind of event: the field of its times, the field of its pids, and its text.
        const KINDS: [(u32, u32, &str); 2] = [
            (1, 3, "sched_switch next_pid="),
            (7, 8, "sched_waking pid="),
        ];
        let (mut deltas, mut tasks, mut new_columns) = (Vec::new(), Vec::new(), Vec::new());
        for (times_tag, tasks_tag, words) in KINDS {
            fields::repeated(columns, times_tag, &mut deltas)?;
            fields::repeated(columns, tasks_tag, &mut tasks)?;
            if deltas.is_empty() {
                continue;
            }
            put_nested(times_tag, &mut new_columns, |packed| {
                let (mut old, mut new) = (0u64, 0u64);
                for (index, &delta) in deltas.iter().enumerate() {
                    old = old.wrapping_add(delta);
                    let time = self.convert(old, |text| {
                        put_words(words, tasks.get(index).copied().unwrap_or(0), text);
                        Ok(())
                    })?;
                    encode_varint(time.wrapping_sub(new), packed);
                    new = time;
                }
                Ok(())
            })?;
        }
        if !P::COPIES {
            return Ok(());
        }
        put_nested(COMPACT_SCHED, copy, |copy| {
            copy.extend_from_slice(&new_columns);
            fields::put_those(columns, |tag| KINDS.iter().all(|kind| kind.0 != tag), copy)
        })
    }

    fn copy_other(&mut self, field: Field, copy: &mut Vec<u8>) -> Result<()> {
        if READ_UP_TO.contains(&field.tag) && field.number != 0 {
            let stamp = self.stamp(field.number);
            put_number(field.tag, self.pass.other_time(&stamp)?, copy);
        } else if !CLOCK.contains(&field.tag) {
            copy.extend_from_slice(field.raw);
        }
        Ok(())
    }
}
