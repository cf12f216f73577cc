//! Whether one line serves all CPUs. Lines are compared only over stretches of time that both were
//! fitted to, and at both ends of those, so that a difference in rate shows as well as one in offset.

use super::track::{Counts, Tracked};
use crate::{
    base::{Interval, Nanos, TickSpan, Ticks, arithmetic::round},
    conversion::{Segment, Support},
};

/// CPUs that take turns on different lines break the shared fit up. It is given up once it has this
/// many times the troubles of all the CPUs' own fits, and some more.
const TROUBLES_PER_OWN: u64 = 2;
const SPARE_TROUBLES: u64 = 16;
/// Where a break falls among the CPUs' samples, the shared fit can see a jump that no CPU does.
const SPARE_JUMPS: u64 = 2;
const RUNS_PER_SPARE_JUMP: u64 = 16;
/// A CPU's own line is too uncertain to be compared closely until it rests on this many samples.
const SAMPLES_TO_COMPARE: u64 = 32;
/// How far a CPU's own line may be from the shared one, as a share of the latter's bound. Where the
/// clock is linear, two fits of it agree far better than their bounds.
const LINEAR_TOLERANCE: f64 = 0.75;
/// The same with a proven skew. A model for each CPU is always true, so any doubt decides for it.
const SKEWED_TOLERANCE: f64 = 0.25;

/// Fewer handovers than one in this many samples are rare enough for what happens at them to be theirs.
const RARE_ONE_IN: u64 = 5;
/// Bends at handovers are no chance past this many times their share, and some more.
const BENDS_PER_EXPECTED: f64 = 3.0;
const SPARE_BENDS: f64 = 2.0;

/// How a knot follows on from those before it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Fit {
    Smooth,
    Bent,
    Jump,
}

/// Where CPUs take long turns, as under a thread that is not pinned, their lines have no time in
/// common. An offset then shows only in what happens when one hands over to the next.
#[derive(Clone, Copy, Debug, Default)]
pub struct Handovers {
    links: u64,
    bends: u64,
    count: u64,
    bends_at_one: u64,
    jumps_at_one: u64,
}

impl Handovers {
    #[inline]
    pub fn add(&mut self, is_handover: bool, fit: Fit) {
        self.links += 1;
        self.count += u64::from(is_handover);
        if fit != Fit::Smooth {
            self.bends += 1;
            self.bends_at_one += u64::from(is_handover);
            self.jumps_at_one += u64::from(is_handover && fit == Fit::Jump);
        }
    }

    /// `turns` is how often the CPU changed from one of the `samples` to the next.
    pub fn are_rough(self, turns: u64, samples: u64) -> bool {
        let expected = self.bends as f64 * self.count as f64 / self.links as f64;
        let are_bent = self.bends_at_one as f64 > BENDS_PER_EXPECTED * expected + SPARE_BENDS;
        turns * RARE_ONE_IN < samples && (self.jumps_at_one > 0 || are_bent)
    }
}

pub fn troubles(counts: Counts) -> u64 {
    counts.runs + counts.strays + counts.glitches
}

/// The most that the shared fit may have, beside these fits of each CPU.
pub fn most_troubles(own: impl Iterator<Item = Counts>) -> u64 {
    TROUBLES_PER_OWN * own.map(troubles).sum::<u64>() + SPARE_TROUBLES
}

/// Whether the fit of all CPUs together is true of each of them. `is_skewed`: their counters are
/// known to be out of step.
pub fn serves_all(shared: &Tracked, by_cpu: &[(u16, Tracked)], is_skewed: bool) -> bool {
    let all = || by_cpu.iter().map(|(_, own)| own);
    let own_jumps: u64 = all().map(|own| own.summary.breaks.jumps).sum();
    let own_glitches: u64 = all().map(|own| own.counts.glitches).sum();
    let spare_jumps = SPARE_JUMPS + shared.counts.runs / RUNS_PER_SPARE_JUMP;
    let is_apart = |own: &Tracked| {
        let offsets = offsets(own, &by_cpu[0].1, Support::Neighbours);
        offsets.iter().any(|ticks| !ticks.contains(TickSpan::ZERO))
    };
    troubles(shared.counts) <= most_troubles(all().map(|own| own.counts))
        && shared.summary.breaks.jumps <= own_jumps + spare_jumps
        && shared.counts.glitches <= own_glitches + own_jumps + spare_jumps - SPARE_JUMPS
        && !all().any(is_apart)
        && all().all(|own| follows(own, shared, is_skewed))
}

fn follows(own: &Tracked, shared: &Tracked, is_skewed: bool) -> bool {
    let is_linear = shared.counts.runs == 1;
    overlaps(&own.summary.segments, &shared.summary.segments).all(|(own, common, _)| {
        let apart = |counter| own.line.minus(&common.line, counter).abs();
        let share = match (is_skewed, is_linear && own.samples >= SAMPLES_TO_COMPARE) {
            (true, _) => SKEWED_TOLERANCE,
            (false, true) => LINEAR_TOLERANCE,
            (false, false) => return true,
        };
        let tolerance = share * common.bound_ns;
        let by_slope = own.rate_uncertainty * own.duration_ns();
        let at_ends = own.ends().map(apart);
        (apart(own.middle()) <= tolerance || !common.covers(own.middle()))
            && (!is_linear || at_ends[0].max(at_ends[1]) <= tolerance + by_slope)
    })
}

/// A CPU's counter minus the reference's, in order of time, wherever both have a line with at
/// least this support.
pub fn offsets(own: &Tracked, reference: &Tracked, least: Support) -> Vec<Interval<TickSpan>> {
    let lines = |tracked: &Tracked| -> Vec<Segment> {
        let all = tracked
            .summary
            .segments
            .iter()
            .chain(&tracked.summary.end_runs);
        all.filter(|segment| segment.support <= least)
            .copied()
            .collect()
    };
    let (ours, theirs) = (lines(own), lines(reference));
    let mut offsets = Vec::new();
    for (own, reference, during) in overlaps(&ours, &theirs) {
        for at in [during.min, during.max] {
            offsets.extend(offset_at(own, reference, at).map(|ticks| (at, ticks)));
        }
    }
    offsets.sort_by_key(|(at, _)| *at);
    offsets.into_iter().map(|(_, ticks)| ticks).collect()
}

/// Each pair of segments with some time in common, and that time.
fn overlaps<'a>(
    ours: &'a [Segment],
    theirs: &'a [Segment],
) -> impl Iterator<Item = (&'a Segment, &'a Segment, Interval<Nanos>)> {
    ours.iter().flat_map(move |own| {
        theirs.iter().filter_map(move |other| {
            let during = own.during.intersect(other.during)?;
            (during.min < during.max).then_some((own, other, during))
        })
    })
}

fn offset_at(own: &Segment, reference: &Segment, at: Nanos) -> Option<Interval<TickSpan>> {
    let along = at.since(own.during.min).as_f64() / own.during.width().as_f64();
    let counter = own.counter_start.plus(round(along * own.ticks()));
    let time = own.line.time(counter);
    let theirs = Ticks(reference.line.counter(time)?.try_into().ok()?);
    let ahead = TickSpan(counter.since(theirs).try_into().ok()?);
    let bound_ns = own.bound_at(counter) + reference.bound_at(theirs);
    let bound = TickSpan(round((bound_ns / own.line.ns_per_tick()).ceil()));
    Some(Interval::exactly(ahead).widen(bound))
}
