//! Tracks the name of each task (thread) over time, from the `COMM` and `FORK` records of a
//! perf.data file.
//!
//! Those records are not in order with the samples of other CPUs, so all are gathered before any
//! name is looked up.

use std::collections::HashMap;

use super::{
    bytes::u32_at,
    records::{COMM, FORK, KernelRecord, RECORD_HEADER_BYTES},
};

/// The most namings that are kept, which take about 40 MB. Later ones are ignored.
const MAX_NAMINGS: usize = 1 << 18;
const LONGEST_NAME: usize = 16;
/// The most ancestors that are searched for a name that a task has inherited.
const MAX_GENERATIONS: usize = 64;

/// How a task got its name: it set the name itself, or was forked from the task of this id.
#[derive(Eq, PartialEq)]
enum Naming {
    Own(String),
    ChildOf(i32),
}

#[derive(Default)]
pub struct Tasks {
    /// The namings of each task id, with their times in ns, earliest first.
    namings: HashMap<i32, Vec<(u64, Naming)>>,
    count: usize,
}

/// Decodes a C string: the bytes up to the first zero.
pub fn text_of(bytes: &[u8]) -> String {
    let text = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(text).into_owned()
}

/// Returns the task that a `COMM` or `FORK` record names, and how it does.
fn naming(record: &KernelRecord) -> Option<(i32, Naming)> {
    let body = record.bytes.get(RECORD_HEADER_BYTES..)?;
    let task = |at| Some(u32_at(body, at)?.cast_signed());
    match record.kind {
        COMM => {
            let name = body.get(8..)?;
            let name = text_of(&name[..name.len().min(LONGEST_NAME)]);
            Some((task(4)?, Naming::Own(name)))
        }
        FORK => Some((task(8)?, Naming::ChildOf(task(12)?))),
        _ => None,
    }
}

impl Tasks {
    pub fn learn(&mut self, record: &KernelRecord) {
        let Some((task, naming)) = naming(record).filter(|_| self.count < MAX_NAMINGS) else {
            return;
        };
        let time = record.time.map_or(0, |(time, _)| time);
        let namings = self.namings.entry(task).or_default();
        let at = namings.partition_point(|(since, _)| *since <= time);
        if namings[..at].last().is_none_or(|(_, last)| *last != naming) {
            namings.insert(at, (time, naming));
            self.count += 1;
        }
    }

    /// Returns the name of `task` at `time`. Before the task's first naming, that naming is used.
    pub fn name(&self, mut task: i32, mut time: u64) -> Option<&str> {
        for _ in 0..MAX_GENERATIONS {
            let namings = self.namings.get(&task)?;
            let after = namings.partition_point(|(since, _)| *since <= time);
            match &namings[after.saturating_sub(1)] {
                (_, Naming::Own(name)) => return Some(name),
                (forked, Naming::ChildOf(parent)) => (task, time) = (*parent, *forked),
            }
        }
        None
    }
}
