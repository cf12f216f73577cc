//! What a server said of itself and when, by which two servers of one name can be told apart.

use crate::{
    base::{Interval, Nanos, time::MILLISECOND},
    evidence::caps::note,
    recording::observation::Reply,
};

/// Values in the order in which they were seen, each with when that was on the server's own clock.
#[derive(Clone, Debug, Default)]
struct Sightings<T>(Vec<(T, Interval<Nanos>)>);

impl<T: Copy + PartialEq> Sightings<T> {
    fn push(&mut self, value: T, time: Nanos) {
        match self.0.last_mut() {
            Some((known, seen)) if *known == value && seen.max <= time => seen.max = time,
            _ => note(&mut self.0, (value, Interval::exactly(time))),
        }
    }

    fn values(&self) -> impl Iterator<Item = T> {
        self.0.iter().map(|(value, _)| *value)
    }

    /// Whether most of what both saw at the same time is equal. `None` if they saw nothing so.
    fn agree(&self, other: &Self) -> Option<bool> {
        let (mut equal, mut unequal) = (0, 0);
        for (value, seen) in &self.0 {
            for (theirs, _) in other.0.iter().filter(|(_, own)| own.overlaps(*seen)) {
                if value == theirs {
                    equal += 1;
                } else {
                    unequal += 1;
                }
            }
        }
        (equal + unequal > 0).then_some(equal >= unequal)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Marks {
    /// Its stratum, precision and source.
    descriptions: Sightings<(u8, i8, u8)>,
    updates: Sightings<Nanos>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Likeness {
    /// Both recordings were told of one correction, at a time that is no round one.
    Same,
    Unknown,
    /// With what differs, as a phrase.
    Different(&'static str),
}

impl Marks {
    pub fn push(&mut self, reply: &Reply) {
        let (state, time) = (reply.state, reply.server_received);
        self.descriptions
            .push((state.stratum, state.precision, state.source), time);
        // Two servers that state no such time have nothing in common by that.
        if state.updated != Nanos::default() {
            self.updates.push(state.updated, time);
        }
    }

    pub fn likeness(&self, other: &Self) -> Likeness {
        if self.descriptions.agree(&other.descriptions) == Some(false) {
            return Likeness::Different("strata, sources or precisions");
        }
        if self.updates.agree(&other.updates) == Some(false) {
            return Likeness::Different("times of their last correction");
        }
        let is_theirs_too = |updated| other.updates.values().any(|theirs| theirs == updated);
        let mut distinctive = self.updates.values().filter(|&own| is_distinctive(own));
        if distinctive.any(is_theirs_too) {
            Likeness::Same
        } else {
            Likeness::Unknown
        }
    }
}

/// Whether another server is unlikely to state the same time of its last correction. Servers that
/// follow a pulse each second, or that count in milliseconds, state the same round times. A round
/// time may come out a nanosecond early from NTP's binary fraction.
fn is_distinctive(updated: Nanos) -> bool {
    (1..MILLISECOND - 1).contains(&updated.0.rem_euclid(MILLISECOND))
}
