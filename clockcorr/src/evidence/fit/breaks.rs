//! What happened between two segments, as far as the lines alone can tell.

use crate::{
    base::{Interval, Nanos},
    conversion::Segment,
};

/// Time daemons in their steady state, and leap-second smears (11.6 ppm), stay well below this.
pub const SMALL_SLEW_PPB: f64 = 50_000.0;
/// This many small slews in a row are a daemon at work, and become one break.
const SLEWS_TO_COALESCE: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    /// The lines meet: the clock began to run this much faster. Of several, it is the largest.
    Slew { ppb: f64, count: u64 },
    /// The lines do not meet: the clock gained this much on the counter.
    Jump {
        ns: f64,
        ticks: f64,
        /// How far the clock moved from the sample before the jump to the one after.
        clock_step_ns: f64,
        /// The usual distance between samples.
        spacing_ns: f64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Break {
    /// The narrowest interval of MONOTONIC known to contain it.
    pub during: Interval<Nanos>,
    pub change: Change,
    /// The CPU, if only one showed it.
    pub cpu: Option<u16>,
}

impl Break {
    /// `None` if the two segments are one line within their bounds. `is_joined` says that the
    /// samples between them lead from one to the other, as they do where a clock curves.
    pub fn between(
        old: &Segment,
        new: &Segment,
        not_before: Nanos,
        is_joined: bool,
    ) -> Option<Self> {
        let apart = |counter| {
            let (difference, tolerance) = (
                new.line.minus(&old.line, counter),
                old.bound_at(counter) + new.bound_at(counter),
            );
            (difference - tolerance, difference + tolerance)
        };
        let (at_end, at_start) = (apart(old.counter_end), apart(new.counter_start));
        let meet = at_end.0.min(at_start.0) <= 0.0 && at_end.1.max(at_start.1) >= 0.0;
        let change = if (meet || is_joined) && old.counter_end < new.counter_start {
            let shorter = if old.ticks() < new.ticks() { old } else { new };
            if shorter
                .ends()
                .map(apart)
                .iter()
                .all(|&(least, most)| least <= 0.0 && most >= 0.0)
            {
                return None;
            }
            Change::Slew {
                ppb: new.drift_ppb(old.line.hz()),
                count: 1,
            }
        } else {
            // Judge by the time that passed: it is short even when the counter went far.
            let clock_step_ns =
                (new.line.time(new.counter_start) - old.line.time(old.counter_end)) as f64;
            let ns_per_tick = if old.ticks() < new.ticks() { new } else { old }
                .line
                .ns_per_tick();
            let ns = clock_step_ns - new.counter_start.since(old.counter_end) as f64 * ns_per_tick;
            let spacing_ns =
                (old.duration_ns() + new.duration_ns()) / (old.samples + new.samples) as f64;
            Change::Jump {
                ns,
                ticks: ns / ns_per_tick,
                clock_step_ns,
                spacing_ns,
            }
        };
        // A jump is right between the two; a slew may have begun earlier.
        let earliest = if matches!(change, Change::Slew { .. }) {
            not_before
        } else {
            old.during.max
        };
        let during = Interval::between(earliest, new.during.min);
        Some(Self {
            during,
            change,
            cpu: None,
        })
    }

    pub fn is_jump(&self) -> bool {
        matches!(self.change, Change::Jump { .. })
    }

    fn small_slews(&self) -> Option<(f64, u64)> {
        match self.change {
            Change::Slew { ppb, count } if ppb.abs() < SMALL_SLEW_PPB => Some((ppb, count)),
            _ => None,
        }
    }
}

/// Folds the small slews at the end of `breaks` into one, if they are enough.
pub fn coalesce(breaks: &mut Vec<Break>) {
    let slews: Vec<(f64, u64)> = breaks.iter().rev().map_while(Break::small_slews).collect();
    let count = slews.iter().map(|slew| slew.1).sum();
    if count >= SLEWS_TO_COALESCE as u64 {
        let ppb = slews
            .iter()
            .map(|slew| slew.0)
            .max_by(|a, b| a.abs().total_cmp(&b.abs()))
            .unwrap_or(0.0);
        let first = breaks.len() - slews.len();
        let during = Interval {
            min: breaks[first].during.min,
            max: breaks[breaks.len() - 1].during.max,
        };
        breaks.truncate(first);
        breaks.push(Break {
            during,
            change: Change::Slew { ppb, count },
            cpu: None,
        });
    }
}
