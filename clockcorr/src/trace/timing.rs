//! Converts the timestamps (stamps) of one trace to the target clock, and counts the results.
//!
//! Each format calls a [`Timing`] for every stamp that it rewrites. The `Timing` knows which clock
//! each stamp is on, and in what unit and with how many decimals the result is written.

use super::{
    chord,
    counts::ConversionCounts,
    group::Decision,
    selection::{self, Selection},
    stamp::{Number, Stamp, full_decimals},
    stamp_route::{Routes, StampRoute},
};
use crate::{
    base::{
        Clock, Error, Interval, Nanos, Result, Span, TimeScale, TimeUnit, Timestamp,
        arithmetic::round_up, error::TraceError,
    },
    conversion::{Accuracy, Placement, Route, Routed},
    evidence::{Evidence, network::Origin},
};

/// The clock that traces are converted to, and how the results are written.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub clock: Clock,
    /// The CPU to assume for events that name none, if the CPUs' counters are out of step.
    pub cpu: Option<u16>,
    /// Times are written to the nanosecond, however coarse they were.
    pub is_fine: bool,
    /// Times are written as dates.
    pub has_dates: bool,
    /// Times stay as the trace has them, and `clock` only stands in for its own.
    pub is_as_written: bool,
}

/// Which of several machines a trace is from.
#[derive(Clone, Debug)]
pub struct MachineTag {
    /// The machine's index, counted from zero.
    pub number: u32,
    pub name: String,
    /// The release of the machine's kernel.
    pub kernel: String,
}

/// What conversion needs to know of a trace's format. See `Format` and `FormatInfo` for each field.
#[derive(Clone, Copy)]
pub(super) struct StampTraits {
    /// The trace's index among those of the job.
    pub index: usize,
    /// The error that every stamp has, besides its resolution and its chord's.
    pub error: Accuracy,
    /// What the user adds to each stamp.
    pub offset: Span,
    pub chord: Option<Interval<Nanos>>,
    pub unit: Option<TimeUnit>,
    pub is_binary: bool,
    pub is_kernel_log: bool,
}

/// How to convert and write one group of stamps.
#[derive(Clone)]
struct Plan {
    /// The clock and unit that the file states for these stamps, by which a stamp finds its plan.
    stated: Option<TimeScale>,
    least: Number,
    route: StampRoute,
    /// Routes from the other clocks that the stamps may be on. The error bound covers them all.
    rivals: Vec<StampRoute>,
    /// The unit in which results are written, with `decimals` decimal places.
    unit: TimeUnit,
    decimals: i8,
}

/// The converter for the stamps of one trace.
#[derive(Clone)]
pub struct Timing {
    target: Target,
    target_ns_per_step: f64,
    /// The trace's machine, or `None` if all traces are from one machine.
    pub machine: Option<MachineTag>,
    plans: Vec<Plan>,
    /// Routes from every modelled clock. Only binary formats need them, for stamps outside events.
    other_routes: Vec<StampRoute>,
    first_cpu: Option<u16>,
    /// The route from the target to MONOTONIC, which detects times that the target showed twice. It
    /// is set by [`Self::refuse_repeated_times`].
    to_monotonic: Option<Route>,
    is_kernel_log: bool,
    changes_machine: bool,
    /// The events that are wanted, unless all are.
    pub selection: Option<Selection>,
    /// The cause for the first line counted in [`ConversionCounts::cut_off`].
    pub first_cut_off: Option<String>,
    pub tally: ConversionCounts,
}

