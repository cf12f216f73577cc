//! Turns the fitted models of the [`Evidence`] into converters between each clock and the counter,
//! and into routes from one clock of the boot to another.

use std::{
    borrow::Cow,
    hash::{DefaultHasher, Hash, Hasher},
};

#[cfg(feature = "traces")]
use super::caps::MAX_NOTES;
use super::{Evidence, Sampled, State, derived};
#[cfg(feature = "traces")]
use crate::conversion::JumpTimes;
use crate::{
    base::{Clock, Interval, Nanos, Span, Ticks, error::RouteError, identity::Boot, trail::Trail},
    conversion::{
        Accuracy, Claim, ClockModel, Converter, Graph, Route, Sampling, Segment, Stretches, Support,
    },
    recording::observation::Start,
};

/// Gathers what tells this recording's boot from others: its token, its wall-clock offsets, and a
/// hash of its models.
pub fn identify_boot(start: &Start, state: &State, models: &[ClockModel], trail: Trail) -> Boot {
    let mut digest = DefaultHasher::new();
    for model in models {
        (model.clock, model.cpu).hash(&mut digest);
        for segment in &model.segments {
            (segment.line, segment.ends()).hash(&mut digest);
        }
    }
    let wall_offsets = state.realtime.0.iter().map(|held| held.value);
    Boot::new(start.boot.clone(), wall_offsets, digest.finish(), trail)
}

/// Marks the part of `pieces` that lies in a pause between two recordings. A piece of a rarely
/// sampled clock may reach beyond the pause, and is then cut at the pause's ends.
fn mark_pause(pieces: &mut Vec<Segment>, pause: Interval<Nanos>) {
    let is_in = |piece: &Segment| piece.during.contains(pause.middle());
    let Some(index) = pieces.iter().position(is_in) else {
        return;
    };
    let piece = pieces[index];
    let mut parts = vec![piece];
    if piece.support != Support::Hole {
        for at in [pause.min, pause.max] {
            Segment::cut_among(&mut parts, piece.counter_near(at));
        }
    }
    for part in parts.iter_mut().filter(|part| is_in(part)) {
        part.support = Support::Pause;
    }
    pieces.splice(index..=index, parts);
}

impl Evidence {
    /// The clocks that have a model.
    pub fn modelled_clocks(&self) -> Vec<Clock> {
        let mut clocks: Vec<Clock> = self.models.iter().map(|model| model.clock).collect();
        clocks.dedup();
        clocks
    }

    /// The CPU whose models are used where the choice of CPU does not matter.
    pub fn first_cpu(&self) -> Option<u16> {
        self.models
            .iter()
            .find_map(|model| model.cpu)
            .or(self.start.cpus.iter().next())
    }

    /// Converts between `clock` and the counter of `cpu`.
    pub fn converter(&self, clock: Clock, cpu: Option<u16>) -> Result<Converter, RouteError> {
        let no_model = || {
            // `clock` may have a model for the report, and yet no piece to convert by.
            let mut available = self.modelled_clocks();
            available.retain(|&other| other != clock);
            RouteError::NoModel { clock, available }
        };
        let first = self.model(clock).ok_or_else(no_model)?;
        let cpus = self.cpus_to_choose_from(clock);
        let model = match cpu {
            _ if cpus.is_empty() => Some(first),
            Some(cpu) if cpus.contains(&cpu) => self.model_on(clock, cpu),
            _ => None,
        };
        let model = model.ok_or(RouteError::CpusOutOfStep { clock, cpus })?;
        let mut pieces = if self.sampled(clock).is_some() {
            Cow::Borrowed(&model.pieces[..])
        } else {
            let monotonic = self.model_on(Clock::Monotonic, model.cpu.unwrap_or(0));
            let pieces = monotonic.map_or(&[][..], |monotonic| &monotonic.pieces);
            let shifted = derived::shifted(pieces, clock, &self.state);
            Cow::Owned(derived::mark_unpolled(&shifted, &self.state.unpolled))
        };
        if pieces.is_empty() {
            return Err(no_model());
        }
        for &pause in &self.pauses {
            mark_pause(pieces.to_mut(), pause);
        }
        let fitted = self
            .sampled(clock)
            .or(self.main())
            .map(|sampled| &sampled.fitted);
        // The kernel's clocks go back only with their offset from MONOTONIC.
        let ran_on = |old: &Segment, new: &Segment| {
            self.start.has_kernel_state()
                && (!clock.can_be_stepped() || new.offset.min > old.offset.max)
        };
        let sampling = Sampling {
            period: fitted.map_or(Span::ZERO, |fitted| fitted.period),
            tick: self.start.tick_ns,
            usual_bracket: Span(
                fitted
                    .and_then(|fitted| fitted.widths.percentile(50))
                    .map_or(0, u64::cast_signed),
            ) + self.start.tick_ns,
            widest_bracket: fitted.map_or(Span(i64::MAX), |fitted| fitted.widest_bracket),
        };
        let stretches = Stretches::new(&pieces, sampling, ran_on);
        let modulus = self.start.counter_modulus();
        let id = self.boot.clock(clock);
        Ok(Converter::new(
            id,
            stretches,
            modulus,
            self.start.at,
            self.claim(),
        ))
    }

