//! Carries values along one path of the [`Graph`](super::Graph), and adds up the errors on the way.

use super::{Accuracy, Alternatives, Converted, Converter, Handover, StatedLine};
use crate::base::{Error, Nanos, Ticks, Timestamp};

/// Converts from one clock to another. [`Model::route`](crate::Model::route) makes one.
#[derive(Clone, Debug)]
pub struct Route {
    steps: Vec<Step>,
}

/// A value at the end of a [`Route`], and how far it can be trusted.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Routed {
    /// The result.
    pub value: Timestamp,
    /// As [`Converted::bound_ns`], but `None` where there is no bound. There is one only if every
    /// link on the way has one.
    pub bound_ns: Option<u64>,
    /// As [`Converted::estimate_ns`]: the sum of the links' bounds and likely errors. It is `None`
    /// too if a link was stated by another program, or rests on too few bare times to tell.
    pub estimate_ns: Option<u64>,
    /// As [`Converted::extrapolated`].
    pub extrapolated: bool,
    /// As [`Converted::interpolated`].
    pub interpolated: bool,
}

/// A link, crossed in one direction.
#[derive(Clone, Debug)]
pub(super) enum Step {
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
}

impl From<Handover> for Route {
    fn from(handover: Handover) -> Self {
        Self::new(vec![Step::Handover(Box::new(handover))])
    }
}

impl From<Alternatives> for Route {
    fn from(alternatives: Alternatives) -> Self {
        Self::new(vec![Step::Alternatives(alternatives)])
    }
}

impl Route {
    pub(super) fn new(path: Vec<Step>) -> Self {
        let mut steps = Vec::new();
        for step in path {
            match (steps.pop(), step) {
                (Some(Step::MeasuredCounter(from)), Step::MeasuredTime(to)) => {
                    steps.push(Step::Across(Box::new([from, to])));
                }
                (previous, step) => {
                    steps.extend(previous);
                    steps.push(step);
                }
            }
        }
        Self { steps }
    }

    /// Converts one value.
    ///
    /// # Errors
    /// [`Error::Ambiguous`] if it could stand for more than one moment; [`Error::OutOfRange`] if it
    /// or its result is no possible value of its clock.
    #[inline(always)]
    #[expect(
        clippy::inline_always,
        reason = "copying the result through memory takes longer than computing it"
    )]
    pub fn convert(&self, value: Timestamp) -> Result<Routed, Error> {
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

impl Step {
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
