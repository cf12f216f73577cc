//! Clocks that run on an oscillator of their own.

pub mod ptp;
