//! What every kind of trace can do.

use std::{fmt, io::Write, ops::Range};

use super::{perfetto::Archive, source::Source, stamp::Stamp, timing::Timing};
use crate::{
    base::{Clock, Result, TimeUnit},
    conversion::Claim,
    evidence::Evidence,
};

/// The most that one event may take, with its call chain, payload or arguments.
pub const MAX_EVENT_BYTES: usize = 16 << 20;

/// Where in a trace something is, after any gzip has been undone.
#[derive(Clone, Copy, Debug)]
pub enum Position {
    Line(u64),
    Byte(u64),
    /// Counted from one.
    Packet {
        number: u64,
        byte: u64,
    },
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(line) => write!(f, "line {line}"),
            Self::Byte(byte) => write!(f, "byte {byte}"),
            Self::Packet { number, byte } => write!(f, "packet {number}, at byte {byte}"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Event<'a> {
    pub stamp: Stamp,
    /// Its lines as they are, or words for a binary event.
    pub text: &'a [u8],
    /// Where in the text the stamp is. Empty if it is not there.
    pub place: Range<usize>,
}

impl<'a> Event<'a> {
    pub fn described(stamp: Stamp, text: &'a [u8]) -> Self {
        Self {
            stamp,
            text,
            place: 0..0,
        }
    }

    /// What follows the stamp and the marks that end it.
    pub fn body(&self) -> &'a [u8] {
        let rest = &self.text[self.place.end..];
        let is_mark = |byte: &&u8| b":],;|\" \t".contains(byte);
        &rest[rest.iter().take_while(is_mark).count()..]
    }
}

/// A format adds the event's position to any error of this.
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

/// How a format's stamps are to be read, where they do not say it themselves.
#[derive(Clone, Copy, Debug)]
pub struct FormatInfo {
    pub name: &'static str,
    /// The clock that the file names or its tool always uses, and a phrase that says so.
    pub usual: Option<(Clock, &'static str)>,
    /// The clocks that it can be on otherwise.
    pub clocks: &'static [Clock],
    /// `None` if it could be any. Ticks are always tried in their own unit too.
    pub unit: Option<TimeUnit>,
}

impl FormatInfo {
    /// Those of a tool that stamps by the wall clock. A retimed copy may be on another.
    pub const fn of_wall_clock(name: &'static str, unit: TimeUnit) -> Self {
        Self {
            name,
            usual: Some((Clock::Realtime, "as its tool always is")),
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

    /// No text format has its times in whole nanoseconds.
    pub fn is_binary(self) -> bool {
        self.unit == Some(TimeUnit::Nanoseconds)
    }

    /// Those of a program's own log.
    pub const fn of_log(name: &'static str) -> Self {
        Self {
            name,
            usual: None,
            clocks: ANY_CLOCK,
            unit: None,
        }
    }
}

/// What a trace shows of the boot that it is from, apart from the range of its stamps.
pub enum BootMatch {
    Unknown,
    SameBoot,
    /// With the sign of it.
    OtherBoot(String),
}

/// What a text has besides its events.
#[derive(Clone, Copy, Debug, Default)]
pub struct Remainder {
    /// The lines that are no event, no part of one and none of the format's own headings.
    pub other_lines: u64,
    /// Its last line has no line ending. An editor may save it so, or it may be cut off.
    pub is_unended: bool,
}

pub trait Format: Send + Sync {
    fn info(&self) -> FormatInfo;

    /// In the order of the file.
    fn events(&self, source: &Source, visit: Visit) -> Result<Remainder>;

    fn rewrite(&self, source: &Source, timing: &mut Timing, sink: &mut dyn Write) -> Result<()>;

    /// The most that can be claimed for its stamps.
    fn claim(&self) -> Claim {
        Claim::Bound
    }

    /// Whether its lines tell of the machine's past, and some may be of a time that nothing tells.
    fn is_kernel_log(&self) -> bool {
        false
    }

    /// Whether a date can stand in the place of a stamp.
    fn can_hold_dates(&self) -> bool {
        false
    }

    /// The clock that the stamps which name theirs are on instead, if another version of its tool wrote it.
    fn rival_clock(&self) -> Option<Clock> {
        None
    }

    /// A place in some bytes from the middle of the trace, such that what comes before and what
    /// comes after can be read apart, with the same events and the same copy as the whole.
    fn cut(&self, _bytes: &[u8]) -> Option<usize> {
        None
    }

    fn boot_match(&self, _source: &Source, _evidence: &Evidence) -> Result<BootMatch> {
        Ok(BootMatch::Unknown)
    }

    /// Adds what one of Perfetto's own importers can read. Returns whether that is every event.
    fn import(
        &self,
        _source: &Source,
        _timing: &mut Timing,
        _archive: &mut Archive,
    ) -> Result<bool> {
        Ok(false)
    }
}
