//! The series that the HTML report draws. Times are seconds since the start.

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
    /// What the clock has gained on the counter at its declared frequency (or else the clock's
    /// main fitted one), in nanoseconds: a list of lines, each starting from zero after a
    /// jump.
    pub gain: Vec<Points>,
    /// The lower and upper ends of the tightest brackets, minus the model.
    pub floor: Points,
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
        // The pages are thinned evenly, so each CPU's worst miss is added.
        let worst = evidence
            .pages
            .cpus
            .values()
            .map(|cpu| cpu.tally)
            .filter(|cpu| cpu.missed > 0)
            .map(|cpu| (seconds(evidence, cpu.worst_at), cpu.worst_miss.as_f64()));
        let against = |own: &ReferenceOffset| (own.clock, wall_offsets(evidence, own));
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

/// A single read of the RTC is a second wide, and is drawn only where there is nothing better.
fn wall_offsets(evidence: &Evidence, reference: &ReferenceOffset) -> Points {
    let leads = &evidence.leads[&reference.clock];
    let is_sharp = |lead: &Lead| lead.lead.width() < Span::SECOND;
    let has_sharp = leads.iter().any(is_sharp);
    let point = |lead: &Lead| {
        let offset = evidence.wall_lead(lead.at)?.minus(lead.lead).middle();
        Some((
            seconds(evidence, lead.at),
            (offset + reference.timescale_ns).as_f64(),
        ))
    };
    let drawn = leads.iter().filter(|lead| is_sharp(lead) || !has_sharp);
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
