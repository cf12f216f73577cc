//! Works out the *skew*: how far the counters of the CPUs are apart. The fit, the converters and
//! the `cpu_sync` check all use the one test here, [`Skew::is_proven`].

use std::collections::BTreeMap;

use super::fit::Fitted;
use crate::{
    base::{Interval, TickSpan},
    recording::observation::CpuSync,
};

/// One CPU's counter minus that of the reference CPU.
#[derive(Clone, Copy, Debug)]
pub struct Skew {
    pub ticks: Interval<TickSpan>,
    /// No one offset explains all the measurements. `ticks` is then the latest.
    pub has_changed: bool,
}

impl Skew {
    /// Whether the two counters were surely out of step at some time.
    pub fn is_proven(self) -> bool {
        self.has_changed || !self.ticks.contains(TickSpan::ZERO)
    }

    /// The skew that one measurement shows. If `min > max`, the offset moved during the
    /// measurement.
    fn measured(ticks: Interval<TickSpan>) -> Self {
        Self {
            ticks: Interval::between(ticks.min, ticks.max),
            has_changed: ticks.min > ticks.max,
        }
    }

    fn combine(&mut self, later: Self) {
        let common = self.ticks.intersect(later.ticks);
        self.has_changed |= later.has_changed || common.is_none();
        self.ticks = common.unwrap_or(later.ticks);
    }
}

/// The skew of each CPU against the `reference` CPU.
#[derive(Clone, Debug, Default)]
pub struct Skews {
    pub reference: u16,
    pub by_cpu: BTreeMap<u16, Skew>,
}

impl Skews {
    pub fn any_proven(&self) -> bool {
        self.by_cpu.values().any(|skew| skew.is_proven())
    }

    /// Combines the recorder's direct comparisons of the CPUs' counters.
    pub fn from_syncs(syncs: &[CpuSync]) -> Self {
        let Some(first) = syncs.iter().find(|sync| !sync.offsets.is_empty()) else {
            return Self::default();
        };
        let mut skews = Self {
            reference: first.reference,
            by_cpu: BTreeMap::new(),
        };
        for sync in syncs
            .iter()
            .filter(|sync| sync.reference == first.reference)
        {
            for &(cpu, ticks) in &sync.offsets {
                let measured = Skew::measured(ticks);
                skews
                    .by_cpu
                    .entry(cpu)
                    .or_insert(measured)
                    .combine(measured);
            }
        }
        // Hotplug or a busy CPU gives a comparison another reference. Its figures cannot be
        // combined with the rest, but they may prove a skew that the rest missed.
        let proves_skew = |sync: &&CpuSync| {
            sync.offsets
                .iter()
                .any(|&(_, ticks)| Skew::measured(ticks).is_proven())
        };
        if !skews.any_proven()
            && let Some(proof) = syncs.iter().find(proves_skew)
        {
            return Self::from_syncs(std::slice::from_ref(proof));
        }
        skews
    }

    /// Infers the skews from the fit, for a table, which has no direct comparisons. CPUs that need
    /// different lines for the same clock are out of step.
    pub fn from_fits(fitted: &Fitted) -> Self {
        let combined = |(cpu, offsets): &(u16, Vec<Interval<TickSpan>>)| {
            let mut skew = Skew::measured(*offsets.first()?);
            for &ticks in offsets {
                skew.combine(Skew::measured(ticks));
            }
            Some((*cpu, skew))
        };
        Self {
            reference: fitted
                .models
                .first()
                .and_then(|model| model.cpu)
                .unwrap_or(0),
            by_cpu: fitted.cpu_offsets.iter().filter_map(combined).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::{Nanos, cpus::CpuList};

    fn sync(reference: u16, cpu: u16, min: i64, max: i64) -> CpuSync {
        let ticks = Interval {
            min: TickSpan(min),
            max: TickSpan(max),
        };
        CpuSync {
            at: Nanos(0),
            reference,
            offsets: vec![(cpu, ticks)],
            unreachable: CpuList::default(),
        }
    }

    #[test]
    fn any_measurement_that_leaves_out_zero_proves_a_skew() {
        let in_step = sync(0, 1, -50, 50);
        for (later, is_proven) in [
            (sync(0, 1, -10, 70), false),
            (sync(1, 2, -60, 60), false),
            (sync(0, 1, 1, 70), true),
            (sync(0, 1, 5, -3), true),
            (sync(1, 2, 900, 1000), true),
        ] {
            let skews = Skews::from_syncs(&[in_step.clone(), later.clone()]);
            assert_eq!(skews.any_proven(), is_proven, "{later:?}");
        }
    }
}
