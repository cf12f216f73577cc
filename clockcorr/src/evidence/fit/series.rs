//! Fits one clock on many CPUs: together if one line serves them all, otherwise each alone.

use super::{
    Bracket,
    breaks::Break,
    track::{Outlier, Pieces, Track},
};
use crate::{
    base::{Clock, Interval, Nanos, Span, stats::Histogram},
    conversion::ClockModel,
    evidence::fit::weights::Weights,
    recording::observation::Sample,
};

/// Past these numbers, neighbouring segments are merged and their bounds grow.
const MAX_SHARED_SEGMENTS: usize = 128;
const MAX_CPU_SEGMENTS: usize = 32;
/// A CPU's own line is too uncertain to be compared until it rests on this many samples.
const SAMPLES_TO_COMPARE: u64 = 32;

/// Where a break falls among the CPUs' samples, the shared fit can see a jump or two that no single
/// CPU does.
const SPARE_SHARED_JUMPS: usize = 2;
/// The shared fit has failed if it keeps under one in this many of the samples that the CPUs' own
/// fits keep. Milder failures are left to the comparison of the lines.
const SHARED_SAMPLES_ONE_IN: u64 = 4;
/// How far a CPU's own line may be from the shared one, as a share of the latter's bound. Where the
/// clock is linear, two fits of it agree far better than their bounds.
const LINEAR_TOLERANCE: f64 = 0.75;
/// The same with a proven skew. A model for each CPU is always true, so any doubt decides for it.
const SKEWED_TOLERANCE: f64 = 0.25;

/// Breaks past this number, over all CPUs, are not listed.
const MAX_LISTED_BREAKS: usize = 1024;

/// How coarse the two things being compared are.
#[derive(Clone, Copy, Debug, Default)]
pub struct Resolution {
    /// The clock moves in steps of this much. A nanosecond is as fine as a model is.
    pub clock: Span,
    /// One tick of the counter, rounded up.
    pub tick: Span,
}

impl Resolution {
    /// The times between which the clock surely was.
    #[inline]
    fn widen(self, sample: &Sample) -> Interval<Nanos> {
        Interval {
            min: sample.before.plus(-self.tick),
            max: sample.after.plus(self.tick + self.clock - Span::NANOSECOND),
        }
    }
}

/// The result for one clock.
#[derive(Clone, Debug)]
pub struct Fitted {
    /// One for all CPUs, or one for each; none if the samples fit no rising line.
    pub models: Vec<ClockModel>,
    pub breaks: Vec<Break>,
    pub omitted_breaks: u64,
    /// With the CPU of each.
    pub outliers: Vec<(u16, Outlier)>,
    pub samples: u64,
    pub rejected: u64,
    /// Of the brackets as they were read, in nanoseconds.
    pub widths: Histogram,
}

#[derive(Clone, Debug)]
pub struct SeriesFit {
    shared: Track,
    by_cpu: Vec<Option<Box<Track>>>,
    samples: u64,
    inverted: u64,
    weights: Weights,
    widths: Histogram,
}

impl Default for SeriesFit {
    fn default() -> Self {
        let shared = Track::new(MAX_SHARED_SEGMENTS);
        Self {
            shared,
            by_cpu: Vec::new(),
            samples: 0,
            inverted: 0,
            weights: Weights::default(),
            widths: Histogram::default(),
        }
    }
}

impl SeriesFit {
    /// The weight of each of the next samples. A weight is a long chain of divisions, and those of
    /// a whole batch overlap where one at a time would hold up the fit.
    pub fn weigh(&mut self, samples: &[Sample], resolution: Resolution) -> Vec<i64> {
        let weight = |sample: &Sample| {
            if sample.after < sample.before {
                0
            } else {
                self.weights.next(resolution.widen(sample).width())
            }
        };
        samples.iter().map(weight).collect()
    }

    #[inline]
    pub fn push(&mut self, sample: &Sample, weight: i64, resolution: Resolution) {
        let Ok(width) = u64::try_from(sample.after.since(sample.before).0) else {
            self.inverted += 1;
            return;
        };
        self.samples += 1;
        self.widths.add(width);
        let Interval {
            min: low,
            max: high,
        } = resolution.widen(sample);
        let bracket = Bracket {
            counter: sample.counter,
            low,
            high,
            at: sample.at,
            weight,
        };

        self.shared.push(&bracket);
        let cpu = usize::from(sample.cpu);
        if cpu >= self.by_cpu.len() {
            self.by_cpu.resize(cpu + 1, None);
        }
        self.by_cpu[cpu]
            .get_or_insert_with(|| Box::new(Track::new(MAX_CPU_SEGMENTS)))
            .push(&bracket);
    }

