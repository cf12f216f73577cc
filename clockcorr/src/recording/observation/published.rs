//! Conversions from the counter to nanoseconds that are published in shared memory: the vDSO's, which
//! `clock_gettime` uses, and KVM's pvclock. perf's is in `base::userpage`.

use serde::{Deserialize, Serialize};

use crate::base::{Nanos, Ticks, arithmetic::implied_hz, time::SECOND};

/// The two conversions in the vDSO's data page.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Vdso {
    /// A counter value at which both were current.
    pub counter: Ticks,
    /// Counter to MONOTONIC.
    pub monotonic: VdsoClock,
    /// Counter to `MONOTONIC_RAW`.
    pub raw: VdsoClock,
}

/// One conversion of the vDSO (include/vdso/datapage.h).
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct VdsoClock {
    /// The counter at the base time. It is computed, not read.
    pub cycle_last: Ticks,
    /// The counter's valid bits.
    pub mask: Ticks,
    /// The multiplier in `ns = ((counter - cycle_last) * mult + shifted_ns) >> shift`.
    pub mult: u32,
    /// The shift in that formula.
    pub shift: u32,
    /// The base time's seconds.
    pub seconds: i64,
    /// The base time's nanoseconds, shifted left by `shift`.
    pub shifted_ns: u64,
}

impl VdsoClock {
    /// What `clock_gettime` returns for a counter value at or after `cycle_last`.
    pub(crate) fn time(&self, counter: Ticks) -> Option<Nanos> {
        let ticks = counter.0.wrapping_sub(self.cycle_last.0) & self.mask.0;
        let ns = (u128::from(ticks) * u128::from(self.mult) + u128::from(self.shifted_ns))
            .checked_shr(self.shift)?;
        self.seconds
            .checked_mul(SECOND)?
            .checked_add(ns.try_into().ok()?)
            .map(Nanos)
    }

    pub(crate) fn hz(&self) -> f64 {
        implied_hz(self.mult, self.shift)
    }
}

/// The scale of KVM's `pvclock_vcpu_time_info`: `ns = ((ticks << shift) * mul) >> 32`.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Pvclock {
    /// `tsc_to_system_mul`
    pub mul: u32,
    /// `tsc_shift`; a negative one shifts right.
    pub shift: i8,
}

impl Pvclock {
    pub(crate) fn hz(self) -> f64 {
        1e9 * (32.0 - f64::from(self.shift)).exp2() / f64::from(self.mul)
    }
}
