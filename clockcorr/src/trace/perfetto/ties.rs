//! Converts the times of a custom clock in a Perfetto trace, such as a GPU's, to one of the
//! machine's clocks, its base. A *tie* is a reading of both in one clock snapshot.
//!
//! Perfetto adds the offset of the latest tie. But such a clock has an oscillator of its own, so
//! here a time is interpolated between two ties, and the drift between them is part of its error.

use crate::{
    base::{
        Clock,
        arithmetic::round,
        limits::{HARDEST_STEERING, SMALL_SLEW, traces::TIE_WIDTH_NS},
    },
    conversion::{Accuracy, Claim},
};

/// Beyond the ties, only the kernel's limit on steering bounds the drift. Once that bound is wider
/// than this, an estimate says more.
const WIDEST_USEFUL_BOUND_NS: f64 = 1e6;

#[derive(Clone, Copy, Eq, PartialEq)]
pub struct Tie {
    pub own_ns: i128,
    pub base_ns: i128,
}

impl Tie {
    pub fn offset_ns(self) -> i128 {
        self.base_ns - self.own_ns
    }

    /// Converts `own_ns` by this tie alone, if the offset grows by `drift` in each nanosecond.
    pub fn extrapolate(self, own_ns: i128, drift: f64) -> (i128, Accuracy) {
        let distance_ns = (own_ns - self.own_ns) as f64;
        let bound_ns = distance_ns.abs() * (drift.abs() + HARDEST_STEERING);
        let error = if bound_ns <= WIDEST_USEFUL_BOUND_NS {
            Accuracy::rounded_up(Claim::Bound, bound_ns)
        } else {
            let likely_ns = distance_ns.abs() * (drift.abs() + 2.0 * SMALL_SLEW);
            Accuracy::rounded_up(Claim::Estimate, likely_ns)
        };
        (self.at(own_ns, drift), error.widened(TIE_WIDTH_NS))
    }

    fn at(self, own_ns: i128, drift: f64) -> i128 {
        let drifted_ns = round((own_ns - self.own_ns) as f64 * drift);
        own_ns + self.offset_ns() + i128::from(drifted_ns)
    }

    /// Returns how much the offset grows in each nanosecond, up to a `later` tie.
    fn drift_to(self, later: Self) -> f64 {
        (later.offset_ns() - self.offset_ns()) as f64 / (later.own_ns - self.own_ns) as f64
    }
}

/// All ties of one custom clock, in the order of the file.
pub struct Ties {
    pub base: Clock,
    list: Vec<Tie>,
    /// Each tie is later than the one before on both clocks, so a time can be looked up among them.
    pub is_in_order: bool,
    /// The offset is not the same in all ties, to within the clock's unit.
    pub drifts: bool,
}

impl Ties {
    pub fn new(base: Clock, first: Tie) -> Self {
        Self {
            base,
            list: vec![first],
            is_in_order: true,
            drifts: false,
        }
    }

    pub fn push(&mut self, tie: Tie, unit_ns: u32) {
        let (first, last) = (self.list[0], self.list[self.list.len() - 1]);
        if tie != last {
            self.is_in_order &= tie.own_ns > last.own_ns && tie.base_ns > last.base_ns;
            self.drifts |= (tie.offset_ns() - first.offset_ns()).abs() >= unit_ns.into();
            self.list.push(tie);
        }
    }

    pub fn first(&self) -> Tie {
        self.list[0]
    }

    pub fn are_several(&self) -> bool {
        self.list.len() > 1
    }

    /// Converts a time, if the ties are in order.
    pub fn convert(&self, own_ns: i128) -> (i128, Accuracy) {
        let after = self.list.partition_point(|tie| tie.own_ns <= own_ns);
        let (first, last) = (self.list[0], self.list[self.list.len() - 1]);
        if after == 0 || after == self.list.len() {
            let drift = if self.are_several() {
                first.drift_to(last)
            } else {
                0.0
            };
            return if after == 0 { first } else { last }.extrapolate(own_ns, drift);
        }
        let (before, next) = (self.list[after - 1], self.list[after]);
        // The offset may have made its whole change at either end of the gap. It may also have gone
        // out and back, at a rate like that in the gaps on either side or that of a usual slew.
        let nearby = &self.list[after.saturating_sub(2)..self.list.len().min(after + 2)];
        let drifts = nearby
            .array_windows()
            .map(|[one, other]| one.drift_to(*other).abs());
        let steepest = drifts.fold(SMALL_SLEW, f64::max);
        let nearest_ns = (own_ns - before.own_ns).min(next.own_ns - own_ns) as f64;
        let change_ns = (next.offset_ns() - before.offset_ns()).abs() as f64;
        let error = Accuracy::rounded_up(Claim::Bound, change_ns + steepest * nearest_ns);
        (
            before.at(own_ns, before.drift_to(next)),
            error.widened(TIE_WIDTH_NS),
        )
    }
}
