//! Lists the *incidents* of a recording in order: steps, slews, suspends, pauses, counter jumps,
//! gaps, CPU hotplug and changes of clocksource.
//!
//! Three sources may each show the same event: the *polls* (periodic readings of the kernel's clock
//! state), the kernel's log, and the *breaks* (jumps and changes of rate) that the fit found. A
//! break becomes an incident of its own only if no other explains it. The *main* clock is the first
//! sampled one, and the others are *side* clocks.

mod authors;
mod gaps;
mod pauses;
mod suspends;

pub use self::pauses::{daemon_spoke_by, set_since_boot, steered_beyond_drift};
use super::rate::CounterRate;
use crate::{
    base::{
        Clock, Interval, Nanos, Span,
        limits::TICK_STEERING,
        time::{MILLISECOND, SECOND},
        timestamp,
        units::{self, signed},
    },
    diagnosis::report::{Explanation, Incident, IncidentKind, ReferenceOffset},
    evidence::{
        Distrust, Evidence, Sampled,
        fit::{Break, Change},
    },
};

/// The largest jump that a change of clocksource explains. The kernel loses the time between
/// reading the old one and the new.
const LARGEST_SWITCH_LOSS_NS: f64 = 10.0 * MILLISECOND as f64;
/// An unstable `sched_clock` is corrected at every tick. Past this many, a side clock's breaks are
/// one event.
const SIDE_BREAKS_LISTED: usize = 4;
/// How long after marking a clocksource unstable the kernel may switch, in a thread of its own.
const SWITCH_DELAY: Span = Span::from_secs(2);
/// How long a daemon's new settings may take to show in a poll.
const POLL_DELAY: Span = Span::from_millis(250);
/// How far from one second an NTP server's leap second may measure, given the network's delay.
const SERVER_LEAP_TOLERANCE: Span = Span::from_millis(100);

fn is_one_second(step: Span, within: Span) -> bool {
    (step.abs() - Span::SECOND).abs() < within
}

struct Timeline<'a> {
    evidence: &'a Evidence,
    incidents: Vec<Incident>,
    /// The suspends in the kernel's log, each from its entry to its exit.
    logged_suspends: Vec<Interval<Nanos>>,
}

pub fn incidents(
    evidence: &Evidence,
    references: &[ReferenceOffset],
    counter: &CounterRate,
) -> Vec<Incident> {
    let mut timeline = Timeline {
        evidence,
        incidents: Vec::new(),
        logged_suspends: suspends::logged_suspends(evidence),
    };
    timeline.suspends_and_steps();
    timeline.clocksources();
    timeline.hotplug();
    if let Some((main, others)) = evidence.clocks.split_first() {
        for found in observed_breaks(evidence, main) {
            timeline.main_break(main, found);
        }
        timeline.vm_stops(references, matches!(counter, CounterRate::Wrong(_)));
        // An RTC is set as a matter of routine, and the kernel promises nothing of ftrace's clock.
        for sampled in others.iter().filter(|other| !other.clock.is_incidental()) {
            timeline.side_breaks(sampled);
        }
    }
    timeline.other_logged_suspends();
    timeline.name_authors();
    evidence.gaps.iter().for_each(|gap| timeline.gap(*gap));
    for incident in &mut timeline.incidents {
        date(evidence, incident);
    }
    timeline
        .incidents
        .sort_by_key(|incident| (incident.earliest_ns, incident.kind));
    timeline.incidents
}

/// A clock's breaks, except those between joined recordings, where steering looks like a jump.
fn observed_breaks<'a>(
    evidence: &'a Evidence,
    sampled: &'a Sampled,
) -> impl Iterator<Item = &'a Break> {
    let breaks = sampled.fitted.breaks.iter();
    breaks.filter(|found| !evidence.meets_pause(found.during))
}

/// Whether a jump of `ns` could be a change of rate instead. That is so if one side has no fitted
/// segment to give its rate, and steering could have moved the clock that far.
fn may_be_a_slew(sampled: &Sampled, jump: &Break, ns: f64) -> bool {
    let models = sampled.fitted.models.iter();
    let lines = || models.clone().flat_map(|model| &model.segments);
    let has_both_sides = lines().any(|line| line.during.min < jump.during.min)
        && lines().any(|line| line.during.max > jump.during.max);
    !has_both_sides && ns.abs() < TICK_STEERING * jump.during.width().as_f64()
}

