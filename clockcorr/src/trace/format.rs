//! The [`Format`] trait, which each kind of trace implements, and the types that it uses.
//!
//! A *stamp* is a timestamp as the trace writes it. To add a format, implement the trait (or
//! `lines::Dialect`, for lines of text) and detect the format in `recognise`.

use std::{io::Write, ops::Range};

pub use super::remainder::Remainder;
use super::{
    archive::Archive, chrome::Rank, mark::Mark, pcap::Capture, source::Source, stamp::Stamp,
    timing::Timing,
};
use crate::{
    base::{Clock, Interval, Nanos, Result, TimeUnit},
    conversion::Claim,
    evidence::Evidence,
};

/// The most that one event may take, with its call chain, payload or arguments.
pub const MAX_EVENT_BYTES: usize = 16 << 20;

/// One event of a trace.
#[derive(Clone, Debug)]
pub struct Event<'a> {
    pub stamp: Stamp,
    /// The event's lines as they are in the file, or a description if the format is binary.
    pub text: &'a [u8],
    /// The byte range of the stamp in `text`. It is empty if `text` has no stamp.
    pub place: Range<usize>,
}

impl<'a> Event<'a> {
    /// Makes an event of a binary format, whose `text` is a description with no stamp in it.
    pub fn described(stamp: Stamp, text: &'a [u8]) -> Self {
        Self {
            stamp,
            text,
            place: 0..0,
        }
    }

    /// Returns the text after the stamp, without the punctuation and blanks that follow the stamp.
    pub fn body(&self) -> &'a [u8] {
        let rest = &self.text[self.place.end..];
        let is_mark = |byte: &&u8| b":],;|\" \t".contains(byte);
        &rest[rest.iter().take_while(is_mark).count()..]
    }
}

