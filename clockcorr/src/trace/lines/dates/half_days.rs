//! Notices a log that counts twelve hours and has no AM or PM, as Java writes with `hh` in place of `HH`.
//!
//! Its hours are all from 1 to 12, and it is in order except where it seems to turn back by most of half a day.

use jiff::{SignedDuration, civil};

use super::calendar::{Day, OUT_OF_ORDER};
use crate::base::{Result, error::TraceError};

/// After a larger turn, a line would be nearer to the one before it if it were twelve hours later.
pub const QUARTER_DAY: SignedDuration = SignedDuration::from_hours(6);

#[derive(Clone, Default)]
pub struct HalfDays {
    /// An hour of the log or its order has shown that this is not such a log, or the user has said so.
    pub is_ruled_out: bool,
    previous: Option<(Day, civil::Time)>,
    /// The times before and after the first turn.
    turn: Option<[civil::Time; 2]>,
}

impl HalfDays {
    /// Takes the next line's day and time, as they are written.
    pub fn push(&mut self, day: Day, time: civil::Time, is_newest_first: bool) {
        self.is_ruled_out |= !(1..=12).contains(&time.hour());
        // A turn upsets the caller's count of which way the log runs.
        let is_newest_first = self.turn.map_or(is_newest_first, |[from, to]| to > from);
        let previous = self.previous.replace((day, time));
        if let Some((_, before)) = previous.filter(|(earlier, _)| *earlier == day) {
            let back = before.duration_since(time) * if is_newest_first { -1 } else { 1 };
            if back > QUARTER_DAY {
                self.turn.get_or_insert([before, time]);
            } else {
                self.is_ruled_out |= back > OUT_OF_ORDER;
            }
        }
    }

    /// Fails if the lines so far look like such a log, whose times are in this `format`.
    pub fn ensure_whole_days(&self, format: String) -> Result<()> {
        match self.turn.filter(|_| !self.is_ruled_out) {
            Some(turn) => {
                let [from, to] = turn.map(|time| time.to_string());
                Err(TraceError::HalfDays { from, to, format }.into())
            }
            None => Ok(()),
        }
    }
}
