//! A run with its bounds: one for its whole length, and wider ones where less is known.

mod ended;
mod patch;

use self::patch::Patches;
pub use self::{ended::Cut, patch::Patch};
use super::{Bracket, Mark, knots::Reading, run::Run};

/// A change of rate within this many knots of an end has had no time to show.
const EDGE_KNOTS: u64 = 16;
/// Noise alone makes an allowance of up to this many brackets.
const NOISE_WIDTHS: f64 = 3.0;

/// A run that can still take samples.
#[derive(Clone, Debug)]
pub struct Growing {
    pub run: Run,
    pub last: Reading,
    pub knots: u64,
    /// The knot before the last.
    pub earlier: Mark,
    last_knot: Mark,
    /// Its second sample, and its knot number [`EDGE_KNOTS`].
    second: Option<Mark>,
    head_end: Mark,
    /// It begins at the last sample of the run before.
    continues: bool,
    patches: Patches,
    /// The largest allowance that may have been noise.
    small_bend_ns: f64,
    worst_miss_ns: f64,
    hole_ticks: f64,
}

impl Growing {
    pub fn new(first: &Reading, continues: bool) -> Self {
        let mark = first.bracket.mark();
        Self {
            run: Run::new(first.bracket, !first.is_wide),
            last: *first,
            knots: 1,
            earlier: mark,
            last_knot: mark,
            second: None,
            head_end: mark,
            continues,
            patches: Patches::default(),
            small_bend_ns: 0.0,
            worst_miss_ns: 0.0,
            hole_ticks: 0.0,
        }
    }

    /// Takes a sample beyond the last, unless no line passes through it and all the others.
    #[inline(always)]
    #[expect(clippy::inline_always, reason = "nearly every sample takes this way")]
    pub fn extend(&mut self, reading: &Reading, is_knot: bool) -> bool {
        if !self.run.add(&reading.bracket, !reading.is_wide, is_knot) {
            return false;
        }
        let mark = reading.bracket.mark();
        self.last = *reading;
        self.second.get_or_insert(mark);
        if is_knot {
            self.earlier = std::mem::replace(&mut self.last_knot, mark);
            self.knots += u64::from(!reading.is_wide);
            if self.knots <= EDGE_KNOTS {
                self.head_end = mark;
            }
        }
        true
    }

    pub fn allow(&mut self, mut patch: Patch) {
        if patch.is_hole {
            self.hole_ticks += patch.end.counter.ticks_since(patch.start.counter);
        } else {
            let noise_ns = patch
                .maybe_noise_ns
                .min(NOISE_WIDTHS * self.run.narrowest_ns());
            self.small_bend_ns = self.small_bend_ns.max(noise_ns);
            patch.maybe_noise_ns -= noise_ns;
        }
        self.patches.push(patch);
    }

    /// Widens the bound `around` a sample that misses the run. Returns by how much it misses.
    pub fn add_stray(&mut self, bracket: &Bracket, mut around: Patch, rate: Option<f64>) -> f64 {
        let miss_ns = self.run.miss(bracket, rate).abs();
        self.worst_miss_ns = self.worst_miss_ns.max(miss_ns);
        around.sure_ns = around.sure_ns.max(miss_ns + bracket.width());
        self.allow(around);
        miss_ns
    }
}
