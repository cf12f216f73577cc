//! The measured and the expected rate of MONOTONIC against `MONOTONIC_RAW` (RAW), over about a
//! second.

use crate::{
    base::{Interval, Nanos, Span},
    recording::observation::Timex,
};

#[derive(Clone, Copy, Debug)]
pub struct SteeringWindow {
    pub during: Interval<Nanos>,
    /// How much faster than RAW MONOTONIC ran.
    pub measured_ppb: f64,
    /// The most that `measured_ppb` can be wrong.
    pub measurement_bound_ppb: f64,
    /// The part of that bound that is due to reading the clocks, whatever the rate.
    pub resolution_ppb: f64,
    /// The least and the greatest rate that the `adjtimex` settings in the window allow.
    pub expected_ppb: (f64, f64),
    /// The largest error of the wall clock that a time daemon stated in the window.
    pub stated_error: Span,
    /// The settings at the end of the window.
    pub timex: Timex,
}
