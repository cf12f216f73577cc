//! What is counted while a trace's timestamps are converted, for the summary that the user gets.

use crate::conversion::{Placement, Routed, Widest};

/// How many events were converted in each less certain way, and the largest errors.
#[derive(Clone, Copy, Debug, Default)]
pub struct ConversionCounts {
    /// Events outside the sampled range.
    pub extrapolated: u64,
    /// Events where samples are missing or no fitted line holds, so the samples on each side are used.
    pub interpolated: u64,
    /// Events that were placed by the system's logs, and not by samples.
    pub logged: u64,
    /// Events that may be on either side of a jump, a step or a suspend.
    pub at_break: u64,
    /// Lines of a kernel log that got no time, because a break separates them from all evidence.
    pub cut_off: u64,
    /// Events that a selection left out. They are in no other count.
    pub unselected: u64,
    /// Times that are no event's, such as a process's start, and that a copy lacks since they cannot be converted.
    pub dropped_times: u64,
    /// The largest error bound and the largest estimated error.
    pub widest: Widest,
    /// The most that rounding for the output has moved a result.
    pub rounding_ns: u64,
}

impl ConversionCounts {
    /// Counts a result, in at most one of the counters.
    #[inline]
    pub fn count(&mut self, routed: Routed) {
        self.widest.add(routed.accuracy());
        match routed.placement {
            Placement::AtBreak => self.at_break += 1,
            Placement::Logs => self.logged += 1,
            Placement::Samples if routed.extrapolated => self.extrapolated += 1,
            Placement::Samples => self.interpolated += u64::from(routed.interpolated),
        }
    }

    pub fn add(&mut self, other: Self) {
        self.extrapolated += other.extrapolated;
        self.interpolated += other.interpolated;
        self.logged += other.logged;
        self.at_break += other.at_break;
        self.cut_off += other.cut_off;
        self.unselected += other.unselected;
        self.dropped_times += other.dropped_times;
        self.widest.merge(other.widest);
        self.rounding_ns = self.rounding_ns.max(other.rounding_ns);
    }
}
