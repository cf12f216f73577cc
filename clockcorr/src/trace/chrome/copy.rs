//! Copies a Chrome JSON trace with its times converted to another clock, the target. The copy keeps
//! every other byte, but for the ids that must differ from those of other traces in a merge.

use std::io::Write;

use super::{
    Chrome,
    edits::Edits,
    event::{JsonEvent, Key},
    facts::{BASE_KEY, DOMAIN_KEY, VIZTRACER_KEY},
    ids::Ids,
    object::Object,
    scanner::{self, Piece},
    v8::Profiles,
};
use crate::{
    base::{Clock, Result},
    recording::delimited,
    trace::{
        background::pass_on,
        source::Source,
        stamp::{Number, Stamp},
        timing::Timing,
    },
};

struct Copier<'a> {
    chrome: &'a Chrome,
    timing: &'a mut Timing,
    /// Whether times are rounded to whole microseconds.
    is_whole: bool,
    /// Whether the end of a slice is converted too. Otherwise its duration stays as it is.
    moves_ends: bool,
    /// The base time, if the copy's times still count from it.
    kept_base: Option<Number>,
    profiles: Profiles,
    edits: Edits,
}

/// Writes the copy. It has `ids` if it goes into an archive for Perfetto's UI.
pub fn write(
    chrome: &Chrome,
    source: &Source,
    timing: &mut Timing,
    mut ids: Option<Ids>,
    sink: &mut dyn Write,
) -> Result<()> {
    let (is_for_perfetto, target) = (ids.is_some(), timing.target());
    let changes_nothing = timing.changes_nothing();
    let keeps_base = target == Clock::Realtime && !is_for_perfetto;
    let mut copier = Copier {
        chrome,
        // Perfetto reads a number with a fraction as a float. At the size of a wall time, the
        // rounding would make slices overlap, so wall times are written whole.
        is_whole: is_for_perfetto && target.can_be_stepped(),
        moves_ends: is_for_perfetto || timing.changes_unit() || timing.changes_machine(),
        kept_base: chrome.base.filter(|_| keeps_base),
        timing,
        profiles: Profiles::default(),
        edits: Edits::default(),
    };
    let mut copy = Vec::new();
    scanner::scan(source.reader()?, |piece, text| {
        match piece {
            // Perfetto recognises JSON by its first bytes, so white space is left out.
            Piece::Punctuation if is_for_perfetto && delimited::trimmed(text).is_empty() => {
                return Ok(());
            }
            Piece::Punctuation => {}
            Piece::Value { key } => copier.edit_value(key, text),
            Piece::Event(event) => {
                copier.edit_event(event)?;
                if let Some(ids) = &mut ids {
                    ids.edit(event, &mut copier.edits);
                }
            }
        }
        if changes_nothing {
            copier.edits.clear();
        }
        copier.edits.apply(text, &mut copy);
        pass_on(&mut copy, sink)
    })?;
    Ok(sink.write_all(&copy)?)
}

impl Copier<'_> {
    /// Corrects what a value of the outer object says of the clock.
    fn edit_value(&mut self, key: &str, text: &[u8]) {
        let member = |key| Object::parse(text).ok()?.range_of(key);
        match key {
            BASE_KEY if self.kept_base.is_none() => self.edits.replace(0..text.len(), "0"),
            VIZTRACER_KEY if self.kept_base.is_none() => {
                if let Some(base) = member(BASE_KEY) {
                    self.edits.replace(base, "0");
                }
            }
            "metadata" => {
                if let Some(domain) = member(DOMAIN_KEY).filter(|at| text[at.start - 1] == b'"') {
                    let name = format!("LINUX_CLOCK_{}", self.timing.target());
                    self.edits.replace(domain, name.to_uppercase());
                }
            }
            _ => {}
        }
    }

    #[inline]
    fn edit_event(&mut self, event: &JsonEvent) -> Result<()> {
        let Some((range, time)) = event.start()? else {
            return Ok(());
        };
        let is_whole = self.is_whole;
        let convert = |timing: &mut Timing, stamp: &Stamp| {
            if is_whole {
                timing.whole_number(stamp).map(Number::whole)
            } else {
                timing.number(stamp)
            }
        };
        let start = convert(self.timing, &self.chrome.stamp(time))?;
        let written = self.kept_base.map_or(start, |base| start.minus(base));
        self.edits.replace_with(range, |text| written.write(text));
        // With `dur = convert(ts + dur) - convert(ts)`, slices nest as they did before.
        if self.moves_ends
            && let Some((range, duration)) = event.duration()?
        {
            let end = self.chrome.stamp(time.plus(duration));
            let end = self.timing.uncounted(|timing| convert(timing, &end))?;
            let digits = (end.digits - start.digits).max(0);
            let duration = Number { digits, ..end };
            self.edits.replace_with(range, |text| duration.write(text));
        }
        if event.get(Key::Phase) == Some(b"P") {
            self.edit_profile(event)?;
        }
        Ok(())
    }

    /// Converts the part of a V8 CPU profile that the event holds in `args.data`.
    fn edit_profile(&mut self, event: &JsonEvent) -> Result<()> {
        let Some(range) = event.find("args.data") else {
            return Ok(());
        };
        let text_of =
            |key| String::from_utf8_lossy(event.get(key).unwrap_or_default()).into_owned();
        let id = (text_of(Key::Process), text_of(Key::Id));
        let mut convert = |time| {
            let stamp = Stamp::bare(Number::whole(time));
            self.timing.uncounted(|timing| timing.whole_number(&stamp))
        };
        let old = &event.text[range.clone()];
        let new = self.profiles.retimed(&id, old, &mut convert)?;
        self.edits.replace(range, new);
        Ok(())
    }
}
