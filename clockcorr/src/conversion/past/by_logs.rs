//! The part of a [`Route`] that converts values outside the recording, by the machine's logs.
//!
//! Logs tell of only a few clocks. So a value goes in three steps: by the recording's model to the
//! logged clock that stands in for its own, by the logs to the stand-in of the target clock, and by
//! the model again to the target. A *break* is a suspend, a restore or a change of clocksource.

use super::{AnchorSupport, BreakKind, LazyPast, Placed};
use crate::{
    base::{Clock, Error, Interval, Nanos, Span, Timestamp},
    conversion::{Accuracy, Claim, Placement, Route, Routed},
};

/// The source or the target clock of a conversion.
#[derive(Clone, Debug)]
pub struct LogEndpoint {
    pub clock: Clock,
    /// The recording's route between the clock and its stand-in. `None` if they are the same clock.
    pub route: Option<Route>,
}

impl LogEndpoint {
    /// Whether a break leaves the clock in step with its stand-in.
    pub fn survives(clock: Clock, kind: BreakKind) -> bool {
        match kind {
            BreakKind::Clocksource => true,
            BreakKind::Restore => !clock.is_device(),
            BreakKind::Suspend | BreakKind::Several => {
                !clock.is_device() && clock != Clock::Counter
            }
        }
    }

    fn convert(&self, value: Timestamp) -> Result<Routed, Error> {
        (self.route.as_ref()).map_or(Ok(Routed::exact(value)), |route| route.convert(value))
    }
}

/// A conversion between two clocks by logs.
#[derive(Clone, Debug)]
pub struct LogConversion {
    pub past: LazyPast,
    pub from: LogEndpoint,
    pub to: LogEndpoint,
    /// The times that the recording covers, on the stand-in of `from`.
    pub recorded: Option<Interval<Nanos>>,
    /// The times that the recording covers, on the clock of the kernel's log.
    pub recorded_log: Option<Interval<Nanos>>,
    /// Whether to refuse a value that may be on either side of a jump, unless a bound covers both.
    pub is_strict: bool,
}

impl LogConversion {
    /// Converts `value`. `recorded` is the result of the recording's own model, if there is one.
    pub fn convert(
        &self,
        value: Timestamp,
        recorded: Option<Result<Routed, Error>>,
    ) -> Result<Routed, Error> {
        let [from, to] = [&self.from, &self.to].map(|endpoint| endpoint.clock.log_stand_in());
        let entered = self.from.convert(value).ok();
        let start = entered.and_then(|own| own.value.0.try_into().ok().map(Nanos));
        let is_outside = |start: &Nanos| !self.recorded.is_some_and(|own| own.contains(*start));
        let start = start
            .filter(is_outside)
            .filter(|_| self.past.relates(from, to));
        let Some((entered, start)) = entered.zip(start) else {
            return recorded.unwrap_or_else(|| Err(out_of_range(value)));
        };
        let placed = self.past.place(from, to, start);
        let placed = placed.map_err(|error| error.for_value(value.0))?;
        self.refuse_across_break(value, [(&self.from, start), (&self.to, placed.value)])?;
        if let Some(uncertain_jump) = placed.uncertain_jump.filter(|_| self.is_strict) {
            return Err(Error::NearStep {
                value: value.0,
                cause: uncertain_jump.to_string(),
            });
        }
        let recorded = match recorded {
            Some(recorded) if placed.support == AnchorSupport::Recording => return recorded,
            other => other.and_then(Result::ok),
        };
        let left = self.to.convert(Timestamp(placed.value.0.into()))?;
        let accuracy = entered.accuracy().plus(placed.accuracy());
        let by_logs = Routed {
            extrapolated: true,
            placement: match placed.support {
                AnchorSupport::BothSides => Placement::AtBreak,
                _ => Placement::Logs,
            },
            ..Routed::new(left.value, accuracy.plus(left.accuracy()))
        };
        Ok(recorded.map_or(by_logs, |own| self.finer_of(by_logs, &placed, own)))
    }

    /// Whether the target is a wall clock, and the logs show that it was once set back.
    pub fn goes_back(&self) -> bool {
        let mut histories = self.past.histories.iter();
        self.to.clock.log_stand_in() == Clock::Realtime
            && histories.any(|([_, to], history)| *to == Clock::Realtime && history.goes_back())
    }

    /// Chooses between the result by logs and the extrapolation of the recording. The extrapolation
    /// is far finer, so it is preferred where the logs show no jump and agree with it.
    fn finer_of(&self, by_logs: Routed, placed: &Placed, recorded: Routed) -> Routed {
        let on_stand_in = match self.to.clock {
            Clock::Counter => None,
            _ => i64::try_from(recorded.value.0 - by_logs.value.0).ok(),
        };
        let value = on_stand_in.map_or(placed.value, |by| Nanos(placed.value.0.saturating_add(by)));
        // No log has times finer than a microsecond.
        let is_near = placed.range.widen(Span::MICROSECOND).contains(value);
        if placed.support != AnchorSupport::Steady || !is_near {
            return by_logs;
        }
        let is_finer = recorded
            .accuracy()
            .ns()
            .is_some_and(|ns| Some(ns) < by_logs.bound_ns);
        match by_logs.accuracy().claim {
            Claim::Bound if is_finer => {
                let accuracy: Accuracy = Placed { value, ..*placed }.accuracy();
                Routed {
                    extrapolated: true,
                    placement: Placement::Logs,
                    ..Routed::new(recorded.value, accuracy)
                }
            }
            Claim::Bound => by_logs,
            _ => recorded,
        }
    }

    /// Refuses a value if a break lies between it and the recording, and an end of the conversion
    /// is the counter or a device's clock. No log tells what those did at the break.
    fn refuse_across_break(
        &self,
        value: Timestamp,
        ends: [(&LogEndpoint, Nanos); 2],
    ) -> Result<(), Error> {
        for (endpoint, logged) in ends {
            let is_fragile = !LogEndpoint::survives(endpoint.clock, BreakKind::Several);
            let Some(recorded) = self.recorded_log.filter(|_| is_fragile) else {
                continue;
            };
            let way = Interval::between(logged, logged.clamp(recorded.min, recorded.max));
            let mut breaks = self.past.breaks.iter();
            let blocking = breaks.find(|own| {
                own.during.overlaps(way) && !LogEndpoint::survives(endpoint.clock, own.kind)
            });
            if let Some(blocking) = blocking {
                return Err(Error::CutOff {
                    value: value.0,
                    cause: format!(
                        "{} lies between it and the samples, and no log tells of the {} clock",
                        blocking.name, endpoint.clock
                    ),
                });
            }
        }
        Ok(())
    }
}

fn out_of_range(value: Timestamp) -> Error {
    Error::OutOfRange {
        value: value.0,
        cause: "a time must fit in 63 bits".to_owned(),
    }
}
