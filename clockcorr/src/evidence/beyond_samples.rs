//! Connects the [`Evidence`] to the boot's logs, so that times before or after the samples can be
//! converted too. `past` works out what the logs say.

use std::sync::Arc;

use super::{
    Evidence,
    past::{BootLogs, END_OF_BOOT, Recorded, RecordingEnd},
};
use crate::{
    base::{Clock, Interval, Nanos, Span, arithmetic::saturate, error::RouteError},
    conversion::{
        Graph, Route,
        past::{LazyPast, LogConversion, LogEndpoint, Past},
    },
    recording::{logs::LogEvent, observation::Backend},
};

/// The error that is allowed for the fitted line of the kernel log's clock, which is the perf
/// clock.
const LOG_LINE_ERROR: Span = Span(10_000);

impl Evidence {
    /// The offsets between the clocks at the first and the last sample. A table or a saved log has
    /// none.
    fn ends(&self) -> Option<Recorded> {
        let monotonic = self.model(Clock::Monotonic);
        let segments = &monotonic
            .filter(|_| self.start.has_kernel_state())?
            .segments;
        let lead = |clock, lead: Option<&Interval<Span>>| self.model(clock).and(lead.copied());
        let end = |at: Nanos| RecordingEnd {
            at,
            perf: (self.log_clock().log_time(at))
                .map(|logged| Interval::exactly(logged.since(at)).widen(LOG_LINE_ERROR)),
            boottime: lead(Clock::Boottime, self.state.boottime.at(at)),
            realtime: lead(Clock::Realtime, self.state.realtime.at(at)),
        };
        Some(Recorded(
            [segments.first()?.during.min, segments.last()?.during.max].map(end),
        ))
    }

    /// Uses the kernel's lines in the recording itself as the boot's logs.
    pub(super) fn recall_own_log(&mut self) {
        let mut boot_logs = BootLogs::default();
        for line in &self.log_lines {
            boot_logs.push(LogEvent::Kernel {
                logged: Some(line.logged),
                text: &line.text,
            });
        }
        self.boot_logs = Arc::new(boot_logs);
        self.add_logs_lazily(|_| {});
    }

    /// Registers `gather` to add further logs of the same boot. It runs only once a value outside
    /// the samples is converted, and replaces any function that was registered before.
    pub fn add_logs_lazily(&mut self, gather: impl FnOnce(&mut BootLogs) + Send + 'static) {
        let (recorded, boot_logs) = (self.ends(), Arc::clone(&self.boot_logs));
        self.past = (recorded.is_some() || self.is_log()).then(|| {
            Past::lazy(move || {
                let mut boot_logs = Arc::unwrap_or_clone(boot_logs);
                gather(&mut boot_logs);
                boot_logs.past(recorded.as_ref())
            })
        });
    }

    /// Whether the input is a saved log, and so has no samples.
    pub fn is_log(&self) -> bool {
        self.start.backend == Backend::Log
    }

    /// Whether a clock has no model, and the logs relate it to the wall clock.
    #[cfg(feature = "traces")]
    pub fn is_known_only_from_logs(&self, clock: Clock) -> bool {
        let past = self.past.as_ref().filter(|_| self.model(clock).is_none());
        past.is_some_and(|past| past.relates(clock, Clock::Realtime))
    }

    /// The time of the first line of the kernel's log, if the lines of the boot are gone.
    pub fn log_begins_late(&self) -> Option<Nanos> {
        Some(self.boot_logs.logged?.min).filter(|&first| first > END_OF_BOOT)
    }

    /// The least and the greatest time of a clock that was sampled.
    fn sampled_times(&self, clock: Clock) -> Option<Interval<Nanos>> {
        let models = self.models.iter().filter(|model| model.clock == clock);
        let segments = models.flat_map(|model| &model.segments);
        let times =
            segments.flat_map(|own| own.ends().map(|end| Nanos(saturate(own.line.time(end)))));
        times.map(Interval::exactly).reduce(Interval::hull)
    }

    /// Finds the route through `graph`, and adds the logs as its fallback for values outside the
    /// samples.
    pub(super) fn route_with_past(
        &self,
        graph: &Graph,
        from: Clock,
        to: Clock,
    ) -> Result<Route, RouteError> {
        let sampled = |from, to| graph.route(&self.boot.clock(from), &self.boot.clock(to));
        let route = sampled(from, to);
        let [first, second] = [from, to].map(Clock::log_stand_in);
        // The counter and the devices keep step with the perf clock only between breaks, such as a
        // suspend.
        let only_follows_perf =
            |clock: Clock| clock.log_stand_in() == Clock::Perf && !clock.is_scheduler_clock();
        let past = self
            .past
            .as_ref()
            .filter(|_| first != second || only_follows_perf(from) != only_follows_perf(to));
        let leg = |clock, [from, to]: [Clock; 2]| {
            let route = (from != to).then(|| sampled(from, to)).transpose().ok()?;
            Some(LogEndpoint { clock, route })
        };
        let recall = |past: &LazyPast| {
            Some(LogConversion {
                from: leg(from, [from, first])?,
                to: leg(to, [second, to])?,
                past: Arc::clone(past),
                recorded: self.sampled_times(first),
                recorded_log: self.sampled_times(Clock::Perf),
                is_strict: false,
            })
        };
        match (route, past.and_then(recall)) {
            (Ok(route), recall) => Ok(route.with_log_conversion(recall)),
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
