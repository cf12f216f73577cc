//! The layout of the *page*, the shared memory through which a live model's writer reaches its readers.
//!
//! The page is an array of 64-bit words: a header, and a ring of *entries* under a sequence lock. Each
//! entry covers a range of counter values, and has a *line* for each system clock, which is a linear
//! conversion with an error bound. The format is stable: docs/page.md defines it, and
//! `include/clockcorr.h` reads it too.

pub mod file;
#[cfg(test)]
mod model_check;
#[cfg(feature = "cli")]
pub mod publishing;
pub mod reader;
pub mod writer;

use std::sync::atomic::{self, Ordering};

use crate::{
    base::{Clock, Nanos, Ticks},
    capture::sys::shared::Shared,
};

/// At ten entries a second, the ring holds over thirteen minutes.
const ENTRIES: usize = 8192;
const HEADER_WORDS: usize = 32;
const ENTRY_WORDS: usize = 32;
const LINE_WORDS: usize = 5;
const WORDS: usize = HEADER_WORDS + ENTRIES * ENTRY_WORDS;

const MAGIC: u64 = u64::from_ne_bytes(*b"clkcpage");
const VERSION: u64 = 1;

// Offsets in the header, in words.
const MAGIC_AT: usize = 0;
const VERSION_AT: usize = 1;
const BOOT_AT: usize = 2;
const SEQUENCE_AT: usize = 16;
/// While a bound is being changed, the checksum that its entry is about to get. Otherwise zero.
const NEXT_BOUNDS_CHECK_AT: usize = 24;

// Offsets in an entry, in words.
const START_AT: usize = 0;
const SAMPLED_AT: usize = 1;
const EXPIRES_AT: usize = 2;
const RUN_FIRST_AT: usize = 3;
const OLDEST_AT: usize = 4;
const REASON_AT: usize = 5;
/// See [`bounds_check`].
const BOUNDS_CHECK_AT: usize = 6;
const LINES_AT: usize = 7;

// Offsets in a line, in words.
const UNTIL_AT: usize = 0;
const BASE_AT: usize = 1;
const MULT_AT: usize = 2;
const BOUND_AT: usize = 3;
const CHECK_AT: usize = 4;

/// The value at [`BOUNDS_CHECK_AT`] if the publisher keeps no checksum of the bounds.
const UNCHECKED: u64 = 0;

/// The fractional bits of [`PageLine::mult`]. With 32, rounding costs about a nanosecond in a second.
pub const MULT_SHIFT: u32 = 32;
/// The fractional bits of [`Bound::growth`].
pub const GROWTH_SHIFT: u32 = 20;

pub type Page = Shared<WORDS>;

/// The memory of a page. The loom tests implement it too, with a shorter ring.
pub trait Memory {
    const ENTRIES: u64;

    /// Loads a word with relaxed ordering.
    fn load(&self, word: usize) -> u64;
    /// Stores a word with relaxed ordering.
    fn store(&self, word: usize, value: u64);
    fn fence(order: Ordering);

    /// The offset of an entry's first word. Entries are numbered in the order in which they were
    /// published.
    #[inline]
    #[expect(clippy::cast_possible_truncation, reason = "the ring is short")]
    fn entry_at(number: u64) -> usize {
        HEADER_WORDS + (number % Self::ENTRIES) as usize * ENTRY_WORDS
    }

    #[inline]
    fn line_at(number: u64, clock: SystemClock) -> usize {
        Self::entry_at(number) + LINES_AT + clock as usize * LINE_WORDS
    }

    /// The first entry that is still intact once `sequence` entries have been published. The one
    /// before it is the next to be overwritten.
    fn oldest_whole(sequence: u64) -> u64 {
        sequence.saturating_sub(Self::ENTRIES - 1)
    }
}

impl Memory for Page {
    const ENTRIES: u64 = ENTRIES as u64;

    #[inline]
    fn load(&self, word: usize) -> u64 {
        Shared::load(self, word)
    }

    fn store(&self, word: usize, value: u64) {
        Shared::store(self, word, value);
    }

