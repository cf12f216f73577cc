//! Gives each break in the models its cause, and adds what the polls and the kernel log saw.

use crate::{
    base::{
        Clock,
        time::{Interval, MILLISECOND, SECOND, round},
        units::{
            signed, {self},
        },
    },
    diagnosis::report::{Event, EventKind},
    evidence::{
        Evidence, LogMeaning, Sampled,
        fit::{Break, Change},
    },
    recording::observation::Backend,
};

/// Changing the clocksource loses the moment between reading the old one and the new.
const LARGEST_SWITCH_LOSS_NS: f64 = 10.0 * MILLISECOND as f64;
/// `tick` lets a daemon steer by up to a tenth.
const HARDEST_STEERING: f64 = 0.1;
/// An unstable `sched_clock` is corrected at every tick. Past this many, a side clock's breaks are one event.
const SIDE_BREAKS_LISTED: usize = 4;

struct Timeline<'a> {
    evidence: &'a Evidence,
    events: Vec<Event>,
}

pub fn events(evidence: &Evidence) -> Vec<Event> {
    let mut timeline = Timeline { evidence, events: Vec::new() };
    timeline.suspends_and_steps();
    timeline.clocksources();
    timeline.hotplug();
    if let Some((main, others)) = evidence.clocks.split_first() {
        main.fitted.breaks.iter().for_each(|found| timeline.main_break(main.clock, found));
        for sampled in others {
            timeline.side_breaks(sampled);
        }
    }
    evidence.gaps.iter().for_each(|gap| timeline.gap(*gap));
    timeline.events.sort_by_key(|event| (event.earliest_ns, event.kind));
    timeline.events
}

