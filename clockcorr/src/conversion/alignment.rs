//! Converts times from one machine's wall clock to another's, by what their traces show of each other.
//! `evidence/causality` works an [`Alignment`] out, and docs/alignment.md gives the argument.

use std::{cmp::max_by_key, ops::RangeInclusive};

use super::{Accuracy, Claim, Placement, Routed};
use crate::base::{
    Interval, Nanos, Span, Timestamp,
    arithmetic::{round, saturate},
};

/// A time during which one straight line fits all the evidence. The *shift* is the other clock minus this one.
#[derive(Clone, Debug)]
pub struct AlignedStretch {
    /// The line: `shift(t) = shift + drift * (t - origin)`.
    pub origin: Nanos,
    pub shift: Span,
    pub drift: f64,
    /// How far the evidence allows the true drift to be from `drift`.
    pub drift_error: f64,
    /// By how much the error can grow in each nanosecond away from the evidence.
    pub growth: f64,
    /// The time of each piece of evidence, with the most that the line is wrong there in ns. It is sorted, and
    /// not empty.
    pub errors: Vec<(Nanos, f64)>,
    /// The times for which the line may be the right one. Those of neighbouring stretches overlap.
    pub reach: Interval<Nanos>,
    /// The same, as numbers of packets in the capture that gave the evidence.
    pub places: RangeInclusive<u32>,
    pub claim: Claim,
}

/// What one stretch says of a time.
#[derive(Clone, Copy)]
struct Opinion {
    shift: Span,
    error_ns: f64,
}

impl AlignedStretch {
    #[inline]
    pub fn shift_at(&self, time: Nanos) -> Span {
        self.shift + Span(round(self.drift * time.since(self.origin).as_f64()))
    }

    /// The most that the line is wrong at a time, in ns.
    pub fn error_at(&self, time: Nanos) -> f64 {
        self.opinion(time).error_ns
    }