    /// The strongest claim that a converted time can have. Samples that bracket the clock give a
    /// bound. A table of single times gives an estimate, or nothing if it has too few rows.
    pub fn claim(&self) -> Claim {
        let is_enough = |main: &Sampled| main.fitted.samples >= Start::FEWEST_BARE_ROWS as u64;
        if !self.start.estimated_brackets {
            Claim::Bound
        } else if self.main().is_some_and(is_enough) {
            Claim::Estimate
        } else {
            Claim::Nothing
        }
    }

    /// How far a segment's line may be from its clock at a counter value.
    pub fn accuracy_at(&self, segment: &Segment, counter: Ticks) -> Accuracy {
        let claim = self.claim().max(segment.claim(segment.covers(counter)));
        Accuracy::rounded_up(claim, segment.bound_at(counter))
    }

    /// A converter for each clock that has one on the first CPU.
    #[cfg(feature = "cli")]
    pub fn first_converters(&self) -> Vec<Converter> {
        let converter = |clock| self.converter(clock, self.first_cpu()).ok();
        self.modelled_clocks()
            .into_iter()
            .filter_map(converter)
            .collect()
    }

    /// The CPUs that have their own model of `clock`. It is empty if one model holds on every CPU.
    fn cpus_to_choose_from(&self, clock: Clock) -> Vec<u16> {
        // A device is read on one CPU, so its model says nothing of a counter that is out of step.
        if self.start.reads_device(clock) && self.skews.any_proven() {
            return self.start.cpus.iter().take(1).collect();
        }
        let models = self.models.iter().filter(|model| model.clock == clock);
        models.filter_map(|model| model.cpu).collect()
    }

    /// Builds the graph that links each clock to the counter of `cpu`, for a conversion between
    /// `from` and `to`.
    pub fn graph(&self, from: Clock, to: Clock, mut cpu: Option<u16>) -> Graph {
        // Clocks that are MONOTONIC plus an offset differ by the same on every CPU.
        if from.follows_monotonic() && to.follows_monotonic() {
            cpu = cpu.or(self.first_cpu());
        }
        let mut graph = Graph::default();
        for clock in self.modelled_clocks() {
            graph.add_measured(self.boot.clock(clock), self.converter(clock, cpu));
        }
        graph
    }

    pub fn route(&self, from: Clock, to: Clock, cpu: Option<u16>) -> Result<Route, RouteError> {
        self.route_with_past(&self.graph(from, to, cpu), from, to)
    }

    /// The times of the jumps of BOOTTIME, REALTIME, TAI and MONOTONIC. An event that may hide
    /// several jumps is listed twice: a step that was undone, a pause between recordings, and each
    /// change in a list that was cut short.
    #[cfg(feature = "traces")]
    pub fn jump_times(&self) -> JumpTimes {
        let of_offsets = self.state.offsets().map(|(_, history)| {
            let changes = history.changes().flat_map(|(during, old, new)| {
                let is_several = old.overlaps(*new) || history.0.len() == MAX_NOTES;
                vec![during; 1 + usize::from(is_several)]
            });
            changes.collect()
        });
        let of_main = self
            .sampled(Clock::Monotonic)
            .map(|Sampled { fitted: own, .. }| {
                let jumps = own.breaks.iter().filter(|found| found.is_jump());
                let times = jumps
                    .flat_map(|found| vec![found.during; 1 + usize::from(own.omitted_breaks > 0)]);
                times
                    .chain(self.pauses.iter().flat_map(|&pause| [pause; 2]))
                    .collect()
            });
        JumpTimes(of_offsets.into_iter().chain(of_main).collect())
    }
}
