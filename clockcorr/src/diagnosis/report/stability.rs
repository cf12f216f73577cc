//! The stability statistics of one sampled clock.

use super::Stability;
use crate::{
    base::{
        stability::{mtie, oadev, one_two_five},
        stats::median,
    },
    conversion::ClockModel,
    evidence::{Evidence, Sampled},
    recording::observation::Sample,
};

/// A bracket this many times wider than the median was interrupted: its middle says more about the
/// scheduler than about the clock.
const WIDEST_USABLE: f64 = 2.0;
/// Fewer second differences than this make no estimate.
const FEWEST_TERMS: usize = 2;

pub fn of(sampled: &Sampled, evidence: &Evidence) -> Vec<Stability> {
    let first = sampled.phase.slots.iter().flatten().next();
    let Some(model) = first.and_then(|sample| evidence.model_on(sampled.clock, sample.cpu)) else {
        return Vec::new();
    };
    let pieces = pieces(sampled, model, evidence.start.estimated_brackets);
    let step_ns = sampled.phase.step_ns;
    let longest = pieces.iter().map(Vec::len).max().unwrap_or(0);
    let at = |steps: usize| {
        let (deviation, terms) =
            oadev(&pieces, steps).filter(|&(_, terms)| terms >= FEWEST_TERMS)?;
        Some(Stability {
            clock: sampled.clock,
            tau_s: steps as f64 * step_ns as f64 / 1e9,
            oadev: deviation / step_ns as f64,
            mtie_ns: mtie(&pieces, steps),
            terms,
            decimation: step_ns / sampled.phase.first_step_ns,
        })
    };
    one_two_five()
        .take_while(|steps| 2 * steps < longest)
        .filter_map(at)
        .collect()
}

/// The clock minus the line of its longest segment, in nanoseconds, split at jumps.
fn pieces(sampled: &Sampled, model: &ClockModel, estimated_brackets: bool) -> Vec<Vec<f64>> {
    let width = |sample: &Sample| sample.after.since(sample.before).as_f64();
    let widest = WIDEST_USABLE
        * median(sampled.phase.slots.iter().flatten().map(width)).unwrap_or(0.0)
        + 2.0;
    let ns_per_tick = model.longest().line.ns_per_tick();
    let mut jumps = sampled
        .fitted
        .breaks
        .iter()
        .filter(|found| found.is_jump())
        .map(|jump| jump.during)
        .peekable();
    let mut pieces = vec![Vec::new()];
    let mut origin: Option<Sample> = None;
    for slot in &sampled.phase.slots {
        let phase = slot
            .filter(|sample| width(sample) <= widest)
            .and_then(|sample| {
                while jumps.next_if(|jump| jump.max <= sample.at).is_some() {
                    pieces.push(Vec::new());
                    origin = None;
                }
                let off_line = model.during(sample.at).is_some_and(|segment| {
                    let miss = (segment.line.time(sample.counter)
                        - i128::from(sample.before.midpoint(sample.after).0))
                    .abs();
                    miss as f64 > segment.bound_ns + width(&sample) && !estimated_brackets
                });
                if off_line || jumps.peek().is_some_and(|jump| jump.min < sample.at) {
                    return None;
                }
                let origin = origin.get_or_insert(sample);
                let elapsed_ns = (sample.before.since(origin.before).as_f64())
                    .midpoint(sample.after.since(origin.after).as_f64());
                Some(elapsed_ns - sample.counter.since(origin.counter) as f64 * ns_per_tick)
            });
        if let Some(piece) = pieces.last_mut() {
            piece.push(phase.unwrap_or(f64::NAN));
        }
    }
    pieces
}
