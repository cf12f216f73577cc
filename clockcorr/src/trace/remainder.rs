//! What a trace has besides its events, and which events it lacks.

use std::collections::BTreeMap;

use crate::base::units;

/// What a pass over a trace found besides the events.
#[derive(Clone, Debug, Default)]
pub struct Remainder {
    /// How many things of each kind are in no event. A kind is a noun and what follows its plural, such
    /// as `("other line", "with no time")`.
    pub left_out: BTreeMap<(&'static str, &'static str), u64>,
    pub losses: Losses,
    /// The last line has no line ending. An editor may have saved it so, or the file may be cut
    /// off.
    pub lacks_final_newline: bool,
}

/// The events that the tracer says it lost, and which are therefore not in the file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Losses {
    /// The sum of the numbers that the tracer gives.
    pub events: u64,
    /// How often the tracer says that it lost events, and not how many.
    pub uncounted: u64,
}

impl Losses {
    /// Adds one notice of a loss, with its number of events if it has one.
    pub fn note(&mut self, events: Option<u64>) {
        match events {
            Some(events) => self.events = self.events.saturating_add(events),
            None => self.uncounted += 1,
        }
    }
}

impl Remainder {
    /// Counts one thing that is in no event.
    pub fn leave_out(&mut self, noun: &'static str, why: &'static str) {
        *self.left_out.entry((noun, why)).or_default() += 1;
    }

    /// Says how many things of each kind are in no event, as in "2 other lines with no time".
    pub fn counts(&self) -> impl Iterator<Item = String> {
        (self.left_out.iter())
            .map(|((noun, why), &count)| format!("{} {why}", units::plural(count, noun)))
    }

    /// Adds the remainder of the next part of the file.
    pub fn append(&mut self, next: Self) {
        for (kind, count) in next.left_out {
            *self.left_out.entry(kind).or_default() += count;
        }
        self.losses.note(Some(next.losses.events));
        self.losses.uncounted += next.losses.uncounted;
        self.lacks_final_newline = next.lacks_final_newline;
    }
}
