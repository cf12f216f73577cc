//! Makes perf.data a trace format whose events are its samples. Such a file can be merged with
//! other traces, but not rewritten in its own format.

use std::io::Write;

use super::{
    bytes::u32_at,
    events::PerfFormat,
    fit, plain,
    records::{EVENT_NAMES, SAMPLE},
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
        self.records(source, |record, stamp| {
            if record.kind != SAMPLE {
                return Ok(());
            }
            let Some(stamp) = stamp else {
                return Err(PerfError::SampleWithoutTime.into());
            };
            let text = self.describe(record, &events)?;
            visit(Event::described(stamp, text.as_bytes()))
        })?;
        Ok(Remainder::default())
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