/// Appends `words` and then `number` to the description of an event. This is several times as quick as `write!`.
#[inline]
pub fn put_words(words: &str, number: impl itoa::Integer, text: &mut Vec<u8>) {
    text.extend_from_slice(words.as_bytes());
    text.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// The callback for each event. If it fails, the format adds the event's position to the error.
pub type Visit<'a> = &'a mut dyn FnMut(Event) -> Result<()>;

/// The clocks that a program can stamp events with, the commonest first.
pub const ANY_CLOCK: &[Clock] = &[
    Clock::Monotonic,
    Clock::Realtime,
    Clock::Boottime,
    Clock::MonotonicRaw,
    Clock::Perf,
    Clock::Tai,
    Clock::Counter,
];

/// The name of a format, and the clocks and unit to try for stamps that do not state their own.
#[derive(Clone, Copy, Debug)]
pub struct FormatInfo {
    pub name: &'static str,
    /// The clock that the file names or its tool always uses, and a phrase that tells the user why.
    pub usual: Option<(Clock, &'static str)>,
    /// The clocks to try if there is no usual clock, or if that one does not fit.
    pub clocks: &'static [Clock],
    /// The unit of the stamps, or `None` if it could be any. For the counter, ticks are tried too.
    pub unit: Option<TimeUnit>,
}

impl FormatInfo {
    /// Describes the output of a tool that uses the wall clock. A retimed copy may be on another
    /// clock.
    pub const fn of_wall_clock(name: &'static str, unit: TimeUnit) -> Self {
        Self {
            name,
            usual: Some((Clock::Realtime, "the usual clock of such a file")),
            clocks: &[
                Clock::Monotonic,
                Clock::Boottime,
                Clock::MonotonicRaw,
                Clock::Perf,
                Clock::Counter,
            ],
            unit: Some(unit),
        }
    }

    /// Whether the format is binary. Only binary formats have nanoseconds as their fixed unit.
    pub fn is_binary(self) -> bool {
        self.unit == Some(TimeUnit::Nanoseconds)
    }

    /// Describes a program's own log, which can be on any clock and in any unit.
    pub const fn of_log(name: &'static str) -> Self {
        Self {
            name,
            usual: None,
            clocks: ANY_CLOCK,
            unit: None,
        }
    }
}

/// Whether a trace's content, apart from the range of its stamps, shows it to be from the recorded
/// boot.
pub enum BootMatch {
    Unknown,
    SameBoot,
    /// The text tells the user what shows that the boot is another.
    OtherBoot(String),
}

/// A kind of trace: how to list its events, and how to copy it with other timestamps.
pub trait Format: Send + Sync {
    fn info(&self) -> FormatInfo;

    /// Calls `visit` for each event, in the order of the file.
    fn events(&self, source: &Source, visit: Visit) -> Result<Remainder>;

    /// Like [`Self::events`], for a caller that wants only the stamps. The events may have no text.
    fn stamps(&self, source: &Source, visit: Visit) -> Result<Remainder> {
        self.events(source, visit)
    }

    /// The extensions that a copy's name may have, the most usual first.
    fn extensions(&self) -> &'static [&'static str];

    /// Copies the trace to `sink`, with each stamp converted by `timing`.
    fn rewrite(&self, source: &Source, timing: &mut Timing, sink: &mut dyn Write) -> Result<()>;

    /// Says whether the error of a converted stamp can be bounded, only estimated, or neither.
    fn claim(&self) -> Claim {
        Claim::Bound
    }

    /// If the tool did not read its clock for each event, but drew a straight line through the
    /// counter between two readings, returns the times that the line spans.
    fn chord(&self) -> Option<Interval<Nanos>> {
        None
    }

    /// Whether this is a kernel log. Such a log goes back to the boot, so a line that cannot be
    /// converted is counted and does not fail the whole trace.
    fn is_kernel_log(&self) -> bool {
        false
    }

    /// Tells the user what was assumed in reading this trace, such as its year, in a clause each.
    fn assumptions(&self) -> Vec<String> {
        Vec::new()
    }

    /// Whether the stamps are dates or times of day in text, to which a format, a zone and a year can apply.
    fn reads_dates(&self) -> bool {
        false
    }

    /// Whether a year or a day was supplied for the stamps.
    fn lacks_year_or_day(&self) -> bool {
        false
    }

    /// Whether, by the custom of such files, a number that can be a date is one.
    fn numbers_are_dates(&self) -> bool {
        false
    }

    /// The names of the fields that look like further stamps, and that a copy leaves as they are.
    fn other_times(&self) -> &[String] {
        &[]
    }

    /// Says how to draw an event, whose stamp is in `unit`.
    fn mark(&self, event: &Event, _unit: TimeUnit) -> Mark {
        Mark::of_tracer(event, None)
    }

    fn as_capture(&self) -> Option<&Capture> {
        None
    }

    /// If this is the trace of a rank of a distributed job, returns its part in that, and the time that its times count from.
    fn as_rank(&self) -> Option<(&Rank, i128)> {
        None
    }

    /// Whether the events are packets, which a network card may have stamped with a clock of its own.
    fn has_packets(&self) -> bool {
        self.as_capture().is_some()
    }

    /// Whether a date can stand in the place of a stamp.
    fn can_hold_dates(&self) -> bool {
        false
    }

    /// Returns a second possible clock for the stamps that state one, if that depends on the
    /// version of the tool that wrote the trace.
    fn alternative_clock(&self) -> Option<Clock> {
        None
    }

    /// Finds an offset in `bytes`, which come from the middle of the trace, at which the trace can
    /// be split. Reading the two halves separately must give the same events and the same copy as
    /// reading the whole.
    fn cut(&self, _bytes: &[u8]) -> Option<usize> {
        None
    }

    /// Compares the trace's content with the recording, to tell whether both are of one boot.
    fn boot_match(&self, _source: &Source, _evidence: &Evidence) -> Result<BootMatch> {
        Ok(BootMatch::Unknown)
    }

    /// Adds to `archive` the events that Perfetto's own importers can read. Returns whether those
    /// are all the events.
    fn import(
        &self,
        _source: &Source,
        _timing: &mut Timing,
        _archive: &mut Archive,
    ) -> Result<bool> {
        Ok(false)
    }
}
