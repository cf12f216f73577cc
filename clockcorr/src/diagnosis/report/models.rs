//! Describes the fitted clock models, and the offsets between them, for the report.

use super::{ModelSource, Offset, RateLimit, ReportedModel, ReportedSegment, ReportedTriple};
use crate::{
    base::{Nanos, arithmetic::saturate, time::MICROSECOND, units},
    conversion::{Accuracy, ClockModel, Segment, Triple},
    evidence::{Evidence, fit::Fitted},
    recording::observation::{CounterReader, SampleSource},
};

impl From<Triple> for ReportedTriple {
    fn from(triple: Triple) -> Self {
        Self {
            mult: triple.mult,
            shift: triple.shift,
            offset_ns: triple.offset_ns.to_string(),
        }
    }
}

pub fn describe(model: &ClockModel, evidence: &Evidence) -> ReportedModel {
    let source = match evidence.sampled(model.clock).map(|sampled| sampled.source) {
        None => ModelSource::Derived,
        Some(_) if evidence.start.counter_reader == CounterReader::Table => ModelSource::Table,
        Some(SampleSource::User) => ModelSource::Userspace,
        Some(_) => ModelSource::Probe,
    };
    let segments = model
        .segments
        .iter()
        .map(|fitted| segment(fitted, evidence))
        .collect();
    let fitted = evidence.sampled(model.clock).map(|sampled| &sampled.fitted);
    let widest_ns = fitted.and_then(|fitted| fitted.widest_ns);
    let limited = fitted.or(evidence.main().map(|main| &main.fitted));
    ReportedModel {
        widest: widest_ns.map(|ns| Accuracy::rounded_up(evidence.claim(), ns)),
        rate_limits: limited.map(rate_limits).unwrap_or_default(),
        clock: model.clock,
        cpu: model.cpu,
        source,
        segments,
    }
}

/// The limits on rate variation that a fit's bounds assume, the longest in use first.
pub fn rate_limits(fitted: &Fitted) -> Vec<RateLimit> {
    let total_ns: f64 = fitted
        .limits
        .values()
        .map(|used| used.length.as_f64())
        .sum();
    let mut limits = Vec::new();
    for (&source, used) in &fitted.limits {
        limits.push(RateLimit {
            source,
            share: used.length.as_f64() / total_ns.max(1.0),
            largest_ppb: used.largest * 1e9,
        });
    }
    limits.sort_by(|a, b| b.share.total_cmp(&a.share));
    limits
}

fn segment(segment: &Segment, evidence: &Evidence) -> ReportedSegment {
    let (triple, triple_bound_ns) = segment.triple();
    let accuracy = evidence.accuracy_at(segment, segment.middle());
    let drift_ppb = evidence
        .declared
        .as_ref()
        .map(|declared| segment.drift_ppb(declared.hz));
    let drift_uncertainty_ppb = segment.rate_uncertainty * 1e9;
    ReportedSegment {
        counter_start: segment.counter_start,
        counter_end: segment.counter_end,
        start_ns: evidence.elapsed(segment.during.min),
        end_ns: evidence.elapsed(segment.during.max),
        clocksource: evidence.state.clocksource_of(segment.during).cloned(),
        counter_ref: segment.line.counter_ref,
        ns_ref: segment.line.ns_ref,
        line_mult: segment.line.mult.to_string(),
        line_shift: segment.line.shift,
        hz: segment.line.hz(),
        hz_uncertainty: segment.line.hz() * segment.rate_uncertainty,
        drift_ppb,
        drift_uncertainty_ppb,
        gain_per_day_ns: drift_ppb.map(|ppb| units::ns_per_day(ppb).round()),
        accuracy,
        // A ppb is a nanosecond per second.
        good_to_1us_s: ((MICROSECOND as f64 - segment.bound_ns).max(0.0) / drift_uncertainty_ppb
            * 1e3)
            .round()
            / 1e3,
        residual_ns: (segment.residual_ns * 10.0).round() / 10.0,
        samples: segment.samples,
        triple: triple.into(),
        triple_bound_ns: Accuracy::rounded_up(accuracy.claim, triple_bound_ns).bound_ns(),
    }
}

/// Each clock against the first, by their last segments, at the first clock's last counter value.
pub fn offsets(evidence: &Evidence) -> Vec<Offset> {
    let last = |models: &[ClockModel]| Some((models[0].clock, *models[0].segments.last()?));
    let lasts: Vec<_> = evidence
        .models
        .chunk_by(|a, b| a.clock == b.clock)
        .filter_map(last)
        .collect();
    let Some((_, first)) = lasts.first() else {
        return Vec::new();
    };
    let counter = first.counter_end;
    let offset = |(clock, segment): &(_, Segment)| Offset {
        clock: *clock,
        offset_ns: Nanos(saturate(
            segment.line.time(counter) - first.line.time(counter),
        )),
        accuracy: evidence.accuracy_at(segment, counter),
        rate_ppb: segment.drift_ppb(first.line.hz()),
    };
    lasts.iter().map(offset).collect()
}
