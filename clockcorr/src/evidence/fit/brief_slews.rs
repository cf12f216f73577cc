//! Decides, once all clocks are fitted, which apparent jumps were brief slews.
//!
//! A brief slew is steering that starts and ends between two samples, and so looks like a step.
//! Values are converted across it by a *bridge*, a line with a bound that covers the whole change.
//! Across a real jump they are refused. `fit/mod.rs` has the glossary.

use std::collections::HashSet;

use super::{Break, Change, Fitted, StatedLimits};
use crate::{
    base::{
        Clock, Interval, Nanos, Span,
        limits::{CRYSTAL_WANDER, HABIT, HOLE_PERIODS, SMALL_SLEW, TICK_STEERING, USUAL_STEERING},
    },
    conversion::Segment,
};

/// Relabels a jump as a brief slew if `|jump| <= steering * gap`, where `steering` is the largest
/// relative change of rate that is plausible there. `raw` is the fit of RAW, which
/// nothing steers. `polled` is the steering that polls of `adjtimex` saw, as a share of the rate.
pub fn name_brief_slews(
    fitted: &mut Fitted,
    clock: Clock,
    raw: Option<&Fitted>,
    limits: &StatedLimits,
    polled: f64,
) {
    let is_steerable = !clock.is_free_running();
    let slews = fitted.breaks.iter().map(times_steered).sum::<u64>();
    // Steering that is brief may be twice as hard as what was seen to last, and a daemon that was seen
    // to steer at all may do so as hard as daemons do in their steady state.
    let by_daemon = f64::from(is_steerable && slews > 0) * SMALL_SLEW;
    let by_habit = (2.0 * fitted.rate_range).clamp(by_daemon, TICK_STEERING);
    // `is_expected`: there is reason to expect steering or wander that nobody saw.
    let may_be_slew = |found: &Break, is_expected: bool| {
        let Change::Jump {
            ns, clock_step_ns, ..
        } = found.change
        else {
            return false;
        };
        let stated = limits.limit(clock, found.during).share;
        let unseen = if is_expected { CRYSTAL_WANDER } else { 0.0 };
        let share = match raw.filter(|_| clock == Clock::Monotonic) {
            Some(raw) if runs_on(raw, found.during) => TICK_STEERING,
            // RAW did not jump, but its samples do not cover this gap, as at an end of the
            // recording.
            Some(raw) if !jumps_during(raw, found.during) => polled.max(unseen),
            _ if is_expected && is_steerable && raw.is_none() => USUAL_STEERING / 2.0,
            _ => unseen,
        };
        ns.abs() <= share.max(by_habit).max(stated) * (clock_step_ns - ns)
    };
    let doubtful = (fitted.breaks.iter()).filter(|found| may_be_slew(found, true));
    let is_habit = slews + doubtful.count() as u64 >= HABIT;
    let hole = fitted.period * HOLE_PERIODS;
    for found in &mut fitted.breaks {
        if let Change::Jump { ns, .. } = found.change
            && may_be_slew(found, is_habit || found.during.width() > hole)
        {
            found.change = Change::BriefSlew { ns };
        }
    }
    remove_bridges_over_jumps(fitted);
}

/// How many changes of rate a break holds that are too large for a crystal's wander.
fn times_steered(found: &Break) -> u64 {
    match found.change {
        Change::Slew { count, ppb } if ppb.abs() / 1e9 > CRYSTAL_WANDER / 4.0 => count,
        _ => 0,
    }
}

/// Removes the bridges over real jumps, since a value in such a gap may be on either side of the
/// jump.
fn remove_bridges_over_jumps(fitted: &mut Fitted) {
    let mut removed = HashSet::new();
    for bridge in std::mem::take(&mut fitted.bridges) {
        if jumps_during(fitted, bridge.during.widen(-Span::NANOSECOND)) {
            removed.insert(bridge.ends());
        } else {
            fitted.widest_ns = fitted.widest_ns.map(|ns| ns.max(bridge.bound_ns));
            fitted.bridges.push(bridge);
        }
    }
    for model in fitted.models.iter_mut().filter(|_| !removed.is_empty()) {
        let (mut pieces, mut follows_jump) = (Vec::new(), false);
        for &piece in model.pieces.iter() {
            let continues = piece.continues && !follows_jump;
            follows_jump = removed.contains(&piece.ends());
            if !follows_jump {
                pieces.push(Segment { continues, ..piece });
            }
        }
        model.pieces = pieces.into();
    }
}

/// Whether the clock was sampled on both sides of a time, and did not jump.
fn runs_on(fitted: &Fitted, during: Interval<Nanos>) -> bool {
    let is_sampled = fitted.models.iter().any(|model| {
        let ends = model.segments.first().zip(model.segments.last());
        ends.is_some_and(|(first, last)| {
            first.during.min <= during.min && during.max <= last.during.max
        })
    });
    is_sampled && !jumps_during(fitted, during)
}

/// Whether the clock may have jumped in an interval. Jumps that were too many to list may be
/// anywhere.
fn jumps_during(fitted: &Fitted, during: Interval<Nanos>) -> bool {
    let jumps = || fitted.breaks.iter().filter(|found| found.is_jump());
    (fitted.omitted_breaks > 0 && jumps().count() == fitted.breaks.len())
        || jumps().any(|jump| jump.during.overlaps(during))
}
