//! Fits one clock on many CPUs: together if one line serves them all, otherwise each alone.

use super::{
    Bracket, agreement,
    breaks::Break,
    hindsight::{Steering, look_back},
    shared::{SharedTrack, Step},
    track::{Outlier, Track, Tracked},
    weights::Weights,
};
use crate::{
    base::{Clock, Interval, Nanos, Span, TickSpan, stats::Histogram},
    conversion::{ClockModel, Support},
    evidence::Phase,
    recording::observation::Sample,
};

/// A report shows no more segments than this. Conversions do not go by them.
const MAX_SHARED_SEGMENTS: usize = 128;
const MAX_CPU_SEGMENTS: usize = 32;
/// Breaks past this number, over all CPUs, are not listed.
const MAX_LISTED_BREAKS: usize = 1024;

/// How much of a fit is kept.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Detail {
    /// Enough to convert by. Memory grows with the number of times that the rate changes.
    #[default]
    Pieces,
    /// Enough for a report, in bounded memory.
    Summary,
}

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
    /// The first few of the `glitches`.
    pub outliers: Vec<Outlier>,
    pub glitches: u64,
    pub samples: u64,
    pub rejected: u64,
    /// Samples at which the rate changed by more than a daemon usually steers.
    pub erratic: u64,
    /// Of the brackets as they were read, in nanoseconds.
    pub widths: Histogram,
    /// Where each CPU has a model: its counter minus the first's, at several times.
    pub cpu_offsets: Vec<(u16, Vec<Interval<TickSpan>>)>,
    /// The time between a CPU's samples.
    pub period: Span,
    /// Of the first CPU that gave a sample.
    pub phase: Option<Box<Phase>>,
}

#[derive(Clone, Debug)]
pub struct SeriesFit {
    period: Span,
    /// The period, or what it has become where samples were removed.
    spacing: Span,
    detail: Detail,
    hides_steps: bool,
    /// For the first CPU.
    phase: Option<Box<Phase>>,
    /// Of all CPUs, once there are two and for as long as they seem to follow one line.
    shared: Option<SharedTrack>,
    pub uses_threads: bool,
    by_cpu: Vec<Option<Box<Track>>>,
    samples: u64,
    inverted: u64,
    /// Of the last sample, and how often it has changed.
    cpu: u16,
    turns: u64,
    weights: Weights,
    widths: Histogram,
}

impl SeriesFit {
    /// `period` is the time between a CPU's samples.
    pub fn new(clock: Clock, period: Span, detail: Detail, phase: Phase) -> Self {
        Self {
            period,
            spacing: period,
            detail,
            // A round trip is wide enough for a server's step to pass for a change of delay.
            hides_steps: clock.is_server(),
            phase: Some(Box::new(phase)),
            shared: None,
            uses_threads: false,
            by_cpu: Vec::new(),
            samples: 0,
            inverted: 0,
            cpu: 0,
            turns: 0,
            weights: Weights::default(),
            widths: Histogram::default(),
        }
    }

    /// The time between a CPU's samples from here on, if that is not the period.
    pub fn set_spacing(&mut self, spacing: Option<Span>) {
        self.spacing = spacing.unwrap_or_default().max(self.period);
        for track in self.by_cpu.iter_mut().flatten() {
            track.set_period(self.spacing);
        }
    }

    pub fn push(&mut self, samples: &[Sample], resolution: Resolution) {
        let own = self.by_cpu.iter().flatten().map(|track| track.counts());
        let mut most_troubles = agreement::most_troubles(own);
        let mut brackets = self.brackets(samples, resolution);
        // The shared track begins as a copy of the first CPU's, which has had the brackets up to there.
        let mut copied = 0;
        for (index, bracket) in brackets.iter().enumerate() {
            if let Some(Some(own)) = self.by_cpu.get_mut(usize::from(bracket.cpu)) {
                own.push(bracket);
                continue;
            }
            if self.shared.is_none() {
                copied = index;
                most_troubles = u64::MAX;
            }
            self.add_cpu(bracket.cpu).push(bracket);
        }
        if let Some(shared) = &mut self.shared {
            brackets.drain(..copied);
            let step = Step {
                brackets,
                period: self.spacing,
                most_troubles,
            };
            shared.push(step, self.uses_threads);
        }
    }

    /// A weight is a long chain of divisions, and those of a whole batch overlap where one at a time
    /// would hold up the fit.
    fn brackets(&mut self, samples: &[Sample], resolution: Resolution) -> Vec<Bracket> {
        self.weights.seed(
            samples
                .iter()
                .map(|sample| resolution.widen(sample).width()),
        );
        let mut brackets = Vec::with_capacity(samples.len());
        for sample in samples {
            let Ok(width) = u64::try_from(sample.width().0) else {
                self.inverted += 1;
                continue;
            };
            self.widths.add(width);
            self.turns += u64::from(std::mem::replace(&mut self.cpu, sample.cpu) != sample.cpu);
            let widened = resolution.widen(sample);
            brackets.push(Bracket {
                cpu: sample.cpu,
                counter: sample.counter,
                low: widened.min,
                high: widened.max,
                at: sample.at,
                weight: self.weights.next(widened.width()),
            });
        }
        self.samples += brackets.len() as u64;
        brackets
    }

