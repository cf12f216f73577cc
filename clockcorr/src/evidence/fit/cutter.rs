//! Puts every sample on a run. No sample is left out for not fitting: it starts the next run, or
//! widens the bound around itself.

use super::{
    Bracket, HOLE_PERIODS, Mark,
    bend::Allowance,
    cut::{Cut, Growing, Patch},
    knots::Reading,
};
use crate::base::Span;

/// A line through this many knots vouches for a sample that fits it, and for the gap before that.
const SETTLED_KNOTS: u64 = 16;
/// A crystal can wander by this much in a hole and leave no trace at its ends.
const UNSEEN_IN_A_HOLE: f64 = 0.25e-6;
/// As a share of the bracket.
const CLEAR_MISS: f64 = 0.25;

/// A sample that a run must pass through.
#[derive(Clone, Copy, Debug)]
pub struct Anchor {
    pub reading: Reading,
    pub is_knot: bool,
    /// How far the clock may have left the chord from the last one.
    pub bend: Allowance,
}

#[derive(Clone, Debug)]
pub struct Cutter {
    longest_gap: Span,
    current: Option<Growing>,
    /// It missed a settled run. The next one tells whether the clock left the line for good.
    held: Option<Anchor>,
    /// What a stray at the last counter value adds to the bound of the gap that begins there.
    owed_ns: f64,
    /// The usual rate, for runs that are too short to have their own.
    pub rate: Option<f64>,
    /// Runs that have ended, for the caller to take.
    pub cuts: Vec<Cut>,
    /// Samples that clearly missed a run that went on.
    pub strays: u64,
    /// A line through all the brackets does not show that such a clock is straight.
    pub hides_steps: bool,
}

impl Cutter {
    pub fn new(period: Span) -> Self {
        Self {
            longest_gap: period * HOLE_PERIODS,
            current: None,
            held: None,
            owed_ns: 0.0,
            rate: None,
            cuts: Vec::new(),
            strays: 0,
            hides_steps: false,
        }
    }

    pub fn set_period(&mut self, period: Span) {
        self.longest_gap = period * HOLE_PERIODS;
    }

    /// The slope of the present run.
    pub fn rough_ns_per_tick(&self) -> Option<f64> {
        self.current.as_ref()?.run.rough_ns_per_tick()
    }

    /// Takes a sample without a look at its neighbours, if a settled run vouches for it.
    #[inline]
    pub fn take_unscreened(&mut self, reading: &Reading, is_knot: bool) -> bool {
        let Some(growing) = &mut self.current else {
            return false;
        };
        let bracket = &reading.bracket;
        let is_vouched_for = growing.knots >= SETTLED_KNOTS
            && self.held.is_none()
            && self.owed_ns == 0.0
            && !growing.last.is_wide
            && bracket.at.since(growing.last.bracket.at) <= self.longest_gap;
        if !is_vouched_for || (is_knot && reading.is_wide) {
            return false;
        }
        if reading.is_wide || bracket.counter <= growing.last.bracket.counter {
            growing.run.add_aside(bracket, !reading.is_wide)
        } else {
            growing.extend(reading, is_knot)
        }
    }

    /// Takes a wide sample that lies on the chord between its knots. It bounds nothing.
    pub fn count(&mut self, bracket: &Bracket) {
        if let Some(growing) = self.current.as_mut().filter(|_| self.held.is_none()) {
            growing.run.count(bracket);
        }
    }

    pub fn take(&mut self, mut anchor: Anchor) {
        let Some(growing) = &mut self.current else {
            self.current = Some(Growing::new(&anchor.reading, false));
            return;
        };
        let (from, bracket) = (growing.last, anchor.reading.bracket);
        let is_hole = bracket.at.since(from.bracket.at) > self.longest_gap;
        if bracket.counter <= from.bracket.counter {
            return self.take_late(&anchor.reading);
        }
        let owed_ns = std::mem::take(&mut self.owed_ns);
        anchor.bend.ns += owed_ns;
        anchor.bend.proven_ns += owed_ns;
        if let Some(held) = self.held.take() {
            self.take_after(held, anchor, is_hole);
        } else if growing.extend(&anchor.reading, anchor.is_knot) {
            growing.allow(patch(&from, &anchor, is_hole));
        } else if growing.knots >= SETTLED_KNOTS && !is_hole {
            self.held = Some(anchor);
        } else {
            self.turn(anchor, is_hole);
        }
    }

