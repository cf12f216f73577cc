//! Makes perf.data a trace format whose events are its samples. Such a file can be merged with
//! other traces, but not rewritten in its own format.

use std::io::Write;

use super::{
    bytes::{u32_at, u64_at},
    events::PerfFormat,
    fit, plain,
    records::{EVENT_NAMES, KernelRecord, LOST, LOST_SAMPLES, RECORD_HEADER_BYTES, SAMPLE},
    tasks::text_of,
};
use crate::{
    base::{Result, TimeUnit, error::PerfError},
    evidence::Evidence,
    trace::{
        archive::Archive,
        format::{BootMatch, Event, Format, FormatInfo, Remainder, Visit},
        source::Source,
        timing::Timing,
    },
};

/// Returns the names in the feature `HEADER_EVENT_DESC`. After a count and the size of an
/// attribute, it has for each event: the attribute, the number of ids, the name's length, the name
/// and the ids.
fn event_names(feature: &[u8]) -> Option<Vec<String>> {
    let (count, attribute_bytes) = (u32_at(feature, 0)?, u32_at(feature, 4)? as usize);
    let mut names = Vec::new();
    let mut at = 8;
    for _ in 0..count {
        at += attribute_bytes;
        let (ids, length) = (
            u32_at(feature, at)? as usize,
            u32_at(feature, at + 4)? as usize,
        );
        names.push(text_of(feature.get(at + 8..at + 8 + length)?));
        at += 8 + length + 8 * ids;
    }
    Some(names)
}

/// The sums of the two kinds of record that tell of lost samples.
#[derive(Default)]
struct Lost {
    /// From the kernel, each time that a full ring buffer has room again.
    in_buffers: u64,
    /// From the hardware's driver, and since Linux 6.0 from perf, which repeats each event's total.
    of_events: u64,
}

impl Lost {
    fn learn(&mut self, record: &KernelRecord) {
        /// `PERF_RECORD_MISC_LOST_SAMPLES_BPF`: the user's own filter dropped these samples.
        const FILTERED: u32 = 1 << 15;
        let is_filtered = || u32_at(record.bytes, 4).is_some_and(|misc| misc & FILTERED != 0);
        let (sum, at) = match record.kind {
            LOST => (&mut self.in_buffers, RECORD_HEADER_BYTES + 8),
            LOST_SAMPLES if !is_filtered() => (&mut self.of_events, RECORD_HEADER_BYTES),
            _ => return,
        };
        *sum = sum.saturating_add(u64_at(record.bytes, at).unwrap_or(0));
    }
}

impl Format for PerfFormat {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "perf.data",
            usual: None,
            clocks: &[],
            unit: Some(TimeUnit::Nanoseconds),
        }
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["data"]
    }

    fn events(&self, source: &Source, visit: Visit) -> Result<Remainder> {
        let feature = self
            .features
            .iter()
            .find(|(number, _)| *number == EVENT_NAMES);
        let events = feature
            .and_then(|(_, bytes)| event_names(bytes))
            .unwrap_or_default();
        let (mut remainder, mut lost) = (Remainder::default(), Lost::default());
        self.records(source, |record, stamp| {
            match stamp {
                _ if record.kind != SAMPLE => lost.learn(record),
                Some(stamp) => {
                    let text = self.describe(record, &events)?;
                    visit(Event::described(stamp, text.as_bytes()))?;
                }
                None if self.has_time_field(record) => {
                    remainder.leave_out("sample", "with a made-up time, as of --off-cpu");
                }
                None => return Err(PerfError::SampleWithoutTime.into()),
            }
            Ok(())
        })?;
        // Both kinds of record can tell of the same samples.
        let lost = lost.in_buffers.max(lost.of_events);
        remainder.losses.note(Some(lost));
        Ok(remainder)
    }

    fn rewrite(&self, _: &Source, _: &mut Timing, _: &mut dyn Write) -> Result<()> {
        Err(PerfError::CannotRetime.into())
    }

    fn boot_match(&self, _: &Source, evidence: &Evidence) -> Result<BootMatch> {
        let signs = fit::signs_of_other_boot(&self.data, evidence, None);
        Ok(if signs.is_empty() {
            BootMatch::Unknown
        } else {
            BootMatch::OtherBoot(signs.join("; "))
        })
    }

    fn import(&self, source: &Source, timing: &mut Timing, archive: &mut Archive) -> Result<bool> {
        // Perfetto assigns all of perf.data to the first machine, so another machine's is left out.
        if timing.further_machine().is_some() {
            return Ok(false);
        }
        archive.add_unless_empty("perf.data", b"", |member| {
            plain::write(self, source, timing, member)
        })?;
        // Samples are also to be shown as instant events, so the import does not count as complete.
        Ok(false)
    }
}
