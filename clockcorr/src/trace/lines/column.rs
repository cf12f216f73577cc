//! The trace format of a CSV file or a log that has its timestamps in one column. Finding and
//! parsing the column is left to `values::text`.

use std::{
    io::{self, Write},
    ops::Range,
};

use crate::{
    base::{
        Clock, Result, TimeScale, TimeUnit,
        timestamp::{ParsedValue, ValueReader},
    },
    trace::{
        format::{Event, Format, FormatInfo, Remainder, Visit},
        mark::Mark,
        source::Source,
        stamp::{Number, Stamp},
        timing::Timing,
    },
    values::text::{self, Column, ColumnFinder},
};

pub struct InColumn(pub Column);

/// Makes a stamp with as many decimals as `cell` has. `typed` holds the cell's number times 10^9,
/// or its date in nanoseconds.
fn stamp(cell: &[u8], typed: ParsedValue) -> Stamp {
    let decimals = match &cell.split(|&byte| byte == b'.').collect::<Vec<_>>()[..] {
        [_, fraction] => super::run_of(fraction, u8::is_ascii_digit),
        // Several points are thousands separators.
        _ => 0,
    };
    let number = Number::from_billionths(typed.value.0, decimals.try_into().unwrap_or(i8::MAX));
    Stamp {
        reading: typed.unit.is_none().then_some(TimeScale::WALL_SECONDS),
        ..Stamp::bare(number)
    }
}

impl InColumn {
    /// Calls `take` with each record, the byte range and the value of its stamp if it has one, and
    /// the buffer that goes to `sink`.
    fn walk(
        &self,
        source: &Source,
        sink: &mut dyn Write,
        mut take: impl FnMut(&[u8], Option<(Range<usize>, Stamp)>, &mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let reader = ValueReader {
            clock: Clock::Realtime,
            unit: Some(TimeUnit::Seconds),
        };
        let finder = ColumnFinder::new(self.0.clone(), None);
        text::each_record(
            source.reader()?,
            sink,
            finder,
            reader,
            |record, found, copy| {
                let found =
                    found.map(|(place, typed)| (place.clone(), stamp(&record[place], typed)));
                take(record, found, copy)
            },
        )?;
        Ok(())
    }
}

impl Format for InColumn {
    fn info(&self) -> FormatInfo {
        FormatInfo::of_log("a table")
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["csv", "tsv", "txt"]
    }

    fn mark(&self, event: &Event, _unit: TimeUnit) -> Mark {
        super::message::mark_of_text(event)
    }

    fn can_hold_dates(&self) -> bool {
        true
    }

    fn events(&self, source: &Source, visit: Visit) -> Result<Remainder> {
        let mut remainder = Remainder::default();
        self.walk(source, &mut io::sink(), |record, found, _| {
            let text = record.trim_ascii_end();
            remainder.lacks_final_newline = !record.ends_with(b"\n") && !record.ends_with(b"\r");
            let Some((place, stamp)) = found else {
                if !text.is_empty() {
                    remainder.leave_out("other line", "with no time, in no event");
                }
                return Ok(());
            };
            let place = place.start..place.end.min(text.len());
            visit(Event { stamp, text, place })
        })?;
        Ok(remainder)
    }

    fn rewrite(&self, source: &Source, timing: &mut Timing, sink: &mut dyn Write) -> Result<()> {
        self.walk(source, sink, |record, found, copy| {
            let mut rest = record;
            if let Some((place, stamp)) = found {
                copy.extend(&record[..place.start]);
                rest = &record[place.end..];
                timing.rewrite(&stamp, &record[place], copy)?;
            }
            copy.extend(rest);
            Ok(())
        })
    }
}