impl Timeline<'_> {
    fn add(&mut self, kind: EventKind, during: Interval, summary: String) -> &mut Event {
        let (earliest_ns, latest_ns) = (self.evidence.elapsed(during.min), self.evidence.elapsed(during.max));
        let event = Event {
            kind,
            earliest_ns,
            latest_ns,
            size_ppb: None,
            size_ns: None,
            clock: None,
            cpu: None,
            count: 1,
            summary,
        };
        self.events.push_mut(event)
    }

    fn overlapping(&mut self, kinds: &[EventKind], during: Interval) -> Option<&mut Event> {
        let (min, max) = (self.evidence.elapsed(during.min), self.evidence.elapsed(during.max));
        self.events
            .iter_mut()
            .find(|event| kinds.contains(&event.kind) && event.earliest_ns <= max && min <= event.latest_ns)
    }

    fn step(&mut self, clock: Clock, during: Interval, ns: i64) {
        let event =
            self.add(EventKind::Step, during, format!("{clock} stepped by {}", signed(&units::ns(ns))));
        (event.size_ns, event.clock) = (Some(ns), Some(clock));
    }

    fn suspends_and_steps(&mut self) {
        let state = &self.evidence.state;
        let changes = |clock: usize| -> Vec<(Interval, Interval)> {
            state.offsets()[clock].1.changes().map(|(during, old, new)| (during, new.minus(*old))).collect()
        };
        let (sleeps, steps, tai_steps) = (changes(0), changes(1), changes(2));
        for (during, asleep) in &sleeps {
            let summary = format!("suspended for {}", units::ns(asleep.middle()));
            self.add(EventKind::Suspend, *during, summary).size_ns = Some(asleep.middle());
        }
        // A suspend moves REALTIME along with BOOTTIME, and a step moves TAI along with REALTIME.
        for (clock, own, carried) in [(Clock::Realtime, &steps, &sleeps), (Clock::Tai, &tai_steps, &steps)] {
            for (during, size) in own {
                let carried = carried.iter().find(|(other, _)| other == during);
                let size =
                    carried.map_or(*size, |(_, carried)| size.minus(*carried).widen(state.resolution_ns()));
                if !size.contains(0) {
                    self.step(clock, *during, size.middle());
                }
            }
        }
    }

    fn clocksources(&mut self) {
        let evidence = self.evidence;
        for (during, old, new) in evidence.state.clocksource.changes() {
            // The early TSC gives way to the calibrated one during every boot.
            let note = if old == "tsc-early" && new == "tsc" { ", as at every boot" } else { "" };
            self.add(
                EventKind::Clocksource,
                during,
                format!("clocksource changed from {old} to {new}{note}"),
            );
        }
        for entry in evidence.log.iter().filter(|entry| entry.meaning == LogMeaning::Distrusted) {
            // The log is on the perf clock, which keeps close to MONOTONIC; the switch follows the verdict.
            let logged = Interval::exactly(entry.logged.0);
            match self.overlapping(&[EventKind::Clocksource], logged.widen(2 * SECOND)) {
                Some(switch) => switch.summary = format!("{}; {}", switch.summary, entry.plain),
                None => _ = self.add(EventKind::Clocksource, logged, entry.plain.clone()),
            }
        }
    }

    fn hotplug(&mut self) {
        for (during, old, new) in self.evidence.state.online.changes() {
            let changes = [
                (EventKind::CpuOffline, old.without(new), "went offline"),
                (EventKind::CpuOnline, new.without(old), "came online"),
            ];
            for (kind, cpus, verb) in changes.into_iter().filter(|(_, cpus, _)| !cpus.0.is_empty()) {
                let event = self.add(kind, during, format!("{} {verb}", cpus.named()));
                event.cpu = cpus.iter().next().filter(|_| cpus.0.len() == 1);
            }
        }
    }

    fn slew(&mut self, clock: Clock, during: Interval, ppb: f64, count: u64) {
        let size = signed(&units::rate(ppb));
        let summary = match count {
            1 => format!("{clock} changed its rate by {size}"),
            _ => format!("{count} small changes of {clock}'s rate, the largest {size}"),
        };
        let event = self.add(EventKind::Slew, during, summary);
        (event.size_ppb, event.clock, event.count) = (Some(ppb), Some(clock), count);
    }

    fn main_break(&mut self, clock: Clock, found: &Break) {
        let (earliest_ns, latest_ns) =
            (self.evidence.elapsed(found.during.min), self.evidence.elapsed(found.during.max));
        let (causes, is_jump): (&[EventKind], _) = match found.change {
            Change::Slew { count: 1, .. } => (&[EventKind::Clocksource], false),
            Change::Slew { .. } => (&[], false),
            Change::Jump { ns, .. } if ns.abs() < LARGEST_SWITCH_LOSS_NS => {
                (&[EventKind::Suspend, EventKind::Clocksource], true)
            }
            Change::Jump { .. } => (&[EventKind::Suspend], true),
        };
        if let Some(cause) = self.overlapping(causes, found.during) {
            // Samples are closer together than polls, so they place the event better.
            (cause.earliest_ns, cause.latest_ns) =
                (cause.earliest_ns.max(earliest_ns), cause.latest_ns.min(latest_ns));
            match found.change {
                Change::Slew { ppb, .. } => cause.size_ppb = Some(ppb),
                Change::Jump { ns, .. } => cause.size_ns = cause.size_ns.or(is_jump.then_some(round(ns))),
            }
            return;
        }
        match found.change {
            Change::Slew { ppb, count } => self.slew(clock, found.during, ppb, count),
            Change::Jump { ns, .. } if self.is_brief_slew(clock, found, ns) => {
                let summary = format!("a brief slew moved {clock} by {}", signed(&units::span(ns)));
                let event = self.add(EventKind::Slew, found.during, summary);
                (event.size_ns, event.clock) = (Some(round(ns)), Some(clock));
            }
            Change::Jump { ns, ticks, clock_step_ns, spacing_ns } => {
                // Whichever of the two kept the sampler's pace across the jump is the sound one.
                let counter_kept_pace =
                    (clock_step_ns - ns - spacing_ns).abs() < (clock_step_ns - spacing_ns).abs();
                if clock_step_ns < -spacing_ns || (clock.can_be_stepped() && counter_kept_pace) {
                    return self.step(clock, found.during, round(ns));
                }
                let whose = found.cpu.map_or("the".to_owned(), |cpu| format!("CPU {cpu}'s"));
                let summary =
                    format!("{whose} counter jumped by {} ({:+.0} ticks)", signed(&units::span(-ns)), -ticks);
                let event = self.add(EventKind::CounterJump, found.during, summary);
                (event.size_ns, event.cpu) = (Some(round(-ns)), found.cpu);
            }
        }
    }

    /// A slew that starts and ends between two samples looks like a jump, but leaves RAW alone.
    fn is_brief_slew(&self, clock: Clock, found: &Break, ns: f64) -> bool {
        let raw = self
            .evidence
            .model(Clock::MonotonicRaw)
            .and_then(|model| model.during(crate::base::Nanos(found.during.min)));
        let raw_runs_on = raw.is_some_and(|segment| segment.during.contains(found.during.max));
        clock == Clock::Monotonic && raw_runs_on && ns.abs() <= HARDEST_STEERING * found.during.width() as f64
    }

    /// Breaks of the other sampled clocks that no event accounts for yet.
    fn side_breaks(&mut self, sampled: &Sampled) {
        use EventKind::{Clocksource, CounterJump, Slew, Suspend};
        let (clock, mut own) = (sampled.clock, Vec::new());
        let is_device = matches!(clock, Clock::Ptp(_));
        for found in &sampled.fitted.breaks {
            let causes: &[EventKind] =
                if is_device { &[Suspend, CounterJump] } else { &[Suspend, CounterJump, Clocksource, Slew] };
            if self.overlapping(causes, found.during).is_none() {
                own.push(found);
            }
        }
        if let [first, .., last] = own[..]
            && own.len() > SIDE_BREAKS_LISTED
            && !is_device
        {
            let summary = format!("{clock} was corrected against the counter at least {} times", own.len());
            let event = self.add(Slew, Interval { min: first.during.min, max: last.during.max }, summary);
            (event.clock, event.count) = (Some(clock), own.len() as u64);
            return;
        }
        for found in own {
            match found.change {
                Change::Slew { ppb, count } => self.slew(clock, found.during, ppb, count),
                Change::Jump { ns, .. } => self.step(clock, found.during, round(ns)),
            }
        }
    }

    fn gap(&mut self, gap: Interval) {
        use EventKind::{CounterJump, Suspend};
        let inside = gap.widen(-1);
        let is_step = self.evidence.start.backend == Backend::Import
            && self.overlapping(&[EventKind::Step], inside).is_some();
        if is_step || self.overlapping(&[Suspend, CounterJump], inside).is_some() {
            return;
        }
        let stalled = self.evidence.state.stalls.found.iter().any(|stall| stall.overlaps(inside));
        let cause = match self.evidence.start.backend {
            Backend::Ebpf if !stalled => "the probe was throttled, or its ring buffer was full",
            Backend::User if !stalled => "the sampling threads did not get to run",
            _ => UNKNOWN_CAUSE,
        };
        self.add(EventKind::Gap, gap, format!("no samples for {}: {cause}", units::ns(gap.width())))
            .size_ns = Some(gap.width());
    }
}

/// How the summary of a gap ends when everything stopped, not just the sampler.
pub const UNKNOWN_CAUSE: &str = "cause unknown";
