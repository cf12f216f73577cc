//! Checks what is supplied for a log's dates against a *witness*: a number of seconds since 1970 that its lines have
//! beside their dates, and that keeps step with them.
//!
//! The witness gives the year or the day. It does not give the zone, since the number could as well be a deadline that is
//! always an hour later. So if the two differ by hours, the user is asked.

use jiff::{Timestamp, fmt::strtime::BrokenDownTime};

use super::{Dates, Spot, offset_text};
use crate::base::{
    Interval, Nanos, decimal,
    error::TraceError,
    time::{EARLIEST_DATE, SECOND},
};

/// Any two zones differ by a multiple of the first of these, and by no more than the second, in seconds.
const ZONE_STEP: i64 = 15 * 60;
const ZONES_APART: i64 = 26 * 3600;

/// Returns the first number in `line` that is its time in some zone, to a second. It is in seconds.
fn number_in(line: &[u8], time: &BrokenDownTime) -> Option<i64> {
    let in_hour = i64::from(time.minute()?) * 60 + i64::from(time.second()?);
    let words = line.split(|byte| !byte.is_ascii_alphanumeric());
    let mut numbers = words
        .filter(|word| matches!(word.len(), 10 | 13 | 16 | 19))
        .filter(|word| word.iter().all(u8::is_ascii_digit))
        .filter_map(|word| i64::try_from(decimal::leading_integer(&word[..10])?.0).ok());
    numbers.find(|seconds| {
        (EARLIEST_DATE.0 / SECOND..i64::from(u32::MAX)).contains(seconds)
            && (seconds - in_hour + 1).rem_euclid(ZONE_STEP) <= 2
    })
}

impl Dates {
    /// Consults the witness, if most of the log's first `spots` have one.
    pub(super) fn consult_witness<'a>(&mut self, spots: &[Spot<'a>], is_zone_given: bool) {
        let witness_of = |&(line, at): &Spot<'a>| {
            Some((
                (line, at),
                number_in(line, &self.format.parse(line, at)?.0)?,
            ))
        };
        let found: Vec<(Spot, i64)> = spots.iter().filter_map(witness_of).collect();
        let Some(&((line, at), number)) = found.first().filter(|_| 2 * found.len() > spots.len())
        else {
            return;
        };
        let mut by_witness = self.clone();
        by_witness.calendar.near = Some(Interval::exactly(Nanos(number * SECOND)));
        let Some(moment) = by_witness.moment_at(line, at) else {
            return;
        };
        let ahead = moment.as_second() - number;
        if ahead.abs() > ZONES_APART {
            return;
        }
        *self = by_witness;
        if ahead.abs() > 1 && !is_zone_given && !self.has_own_zone() {
            let taken = self.calendar.zone.to_offset(moment).seconds();
            self.contradiction = Some((number, i64::from(taken) + ahead));
        }
    }

    /// Fails if the witness contradicts the zone that was taken.
    pub(super) fn ensure_not_contradicted(&self) -> Result<(), TraceError> {
        self.contradiction.map_or(Ok(()), |(number, east)| {
            let offset = offset_text((east + ZONE_STEP / 2).div_euclid(ZONE_STEP) * ZONE_STEP);
            Err(TraceError::OtherZone { number, offset })
        })
    }

    /// Reads one time as if it were the log's first.
    pub(super) fn moment_at(&self, line: &[u8], at: usize) -> Option<Timestamp> {
        let (_, stamp) = self.clone().read(line, at).ok()??;
        Timestamp::from_nanosecond(stamp.number.billionths()).ok()
    }
}
