//! Finds what a Chrome JSON trace says of all its events: their clock, and which tool wrote them.
//! That may follow the events, so it takes a pass over the whole file.

use std::collections::BTreeSet;

use super::{
    event::{JsonEvent, number_in},
    object::Object,
    rank::Rank,
    scanner::{self, Piece},
};
use crate::{
    base::{Clock, Result, TimeUnit, error::FormatError, time::EARLIEST_DATE},
    trace::{source::Source, stamp::Number},
};

/// The key of the wall time that each `ts` counts from. `PyTorch` has it at the top level, and
/// `VizTracer` under [`VIZTRACER_KEY`].
pub const BASE_KEY: &str = "baseTimeNanoseconds";
pub const VIZTRACER_KEY: &str = "viztracer_metadata";
/// Chrome names its clock under this key of `metadata`, as `LINUX_CLOCK_MONOTONIC`.
pub const DOMAIN_KEY: &str = "clock-domain";
/// The most processes of one trace that are kept apart from those of other traces.
const MAX_PROCESSES: usize = 1 << 16;
/// The longest process id that is kept, in bytes. An id may be any string.
const LONGEST_PROCESS_ID: usize = 256;

/// A tool that stamps its events with the CPU's counter, and converts them when it saves the trace.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Profiler {
    /// It reads REALTIME at the trace's first and last event.
    PyTorch,
    /// It reads MONOTONIC when it is imported and when it saves. Its base time is the distance of
    /// REALTIME from MONOTONIC at the import.
    VizTracer,
}

#[derive(Default)]
pub struct Facts {
    /// The clock that `metadata` names.
    pub stated_clock: Option<Clock>,
    /// The wall time that each `ts` counts from, in ns, and the tool that this shows. A copy on
    /// another clock has none.
    pub base: Option<(i128, Profiler)>,
    /// The earliest `ts` and the latest `ts + dur`, in ns.
    pub span: Option<[i128; 2]>,
    /// The ids of the processes, as they are written.
    pub processes: BTreeSet<Vec<u8>>,
    /// `VizTracer`'s ring buffer was full, and its oldest events were overwritten.
    pub has_overflowed: bool,
    pub rank: Rank,
    has_base_key: bool,
    /// `PyTorch`'s traces have the key `schemaVersion`.
    has_schema: bool,
}

impl Facts {
    pub fn of(source: &Source) -> Result<Self> {
        let mut facts = Self::default();
        scanner::scan(source.reader()?, |piece, text| match piece {
            Piece::Event(event) => facts.learn_event(event),
            Piece::Value { key } => facts.learn_value(key, text),
            Piece::Punctuation => Ok(()),
        })?;
        // Before version 2.4, PyTorch wrote whole wall times and no base.
        let has_wall_times = facts
            .span
            .is_some_and(|span| span[1] > EARLIEST_DATE.0.into());
        if facts.has_schema && !facts.has_base_key && has_wall_times {
            facts.base = Some((0, Profiler::PyTorch));
        }
        Ok(facts)
    }

    #[inline]
    fn learn_event(&mut self, event: &JsonEvent) -> Result<()> {
        let process = event.process();
        if !self.processes.contains(process)
            && !event.is_empty()
            && self.processes.len() < MAX_PROCESSES
            && process.len() <= LONGEST_PROCESS_ID
        {
            self.processes.insert(process.to_vec());
        }
        let Some((_, start)) = event.start()? else {
            return Ok(());
        };
        let ns = |number: Number| number.value(TimeUnit::Microseconds);
        let step_ns = |number: Number| number.step(TimeUnit::Microseconds);
        let (resolution_ns, start) = (step_ns(start), ns(start));
        let mut end = start;
        if let Some((_, duration)) = event.duration()? {
            end += ns(duration);
            self.rank.learn_slice(
                event,
                [start, end],
                resolution_ns.saturating_add(step_ns(duration)),
            );
        }
        let [first, last] = self.span.unwrap_or([start, end]);
        self.span = Some([first.min(start), last.max(end)]);
        Ok(())
    }

    fn learn_value(&mut self, key: &str, text: &[u8]) -> Result<()> {
        let member = |key| Object::parse(text).ok()?.get(key);
        match key {
            "schemaVersion" => self.has_schema = true,
            BASE_KEY => self.learn_base(text, Profiler::PyTorch)?,
            VIZTRACER_KEY => {
                self.has_overflowed = member("overflow") == Some(b"true");
                if let Some(base) = member(BASE_KEY).filter(|base| base != b"null") {
                    self.learn_base(base, Profiler::VizTracer)?;
                }
            }
            "metadata" => {
                let name = member(DOMAIN_KEY).and_then(|domain| domain.strip_prefix(b"LINUX_"));
                self.stated_clock = name.and_then(|name| str::from_utf8(name).ok()?.parse().ok());
            }
            "systemTraceEvents" | "powerTraceAsString" | "samples" if text.len() > "null".len() => {
                let key = key.to_owned();
                return Err(FormatError::EmbeddedTrace { key }.into());
            }
            _ => self.rank.learn_value(key, text),
        }
        Ok(())
    }

    fn learn_base(&mut self, text: &[u8], profiler: Profiler) -> Result<()> {
        let ns = number_in(text)?.value(TimeUnit::Nanoseconds);
        self.has_base_key = true;
        self.base = (ns != 0).then_some((ns, profiler));
        Ok(())
    }
}