    #[inline]
    fn opinion(&self, time: Nanos) -> Opinion {
        let next = self.errors.partition_point(|&(at, _)| at < time);
        let beside = match self.errors.get(next) {
            Some(&(at, _)) if at == time => &self.errors[next..=next],
            _ => &self.errors[next.saturating_sub(1)..self.errors.len().min(next + 1)],
        };
        // Between two pieces of evidence the clock may have stepped, so that only one of them holds, and that may be the
        // farther.
        let (mut error_ns, mut distance_ns) = (0_f64, 0_f64);
        for &(at, own_ns) in beside {
            error_ns = error_ns.max(own_ns);
            distance_ns = distance_ns.max(time.since(at).abs().as_f64());
        }
        Opinion {
            shift: self.shift_at(time),
            error_ns: error_ns + self.growth * distance_ns + 1.0,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Alignment {
    /// They are in the order of their places, and there is at least one.
    stretches: Vec<AlignedStretch>,
    /// Their indices, sorted by the start of their reach. Each comes with the index of the stretch that reaches farthest
    /// among those up to it.
    by_time: Vec<(usize, usize)>,
    /// The lengths of their reaches, added up.
    length: Span,
    /// Whether either clock seems to have stepped, so that times may change their order.
    pub has_step: bool,
    /// The error that every result has besides that of the lines.
    pub error: Accuracy,
    /// The index of the trace whose packets the stretches' `places` count, if they can be relied on.
    pub capture: Option<usize>,
}

impl Alignment {
    /// `stretches` must not be empty.
    pub fn new(stretches: Vec<AlignedStretch>, has_step: bool) -> Self {
        let mut by_time: Vec<(usize, usize)> = (0..stretches.len()).map(|own| (own, own)).collect();
        by_time.sort_by_key(|&(own, _)| stretches[own].reach.min);
        for index in 1..by_time.len() {
            let both = [by_time[index - 1].1, by_time[index].0];
            by_time[index].1 = max_by_key(both[0], both[1], |&own| stretches[own].reach.max);
        }
        Self {
            length: Self::length_of(&stretches),
            stretches,
            by_time,
            has_step,
            error: Accuracy::EXACT,
            capture: None,
        }
    }

    pub fn length_of(stretches: &[AlignedStretch]) -> Span {
        (stretches.iter()).fold(Span::ZERO, |sum, own| sum + own.reach.width())
    }

    pub fn stretches(&self) -> &[AlignedStretch] {
        &self.stretches
    }

    /// The stretch that rests on the most evidence.
    pub fn main_stretch(&self) -> &AlignedStretch {
        let all = self.stretches.iter();
        let main = all.max_by_key(|own| (own.claim == Claim::Bound, own.errors.len()));
        main.expect("there is a stretch")
    }

    /// Converts a time. If it is that of a packet in [`Self::capture`], its `place` there tells on which side of a
    /// step back it lies.
    #[inline]
    pub fn convert(&self, value: Timestamp, place: Option<u32>) -> Routed {
        let time = Nanos(saturate(value.0));
        let (opinion, claim, placement) = match (&self.stretches[..], place) {
            ([only], _) => {
                let claim = only.reach.contains(time).then_some(only.claim);
                (only.opinion(time), claim, Placement::Samples)
            }
            (_, Some(place)) => self.by_place(time, place),
            (_, None) => self.by_time(time),
        };
        let accuracy = Accuracy::rounded_up(claim.unwrap_or(Claim::Estimate), opinion.error_ns);
        let shifted = Timestamp(value.0 + i128::from(opinion.shift.0));
        Routed {
            extrapolated: claim.is_none(),
            placement,
            ..Routed::new(shifted, accuracy.plus(self.error))
        }
    }

    fn by_place(&self, time: Nanos, place: u32) -> Verdict {
        let first = self
            .stretches
            .partition_point(|own| *own.places.end() < place);
        let possible = self.stretches[first..]
            .iter()
            .take_while(|own| own.places.contains(&place));
        let nearest = &self.stretches[first.min(self.stretches.len() - 1)];
        combine(possible, time).unwrap_or_else(|| (nearest.opinion(time), None, Placement::Samples))
    }

    fn by_time(&self, time: Nanos) -> Verdict {
        let (all, reaches) = (&self.stretches, |own: usize| {
            self.stretches[own].reach.max >= time
        });
        let (begun, later) = (self.by_time).split_at(
            self.by_time
                .partition_point(|&(own, _)| all[own].reach.min <= time),
        );
        let possible = begun
            .iter()
            .rev()
            .take_while(|(_, farthest)| reaches(*farthest));
        let possible = possible
            .filter(|(own, _)| reaches(*own))
            .map(|&(own, _)| &all[own]);
        // A time shortly before the first evidence or after the last may be of that end's stretch, even if a clock went back
        // and another stretch has it too.
        let (first, last) = (&all[0], &all[all.len() - 1]);
        let ends = [
            (first, first.reach.min.since(time)),
            (last, time.since(last.reach.max)),
        ];
        let ends = ends
            .into_iter()
            .filter(|(_, beyond)| Span::ZERO < *beyond && *beyond <= self.length);
        let is_inside = ends.clone().next().is_none();
        let verdict = combine(possible.chain(ends.map(|(own, _)| own)), time);
        let verdict = verdict
            .map(|(opinion, claim, placement)| (opinion, claim.filter(|_| is_inside), placement));
        verdict.unwrap_or_else(|| {
            let beside = [
                begun.last().map(|own| own.1),
                later.first().map(|own| own.0),
            ];
            let nearest = beside
                .into_iter()
                .flatten()
                .min_by_key(|&own| all[own].reach.miss(time).abs());
            (
                all[nearest.expect("there is a stretch")].opinion(time),
                None,
                Placement::Samples,
            )
        })
    }
}

/// An opinion, and its claim unless it is from beyond the evidence.
type Verdict = (Opinion, Option<Claim>, Placement);

/// Returns an opinion that covers those of all the `possible` stretches, if there are any.
fn combine<'a>(
    possible: impl Iterator<Item = &'a AlignedStretch> + Clone,
    time: Nanos,
) -> Option<Verdict> {
    let opinions = possible.clone().map(|own| own.opinion(time));
    let surest = opinions
        .clone()
        .min_by(|a, b| a.error_ns.total_cmp(&b.error_ns))?;
    // Where the rate changed, one line passes into the next, so that the results keep their order. A line that
    // disagrees with the surest is that of the other side of a step.
    let (mut sum, mut weights, mut placement) = (0.0, 0.0, Placement::Samples);
    for (own, opinion) in possible.clone().zip(opinions.clone()) {
        let apart_ns = (opinion.shift - surest.shift).as_f64();
        if apart_ns.abs() > 2.0 * surest.error_ns {
            placement = Placement::AtBreak;
            continue;
        }
        let inside = time.since(own.reach.min).min(own.reach.max.since(time));
        let weight = inside.as_f64().max(1.0);
        (sum, weights) = (sum + weight * apart_ns, weights + weight);
    }
    let shift = surest.shift + Span::rounded(sum / weights);
    let errors = opinions.map(|own| (own.shift - shift).abs().as_f64() + own.error_ns);
    let error_ns = errors.fold(0.0, f64::max);
    Some((
        Opinion { shift, error_ns },
        possible.map(|own| own.claim).max(),
        placement,
    ))
}
