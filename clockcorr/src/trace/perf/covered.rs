//! Finds the range of each clock that a perf.data file covers, so that a value far outside it can
//! be questioned before it is converted.

use super::data::PerfData;
use crate::{base::Clock, values::plausible::Covered};

impl PerfData {
    /// Returns the file's span of time on its own clock. The span is also given on the wall clock
    /// if the file has `CLOCK_DATA`, and on the counter if it has a usable `TIME_CONV` for a 64-bit
    /// counter.
    pub fn covered(&self) -> Vec<Covered> {
        let mut all = Vec::new();
        let Some((span, clock)) = self.span.zip(self.clock().ok()) else {
            return all;
        };
        for time in [span.min, span.max] {
            Covered::include(&mut all, clock, time.0.into(), 1.0);
            if let Some(pair) = self.clock_data.filter(|pair| pair.clock == clock) {
                let wall = pair.wall_ns.plus(time.since(pair.clock_ns));
                Covered::include(&mut all, Clock::Realtime, wall.0.into(), 1.0);
            }
            if let Some((line, conversion)) = self.stated_line().zip(self.time_conv)
                && line.short.is_none()
                && let Ok(counter) = line.counter(time.into())
            {
                Covered::include(
                    &mut all,
                    Clock::Counter,
                    counter.0.into(),
                    1e9 / conversion.hz(),
                );
            }
        }
        all
    }
}
