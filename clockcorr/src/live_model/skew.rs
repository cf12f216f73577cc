//! Watches for skew between the counters of the CPUs, under which a live model must refuse to convert.
//!
//! It has a thread of its own, because a comparison can wait long for a busy CPU. A *round* compares
//! the first CPU with every other. There is a round at the start, on request, and when the set of
//! CPUs changes. Otherwise the CPUs take turns.

use std::{
    collections::BTreeMap,
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, Thread},
    time::Duration,
};

use super::background;
use crate::{
    base::{Interval, TickSpan, cpus::CpuList},
    capture::{quick_offset, usable_cpus},
};

/// One CPU is compared this often. That keeps the cost the same on a machine of any size.
const INTERVAL: Duration = Duration::from_secs(10);
/// The least time between two rounds, however often the counter jumps.
const REST: Duration = Duration::from_secs(1);
/// In a round, a comparison that a busy machine spoils is tried up to this many times.
const ATTEMPTS: usize = 12;

#[derive(Debug, Default)]
struct Flags {
    is_round_wanted: AtomicBool,
    has_made_round: AtomicBool,
    are_out_of_step: AtomicBool,
    is_stopped: AtomicBool,
}

/// A handle on the thread. Dropping the handle stops the thread, and does not wait for it.
#[derive(Debug)]
pub struct SkewMonitor {
    flags: Arc<Flags>,
    thread: Thread,
}

impl SkewMonitor {
    /// Starts the thread, which begins with a round of all CPUs.
    pub fn start() -> io::Result<Self> {
        let flags = Arc::new(Flags::default());
        let own = Arc::clone(&flags);
        let handle = background::spawn("clockcorr-cpus", move || compare_until_stopped(&own))?;
        let thread = handle.thread().clone();
        Ok(Self { flags, thread })
    }

    pub fn has_made_round(&self) -> bool {
        self.flags.has_made_round.load(Ordering::Acquire)
    }

    pub fn are_out_of_step(&self) -> bool {
        self.flags.are_out_of_step.load(Ordering::Relaxed)
    }

    /// Asks for all CPUs to be compared, as after a suspend.
    pub fn ask_for_round(&self) {
        self.flags.is_round_wanted.store(true, Ordering::Relaxed);
        self.thread.unpark();
    }
}

impl Drop for SkewMonitor {
    fn drop(&mut self) {
        self.flags.is_stopped.store(true, Ordering::Relaxed);
        self.thread.unpark();
    }
}

fn compare_until_stopped(flags: &Flags) {
    let mut skews = Skews::default();
    let mut known = CpuList::default();
    for turn in 0.. {
        let cpus = usable_cpus();
        let is_round = flags.is_round_wanted.swap(false, Ordering::Relaxed) || cpus != known;
        let pairs = pairs_of(&cpus);
        skews.0.retain(|pair, _| pairs.contains(pair));
        for (index, &pair) in pairs.iter().enumerate() {
            if flags.is_stopped.load(Ordering::Relaxed) {
                return;
            }
            let attempts = if is_round {
                ATTEMPTS
            } else {
                usize::from(index == turn % pairs.len())
            };
            if let Some(offset) = (0..attempts).find_map(|_| quick_offset(pair.0, pair.1)) {
                skews.note(pair, offset);
            }
            if !skews.0.is_empty() {
                flags.are_out_of_step.store(true, Ordering::Relaxed);
            }
        }
        (flags.are_out_of_step).store(!skews.0.is_empty(), Ordering::Relaxed);
        flags.has_made_round.store(true, Ordering::Release);
        known = cpus;

        thread::sleep(REST);
        thread::park_timeout(INTERVAL.saturating_sub(REST));
        if flags.is_stopped.load(Ordering::Relaxed) {
            return;
        }
    }
}

/// Pairs the first CPU with each of the others.
fn pairs_of(cpus: &CpuList) -> Vec<(u16, u16)> {
    let mut others = cpus.iter();
    let Some(reference) = others.next() else {
        return Vec::new();
    };
    others.map(|cpu| (reference, cpu)).collect()
}

/// The pairs that were proven to be out of step, and by how much.
#[derive(Debug, Default)]
struct Skews(BTreeMap<(u16, u16), Interval<TickSpan>>);

impl Skews {
    /// Takes in a measured offset. A known skew is forgotten only if the new interval holds zero and
    /// excludes the old one, so a measurement that is too wide changes nothing.
    fn note(&mut self, pair: (u16, u16), offset: Interval<TickSpan>) {
        if !offset.contains(TickSpan::ZERO) {
            self.0
                .insert(pair, Interval::between(offset.min, offset.max));
        } else if self.0.get(&pair).is_some_and(|old| !old.overlaps(offset)) {
            self.0.remove(&pair);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skew_stands_until_a_measurement_rules_it_out() {
        let mut skews = Skews::default();
        for (min, max, is_skewed) in [
            (-200, 200, false),
            (800, 1200, true),
            (-5000, 5000, true),
            (-200, 200, false),
            // The ends cross if the offset moves while it is measured.
            (300, -300, true),
        ] {
            let [min, max] = [min, max].map(TickSpan);
            skews.note((0, 1), Interval { min, max });
            assert_eq!(!skews.0.is_empty(), is_skewed, "{min:?} {max:?}");
        }
    }
}
