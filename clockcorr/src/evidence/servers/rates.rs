//! Measures the counter's frequency against an NTP server, for each period in which the server ran
//! steadily.
//!
//! Two samples limit the mean rate between them, however the rate varied meanwhile. That range is
//! far narrower than the one that a model fitted to rare exchanges can give.

use crate::{
    base::{Span, limits::CRYSTAL_WANDER},
    evidence::HertzRange,
    recording::observation::{Sample, Server},
};

const MOST_KEPT: usize = 128;

/// The frequencies that one steady period allows.
#[derive(Clone, Copy, Debug)]
pub struct ServerRate {
    pub if_never_stepped: HertzRange,
    /// The range if the server may have been stepped once. It covers the ranges of two parts of the
    /// period, and the step can spoil only one of them. Two samples are too few for it.
    pub if_stepped_once: Option<HertzRange>,
    /// The time from the period's first sample to its last.
    pub length: Span,
    /// The period's share of the time in which the server gave times.
    pub share: f64,
}

/// Keeps the narrowest of every `2^halvings` samples, and doubles that number when the list is
/// full.
#[derive(Clone, Debug, Default)]
pub struct NarrowestSamples {
    kept: Vec<Sample>,
    seen: u64,
    halvings: u32,
}

impl NarrowestSamples {
    pub fn push(&mut self, sample: Sample) {
        let is_first = self.seen.is_multiple_of(1 << self.halvings);
        self.seen += 1;
        if let Some(last) = self.kept.last_mut().filter(|_| !is_first) {
            *last = last.narrower(sample);
            return;
        }
        if self.kept.len() == MOST_KEPT {
            let (pairs, _) = self.kept.as_chunks();
            self.kept = pairs.iter().map(|&[a, b]| a.narrower(b)).collect();
            self.halvings += 1;
        }
        self.kept.push(sample);
    }

    /// The rate of each steady period. The samples are first widened by `resolution` at both ends.
    pub fn rates(&self, resolution: Span) -> Vec<ServerRate> {
        let widened = |sample: &Sample| sample.widened(resolution);
        let samples: Vec<Sample> = self.kept.iter().map(widened).collect();
        let (mut rates, mut rest) = (Vec::new(), &samples[..]);
        while rest.len() > 1 {
            let length = steady_length(rest);
            rates.extend(rate_of(&rest[..length], &samples));
            rest = &rest[length - 1..];
        }
        rates
    }
}

/// The number of leading samples that agree on one frequency, which is at least two.
fn steady_length(samples: &[Sample]) -> usize {
    let mut common = HertzRange::ANY;
    for (index, later) in samples.iter().enumerate() {
        for earlier in &samples[..index] {
            common = common.intersect(HertzRange::between(earlier, later));
        }
        if common.min > common.max * (1.0 + CRYSTAL_WANDER) {
            return index.max(2);
        }
    }
    samples.len()
}

/// The rate over `samples`, or `None` if they do not limit it or `all` has too few.
fn rate_of(samples: &[Sample], all: &[Sample]) -> Option<ServerRate> {
    // `heads[n]` is the narrowest range from any pair in `samples[..=n]`, and `tails[n]` from any
    // in `samples[n..]`.
    let mut heads = vec![HertzRange::ANY; samples.len()];
    let mut tails = heads.clone();
    for later in 1..samples.len() {
        let ranges = (samples[..later].iter()).map(|own| HertzRange::between(own, &samples[later]));
        heads[later] = ranges.fold(heads[later - 1], HertzRange::narrower);
    }
    for earlier in (0..samples.len() - 1).rev() {
        let ranges =
            (samples[earlier + 1..].iter()).map(|own| HertzRange::between(&samples[earlier], own));
        tails[earlier] = ranges.fold(tails[earlier + 1], HertzRange::narrower);
    }
    let splits = heads
        .iter()
        .zip(&tails)
        .map(|(head, &tail)| head.hull(tail));
    let if_stepped_once = splits.fold(HertzRange::ANY, HertzRange::narrower);
    let lasted = |own: &[Sample]| own[own.len() - 1].at.since(own[0].at);
    let is_finite = |range: &HertzRange| range.min > 0.0 && range.max.is_finite();
    (is_finite(&tails[0]) && all.len() as u64 >= Server::FEWEST_TIMES).then(|| ServerRate {
        if_never_stepped: tails[0],
        if_stepped_once: Some(if_stepped_once).filter(is_finite),
        length: lasted(samples),
        share: lasted(samples).as_f64() / lasted(all).as_f64(),
    })
}
