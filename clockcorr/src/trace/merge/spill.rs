//! The first half of an external sort, for merging a trace whose events are out of order. As many
//! events as fit a buffer are sorted by time, and written to a temporary file as one run.

use std::{collections::VecDeque, fs::File, io::Write, os::unix::fs::FileExt};

use super::batch::{self, BATCH_BYTES};
use crate::{
    base::{
        Result,
        error::{At, Place},
    },
    recording::file::temporary,
};

/// How many bytes of packed events are sorted in memory at once.
pub const RUN_BYTES: usize = 16 << 20;

/// The offset in the temporary file and the length of each batch of one run, in bytes.
pub type SortedRun = VecDeque<(u64, usize)>;

/// The temporary file, which all traces of a merge share.
#[derive(Default)]
pub struct Spill {
    file: Option<File>,
    length: u64,
}

impl Spill {
    /// Sorts the events that [`batch::push`] packed into `unsorted`, and writes them to the file. Events of equal
    /// times keep their order.
    pub fn write_run(&mut self, unsorted: &[u8]) -> Result<SortedRun> {
        let mut events = Vec::new();
        let mut rest = unsorted;
        while let Some(event) = batch::first(rest) {
            events.push((event.routed.value, event.whole));
            rest = &rest[event.whole.len()..];
        }
        events.sort_by_key(|(time, _)| *time);
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(temporary()?),
        };
        let (mut run, mut batch) = (SortedRun::new(), Vec::new());
        for (index, (_, event)) in events.iter().enumerate() {
            batch.extend_from_slice(event);
            if batch.len() >= BATCH_BYTES || index + 1 == events.len() {
                file.write_all(&batch)
                    .at(|| Place::cannot("write", "a temporary file; TMPDIR says where"))?;
                run.push_back((self.length, batch.len()));
                self.length += batch.len() as u64;
                batch.clear();
            }
        }
        Ok(run)
    }

    /// Removes the first batch from `run`, and reads that batch from the file.
    pub fn next_batch(&self, run: &mut SortedRun) -> Result<Option<Vec<u8>>> {
        let Some(((at, length), file)) = run.pop_front().zip(self.file.as_ref()) else {
            return Ok(None);
        };
        let mut batch = vec![0; length];
        file.read_exact_at(&mut batch, at)?;
        Ok(Some(batch))
    }
}
