//! The series that the HTML report draws. Each x is in seconds since the start of the recording,
//! unless its field says otherwise. A *bracket* is the two clock readings around a counter read.

use super::ReferenceOffset;
use crate::{
    base::{Clock, Nanos, Span, Ticks},
    conversion::{Accuracy, ClockModel, Segment},
    evidence::{Band, Evidence, Lead, Sampled},
    recording::observation::Sample,
};

type Points = Vec<(f64, f64)>;

#[derive(Clone, Debug, Default)]
pub struct Plots {
    /// For each reference, the wall clock minus that reference in nanoseconds.
    pub wall_offsets: Vec<(Clock, Points)>,
    pub clocks: Vec<ClockPlot>,
    /// The userpage minus the fitted perf clock, in nanoseconds.
    pub page_error: Points,
    /// Widths of the main clock's brackets in nanoseconds, and how many had each.
    pub widths: Points,
}

#[derive(Clone, Debug)]
pub struct ClockPlot {
    pub clock: Clock,
    /// The clock minus the counter at its declared frequency (or else at the longest segment's), in
    /// nanoseconds. Each jump starts a new series from zero.
    pub gain: Vec<Points>,
    /// The lower ends of the tightest brackets minus the model, in nanoseconds.
    pub floor: Points,
    /// The upper ends of the tightest brackets minus the model, in nanoseconds.
    pub ceiling: Points,
    /// Each segment's start, end, and bound or estimate.
    pub errors: Vec<(f64, f64, Accuracy)>,
}

impl Plots {
    pub fn of(evidence: &Evidence, references: &[ReferenceOffset]) -> Self {
        let page_error = evidence
            .pages
            .readings
            .items()
            .iter()
            .filter_map(|reading| {
                let (perf, main) = (
                    evidence.model_on(Clock::Perf, reading.cpu)?,
                    evidence.model_on(Clock::Monotonic, reading.cpu)?,
                );
                let counter = Ticks(
                    main.during(reading.at)?
                        .line
                        .counter(reading.at.0.into())?
                        .try_into()
                        .ok()?,
                );
                let error = i128::from(reading.page.perf_time(counter)?.0)
                    - perf.during(reading.at)?.line.time(counter);
                Some((seconds(evidence, reading.at), error as f64))
            });
        let widths = evidence
            .main()
            .into_iter()
            .flat_map(|main| main.fitted.widths.buckets());
        // Only some userpage readings are kept, so each CPU's worst misprediction is added.
        let worst = evidence
            .pages
            .cpus
            .values()
            .map(|cpu| cpu.tally)
            .filter(|cpu| cpu.missed > 0)
            .map(|cpu| (seconds(evidence, cpu.worst_at), cpu.worst_miss.as_f64()));
        let against =
            |reference: &ReferenceOffset| (reference.clock, wall_offsets(evidence, reference));
        Self {
            wall_offsets: references.iter().map(against).collect(),
            clocks: evidence
                .clocks
                .iter()
                .filter_map(|sampled| clock(sampled, evidence))
                .collect(),
            page_error: page_error.chain(worst).collect(),
            widths: widths
                .map(|(width, count)| (width as f64, count as f64))
                .collect(),
        }
    }
}

fn seconds(evidence: &Evidence, at: Nanos) -> f64 {
    evidence.elapsed(at).as_secs_f64()
}

/// The wall clock minus a reference, over time. A single read of the RTC is uncertain by a second,
/// and is drawn only if there is no better reading.
fn wall_offsets(evidence: &Evidence, reference: &ReferenceOffset) -> Points {
    let leads = &evidence.leads[&reference.clock];
    let is_precise = |lead: &Lead| lead.lead.width() < Span::SECOND;
    let has_precise = leads.iter().any(is_precise);
    let point = |lead: &Lead| {
        let offset = evidence.wall_lead(lead.at)?.minus(lead.lead).middle();
        Some((
            seconds(evidence, lead.at),
            (offset + reference.timescale_ns).as_f64(),
        ))
    };
    let drawn = leads.iter().filter(|lead| is_precise(lead) || !has_precise);
    drawn.filter_map(point).collect()
}

fn clock(sampled: &Sampled, evidence: &Evidence) -> Option<ClockPlot> {
    let model = evidence.model(sampled.clock)?;
    let residuals = |pick: fn(&Band) -> (Sample, Nanos)| {
        let residual = |(sample, time): (Sample, Nanos)| {
            let segment = evidence
                .model_on(sampled.clock, sample.cpu)?
                .during(sample.at)?;
            Some((
                seconds(evidence, sample.at),
                (i128::from(time.0) - segment.line.time(sample.counter)) as f64,
            ))
        };
        sampled
            .fitted
            .bands
            .iter()
            .map(pick)
            .filter_map(residual)
            .collect()
    };
    let error = |s: &Segment| {
        (
            seconds(evidence, s.during.min),
            seconds(evidence, s.during.max),
            evidence.accuracy_at(s, s.middle()),
        )
    };
    Some(ClockPlot {
        clock: sampled.clock,
        gain: gain(model, evidence),
        floor: residuals(|band| (band.floor, band.floor.before)),
        ceiling: residuals(|band| (band.ceiling, band.ceiling.after)),
        errors: model.segments.iter().map(error).collect(),
    })
}

fn gain(model: &ClockModel, evidence: &Evidence) -> Vec<Points> {
    let hz = evidence
        .declared
        .as_ref()
        .map_or(model.longest().line.hz(), |declared| declared.hz);
    let line = |stretch: &[Segment]| {
        let origin = (
            stretch[0].counter_start,
            stretch[0].line.time(stretch[0].counter_start),
        );
        let ends = stretch.iter().flat_map(|segment| {
            [
                (segment.during.min, segment.counter_start),
                (segment.during.max, segment.counter_end),
            ]
            .map(|(at, counter)| {
                let gained = (segment.line.time(counter) - origin.1) as f64
                    - counter.since(origin.0) as f64 / hz * 1e9;
                (seconds(evidence, at), gained)
            })
        });
        ends.collect()
    };
    model
        .segments
        .chunk_by(|_, next| next.continues)
        .map(line)
        .collect()
}
