//! Splits a long trace into parts that can each be read alone, and processes them on several
//! threads.

use std::{
    num::NonZero,
    sync::mpsc::{Receiver, sync_channel},
    thread,
};

use super::{format::Format, source::Source};
use crate::base::Result;

/// The intended length of a part.
pub const PART_BYTES: u64 = 2 << 20;
/// How far to search for a place to split. If there is none, two parts stay joined.
const SEARCH_BYTES: usize = 4 << 10;
/// This limits memory, as each thread holds the results of up to two parts.
const MAX_THREADS: usize = 4;
/// A longer part's result would take too much memory.
const MAX_PART_BYTES: u64 = 3 * PART_BYTES;

/// Two or more consecutive parts, which together are the whole trace.
pub struct Parts(Vec<Source>);

impl Parts {
    /// Splits a trace. Returns `None` if it is short, or can only be read from the start.
    pub fn of(format: &dyn Format, source: &Source) -> Result<Option<Self>> {
        let Some(length) = source.plain_length()? else {
            return Ok(None);
        };
        let (mut parts, mut start) = (Vec::new(), 0);
        for near in (1..length / PART_BYTES).map(|index| index * PART_BYTES) {
            if near - start >= MAX_PART_BYTES {
                return Ok(None);
            }
            if let Some(cut) = format.cut(&source.peek(near, SEARCH_BYTES)?) {
                let end = near + cut as u64;
                parts.push(source.part(start..end));
                start = end;
            }
        }
        parts.push(source.part(start..length));
        Ok((parts.len() > 1).then_some(Self(parts)))
    }

    /// Runs `work` on each part, and passes the results to `take` in the order of the file.
    ///
    /// A line number or an offset in an error from `work` counts from the start of its part.
    pub fn map_in_parallel<T: Send>(
        &self,
        work: impl Fn(&Source) -> T + Sync,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let cpus = thread::available_parallelism().map_or(1, NonZero::get);
        let threads = cpus.min(MAX_THREADS);
        thread::scope(|scope| {
            let mut results: Vec<Receiver<T>> = Vec::new();
            for first in 0..threads {
                let (sender, receiver) = sync_channel(1);
                let (share, work) = (self.0.iter().skip(first).step_by(threads), &work);
                thread::Builder::new().spawn_scoped(scope, move || {
                    for part in share {
                        if sender.send(work(part)).is_err() {
                            break;
                        }
                    }
                })?;
                results.push(receiver);
            }
            for receiver in results.iter().cycle().take(self.0.len()) {
                // A channel closes early only if its thread panicked, and the scope passes that on.
                let Ok(result) = receiver.recv() else { break };
                take(result)?;
            }
            Ok(())
        })
    }
}
