//! Finds the events of a timeline whose order is not known, since their errors overlap.
//!
//! Of two such events, at least one is marked. Usually that is the later one. But an event with a far wider error
//! than others, such as a log's line in whole seconds, bears the mark itself, and the finer events near it do not.

/// An event is coarse if its error is more than this many times the narrowest so far.
const COARSE: i128 = 100;

pub struct Overlaps {
    narrowest: i128,
    /// The latest time that any event so far may have had, and the same without the coarse events.
    reach: i128,
    fine_reach: i128,
    /// The time and the error of the last event, which is not yet in `fine_reach`.
    last: Option<(i128, i128)>,
}

impl Default for Overlaps {
    fn default() -> Self {
        Self {
            narrowest: u64::MAX.into(),
            reach: i128::MIN,
            fine_reach: i128::MIN,
            last: None,
        }
    }
}

impl Overlaps {
    /// Takes the next event, whose `error` may be unknown. Returns whether to mark the event before it, and whether
    /// to mark this one.
    #[inline]
    pub fn push(&mut self, time: i128, error: Option<i128>) -> (bool, bool) {
        self.narrowest = self.narrowest.min(error.unwrap_or(self.narrowest));
        let is_coarse = |error: i128| error > COARSE * self.narrowest.max(1);
        let (is_unknown, error) = (error.is_none(), error.unwrap_or(0));
        let last = self.last.replace((time, error));
        let mut marks_last = false;
        match last {
            Some((last_time, last_error)) if is_coarse(last_error) => {
                marks_last = time - error <= last_time + last_error;
            }
            Some((last_time, last_error)) => {
                self.fine_reach = self.fine_reach.max(last_time + last_error);
            }
            None => {}
        }
        let reach = if is_coarse(error) {
            self.reach
        } else {
            self.fine_reach
        };
        self.reach = self.reach.max(time + error);
        (
            marks_last,
            time - error <= reach || (is_unknown && last.is_some()),
        )
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn marks(events: &[(i128, i128)]) -> Vec<bool> {
        let (mut overlaps, mut marks) = (Overlaps::default(), Vec::<bool>::new());
        for &(time, error) in events {
            let (marks_last, is_marked) = overlaps.push(time, Some(error));
            if let Some(last) = marks.last_mut() {
                *last |= marks_last;
            }
            marks.push(is_marked);
        }
        marks
    }

    #[test]
    fn a_coarse_event_bears_the_mark_for_the_fine_ones_after_it() {
        let events = [
            (0, 1000),
            (10, 1),
            (20, 1),
            (21, 1),
            (5000, 1000),
            (9000, 1),
        ];
        assert_eq!(marks(&events), [true, false, false, true, false, false]);
    }

    proptest! {
        #[test]
        fn the_events_without_a_mark_are_in_a_known_order(
            steps in prop::collection::vec((0..3000i128, prop::sample::select(&[0, 1, 30, 200, 5000][..])), 0..12),
        ) {
            let mut time = 0;
            let events: Vec<_> = steps.iter().map(|&(step, error)| (*{ time += step; &time }, error)).collect();
            let marks = marks(&events);
            let overlap = |a: usize, b: usize| (events[a].0 - events[b].0).abs() <= events[a].1 + events[b].1;
            for own in 0..events.len() {
                let mut others = (0..events.len()).filter(|&other| other != own && overlap(own, other));
                let is_right = if marks[own] { others.next().is_some() } else { others.all(|other| marks[other]) };
                prop_assert!(is_right, "{own} of {events:?}");
            }
        }
    }
}
