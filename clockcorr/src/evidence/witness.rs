//! MONOTONIC as threads saw it, beside the probe's view.
//!
//! The probe has ten times the samples, so it gives the rate and shows every bend. A thread reads
//! the counter without a helper in between, so its brackets are half as wide. The two are compared
//! apart first. Then the threads' model narrows the probe's wherever that shows nothing but its own
//! brackets.

use super::fit::Fitted;
use crate::{
    base::Span,
    conversion::{ClockModel, Segment, Support},
    recording::observation::Sample,
};

/// The probe's model may reach this many of the threads' periods farther than theirs.
const OVERHANG_PERIODS: i64 = 3;

/// The probe's fit against the threads', before either has constrained the other.
#[derive(Clone, Copy, Debug)]
pub struct FitsApart {
    pub difference_ns: f64,
    /// The sum of their bounds.
    pub bounds_ns: f64,
}

impl FitsApart {
    fn excess_ns(&self) -> f64 {
        self.difference_ns.abs() - self.bounds_ns
    }
}

/// The typical result at some of the threads' `samples`. Anywhere else, the threads may have been
/// stopped while the clock was steered.
pub fn compare(probe: &Fitted, threads: &Fitted, samples: &[Sample]) -> Option<FitsApart> {
    let witness = threads.models.first()?;
    let theirs = witness.longest();
    let cpu = witness.cpu.unwrap_or(0);
    let mut models = probe.models.iter();
    let model = models.find(|model| model.cpu.is_none_or(|own| own == cpu))?;

    let mut results = Vec::new();
    for sample in samples {
        if witness.cpu.is_none_or(|own| own == sample.cpu)
            && theirs.during.contains(sample.at)
            && let Some(ours) = model.during(sample.at)
        {
            results.push(FitsApart {
                difference_ns: ours.line.minus(&theirs.line, sample.counter),
                bounds_ns: ours.bound_at(sample.counter) + theirs.bound_at(sample.counter),
            });
        }
    }
    results.sort_by(|a, b| a.excess_ns().total_cmp(&b.excess_ns()));
    results.get(results.len() / 2).copied()
}

pub fn narrow(probe: &mut Fitted, threads: &Fitted) {
    let [probe_ns, threads_ns] =
        [&*probe, threads].map(|fitted| fitted.widths.percentile(50).unwrap_or(0) as f64);
    if threads_ns >= probe_ns {
        return;
    }
    let narrowing = Narrowing {
        plain_ns: probe_ns,
        gain_ns: (probe_ns - threads_ns) / 2.0,
        overhang: threads.period * OVERHANG_PERIODS,
    };
    for model in &mut probe.models {
        if let Some(witness) = threads.models.iter().find(|own| own.cpu == model.cpu) {
            narrowing.apply(model, witness);
        }
    }
}

struct Narrowing {
    /// A bound that is wider than the probe's usual bracket tells of something that the probe saw.
    /// The threads may have missed it.
    plain_ns: f64,
    /// The part of the probe's bound that is due to its wider brackets. No more is ever taken off.
    gain_ns: f64,
    overhang: Span,
}

impl Narrowing {
    fn apply(&self, model: &mut ClockModel, witness: &ClockModel) {
        let shift = self.shift(model, witness).unwrap_or_default();
        let is_alone = model.segments.len() == 1 && witness.segments.len() == 1;
        let overhang = if is_alone { self.overhang } else { Span::ZERO };
        for segment in &mut model.segments {
            let theirs = witness.during(segment.during.middle()).filter(|theirs| {
                let reach = theirs.during.widen(overhang);
                reach.contains(segment.during.min) && reach.contains(segment.during.max)
            });
            *segment = self.narrowed(segment, shift, theirs);
        }

        let mut pieces = Vec::with_capacity(model.pieces.len());
        for piece in model.pieces.iter() {
            self.add_parts(piece, shift, &witness.pieces, &mut pieces);
        }
        model.pieces = pieces.into();
    }

    fn is_plain(&self, segment: &Segment) -> bool {
        segment.support == Support::Line && segment.bound_ns <= self.plain_ns
    }

    /// A read does not sit in the middle of its bracket, so the narrower ones give the better offset.
    fn shift(&self, model: &ClockModel, witness: &ClockModel) -> Option<Span> {
        let theirs = witness.longest();
        let ours = model.during(theirs.during.middle())?;
        let apart_ns = theirs.line.minus(&ours.line, theirs.middle());
        let are_close = self.is_plain(ours) && self.is_plain(theirs);
        (are_close && apart_ns.abs() <= theirs.bound_ns).then(|| Span::rounded(apart_ns))
    }

    /// Cuts a piece wherever the threads' bound changes.
    fn add_parts(
        &self,
        piece: &Segment,
        shift: Span,
        theirs: &[Segment],
        parts: &mut Vec<Segment>,
    ) {
        let mut rest = *piece;
        let first = theirs.partition_point(|other| other.during.max < piece.during.min);
        let met = theirs[first..].iter();
        for other in met.take_while(|other| other.during.min <= piece.during.max) {
            if !self.is_plain(piece) || !self.is_plain(other) {
                continue;
            }
            if let Some([before, after]) = rest.cut(other.counter_start) {
                parts.push(self.narrowed(&before, shift, None));
                rest = after;
            }
            if !other.covers(rest.counter_start) || other.counter_end == rest.counter_start {
                continue;
            }
            let Some([inside, after]) = rest.cut(other.counter_end) else {
                return parts.push(self.narrowed(&rest, shift, Some(other)));
            };
            parts.push(self.narrowed(&inside, shift, Some(other)));
            rest = after;
        }
        parts.push(self.narrowed(&rest, shift, None));
    }

    /// `ours` moved by `shift`, with the least bound that it or `theirs` vouches for.
    fn narrowed(&self, ours: &Segment, shift: Span, theirs: Option<&Segment>) -> Segment {
        let mut moved = *ours;
        moved.line.ns_ref = ours.line.ns_ref.plus(shift);
        moved.bound_ns += shift.abs().as_f64();
        if let Some(theirs) = theirs.filter(|theirs| self.is_plain(ours) && self.is_plain(theirs)) {
            let by_theirs =
                |counter| theirs.line.minus(&moved.line, counter).abs() + theirs.bound_at(counter);
            let [first, last] = ours.ends().map(by_theirs);
            let least_ns = ours.bound_ns - self.gain_ns;
            moved.bound_ns = moved.bound_ns.min(first.max(last).max(least_ns));
        }
        moved
    }
}
