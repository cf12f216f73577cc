//! A trace's timestamps (stamps), grouped by the clock that the file states for them.
//!
//! Most traces have one group. A journal has two, as the kernel's lines are on a clock of their
//! own. A *reading* is a clock and a unit in which the numbers of a group can be read.

use super::stamp::Number;
use crate::base::{Span, TimeScale, TimeUnit};

/// The range of all stamps for which the file states the same clock and unit, or states none.
#[derive(Clone, Copy, Debug)]
pub struct Group {
    /// The clock and unit that the file states, if it does.
    pub reading: Option<TimeScale>,
    pub least: Number,
    pub greatest: Number,
    /// The most decimal places that any stamp of the group has.
    pub decimals: i8,
    /// What the user adds to each stamp.
    pub offset: Span,
}

impl Group {
    /// The least and the greatest stamp in nanoseconds or ticks, if they are in `unit`.
    pub fn range(&self, unit: TimeUnit) -> (i128, i128) {
        let value = |number: Number| number.value(unit) + i128::from(self.offset.0);
        (value(self.least), value(self.greatest))
    }
}

/// The clock and unit that were chosen for one group.
#[derive(Clone, Debug)]
pub struct Decision {
    pub group: Group,
    /// The first reading is the chosen one. The others are possible too, so each error bound is
    /// widened to cover them.
    pub readings: Vec<TimeScale>,
    /// Why it was chosen, as a phrase for the user, such as "as the file says".
    pub reason: String,
}
