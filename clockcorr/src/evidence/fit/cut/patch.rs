//! The parts of a run that have a wider bound.

use crate::evidence::fit::Mark;

/// Neighbouring patches within this ratio become one.
const ALIKE: f64 = 1.5;
const MAX_PATCHES: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub struct Patch {
    pub start: Mark,
    pub end: Mark,
    /// What is added: a part for a bend that may be only noise, and the rest.
    pub maybe_noise_ns: f64,
    pub sure_ns: f64,
    pub is_hole: bool,
}

impl Patch {
    pub fn between(start: Mark, end: Mark) -> Self {
        Self {
            start,
            end,
            maybe_noise_ns: 0.0,
            sure_ns: 0.0,
            is_hole: false,
        }
    }

    pub fn ns(&self) -> f64 {
        self.maybe_noise_ns + self.sure_ns
    }

    pub fn absorb(&mut self, other: &Self) {
        *self = Self {
            start: self.start.min(other.start),
            end: self.end.max(other.end),
            maybe_noise_ns: self.maybe_noise_ns.max(other.maybe_noise_ns),
            sure_ns: self.sure_ns.max(other.sure_ns),
            is_hole: self.is_hole || other.is_hole,
        };
    }
}

/// In order, not overlapping, and in bounded memory.
#[derive(Clone, Debug, Default)]
pub struct Patches(Vec<Patch>);

impl Patches {
    pub fn push(&mut self, mut patch: Patch) {
        if patch.ns() == 0.0 {
            return;
        }
        let joins = |last: &Patch, patch: &Patch| {
            let is_alike = last.ns().max(patch.ns()) <= ALIKE * last.ns().min(patch.ns());
            let touches = last.end == patch.start && last.is_hole == patch.is_hole;
            last.end > patch.start || (touches && is_alike)
        };
        while let Some(last) = self.0.pop_if(|last| joins(last, &patch)) {
            patch.absorb(&last);
        }
        self.0.push(patch);
        if self.0.len() > MAX_PATCHES {
            let join = |pair: &[Patch]| {
                let mut both = pair[0];
                both.absorb(&pair[pair.len() - 1]);
                both
            };
            self.0 = self.0.chunks(2).map(join).collect();
        }
    }

    /// The one on the gap that begins here.
    pub fn after(&self, start: Mark) -> Option<&Patch> {
        let later = &self.0[self.0.partition_point(|patch| patch.end <= start)..];
        later.first().filter(|patch| patch.start <= start)
    }

    pub fn ends(&self) -> impl Iterator<Item = Mark> {
        self.0.iter().flat_map(|patch| [patch.start, patch.end])
    }
}
