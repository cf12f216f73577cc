//! Turns the eBPF probe's counts into TSC values, where the probe can read kernel memory.
//!
//! The probe reads the TSC through perf's msr/tsc event, which counts from zero:
//! `TSC = base + count`. It submits its samples, one for each timer tick, in *bursts*, and reads
//! the base at the end of each burst. The base rises whenever perf stops the event for a moment,
//! and never falls. So two equal readings of the base confirm it for every sample between them.

use std::collections::BTreeMap;

use crate::{
    base::{Nanos, Span, Ticks},
    recording::observation::Sample,
};

/// The longest time that a burst covers, unless the sampling period is longer still.
pub const LONGEST_BURST: Span = Span::from_millis(10);

#[derive(Debug, Default)]
pub struct Confirmer {
    /// The end of each CPU's latest burst, and the base then.
    latest: BTreeMap<u16, (Nanos, u64)>,
    confirmed: Vec<Sample>,
    /// How many samples were dropped because they lay between two bases that differ.
    pub dropped: u64,
}

impl Confirmer {
    /// Takes one burst, whose counters are still counts, and the base as read with its last sample.
    pub fn push(&mut self, samples: &[Sample], base: u64) {
        let Some((last, earlier)) = samples.split_last() else {
            return;
        };
        let sure = match self.latest.insert(last.cpu, (last.at, base)) {
            Some((_, old)) if old == base => samples,
            Some(_) => {
                self.dropped += earlier.len() as u64;
                &[*last]
            }
            None => &[*last],
        };
        self.confirmed.extend(sure.iter().map(|sample| Sample {
            counter: Ticks(sample.counter.0.wrapping_add(base)),
            ..*sample
        }));
    }

    /// Forgets a CPU's base, because its perf event was opened again.
    pub fn restart(&mut self, cpu: u16) {
        self.latest.remove(&cpu);
    }

    /// Takes the confirmed samples up to the time that every CPU has reached, unsorted. A later call
    /// returns an earlier sample only from a CPU that was not waited for, since it had been silent for
    /// twice [`LONGEST_BURST`] or had given none yet.
    pub fn take_in_order(&mut self) -> Vec<Sample> {
        let ends = || self.latest.values().map(|&(end, _)| end);
        let newest = ends().max().unwrap_or(Nanos::MAX);
        let recent = ends().filter(|&end| newest.since(end) < LONGEST_BURST * 2);
        let horizon = recent.min().unwrap_or(newest);
        let is_due = |sample: &mut Sample| sample.at <= horizon;
        self.confirmed.extract_if(.., is_due).collect()
    }

    /// Takes all confirmed samples, at the end of a recording.
    pub fn take_rest(&mut self) -> Vec<Sample> {
        std::mem::take(&mut self.confirmed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ten ticks, a millisecond apart, of a 1 GHz counter that equals the clock.
    fn burst(confirmer: &mut Confirmer, cpu: u16, last_ms: i64, base_at: fn(i64) -> u64) {
        let tick = |ms: i64| {
            let at = Nanos(ms * 1_000_000 + i64::from(cpu));
            Sample {
                cpu,
                counter: Ticks(at.0.cast_unsigned() - base_at(ms)),
                before: at,
                after: at,
                at,
            }
        };
        let samples: Vec<Sample> = (last_ms - 9..=last_ms).map(tick).collect();
        confirmer.push(&samples, base_at(last_ms));
    }

    #[test]
    fn a_base_that_moves_costs_one_burst_and_never_looks_like_a_jump() {
        let mut confirmer = Confirmer::default();
        for ms in [10, 20, 30, 40, 50] {
            burst(
                &mut confirmer,
                0,
                ms,
                |ms| if ms < 35 { 1000 } else { 1070 },
            );
        }
        let samples = confirmer.take_in_order();
        assert_eq!((samples.len(), confirmer.dropped), (32, 9));
        let is_right = |sample: &Sample| sample.counter.0 == sample.at.0.cast_unsigned();
        assert!(samples.iter().all(is_right));
    }

    #[test]
    fn cpus_come_in_order_and_a_silent_one_holds_up_no_other() {
        let (mut confirmer, mut taken) = (Confirmer::default(), Vec::new());
        for ms in 10..=200 {
            if ms % 10 == 0 {
                burst(&mut confirmer, 0, ms, |_| 5);
            } else if ms % 10 == 3 && ms < 110 {
                burst(&mut confirmer, 1, ms, |_| 9);
            }
            if ms % 25 == 0 {
                let mut batch = confirmer.take_in_order();
                batch.sort_by_key(|sample| sample.at);
                taken.append(&mut batch);
            }
        }
        assert!(taken.is_sorted_by_key(|sample| sample.at));
        assert_eq!((taken.len(), confirmer.dropped), (191 + 91, 0));
    }
}
