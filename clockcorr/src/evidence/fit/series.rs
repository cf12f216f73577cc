//! Fits one clock from the samples of all CPUs. This is the entry point of the fit.
//!
//! The CPUs share one [`Track`] for as long as their samples agree, and from then on each has its
//! own. A sample's *bracket* is the interval in which the clock lay at its counter value, and the
//! *probe* is the eBPF program that takes samples. `fit/mod.rs` has the glossary.

use std::collections::BTreeMap;

use super::{
    Plan, SampleKind,
    arrivals::Arrivals,
    breaks::{self, Break},
    compare::{self, StreamOffset},
    pieces::LimitUse,
    regression::{self, Weighted},
    stated::{LimitSource, StatedLimits},
    track::{Misfits, Outlier, Track},
};
use crate::{
    base::{
        Clock, Interval, Nanos, Span, TickSpan, Ticks,
        arithmetic::round,
        limits::{CRYSTAL_WANDER, INTERRUPTED},
        stats::{Histogram, Thinned, median},
    },
    conversion::{ClockModel, Segment},
    evidence::{
        envelope::{Band, Envelope},
        phase::Phase,
    },
    recording::observation::Sample,
};

/// Samples are gathered until there are this many, so that CPUs and sources can be compared.
const BATCH: usize = 4096;
/// The usual width of a bracket is taken anew for this many samples.
const SAMPLES_PER_WIDTH: usize = 256;

/// The resolutions of the clock and the counter, by which every bracket is widened.
#[derive(Clone, Copy, Debug, Default)]
pub struct Resolution {
    /// The step in which the clock moves, which is at least 1 ns.
    pub clock: Span,
    /// One tick of the counter, rounded up.
    pub tick: Span,
}

/// The result for one clock.
#[derive(Clone, Debug, Default)]
pub struct Fitted {
    /// One model for all CPUs, or one for each. There is none if the samples fit no rising line.
    pub models: Vec<ClockModel>,
    /// The widest bound that a counter value gets.
    pub widest_ns: Option<f64>,
    /// The pieces across small jumps. Only those across brief slews are kept in the end.
    pub bridges: Vec<Segment>,
    /// How much of the clock's time rests on each source of rate limits.
    pub limits: BTreeMap<LimitSource, LimitUse>,
    /// Where the samples first contradict the limit that the user stated, and the change of rate
    /// that they prove there, as a share of the rate.
    pub refuted_at: Option<(Ticks, f64)>,
    pub breaks: Vec<Break>,
    pub omitted_breaks: u64,
    /// How far the rate is proven to have varied, as a share of it.
    pub rate_range: f64,
    /// Some of the `glitches`.
    pub outliers: Vec<Outlier>,
    pub glitches: u64,
    pub samples: u64,
    pub rejected: u64,
    /// Samples at which the rate changed by more than a daemon usually steers.
    pub erratic: u64,
    /// The widths of the brackets as they were read, in nanoseconds.
    pub widths: Histogram,
    /// The widest bracket, with the resolutions of counter and clock added.
    pub widest_bracket: Span,
    pub bands: Vec<Band>,
    /// Where each CPU has a model: its counter minus the first's, at several times.
    pub cpu_offsets: Vec<(u16, Vec<Interval<TickSpan>>)>,
    /// Where threads sampled beside the probe: the typical offset of the probe's clock from theirs.
    pub probe_offset: Option<StreamOffset>,
    /// The time between a CPU's samples.
    pub period: Span,
    /// The first CPU's data for the stability statistics (Allan deviation and MTIE).
    pub phase: Option<Box<Phase>>,
}

#[derive(Clone, Debug)]
pub struct SeriesFit {
    plan: Plan,
    /// Whether other evidence shows that the CPUs need a model each.
    pub are_cpus_apart: bool,
    /// The main source's samples that wait to be fitted, and those of threads beside the probe.
    waiting: [Vec<Sample>; 2],
    arrivals: [Arrivals; 2],
    /// The time up to which a recording has been fitted, unless time has gone back since.
    fitted_until: Option<Nanos>,
    /// The tracks by CPU. The key is `None` for the track that all CPUs share.
    tracks: BTreeMap<Option<u16>, Track>,
    first_cpu: Option<u16>,
    /// The sequence number of the latest sample, over all CPUs and both sources.
    place: u32,
    /// The counter in each CPU's latest row, for a table of brackets.
    counters: BTreeMap<u16, Ticks>,
    /// For each CPU, its offsets from the first.
    cpu_offsets: BTreeMap<u16, Thinned<StreamOffset>>,
    probe_offsets: Thinned<StreamOffset>,
    do_sources_differ: bool,
    envelope: Envelope,
    /// The counts so far.
    fitted: Fitted,
}

