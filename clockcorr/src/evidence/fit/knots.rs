//! Picks the samples between which rates are measured.
//!
//! A rate needs two narrow brackets that are well apart. Samples that were interrupted, that come
//! hard on another's heels or that repeat its counter ride along between two such knots.

use super::{Bracket, weights::within};
use crate::base::Span;

/// A bracket this many times wider than usual was held up.
const WIDE: f64 = 1.5;
/// The usual width takes a step of this size towards each width, which makes it their median.
const MEDIAN_STEP: f64 = 1.0 / 32.0;
const SMALLEST_STEP_NS: f64 = 1.0 / 32.0;
/// After this many wide brackets in a row, over this many periods, reading has become slower.
const WIDE_IN_A_ROW: u32 = 8;
const WIDE_PERIODS: i64 = 4;
/// Riders are held in memory until the next knot.
const MOST_RIDERS: u32 = 1024;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Role {
    Knot,
    Rider,
    /// One more reading of the last knot's tick, which adds nothing; or one that came late.
    Spare,
}

/// A bracket, and whether it is much wider than its neighbours.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub bracket: Bracket,
    pub is_wide: bool,
}

#[derive(Clone, Debug)]
pub struct Knots {
    pub period: Span,
    usual_width: f64,
    /// Where the clock bends by more than this between samples, a bracket as wide is still of use.
    pub bend_ns: f64,
    last: Option<Bracket>,
    riders: u32,
    /// CPUs that have had a sample excused as late since the last knot.
    held_up: Vec<u16>,
    wide_in_a_row: u32,
    narrowest_wide: f64,
}

impl Knots {
    pub fn new(period: Span, usual_width: f64) -> Self {
        Self {
            period,
            usual_width,
            bend_ns: 0.0,
            last: None,
            riders: 0,
            held_up: Vec::new(),
            wide_in_a_row: 0,
            narrowest_wide: f64::MAX,
        }
    }

    #[inline]
    pub fn sort(&mut self, bracket: &Bracket) -> (Reading, Role) {
        let is_wide = self.weigh_width(bracket.width());
        let role = self.role(bracket, is_wide);
        if role == Role::Knot {
            (self.last, self.riders) = (Some(*bracket), 0);
            self.held_up.clear();
        } else {
            self.riders = self.riders.saturating_add(1);
        }
        let bracket = *bracket;
        (Reading { bracket, is_wide }, role)
    }

    /// Whether the bracket tells no more of the rate than the last knot.
    #[inline]
    pub fn repeats(&self, bracket: &Bracket) -> bool {
        self.last.is_some_and(|last| {
            // Another thread's counter, or one that was read late, may be ahead of this one.
            let may_be_ahead = last.cpu != bracket.cpu || last.width() > WIDE * bracket.width();
            let is_behind =
                bracket.counter == last.counter || (may_be_ahead && bracket.counter < last.counter);
            is_behind && bracket.low <= last.high && last.low <= bracket.high
        })
    }

    /// Returns whether it is wide.
    #[inline]
    fn weigh_width(&mut self, width: f64) -> bool {
        let usual = self.usual_width;
        // The width itself, within a step.
        let mut least = usual * (1.0 - MEDIAN_STEP);
        if 3.0 * width < usual {
            std::hint::cold_path();
            least = 0.75 * usual;
        }
        let most = usual * (1.0 + MEDIAN_STEP) + SMALLEST_STEP_NS;
        self.usual_width = within(width, least, most);

        let is_wide = width > WIDE * usual + 2.0;
        if is_wide {
            self.wide_in_a_row = self.wide_in_a_row.saturating_add(1);
            self.narrowest_wide = self.narrowest_wide.min(width);
        } else {
            (self.wide_in_a_row, self.narrowest_wide) = (0, f64::MAX);
        }
        is_wide
    }

    #[inline]
    fn role(&mut self, bracket: &Bracket, is_wide: bool) -> Role {
        let Some(last) = &self.last else {
            return Role::Knot;
        };
        if self.riders >= MOST_RIDERS {
            let is_spare = bracket.counter == last.counter && self.repeats(bracket);
            return if is_spare { Role::Spare } else { Role::Knot };
        }
        let since = bracket.at.since(last.at).abs();
        if since.0 < self.period.0 / 2 || self.repeats(bracket) {
            return Role::Rider;
        }
        // A thread that was held up delivers its sample after other CPUs' later ones. That is no
        // jump, and its own CPU's track has it in order.
        if bracket.cpu != last.cpu && bracket.counter < last.counter {
            if bracket.at < last.at {
                return Role::Spare;
            }
            // A side clock's `at` is read after its bracket, so the delay can come between the
            // two. If the CPU's next sample is behind as well, the clock did go back.
            if bracket.low < last.low && !self.held_up.contains(&bracket.cpu) {
                self.held_up.push(bracket.cpu);
                return Role::Spare;
            }
        }
        if !is_wide || bracket.width() <= self.bend_ns {
            return Role::Knot;
        }
        if self.wide_in_a_row < WIDE_IN_A_ROW || since < self.period * WIDE_PERIODS {
            return Role::Rider;
        }
        self.usual_width = self.narrowest_wide;
        (self.wide_in_a_row, self.narrowest_wide) = (0, f64::MAX);
        Role::Knot
    }
}
