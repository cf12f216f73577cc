//! What becomes of the samples between two knots.

use super::{Step, Track};
use crate::evidence::fit::{
    Bracket,
    bend::Allowance,
    cutter::Anchor,
    knots::Reading,
    link::{miss_of_chord, off_chord},
    screen,
};

/// A rider is a glitch if it misses the chord by this many times what the clock may bend.
const GLITCH_PER_BEND: f64 = 4.0;
/// A rider is on one side of a jump if it is within this share of the jump from that side's line.
const NEAR_A_SIDE: f64 = 1.0 / 16.0;
/// Two samples are in one burst if they are no farther apart than this share of their link.
const CLOSE: f64 = 1.0 / 16.0;

fn is_close(one: &Bracket, next: &Bracket, from: &Bracket, to: &Bracket) -> bool {
    next.counter.ticks_since(one.counter).abs() <= CLOSE * to.counter.ticks_since(from.counter)
}

/// Between samples that are close together the clock has no time to bend as far as in the whole
/// link. What it does there shows in the changes from one to the next.
fn within_a_burst(step: &Step, from: &Bracket, bend: Allowance) -> Allowance {
    let to = &step.knot.bracket;
    let narrow = step.riders.iter().filter(|rider| !rider.is_wide);
    let (mut last, mut most_ns) = (from, 0.0_f64);
    for next in narrow.map(|rider| &rider.bracket).chain([to]) {
        if is_close(last, next, from, to) {
            let share =
                next.counter.ticks_since(last.counter) / to.counter.ticks_since(from.counter);
            let change_ns = off_chord(next, from, to) - off_chord(last, from, to);
            most_ns = most_ns.max(2.0 * change_ns.abs() + 4.0 * share.abs() * bend.ns);
        }
        last = next;
    }
    Allowance {
        ns: most_ns.min(bend.ns),
        proven_ns: 0.0,
        ..bend
    }
}

impl Track {
    /// Takes a step that no jump parts from the knot before it.
    pub(super) fn cut_joined(&mut self, step: &Step, from: &Bracket, allowed: Allowance) {
        let to = &step.knot.bracket;
        let miss_of = |rider: &Reading| miss_of_chord(&rider.bracket, from, to);
        let is_far = |rider: &Reading| {
            screen::is_far(&rider.bracket, miss_of(rider), GLITCH_PER_BEND * allowed.ns)
        };
        let is_alone = step.riders.iter().filter(|rider| is_far(rider)).count() == 1;
        let is_between =
            |rider: &Reading| (from.counter..=to.counter).contains(&rider.bracket.counter);
        let is_glitch = |rider: &Reading| is_far(rider) && (is_alone || !is_between(rider));
        let sound = step.riders.iter().filter(|rider| !is_glitch(rider));
        let bend = sound.fold(allowed, |bend, rider| bend.with_miss(miss_of(rider)));

        let within_a_burst = within_a_burst(step, from, bend);
        let mut last = *from;
        let mut bend_to = |next: &Bracket| {
            let is_close = is_close(&std::mem::replace(&mut last, *next), next, from, to);
            if is_close { within_a_burst } else { bend }
        };

        // One whose counter is not behind the knot's must wait for that.
        let mut overtaking = Vec::new();
        for rider in &step.riders {
            let is_on_chord = miss_of(rider) == 0.0;
            if is_glitch(rider) {
                self.findings.add_glitch(&rider.bracket, miss_of(rider));
            } else if is_on_chord && (rider.is_wide || rider.bracket.counter > to.counter) {
                self.cutter.count(&rider.bracket);
            } else if rider.bracket.counter >= to.counter {
                overtaking.push(rider);
            } else {
                self.anchor(rider, false, bend_to(&rider.bracket));
            }
        }
        self.anchor(&step.knot, true, bend_to(to));
        for rider in overtaking {
            self.anchor(rider, false, bend);
        }
    }

    /// Takes a step with a jump in it. Riders that could be on either side of that are left out.
    pub(super) fn cut_at_jump(&mut self, step: &Step, from: &Bracket, rate: Option<f64>) {
        let to = &step.knot.bracket;
        let off = |one: &Bracket, other: &Bracket| {
            let elapsed_ns =
                other.low.since(one.low).as_f64() + (other.width() - one.width()) / 2.0;
            Some((elapsed_ns - other.counter.ticks_since(one.counter) * rate?).abs())
        };
        let near_ns = NEAR_A_SIDE * off(from, to).unwrap_or(0.0);
        let beside = |one: &Bracket, other: &Bracket| {
            off(one, other).filter(|&ns| ns < near_ns && one.counter < other.counter)
        };
        let narrow: Vec<&Reading> = step.riders.iter().filter(|rider| !rider.is_wide).collect();
        let before: Vec<f64> = narrow
            .iter()
            .map_while(|rider| beside(from, &rider.bracket))
            .collect();
        let later = narrow[before.len()..].iter().rev();
        let after: Vec<f64> = later
            .map_while(|rider| beside(&rider.bracket, to))
            .collect();
        let bend_of = |misses: &[f64]| {
            misses
                .iter()
                .fold(Allowance::default(), |bend, &ns| bend.with_miss(ns))
        };
        self.findings.counts.rejected += (step.riders.len() - before.len() - after.len()) as u64;

        let bend = bend_of(&before);
        for rider in &narrow[..before.len()] {
            self.anchor(rider, false, bend);
        }
        self.cutter.rate = rate.or(self.cutter.rate);
        self.end_stretch();
        let bend = bend_of(&after);
        for rider in &narrow[narrow.len() - after.len()..] {
            self.anchor(rider, false, bend);
        }
        self.anchor(&step.knot, true, bend);
    }

    pub(super) fn anchor(&mut self, reading: &Reading, is_knot: bool, bend: Allowance) {
        self.cutter.take(Anchor {
            reading: *reading,
            is_knot,
            bend,
        });
        self.observe(reading);
    }
}
