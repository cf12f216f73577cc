//! The values of each clock that a perf.data file's samples cover.

use super::data::PerfData;
use crate::{base::Clock, values::plausible::Covered};

impl PerfData {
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
