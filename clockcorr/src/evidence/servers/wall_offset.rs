//! Finds how far the wall clock is from an NTP server's clock at the end of a recording.

use std::collections::VecDeque;

use super::brackets::Bracket;
use crate::base::{Interval, Nanos, Span};

/// REALTIME minus the server's clock, at one exchange.
#[derive(Clone, Copy, Debug)]
pub struct WallOffset {
    pub at: Nanos,
    pub offset: Interval<Span>,
}

impl WallOffset {
    /// The offset at the narrowest exchange that no later one contradicts, as one may if the wall
    /// clock drifts or is slewed.
    pub(super) fn latest(recent: &VecDeque<Bracket>, resolution: Span) -> Option<Self> {
        let offset_of = |bracket: &Bracket| bracket.wall_offset.widen(resolution);
        let mut narrowest = recent.front()?;
        for bracket in recent {
            let (old, new) = (offset_of(narrowest), offset_of(bracket));
            if !old.overlaps(new) || new.width() <= old.width() {
                narrowest = bracket;
            }
        }
        let mut offset = offset_of(narrowest);
        offset.min = offset.min - hidden_step(narrowest, recent);
        Some(Self {
            at: narrowest.sample.at,
            offset,
        })
    }
}

/// The most that the server can have stepped forward while it held this request. Such a step
/// passes for time that the path did not take, so it makes the exchange look narrow. The hold is
/// then unusually long, and the exchanges that began afterwards allow a lower offset.
fn hidden_step(bracket: &Bracket, recent: &VecDeque<Bracket>) -> Span {
    let shortest_hold = recent.iter().map(|other| other.hold).min();
    let by_hold = bracket.hold - shortest_hold.unwrap_or(bracket.hold);
    let later = recent
        .iter()
        .filter(|other| other.sent >= bracket.sample.counter);
    match later.map(|other| other.wall_offset.min).max() {
        Some(least) => (bracket.wall_offset.min - least).clamp(Span::ZERO, by_hold),
        None => by_hold,
    }
}
