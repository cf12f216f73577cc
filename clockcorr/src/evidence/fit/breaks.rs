//! Lists a clock's breaks for the report: its jumps (steps of the clock or the counter) and its
//! slews (changes of rate). Each is measured between the lines that were fitted before and after
//! it. `fit/mod.rs` has the glossary.

use crate::{
    base::{
        Interval, Nanos, Span,
        limits::{HABIT, SMALL_SLEW},
    },
    conversion::Segment,
};

/// Breaks past this number are counted but not described.
const MAX_BREAKS: usize = 256;

/// What the clock did at a break.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    /// The rate rose by `ppb`. If `count` slews were merged, `ppb` is the largest in magnitude.
    Slew { ppb: f64, count: u64 },
    /// The clock gained `ns` between two samples, probably because it was steered.
    BriefSlew { ns: f64 },
    /// The two lines do not meet: the clock gained `ns` on the counter, which equals `ticks`.
    Jump {
        ns: f64,
        ticks: f64,
        /// How far the clock moved from the sample before the jump to the one after.
        clock_step_ns: f64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Break {
    /// The narrowest interval of MONOTONIC that is known to contain the break.
    pub during: Interval<Nanos>,
    pub change: Change,
    /// The CPU that showed the break, if only one did.
    pub cpu: Option<u16>,
}

impl Break {
    /// Measures a jump: `ns = change of the clock - change of the counter * ns_per_tick`.
    pub fn jump(old: &Segment, new: &Segment, ns_per_tick: f64) -> Self {
        // The clock's own change stays small even when the counter jumped far.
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

    /// Measures a change of rate that came `during` an interval, and narrows the interval to where
    /// the lines cross, give or take `(old bound + new bound) / relative change of rate`.
    pub fn slew(old: &Segment, new: &Segment, during: Interval<Nanos>) -> Self {
        let (start, rate) = (new.counter_start, new.line.ns_per_tick());
        let closing = (old.line.ns_per_tick() - rate) / rate;
        let crossing = Span::rounded(new.line.minus(&old.line, start) / closing);
        let reach = Span::rounded((old.bound_at(start) + new.bound_ns) / closing.abs());
        let crossing = Interval::exactly(new.during.min.plus(crossing)).widen(reach);
        let ppb = new.drift_ppb(old.line.hz());
        Self {
            during: during.intersect(crossing).unwrap_or(during),
            change: Change::Slew { ppb, count: 1 },
            cpu: None,
        }
    }

    pub fn is_jump(&self) -> bool {
        matches!(self.change, Change::Jump { .. })
    }

    /// Returns the ppb and the count of a slew that is under [`SMALL_SLEW`].
    fn small_slews(&self) -> Option<(f64, u64)> {
        match self.change {
            Change::Slew { ppb, count } if ppb.abs() < SMALL_SLEW * 1e9 => Some((ppb, count)),
            _ => None,
        }
    }

    /// Merges the `next` jump into this one if it follows at once and in the same direction, as
    /// when the counter sticks. Returns whether they were merged.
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
    /// Over all steady runs, `min(rate + uncertainty)` and `max(rate - uncertainty)`, in ns per
    /// tick.
    extreme_rates: Option<(f64, f64)>,
}

impl Breaks {
    pub fn note_steady(&mut self, run: &Segment) {
        let (rate, uncertainty) = (run.line.ns_per_tick(), run.bound_growth);
        let (lowest, highest) = self.extreme_rates.unwrap_or((f64::MAX, 0.0));
        self.extreme_rates = Some((
            lowest.min(rate + uncertainty),
            highest.max(rate - uncertainty),
        ));
    }

    /// Returns how far the rate is proven to have varied: `highest / lowest - 1`.
    pub fn rate_range(&self) -> f64 {
        (self.extreme_rates).map_or(0.0, |(lowest, highest)| (highest / lowest - 1.0).max(0.0))
    }

    pub fn push(&mut self, found: Break) {
        if self
            .listed
            .last_mut()
            .is_some_and(|last| last.absorb(&found))
        {
            return;
        }
        self.listed.push(found);
        self.coalesce();
        if self.listed.len() > MAX_BREAKS {
            let least_telling = self.listed.iter().position(|found| !found.is_jump());
            self.listed.remove(least_telling.unwrap_or(MAX_BREAKS / 2));
            self.omitted += 1;
        }
    }

    /// Merges [`HABIT`] or more small slews in a row into one break, since they are a daemon at
    /// work.
    fn coalesce(&mut self) {
        let breaks = &mut self.listed;
        let slews: Vec<(f64, u64)> = breaks.iter().rev().map_while(Break::small_slews).collect();
        let count = slews.iter().map(|slew| slew.1).sum();
        if count < HABIT {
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

/// Adds one CPU's breaks to `all`. A break that overlaps a known one of its kind only narrows that
/// one.
pub fn add_unless_known(all: &mut Vec<Break>, breaks: &[Break], cpu: Option<u16>) {
    let known = all.len();
    for found in breaks {
        let is_same = |other: &&mut Break| {
            other.is_jump() == found.is_jump() && other.during.overlaps(found.during)
        };
        if let Some(other) = all[..known].iter_mut().find(is_same) {
            other.during = other.during.intersect(found.during).unwrap_or(other.during);
            other.cpu = None;
        } else if all.len() < 4 * MAX_BREAKS {
            all.push(Break { cpu, ..*found });
        }
    }
}