    #[inline]
    fn fence(order: Ordering) {
        atomic::fence(order);
    }
}

/// The clocks of a page, in the order of an entry's lines.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum SystemClock {
    Realtime,
    Monotonic,
    Raw,
    Boottime,
    Tai,
}

impl SystemClock {
    pub const ALL: [Self; 5] = [
        Self::Realtime,
        Self::Monotonic,
        Self::Raw,
        Self::Boottime,
        Self::Tai,
    ];

    #[inline]
    pub fn of(clock: Clock) -> Option<Self> {
        match clock {
            Clock::Realtime => Some(Self::Realtime),
            Clock::Monotonic => Some(Self::Monotonic),
            Clock::MonotonicRaw => Some(Self::Raw),
            Clock::Boottime => Some(Self::Boottime),
            Clock::Tai => Some(Self::Tai),
            _ => None,
        }
    }
}

/// Why the values of an entry that lie beyond a line's end are refused.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Reason {
    Unmeasured = 0,
    Jump = 1,
    CpusOutOfStep = 2,
    CoarseClocksource = 3,
}

/// How far a line may be wrong. It is one word, so that it changes all at once.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Bound {
    pub ns: u32,
    /// The bound at `ticks` after the entry's start is `ns + ((ticks * growth) >> GROWTH_SHIFT)` ns.
    /// The growth is zero once the bound has been measured.
    pub growth: u32,
}

impl Bound {
    #[inline]
    #[expect(clippy::cast_possible_truncation, reason = "it splits the word")]
    fn from_word(word: u64) -> Self {
        Self {
            ns: word as u32,
            growth: (word >> 32) as u32,
        }
    }

    fn to_word(self) -> u64 {
        u64::from(self.growth) << 32 | u64::from(self.ns)
    }

    #[inline]
    fn after(self, ticks: u64) -> u64 {
        u64::from(self.ns) + (ticks.wrapping_mul(self.growth.into()) >> GROWTH_SHIFT)
    }
}

/// Converts the counter to one clock: `time = base + (((ticks - start) * mult) >> MULT_SHIFT)`, where
/// `start` is the entry's.
#[derive(Clone, Copy, Debug, Default)]
pub struct PageLine {
    /// The first counter value that it does not convert.
    pub until: Ticks,
    /// The time at the start.
    pub base: Nanos,
    pub mult: u64,
    pub bound: Bound,
}

impl PageLine {
    /// The time at so many ticks after the start.
    #[inline]
    pub fn after(&self, ticks: u64) -> Nanos {
        let passed = ticks.wrapping_mul(self.mult) >> MULT_SHIFT;
        Nanos(self.base.0.wrapping_add_unsigned(passed))
    }

    /// The line's checksum, which covers all that decides a time. `number` and `start` are the entry's.
    #[inline]
    fn check(&self, number: u64, start: Ticks) -> u64 {
        let place = number.wrapping_add(start.0);
        place
            .wrapping_add_signed(self.base.0)
            .wrapping_add(self.mult)
    }
}

/// The checksum of an entry's start and all its bounds.
/// Its bits are inverted, so that an entry of zeros is not [`UNCHECKED`].
#[inline]
fn bounds_check(start: Ticks, bounds: [u64; SystemClock::ALL.len()]) -> u64 {
    !bounds.into_iter().fold(start.0, u64::wrapping_add)
}

/// What one refresh publishes.
#[derive(Clone, Copy, Debug)]
pub struct PageEntry {
    /// The first counter value that the entry covers. It ends where the next entry of its run starts.
    pub start: Ticks,
    /// While this entry is the newest, the page is stale unless `sampled <= counter < expires`.
    pub sampled: Ticks,
    pub expires: Ticks,
    /// The first entry since the counter last jumped. Within such a run, the starts increase.
    pub run_first: u64,
    /// Entries before this one are withdrawn.
    pub oldest: u64,
    pub reason: Reason,
    pub lines: [PageLine; SystemClock::ALL.len()],
}
