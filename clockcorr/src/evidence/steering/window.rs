//! Window.

use crate::{
    base::{Interval, Nanos, Span},
    recording::observation::Timex,
};

#[derive(Clone, Copy, Debug)]
pub struct SteeringWindow {
    pub during: Interval<Nanos>,
    /// How much faster than RAW MONOTONIC ran, and the most that this can be off.
    pub measured_ppb: f64,
    pub measurement_bound_ppb: f64,
    /// The part of that bound that is due to reading the clocks, whatever the rate.
    pub resolution_ppb: f64,
    /// The range that the settings seen in the window allow.
    pub expected_ppb: (f64, f64),
    /// The largest error of the wall clock that a daemon stated in it.
    pub stated_error: Span,
    /// The settings at its end.
    pub timex: Timex,
}
