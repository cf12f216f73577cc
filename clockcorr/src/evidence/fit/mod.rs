//! Brackets to piecewise linear models, in one pass and bounded memory.
//!
//! Each sample says that the clock, at one counter value, lay in an interval. Three things follow:
//!
//! - **The bound.** The lines that pass through every interval form a [`corridor`]. If the clock is
//!   linear it is one of them.
//! - **The estimate.** Weighted least squares on the middles, favouring narrow intervals ([`run`]).
//! - **The breaks.** When the corridor closes, the clock was not linear ([`track`], [`breaks`]).
//!
//! [`series`] does this for all CPUs together and for each alone, and keeps the former if it holds.

mod breaks;
mod corridor;
mod regression;
mod run;
mod series;
mod track;
mod weights;

pub use self::{
    breaks::{Break, Change, SMALL_SLEW_PPB},
    series::{Fitted, Resolution, SeriesFit},
};
use crate::base::{Nanos, Ticks};

/// A sample, widened by the resolution of clock and counter so that it surely contains the clock.
#[derive(Clone, Copy, Debug)]
struct Bracket {
    counter: Ticks,
    low: Nanos,
    high: Nanos,
    at: Nanos,
    /// [`regression::WEIGHT_SCALE`] over the variance expected of its middle.
    weight: i64,
}
