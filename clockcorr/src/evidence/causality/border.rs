//! Where one stretch of limits ends and the next begins. A clock stepped or changed its rate somewhere between the last
//! limit that only the earlier line keeps to and the first that only the later does, so both lines may hold in between.

use std::ops::Range;

use super::line::Limit;
use crate::{
    base::{
        Span,
        limits::{HOLE_PERIODS, traces::SMALLEST_STEP},
    },
    conversion::AlignedStretch,
};

pub struct Border {
    /// The indices of the last limit that is surely of the earlier stretch, and of the first that is surely of the later.
    sure: [usize; 2],
    /// The index of the first limit after a step, if one stands out. The limits beyond it are far from a stretch's line
    /// even if they keep to it, and would only blur it.
    pub step_at: Option<usize>,
    /// The longest that the time between the two sure limits can plausibly be.
    longest: Span,
    /// The usual round trip, among all the limits.
    round_trip: Span,
}

impl Border {
    /// Returns the border after each of the `ranges` of limits but the last.
    pub fn all(limits: &[Limit], ranges: &[Range<usize>]) -> Vec<Self> {
        if ranges.len() < 2 {
            return Vec::new();
        }
        let change = |one: &Limit, next: &Limit| next.shift - one.shift;
        let (mut round_trips, mut longest_pause) = (vec![Span::ZERO], Span::ZERO);
        for [one, next] in limits.array_windows() {
            if one.is_lower != next.is_lower {
                round_trips.push(change(one, next).abs());
            }
            // A step lengthens a pause on only one of the clocks.
            longest_pause =
                longest_pause.max(next.at.since(one.at) + change(one, next).min(Span::ZERO));
        }
        let middle = round_trips.len() / 2;
        let round_trip = *round_trips.select_nth_unstable(middle).1;
        let least_step = SMALLEST_STEP.max(round_trip * HOLE_PERIODS);
        let border = |[before, after]: &[Range<usize>; 2]| {
            // A lone limit that is in neither stretch is passed over.
            let sure = [after.start.min(before.end) - 1, before.end.max(after.start)];
            let jumps = (sure[0] + 1..=sure[1])
                .map(|index| (change(&limits[index - 1], &limits[index]).abs(), index));
            let pauses = i64::try_from(sure[1] - sure[0]).unwrap_or(0) + HOLE_PERIODS;
            Self {
                sure,
                step_at: jumps
                    .max()
                    .filter(|(size, _)| *size > least_step)
                    .map(|(_, index)| index),
                longest: longest_pause * pauses,
                round_trip,
            }
        };
        ranges.array_windows().map(border).collect()
    }

    /// Extends the stretches on both sides to all times and places at which their lines may hold. Returns whether the
    /// lines miss each other, as at a step.
    pub fn extend(&self, [earlier, later]: [&mut AlignedStretch; 2], limits: &[Limit]) -> bool {
        let [last, first] = self.sure.map(|index| &limits[index]);
        // The other clock may have stepped while one of those two packets was on its way.
        let [last_delay, first_delay] =
            [(last, &*earlier), (first, &*later)].map(|(limit, stretch)| {
                let slack = (limit.shift - stretch.shift_at(limit.at)).abs();
                self.round_trip
                    .max(slack + Span::rounded(stretch.error_at(limit.at)))
            });
        // The time between them is measured by whichever clock did not step. If the other clock makes it implausibly
        // long, that is the one that did.
        let by_own = first.at.since(last.at);
        let by_other = by_own + (first.shift - last.shift);
        let is_plausible = by_own <= Span::ZERO || by_other <= self.longest;
        let between = if is_plausible {
            by_own.max(by_other + last_delay + first_delay)
        } else {
            by_own
        };
        earlier.reach.max = earlier.reach.max.max(last.at.plus(between + first_delay));
        later.reach.min = later.reach.min.min(first.at.plus(-(between + last_delay)));

        let is_beyond =
            |sure: &Limit, delay: Span, limit: &Limit| limit.at.since(sure.at).abs() > delay;
        let (before, after) = (&limits[..self.sure[0]], &limits[self.sure[1]..]);
        let end = after.iter().find(|own| is_beyond(first, first_delay, own));
        let start = before.iter().rfind(|own| is_beyond(last, last_delay, own));
        let end = end.map_or(after[after.len() - 1].place, |own| own.place - 1);
        let start = start
            .map_or(0, |own| own.place + 1)
            .max(*earlier.places.start());
        earlier.places = *earlier.places.start()..=end;
        later.places = start..=*later.places.end();
        [last, first]
            .iter()
            .all(|own| (later.shift_at(own.at) - earlier.shift_at(own.at)).abs() > SMALLEST_STEP)
    }
}
