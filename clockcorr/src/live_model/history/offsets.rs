//! BOOTTIME, REALTIME and TAI, which the kernel keeps as MONOTONIC plus an offset.
//!
//! An offset changes only at a step or a suspend. Each snapshot of the clocks measures it as an
//! interval, so the live model intersects those intervals until one does not overlap.

use crate::{
    base::{Interval, Span},
    live_model::page::SystemClock,
    recording::observation::Offsets,
};

/// A clock minus MONOTONIC. RAW is not kept that way, and gets zero.
pub fn offset_of(clock: SystemClock, offsets: &Offsets) -> Interval<Span> {
    match clock {
        SystemClock::Realtime => offsets.realtime,
        SystemClock::Boottime => offsets.boottime,
        SystemClock::Tai => offsets.tai,
        SystemClock::Monotonic | SystemClock::Raw => Interval::default(),
    }
}

/// For each clock, the intersection of all the measurements of its offset since that last changed.
#[derive(Clone, Copy, Debug, Default)]
pub struct HeldOffsets([Option<Interval<Span>>; SystemClock::ALL.len()]);

impl HeldOffsets {
    pub fn has_moved(&self, clock: SystemClock, offsets: &Offsets) -> bool {
        self.0[clock as usize].is_some_and(|held| !held.overlaps(offset_of(clock, offsets)))
    }

    #[must_use]
    pub fn updated(mut self, offsets: &Offsets) -> Self {
        for clock in SystemClock::ALL {
            let (held, read) = (&mut self.0[clock as usize], offset_of(clock, offsets));
            *held = Some(held.and_then(|held| held.intersect(read)).unwrap_or(read));
        }
        self
    }

    /// The offset to publish, which is the low end of the interval. A narrower interval can only raise
    /// that end, so the clock never goes backwards.
    pub fn value(&self, clock: SystemClock) -> Span {
        self.0[clock as usize].unwrap_or_default().min
    }

    /// How far [`Self::value`] may be from the true offset when `offsets` were read, in ns.
    pub fn error(&self, clock: SystemClock, offsets: &Offsets) -> f64 {
        let (held, read) = (self.value(clock), offset_of(clock, offsets));
        (held - read.min).max(read.max - held).as_f64()
    }
}
