//! Tells whether events that were matched by their order or their payloads alone could fit as well by chance.
//!
//! Two different windows of a regular job would, and so would the numbered datagrams of two runs of a program.
//!
//! A *decoy* matches each event with the one that is some places later, going round at the end, and so is wrong. A *break*
//! is a point at which the shift between the clocks has to jump, to keep to the limits. If the windows overlap, a near decoy
//! is the true match, and has no more breaks than this one. If they do not, this one is like a distant decoy.

use super::{Precedence, line::Limit};
use crate::base::{
    Nanos,
    limits::traces::{BREAKS_BY_CHANCE, FARTHEST_DECOY},
};

/// Whether the match does not stand out from its decoys, where the clocks' rates may differ by the share `drift`.
pub fn may_be_chance(precedences: &[Precedence], drift: f64) -> bool {
    let mut limits: Vec<Limit> = precedences.iter().map(|own| own.limit(1)).collect();
    limits.sort_unstable_by_key(|own| own.place);
    // The other clock's times, for the upper limits and for the lower ones.
    let others = [false, true].map(|is_lower| {
        let of_side = limits.iter().filter(|own| own.is_lower == is_lower);
        (of_side.map(|own| own.at.plus(own.shift))).collect::<Vec<Nanos>>()
    });
    let count = others[0].len().min(others[1].len());
    let breaks = |distance: usize, is_back: bool, most: usize| {
        let mut later = others.each_ref().map(|all| {
            let (passed, rest) = all.split_at(if is_back {
                all.len() - distance
            } else {
                distance
            });
            rest.iter().chain(passed)
        });
        let mismatched = limits.iter().map_while(|own| {
            let shift = later[usize::from(own.is_lower)].next()?.since(own.at);
            Some(Limit { shift, ..*own })
        });
        breaks_in(mismatched, drift).take(most).count()
    };
    // A job repeats itself after some number of events that is not known, so every distance is tried.
    let own = breaks(0, false, usize::MAX);
    let farthest = (count / 2).min(FARTHEST_DECOY);
    let (near, distant) = (own + 1, 2 * own + BREAKS_BY_CHANCE);
    let is_worse = |distance: usize| {
        let is_near = 2 * distance <= farthest;
        let needed = if is_near { near } else { distant };
        // Going round makes one break.
        [false, true]
            .iter()
            .all(|&is_back| breaks(distance, is_back, needed + 1) > needed)
    };
    farthest == 0 || !(1..=farthest).all(is_worse)
}

/// Returns the limits that no shift can reach from those since the last such limit, if it changes by `drift` at most.
fn breaks_in(limits: impl Iterator<Item = Limit>, drift: f64) -> impl Iterator<Item = Limit> {
    // How far below and above the previous limit the shift may then have been, in ns.
    let (mut previous, mut room) = (None::<Limit>, [f64::INFINITY; 2]);
    limits.filter(move |limit| {
        let earlier = previous.replace(*limit).unwrap_or(*limit);
        let drifted_ns = drift * limit.at.since(earlier.at).abs().as_f64();
        let risen_ns = (limit.shift - earlier.shift).as_f64();
        room = [
            room[0] + drifted_ns + risen_ns,
            room[1] + drifted_ns - risen_ns,
        ];
        let (closed, open) = (usize::from(!limit.is_lower), usize::from(limit.is_lower));
        let is_break = room[open] < 0.0;
        if is_break {
            room = [f64::INFINITY; 2];
        }
        room[closed] = room[closed].min(0.0);
        is_break
    })
}