impl SeriesFit {
    pub fn new(plan: Plan, phase: Phase) -> Self {
        let mut track = Track::new(&plan);
        track.phase = Some(Box::new(phase));
        Self {
            plan,
            are_cpus_apart: false,
            waiting: Default::default(),
            arrivals: Default::default(),
            fitted_until: None,
            tracks: [(None, track)].into(),
            first_cpu: None,
            place: 0,
            counters: BTreeMap::new(),
            cpu_offsets: BTreeMap::new(),
            probe_offsets: Thinned::default(),
            do_sources_differ: false,
            envelope: Envelope::default(),
            fitted: Fitted {
                period: plan.period,
                ..Fitted::default()
            },
        }
    }

    /// Takes a batch of samples, in order of time. Threads that sample beside the probe are not `is_main`:
    /// their brackets are narrower and bound the clock, while the probe's many more give its rate.
    pub fn push(
        &mut self,
        samples: &[Sample],
        is_main: bool,
        resolution: Resolution,
        limits: &StatedLimits,
    ) {
        let own = usize::from(!is_main);
        if self.waiting.iter().map(Vec::len).sum::<usize>() >= BATCH
            && let Some(first) = samples.first()
        {
            let until = (self.waiting[own].last()).map_or(first.at, |last| last.at.max(first.at));
            let other = &mut self.waiting[1 - own];
            let later = other.split_off(other.partition_point(|sample| sample.at < until));
            self.fit_waiting(limits, false);
            self.waiting[1 - own].extend(later);
        }
        let new = self.waiting[own].len();
        self.waiting[own].reserve(samples.len());
        let (earlier, later) = (
            resolution.tick,
            resolution.tick + resolution.clock - Span::NANOSECOND,
        );
        for sample in samples {
            let width = u64::try_from(sample.width().0);
            if is_main {
                self.fitted.samples += 1;
                match width {
                    Ok(width) => self.fitted.widths.add(width),
                    Err(_) => self.fitted.rejected += 1,
                }
            }
            if width.is_ok() {
                let widened = Sample {
                    before: sample.before.plus(-earlier),
                    after: sample.after.plus(later),
                    ..*sample
                };
                self.fitted.widest_bracket = self.fitted.widest_bracket.max(widened.width());
                self.waiting[own].push(widened);
            }
        }
        if self.plan.input != SampleKind::Recording
            || !self.arrivals[own].put_in_order(&mut self.waiting[own], new)
        {
            self.fitted_until = None;
        }
    }

    fn fit_waiting(&mut self, limits: &StatedLimits, are_last: bool) {
        let [mut main, mut threads] = std::mem::take(&mut self.waiting);
        self.compare(&main, &threads, limits);
        if self.do_sources_differ {
            threads.clear();
        }
        let merged = self.weigh_and_merge(&main, &threads);
        if self.are_cpus_apart && self.cpu_offsets.len() > 1 {
            self.part_cpus();
            let mut by_cpu: BTreeMap<u16, Vec<Weighted>> = BTreeMap::new();
            for own in merged {
                by_cpu.entry(own.sample.cpu).or_default().push(own);
            }
            for (cpu, track) in &mut self.tracks {
                let own = cpu.and_then(|cpu| by_cpu.remove(&cpu));
                track.push(own.unwrap_or_default(), limits, are_last);
            }
        } else if let Some(track) = self.tracks.get_mut(&None) {
            // Other CPUs' samples have covered the time of those that came too late to be put in order.
            let is_too_late = |own: &Weighted| Some(own.sample.at) < self.fitted_until;
            track.push(merged.into_iter().skip_while(is_too_late), limits, are_last);
        }
        self.fitted_until = self.fitted_until.max(main.last().map(|last| last.at));
        let rate = self.tracks.values().find_map(Track::rough_rate);
        for sample in &main {
            self.envelope.push(sample, rate);
        }
        main.clear();
        self.waiting[0] = main;
    }

    /// Measures each CPU's offset from the first CPU, and the threads' offset from the probe.
    fn compare(&mut self, main: &[Sample], threads: &[Sample], limits: &StatedLimits) {
        let mut by_cpu: Vec<Vec<&Sample>> = Vec::new();
        for sample in main {
            let cpu = usize::from(sample.cpu);
            if by_cpu.len() <= cpu {
                by_cpu.resize(cpu + 1, Vec::new());
            }
            by_cpu[cpu].push(sample);
        }
        let sampled = || (0..).zip(&by_cpu).filter(|(_, own)| !own.is_empty());
        self.first_cpu = self.first_cpu.or(sampled().next().map(|(cpu, _)| cpu));
        // The user's limit is for two neighbouring samples of any CPUs.
        let source = |own: &Sample| {
            limits
                .limit(self.plan.clock, Interval::exactly(own.at))
                .source
        };
        let is_users = main.first().map(source) == Some(LimitSource::User);
        let by_user = limits.by_user.filter(|_| is_users).unwrap_or(0.0) * sampled().count() as f64;
        let wander = by_user.max(CRYSTAL_WANDER);
        let first = self.first_cpu.and_then(|cpu| by_cpu.get(usize::from(cpu)));
        let first = first.map_or(&[][..], Vec::as_slice);
        for (cpu, own) in sampled() {
            let known = self.cpu_offsets.entry(cpu).or_default();
            if Some(cpu) != self.first_cpu {
                for offset in compare::offsets(own, first, wander) {
                    self.are_cpus_apart |= offset.excess_ns() > 0.0;
                    known.push(offset);
                }
            }
        }
        let threads = threads.iter().filter(|own| Some(own.cpu) == self.first_cpu);
        for offset in compare::offsets(&threads.collect::<Vec<_>>(), first, wander) {
            self.do_sources_differ |= offset.excess_ns() > 0.0;
            self.probe_offsets.push(offset);
        }
    }

