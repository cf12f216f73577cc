//! The part of a [`Route`] that answers for values beyond the recording.

use super::{BreakKind, Footing, LazyPast, Placed};
use crate::{
    base::{Clock, Error, Interval, Nanos, Span, Timestamp},
    conversion::{Accuracy, Claim, Placement, Route, Routed},
};

/// One end of a conversion.
#[derive(Clone, Debug)]
pub struct Leg {
    pub clock: Clock,
    /// Between it and the logged clock that stands in for it, by the recording's own lines.
    pub route: Option<Route>,
}

impl Leg {
    /// Of the clocks that logs tell of, the one that keeps step with `clock` the best.
    pub fn stand_in(clock: Clock) -> Clock {
        match clock {
            Clock::Monotonic | Clock::MonotonicRaw => Clock::Monotonic,
            Clock::Realtime | Clock::Tai => Clock::Realtime,
            Clock::Boottime => Clock::Boottime,
            _ => Clock::Perf,
        }
    }

    /// Whether a break leaves the clock in step with its stand-in.
    pub fn outlasts(clock: Clock, kind: BreakKind) -> bool {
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

#[derive(Clone, Debug)]
pub struct Recall {
    pub past: LazyPast,
    pub from: Leg,
    pub to: Leg,
    /// What the recording covers of the first leg's stand-in, and of the clock of the kernel's log.
    pub recorded: Option<Interval<Nanos>>,
    pub recorded_log: Option<Interval<Nanos>>,
    /// A value that may be on either side of a break is refused, unless a bound covers both.
    pub is_strict: bool,
}

impl Recall {
    /// `recorded` is what the recording's lines make of the value, if there is a recording.
    pub fn convert(
        &self,
        value: Timestamp,
        recorded: Option<Result<Routed, Error>>,
    ) -> Result<Routed, Error> {
        let [from, to] = [&self.from, &self.to].map(|leg| Leg::stand_in(leg.clock));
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
        self.refuse_parted(value, [(&self.from, start), (&self.to, placed.value)])?;
        if let Some(doubt) = placed.doubt.filter(|_| self.is_strict) {
            return Err(Error::Ambiguous {
                value: value.0,
                cause: format!("{doubt}; --force gives an estimate that covers both sides"),
                at_break: true,
            });
        }
        let recorded = match recorded {
            Some(recorded) if placed.footing == Footing::Recording => return recorded,
            other => other.and_then(Result::ok),
        };
        let left = self.to.convert(Timestamp(placed.value.0.into()))?;
        let accuracy = entered.accuracy().plus(placed.accuracy());
        let recalled = Routed {
            extrapolated: true,
            placement: match placed.footing {
                Footing::BothSides => Placement::AtBreak,
                _ => Placement::Logs,
            },
            ..Routed::new(left.value, accuracy.plus(left.accuracy()))
        };
        Ok(recorded.map_or(recalled, |own| self.sharpened(recalled, &placed, own)))
    }

    pub fn goes_back(&self) -> bool {
        let mut ladders = self.past.ladders.iter();
        Leg::stand_in(self.to.clock) == Clock::Realtime
            && ladders.any(|([_, to], ladder)| *to == Clock::Realtime && ladder.goes_back())
    }

    /// Where nothing happened, a recording's lines are far finer than any log.
    fn sharpened(&self, recalled: Routed, placed: &Placed, recorded: Routed) -> Routed {
        let on_stand_in = match self.to.clock {
            Clock::Counter => None,
            _ => i64::try_from(recorded.value.0 - recalled.value.0).ok(),
        };
        let value = on_stand_in.map_or(placed.value, |by| Nanos(placed.value.0.saturating_add(by)));
        // No log has finer times than that.
        let is_near = placed.range.widen(Span::MICROSECOND).contains(value);
        if placed.footing != Footing::Steady || !is_near {
            return recalled;
        }
        let is_finer = recorded
            .accuracy()
            .ns()
            .is_some_and(|ns| Some(ns) < recalled.bound_ns);
        match recalled.accuracy().claim {
            Claim::Bound if is_finer => {
                let accuracy: Accuracy = Placed { value, ..*placed }.accuracy();
                Routed {
                    extrapolated: true,
                    placement: Placement::Logs,
                    ..Routed::new(recorded.value, accuracy)
                }
            }
            Claim::Bound => recalled,
            _ => recorded,
        }
    }

    /// The counter and the clocks of devices are in no log, so a break is the end of them.
    fn refuse_parted(&self, value: Timestamp, ends: [(&Leg, Nanos); 2]) -> Result<(), Error> {
        for (leg, logged) in ends {
            let is_fragile = !Leg::outlasts(leg.clock, BreakKind::Several);
            let Some(recorded) = self.recorded_log.filter(|_| is_fragile) else {
                continue;
            };
            let way = Interval::between(logged, logged.clamp(recorded.min, recorded.max));
            let mut breaks = self.past.breaks.iter();
            let parting =
                breaks.find(|own| own.during.overlaps(way) && !Leg::outlasts(leg.clock, own.kind));
            if let Some(parting) = parting {
                return Err(Error::CutOff {
                    value: value.0,
                    cause: format!(
                        "{} lies between it and the samples, and no log tells of the {} clock",
                        parting.name, leg.clock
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
