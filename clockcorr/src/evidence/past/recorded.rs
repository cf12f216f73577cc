//! A recording as a part of the past: its two ends are anchors, and its routes reach beyond them.

use std::sync::Arc;

use super::{END_OF_BOOT, Testimony};
use crate::{
    base::{Clock, Interval, Nanos, Span, arithmetic::saturate, error::RouteError},
    conversion::{
        Graph, Route,
        past::{Anchor, LazyPast, Leg, Past, Recall, Witness},
    },
    evidence::{Analyzer, Evidence},
    recording::{
        logs::Told,
        observation::{Backend, Observation, Start},
    },
};

/// How far the log's clock may be from the line that a report has for it.
const LOG_LINE_ERROR: Span = Span(10_000);

/// The leads of the other clocks over MONOTONIC, at one moment of that.
#[derive(Clone, Copy, Debug)]
struct End {
    at: Nanos,
    perf: Option<Interval<Span>>,
    boottime: Option<Interval<Span>>,
    realtime: Option<Interval<Span>>,
}

impl End {
    fn lead(&self, clock: Clock) -> Option<Interval<Span>> {
        match clock {
            Clock::Perf => self.perf,
            Clock::Boottime => self.boottime,
            Clock::Realtime => self.realtime,
            _ => Some(Interval::exactly(Span::ZERO)),
        }
    }

    fn anchor(&self, [first, second]: [Clock; 2]) -> Option<Anchor> {
        let (first, second) = self.lead(first).zip(self.lead(second))?;
        let lead = second.minus(first);
        // A damaged recording can have its ends the wrong way round.
        let lead = Interval::between(lead.min, lead.max);
        Some(Anchor {
            during: Interval::exactly(self.at.plus(first.middle())),
            lead,
            likely: lead.middle(),
            witness: Witness::Recording,
        })
    }
}

/// The start and the end of a recording.
#[derive(Clone, Copy, Debug)]
pub struct Recorded([End; 2]);

impl Recorded {
    /// `None` for a table or a saved log.
    fn of(evidence: &Evidence) -> Option<Self> {
        let monotonic = evidence.model(Clock::Monotonic);
        let segments = &monotonic
            .filter(|_| evidence.start.has_kernel_state())?
            .segments;
        let lead = |clock, lead: Option<&Interval<Span>>| evidence.model(clock).and(lead.copied());
        let end = |at: Nanos| End {
            at,
            perf: (evidence.log_clock().log_time(at))
                .map(|logged| Interval::exactly(logged.since(at)).widen(LOG_LINE_ERROR)),
            boottime: lead(Clock::Boottime, evidence.state.boottime.at(at)),
            realtime: lead(Clock::Realtime, evidence.state.realtime.at(at)),
        };
        Some(Self(
            [segments.first()?.during.min, segments.last()?.during.max].map(end),
        ))
    }

    /// Its own anchors, and those of the `others` that lie outside it.
    pub(super) fn among(&self, mut others: Vec<Anchor>, clocks: [Clock; 2]) -> Vec<Anchor> {
        let [Some(start), Some(end)] = self.0.map(|end| end.anchor(clocks)) else {
            return others;
        };
        let (first, last) = (start.during.min, end.during.max);
        let mut all = vec![start, end];
        for other in others.drain(..) {
            let sides = [
                (Nanos::MIN, first.plus(-Span::NANOSECOND)),
                (last.plus(Span::NANOSECOND), Nanos::MAX),
            ];
            let parts = sides.map(|(min, max)| other.during.intersect(Interval { min, max }));
            all.extend(
                parts
                    .into_iter()
                    .flatten()
                    .map(|during| Anchor { during, ..other }),
            );
        }
        all
    }

    /// For how long the machine had been suspended when the recording began, if at all.
    pub(super) fn asleep_before(&self) -> Option<Span> {
        let lead = self.0[0].boottime.filter(|lead| lead.min > Span::ZERO);
        lead.map(Interval::middle)
    }
}

