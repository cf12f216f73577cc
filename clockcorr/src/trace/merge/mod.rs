//! Merges the events of several traces in the order of their times on one clock, in bounded memory.
//!
//! A trace whose events are in order is read and converted by a thread of its own. Any other trace
//! goes through an external sort, which leaves sorted runs in a temporary file. One heap then
//! merges the output of the threads and the runs.

mod batch;
mod marks;
mod packer;
pub mod perfetto;
mod spill;

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, binary_heap::PeekMut},
    io::{BufWriter, Write},
    sync::mpsc::{Receiver, sync_channel},
    thread,
};

use self::{
    batch::BATCH_BYTES,
    packer::Packer,
    spill::{SortedRun, Spill},
};
use super::{Trace, pcap::MergedCapture, timing::Timing};
use crate::{
    base::{
        Result, Timestamp,
        error::{At, Place},
    },
    conversion::Routed,
};

/// How many batches of events a thread may queue before it waits for the merge.
const BATCHES_AHEAD: usize = 4;
/// A few traces share this much for one batch of each, since their threads then wake each other less often.
const SHARED_BATCH_BYTES: usize = 512 << 10;

/// Appends an event's text in the form in which it is to be shown.
pub type Escape = fn(&[u8], &mut Vec<u8>);

/// What is passed on of each event.
#[derive(Clone, Copy)]
pub enum Content<'a> {
    Text(Escape),
    /// Its packet, as this capture will hold it.
    Packet(&'a MergedCapture),
}

/// One event of the merged output.
pub struct Merged<'a> {
    /// The index of its trace in the arguments of [`merge`].
    pub trace: usize,
    /// Its time on the common clock, with the error of that time.
    pub routed: Routed,
    /// Its [`Content`].
    pub text: &'a [u8],
}

/// Where a stream gets its next batch.
enum Supply {
    Thread(Receiver<Result<Vec<u8>>>),
    Disk(SortedRun),
}

/// Events of one trace in the order of their times: the whole trace, or one sorted run.
struct Stream {
    trace: usize,
    supply: Supply,
    batch: Vec<u8>,
    /// The offset of the next event in `batch`.
    at: usize,
}

impl Stream {
    fn new(trace: usize, supply: Supply) -> Self {
        Self {
            trace,
            supply,
            batch: Vec::new(),
            at: 0,
        }
    }

    /// Returns the time of the next event, and fetches another batch if that is needed.
    #[inline]
    fn peek(&mut self, spill: &Spill) -> Result<Option<Timestamp>> {
        loop {
            if let Some(event) = batch::first(&self.batch[self.at..]) {
                return Ok(Some(event.routed.value));
            }
            let next = match &mut self.supply {
                Supply::Thread(receiver) => receiver.recv().ok().transpose()?,
                Supply::Disk(run) => spill.next_batch(run)?,
            };
            let Some(next) = next else {
                return Ok(None);
            };
            (self.batch, self.at) = (next, 0);
        }
    }
}

/// Passes every event to `take`, earliest first. Events of equal times come in the order of
/// `traces`, and within one trace in the order of its file.
pub fn merge(
    traces: &mut [(Trace, Timing)],
    content: Content,
    mut take: impl FnMut(Merged) -> Result<()>,
) -> Result<()> {
    let batch_bytes = (SHARED_BATCH_BYTES / traces.len().max(1)).max(BATCH_BYTES);
    thread::scope(|scope| {
        let (mut streams, mut spill) = (Vec::new(), Spill::default());
        for (index, (trace, timing)) in traces.iter_mut().enumerate() {
            let trace = &*trace;
            let packer = Packer {
                index,
                trace,
                timing,
                content,
            };
            if trace.survey.is_in_order && packer.timing.keeps_order() {
                let (sender, receiver) = sync_channel(BATCHES_AHEAD);
                thread::Builder::new().spawn_scoped(scope, move || {
                    let sent = packer.send(batch_bytes, &sender);
                    if let Err(error) = sent.at(|| Place::Input(trace.name().to_owned())) {
                        // If the receiver is gone, the merge has already failed with its own error.
                        let _ = sender.send(Err(error));
                    }
                })?;
                streams.push(Stream::new(index, Supply::Thread(receiver)));
            } else {
                let runs = packer
                    .sort(&mut spill)
                    .at(|| Place::Input(trace.name().to_owned()))?;
                streams.extend(
                    runs.into_iter()
                        .map(|run| Stream::new(index, Supply::Disk(run))),
                );
            }
        }

        let mut heap = BinaryHeap::new();
        for (index, stream) in streams.iter_mut().enumerate() {
            heap.extend(stream.peek(&spill)?.map(|time| Reverse((time, index))));
        }
        while let Some(mut earliest) = heap.peek_mut() {
            let Reverse((_, index)) = *earliest;
            let stream = &mut streams[index];
            let event = batch::first(&stream.batch[stream.at..])
                .expect("a stream is in the heap only while it has an event");
            stream.at += event.whole.len();
            take(Merged {
                trace: stream.trace,
                routed: event.routed,
                text: event.text,
            })?;
            match stream.peek(&spill)? {
                Some(time) => *earliest = Reverse((time, index)),
                None => drop(PeekMut::pop(earliest)),
            }
        }
        Ok(())
    })
}

/// Writes the packets of `traces`, for which `capture` was planned, as one capture.
pub fn write_capture(
    traces: &mut [(Trace, Timing)],
    capture: &MergedCapture,
    sink: &mut dyn Write,
) -> Result<()> {
    const WRITE_BYTES: usize = 256 << 10;
    let mut sink = BufWriter::with_capacity(WRITE_BYTES, sink);
    sink.write_all(&capture.head)?;
    merge(traces, Content::Packet(capture), |packet| {
        Ok(sink.write_all(packet.text)?)
    })?;
    Ok(sink.flush()?)
}
