//! Derives the models of BOOTTIME, REALTIME and TAI from that of MONOTONIC. The kernel computes
//! each as MONOTONIC plus an offset, and the recorder polls those offsets.

use std::sync::Arc;

use super::State;
use crate::{
    base::{Clock, Interval, Nanos},
    conversion::{ClockModel, Segment, Support},
    recording::observation::{SampleSource, Start},
};

pub fn models(sampled: &[ClockModel], start: &Start, state: &State) -> Vec<ClockModel> {
    let mut models = Vec::new();
    // The offsets are from this process's MONOTONIC, and say nothing about another.
    if start.is_main(Clock::Monotonic, SampleSource::Probe) && state.bpf.is_another_clock() {
        return models;
    }
    for monotonic in sampled
        .iter()
        .filter(|model| model.clock == Clock::Monotonic)
    {
        for (clock, _) in state.offsets() {
            if clock == Clock::Boottime && !start.host.knows_boottime() {
                continue;
            }
            let segments = shifted(&monotonic.segments, clock, state);
            if !segments.is_empty() {
                models.push(ClockModel {
                    clock,
                    cpu: monotonic.cpu,
                    segments,
                    pieces: Arc::default(),
                });
            }
        }
    }
    models
}

/// Turns segments of MONOTONIC into segments of `clock`, by adding the offset that held at the
/// time.
pub fn shifted(monotonic: &[Segment], clock: Clock, state: &State) -> Vec<Segment> {
    let Some((_, history)) = state.offsets().into_iter().find(|(own, _)| *own == clock) else {
        return Vec::new();
    };
    let mut segments = Vec::new();
    for (index, held) in history.0.iter().enumerate() {
        // Between the polls on either side of a step, it is not known which offset held.
        let during = Interval {
            min: if index == 0 {
                Nanos::MIN
            } else {
                held.seen.min
            },
            max: if index + 1 == history.0.len() {
                Nanos::MAX
            } else {
                held.seen.max
            },
        };
        let first = segments.len();
        let parts = monotonic.iter();
        segments.extend(parts.filter_map(|segment| segment.shifted_part(during, held.value)));
        if let Some(after_step) = segments.get_mut(first) {
            after_step.continues = false;
        }
    }
    segments
}

/// Marks the parts of `pieces` that lie in `stalls`, which are sorted. The eBPF probe goes on
/// sampling MONOTONIC while the recorder is stopped, but no poll then sees the offset.
pub fn mark_unpolled(pieces: &[Segment], stalls: &[Interval<Nanos>]) -> Vec<Segment> {
    let mut parts = Vec::with_capacity(pieces.len());
    for piece in pieces {
        parts.push(*piece);
        let first = stalls.partition_point(|stall| stall.max <= piece.during.min);
        let later = stalls[first..].iter();
        for stall in later.take_while(|stall| stall.min < piece.during.max) {
            let [start, end] = [stall.min, stall.max].map(|at| piece.counter_near(at));
            // The earlier parts end before this stall.
            let mut rest = parts.split_off(parts.len() - 1);
            Segment::cut_among(&mut rest, start);
            Segment::cut_among(&mut rest, end);
            for mut part in rest {
                if start < part.counter_end && part.counter_start < end {
                    part.support = Support::Unpolled;
                }
                parts.push(part);
            }
        }
    }
    parts
}
