//! What each task was called at each time. The records that say so come in no order with the samples
//! of other CPUs, so all are gathered first.

use std::collections::HashMap;

use super::{
    bytes::half_word,
    records::{COMM, FORK, KernelRecord, RECORD_HEADER_BYTES},
};

/// About 40 MB. Tasks that come after these have no name.
const MAX_NAMINGS: usize = 1 << 18;
const LONGEST_NAME: usize = 16;
/// Of tasks that each kept the name of its parent.
const MAX_GENERATIONS: usize = 64;

#[derive(Eq, PartialEq)]
enum Naming {
    Own(String),
    ChildOf(i32),
}

#[derive(Default)]
pub struct Tasks {
    /// In the order of their times.
    namings: HashMap<i32, Vec<(u64, Naming)>>,
    count: usize,
}

/// Up to the first zero.
pub fn text_of(bytes: &[u8]) -> String {
    let text = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(text).into_owned()
}

fn naming(record: &KernelRecord) -> Option<(i32, Naming)> {
    let body = record.bytes.get(RECORD_HEADER_BYTES..)?;
    let task = |at| Some(half_word(body, at)?.cast_signed());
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
