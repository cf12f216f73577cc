//! Which events of a merge are wanted: those in a range of times, and those whose text matches a pattern.

use std::ops::RangeInclusive;

use regex::bytes::Regex;

use super::lines::colour::uncoloured;

#[derive(Clone, Debug)]
pub struct Selection {
    /// The range on the timeline's clock, in nanoseconds or ticks.
    pub on_timeline: RangeInclusive<i128>,
    /// The range on the wall clock, if it was given as dates. A stamp on that clock is judged before it is
    /// converted, since a log may go back to boots of which nothing is known.
    pub on_wall_clock: Option<RangeInclusive<i128>>,
    pub pattern: Option<Regex>,
}

/// Whether an event may lie in `range`. A log cuts its times down, so a line in whole seconds may belong to a range
/// that begins later in that second.
#[inline]
pub fn meets(range: &RangeInclusive<i128>, time: i128, resolution_ns: u64) -> bool {
    time <= *range.end() && time + i128::from(resolution_ns.saturating_sub(1)) >= *range.start()
}

impl Selection {
    #[inline]
    pub fn matches(&self, text: &[u8]) -> bool {
        (self.pattern.as_ref()).is_none_or(|pattern| pattern.is_match(&uncoloured(text)))
    }
}
