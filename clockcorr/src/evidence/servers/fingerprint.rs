//! Keeps what an NTP server said about itself, and when. Comparing that between two recordings
//! shows whether a name stood for the same server in both.

#[cfg(feature = "traces")]
use crate::base::time::MILLISECOND;
use crate::{
    base::{Interval, Nanos},
    evidence::caps::note,
    recording::observation::Reply,
};

/// Values in the order in which they were seen, each with when that was on the server's own clock.
#[derive(Clone, Debug, Default)]
struct SeenValues<T>(Vec<(T, Interval<Nanos>)>);

impl<T: Copy + PartialEq> SeenValues<T> {
    fn push(&mut self, value: T, time: Nanos) {
        match self.0.last_mut() {
            Some((known, seen)) if *known == value && seen.max <= time => seen.max = time,
            _ => note(&mut self.0, (value, Interval::exactly(time))),
        }
    }
}

#[cfg(feature = "traces")]
impl<T: Copy + PartialEq> SeenValues<T> {
    fn values(&self) -> impl Iterator<Item = T> {
        self.0.iter().map(|(value, _)| *value)
    }

    /// Whether at least half of the values that both saw at the same time are equal, or `None` if
    /// there are no such values.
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
pub struct Fingerprint {
    /// The server's stratum, precision and source.
    descriptions: SeenValues<(u8, i8, u8)>,
    /// The times of its last correction (NTP's reference timestamp).
    updates: SeenValues<Nanos>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[cfg(feature = "traces")]
pub enum ServerMatch {
    /// Both recordings saw the same time of a correction, and it is not a round time.
    Same,
    Unknown,
    /// The servers differ. The phrase says in what, for a message.
    Different(&'static str),
}

impl Fingerprint {
    pub fn push(&mut self, reply: &Reply) {
        let (state, time) = (reply.state, reply.server_received);
        self.descriptions
            .push((state.stratum, state.precision, state.source), time);
        // Zero means that the server states no such time, which is no sign of being the same
        // server.
        if state.updated != Nanos::default() {
            self.updates.push(state.updated, time);
        }
    }
}

#[cfg(feature = "traces")]
impl Fingerprint {
    pub fn compare(&self, other: &Self) -> ServerMatch {
        if self.descriptions.agree(&other.descriptions) == Some(false) {
            return ServerMatch::Different("strata, sources or precisions");
        }
        if self.updates.agree(&other.updates) == Some(false) {
            return ServerMatch::Different("times of their last correction");
        }
        let is_theirs_too = |updated| other.updates.values().any(|theirs| theirs == updated);
        let mut distinctive = self.updates.values().filter(|&own| is_distinctive(own));
        if distinctive.any(is_theirs_too) {
            ServerMatch::Same
        } else {
            ServerMatch::Unknown
        }
    }
}

/// Whether another server is unlikely to state the same time of its last correction. Servers that
/// follow a pulse each second, or that count in milliseconds, state the same round times. A round
/// time may come out a nanosecond early from NTP's binary fraction.
#[cfg(feature = "traces")]
fn is_distinctive(updated: Nanos) -> bool {
    (1..MILLISECOND - 1).contains(&updated.0.rem_euclid(MILLISECOND))
}
