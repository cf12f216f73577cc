//! Brackets to piecewise linear models, in one pass. docs/model.md gives the reasons.
//!
//! Each sample says that the clock, at one counter value, lay in an interval. A [`track`] takes one
//! ordered stream of them through these stages:
//!
//! 1. [`knots`] picks the samples that are narrow and far enough apart to give a rate.
//! 2. [`screen`] tells glitches and jumps from changes of rate, by the rates on either side.
//! 3. [`bend`] says how far the clock may have left the chord between two knots.
//! 4. The [`cutter`] puts every sample on a [`run`], which is a line through all its brackets. Each
//!    run begins at the last sample of the one before.
//! 5. The runs become the pieces that values are converted by, and a [`summary`] of bounded size
//!    for the report. [`hindsight`] has the last word on both.
//!
//! [`series`] keeps a track for all CPUs together and one for each, and takes the former if
//! [`agreement`] finds it true of each.

mod agreement;
mod bend;
mod breaks;
mod corridor;
mod cut;
mod cutter;
mod hindsight;
mod knots;
mod link;
mod merge;
mod reach;
mod regression;
mod run;
mod screen;
mod series;
mod shared;
mod summary;
mod track;
mod weights;

pub use self::{
    breaks::{Break, Change, SMALL_SLEW_PPB},
    hindsight::HARDEST_STEERING,
    screen::USUAL_STEERING,
    series::{Cpus, Detail, Fitted, Resolution, SeriesFit},
};
use crate::base::{Nanos, Ticks};

/// A gap between samples is a hole if it is longer than this many periods.
const HOLE_PERIODS: i64 = 8;

/// A sample, widened by the resolution of clock and counter so that it surely contains the clock.
#[derive(Clone, Copy, Debug)]
struct Bracket {
    cpu: u16,
    counter: Ticks,
    low: Nanos,
    high: Nanos,
    at: Nanos,
    /// [`regression::WEIGHT_SCALE`] over the variance expected of its middle.
    weight: i64,
}

impl Bracket {
    #[inline]
    fn width(&self) -> f64 {
        self.high.since(self.low).as_f64()
    }

    #[inline]
    fn mark(&self) -> Mark {
        Mark {
            counter: self.counter,
            at: self.at,
        }
    }
}

/// Where a sample was taken.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
struct Mark {
    counter: Ticks,
    at: Nanos,
}
