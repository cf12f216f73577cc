//! Converts the times of the ftrace events in a Perfetto trace. They come in bundles, each from one
//! CPU (Perfetto's `protos/perfetto/trace/ftrace/ftrace_event_bundle.proto`).

use prost::encoding::encode_varint;

use super::{
    clocks::stamp_on,
    fields::{self, Fields, put_bytes, put_number},
    pass::Pass,
};
use crate::{
    base::{Clock, Result, error::FormatError},
    trace::stamp::Stamp,
};

const CPU: u32 = 1;
const EVENT: u32 = 2;
const COMPACT_SCHED: u32 = 4;
/// The fields that name the bundle's clock, and give a reading of that clock and of BOOTTIME. The
/// copy leaves them out.
const CLOCK: [u32; 3] = [5, 6, 7];
/// The fields that hold the time up to which the ring buffer had been read.
const READ_UP_TO: [u32; 2] = [9, 10];
/// The field of an event that holds its time.
const TIMESTAMP: u32 = 1;

struct BundleCopier<'a> {
    clock: Option<Clock>,
    cpu: u64,
    pass: &'a mut dyn Pass,
}

/// Returns a copy of a bundle, with the times that `pass` gives. A bundle that names no clock is on
/// BOOTTIME, or on `retimed_to` if clockcorr has converted the trace before.
pub fn retimed(fields: &Fields, retimed_to: Option<Clock>, pass: &mut dyn Pass) -> Result<Vec<u8>> {
    let clock = match fields.number(CLOCK[0]).unwrap_or(0) {
        0 => retimed_to.unwrap_or(Clock::Boottime),
        id => Clock::from_perfetto_ftrace_id(id).ok_or(FormatError::UnknownFtraceClock(id))?,
    };
    let mut bundle = BundleCopier {
        clock: Some(clock),
        cpu: fields.number(CPU).unwrap_or(0),
        pass,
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
                    bundle.pass.stamp(&bundle.stamp(field.number), None)?,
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

impl BundleCopier<'_> {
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
                self.pass.stamp(&self.stamp(time), Some(&text))?,
                &mut copy,
            );
        }
        copy.extend(event.without(&[TIMESTAMP]));
        Ok(copy)
    }

    /// Copies a `CompactSched`, which holds `sched_switch` and `sched_waking` events as columns.
    /// Each time is stored as its difference from the time before.
    fn compact(&mut self, columns: &Fields) -> Result<Vec<u8>> {
        /// For each kind of event: the field of its times, the field of its pids, and its text.
        const KINDS: [(u32, u32, &str); 2] =
            [(1, 3, "sched_switch next_pid"), (7, 8, "sched_waking pid")];
        let mut copy = columns.without(&KINDS.map(|kind| kind.0));
        for (times, tasks, name) in KINDS {
            let (tasks, cpu) = (columns.numbers(tasks)?, self.cpu);
            let (mut old, mut new, mut packed) = (0u64, 0u64, Vec::new());
            for (index, delta) in columns.numbers(times)?.into_iter().enumerate() {
                old = old.wrapping_add(delta);
                let text = || format!("[{cpu:03}] {name}={}", tasks.get(index).unwrap_or(&0));
                let time = self.pass.stamp(&self.stamp(old), Some(&text))?;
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
