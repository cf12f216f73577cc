//! Measures the offset between two streams of samples of one clock: those of two CPUs, or those of
//! the eBPF probe and of user-space threads. Streams that agree can share one fit.
//!
//! Each stream's samples are compared with the other's *chords*, the lines between neighbouring
//! samples. A curve of the clock moves the two sets of residuals in opposite directions, and only a
//! true offset moves them alike. `fit/mod.rs` has the glossary.

use super::rule::Rate;
use crate::{
    base::{
        limits::{FEWEST_ON_A_LINE, NEIGHBOURS, OFFSET_PER_SCATTER},
        stats::quantile,
    },
    recording::observation::Sample,
};

/// The samples are compared in up to this many consecutive parts, to show an offset that changes.
const MOST_PARTS: usize = 4;

/// How far one stream's counter is ahead of another's at the same time, in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct StreamOffset {
    pub ns: f64,
    pub uncertainty_ns: f64,
}

impl StreamOffset {
    /// Returns `|ns| - uncertainty_ns`, which is positive if the two streams surely differ.
    pub fn excess_ns(&self) -> f64 {
        self.ns.abs() - self.uncertainty_ns
    }
}

/// Returns the offsets of `own` from `reference`, in order of time. Each is a median, with the
/// uncertainty `median bracket error + OFFSET_PER_SCATTER * interquartile range`, plus the clock's
/// largest bend if chords are few. `wander` is how far the rate may vary along a chord, as a share.
pub fn offsets(own: &[&Sample], reference: &[&Sample], wander: f64) -> Vec<StreamOffset> {
    let parts = (own.len().min(reference.len()) / (2 * NEIGHBOURS)).clamp(1, MOST_PARTS);
    let of_part = |part: usize| {
        let (mut offsets, mut uncertainties, mut most_bend_ns) = (Vec::new(), Vec::new(), 0.0);
        let mut chords = Vec::new();
        for (one, other, sign) in [(own, reference, 1.0), (reference, own, -1.0)] {
            let samples = &one[part * one.len() / parts..(part + 1) * one.len() / parts];
            for sample in samples.iter().step_by((samples.len() / NEIGHBOURS).max(1)) {
                if let Some((offset, [from, to])) = offset_from(sample, other) {
                    most_bend_ns = bend_at(sample, [from, to], wander).max(most_bend_ns);
                    chords.push([from.at, to.at]);
                    offsets.push(sign * offset.ns);
                    uncertainties.push(offset.uncertainty_ns);
                }
            }
        }
        let [low, median, high] = [0.25, 0.5, 0.75].map(|share| quantile(&mut offsets, share));
        let by_scatter = OFFSET_PER_SCATTER * (high? - low?);
        // Samples that are held against one chord share its bend, so only the chords are
        // independent.
        chords.sort_unstable();
        chords.dedup();
        let by_chance = f64::from(chords.len() <= NEIGHBOURS) * most_bend_ns;
        let offset = StreamOffset {
            ns: median?,
            uncertainty_ns: quantile(&mut uncertainties, 0.5)? + by_scatter + by_chance,
        };
        (offsets.len() >= FEWEST_ON_A_LINE).then_some(offset)
    };
    (0..parts).filter_map(of_part).collect()
}

/// Returns a sample's offset from a chord of the `others`, and that chord's ends. The ends are the
/// sample's two neighbours, or the first and the last of the `others` if it lies outside them.
fn offset_from<'a>(
    sample: &Sample,
    others: &[&'a Sample],
) -> Option<(StreamOffset, [&'a Sample; 2])> {
    let later = others.partition_point(|other| other.at <= sample.at);
    let (from, to) = match (later.checked_sub(1), others.get(later)) {
        (Some(earlier), Some(to)) => (others[earlier], *to),
        _ => (*others.first()?, *others.last()?),
    };
    let rate = Rate::between(from, to).mean;
    let along = sample.middle_since(from) / to.middle_since(from);
    let [own, first, last] = [sample, from, to].map(|end| end.width().as_f64() / 2.0);
    let offset = StreamOffset {
        ns: sample.counter.ticks_since(from.counter) * rate - sample.middle_since(from),
        uncertainty_ns: own + (1.0 - along).abs() * first + along.abs() * last,
    };
    (rate > 0.0 && offset.excess_ns().is_finite()).then_some((offset, [from, to]))
}

/// The most that a clock whose rate varies by the share `wander` is from a chord at a sample, in
/// nanoseconds. At `x` along a chord of length `h`, inside it or not, that is `|wander x (h - x) / h|`.
/// A real offset moves either the sample's time or its counter, so the nearer of the two places counts.
fn bend_at(sample: &Sample, [from, to]: [&Sample; 2], wander: f64) -> f64 {
    let h = to.middle_since(from);
    let by_counter = sample.counter.ticks_since(from.counter) * Rate::between(from, to).mean;
    let bend = |x: f64| (wander * x * (h - x) / h).abs();
    bend(sample.middle_since(from)).min(bend(by_counter))
}