    /// Until there is a second CPU, the first one's track is the shared one.
    #[cold]
    fn add_cpu(&mut self, cpu: u16) -> &mut Track {
        let mut tracks = self.by_cpu.iter_mut().flatten();
        if let (Some(only), None) = (tracks.next(), tracks.next()) {
            let mut shared = only.clone();
            shared.phase = None;
            self.shared = Some(SharedTrack::new(shared));
            only.set_most_segments(MAX_CPU_SEGMENTS);
        }
        let phase = self.phase.take();
        let most_segments = if phase.is_some() {
            MAX_SHARED_SEGMENTS
        } else {
            MAX_CPU_SEGMENTS
        };
        let keeps_pieces = self.detail == Detail::Pieces;
        let usual_width = self.weights.first_width_ns();
        let mut track = Track::new(self.spacing, usual_width, most_segments, keeps_pieces);
        track.phase = phase;
        track.set_hides_steps(self.hides_steps);

        let cpu = usize::from(cpu);
        self.by_cpu.resize(self.by_cpu.len().max(cpu + 1), None);
        self.by_cpu[cpu].insert(Box::new(track))
    }

    /// The present rate on one CPU, as far as it is known.
    pub fn rough_ns_per_tick(&self, cpu: u16) -> Option<f64> {
        self.by_cpu
            .get(usize::from(cpu))?
            .as_ref()?
            .rough_ns_per_tick()
    }

    /// `steering` is what other evidence allows of the clock's rate.
    pub fn finish(self, clock: Clock, cpus: Cpus, steering: &Steering) -> Fitted {
        let mut by_cpu: Vec<(u16, Tracked)> = (0..)
            .zip(self.by_cpu)
            .filter_map(|(cpu, track)| Some((cpu, track?.finish())))
            .collect();
        let phase = by_cpu.iter_mut().find_map(|(_, own)| own.phase.take());
        let serves_all = |shared: &Tracked| {
            !shared.counts.handovers.are_rough(self.turns, self.samples)
                && agreement::serves_all(shared, &by_cpu, cpus == Cpus::OutOfStep)
        };
        let shared = (self.shared.and_then(SharedTrack::finish))
            .filter(|shared| cpus == Cpus::AsOne || serves_all(shared));

        let mut cpu_offsets = Vec::new();
        let mut chosen: Vec<(Option<u16>, Tracked)> = if let Some(shared) = shared {
            vec![(None, shared)]
        } else {
            for (cpu, own) in by_cpu.iter().skip(1) {
                cpu_offsets.push((*cpu, agreement::offsets(own, &by_cpu[0].1, Support::Hole)));
            }
            let is_alone = by_cpu.len() == 1;
            let name = |(cpu, own)| ((!is_alone).then_some(cpu), own);
            by_cpu.into_iter().map(name).collect()
        };
        for (_, tracked) in &mut chosen {
            look_back(tracked, self.period, steering);
        }

        let all = || chosen.iter().map(|(_, tracked)| tracked);
        Fitted {
            breaks: union_of_breaks(&chosen),
            omitted_breaks: (all().map(|tracked| tracked.summary.breaks.omitted).max())
                .unwrap_or(0),
            outliers: all()
                .flat_map(|tracked| &tracked.outliers)
                .copied()
                .collect(),
            glitches: all().map(|tracked| tracked.counts.glitches).sum(),
            samples: self.samples + self.inverted,
            rejected: self.inverted + all().map(|tracked| tracked.counts.rejected).sum::<u64>(),
            erratic: all().map(|tracked| tracked.counts.erratic).sum(),
            widths: self.widths,
            cpu_offsets,
            period: self.period,
            phase,
            models: (chosen.into_iter())
                .filter(|(_, tracked)| !tracked.summary.segments.is_empty())
                .map(|(cpu, tracked)| ClockModel {
                    clock,
                    cpu,
                    segments: tracked.summary.segments,
                    pieces: tracked.pieces.into(),
                })
                .collect(),
        }
    }
}

/// Each break once, however many CPUs showed it.
fn union_of_breaks(tracks: &[(Option<u16>, Tracked)]) -> Vec<Break> {
    let mut union: Vec<Break> = Vec::new();
    for (cpu, tracked) in tracks {
        let known = union.len();
        for found in &tracked.summary.breaks.listed {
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

/// What other evidence says of the CPUs.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Cpus {
    /// One model serves them, however rough its samples are.
    AsOne,
    OutOfStep,
    /// The samples must show it.
    Unsettled,
}
