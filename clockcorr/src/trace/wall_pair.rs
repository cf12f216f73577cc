//! Tells whether a trace is of the recorded boot, by a wall time that it gives beside a time since
//! the boot. Two boots reach the same uptime at different wall times.

use crate::{
    base::{Clock, Nanos, Span},
    evidence::Evidence,
};

/// How far apart a tracer's reads of two clocks can be, if it is preempted between them. Two boots
/// differ by far more.
pub const PREEMPTION: Span = Span::from_millis(100);

/// A reading of some clock, and one of REALTIME at the same moment.
#[derive(Clone, Copy, Debug)]
pub struct WallPair {
    pub clock: Clock,
    pub clock_ns: Nanos,
    pub wall_ns: Nanos,
}

impl WallPair {
    /// Returns how far the wall time is from the recording's, if that is more than `tolerance` and
    /// the recording's own error together.
    pub fn mismatch_ns(
        self,
        evidence: &Evidence,
        cpu: Option<u16>,
        tolerance: Span,
    ) -> Option<u64> {
        let converter = |clock| evidence.converter(clock, cpu.or(evidence.first_cpu())).ok();
        let predicted = converter(self.clock)?
            .time_in(&converter(Clock::Realtime)?, self.clock_ns)
            .ok()?;
        let apart_ns = predicted.value.0.abs_diff(self.wall_ns.0);
        let allowed = predicted.accuracy().widened(tolerance.0.unsigned_abs());
        (apart_ns > allowed.ns()?).then_some(apart_ns)
    }
}