impl Evidence {
    /// Of a saved log, which has no samples.
    pub fn of_log(testimony: Testimony) -> Self {
        let mut analyzer = Analyzer::default();
        analyzer.push(&Observation::Start(Box::new(Start {
            backend: Backend::Log,
            ..Start::default()
        })));
        for line in testimony.lines() {
            analyzer.push(&Observation::KernelLog(line.clone()));
        }
        let mut evidence = analyzer.finish(None);
        evidence.testimony = Arc::new(testimony);
        evidence.consult(|_| {});
        evidence
    }

    /// Takes the lines of the kernel's log that the recording has as its testimony.
    pub(in crate::evidence) fn recall_own_log(&mut self) {
        let mut testimony = Testimony::default();
        for line in &self.log_lines {
            testimony.push(Told::Kernel {
                logged: Some(line.logged),
                text: &line.text,
            });
        }
        self.testimony = Arc::new(testimony);
        self.consult(|_| {});
    }

    /// Has `gather` add other logs of the same boot, once a value needs them. It replaces any earlier one.
    pub fn consult(&mut self, gather: impl FnOnce(&mut Testimony) + Send + 'static) {
        let (recorded, testimony) = (Recorded::of(self), Arc::clone(&self.testimony));
        self.past = (recorded.is_some() || self.is_log()).then(|| {
            Past::lazy(move || {
                let mut testimony = Arc::unwrap_or_clone(testimony);
                gather(&mut testimony);
                testimony.past(recorded.as_ref())
            })
        });
    }

    pub fn is_log(&self) -> bool {
        self.start.backend == Backend::Log
    }

    /// Whether a clock has no model, and the logs relate it to the wall clock.
    pub fn logs_tell_of(&self, clock: Clock) -> bool {
        let past = self.past.as_ref().filter(|_| self.model(clock).is_none());
        past.is_some_and(|past| past.relates(clock, Clock::Realtime))
    }

    /// The time of the first line of the kernel's log, if the lines of the boot are gone.
    pub fn log_begins_late(&self) -> Option<Nanos> {
        Some(self.testimony.logged?.min).filter(|&first| first > END_OF_BOOT)
    }

    /// The least and the greatest time of a clock that was sampled.
    fn sampled_times(&self, clock: Clock) -> Option<Interval<Nanos>> {
        let models = self.models.iter().filter(|model| model.clock == clock);
        let segments = models.flat_map(|model| &model.segments);
        let times =
            segments.flat_map(|own| own.ends().map(|end| Nanos(saturate(own.line.time(end)))));
        times.map(Interval::exactly).reduce(Interval::hull)
    }

    /// The route of the `graph`, with the past for the values that lie beyond the samples.
    pub(in crate::evidence) fn route_with_past(
        &self,
        graph: &Graph,
        from: Clock,
        to: Clock,
    ) -> Result<Route, RouteError> {
        let sampled = |from, to| graph.route(&self.boot.clock(from), &self.boot.clock(to));
        let route = sampled(from, to);
        let [first, second] = [from, to].map(Leg::stand_in);
        let is_fragile = |clock| Leg::stand_in(clock) == Clock::Perf && !clock.is_scheduler_clock();
        let past = self
            .past
            .as_ref()
            .filter(|_| first != second || is_fragile(from) != is_fragile(to));
        let leg = |clock, [from, to]: [Clock; 2]| {
            let route = (from != to).then(|| sampled(from, to)).transpose().ok()?;
            Some(Leg { clock, route })
        };
        let recall = |past: &LazyPast| {
            Some(Recall {
                from: leg(from, [from, first])?,
                to: leg(to, [second, to])?,
                past: Arc::clone(past),
                recorded: self.sampled_times(first),
                recorded_log: self.sampled_times(Clock::Perf),
                is_strict: false,
            })
        };
        match (route, past.and_then(recall)) {
            (Ok(route), recall) => Ok(route.with_recall(recall)),
            (Err(RouteError::NoModel { .. }), Some(recall))
                if recall.past.relates(first, second) =>
            {
                Ok(Route::from(recall))
            }
            (Err(_), _) if self.is_log() && from == to => Ok(Route::unchanged()),
            (Err(_), _) if self.is_log() => Err(RouteError::NotInLog { from, to }),
            (Err(error), _) => Err(error),
        }
    }
}
