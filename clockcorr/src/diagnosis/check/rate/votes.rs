//! Weighs the references against each other.

use super::{
    WARN_PPB,
    references::{self, Kind, Reference},
    severity,
};
use crate::{
    base::units, diagnosis::report::Severity, evidence::Evidence, recording::observation::Declared,
};

/// What the references say of the counter, and the one that says it best.
#[derive(Clone, Debug)]
pub enum Counter {
    Right(Reference),
    Wrong(Reference),
    Unknown,
}

/// The references, set against the declared frequency.
pub struct Votes<'a> {
    pub declared: &'a Declared,
    /// The nearest to the declared frequency first.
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

    /// The timer that gave the frequency agrees with it whether or not it is right.
    fn agreeing(&self) -> impl Iterator<Item = &Reference> {
        self.references.iter().filter(|reference| {
            self.severity(reference).is_none()
                && reference.bound_ppb < WARN_PPB
                && reference.kind != Kind::Calibrator
        })
    }

    pub fn counter(&self) -> Counter {
        let by_bound = |a: &&Reference, b: &&Reference| a.bound_ppb.total_cmp(&b.bound_ppb);
        let nearest_dissenter = self.dissenting().next();
        // Those that disagree with the counter count together only if they agree with each other.
        let dissenters = || {
            self.dissenting().filter(|other| {
                nearest_dissenter
                    .is_some_and(|first| other.certain_ppb(first.hz) <= WARN_PPB + first.bound_ppb)
            })
        };
        if dissenters().count() > self.agreeing().count() {
            return dissenters()
                .min_by(by_bound)
                .cloned()
                .map_or(Counter::Unknown, Counter::Wrong);
        }
        // A daemon may follow a source that runs on this very counter. So a small correction can
        // outvote another reference, and proves nothing by itself.
        let clocks = self
            .agreeing()
            .filter(|reference| reference.kind != Kind::Daemon);
        let witness = clocks.min_by(by_bound);
        let witness = witness.or(nearest_dissenter.and(self.agreeing().next()));
        witness.cloned().map_or(Counter::Unknown, Counter::Right)
    }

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
