//! Carries values along one path of the [`Graph`](super::Graph), and adds up the errors on the way.

#[cfg(feature = "traces")]
use std::sync::Arc;

#[cfg(feature = "traces")]
use super::Alignment;
use super::{
    Accuracy, Alternatives, Converted, Converter, Handover, StatedLine, past::LogConversion,
};
use crate::base::{Error, Nanos, Ticks, Timestamp};

/// Converts from one clock to another. [`Model::route`](crate::Model::route) makes one.
#[derive(Clone, Debug)]
pub struct Route {
    steps: Vec<RouteStep>,
    /// Converts by the machine's logs, for values that the steps could only extrapolate to.
    logs: Option<Box<LogConversion>>,
}

/// A value at the end of a [`Route`], and how far it can be trusted.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Routed {
    /// The result.
    pub value: Timestamp,
    /// As [`Converted::bound_ns`], but `None` where there is no bound. There is one only if every
    /// conversion on the way has one.
    pub bound_ns: Option<u64>,
    /// As [`Converted::estimate_ns`]: the sum of the steps' bounds and likely errors. It is `None`
    /// too if a step was stated by another program, or rests on too few bare times to tell.
    pub estimate_ns: Option<u64>,
    /// The value lies outside the samples. It then has a bound only if a log gives it one.
    pub extrapolated: bool,
    /// As [`Converted::interpolated`].
    pub interpolated: bool,
    pub(crate) placement: Placement,
}

/// What a result rests on. A result that rests on several of these has the last of them.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Placement {
    Samples,
    Logs,
    /// The value may be on either side of a jump or a suspend, and its error covers both sides.
    AtBreak,
}

/// One conversion on the way.
#[derive(Clone, Debug)]
pub(super) enum RouteStep {
    /// From the counter to a clock.
    MeasuredTime(Converter),
    StatedTime(StatedLine),
    /// From a clock to the counter.
    MeasuredCounter(Converter),
    StatedCounter(StatedLine),
    /// From a clock through the counter to another. As one step it is tighter than as two: nothing
    /// is rounded to a tick, and the error of a line that both clocks share cancels.
    Across(Box<[Converter; 2]>),
    /// Adds nanoseconds.
    Offset(i128),
    SameCounter,
    Handover(Box<Handover>),
    Alternatives(Alternatives),
    /// From one machine's wall clock to another's.
    #[cfg(feature = "traces")]
    Aligned(Arc<Alignment>),
    /// Converts by logs alone, where there is no recording.
    Past(Box<LogConversion>),
}

impl From<LogConversion> for Route {
    fn from(logs: LogConversion) -> Self {
        Self::new(vec![RouteStep::Past(Box::new(logs))])
    }
}

impl From<Handover> for Route {
    fn from(handover: Handover) -> Self {
        Self::new(vec![RouteStep::Handover(Box::new(handover))])
    }
}

#[cfg(feature = "traces")]
impl From<Arc<Alignment>> for Route {
    fn from(alignment: Arc<Alignment>) -> Self {
        Self::new(vec![RouteStep::Aligned(alignment)])
    }
}

impl From<Alternatives> for Route {
    fn from(alternatives: Alternatives) -> Self {
        Self::new(vec![RouteStep::Alternatives(alternatives)])
    }
}

impl Route {
    /// Follows `path`, and joins each pair of steps to and from the counter into one.
    pub(super) fn new(path: Vec<RouteStep>) -> Self {
        let mut steps = Vec::new();
        for step in path {
            match (steps.pop(), step) {
                (Some(RouteStep::MeasuredCounter(from)), RouteStep::MeasuredTime(to)) => {
                    steps.push(RouteStep::Across(Box::new([from, to])));
                }
                (previous, step) => {
                    steps.extend(previous);
                    steps.push(step);
                }
            }
        }
        Self { steps, logs: None }
    }

    /// The route that changes no value.
    pub(crate) fn unchanged() -> Self {
        Self::new(Vec::new())
    }

    pub(crate) fn with_log_conversion(mut self, logs: Option<LogConversion>) -> Self {
        self.logs = logs.map(Box::new);
        self
    }

    /// Converts one value.
    ///
    /// # Errors
    /// [`Error::Ambiguous`] if it could stand for more than one moment; [`Error::OutOfRange`] if it
    /// or its result is no possible value of its clock; [`Error::CutOff`] if the kernel's log shows a
    /// break between it and the samples.
    #[inline(always)]
    #[expect(
        clippy::inline_always,
        reason = "copying the result through memory takes longer than computing it"
    )]
    pub fn convert(&self, value: Timestamp) -> Result<Routed, Error> {
        match self.by_steps(value) {
            Ok(routed) if !routed.extrapolated => Ok(routed),
            beyond => self.by_logs(value, beyond),
        }
    }

    #[inline(never)]
    fn by_logs(&self, value: Timestamp, by_steps: Result<Routed, Error>) -> Result<Routed, Error> {
        match &self.logs {
            Some(logs) => logs.convert(value, Some(by_steps)),
            None => by_steps,
        }
    }

    #[inline(always)]
    #[expect(
        clippy::inline_always,
        reason = "copying the result through memory takes longer than computing it"
    )]
    fn by_steps(&self, value: Timestamp) -> Result<Routed, Error> {
        if let [only] = &self.steps[..] {
            return only.apply(value);
        }
        let mut total = Routed::exact(value);
        for step in &self.steps {
            let next = step.apply(total.value)?;
            total = Routed {
                extrapolated: total.extrapolated || next.extrapolated,
                interpolated: total.interpolated || next.interpolated,
                ..Routed::new(next.value, total.accuracy().plus(next.accuracy()))
            };
        }
        Ok(total)
    }
}