impl Timing {
    pub(super) fn for_stamps(
        traits: StampTraits,
        decisions: &[Decision],
        origin: Origin,
        target: Target,
    ) -> Result<Self> {
        let evidence = origin.evidence();
        let mut plans = Vec::new();
        for Decision {
            group, readings, ..
        } in decisions
        {
            if readings[0].clock == Clock::Counter && traits.offset != Span::ZERO {
                return Err(TraceError::OffsetOnTicks.into());
            }
            let off_chord = |Interval::<Nanos> { min, max }| {
                let span = Interval::between(min.plus(traits.offset), max.plus(traits.offset));
                chord::error(evidence, readings[0].clock, span)
            };
            let own_error = traits
                .error
                .plus(traits.chord.map_or(Accuracy::EXACT, off_chord));
            let route =
                |&reading| StampRoute::new(reading, origin, target.clock, own_error, traits.offset);
            let (unit, decimals) = match readings[0] {
                _ if target.clock == Clock::Counter => (TimeUnit::Nanoseconds, 0),
                TimeScale {
                    clock: Clock::Counter,
                    ..
                } => {
                    let unit = traits.unit.unwrap_or(TimeUnit::Nanoseconds);
                    (unit, full_decimals(unit))
                }
                TimeScale { unit, .. } if target.is_fine => (unit, full_decimals(unit)),
                TimeScale { unit, .. } => (unit, group.decimals.min(full_decimals(unit))),
            };
            plans.push(Plan {
                stated: group.reading,
                least: group.least,
                route: route(&readings[0])?
                    .with_shortcuts(group.range(readings[0].unit), traits.index),
                rivals: readings[1..].iter().map(route).collect::<Result<_, _>>()?,
                unit,
                decimals,
            });
        }
        let clocks = evidence
            .modelled_clocks()
            .into_iter()
            .chain([Clock::Counter])
            .filter(|_| traits.is_binary);
        let other_routes = clocks.filter_map(|clock| {
            StampRoute::new(
                TimeScale::nanoseconds(clock),
                origin,
                target.clock,
                Accuracy::EXACT,
                traits.offset,
            )
            .ok()
        });
        Ok(Self {
            target,
            target_ns_per_step: origin.destination().ns_per_step(target.clock),
            machine: origin.label().map(|(number, name)| MachineTag {
                number,
                name: name.to_owned(),
                kernel: evidence.start.host.kernel.clone(),
            }),
            plans,
            other_routes: other_routes.collect(),
            first_cpu: evidence.first_cpu(),
            to_monotonic: None,
            is_kernel_log: traits.is_kernel_log,
            changes_machine: !origin.is_destination(),
            selection: None,
            first_cut_off: None,
            tally: ConversionCounts::default(),
        })
    }

    /// From now on, refuses a result that the target clock showed twice, as after a step back. Such
    /// a result would put merged events out of order.
    pub fn refuse_repeated_times(&mut self, evidence: &Evidence) -> Result<()> {
        let Target { clock, cpu, .. } = self.target;
        let can_go_back = clock.can_be_stepped() || clock == Clock::Counter;
        if can_go_back && evidence.model(Clock::Monotonic).is_some() {
            let route = evidence.route(clock, Clock::Monotonic, cpu.or(evidence.first_cpu()))?;
            self.to_monotonic = Some(route.with_log_conversion(None));
        }
        Ok(())
    }

    pub fn target(&self) -> Clock {
        self.target.clock
    }

    /// Returns the trace's machine, if there are several and it is not the first.
    pub fn further_machine(&self) -> Option<&MachineTag> {
        self.machine.as_ref().filter(|machine| machine.number > 0)
    }

    /// Whether the results are on another machine's clock, whose rate may differ by enough to change a duration.
    pub fn changes_machine(&self) -> bool {
        self.changes_machine
    }

    pub fn is_as_written(&self) -> bool {
        self.target.is_as_written
    }

    pub fn has_dates(&self) -> bool {
        self.target.has_dates
    }

    pub fn is_fine(&self) -> bool {
        self.target.is_fine
    }

    /// Whether sorted stamps are still sorted after conversion, to within their error bounds.
    pub fn keeps_order(&self) -> bool {
        self.plans
            .iter()
            .all(|plan| plan.route.keeps_order_from(plan.least))
    }

    /// Whether every stamp would be written exactly as it is.
    pub fn changes_nothing(&self) -> bool {
        !self.target.is_fine
            && !self.target.has_dates
            && self
                .plans
                .iter()
                .all(|plan| matches!(plan.route.routes, Routes::None) && plan.route.offset_ns == 0)
    }

    /// Whether the results are in another unit than the stamps, so that durations must be rewritten
    /// too.
    pub fn changes_unit(&self) -> bool {
        let is_counter = |clock| clock == Clock::Counter;
        self.plans.iter().any(|plan| {
            let from = plan.route.reading;
            is_counter(from.clock) != is_counter(self.target.clock) || from.unit != plan.unit
        })
    }

    #[inline]
    fn plan(&self, stamp: &Stamp) -> Result<&Plan> {
        match self.plans.iter().find(|plan| plan.stated == stamp.reading) {
            Some(plan) => Ok(plan),
            None => Err(TraceError::Changed.into()),
        }
    }