    /// Gives each CPU a track. What was fitted while they agreed holds for each of them.
    fn part_cpus(&mut self) {
        let shared = self.tracks.remove(&None);
        for &cpu in self.cpu_offsets.keys() {
            self.tracks.entry(Some(cpu)).or_insert_with(|| {
                let mut track = shared.clone().unwrap_or_else(|| Track::new(&self.plan));
                if Some(cpu) != self.first_cpu {
                    (track.phase, track.misfits) = (None, Misfits::default());
                }
                track
            });
        }
    }

    fn weigh_and_merge(&mut self, main: &[Sample], threads: &[Sample]) -> Vec<Weighted> {
        let mut merged = Vec::with_capacity(main.len() + threads.len());
        let mut push = |sample: Sample, weight, is_for_phase| {
            let went_back = self.plan.input == SampleKind::Brackets
                && self.counters.insert(sample.cpu, sample.counter) > Some(sample.counter);
            self.place = self.place.wrapping_add(1);
            merged.push(Weighted {
                sample,
                place: self.place,
                weight,
                is_for_phase,
                went_back,
            });
        };
        let mut threads = threads.iter().peekable();
        for samples in main.chunks(SAMPLES_PER_WIDTH) {
            let some = samples
                .iter()
                .step_by(samples.len().div_ceil(regression::BLOCKS));
            let usual_ns = median(some.map(|own| own.width().as_f64())).unwrap_or(0.0);
            for &sample in samples {
                while let Some(earlier) = threads.next_if(|own| own.at < sample.at) {
                    push(*earlier, regression::LEAST_WEIGHT, false);
                }
                let width_ns = sample.width().as_f64();
                let is_for_phase = Some(sample.cpu) == self.first_cpu
                    && (width_ns <= INTERRUPTED * usual_ns
                        || self.plan.input == SampleKind::BareTimes);
                push(sample, regression::weight(width_ns, usual_ns), is_for_phase);
            }
        }
        threads.for_each(|own| push(*own, regression::LEAST_WEIGHT, false));
        merged
    }

    pub fn finish(mut self, limits: &StatedLimits) -> Fitted {
        self.fit_waiting(limits, true);
        let mut fitted = self.fitted;
        fitted.bands = self.envelope.finish();
        let mut probe_offsets = self.probe_offsets.items().to_vec();
        probe_offsets.sort_by(|a, b| a.excess_ns().total_cmp(&b.excess_ns()));
        fitted.probe_offset = probe_offsets.get(probe_offsets.len() / 2).copied();
        for (cpu, track) in self.tracks {
            fitted.add(self.plan.clock, cpu, track);
        }
        fitted.breaks.sort_by_key(|found| found.during.min);
        if let [first, _, ..] = &fitted.models[..] {
            let rate = first.longest().line.ns_per_tick();
            let in_ticks = |offset: &StreamOffset| {
                let reach = TickSpan(round((offset.uncertainty_ns / rate).ceil()));
                Interval::exactly(TickSpan(round(offset.ns / rate))).widen(reach)
            };
            for (cpu, offsets) in self.cpu_offsets {
                (fitted.cpu_offsets).push((cpu, offsets.items().iter().map(in_ticks).collect()));
            }
        }
        fitted
    }
}

impl Fitted {
    fn add(&mut self, clock: Clock, cpu: Option<u16>, track: Track) {
        let (found, segments) = (&track.summary.breaks, track.summary.segments());
        breaks::add_unless_known(&mut self.breaks, &found.listed, cpu);
        self.omitted_breaks = self.omitted_breaks.max(found.omitted);
        self.rate_range = self.rate_range.max(found.rate_range());
        self.outliers.extend(track.misfits.outliers);
        self.glitches += track.misfits.glitches;
        self.rejected += track.misfits.rejected;
        self.erratic += track.misfits.erratic;
        self.refuted_at = self.refuted_at.or(track.stretch.refuted_at);
        self.bridges.extend(&track.pieces.bridges);
        self.phase = self.phase.take().or(track.phase);
        self.widest_ns = self
            .widest_ns
            .into_iter()
            .chain(track.pieces.widest_ns)
            .reduce(f64::max);
        for (&source, used) in &track.pieces.limits {
            let all = self.limits.entry(source).or_default();
            (all.length, all.largest) = (all.length + used.length, all.largest.max(used.largest));
        }
        if !segments.is_empty() {
            let pieces = track.pieces.finish().into();
            self.models.push(ClockModel {
                clock,
                cpu,
                segments,
                pieces,
            });
        }
    }
}