    /// The present rate on one CPU, as far as it is known.
    pub fn rough_ns_per_tick(&self, cpu: u16) -> Option<f64> {
        self.by_cpu
            .get(usize::from(cpu))?
            .as_ref()?
            .rough_ns_per_tick()
    }

    /// `is_skewed`: the CPUs' counters are known to be out of step.
    pub fn finish(self, clock: Clock, is_skewed: bool) -> Fitted {
        let shared = self.shared.finish();
        let by_cpu: Vec<(u16, Pieces)> = (0..)
            .zip(self.by_cpu)
            .filter_map(|(cpu, track)| Some((cpu, track?.finish())))
            .collect();
        let outliers = by_cpu
            .iter()
            .flat_map(|(cpu, own)| own.outliers.iter().map(|outlier| (*cpu, *outlier)))
            .collect();
        let chosen: Vec<(Option<u16>, Pieces)> =
            if by_cpu.len() < 2 || serves_all(clock, &shared, &by_cpu, is_skewed) {
                vec![(None, shared)]
            } else {
                by_cpu
                    .into_iter()
                    .map(|(cpu, own)| (Some(cpu), own))
                    .collect()
            };
        Fitted {
            breaks: union_of_breaks(&chosen),
            omitted_breaks: chosen
                .iter()
                .map(|(_, pieces)| pieces.omitted_breaks)
                .max()
                .unwrap_or(0),
            outliers,
            samples: self.samples + self.inverted,
            rejected: self.inverted
                + chosen
                    .iter()
                    .map(|(_, pieces)| pieces.rejected)
                    .sum::<u64>(),
            widths: self.widths,
            models: (chosen
                .into_iter()
                .filter(|(_, pieces)| !pieces.segments.is_empty()))
            .map(|(cpu, pieces)| ClockModel {
                clock,
                cpu,
                segments: pieces.segments,
            })
            .collect(),
        }
    }
}

/// Whether the fit of all CPUs together is true of each of them.
fn serves_all(clock: Clock, shared: &Pieces, by_cpu: &[(u16, Pieces)], is_skewed: bool) -> bool {
    let jumps = |pieces: &Pieces| pieces.breaks.iter().filter(|found| found.is_jump()).count();
    let kept = |pieces: &Pieces| {
        pieces
            .segments
            .iter()
            .map(|segment| segment.samples)
            .sum::<u64>()
    };
    // CPUs that take turns on different lines make the shared fit jump about, or keep few samples.
    let most_jumps = by_cpu.iter().map(|(_, own)| jumps(own)).max().unwrap_or(0);
    if jumps(shared) > most_jumps + SPARE_SHARED_JUMPS
        || kept(shared)
            < by_cpu.iter().map(|(_, own)| kept(own)).sum::<u64>() / SHARED_SAMPLES_ONE_IN
    {
        return false;
    }
    let model = ClockModel {
        clock,
        cpu: None,
        segments: shared.segments.clone(),
    };
    let mut own_segments = by_cpu.iter().flat_map(|(_, own)| &own.segments);
    own_segments.all(|own| {
        let Some(common) = model.during(own.during.middle()) else {
            return true;
        };
        let is_linear = shared.breaks.is_empty() && own.samples >= SAMPLES_TO_COMPARE;
        let tolerance = match (is_skewed, is_linear) {
            (true, _) => SKEWED_TOLERANCE * common.bound_ns,
            (false, true) => LINEAR_TOLERANCE * common.bound_ns,
            (false, false) => common.bound_at(own.middle()) + own.bound_ns,
        };
        own.line.minus(&common.line, own.middle()).abs() <= tolerance
    })
}

/// Each break once, however many CPUs showed it.
fn union_of_breaks(tracks: &[(Option<u16>, Pieces)]) -> Vec<Break> {
    let mut union: Vec<Break> = Vec::new();
    for (cpu, pieces) in tracks {
        let known = union.len();
        for found in &pieces.breaks {
            let same = union[..known].iter_mut().find(|other| {
                other.is_jump() == found.is_jump() && other.during.overlaps(found.during)
            });
            if let Some(other) = same {
                other.during = other.during.intersect(found.during).unwrap_or(other.during);
                other.cpu = None;
            } else if union.len() < MAX_LISTED_BREAKS {
                union.push(Break {
                    cpu: *cpu,
                    ..*found
                });
            }
        }
    }
    union.sort_by_key(|found| found.during.min);
    union
}