    /// Converts and counts the stamp of an event. The error includes the stamp's own resolution.
    #[inline(always)]
    #[expect(
        clippy::inline_always,
        reason = "copying the result through memory takes longer than computing it"
    )]
    pub fn convert(&mut self, stamp: &Stamp) -> Result<Routed> {
        let plan = self.plan(stamp)?;
        let mut routed = plan.route.convert(stamp, self.target.cpu)?;
        for rival in &plan.rivals {
            let other = rival.convert(stamp, self.target.cpu)?;
            let apart_ns = (other.value.0 - routed.value.0).abs() as f64 * self.target_ns_per_step;
            let by_rival = other.accuracy().widened(round_up(apart_ns));
            routed.set_accuracy(routed.accuracy().or(by_rival));
            routed.extrapolated |= other.extrapolated;
            routed.placement = routed.placement.max(other.placement);
        }
        if let Some(to_monotonic) = &self.to_monotonic {
            match to_monotonic.convert(routed.value) {
                Ok(moment) => routed.extrapolated |= moment.extrapolated,
                Err(
                    twice @ Error::Ambiguous {
                        at_break: false, ..
                    },
                ) if routed.placement != Placement::AtBreak => {
                    let (clock, cause) = (self.target.clock, Box::new(twice));
                    return Err(TraceError::RepeatedTime { clock, cause }.into());
                }
                Err(_) => {}
            }
        }
        self.tally.count(routed);
        Ok(routed)
    }

    /// Converts the stamp of a merge's event that has this `text`, and passes the result to `take`. It leaves out an
    /// event that is not selected, and a line of a kernel log that a break separates from all evidence.
    #[inline(always)]
    #[expect(
        clippy::inline_always,
        reason = "copying the result through memory takes longer than computing it"
    )]
    pub fn if_wanted(
        &mut self,
        stamp: &Stamp,
        text: &[u8],
        take: impl FnOnce(&mut Self, Routed) -> Result<()>,
    ) -> Result<()> {
        let routed = if self.selection.is_none() {
            match self.convert(stamp) {
                Ok(routed) => routed,
                Err(error) => return self.skip_if_cut_off(error),
            }
        } else {
            match self.convert_selected(stamp, text) {
                Ok(Some(routed)) => routed,
                Ok(None) => return Ok(()),
                Err(error) => return self.skip_if_cut_off(error),
            }
        };
        take(self, routed)
    }

    #[inline(never)]
    fn convert_selected(&mut self, stamp: &Stamp, text: &[u8]) -> Result<Option<Routed>> {
        let (route, before) = (&self.plan(stamp)?.route, self.tally);
        let Some(selection) = &self.selection else {
            return self.convert(stamp).map(Some);
        };
        let unit = route.reading.unit;
        let resolution_ns = stamp.number.step(unit).max(stamp.coarseness);
        let is_own_wall_time = route.reading.clock == Clock::Realtime && self.machine.is_none();
        let wall_time = stamp.number.value(unit) + route.offset_ns;
        let is_outside =
            |range| is_own_wall_time && !selection::meets(range, wall_time, resolution_ns);
        if !selection.on_wall_clock.as_ref().is_some_and(is_outside) && selection.matches(text) {
            let wanted = selection.on_timeline.clone();
            let routed = self.convert(stamp)?;
            if selection::meets(&wanted, routed.value.0, resolution_ns) {
                return Ok(Some(routed));
            }
        }
        self.tally = before;
        self.tally.unselected += 1;
        Ok(None)
    }

    /// The unit that a stamp was found to be in.
    pub fn unit_of(&self, stamp: &Stamp) -> Result<TimeUnit> {
        Ok(self.plan(stamp)?.route.reading.unit)
    }

    /// Counts a kernel log's line that was cut off. Returns any other error.
    #[cold]
    fn skip_if_cut_off(&mut self, error: Error) -> Result<()> {
        match error.root() {
            Error::CutOff { cause, .. } if self.is_kernel_log => {
                self.tally.cut_off += 1;
                self.first_cut_off.get_or_insert_with(|| cause.clone());
                Ok(())
            }
            _ => Err(error),
        }
    }

    /// Changes a result to the time `to`, and widens its error by the distance moved.
    pub fn moved(&mut self, mut routed: Routed, to: Timestamp) -> Routed {
        let by_ns = round_up((to.0 - routed.value.0).abs() as f64 * self.target_ns_per_step);
        routed.value = to;
        routed.set_accuracy(routed.accuracy().widened(by_ns));
        self.tally.widest.add(routed.accuracy());
        routed
    }

    /// Returns nanoseconds per tick if the target is the counter, and otherwise 1.
    pub fn target_ns_per_step(&self) -> f64 {
        self.target_ns_per_step
    }

    /// Converts a stamp, and rounds it to the unit and the decimals of the output.
    #[inline]
    pub fn number(&mut self, stamp: &Stamp) -> Result<Number> {
        let &Plan { unit, decimals, .. } = self.plan(stamp)?;
        self.rounded(stamp, unit, decimals)
    }

    /// Converts a stamp, and rounds it to a whole number of the output's unit.
    pub fn whole_number(&mut self, stamp: &Stamp) -> Result<i128> {
        Ok(self.rounded(stamp, self.plan(stamp)?.unit, 0)?.digits)
    }

    #[inline]
    fn rounded(&mut self, stamp: &Stamp, unit: TimeUnit, decimals: i8) -> Result<Number> {
        let value = self.convert(stamp)?.value.0;
        let number = Number::nearest(value, unit, decimals);
        self.note_rounding(number.value(unit) - value);
        Ok(number)
    }

    /// Runs `convert` without counting events, for a second stamp of one event such as its end. The
    /// error bounds and the rounding are still recorded.
    pub fn uncounted<T>(&mut self, convert: impl FnOnce(&mut Self) -> T) -> T {
        let counted = self.tally;
        let result = convert(self);
        self.tally = ConversionCounts {
            widest: self.tally.widest,
            rounding_ns: self.tally.rounding_ns,
            ..counted
        };
        result
    }

    /// Records that a result was moved by `ns` when it was written.
    #[inline]
    pub fn note_rounding(&mut self, ns: i128) {
        let ns = ns.unsigned_abs().try_into().unwrap_or(u64::MAX);
        self.tally.rounding_ns = self.tally.rounding_ns.max(ns);
    }

    /// Appends to `text` the replacement for a stamp that was written as `old`. A line that was cut
    /// off gets `?`.
    #[inline]
    pub fn rewrite(&mut self, stamp: &Stamp, old: &[u8], text: &mut Vec<u8>) -> Result<()> {
        let number = match self.number(stamp) {
            Ok(number) => number,
            Err(error) => {
                text.push(b'?');
                return self.skip_if_cut_off(error);
            }
        };
        if self.changes_nothing() {
            text.extend_from_slice(old);
        } else if self.target.has_dates {
            number.write_date(self.plan(stamp)?.unit, text);
        } else {
            number.write(text);
        }
        Ok(())
    }

    /// Converts a stamp to nanoseconds or ticks, for a format that has no negative times.
    pub fn unsigned(&mut self, stamp: &Stamp) -> Result<u64> {
        let routed = self.convert(stamp)?;
        self.as_unsigned(routed)
    }

    /// Like [`Self::unsigned`], for a stamp outside any event. The first pass did not see such a
    /// stamp, and it is not counted.
    pub fn unsigned_uncounted(&self, stamp: &Stamp) -> Result<u64> {
        self.as_unsigned(self.convert_aside(stamp)?)
    }

    /// Converts the stamp of a profile's sample to whole microseconds. It is not counted as an
    /// event, but its error bound is recorded.
    pub fn sample_microseconds(&mut self, stamp: &Stamp) -> Result<i128> {
        let routed = self.convert_aside(stamp)?;
        let number = Number::nearest(routed.value.0, TimeUnit::Microseconds, 0);
        self.moved(routed, Timestamp(number.value(TimeUnit::Microseconds)));
        Ok(number.digits)
    }

    fn convert_aside(&self, stamp: &Stamp) -> Result<Routed> {
        let surveyed = self.plan(stamp).map(|plan| &plan.route).ok();
        let stated = stamp
            .reading
            .unwrap_or(TimeScale::nanoseconds(Clock::Boottime));
        let route = surveyed.or(self
            .other_routes
            .iter()
            .find(|route| route.reading == stated));
        let route = route.ok_or(TraceError::NoModel {
            clock: stated.clock,
        })?;
        route.convert(stamp, self.target.cpu.or(self.first_cpu))
    }

    pub fn as_unsigned(&self, routed: Routed) -> Result<u64> {
        let (value, clock) = (routed.value, self.target.clock);
        u64::try_from(value.0).map_err(|_| TraceError::Unrepresentable { clock, value }.into())
    }
}