/// Gives an incident the times by which it can be found in other logs.
fn date(evidence: &Evidence, incident: &mut Incident) {
    let at = evidence.during.min.plus(incident.earliest_ns);
    if !incident.is_before_the_run() {
        let wall = evidence.wall_time(at);
        incident.wall_time = wall.and_then(|wall| timestamp::date(wall.0.into()));
        incident.log_time_ns = incident.log_time_ns.or(evidence.log_clock().log_time(at));
    }
}

impl Timeline<'_> {
    fn add(
        &mut self,
        kind: IncidentKind,
        during: Interval<Nanos>,
        summary: String,
    ) -> &mut Incident {
        let ends = [during.min, during.max].map(|at| self.evidence.elapsed(at));
        self.incidents.push_mut(Incident::new(kind, ends, summary))
    }

    fn overlapping(
        &mut self,
        kinds: &[IncidentKind],
        during: Interval<Nanos>,
    ) -> Option<&mut Incident> {
        let (min, max) = (
            self.evidence.elapsed(during.min),
            self.evidence.elapsed(during.max),
        );
        self.incidents.iter_mut().find(|incident| {
            kinds.contains(&incident.kind)
                && incident.earliest_ns <= max
                && min <= incident.latest_ns
        })
    }

    fn step(&mut self, clock: Clock, during: Interval<Nanos>, ns: Span) {
        let is_leap = match self.evidence.servers.get(&clock) {
            Some(log) => log.has_announced_leap && is_one_second(ns, SERVER_LEAP_TOLERANCE),
            None => clock == Clock::Realtime && self.is_leap_second(during, ns),
        };
        let incident = self.sized_step(clock, during, Some(ns));
        if is_leap {
            incident.explanation = Explanation::LeapSecond;
        }
    }

    fn sized_step(
        &mut self,
        clock: Clock,
        during: Interval<Nanos>,
        size: Option<Span>,
    ) -> &mut Incident {
        let summary = match size {
            Some(size) => format!("{clock} stepped by {}", signed(&units::ns(size))),
            None => format!("{clock} was set"),
        };
        let incident = self.add(IncidentKind::Step, during, summary);
        (incident.size_ns, incident.clock) = (size, Some(clock));
        incident
    }

    /// Whether a step of `ns` is one second long and at midnight UTC.
    fn is_leap_second(&self, during: Interval<Nanos>, ns: Span) -> bool {
        const DAY: i64 = 86_400 * SECOND;
        let is_at_midnight = |wall: Nanos| {
            let reach = during.width() + Span::from_secs(2);
            Span(wall.plus(reach).0.rem_euclid(DAY)) <= reach * 2
        };
        is_one_second(ns, Span::MILLISECOND)
            && self
                .evidence
                .wall_time(during.min)
                .is_some_and(is_at_midnight)
    }

    fn suspends_and_steps(&mut self) {
        let state = &self.evidence.state;
        let changes = |clock: usize| -> Vec<(Interval<Nanos>, Interval<Span>)> {
            state.offsets()[clock]
                .1
                .changes()
                .map(|(during, old, new)| (during, new.minus(*old)))
                .collect()
        };
        let (sleeps, steps, tai_steps) = (changes(0), changes(1), changes(2));
        for (during, asleep) in &sleeps {
            let summary = format!("suspended for {}", units::ns(asleep.middle()));
            self.add(IncidentKind::Suspend, *during, summary).size_ns = Some(asleep.middle());
        }
        // A suspend moves REALTIME along with BOOTTIME, and a step moves TAI along with REALTIME.
        for (clock, offset_changes, carried) in [
            (Clock::Realtime, &steps, &sleeps),
            (Clock::Tai, &tai_steps, &steps),
        ] {
            for (during, size) in offset_changes {
                let carried = carried.iter().find(|(other, _)| other == during);
                let size = carried.map_or(*size, |(_, carried)| {
                    size.minus(*carried).widen(state.resolution())
                });
                if !size.contains(Span::ZERO) {
                    self.step(clock, *during, size.middle());
                }
            }
        }
    }

    fn clocksources(&mut self) {
        let evidence = self.evidence;
        for (during, old, new) in evidence.state.clocksource.changes() {
            let summary = format!("clocksource changed from {old} to {new}");
            let switch = self.add(IncidentKind::Clocksource, during, summary);
            // The early TSC gives way to the calibrated one during every boot.
            if old == "tsc-early" && new == "tsc" {
                switch.summary.push_str(", as at every boot");
                switch.explanation = Explanation::EveryBoot;
            }
        }
        for entry in &evidence.log {
            let Some(distrust) = entry.distrust() else {
                continue;
            };
            let until_switched = entry.during.widen(SWITCH_DELAY);
            let switch = self.overlapping(&[IncidentKind::Clocksource], until_switched);
            let incident = if let Some(switch) = switch {
                switch.summary = format!("{}; {}", switch.summary, entry.plain);
                switch
            } else {
                let logged = self.add(IncidentKind::Clocksource, entry.during, entry.plain.clone());
                logged.log_time_ns = Some(entry.logged);
                logged
            };
            // A measured fault takes precedence over distrust by policy.
            if distrust != Distrust::Policy
                || !matches!(incident.explanation, Explanation::Distrust(_))
            {
                incident.explanation = Explanation::Distrust(distrust);
            }
        }
    }

    fn explain_slew(&self, clock: Clock, during: Interval<Nanos>) -> Explanation {
        let history = &self.evidence.state.timekeeping;
        let is_timekeeping = [during.min, during.max.plus(POLL_DELAY)]
            .into_iter()
            .any(|at| history.at(at) == Some(&true));
        if clock == Clock::Monotonic && is_timekeeping {
            Explanation::Timekeeping
        } else {
            Explanation::Plain
        }
    }

    fn hotplug(&mut self) {
        for (during, old, new) in self.evidence.state.online.changes() {
            let changes = [
                (IncidentKind::CpuOffline, old.without(new), "went offline"),
                (IncidentKind::CpuOnline, new.without(old), "came online"),
            ];
            for (kind, cpus, verb) in changes
                .into_iter()
                .filter(|(_, cpus, _)| !cpus.0.is_empty())
            {
                let incident = self.add(kind, during, format!("{} {verb}", cpus.named()));
                incident.cpu = cpus.iter().next().filter(|_| cpus.0.len() == 1);
            }
        }
    }

    fn slew(&mut self, clock: Clock, during: Interval<Nanos>, ppb: f64, count: u64) {
        let size = signed(&units::rate(ppb));
        let summary = match count {
            1 => format!("{clock} changed its rate by {size}"),
            _ => format!("{count} small changes of {clock}'s rate, the largest {size}"),
        };
        let explanation = self.explain_slew(clock, during);
        let incident = self.add(IncidentKind::Slew, during, summary);
        incident.explanation = explanation;
        (incident.size_ppb, incident.clock, incident.count) = (Some(ppb), Some(clock), count);
    }

    /// Refines the incident that explains a break of the main clock, or else adds an incident for
    /// it.
    fn main_break(&mut self, main: &Sampled, found: &Break) {
        let (clock, spacing_ns) = (main.clock, main.fitted.period.as_f64());
        let (earliest_ns, latest_ns) = (
            self.evidence.elapsed(found.during.min),
            self.evidence.elapsed(found.during.max),
        );
        let (causes, is_jump): (&[IncidentKind], _) = match found.change {
            Change::Slew { count: 1, .. } => (&[IncidentKind::Clocksource], false),
            Change::Slew { .. } => (&[], false),
            Change::Jump { ns, .. } | Change::BriefSlew { ns }
                if ns.abs() < LARGEST_SWITCH_LOSS_NS =>
            {
                (&[IncidentKind::Suspend, IncidentKind::Clocksource], true)
            }
            Change::Jump { .. } | Change::BriefSlew { .. } => (&[IncidentKind::Suspend], true),
        };
        if let Some(cause) = self.overlapping(causes, found.during) {
            // Samples are closer together than polls, so they place the event better.
            (cause.earliest_ns, cause.latest_ns) = (
                cause.earliest_ns.max(earliest_ns),
                cause.latest_ns.min(latest_ns),
            );
            match found.change {
                Change::Slew { ppb, .. } => cause.size_ppb = Some(ppb),
                Change::Jump { ns, .. } | Change::BriefSlew { ns } => {
                    cause.size_ns = cause.size_ns.or(is_jump.then_some(Span::rounded(ns)));
                }
            }
            return;
        }
        match found.change {
            Change::Slew { ppb, count } => self.slew(clock, found.during, ppb, count),
            Change::BriefSlew { ns } => self.brief_slew(clock, found.during, ns),
            Change::Jump { ns, .. } if self.is_short_suspend(found.during, -ns) => {
                self.short_suspend(found.during, (ns < 0.0).then(|| Span::rounded(-ns)));
            }
            Change::Jump {
                ns,
                ticks,
                clock_step_ns,
            } => {
                // Samples are evenly spaced, so whichever of the counter and the clock advanced by
                // about one period did not jump.
                let counter_kept_pace =
                    (clock_step_ns - ns - spacing_ns).abs() < (clock_step_ns - spacing_ns).abs();
                if clock_step_ns < -spacing_ns || (clock.can_be_stepped() && counter_kept_pace) {
                    return self.step(clock, found.during, Span::rounded(ns));
                }
                let whose = found
                    .cpu
                    .map_or("the".to_owned(), |cpu| format!("CPU {cpu}'s"));
                let in_ticks = if ticks.abs() < 1.0 {
                    "less than a tick".to_owned()
                } else {
                    format!("{:+.0} ticks", -ticks)
                };
                let size = signed(&units::span(-ns));
                let summary = format!("{whose} counter jumped by {size} ({in_ticks})");
                let incident = self.add(IncidentKind::CounterJump, found.during, summary);
                (incident.size_ns, incident.cpu) = (Some(Span::rounded(-ns)), found.cpu);
            }
        }
    }

    fn brief_slew(&mut self, clock: Clock, during: Interval<Nanos>, ns: f64) {
        let summary = format!("a brief slew moved {clock} by {}", signed(&units::span(ns)));
        let incident = self.add(IncidentKind::Slew, during, summary);
        (incident.size_ns, incident.clock) = (Some(Span::rounded(ns)), Some(clock));
    }

    /// Adds the breaks of a side clock that no incident explains yet.
    fn side_breaks(&mut self, sampled: &Sampled) {
        use IncidentKind::{Clocksource, CounterJump, Slew, Suspend};
        let (clock, mut unexplained) = (sampled.clock, Vec::new());
        let is_device = clock.is_device();
        for found in observed_breaks(self.evidence, sampled) {
            let causes: &[IncidentKind] = if is_device {
                &[Suspend, CounterJump]
            } else {
                &[Suspend, CounterJump, Clocksource, Slew]
            };
            let is_at_a_stop = is_device && found.is_jump() && self.meets_vm_stop(found.during);
            if self.overlapping(causes, found.during).is_none() && !is_at_a_stop {
                unexplained.push(found);
            }
        }
        if let [first, .., last] = unexplained[..]
            && unexplained.len() > SIDE_BREAKS_LISTED
            && !is_device
        {
            let summary = format!(
                "{clock} was corrected against the counter at least {} times",
                unexplained.len()
            );
            let incident = self.add(
                Slew,
                Interval {
                    min: first.during.min,
                    max: last.during.max,
                },
                summary,
            );
            (incident.clock, incident.count) = (Some(clock), unexplained.len() as u64);
            return;
        }
        for found in unexplained {
            match found.change {
                Change::Slew { ppb, count } => self.slew(clock, found.during, ppb, count),
                Change::BriefSlew { ns } => self.brief_slew(clock, found.during, ns),
                Change::Jump { ns, .. } if may_be_a_slew(sampled, found, ns) => {
                    let summary = format!(
                        "{clock} moved by {}, in a step or by changing its rate",
                        signed(&units::span(ns))
                    );
                    let incident = self.add(Slew, found.during, summary);
                    (incident.size_ns, incident.clock) = (Some(Span::rounded(ns)), Some(clock));
                }
                Change::Jump { ns, .. } => self.step(clock, found.during, Span::rounded(ns)),
            }
        }
    }
}
