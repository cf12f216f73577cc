//! Reads and converts the events of one trace for a merge, and packs them into batches.

use std::{mem, sync::mpsc::SyncSender};

use super::{
    Content, batch,
    spill::{RUN_BYTES, SortedRun, Spill},
};
use crate::{
    base::{Result, Timestamp, error::FormatError},
    conversion::Routed,
    trace::{Trace, timing::Timing},
};

pub struct Packer<'a> {
    /// The trace's index among those that are merged.
    pub index: usize,
    pub trace: &'a Trace,
    pub timing: &'a mut Timing,
    pub content: Content<'a>,
}

/// Where two segments of a clock's model meet, converted times can go back by up to their error. If a trace's own
/// order is known to be right, it is kept: `latest` is then the time of the event before.
#[inline]
fn in_order(mut routed: Routed, latest: &mut Option<Timestamp>, timing: &mut Timing) -> Routed {
    if let Some(latest) = latest {
        if routed.value < *latest {
            routed = timing.moved(routed, *latest);
        }
        *latest = routed.value;
    }
    routed
}

impl Packer<'_> {
    /// Packs every wanted event, and passes the batch to `take` when it has `full_bytes` and at the end.
    fn pack(
        self,
        is_in_order: bool,
        full_bytes: usize,
        take: &mut dyn FnMut(&mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let Self {
            index,
            trace,
            timing,
            content,
        } = self;
        let (mut batch, mut latest) = (Vec::new(), is_in_order.then_some(Timestamp(i128::MIN)));
        let mut take_if_full = |batch: &mut Vec<u8>| {
            if batch.len() >= full_bytes {
                take(batch)
            } else {
                Ok(())
            }
        };
        match (content, trace.format.as_capture()) {
            (Content::Text(escape), _) => trace.format.events(&trace.source, &mut |event| {
                timing.if_wanted(&event.stamp, event.text, |timing, routed| {
                    batch::push(in_order(routed, &mut latest, timing), &mut batch, |batch| {
                        escape(event.text, batch);
                    });
                    take_if_full(&mut batch)
                })
            })?,
            (Content::Packet(merged), Some(capture)) => {
                let needs_text =
                    (timing.selection.as_ref()).is_some_and(|own| own.pattern.is_some());
                let mut text = Vec::new();
                capture.packets(&trace.source, |packet| {
                    if needs_text {
                        packet.describe(&mut text);
                    }
                    timing.if_wanted(&packet.stamp, &text, |timing, routed| {
                        let routed = in_order(routed, &mut latest, timing);
                        let ns = timing.as_unsigned(routed)?;
                        batch::push(routed, &mut batch, |batch| {
                            merged.put(index, packet, ns, batch)
                        })?;
                        take_if_full(&mut batch)
                    })
                })?
            }
            (Content::Packet(_), None) => unreachable!("a capture is planned only for captures"),
        };
        take(&mut batch)
    }

    /// Sends the events of a trace that is in order.
    pub fn send(self, batch_bytes: usize, sender: &SyncSender<Result<Vec<u8>>>) -> Result<()> {
        self.pack(true, batch_bytes, &mut |batch| {
            let full = mem::replace(batch, Vec::with_capacity(batch_bytes + batch_bytes / 8));
            Ok(sender.send(Ok(full)).map_err(|_| FormatError::MergeEnded)?)
        })
    }

    /// Writes the events of a trace that is out of order as sorted runs.
    pub fn sort(self, spill: &mut Spill) -> Result<Vec<SortedRun>> {
        let mut runs = Vec::new();
        self.pack(false, RUN_BYTES, &mut |batch| {
            runs.push(spill.write_run(batch)?);
            batch.clear();
            Ok(())
        })?;
        Ok(runs)
    }
}
