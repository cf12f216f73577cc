//! The ftrace events in a Perfetto trace (`protos/perfetto/trace/ftrace/ftrace_event_bundle.proto`).

use prost::encoding::encode_varint;

use super::{
    clocks::stamp_on,
    fields::{self, Fields, put_bytes, put_number},
    pass::Job,
};
use crate::{
    base::{Clock, Result, error::FormatError},
    trace::stamp::Stamp,
};

const CPU: u32 = 1;
const EVENT: u32 = 2;
const COMPACT_SCHED: u32 = 4;
/// The clock, and a reading of it beside BOOTTIME.
const CLOCK: [u32; 3] = [5, 6, 7];
/// How far the reader of the ring buffer had come.
const READ_UP_TO: [u32; 2] = [9, 10];
const TIMESTAMP: u32 = 1;

struct Bundle<'a> {
    clock: Option<Clock>,
    cpu: u64,
    job: &'a mut dyn Job,
}

/// A copy of the bundle with other times. Those of a trace that was retimed are on `retimed_to`.
pub fn retimed(fields: &Fields, retimed_to: Option<Clock>, job: &mut dyn Job) -> Result<Vec<u8>> {
    let clock = match fields.number(CLOCK[0]).unwrap_or(0) {
        0 => retimed_to.unwrap_or(Clock::Boottime),
        2 => Clock::Perf,
        3 => Clock::TraceLocal,
        4 => Clock::MonotonicRaw,
        other => return Err(FormatError::UnknownFtraceClock(other).into()),
    };
    let mut bundle = Bundle {
        clock: Some(clock),
        cpu: fields.number(CPU).unwrap_or(0),
        job,
    };
    let mut copy = Vec::new();
    for field in &fields.0 {
        match field.tag {
            EVENT => put_bytes(
                EVENT,
                &bundle.event(&fields::parse(field.bytes)?)?,
                &mut copy,
            ),
            COMPACT_SCHED => put_bytes(
                COMPACT_SCHED,
                &bundle.compact(&fields::parse(field.bytes)?)?,
                &mut copy,
            ),
            tag if READ_UP_TO.contains(&tag) && field.number != 0 => {
                put_number(
                    tag,
                    bundle.job.stamp(&bundle.stamp(field.number), None)?,
                    &mut copy,
                );
            }
            tag if CLOCK.contains(&tag) => {}
            _ => copy.extend_from_slice(field.raw),
        }
    }
    Ok(copy)
}

fn describe(event: &Fields) -> String {
    const PID: u32 = 2;
    const FLAGS: u32 = 5;
    const PRINT: u32 = 3;
    let payload = event
        .0
        .iter()
        .find(|field| ![TIMESTAMP, PID, FLAGS].contains(&field.tag));
    let name = match payload.map_or(0, |field| field.tag) {
        PRINT => {
            let text = event.message(PRINT).ok().and_then(|print| print.text(2));
            format!("print: {}", text.unwrap_or_default().trim_end())
        }
        4 => "sched_switch".to_owned(),
        11 => "cpu_frequency".to_owned(),
        13 => "cpu_idle".to_owned(),
        17 => "sched_wakeup".to_owned(),
        20 => "sched_waking".to_owned(),
        tag => format!("ftrace event {tag}"),
    };
    format!("{name} pid={}", event.number(PID).unwrap_or(0))
}

impl Bundle<'_> {
    fn stamp(&self, time: u64) -> Stamp {
        Stamp {
            cpu: self.cpu.try_into().ok(),
            ..stamp_on(self.clock, time)
        }
    }

    fn event(&mut self, event: &Fields) -> Result<Vec<u8>> {
        let mut copy = Vec::new();
        if let Some(time) = event.number(TIMESTAMP) {
            let cpu = self.cpu;
            let text = || format!("[{cpu:03}] {}", describe(event));
            put_number(
                TIMESTAMP,
                self.job.stamp(&self.stamp(time), Some(&text))?,
                &mut copy,
            );
        }
        copy.extend(event.without(&[TIMESTAMP]));
        Ok(copy)
    }

    /// Switches and wakings as columns. Each time is the step from the one before.
    fn compact(&mut self, columns: &Fields) -> Result<Vec<u8>> {
        const KINDS: [(u32, u32, &str); 2] =
            [(1, 3, "sched_switch next_pid"), (7, 8, "sched_waking pid")];
        let mut copy = columns.without(&KINDS.map(|kind| kind.0));
        for (times, tasks, name) in KINDS {
            let (tasks, cpu) = (columns.numbers(tasks)?, self.cpu);
            let (mut old, mut new, mut packed) = (0u64, 0u64, Vec::new());
            for (index, step) in columns.numbers(times)?.into_iter().enumerate() {
                old = old.wrapping_add(step);
                let text = || format!("[{cpu:03}] {name}={}", tasks.get(index).unwrap_or(&0));
                let time = self.job.stamp(&self.stamp(old), Some(&text))?;
                encode_varint(time.wrapping_sub(new), &mut packed);
                new = time;
            }
            if !packed.is_empty() {
                put_bytes(times, &packed, &mut copy);
            }
        }
        Ok(copy)
    }
}