#[cfg(feature = "traces")]
impl Route {
    pub(super) fn steps(&self) -> &[RouteStep] {
        &self.steps
    }

    /// The route between two clocks that are only assumed to agree. It changes no value, and claims nothing.
    pub(crate) fn assumed() -> Self {
        Self::new(vec![RouteStep::Offset(0)])
    }

    /// The route's alignment, if that is all of it.
    pub(crate) fn as_alignment(&self) -> Option<&Arc<Alignment>> {
        match &self.steps[..] {
            [RouteStep::Aligned(alignment)] => Some(alignment),
            _ => None,
        }
    }

    /// Whether the traces of two machines on the way show that a clock stepped.
    fn crosses_step(&self) -> bool {
        self.steps.iter().any(|step| match step {
            RouteStep::Aligned(alignment) => alignment.has_step,
            RouteStep::Handover(both) => both.there.crosses_step() || both.onward.crosses_step(),
            RouteStep::Alternatives(all) => all.routes.iter().any(|(_, own)| own.crosses_step()),
            _ => false,
        })
    }

    /// Sets [`LogConversion::is_strict`], if the route uses logs.
    pub(crate) fn strict(mut self, is_strict: bool) -> Self {
        match (&mut self.steps[..], &mut self.logs) {
            ([RouteStep::Past(logs)], _) | (_, Some(logs)) => logs.is_strict = is_strict,
            _ => {}
        }
        self
    }

    /// Whether results from this value on may go back, since logs or traces show that a clock was set.
    pub(crate) fn may_go_back_after(&self, value: Timestamp) -> bool {
        let is_sampled = || self.by_steps(value).is_ok_and(|own| !own.extrapolated);
        match (&self.steps[..], &self.logs) {
            ([RouteStep::Past(logs)], _) => logs.goes_back(),
            (_, Some(logs)) => !is_sampled() && logs.goes_back(),
            _ => self.crosses_step(),
        }
    }
}

impl RouteStep {
    #[inline(always)]
    #[expect(
        clippy::inline_always,
        reason = "copying the result through memory takes longer than computing it"
    )]
    fn apply(&self, value: Timestamp) -> Result<Routed, Error> {
        Ok(match self {
            Self::MeasuredTime(to) => Routed::measured(to.time(as_ticks(value)?)?),
            Self::StatedTime(to) => Routed::stated(to.time(as_ticks(value)?)?),
            Self::MeasuredCounter(from) => Routed::measured(from.counter(as_nanos(value)?)?),
            Self::StatedCounter(from) => Routed::stated(from.counter(value)?.into()),
            Self::Across(both) => Routed::measured(both[0].time_in(&both[1], as_nanos(value)?)?),
            Self::Offset(offset) => Routed::stated(Timestamp(value.0 + offset)),
            Self::SameCounter => Routed::exact(as_ticks(value)?.into()),
            Self::Handover(handover) => handover.convert(value)?,
            Self::Alternatives(alternatives) => alternatives.convert(value)?,
            #[cfg(feature = "traces")]
            Self::Aligned(alignment) => alignment.convert(value, None),
            Self::Past(logs) => logs.convert(value, None)?,
        })
    }
}

impl Routed {
    #[inline]
    pub(crate) fn new(value: Timestamp, accuracy: Accuracy) -> Self {
        Self {
            value,
            bound_ns: accuracy.bound_ns(),
            estimate_ns: accuracy.estimate_ns(),
            extrapolated: false,
            interpolated: false,
            placement: Placement::Samples,
        }
    }

    #[inline]
    pub(crate) fn exact(value: Timestamp) -> Self {
        Self::new(value, Accuracy::EXACT)
    }

    fn stated(value: Timestamp) -> Self {
        Self::new(value, Accuracy::UNKNOWN)
    }

    #[inline]
    fn measured(converted: Converted<impl Into<Timestamp>>) -> Self {
        let accuracy = converted.accuracy();
        Self {
            extrapolated: converted.extrapolated,
            interpolated: converted.interpolated,
            ..Self::new(converted.value.into(), accuracy)
        }
    }

    #[inline]
    pub(crate) fn accuracy(&self) -> Accuracy {
        Accuracy::from_fields(self.bound_ns, self.estimate_ns)
    }

    /// Whether the result rests on a line through samples, and so needs no word of caution.
    #[cfg(feature = "traces")]
    #[inline]
    pub(crate) fn is_ordinary(&self) -> bool {
        self.placement == Placement::Samples && !self.extrapolated && !self.interpolated
    }

    #[inline]
    pub(crate) fn set_accuracy(&mut self, accuracy: Accuracy) {
        (self.bound_ns, self.estimate_ns) = (accuracy.bound_ns(), accuracy.estimate_ns());
    }
}

#[inline]
fn as_ticks(value: Timestamp) -> Result<Ticks, Error> {
    let ticks = value.0.try_into().map(Ticks);
    ticks.map_err(|_| out_of_range(value, "a counter value is from 0 to 2^64 - 1"))
}

#[inline]
fn as_nanos(value: Timestamp) -> Result<Nanos, Error> {
    let time = value.0.try_into().map(Nanos);
    time.map_err(|_| out_of_range(value, "a time must fit in 63 bits"))
}

#[cold]
fn out_of_range(value: Timestamp, cause: &str) -> Error {
    Error::OutOfRange {
        value: value.0,
        cause: cause.to_owned(),
    }
}