    /// CPUs that sample at the same moment arrive slightly out of order, and a slow counter repeats.
    fn take_late(&mut self, reading: &Reading) {
        let Some(growing) = &mut self.current else {
            return;
        };
        if !growing.run.add_aside(&reading.bracket, !reading.is_wide) {
            let start = Mark {
                counter: reading.bracket.counter.min(growing.earlier.counter),
                at: reading.bracket.at.min(growing.earlier.at),
            };
            let late = Patch::between(start.max(growing.run.first()), growing.last.bracket.mark());
            let miss_ns = growing.add_stray(&reading.bracket, late, self.rate);
            self.count_stray(&reading.bracket, miss_ns);
            self.owed_ns = self.owed_ns.max(miss_ns + reading.bracket.width());
        }
    }

    fn take_after(&mut self, held: Anchor, next: Anchor, is_hole: bool) {
        let Some(growing) = &mut self.current else {
            return;
        };
        let from = growing.last;
        let is_return = !is_hole
            && !next.reading.is_wide
            && held.reading.bracket.counter < next.reading.bracket.counter
            && growing.extend(&next.reading, next.is_knot);
        if !is_return {
            self.turn(held, false);
            return self.take(next);
        }
        let mut around = patch(&from, &next, false);
        around.absorb(&patch(&from, &held, false));
        let miss_ns = growing.add_stray(&held.reading.bracket, around, self.rate);
        self.count_stray(&held.reading.bracket, miss_ns);
    }

    fn count_stray(&mut self, bracket: &Bracket, miss_ns: f64) {
        self.strays += u64::from(miss_ns > CLEAR_MISS * bracket.width());
    }

    /// Ends the run, and starts one from its last sample through this one. A hole is a run of its
    /// own, so that the lines on either side of it can be compared.
    fn turn(&mut self, anchor: Anchor, is_hole: bool) {
        let Some(from) = self.close() else { return };
        let mut growing = Growing::new(&from, true);
        if !growing.extend(&anchor.reading, anchor.is_knot) {
            // They are too far apart for any line.
            self.current = Some(Growing::new(&anchor.reading, false));
            return;
        }
        growing.allow(patch(&from, &anchor, is_hole));
        self.current = Some(growing);
        if is_hole {
            self.close();
            self.current = Some(Growing::new(&anchor.reading, true));
        }
    }

    /// Returns the run's last sample.
    fn close(&mut self) -> Option<Reading> {
        let growing = self.current.take()?;
        let last = growing.last;
        self.cuts.extend(growing.finish(self.rate, false));
        Some(last)
    }

    /// The clock jumps after the samples taken so far, or they were the last.
    pub fn end_stretch(&mut self) {
        self.owed_ns = 0.0;
        if let Some(held) = self.held.take() {
            self.turn(held, false);
        }
        if let Some(growing) = self.current.take() {
            let may_be_straight = !self.hides_steps;
            self.cuts.extend(growing.finish(self.rate, may_be_straight));
        }
    }
}

/// What must be added to a run's bound between two of its samples.
fn patch(from: &Reading, to: &Anchor, is_hole: bool) -> Patch {
    let (start, end) = (from.bracket.mark(), to.reading.bracket.mark());
    let wide = [from, &to.reading].into_iter().filter(|end| end.is_wide);
    let unseen_ns = if is_hole {
        UNSEEN_IN_A_HOLE * end.at.since(start.at).as_f64()
    } else {
        0.0
    };
    Patch {
        maybe_noise_ns: to.bend.ns - to.bend.proven_ns,
        sure_ns: to.bend.proven_ns
            + unseen_ns
            + wide.map(|end| end.bracket.width()).fold(0.0, f64::max),
        is_hole,
        ..Patch::between(start, end)
    }
}
