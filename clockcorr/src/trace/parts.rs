//! Splits a long trace into parts that can each be read alone, and processes them on several
//! threads.

use super::{format::Format, source::Source};
use crate::base::{Result, workers};

/// The intended length of a part.
const PART_BYTES: u64 = 512 << 10;
/// How far to search for a place to split. If there is none, two parts stay joined.
const SEARCH_BYTES: usize = 4 << 10;
/// A longer part's result would take too much memory.
const MAX_PART_BYTES: u64 = 4 << 20;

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

    /// Runs `work` on each part, and passes the results to `take` in the order of the file. Each comes with the bytes
    /// that `work` appended to its second argument.
    ///
    /// A line number or an offset in an error from `work` counts from the start of its part.
    pub fn map_in_parallel<T: Send>(
        &self,
        work: impl Fn(&Source, &mut Vec<u8>) -> T + Sync,
        mut take: impl FnMut(T, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut parts = self.0.iter();
        workers::in_order(
            self.0.len() as u64,
            |(part, ..): &mut (Option<&Source>, Vec<u8>, Option<T>)| {
                *part = parts.next();
                Ok(part.is_some())
            },
            |(part, bytes, result)| {
                bytes.clear();
                *result = part.map(|part| work(part, bytes));
            },
            |(_, bytes, result)| result.take().map_or(Ok(()), |result| take(result, bytes)),
        )
    }
}
