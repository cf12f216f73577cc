//! What happened between two runs, as far as their lines can tell.

use crate::{
    base::{Interval, Nanos},
    conversion::Segment,
};

/// Time daemons in their steady state, and leap-second smears (11.6 ppm), stay well below this.
pub const SMALL_SLEW_PPB: f64 = 50_000.0;
/// This many small slews in a row are a daemon at work, and become one break.
const SLEWS_TO_COALESCE: u64 = 3;
/// Breaks past this number are counted but not described.
const MAX_BREAKS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    /// The lines meet: the clock began to run this much faster. Of several, it is the largest.
    Slew { ppb: f64, count: u64 },
    /// The clock gained this much between two samples, and there is reason to think it was steered.
    BriefSlew { ns: f64 },
    /// The lines do not meet: the clock gained this much on the counter.
    Jump {
        ns: f64,
        ticks: f64,
        /// How far the clock moved from the sample before the jump to the one after.
        clock_step_ns: f64,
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
    /// The jump between two segments of a counter that has this rate.
    pub fn jump(old: &Segment, new: &Segment, ns_per_tick: f64) -> Self {
        // Judge by the time that passed: it is short even when the counter went far.
        let clock_step_ns =
            (new.line.time(new.counter_start) - old.line.time(old.counter_end)) as f64;
        let ns = clock_step_ns - new.counter_start.ticks_since(old.counter_end) * ns_per_tick;
        Self {
            during: Interval::between(old.during.max, new.during.min),
            change: Change::Jump {
                ns,
                ticks: ns / ns_per_tick,
                clock_step_ns,
            },
            cpu: None,
        }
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

    /// Takes in a jump in the same direction that follows at once, as when the counter sticks.
    fn absorb(&mut self, next: &Self) -> bool {
        let Change::Jump {
            ns,
            ticks,
            clock_step_ns,
        } = &mut self.change
        else {
            return false;
        };
        match next.change {
            Change::Jump {
                ns: more_ns,
                ticks: more_ticks,
                clock_step_ns: more_step_ns,
            } if self.during.max == next.during.min && *ns * more_ns > 0.0 => {
                *ns += more_ns;
                *ticks += more_ticks;
                *clock_step_ns += more_step_ns;
                self.during.max = next.during.max;
                true
            }
            _ => false,
        }
    }
}

/// The breaks of one track, in bounded memory.
#[derive(Clone, Debug, Default)]
pub struct Breaks {
    pub listed: Vec<Break>,
    pub omitted: u64,
    /// Listed or not.
    pub jumps: u64,
}

impl Breaks {
    pub fn push(&mut self, found: Break) {
        if self
            .listed
            .last_mut()
            .is_some_and(|last| last.absorb(&found))
        {
            return;
        }
        self.jumps += u64::from(found.is_jump());
        self.listed.push(found);
        self.coalesce();
        if self.listed.len() > MAX_BREAKS {
            let least_telling = self.listed.iter().position(|found| !found.is_jump());
            self.listed.remove(least_telling.unwrap_or(MAX_BREAKS / 2));
            self.omitted += 1;
        }
    }

    /// Folds the small slews at the end into one, if they are enough.
    fn coalesce(&mut self) {
        let breaks = &mut self.listed;
        let slews: Vec<(f64, u64)> = breaks.iter().rev().map_while(Break::small_slews).collect();
        let count = slews.iter().map(|slew| slew.1).sum();
        if count < SLEWS_TO_COALESCE {
            return;
        }
        let ppb = slews
            .iter()
            .map(|slew| slew.0)
            .max_by(|a, b| a.abs().total_cmp(&b.abs()))
            .unwrap_or(0.0);
        let first = breaks.len() - slews.len();
        let during = Interval::between(
            breaks[first].during.min,
            breaks[breaks.len() - 1].during.max,
        );
        breaks.truncate(first);
        breaks.push(Break {
            during,
            change: Change::Slew { ppb, count },
            cpu: None,
        });
    }
}
