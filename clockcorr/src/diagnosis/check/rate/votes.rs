//! Decides by majority whether the counter's declared frequency is right, for the `rate` check.
//!
//! Each reference is one measurement of the frequency. It *dissents* if it proves the counter to be
//! over [`WARN_PPB`] from the declared frequency.

use super::{
    FAIL_PPB, WARN_PPB,
    references::{self, Kind, Reference},
    severity,
};
use crate::{
    base::units, diagnosis::report::Severity, evidence::Evidence, recording::observation::Declared,
};

/// Whether the counter runs at its declared frequency, with the reference that shows it most
/// precisely.
#[derive(Clone, Debug)]
pub enum CounterRate {
    Right(Reference),
    Wrong(Reference),
    Unknown,
}

/// The references, set against the declared frequency.
pub struct Votes<'a> {
    pub declared: &'a Declared,
    /// The references, the nearest to the declared frequency first.
    pub references: Vec<Reference>,
}

impl<'a> Votes<'a> {
    pub fn of(evidence: &Evidence, declared: &'a Declared) -> Self {
        let mut references = references::all(evidence, declared.hz, WARN_PPB);
        references.sort_by(|a, b| {
            a.certain_ppb(declared.hz)
                .total_cmp(&b.certain_ppb(declared.hz))
        });
        Self {
            declared,
            references,
        }
    }

    pub fn severity(&self, reference: &Reference) -> Option<Severity> {
        severity(reference.certain_ppb(self.declared.hz))
    }

    pub fn dissenting(&self) -> impl Iterator<Item = &Reference> {
        let references = self.references.iter();
        references.filter(|reference| self.severity(reference).is_some())
    }

    /// The references that confirm the declared frequency precisely enough to rule out a fault, and
    /// to contradict the nearest dissenter. The timer that the counter was calibrated against is
    /// left out, since it agrees even if the frequency is wrong.
    fn agreeing(&self) -> impl Iterator<Item = &Reference> {
        self.references.iter().filter(|reference| {
            let most_ppb = reference.error_ppb(self.declared.hz).abs() + reference.bound_ppb;
            let contradicts = |dissenter| reference.proven_ppb_from(dissenter) > WARN_PPB / 2.0;
            self.severity(reference).is_none()
                && reference.bound_ppb < WARN_PPB
                && most_ppb < FAIL_PPB
                && reference.kind != Kind::Calibrator
                && self.dissenting().next().is_none_or(contradicts)
        })
    }

    /// The dissenting references that agree with the dissenter `one`, itself included.
    pub fn dissenting_with<'b>(
        &'b self,
        one: &'b Reference,
    ) -> impl Iterator<Item = &'b Reference> {
        self.dissenting()
            .filter(|other| other.proven_ppb_from(one) <= WARN_PPB)
    }

    pub fn counter(&self) -> CounterRate {
        let by_bound = |a: &&Reference, b: &&Reference| a.bound_ppb.total_cmp(&b.bound_ppb);
        let nearest_dissenter = self.dissenting().next();
        if let Some(first) = nearest_dissenter
            && self.dissenting_with(first).count() > self.agreeing().count()
        {
            let best = self.dissenting_with(first).min_by(by_bound);
            return CounterRate::Wrong(best.unwrap_or(first).clone());
        }
        // A daemon may follow a source that runs on this very counter. So a small correction can
        // outvote another reference, and proves nothing by itself.
        let clocks = self
            .agreeing()
            .filter(|reference| reference.kind != Kind::Daemon);
        let best = clocks.min_by(by_bound);
        let best = best.or(nearest_dissenter.and(self.agreeing().next()));
        best.cloned()
            .map_or(CounterRate::Unknown, CounterRate::Right)
    }

    /// The counter's error by one reference, such as "+12 ppm from its declared rate against ptp0".
    pub fn describe(&self, reference: &Reference) -> String {
        let ppb = reference.error_ppb(self.declared.hz);
        let size = if ppb.abs() < 1e7 {
            units::rate(ppb)
        } else {
            format!("{:.0} ppm", ppb / 1e3)
        };
        format!(
            "{} from its declared rate against {}",
            units::signed(&size),
            reference.name
        )
    }
}
