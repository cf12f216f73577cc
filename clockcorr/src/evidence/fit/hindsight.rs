//! What only the whole recording can tell: which jumps were slews, and how far the clock may have
//! gone in holes and beyond the ends.

use super::{
    HOLE_PERIODS,
    breaks::{Break, Change},
    track::Tracked,
};
use crate::{
    base::{Interval, Nanos, Span, arithmetic::saturate},
    conversion::{Line, ROUNDING_NS, Segment, Support},
};

/// `tick` lets a daemon steer by up to a tenth.
pub const HARDEST_STEERING: f64 = 0.1;
/// Steering that is brief may be this many times harder than what was seen to last.
const BRIEF_PER_LASTING: f64 = 2.0;
/// This many slews that are more than wander, or jumps that steering could have made, show a daemon,
/// which may correct in short bursts.
const SIGNS_OF_A_HABIT: u64 = 3;
const BEYOND_WANDER_PPB: f64 = 3000.0;
/// In a hole, the clock may have run at any rate that it had within this many of the hole's lengths.
const HOLE_LENGTHS: f64 = 4.0;
/// The pieces at each end whose rates say how the clock may go on.
const PIECES_AT_AN_END: usize = 64;
/// With fewer lines than this, a change of rate was an event and not a habit.
const LINES_OF_A_HABIT: usize = 8;

/// By what share of its rate a clock may have been steered, unseen, in a time between two samples.
/// The second argument says whether there is reason to expect it, as in a hole.
pub type Steering<'a> = dyn Fn(Interval<Nanos>, bool) -> f64 + 'a;

/// A slew that starts and ends between two samples looks like a jump. It is told from one by what
/// the whole recording shows.
pub fn look_back(tracked: &mut Tracked, period: Span, steering: &Steering) {
    let summary = &mut tracked.summary;
    let by_habit = BRIEF_PER_LASTING * summary.rate_range;
    let may_be_slew = |found: &Break, is_hidden: bool| {
        let Change::Jump {
            ns, clock_step_ns, ..
        } = found.change
        else {
            return false;
        };
        let share = by_habit
            .min(HARDEST_STEERING)
            .max(steering(found.during, is_hidden));
        ns.abs() <= share * (clock_step_ns - ns)
    };
    let signs_of_steering = summary
        .breaks
        .listed
        .iter()
        .map(|found| match found.change {
            Change::Slew { ppb, count } if ppb.abs() > BEYOND_WANDER_PPB => count,
            _ => u64::from(may_be_slew(found, true)),
        });
    let is_habit = signs_of_steering.sum::<u64>() >= SIGNS_OF_A_HABIT;
    let is_slew = |found: &Break| {
        may_be_slew(
            found,
            is_habit || found.during.width() > period * HOLE_PERIODS,
        )
    };
    for found in &mut summary.breaks.listed {
        if let Change::Jump { ns, .. } = found.change
            && is_slew(found)
        {
            found.change = Change::BriefSlew { ns };
        }
    }
    for index in 1..summary.segments.len() {
        let (old, new) = (summary.segments[index - 1], &mut summary.segments[index]);
        new.continues |= is_slew(&Break::jump(&old, new, old.line.ns_per_tick()));
    }
    tracked.pieces = rejoin(&tracked.pieces, is_slew);
    widen_holes(&mut tracked.pieces);
    widen_ends(&mut tracked.pieces);
}

/// Widens the bound in each hole by what the clock did on either side of it.
fn widen_holes(pieces: &mut [Segment]) {
    for index in 0..pieces.len() {
        let hole = pieces[index];
        if hole.support != Support::Hole {
            continue;
        }
        let reach_ns = HOLE_LENGTHS * hole.duration_ns();
        let earlier = pieces[..index]
            .iter()
            .rev()
            .take_while(|piece| hole.during.min.since(piece.during.max).as_f64() < reach_ns);
        let later = pieces[index + 1..]
            .iter()
            .take_while(|piece| piece.during.min.since(hole.during.max).as_f64() < reach_ns);
        let spread = rate_spread(&hole, earlier.chain(later));
        pieces[index].bound_ns += spread * hole.ticks();
    }
}

/// Makes the bound beyond each end grow as fast as a restless clock has been seen to drift.
fn widen_ends(pieces: &mut [Segment]) {
    let count = pieces.len().min(PIECES_AT_AN_END);
    let Some(last) = pieces.len().checked_sub(1) else {
        return;
    };
    for (end, nearby) in [(0, 0..count), (last, pieces.len() - count..pieces.len())] {
        let nearby = &pieces[nearby];
        let turns = nearby
            .array_windows()
            .filter(|[old, new]| new.continues && old.line != new.line);
        if turns.count() >= LINES_OF_A_HABIT {
            pieces[end].bound_growth += rate_spread(&pieces[end], nearby.iter());
        }
    }
}

/// The most that any of the `others` surely differs from the piece in rate.
fn rate_spread<'a>(piece: &Segment, others: impl Iterator<Item = &'a Segment>) -> f64 {
    let apart = |other: &Segment| {
        let doubt = other.rate_uncertainty * other.line.ns_per_tick();
        (other.line.ns_per_tick() - piece.line.ns_per_tick()).abs() - doubt
    };
    others.map(apart).fold(0.0, f64::max)
}

/// Joins the pieces across each jump that was only a brief slew.
fn rejoin(pieces: &[Segment], is_slew: impl Fn(&Break) -> bool) -> Vec<Segment> {
    let mut joined: Vec<Segment> = Vec::with_capacity(pieces.len());
    for piece in pieces {
        let old = joined.last().filter(|_| !piece.continues);
        let bridge = old.and_then(|old| bridge(old, piece, &is_slew));
        joined.extend(bridge);
        joined.push(Segment {
            continues: piece.continues || bridge.is_some(),
            ..*piece
        });
    }
    joined
}

/// The chord across a slew, with a bound that holds wherever in the gap the clock gained.
fn bridge(old: &Segment, new: &Segment, is_slew: impl Fn(&Break) -> bool) -> Option<Segment> {
    let longer = if old.ticks() < new.ticks() { new } else { old };
    let jump = Break::jump(old, new, longer.line.ns_per_tick());
    let Change::Jump { clock_step_ns, .. } = jump.change else {
        return None;
    };
    let (start, end) = (old.counter_end, new.counter_start);
    if end <= start || !is_slew(&jump) {
        return None;
    }
    let ticks = end.ticks_since(start);
    let line = Line::new(
        start,
        Nanos(saturate(old.line.time(start))),
        clock_step_ns / ticks,
    )?;
    let gained = [old, new].map(|side| (clock_step_ns - side.line.ns_per_tick() * ticks).abs());
    let mut bridge = Segment {
        line,
        counter_start: start,
        counter_end: end,
        during: Interval::between(old.during.max, new.during.min),
        samples: 0,
        support: Support::Hole,
        continues: true,
        ..*old
    };
    bridge.set_bound(gained[0].max(gained[1]) + old.bound_ns + new.bound_ns + ROUNDING_NS);
    // Its slope is a mean, and no rate that the clock is known to have had.
    bridge.rate_uncertainty = bridge.bound_growth / line.ns_per_tick();
    Some(bridge)
}
